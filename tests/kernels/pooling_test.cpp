#include "weft/kernels/pooling.hpp"

#include "kernels/image_support.hpp"

namespace weft::test { namespace {

using namespace detail;
using namespace detail::kernels;

PoolAxis draw_axis(Draw& draw, Index longest, bool dilates, Index style) {
  const Index input = draw.between(1, longest);
  if (style == 0) return {input, draw.between(1, 6), PoolAxis::adaptive, 1, 0, 1};
  for (;;) {
    const Index kernel = draw.between(1, 4);
    const Index stride = style == 1 ? kernel : draw.between(1, 4);
    const Index padding = draw.between(0, kernel / 2);
    const Index dilation = dilates && style != 1 ? draw.between(1, 3) : 1;
    const Index room = input + 2 * padding - dilation * (kernel - 1) - 1 + (draw.coin() ? stride - 1 : 0);
    if (room < 0) continue;
    const Index output = room / stride + (room / stride * stride < input + padding ? 1 : 0);
    return {input, output, kernel, stride, padding, dilation};
  }
}

Pooling draw_pooling(Draw& draw, bool dilates) {
  const Index rank = draw.between(1, 3);
  const Index style = draw.between(0, 3);
  const auto axis = [&](Index least) {
    return rank < least ? PoolAxis{1, 1, 1, 1, 0, 1} : draw_axis(draw, 18 / rank, dilates, style);
  };
  return {
      draw.between(0, 3), draw.between(1, 35), axis(3), axis(2), axis(1), draw.coin(), draw.between(0, 4) == 0 ? 5 : 0};
}

// The window's places along one axis, padding included.
std::vector<Index> places(const PoolAxis& axis, Index at) {
  std::vector<Index> found;
  for (Index i = 0; i < axis.input && axis.kernel == PoolAxis::adaptive; ++i) {
    if ((i + 1) * axis.output > at * axis.input && i * axis.output < (at + 1) * axis.input) found.push_back(i);
  }
  for (Index tap = 0; tap < axis.kernel; ++tap) {
    const Index place = at * axis.stride - axis.padding + tap * axis.dilation;
    if (place < axis.input + axis.padding) found.push_back(place);
  }
  return found;
}

Index input_count(const Pooling& p) { return p.batch * p.depth.input * p.height.input * p.width.input * p.channels; }
Index output_count(const Pooling& p) {
  return p.batch * p.depth.output * p.height.output * p.width.output * p.channels;
}

struct Inputs {
  std::vector<Index> offsets;
  Index padded = 0;
};

Inputs inputs_of(const Pooling& p, Index output) {
  const Index pixel = output / p.channels;
  const Index row = pixel / p.width.output;
  const Index plane = row / p.height.output;
  Inputs inputs;
  for (const Index d : places(p.depth, plane % p.depth.output)) {
    for (const Index h : places(p.height, row % p.height.output)) {
      for (const Index w : places(p.width, pixel % p.width.output)) {
        ++inputs.padded;
        if (d < 0 || d >= p.depth.input || h < 0 || h >= p.height.input || w < 0 || w >= p.width.input) continue;
        const Index line = (plane / p.depth.output * p.depth.input + d) * p.height.input + h;
        inputs.offsets.push_back((line * p.width.input + w) * p.channels + output % p.channels);
      }
    }
  }
  return inputs;
}

template <class Kernel, class... Results>
void launch_pool(const Kernel& kernel, Results&... results) {
  launch_every_way(kernel, Gate::pooling, {Cap::pooling_outputs, Cap::pooling_channels}, results...);
}

template <class T>
void check_max(const Pooling& pooling, Draw& draw) {
  auto input = draw.values<T>(input_count(pooling));
  for (T& value : input) {
    const Index kind = draw.between(0, 999);
    value = kind == 0 ? not_a_number<T> : kind < 100 ? -infinity<T> : kind < 500 ? std::floor(value) : value;
  }
  const auto other = draw.values<T>(input_count(pooling));
  const auto gradient = draw.values<T>(output_count(pooling));
  std::vector<double> largest(gradient.size(), -infinity<double>);
  std::vector<double> chosen(gradient.size());
  std::vector<double> spread(input.size());
  for (Index output = 0; output < output_count(pooling); ++output) {
    Index best = -1;
    for (const Index at : inputs_of(pooling, output).offsets) {
      if (best < 0 || input[at] > input[best] || std::isnan(input[at])) best = at;
    }
    if (best < 0) continue;
    largest[output] = input[best];
    chosen[output] = other[best];
    spread[best] += gradient[output];
  }

  std::vector<T> small(gradient.size(), 9);
  std::vector<T> large(input.size(), 9);
  std::vector<std::uint8_t> taps(gradient.size() * pooling.tap_bytes());
  launch_pool(MaxPool<T>{input.data(), small.data(), taps.data(), pooling}, small, taps);
  expect_near(small, largest, 0);
  launch_pool(LinearPool<T, PoolBy::tap, false>{other.data(), small.data(), taps.data(), pooling}, small);
  expect_near(small, chosen, 0);
  launch_pool(LinearPool<T, PoolBy::tap, true>{gradient.data(), large.data(), taps.data(), pooling}, large);
  expect_near(large, spread);
}

template <class T>
void check_average(const Pooling& pooling, Draw& draw) {
  const auto input = draw.values<T>(input_count(pooling));
  const auto gradient = draw.values<T>(output_count(pooling));
  std::vector<double> average(gradient.size());
  std::vector<double> spread(input.size());
  for (Index output = 0; output < output_count(pooling); ++output) {
    const Inputs inputs = inputs_of(pooling, output);
    const Index size = pooling.counts_padding ? inputs.padded : std::ssize(inputs.offsets);
    const auto divisor = static_cast<double>(pooling.divisor != 0 ? pooling.divisor : size);
    for (const Index at : inputs.offsets) {
      average[output] += input[at] / divisor;
      spread[at] += gradient[output] / divisor;
    }
  }

  std::vector<T> small(gradient.size(), 9);
  std::vector<T> large(input.size(), 9);
  launch_pool(LinearPool<T, PoolBy::average, false>{input.data(), small.data(), nullptr, pooling}, small);
  expect_near(small, average);
  launch_pool(LinearPool<T, PoolBy::average, true>{gradient.data(), large.data(), nullptr, pooling}, large);
  expect_near(large, spread);
}

TEST(PoolingKernels, MaxMatchesPlainLoops) {
  Draw draw(1);
  for (int round = 0; round < 80 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    (round % 4 == 0 ? check_max<double> : check_max<float>)(draw_pooling(draw, true), draw);
  }
}

TEST(PoolingKernels, AverageMatchesPlainLoops) {
  Draw draw(2);
  for (int round = 0; round < 80 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    (round % 4 == 0 ? check_average<double> : check_average<float>)(draw_pooling(draw, false), draw);
  }
}

TEST(PoolingKernels, WindowsOnBothSidesOfWhatAByteCanNumber) {
  Draw draw(3);
  for (const Index side : {16, 17, 40}) {
    const PoolAxis whole{side, 1, side, side, 0, 1};
    const Pooling pooling{1, 19, {1, 1, 1, 1, 0, 1}, whole, whole, true, 0};
    EXPECT_EQ(pooling.tap_bytes(), side == 16 ? 1 : 4);
    check_max<float>(pooling, draw);
    check_average<float>(pooling, draw);
  }
}

TEST(PoolingKernels, EachCapSplitsTheWork) {
  const PoolAxis halves{12, 6, 2, 2, 0, 1};
  const Pooling pooling{1, 10, {1, 1, 1, 1, 0, 1}, halves, halves, true, 0};
  std::vector<float> large(input_count(pooling));
  std::vector<float> small(output_count(pooling));
  const auto tasks = [](Cap cap, const auto& kernel) {
    const SplitDevice device(Gate::pooling, cap, 1, 3);
    device.launch(kernel);
    return tuning.forced_tasks;
  };
  const MaxPool<float> forward{large.data(), small.data(), nullptr, pooling};
  const LinearPool<float, PoolBy::average, true> backward{small.data(), large.data(), nullptr, pooling};
  EXPECT_EQ(tasks(Cap::pooling_outputs, forward), 12);
  EXPECT_EQ(tasks(Cap::pooling_channels, forward), 4);
  EXPECT_EQ(tasks(Cap::pooling_outputs, backward), 4);
  EXPECT_EQ(tasks(Cap::pooling_channels, backward), 4);
}

TEST(PoolingKernels, ADilatedWindowMayMissTheImage) {
  Draw draw(4);
  const PoolAxis missing{2, 1, 2, 1, 1, 3};
  const PoolAxis unit{1, 1, 1, 1, 0, 1};
  check_max<float>({2, 9, unit, unit, missing, true, 0}, draw);
  check_max<float>({2, 9, unit, missing, unit, true, 0}, draw);
}

}}  // namespace weft::test
