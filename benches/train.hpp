// Registers the training workloads that peers/compare.py times. Each model is that of peers/workloads.py.
#pragma once

#include <benchmark/benchmark.h>

#include <chrono>
#include <cstdio>
#include <weft/weft.hpp>

// `WEFT_WORKLOAD(name, function)` adds the entry train/NAME/cpu/eager.
#define WEFT_WORKLOAD(name, function) \
  BENCHMARK(function)->Name("train/" name "/cpu/eager")->UseRealTime()->Unit(benchmark::kMillisecond)

namespace weft::bench {

// The process's peak resident memory, or 0 where the system does not say.
inline double peak_resident_bytes() {
  double kibibytes = 0;
  if (std::FILE* status = std::fopen("/proc/self/status", "r")) {
    for (char line[256]; std::fgets(line, sizeof line, status) != nullptr;) std::sscanf(line, "VmHWM: %lf", &kibibytes);
    std::fclose(status);
  }
  return kibibytes * 1024;
}

// Times whole steps on one random batch, after a few that fill the allocator's cache. `make_batch(dev)` gives the
// input and the target; integer targets are classes. The counter `parameters` shows that the model is PyTorch's,
// and `peak_rise_bytes` is for peers/peak_memory.py, which runs one entry in a process.
void train(benchmark::State& state, const auto& description, const auto& make_batch) {
  static const double peak_before = peak_resident_bytes();  // the library calls an entry several times
  const Cpu dev;
  auto model = build(dev, description);
  optim::AdamW optimizer(model, {.lr = 1e-3});
  const auto batch = make_batch(dev);
  const auto step = [&] {
    Tape tape;
    if constexpr (std::is_integral_v<typename decltype(batch.second)::value_type>) {
      optimizer.step(tape.backward(cross_entropy(model(batch.first), batch.second)));
    } else {
      optimizer.step(tape.backward(mse_loss(model(batch.first), batch.second)));
    }
  };
  // The first call also outlasts PyTorch's threads, which spin for 0.2 s after their turn in a comparison.
  static const auto settled = std::chrono::steady_clock::now() + std::chrono::milliseconds(300);
  for (int i = 0; i < 3 || std::chrono::steady_clock::now() < settled; ++i) step();
  for ([[maybe_unused]] auto iteration : state) step();
  state.counters["parameters"] = static_cast<double>(nn::parameter_count(model));
  state.counters["peak_rise_bytes"] = peak_resident_bytes() - peak_before;
}

template <class Input, Index Labels>
void classify(benchmark::State& state, const auto& description, Index classes) {
  train(state, description,
        [&](const Cpu& dev) { return std::pair(randn<Input>(dev), randint<Shape<Labels>>(dev, 0, classes)); });
}

template <class Input, class Output>
void regress(benchmark::State& state, const auto& description) {
  train(state, description, [](const Cpu& dev) { return std::pair(randn<Input>(dev), randn<Output>(dev)); });
}

}  // namespace weft::bench
