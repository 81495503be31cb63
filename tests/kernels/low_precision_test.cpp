// The kernels of 16-bit floats, of weights in blocks, and of bytes.
#include <gtest/gtest.h>

#include "kernels/integer_cases.hpp"
#include "kernels/tile_support.hpp"

namespace weft::test { namespace {

namespace kernels = detail::kernels;
using detail::Cap;
using detail::Gate;

template <class T>
void check_half_products() {
  Draws draws(1);
  for (int round = 0; round < 150; ++round) {
    const Index count = draws.one_in(4) ? 2 : 1, m = draws.one_in(2) ? 1 + draws.below(3) : draws.below(40),
                n = draws.below(draws.one_in(8) ? 400 : 80), k = draws.below(draws.one_in(8) ? 700 : 60);
    const auto a = draws.whole<T>(count * m * k), b = draws.whole<T>(k * n), bias = draws.whole<T>(n);
    const bool flips_a = draws.one_in(4), flips_b = !draws.one_in(3), is_biased = draws.one_in(2);
    std::vector<T> c(count * m * n);
    kernels::Matmul<T> kernel{};
    kernel.a = a.data(), kernel.b = b.data(), kernel.bias = is_biased ? bias.data() : nullptr, kernel.c = c.data();
    kernel.m = m, kernel.n = n, kernel.k = k, kernel.batch = count, kernel.a_batch = m * k, kernel.b_batch = 0;
    kernel.a_row = flips_a ? 1 : k, kernel.a_column = flips_a ? m : 1, kernel.b_row = flips_b ? 1 : n,
    kernel.b_column = flips_b ? k : 1;
    SplitDevice(Gate::matmul, Cap::matmul_rows, 1 + round % 3, round % 5).launch(kernel);
    for (Index at = 0; at < std::ssize(c); ++at) {
      float sum = is_biased ? float{bias[at % n]} : 0;
      for (Index d = 0; d < k; ++d)
        sum += float{a[at / n / m * m * k + at / n % m * kernel.a_row + d * kernel.a_column]} *
               float{b[d * kernel.b_row + at % n * kernel.b_column]};
      ASSERT_EQ(float{c[at]}, float{T(sum)}) << m << " x " << k << " x " << n;
    }
  }
}

TEST(Halves, ProductsAreSummedInFloatAndRoundedOnce) {
  check_half_products<float16>();
  check_half_products<bfloat16>();
}

template <class T>
void check_conversions() {
  std::vector<T> all(65536), back(3 * all.size());
  std::vector<float> wide(all.size()), between;
  for (std::size_t bits = 0; bits < all.size(); ++bits) all[bits].bits = static_cast<std::uint16_t>(bits);
  kernels::convert_run(wide.data(), all.data(), std::ssize(all));
  for (std::size_t at = 0; at < all.size(); ++at) {
    ASSERT_TRUE(wide[at] == float{all[at]} || (std::isnan(wide[at]) && std::isnan(float{all[at]}))) << at;
    const float tie = wide[at] / 2 + wide[(at + 1) % all.size()] / 2;
    between.insert(between.end(), {wide[at], tie, std::nextafter(tie, 0.0F)});
  }
  kernels::convert_run(back.data(), between.data(), std::ssize(between));
  for (std::size_t at = 0; at < back.size(); ++at)
    ASSERT_TRUE(std::isnan(between[at]) ? std::isnan(float{back[at]}) : back[at].bits == T(between[at]).bits)
        << between[at];
}

TEST(Halves, VectorsConvertAsSingleNumbersDo) {
  check_conversions<float16>();
  check_conversions<bfloat16>();
}

struct Blocked {
  Blocked(const std::vector<float>& weights, kernels::BlockShape its_shape)
      : shape(its_shape), blocks(shape.words()), values(weights.size()) {
    const SplitDevice device(Gate::random, Cap::matmul_rows, 2, 1);
    if (shape.has_columns())
      device.launch(kernels::QuantizeWeights{weights.data(), blocks.data(), shape, 0, shape.rows, true});
    device.launch(kernels::QuantizeWeights{weights.data(), blocks.data(), shape, 0, shape.rows, false});
    device.launch(kernels::QuantizedRows{blocks.data(), nullptr, values.data(), shape, shape.rows});
  }

