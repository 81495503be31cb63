// Single convolutions, forward and backward, that the workloads leave out. peers/convolution.py times PyTorch's.

#include <benchmark/benchmark.h>

#include <string>

#include "weft/weft.hpp"

namespace {

using namespace weft;

struct Layer {
  Index batch, in_channels, out_channels, extent, kernel, stride, groups;
};

void forward_and_backward(benchmark::State& state, const Layer& layer) {
  const auto [batch, in, out, extent, kernel, stride, groups] = layer;
  const Cpu cpu;
  const auto conv =
      build(cpu, nn::Conv2d(in, out, kernel, {.stride = stride, .padding = kernel / 2, .groups = groups}));
  // Channels-last, as the layer before would leave it and the layer after would hand back its gradient.
  const auto image = [&](Index channels, Index size) {
    return permute<0, 3, 1, 2>(randn(cpu, {layer.batch, size, size, channels}));
  };
  const auto x = image(in, extent);
  const auto gradient = image(out, conv(x).size(-1));
  for ([[maybe_unused]] auto step : state) {
    Tape tape;
    tape.watch(x);
    benchmark::DoNotOptimize(tape.backward(conv(x), gradient));
  }
  std::string label;
  for (const Index size : {batch, in, out, extent, kernel, stride, groups})
    label += (label.empty() ? "[" : ", ") + std::to_string(size);
  state.SetLabel(label + "]");
}

[[maybe_unused]] const bool registered = [] {
  const std::pair<std::string, Layer> layers[] = {
      {"odd_17_33", {16, 17, 33, 28, 3, 1, 1}},
      {"odd_67_45", {8, 67, 45, 19, 3, 1, 1}},
      {"odd_3_5", {16, 3, 5, 64, 5, 1, 1}},
      {"odd_32_3", {8, 32, 3, 64, 3, 1, 1}},
      {"single_64", {1, 64, 64, 56, 3, 1, 1}},
      {"single_256", {1, 256, 256, 14, 3, 1, 1}},
      {"single_512", {1, 512, 512, 7, 3, 1, 1}},
      {"single_pointwise", {1, 256, 1024, 14, 1, 1, 1}},
      {"depthwise_128", {16, 128, 128, 28, 3, 1, 128}},
      {"depthwise_7x7", {8, 96, 96, 28, 7, 1, 96}},
      {"depthwise_strided", {16, 96, 96, 28, 3, 2, 96}},
      {"grouped_32x4", {8, 128, 128, 28, 3, 1, 32}},
      {"strided_64_128", {8, 64, 128, 28, 3, 2, 1}},
      {"strided_pointwise", {16, 64, 128, 28, 1, 2, 1}},
      {"strided_stem", {4, 3, 64, 112, 7, 2, 1}},
  };
  for (const auto& [name, layer] : layers) {
    benchmark::RegisterBenchmark(("convolution/" + name).c_str(), forward_and_backward, layer)
        ->UseRealTime()
        ->Unit(benchmark::kMillisecond);
  }
  return true;
}();

}  // namespace
