#include "weft/kernels/convolution.hpp"

#include <gtest/gtest.h>

#include "kernels/tile_support.hpp"

namespace weft::test { namespace {

using detail::Cap;
using detail::Gate;
using namespace detail::kernels;

struct Counts {
  Index inputs = 1, outputs = 1, taps = 1;  // positions of one image
  Index in_channels, out_channels, weights;

  explicit Counts(const ConvolutionShape& shape)
      : in_channels(shape.groups * shape.in_channels), out_channels(shape.groups * shape.out_channels) {
    for (const ConvolutionAxis& axis : shape.axes) {
      inputs *= axis.input;
      outputs *= axis.output;
      taps *= axis.kernel;
    }
    weights = out_channels * shape.in_channels * taps;
  }
};

template <class T>
struct Image {
  std::vector<T> values;
  ImageStrides strides;
};

template <class T>
struct Operands {
  Image<T> input, gradient;
  std::vector<T> weight, bias, input_bias;
};

template <class T>
struct Results {
  std::vector<T> output, input, weight, bias;

  Results(const ConvolutionShape& shape, const Counts& counts, T value)
      : output(shape.batch * counts.outputs * counts.out_channels, value),
        input(shape.batch * counts.inputs * counts.in_channels, value),
        weight(counts.weights, value),
        bias(counts.out_channels, value) {}
};

template <class T>
void expect_equal(const Results<T>& got, const Results<T>& want) {
  EXPECT_TRUE(same_numbers(got.output, want.output));
  EXPECT_TRUE(same_numbers(got.input, want.input));
  EXPECT_TRUE(same_numbers(got.weight, want.weight));
  EXPECT_TRUE(same_numbers(got.bias, want.bias));
}

template <class T>
Results<T> run_kernels(const ConvolutionShape& shape, const Operands<T>& given, int threads, Index cap) {
  const auto or_null = [](const std::vector<T>& values) { return values.empty() ? nullptr : values.data(); };
  const T* const input = given.input.values.data();
  const T* const gradient = given.gradient.values.data();
  Results<T> results(shape, Counts(shape), 77);
  const SplitDevice device(Gate::convolution, Cap::convolution_positions, threads, cap);
  device.launch(Convolution<T>{input, given.weight.data(), or_null(given.bias), results.output.data(), shape,
                               given.input.strides});
  device.launch(ConvolutionInputGradient<T>{gradient, given.weight.data(), or_null(given.input_bias),
                                            results.input.data(), shape, given.gradient.strides});
  device.launch(ConvolutionWeightGradient<T>{input, gradient, results.weight.data(), results.bias.data(), shape,
                                             given.input.strides, given.gradient.strides});
  return results;
}

// Adds every product of one output position and one tap.
template <class T>
void add_products(const ConvolutionShape& shape, const Counts& counts, const Operands<T>& given, Index position,
                  Index tap, bool is_blank, Results<T>& results) {
  const Index image = position / counts.outputs;
  const T* input = given.input.values.data() + image * given.input.strides.position[0];
  const T* gradient = given.gradient.values.data() + image * given.gradient.strides.position[0];
  Index source = image * counts.inputs;
  bool inside = true;
  for (Index i = 2, rest = position, taps = tap, step = 1; i >= 0; --i) {
    const ConvolutionAxis& axis = shape.axes[i];
    const Index at = rest % axis.output * axis.stride - axis.padding + taps % axis.kernel * axis.dilation;
    inside = inside && at >= 0 && at < axis.input;
    if (inside) input += at * given.input.strides.position[i + 1];
    gradient += rest % axis.output * given.gradient.strides.position[i + 1];
    source += at * step;
    step *= axis.input;
    rest /= axis.output;
    taps /= axis.kernel;
  }
  for (Index out = 0; out < counts.out_channels; ++out) {
    const T g = gradient[out * given.gradient.strides.channel];
    if (tap == 0) results.bias[out] += g;
    for (Index i = 0; i < shape.in_channels && inside; ++i) {
      const Index in = out / shape.out_channels * shape.in_channels + i;
      const Index w = (out * shape.in_channels + i) * counts.taps + tap;
      const T x = input[in * given.input.strides.channel];
      results.weight[w] += g * x;
      if (is_blank) continue;
      results.output[position * counts.out_channels + out] += x * given.weight[w];
      results.input[source * counts.in_channels + in] += g * given.weight[w];
    }
  }
}

template <class T>
Results<T> run_plain_loops(const ConvolutionShape& shape, const Operands<T>& given) {
  const Counts counts(shape);
  Results<T> results(shape, counts, 0);
  const auto repeat = [](const std::vector<T>& bias, std::vector<T>& to) {
    for (std::size_t i = 0; i < to.size() && !bias.empty(); ++i) to[i] = bias[i % bias.size()];
  };
  repeat(given.bias, results.output);
  repeat(given.input_bias, results.input);
  for (Index tap = 0; tap < counts.taps; ++tap) {
    bool is_blank = true;
    for (Index w = tap; w < counts.weights; w += counts.taps) is_blank = is_blank && given.weight[w] == 0;
    for (Index position = 0; position < shape.batch * counts.outputs; ++position)
      add_products(shape, counts, given, position, tap, is_blank, results);
  }
  return results;
}

// Channels-last, planar, channels-last with gaps, broadcast, or with the channels between the last two axes.
template <class T, class Values>
Image<T> draw_image(Draws& draws, const ConvolutionShape& shape, Index channels, Index ConvolutionAxis::* extent,
                    Values values) {
  const Index d = shape.axes[0].*extent;
  const Index h = shape.axes[1].*extent;
  const Index w = shape.axes[2].*extent;
  const Index pitch = channels + 3;
  const ImageStrides choices[] = {{1, {d * h * w * channels, h * w * channels, w * channels, channels}},
                                  {d * h * w, {channels * d * h * w, h * w, w, 1}},
                                  {1, {d * h * (w + 1) * pitch, h * (w + 1) * pitch, (w + 1) * pitch, pitch}},
                                  {0, {1, 0, 0, 0}},
                                  {2 * w, {d * h * channels * 2 * w, h * channels * 2 * w, channels * 2 * w, 2}}};
  const ImageStrides strides = choices[draws.below(5)];
  const Index* const steps = strides.position;
  const Index last = (channels - 1) * strides.channel + (shape.batch - 1) * steps[0] + (d - 1) * steps[1] +
                     (h - 1) * steps[2] + (w - 1) * steps[3];
  return {values(shape.batch > 0 ? last + 1 : 0), strides};
}

template <class T, class Values>
Operands<T> draw_operands(Draws& draws, const ConvolutionShape& shape, Values values) {
  const Counts counts(shape);
  return {draw_image<T>(draws, shape, counts.in_channels, &ConvolutionAxis::input, values),
          draw_image<T>(draws, shape, counts.out_channels, &ConvolutionAxis::output, values), values(counts.weights),
          values(draws.below(2) * counts.out_channels), values(draws.below(2) * counts.in_channels)};
}

ConvolutionShape draw_shape(Draws& draws) {
  const auto channels = [&](Index many) { return 1 + draws.below(draws.one_in(3) ? many : 5); };
  ConvolutionShape shape{draws.one_in(30) ? 0 : 1 + draws.below(3),
                         draws.one_in(2) ? 1 : 1 + draws.below(4),
                         channels(45),
                         channels(75),
                         {}};
  if (draws.one_in(5)) shape = {shape.batch, 1 + draws.below(draws.one_in(3) ? 300 : 40), 1, 1, {}};
  if (draws.one_in(6)) {
    // Whole vectors of channels on one side, and few on the other.
    shape = {shape.batch, 1 + draws.below(2), 16 + 16 * draws.below(4), 1 + draws.below(3), {}};
    if (draws.one_in(2)) std::swap(shape.in_channels, shape.out_channels);
  }
  const Index rank = 1 + draws.below(3);
  for (Index i = 3 - rank; i < 3; ++i) {
    ConvolutionAxis& axis = shape.axes[i];
    axis.input = 1 + draws.below(rank == 1 ? 900 : rank == 2 ? 30 : 8);
    axis.kernel = 1 + draws.below(4);
    axis.stride = draws.one_in(2) ? 1 : 1 + draws.below(4);
    axis.dilation = draws.one_in(2) ? 1 : 1 + draws.below(3);
    axis.padding = draws.one_in(2) ? 0 : draws.below(4);
    const Index padded = axis.input + axis.padding + (draws.one_in(2) ? 0 : draws.below(4));
    axis.output = std::max<Index>(padded - (axis.kernel - 1) * axis.dilation - 1, 0) / axis.stride + 1;
  }
  return shape;
}

template <class T>
void spoil_some(Draws& draws, Operands<T>& operands) {
  for (std::vector<T>* each : {&operands.input.values, &operands.gradient.values, &operands.weight}) {
    if (draws.one_in(2)) spoil(draws, *each);
  }
  if (draws.one_in(8)) spoil(draws, operands.bias);
}

template <class T>
void expect_plain_loops(unsigned seed, int count, bool spoiled = false) {
  Draws draws(seed);
  for (int done = 0; done < count;) {
    const ConvolutionShape shape = draw_shape(draws);
    const Counts counts(shape);
    if (shape.batch * counts.outputs * counts.weights > 400'000) continue;
    SCOPED_TRACE(::testing::Message() << "case " << done++);
    auto operands = draw_operands<T>(draws, shape, [&](Index size) { return draws.whole<T>(size); });
    for (Index tap = 0; tap < counts.taps && done % 3 == 0; ++tap) {
      if (draws.one_in(2)) continue;
      for (Index w = tap; w < counts.weights; w += counts.taps) operands.weight[w] = 0;
    }
    if (spoiled) spoil_some(draws, operands);
    const int threads = 1 + static_cast<int>(draws.below(4));
    expect_equal(run_kernels(shape, operands, threads, draws.one_in(3) ? draws.below(8) : 0),
                 run_plain_loops(shape, operands));
  }
}

TEST(ConvolutionKernels, MatchPlainLoopsInFloat) { expect_plain_loops<float>(1, 300); }
TEST(ConvolutionKernels, MatchPlainLoopsInDouble) { expect_plain_loops<double>(2, 120); }

TEST(ConvolutionKernels, GiveNanOnlyWherePlainLoopsDo) {
  expect_plain_loops<float>(7, 200, true);
  expect_plain_loops<double>(8, 60, true);
}

TEST(ConvolutionKernels, MatchPlainLoopsDepthwiseOnWholeVectors) {
  Draws draws(11);
  for (int done = 0; done < 80; ++done) {
    SCOPED_TRACE(::testing::Message() << "case " << done);
    ConvolutionShape shape{1 + draws.below(2), 16 + 16 * draws.below(draws.one_in(4) ? 10 : 2), 1, 1, {}};
    for (int i = draws.one_in(4) ? 2 : 1; i < 3; ++i) {
      ConvolutionAxis& axis = shape.axes[i];
      axis.kernel = i == 2 ? 3 + 2 * draws.below(3) : 1 + draws.below(5);
      axis.stride = 1 + draws.below(2);
      axis.dilation = i == 2 ? 1 : 1 + draws.below(2);
      axis.padding = draws.below(draws.one_in(5) ? 12 : axis.kernel);
      const Index reach = (axis.kernel - 1) * axis.dilation + 1;
      axis.input = std::max<Index>(reach - 2 * axis.padding, 1) + draws.below(i == 2 ? 20 : 5);
      axis.output = (axis.input + 2 * axis.padding - reach) / axis.stride + 1;
    }
    auto operands = draw_operands<float>(draws, shape, [&](Index size) { return draws.whole<float>(size); });
    if (done % 4 == 0) spoil_some(draws, operands);
    const int threads = 1 + static_cast<int>(draws.below(4));
    expect_equal(run_kernels(shape, operands, threads, draws.one_in(3) ? draws.below(8) : 0),
                 run_plain_loops(shape, operands));
  }
}

ConvolutionShape square(Index batch, Index groups, Index in_channels, Index out_channels, Index extent, Index stride) {
  const ConvolutionAxis axis{extent, (extent - 1) / stride + 1, 3, stride, 1, 1};
  return {batch, groups, in_channels, out_channels, {{}, axis, axis}};
}

TEST(ConvolutionKernels, MatchPlainLoopsWhereTheWeightsOutgrowTheCache) {
  Draws draws(3);
  const ConvolutionShape shape = square(1, 1, 100, 150, 3, 1);
  const auto operands = draw_operands<float>(draws, shape, [&](Index size) { return draws.whole<float>(size); });
  expect_equal(run_kernels(shape, operands, 1, 0), run_plain_loops(shape, operands));
}

// Enough channels and positions for Winograd's method, whose halves and quarters of whole numbers are exact too.
void expect_plain_loops_by_fewer_products(unsigned seed, int count, void (*change)(Draws&, Operands<float>&)) {
  Draws draws(seed);
  for (int done = 0; done < count;) {
    ConvolutionShape shape{1 + draws.below(3), 1, 12 + draws.below(60), 8 + draws.below(70), {}};
    shape.axes[0].input = shape.axes[0].output = draws.one_in(6) ? 2 : 1;
    const bool is_wide = draws.one_in(8);
    for (const int i : {1, 2}) {
      ConvolutionAxis& axis = shape.axes[i];
      axis.kernel = draws.one_in(2) ? 3 : 1 + draws.below(7);
      axis.stride = draws.one_in(3) ? 2 + draws.below(2) : 1;
      axis.padding = draws.below(axis.kernel);
      axis.input = axis.kernel + (is_wide ? (i == 1 ? 2 : 400) : 4) + draws.below(is_wide ? 3 : 20);
      axis.output = (axis.input + 2 * axis.padding - axis.kernel) / axis.stride + 1;
    }
    const Counts counts(shape);
    if (shape.batch * counts.outputs * counts.weights > 8'000'000) continue;
    SCOPED_TRACE(::testing::Message() << "case " << done++);
    auto operands = draw_operands<float>(draws, shape, [&](Index size) { return draws.whole<float>(size); });
    // Weights with many zeros would take the plain sum.
    if (done % 6 != 0) std::replace(operands.weight.begin(), operands.weight.end(), 0.F, 1.F);
    change(draws, operands);
    const int threads = 1 + static_cast<int>(draws.below(4));
    expect_equal(run_kernels(shape, operands, threads, draws.one_in(3) ? draws.below(8) : 0),
                 run_plain_loops(shape, operands));
  }
}

TEST(ConvolutionKernels, MatchPlainLoopsWhereTheyMultiplyLess) {
  expect_plain_loops_by_fewer_products(5, 60, [](Draws&, Operands<float>&) {});
}

TEST(ConvolutionKernels, GiveNoMoreNanWhereTheyMultiplyLess) {
  expect_plain_loops_by_fewer_products(9, 30, spoil_some<float>);
}

TEST(ConvolutionKernels, DoNotOverflowBetweenNeighbours) {
  const ConvolutionShape shape = square(2, 1, 32, 32, 12, 1);
  const auto image = [](float value) { return Image<float>{{value}, {}}; };
  const Operands<float> operands{image(0x1p127F), image(0x1p-20F), std::vector<float>(32 * 32 * 9, 0x1p-20F), {}, {}};
  expect_equal(run_kernels(shape, operands, 2, 0), run_plain_loops(shape, operands));
}

// The last tap is 0 for every channel, for one of the output's, or for one of the input's.
TEST(ConvolutionKernels, HideWhatLiesUnderATapOfZeros) {
  Draws draws(10);
  constexpr Index channels = 32, side = 12;
  const ConvolutionShape shape = square(2, 1, channels, channels, side, 1);
  const auto at = [](Index y, Index x) { return (y * side + x) * channels + 5; };
  const auto image = [&] {
    return Image<float>{draws.fractions(2 * side * side * channels),
                        {1, {side * side * channels, 0, side * channels, channels}}};
  };
  for (const int whose : {0, 1, 2}) {
    Operands<float> operands{image(), image(), draws.fractions(channels * channels * 9), {}, {}};
    for (Index pair = 0; pair < channels * channels; ++pair) {
      if (whose == 0 || (whose == 1 ? pair / channels : pair % channels) == 5) operands.weight[pair * 9 + 8] = 0;
    }
    const auto before = run_kernels(shape, operands, 1, 0);
    for (const Index place : {6, 7}) {
      Operands<float> changed = operands;
      changed.input.values[at(place, place)] = changed.gradient.values[at(place, place)] =
          whose == 0 && place == 7 ? detail::infinity<float> : 1e6F;
      const auto after = run_kernels(shape, changed, 3, 0);
      EXPECT_EQ(after.output[at(place - 1, place - 1)], before.output[at(place - 1, place - 1)]);
      EXPECT_EQ(after.input[at(place + 1, place + 1)], before.input[at(place + 1, place + 1)]);
      EXPECT_NE(after.output[at(place, place)], before.output[at(place, place)]);
    }
  }
}

TEST(ConvolutionKernels, KeepANanWithinItsWindows) {
  Draws draws(6);
  const ConvolutionShape shape = square(2, 1, 32, 32, 15, 1);
  Operands<float> operands = draw_operands<float>(draws, shape, [&](Index size) { return draws.whole<float>(size); });
  operands.input = {draws.whole<float>(2 * 15 * 15 * 32), {1, {15 * 15 * 32, 0, 15 * 32, 32}}};
  std::replace(operands.weight.begin(), operands.weight.end(), 0.F, 1.F);
  operands.input.values[(6 * 15 + 7) * 32] = std::numeric_limits<float>::quiet_NaN();
  const std::vector<float> output = run_kernels(shape, operands, 1, 0).output;
  EXPECT_EQ(std::count_if(output.begin(), output.end(), [](float y) { return y != y; }), 3 * 3 * 32);
}

TEST(ConvolutionKernels, GiveTheSameBitsHoweverTheyAreSplit) {
  Draws draws(4);
  for (const auto& shape : {square(5, 1, 35, 20, 24, 1), square(1, 1, 70, 130, 7, 1), square(6, 3, 5, 9, 31, 2),
                            square(2, 2, 32, 3, 20, 1), square(4, 150, 1, 1, 18, 1), square(8, 1, 20, 20, 24, 1)}) {
    auto operands = draw_operands<float>(draws, shape, [&](Index size) { return draws.fractions(size); });
    if (shape.batch % 4 == 0) spoil_some(draws, operands);
    const auto serial = run_kernels(shape, operands, 1, 0);
    for (const int threads : {2, 7}) {
      for (const Index cap : {0, 3}) expect_equal(run_kernels(shape, operands, threads, cap), serial);
    }
  }
}

}}  // namespace weft::test
