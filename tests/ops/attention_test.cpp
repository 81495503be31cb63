#include "weft/ops/attention.hpp"

#include <cmath>
#include <random>

#include "support.hpp"

namespace weft { namespace {

using test::Doubles;
using test::near;
using test::normal;
using test::values;

Doubles composed(const Doubles& q, const Doubles& k, const Doubles& v, const Doubles& bias) {
  return matmul(softmax(matmul(q, transpose(k)) / std::sqrt(static_cast<double>(q.size(-1))) + bias, -1), v);
}

Doubles causal_bias(const Cpu& cpu, Index queries, Index keys) {
  const Doubles bias = zeros<double>(cpu, {queries, keys});
  for (Index i = 0; i < queries; ++i) assign(slice(select(bias, 0, i), 0, i + 1), -HUGE_VAL);
  return bias;
}

// The result and the inputs' gradients, end to end.
template <class X>
std::vector<double> outcome(const auto& function, const std::vector<X>& inputs, const X& seed) {
  Tape tape;
  tape.watch(inputs);
  const X y = function(inputs);
  std::vector<double> all = values(y);
  const Gradients gradients = tape.backward(y, seed);
  for (const X& input : inputs) {
    for (const double value : values(gradients[input])) all.push_back(value);
  }
  return all;
}

TEST(Attention, AgreesWithItsCompositionOnRandomShapesAndStrides) {
  const Cpu cpu({.seed = 1});
  std::mt19937 random(1);
  const auto upto = [&](unsigned most) { return static_cast<Index>(random() % most) + 1; };
  for (int round = 0; round < 24; ++round) {
    const Index queries = upto(round % 3 == 0 ? 5 : 140), keys = upto(140), depth = upto(20), width = upto(20);
    const bool causal = round % 2 == 0;
    SCOPED_TRACE(testing::Message() << queries << " " << keys << " " << depth << " " << width << " " << causal);
    std::vector<Doubles> inputs{normal(cpu, {2, 1, queries, depth}), normal(cpu, {upto(2), keys, depth}),
                                normal(cpu, {upto(2), 1, keys, width}),
                                normal(cpu, {round % 5 == 0 ? 1 : queries, keys})};
    Doubles seed = normal(cpu, {2, inputs[1].size(0), queries, width});
    if (round % 4 < 2) {
      for (Doubles& input : inputs) input = test::scattered(input);
      seed = test::scattered(seed);
    }
    const Doubles hidden = causal ? causal_bias(cpu, queries, keys) : Doubles(zeros<double>(cpu, {1}));
    const auto expected =
        outcome([&](const auto& x) { return composed(x[0], x[1], x[2], x[3] + hidden); }, inputs, seed);
    const auto fused = [&](const auto& x) {
      return scaled_dot_product_attention(x[0], x[1], x[2], x[3], {.is_causal = causal});
    };
    EXPECT_THAT(outcome(fused, inputs, seed), near(expected, 1e-11));
    std::vector<test::Floats> floats;
    for (const Doubles& input : inputs) floats.push_back(cast<float>(input));
    EXPECT_THAT(outcome(fused, floats, cast<float>(seed)), near(expected, 1e-4));
  }
}

TEST(Attention, BoolMasksHideKeysAndABlindQueryGivesZeros) {
  const Cpu cpu({.seed = 2});
  const std::vector inputs{normal(cpu, {2, 70, 4}), normal(cpu, {2, 90, 4}), normal(cpu, {2, 90, 3})};
  const Doubles seed = normal(cpu, {2, 70, 3});
  const Tensor<AnyShape, bool> mask = normal(cpu, {70, 90}) > 0.0;
  assign(select(mask, 0, 5), false);
  assign(slice(select(mask, 0, 66), 0, 0, 64), false);
  const Doubles bias = cast<double>(~mask) * -1e30;
  const Doubles sees = cast<double>(sum(mask, 1, true) > 0);
  EXPECT_THAT(
      outcome([&](const auto& x) { return scaled_dot_product_attention(x[0], x[1], x[2], mask); }, inputs, seed),
      near(outcome([&](const auto& x) { return composed(x[0], x[1], x[2], bias) * sees; }, inputs, seed), 1e-11));
  EXPECT_THAT(
      outcome([&](const auto& x) { return scaled_dot_product_attention(x[0], x[1], x[2], bias); }, inputs, seed),
      near(outcome([&](const auto& x) { return composed(x[0], x[1], x[2], bias); }, inputs, seed), 1e-11));
}

TEST(Attention, HasSecondDerivatives) {
  const Cpu cpu({.seed = 3});
  const Doubles bias = normal(cpu, {3, 4});
  const auto causal = [](const auto& q, const auto&... rest) {
    return scaled_dot_product_attention(q, rest..., {.is_causal = true, .scale = 0.7});
  };
  EXPECT_GRADIENTS(2, causal, normal(cpu, {3, 2}), normal(cpu, {4, 2}), normal(cpu, {2, 4, 3}), bias);
  const Tensor<AnyShape, bool> mask = bias > 0.0;
  assign(select(mask, 0, 1), false);
  const auto masked = [&](const auto& q, const auto&... rest) {
    return scaled_dot_product_attention(q, rest..., mask);
  };
  EXPECT_GRADIENTS(2, masked, normal(cpu, {3, 2}), normal(cpu, {4, 2}), normal(cpu, {4, 3}));
}

TEST(Attention, DropsTheSameWeightsInBothPasses) {
  const Cpu cpu({.seed = 4});
  const Index n = 70;
  const Doubles identity = cast<double>(causal_bias(cpu, n, n) == transpose(causal_bias(cpu, n, n)));
  const std::vector inputs{normal(cpu, {2, n, 4}), normal(cpu, {2, n, 4}), normal(cpu, {2, n, 3})};
  const Doubles seed = normal(cpu, {2, n, 3});
  const auto dropped = [&](const Doubles& q, const Doubles& k, const Doubles& v) {
    cpu.manual_seed(9);
    return scaled_dot_product_attention(q, k, v, {.dropout_p = 0.25});
  };
  const Doubles kept = cast<double>(dropped(inputs[0], inputs[1], identity) > 0.0);
  EXPECT_NEAR(mean(kept).item(), 0.75, 0.02);
  EXPECT_NE(values(select(kept, 0, 0)), values(select(kept, 0, 1)));
  const Doubles zero = zeros<double>(cpu, {1});
  const auto plain = [&](const auto& x) { return matmul(composed(x[0], x[1], identity, zero) * kept / 0.75, x[2]); };
  EXPECT_THAT(outcome([&](const auto& x) { return dropped(x[0], x[1], x[2]); }, inputs, seed),
              near(outcome(plain, inputs, seed), 1e-11));
  EXPECT_THAT(values(scaled_dot_product_attention(inputs[0], inputs[1], inputs[2], {.dropout_p = 1})),
              testing::Each(0));
}

TEST(Attention, GivesTheSameBitsForAnySplit) {
  const Cpu cpu({.threads = 3});
  const std::vector inputs{normal<float>(cpu, {4, 130, 9}), normal<float>(cpu, {4, 130, 9}),
                           normal<float>(cpu, {4, 130, 5})};
  const auto seed = normal<float>(cpu, {4, 130, 5});
  const auto attend = [&](const auto& x) {
    cpu.manual_seed(1);
    return scaled_dot_product_attention(x[0], x[1], x[2], {.dropout_p = 0.1, .is_causal = true});
  };
  const test::ForcedGates gates(detail::Forced::serial);
  const auto serial = outcome(attend, inputs, seed);
  detail::force_gate(detail::Gate::attention, detail::Forced::parallel);
  for (const Index cap : {1, 2, 3, 7}) {
    detail::tuning.caps[static_cast<int>(detail::Cap::attention_heads)] = cap;
    EXPECT_EQ(outcome(attend, inputs, seed), serial);
  }
  EXPECT_GT(detail::tuning.forced_tasks, 16);
}

TEST(Attention, NeverStoresTheScores) {
  const Cpu cpu({.threads = 2});
  const Index length = 2048;
  const auto x = normal<float>(cpu, {length, 8});
  Tape tape;
  tape.watch(x);
  const Gradients gradients = tape.backward(sum(scaled_dot_product_attention(x, x, x, {.is_causal = true})));
  EXPECT_LT(cpu.memory().peak_bytes, length * length * sizeof(float) / 16);
}

TEST(Attention, MergesItsHeadsWithoutACopy) {
  const auto heads = transpose<1, 2>(randn<Shape<2, 5, 3, 4>>(Cpu()));
  const auto y = scaled_dot_product_attention(heads, heads, heads);
  static_assert(std::is_same_v<decltype(y)::shape_type, Shape<2, 3, 5, 4>>);
  EXPECT_EQ(flatten<2>(transpose<1, 2>(y)).data(), y.data());
}

TEST(Attention, TakesEmptyAxes) {
  const Cpu cpu;
  const auto attend = [](const auto& x) { return scaled_dot_product_attention(x[0], x[1], x[2]); };
  const auto run = [&](Index queries, Index keys) {
    return outcome(attend, std::vector{normal(cpu, {queries, 2}), normal(cpu, {keys, 2}), normal(cpu, {keys, 3})},
                   normal(cpu, {queries, 3}));
  };
  EXPECT_EQ(run(2, 0), std::vector<double>(10));
  EXPECT_EQ(run(0, 2), std::vector<double>(10));
  const Doubles v = normal(cpu, {4, 3});
  EXPECT_THAT(values(attend(std::vector{normal(cpu, {1, 0}), normal(cpu, {4, 0}), v})), near(values(mean(v, 0))));
}

TEST(Attention, RefusesBadInput) {
  const Cpu cpu;
  const Doubles x = normal(cpu, {2, 3, 4});
  EXPECT_FAILS("need two axes", scaled_dot_product_attention(normal(cpu, {4}), x, x));
  EXPECT_FAILS("last extents differ", scaled_dot_product_attention(normal(cpu, {3, 5}), x, x));
  EXPECT_FAILS("one value for each key", scaled_dot_product_attention(x, x, normal(cpu, {2, 4})));
  EXPECT_FAILS("do not broadcast", scaled_dot_product_attention(normal(cpu, {3, 3, 4}), x, x));
  EXPECT_FAILS("mask [3, 4]", scaled_dot_product_attention(x, x, x, normal(cpu, {3, 4})));
  EXPECT_FAILS("dropout_p is 2", scaled_dot_product_attention(x, x, x, {.dropout_p = 2}));
}

}}  // namespace weft