  kernels::BlockShape shape;
  std::vector<std::int32_t> blocks;
  std::vector<float> values;
};

TEST(Blocks, AWeightIsWithinAStepOfItsBlock) {
  Draws draws(2);
  for (int round = 0; round < 60; ++round) {
    const kernels::BlockShape shape{1 + draws.below(40), 1 + draws.below(100), round % 2 == 0 ? 8 : 4};
    std::vector<float> weights = draws.fractions(shape.rows * shape.depth);
    const float size = std::ldexp(1.0F, round * 3 - 90);
    for (Index at = 0; at < std::ssize(weights); ++at) weights[at] *= at < shape.depth ? 0 : size;
    const Blocked blocked(weights, shape);
    for (Index at = 0; at < std::ssize(weights); ++at)
      ASSERT_NEAR(blocked.values[at], weights[at], at < shape.depth ? 0 : size * (shape.bits == 8 ? 0.012F : 0.16F))
          << round;

    const std::int64_t index[] = {shape.rows - 1, 0};
    std::vector<float> rows(2 * shape.depth);
    SplitDevice(Gate::embedding, Cap::embedding_rows, 2, 1)
        .launch(kernels::QuantizedRows{blocked.blocks.data(), index, rows.data(), shape, 2});
    EXPECT_TRUE(std::equal(rows.begin(), rows.begin() + shape.depth, blocked.values.end() - shape.depth));
  }
}

TEST(Blocks, ProductsAreThoseOfTheWidenedWeightsOnAnyThreads) {
  Draws draws(3);
  for (int round = 0; round < 120; ++round) {
    const kernels::BlockShape shape{(round % 11 == 0 ? 1024 : 1) + draws.below(draws.one_in(6) ? 500 : 90),
                                    1 + draws.below(draws.one_in(6) ? 900 : 90), round % 2 == 0 ? 8 : 4};
    const Blocked blocked(draws.fractions(shape.rows * shape.depth), shape);
    const bool back = draws.one_in(3);
    const Index m = draws.one_in(2) ? draws.below(4) : draws.below(30), n = back ? shape.depth : shape.rows,
                k = back ? shape.rows : shape.depth;
    const std::vector<float> x = draws.fractions(m * k), bias = draws.fractions(n);
    std::vector<float> y(m * n), split(y.size());
    kernels::QuantizedProduct kernel{x.data(), blocked.blocks.data(), back ? nullptr : bias.data(), y.data(), shape, m,
                                     back};
    SplitDevice(Gate::matmul, Cap::matmul_rows, 1, 0).launch(kernel);
    kernel.y = split.data();
    SplitDevice(Gate::matmul, Cap::matmul_rows, 3, 1 + round % 5).launch(kernel);
    ASSERT_EQ(y, split);
    for (Index at = 0; at < m * n; ++at) {
      double sum = back ? 0 : bias[at % n];
      for (Index d = 0; d < k; ++d)
        sum += double{x[at / n * k + d]} * blocked.values[back ? d * n + at % n : at % n * k + d];
      ASSERT_NEAR(y[at], sum, 1e-4) << m << " x " << k << " x " << n;
    }
  }
}

TEST(Bytes, LayersAndPoolingsAreExact) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    const SplitDevice split(seed % 2 == 0 ? Gate::convolution : Gate::pooling, Cap::convolution_positions,
                            1 + static_cast<int>(seed % 3), seed % 7);
    const IntegerCase each(split.device(), seed);
    ASSERT_TRUE(each.layer_holds()) << seed;
    ASSERT_TRUE(each.pools_hold()) << seed;
  }
}

TEST(Bytes, RoundingIsToEvenAndSaturates) {
  const Cpu dev({.threads = 1});
  const auto bytes = integer::quantize(tensor(dev, {0.25F, 0.75F, -0.25F, -1e30F, 1e30F, 3}), 0.5F, {10, 2, 200});
  EXPECT_EQ(bytes.to_vector(), (std::vector<std::uint8_t>{10, 12, 10, 2, 200, 16}));
  EXPECT_EQ(integer::rescale(bytes, {0.5F, 10}).to_vector(), (std::vector<float>{0, 1, 0, -4, 95, 3}));
  EXPECT_EQ(integer::add(bytes, {1, 10}, bytes, {0.5F, 0}, {1}).to_vector(),
            (std::vector<std::uint8_t>{6, 9, 6, 0, 255, 15}));
}

}}  // namespace weft::test
