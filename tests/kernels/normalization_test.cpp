#include "weft/kernels/normalization.hpp"

#include <functional>

#include "kernels/image_support.hpp"

namespace weft::test { namespace {

using namespace detail;
using namespace detail::kernels;

// Any norm in plain loops. Element i takes statistic `statistic_of(i)` and weight `i % weights`.
template <class T>
struct Problem {
  static constexpr T eps = T(1e-3);

  std::vector<T> input, gradient, weight, bias;
  std::vector<T> got_output, got_input, got_weight, got_bias;
  std::vector<double> means, variances;
  std::function<Index(Index)> statistic_of;
  Index count, weights;
  double size;

  Problem(Draw& draw, Index elements, Index width, double center)
      : input(draw.values<T>(elements, center)),
        gradient(draw.values<T>(elements)),
        got_output(elements, 9),
        got_input(elements, 9),
        got_weight(width, 9),
        got_bias(width, 9),
        count(elements),
        weights(width),
        size(0) {
    if (draw.coin()) weight = draw.values<T>(width);
    if (draw.coin()) bias = draw.values<T>(width);
  }

  void measure(Index statistics, bool centered) {
    size = static_cast<double>(count) / static_cast<double>(statistics);
    means = variances = std::vector<double>(statistics);
    for (Index i = 0; i < count && centered; ++i) means[statistic_of(i)] += input[i] / size;
    for (Index i = 0; i < count; ++i)
      variances[statistic_of(i)] += std::pow(input[i] - means[statistic_of(i)], 2) / size;
  }

