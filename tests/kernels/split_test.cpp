// Small tensors never pass a gate, so these tests force the gates and cap the tasks.
#include <algorithm>
#include <bit>

#include "kernels/probes.hpp"
#include "support.hpp"

namespace {

using namespace weft;
using namespace weft::test;
using detail::Forced;

struct Outcome {
  std::vector<std::uint32_t> bits;  // of the result and every gradient
  Index tasks;
};

// Runs with every other gate serial, so that the tasks that are counted are the probe's own.
Outcome run(const Probe& probe, int threads, Forced way, const detail::CapEntry* cap = nullptr, Index size = 0) {
  const ForcedGates gates(Forced::serial);
  const Cpu dev({.seed = 1, .threads = threads});
  const Computation computation = probe.make(dev, 2);
  detail::force_gate(probe.gate, way);
  if (cap != nullptr) {
    cap->set(size);
    EXPECT_EQ(cap->get(), size);
  }
  Tape tape;
  tape.watch(computation.inputs);
  std::vector<Values> results{computation.run()};
  if (!computation.inputs.empty()) {
    const Gradients gradients = tape.backward(results[0], detach(results[0]));
    for (const Values& input : computation.inputs) results.push_back(gradients[input]);
  }
  Outcome outcome{{}, detail::tuning.forced_tasks};
  for (const Values& result : results) {
    for (const float value : result) outcome.bits.push_back(std::bit_cast<std::uint32_t>(value));
  }
  return outcome;
}

TEST(Split, EveryCapGivesManyTasksAndTheSerialBits) {
  for (const detail::CapEntry& cap : detail::cap_table) {
    EXPECT_EQ(cap.get(), 0) << cap.name;
    int tried = 0;
    for (const Probe& probe : probes()) {
      if (std::ranges::count(probe.caps, cap.cap) == 0) continue;
      SCOPED_TRACE(std::string(cap.name) + " in " + probe.name);
      const Outcome serial = run(probe, 1, Forced::serial);
      const Index uncapped = run(probe, 1, Forced::parallel).tasks;
      for (const Index size : {1, 2, 3, 7}) {
        const Outcome split = run(probe, 3, Forced::parallel, &cap, size);
        EXPECT_GT(split.tasks, 1) << size;
        EXPECT_TRUE(split.bits == serial.bits) << size;
        EXPECT_GT(run(probe, 1, Forced::parallel, &cap, size).tasks, uncapped) << "a cap of " << size << " cut nothing";
      }
      ++tried;
    }
    EXPECT_GT(tried, 0) << cap.name << " needs a probe";
  }
}

TEST(Split, EveryGateGivesTheSameBitsEitherWayOnAnyThreads) {
  for (const detail::GateEntry& gate : detail::gate_table) {
    int tried = 0;
    for (const Probe& probe : probes()) {
      if (probe.gate != gate.gate) continue;
      const Outcome serial = run(probe, 7, Forced::serial);
      EXPECT_EQ(serial.tasks, 0) << probe.name;
      for (const int threads : {2, 7}) {
        const Outcome split = run(probe, threads, Forced::parallel);
        EXPECT_GT(split.tasks, 0) << probe.name;
        EXPECT_TRUE(split.bits == serial.bits) << probe.name << " on " << threads;
      }
      ++tried;
    }
    EXPECT_GT(tried, 0) << gate.name << " needs a probe";
  }
}

}  // namespace
