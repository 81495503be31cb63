// Registers the training workloads that peers/compare.py times. Each model is that of peers/workloads.py.
#pragma once

#include <benchmark/benchmark.h>

#include <chrono>
#include <cstdio>
#include <weft/weft.hpp>

#include "mode.hpp"

#define WEFT_MODE(name, function, mode)                                  \
  BENCHMARK(::weft::bench::in_mode<function, ::weft::bench::Mode::mode>) \
      ->Name(name "/" #mode)                                             \
      ->UseRealTime()                                                    \
      ->Unit(benchmark::kMillisecond)
#define WEFT_ENTRY(name, function, device, Device)                \
  WEFT_MODE("train/" name "/" device, function<Device>, eager);   \
  WEFT_MODE("train/" name "/" device, function<Device>, checked); \
  WEFT_MODE("train/" name "/" device, function<Device>, captured)

// `WEFT_WORKLOAD(name, function)` adds the entries train/NAME/DEVICE/MODE, for a function template on the device.
#ifdef WEFT_HAS_CUDA
#define WEFT_GPU_WORKLOAD(name, function) WEFT_ENTRY(name, function, "cuda", ::weft::Cuda)
#else
#define WEFT_GPU_WORKLOAD(name, function) static_assert(true)
#endif
#define WEFT_WORKLOAD(name, function) \
  WEFT_GPU_WORKLOAD(name, function);  \
  WEFT_ENTRY(name, function, "cpu", ::weft::Cpu)

namespace weft::bench {

// The mode of the entry that is running. It is no template argument, so that each model is compiled once.
inline Mode mode = Mode::eager;

template <void (*Workload)(benchmark::State&), Mode Chosen>
void in_mode(benchmark::State& state) {
  mode = Chosen;
  Workload(state);
}

// The process's peak resident memory, or 0 where the system does not say.
inline double peak_resident_bytes() {
  double kibibytes = 0;
  if (std::FILE* status = std::fopen("/proc/self/status", "r")) {
    for (char line[256]; std::fgets(line, sizeof line, status) != nullptr;) std::sscanf(line, "VmHWM: %lf", &kibibytes);
    std::fclose(status);
  }
  return kibibytes * 1024;
}

// On a GPU both sides may use TF32.
template <class D>
D open_device() {
  if constexpr (std::is_same_v<D, Cpu>) {
    return Cpu();
  } else {
    return D({.tf32 = true});
  }
}

// `Compute` is float, or the 16-bit type of mixed precision. Integer targets are classes.
template <class Compute, class X, class Y>
auto loss_of(const auto& model, const X& input, const Y& target) {
  if constexpr (!std::is_integral_v<typename Y::value_type>) {
    return mse_loss(model(input), target);
  } else if constexpr (std::is_same_v<Compute, float>) {
    return cross_entropy(model(input), target);
  } else if constexpr (std::is_integral_v<typename X::value_type>) {
    return cross_entropy(autocast<Compute>(model).module()(input), target);  // it widens the logits as it reads them
  } else {
    return cross_entropy(autocast<Compute>(model)(input), target);
  }
}

// Times whole steps on one random batch, after a few that fill the allocator's cache. `make_batch(dev)` gives the
// input and the target. The counter `parameters` shows that the model is PyTorch's, and `peak_rise_bytes` is for
// peers/peak_memory.py, which runs one entry in a process.
template <class D, class Compute = float>
void train(benchmark::State& state, const auto& description, const auto& make_batch) {
  static const double peak_before = peak_resident_bytes();  // the library calls an entry several times
  if constexpr (!std::is_same_v<D, Cpu>) {
    if (D::device_count() == 0) return state.SkipWithError("there is no GPU");
  }
  const D dev = open_device<D>();
  auto model = build(dev, description);
  optim::AdamW optimizer(model, {.lr = 1e-3});
  const auto batch = make_batch(dev);
  const auto plain = [&](const auto& input, const auto& target) {
    Tape tape;
    optimizer.step(tape.backward(loss_of<Compute>(model, input, target)));
  };
  const auto checked = capture(plain);
  const auto unchanging = capture_unchanging(plain);
  const auto step = [&] {
    switch (mode) {
      case Mode::eager: return plain(batch.first, batch.second);
      case Mode::checked: return checked(batch.first, batch.second);
      case Mode::captured: return unchanging(batch.first, batch.second);
    }
  };
  // The first call also outlasts PyTorch's threads, which spin for 0.2 s after their turn in a comparison.
  static const auto settled = std::chrono::steady_clock::now() + std::chrono::milliseconds(300);
  for (int i = 0; i < 3 || std::chrono::steady_clock::now() < settled; ++i) {
    step();
    dev.synchronize();
  }
  benchmark::IterationCount left = state.max_iterations;
  for ([[maybe_unused]] auto iteration : state) {
    step();
    if (--left == 0) dev.synchronize();
  }
  state.counters["parameters"] = static_cast<double>(nn::parameter_count(model));
  state.counters["peak_rise_bytes"] = peak_resident_bytes() - peak_before;
}

template <class D, class Input, Index Labels, class Compute = float>
void classify(benchmark::State& state, const auto& description, Index classes) {
  train<D, Compute>(state, description, [&](const D& dev) {
    return std::pair(randn<Input>(dev), randint<Shape<Labels>>(dev, 0, classes));
  });
}

template <class D, class Input, class Output>
void regress(benchmark::State& state, const auto& description) {
  train<D>(state, description, [](const D& dev) { return std::pair(randn<Input>(dev), randn<Output>(dev)); });
}

}  // namespace weft::bench