  void check(bool measured, bool centered, double slack) const {
    const auto scale = [&](Index i) { return 1 / std::sqrt(variances[statistic_of(i)] + eps); };
    const auto normal = [&](Index i) { return (input[i] - means[statistic_of(i)]) * scale(i); };
    const auto factor = [&](Index i) { return weight.empty() ? 1.0 : weight[i % weights]; };
    std::vector<double> output(count), for_input(count), for_weight(weights), for_bias(weights);
    std::vector<double> shifts(means.size()), slopes(means.size());
    for (Index i = 0; i < count; ++i) {
      output[i] = normal(i) * factor(i) + (bias.empty() ? 0 : bias[i % weights]);
      for_weight[i % weights] += gradient[i] * normal(i);
      for_bias[i % weights] += gradient[i];
      if (measured && centered) shifts[statistic_of(i)] += gradient[i] * factor(i) / size;
      if (measured) slopes[statistic_of(i)] += gradient[i] * factor(i) * normal(i) / size;
    }
    for (Index i = 0; i < count; ++i) {
      for_input[i] =
          (gradient[i] * factor(i) - shifts[statistic_of(i)] - normal(i) * slopes[statistic_of(i)]) * scale(i);
    }
    expect_near(got_output, output, slack);
    expect_near(got_input, for_input, slack);
    expect_near(got_weight, for_weight, 4 * slack);
    expect_near(got_bias, for_bias, 4);
  }
};

template <class Kernel, class... Results>
void launch_norm(const Kernel& kernel, Results&... results) {
  launch_every_way(kernel, Gate::normalization, {Cap::normalization_rows}, results...);
}

template <class T>
void check_rows(Draw& draw, NormRows shape, double center = 0, double slack = 1) {
  Problem<T> p(draw, shape.rows * shape.width, shape.width, center);
  p.statistic_of = [&](Index i) { return i / shape.width; };
  p.measure(shape.rows, shape.centered);
  std::vector<T> saved(2 * shape.rows);
  launch_norm(
      RowNorm<T>{p.input.data(), p.weight.data(), p.bias.data(), p.got_output.data(), saved.data(), shape, p.eps},
      p.got_output, saved);
  launch_norm(RowNormBackward<T>{p.gradient.data(), p.input.data(), p.weight.data(), saved.data(), p.got_input.data(),
                                 p.got_weight.data(), p.got_bias.data(), shape},
              p.got_input, p.got_weight, p.got_bias);
  p.check(true, shape.centered, slack);
}

template <class T>
void check_channels(Draw& draw, NormChannels shape, double center = 0, double slack = 1) {
  const Index channels = shape.channels;
  Problem<T> p(draw, shape.sets * shape.rows * channels, channels, center);
  p.statistic_of = [&](Index i) { return (i / (shape.rows * channels) * channels + i % channels) / shape.group; };
  p.measure(shape.sets * channels / shape.group, true);
  auto running_mean = draw.values<T>(channels);
  auto running_variance = draw.values<T>(channels, 3);
  std::vector<double> want_mean(running_mean.begin(), running_mean.end());
  std::vector<double> want_variance(running_variance.begin(), running_variance.end());
  for (Index at = 0; at < shape.sets * channels && shape.group == 1; ++at) {
    const Index c = at % channels;
    if (shape.measured) {
      const double rate = 0.25 / static_cast<double>(shape.sets);
      want_mean[c] += rate * (p.means[at] - running_mean[c]);
      want_variance[c] += rate * (p.variances[at] * p.size / (p.size - 1) - running_variance[c]);
    } else {
      p.means[at] = running_mean[c];
      p.variances[at] = running_variance[c];
    }
  }

  const bool runs = shape.group == 1;
  std::vector<T> saved(2 * shape.sets * channels);
  std::vector<std::int64_t> batches{5};
  launch_norm(ChannelNorm<T>{p.input.data(), p.weight.data(), p.bias.data(), p.got_output.data(), saved.data(),
                             runs ? running_mean.data() : nullptr, runs ? running_variance.data() : nullptr,
                             batches.data(), shape, p.eps, T(0.25)},
              p.got_output, saved, running_mean, running_variance, batches);
  launch_norm(ChannelNormBackward<T>{p.gradient.data(), p.input.data(), p.weight.data(), saved.data(),
                                     p.got_input.data(), p.got_weight.data(), p.got_bias.data(), shape},
              p.got_input, p.got_weight, p.got_bias);
  p.check(shape.measured, true, slack);
  expect_near(running_mean, want_mean);
  expect_near(running_variance, want_variance);
  EXPECT_EQ(batches[0], shape.measured ? 6 : 5);
}

TEST(NormalizationKernels, RowsMatchPlainLoops) {
  Draw draw(1);
  for (int round = 0; round < 60 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    const NormRows shape{draw.between(0, 45), draw.between(3, 70), draw.coin()};
    (round % 4 == 0 ? check_rows<double> : check_rows<float>)(draw, shape, 0, 1);
  }
  check_rows<float>(draw, {5, 4500, true});
}

TEST(NormalizationKernels, ChannelsMatchPlainLoops) {
  Draw draw(2);
  for (int round = 0; round < 48 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    const Index group = round % 3 == 0 ? draw.between(2, 9) : 1;
    const NormChannels shape{draw.between(1, 3), draw.between(4, round % 5 == 0 ? 700 : 40),
                             group * draw.between(1, 36 / group), group, group > 1 || draw.coin()};
    (round % 4 == 0 ? check_channels<double> : check_channels<float>)(draw, shape, 0, 1);
  }
  check_channels<float>(draw, {1, 9, 530, 1, true});
  // Long enough for vectors to run on from one row into the next.
  for (const Index channels : {1, 3, 7, 19, 37}) check_channels<float>(draw, {1, 83, channels, 1, channels != 3});
}

// A float near 1000 is a multiple of 6e-5, and so is its mean. The mean of the squares would be off by 6e-2.
TEST(NormalizationKernels, StatisticsDoNotCancel) {
  Draw draw(3);
  check_rows<float>(draw, {9, 50, true}, 1000, 10);
  check_channels<float>(draw, {1, 600, 5, 1, true}, 1000, 10);
  check_channels<float>(draw, {2, 300, 6, 3, true}, 1000, 10);
}

}}  // namespace weft::test
