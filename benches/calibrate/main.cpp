// Times a kernel on both sides of each gate over a range of sizes, and prints the work from which threads win.
// The figures in device/tuning.hpp come from here.
//
//   weft_calibrate [GATE ...]
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string_view>

#include "kernels/probes.hpp"

namespace {

using namespace weft;
using detail::Forced;

// The median time of one call, in microseconds, in a burst that keeps the workers awake as a training step does.
double burst(const test::Computation& computation, detail::Gate gate, Forced way) {
  using Clock = std::chrono::steady_clock;
  detail::force_gate(gate, way);
  std::vector<double> times;
  for (const auto end = Clock::now() + std::chrono::milliseconds(30); times.size() < 5 || Clock::now() < end;) {
    const auto start = Clock::now();
    computation.run();
    times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

// The least work at which threads save a tenth, there and at the next two sizes. 0 if they never do.
Index crossover(const Cpu& dev, const test::Probe& probe) {
  Index first = 0;
  for (Index scale = 1, wins = 0; scale <= 4096; scale *= 2) {
    const test::Computation computation = probe.make(dev, scale);
    double serial = 1e30;
    double parallel = 1e30;
    for (int round = 0; round < 2; ++round) {
      serial = std::min(serial, burst(computation, probe.gate, Forced::serial));
      parallel = std::min(parallel, burst(computation, probe.gate, Forced::parallel));
    }
    std::printf("  %-12s work %9td  serial %8.1f us  parallel %8.1f us\n", probe.name, computation.work, serial,
                parallel);
    wins = parallel < 0.9 * serial ? wins + 1 : 0;
    if (wins == 1) first = computation.work;
    if (wins == 3) return first;
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  const Cpu dev;
  if (dev.threads() < 2) {
    std::fputs("weft_calibrate: it needs at least two threads\n", stderr);
    return 1;
  }
  const std::vector<std::string_view> wanted(argv + 1, argv + argc);
  const std::vector<test::Probe> probes = test::probes();
  for (const detail::GateEntry& entry : detail::gate_table) {
    if (!wanted.empty() && std::ranges::count(wanted, entry.name) == 0) continue;
    for (const detail::GateEntry& other : detail::gate_table) detail::force_gate(other.gate, Forced::serial);
    const Index work = crossover(dev, *std::ranges::find(probes, entry.gate, &test::Probe::gate));
    std::printf("%-14s crossover %9td  in the source %9td\n", entry.name, work, detail::calibrated_work(entry.gate));
  }
}
