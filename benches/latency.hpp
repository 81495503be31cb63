// Times single calls, for peers/latency.py.
#pragma once

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <vector>
#include <weft/weft.hpp>

#include "mode.hpp"

// `WEFT_LATENCY("NAME/MODE", function)` adds the entry latency/NAME/MODE.
#define WEFT_LATENCY(name, function) BENCHMARK(function)->Name("latency/" name)->UseRealTime()

namespace weft::bench {

// Reports the median and the 99.9th percentile, in seconds.
void time_each_call(benchmark::State& state, const auto& call) {
  using Clock = std::chrono::steady_clock;
  // The first time, this also outlasts PyTorch's threads, which spin for 0.2 s after their turn in a comparison.
  static const auto settled = Clock::now() + std::chrono::milliseconds(300);
  for (int i = 0; i < 2 || Clock::now() < settled; ++i) call();

  std::vector<double> seconds;
  seconds.reserve(state.max_iterations);
  for ([[maybe_unused]] auto iteration : state) {
    const auto start = Clock::now();
    benchmark::DoNotOptimize(call());
    seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  std::sort(seconds.begin(), seconds.end());
  state.counters["median"] = seconds[seconds.size() / 2];
  state.counters["tail"] = seconds[seconds.size() * 999 / 1000];
}

template <Mode How>
void time_step(benchmark::State& state, const auto& step, const auto&... inputs) {
  if constexpr (How == Mode::captured) {
    auto captured = capture_unchanging(step);
    time_each_call(state, [&] { return captured(inputs...); });
  } else if constexpr (How == Mode::checked) {
    auto checked = capture(step);
    time_each_call(state, [&] { return checked(inputs...); });
  } else {
    time_each_call(state, [&] { return step(inputs...); });
  }
}

}  // namespace weft::bench
