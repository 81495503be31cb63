// What language models and small models need: grouped heads, a cache's mask, rotary embeddings and fake quantization.
#include <weft/weft.hpp>

#include "support.hpp"

namespace weft::test { namespace {

TEST(Attention, GroupedHeadsAreRepeatedOnes) {
  const Cpu dev({.seed = 1});
  const Doubles q = normal(dev, {2, 6, 3, 4}), k = normal(dev, {2, 2, 5, 4}), v = normal(dev, {2, 2, 5, 3});
  const auto repeated = [&](const Doubles& x) {
    return index_select(x, 1, tensor<std::int64_t>(dev, {0, 0, 0, 1, 1, 1}));
  };
  for (const Extents& extents : {Extents{3, 5}, {6, 3, 5}, {2, 1, 1, 5}}) {
    const Doubles mask = normal(dev, extents);
    EXPECT_THAT(values(scaled_dot_product_attention(q, k, v, mask, {.enable_gqa = true})),
                near(values(scaled_dot_product_attention(q, repeated(k), repeated(v), mask)), 1e-12));
  }
  EXPECT_GRADIENTS(
      1,
      [](const auto& a, const auto& b, const auto& c) {
        return scaled_dot_product_attention(a, b, c, {.is_causal = true, .enable_gqa = true});
      },
      q, k, v);
  EXPECT_FAILS("[2, 2, 5, 4]", scaled_dot_product_attention(q, k, v));
  EXPECT_FAILS("[2, 5, 3, 4]", scaled_dot_product_attention(narrow(q, 1, 0, 5), k, v, {.enable_gqa = true}));
  const auto shared = zeros<Shape<2, 5, 4>>(dev);
  const Tensor<Shape<6, 3, 4>> known =
      scaled_dot_product_attention(zeros<Shape<6, 3, 4>>(dev), shared, shared, {.enable_gqa = true});
  EXPECT_EQ(known.size(0), 6);
}

TEST(Attention, QueriesAfterACacheSeeAllOfIt) {
  const Cpu dev({.seed = 1});
  const Doubles x = normal(dev, {2, 7, 4});
  const auto allowed = normal(dev, {7}) > -0.5;
  const Doubles whole = scaled_dot_product_attention(x, x, x, allowed, {.is_causal = true});
  for (const Index count : {1, 3, 7}) {
    const auto last = [&](const Doubles& all) { return narrow(all, 1, 7 - count, count); };
    EXPECT_THAT(values(scaled_dot_product_attention(last(x), x, x, allowed, {.is_causal_lower_right = true})),
                near(values(last(whole)), 1e-12));
  }
  EXPECT_FAILS("not both", scaled_dot_product_attention(x, x, x, {.is_causal = true, .is_causal_lower_right = true}));
}

TEST(Attention, HalvesAreWidenedOneHeadAtATime) {
  const Cpu dev({.seed = 1});
  const auto rounded = [&](const Extents& extents) { return cast<float>(cast<float16>(normal<float>(dev, extents))); };
  const std::vector<Floats> inputs{scattered(rounded({2, 3, 70, 9})), rounded({3, 81, 9}), rounded({2, 1, 81, 5}),
                                   rounded({2, 1, 1, 81})};
  const auto run = [&]<class T>(T /*element*/) {
    Tape tape;
    tape.watch(inputs);
    const Floats y = cast<float>(scaled_dot_product_attention(
        cast<T>(inputs[0]), cast<T>(inputs[1]), cast<T>(inputs[2]), cast<T>(inputs[3]), {.is_causal = true}));
    const Gradients gradients = tape.backward(sum(square(y)));
    return std::vector{y, gradients[inputs[0]], gradients[inputs[1]], gradients[inputs[2]], gradients[inputs[3]]};
  };
  const auto got = run(float16{}), wanted = run(0.0F);
  for (std::size_t i = 0; i < got.size(); ++i)
    EXPECT_LT((vector_norm(got[i] - wanted[i]) / vector_norm(wanted[i])).item(), 3e-3) << i;
}

TEST(Rotary, TurnsPairsByTheirPosition) {
  const Cpu dev;
  const auto angles = rotary_angles(tensor<std::int64_t>(dev, {0, 2}), 4, 100);
  EXPECT_THAT(values(angles), near({0, 0, 2, 0.2}));
  const auto x = tensor(dev, {1, 2, 3, 4, 5, 1, 2, 3, 4, 5}, {2, 5});
  const double c = std::cos(2), s = std::sin(2), d = std::cos(0.2), t = std::sin(0.2);
  EXPECT_THAT(values(rotary_embedding(x, cos(angles), sin(angles))),
              near({1, 2, 3, 4, 5, c - 3 * s, 2 * d - 4 * t, 3 * c + s, 4 * d + 2 * t, 5}));
  EXPECT_THAT(values(rotary_embedding(x, cos(angles), sin(angles), {.interleaved = true})),
              near({1, 2, 3, 4, 5, c - 2 * s, 2 * c + s, 3 * d - 4 * t, 4 * d + 3 * t, 5}));
  EXPECT_FAILS("2 * R up to E", rotary_embedding(narrow(x, 1, 0, 3), angles, angles));
  EXPECT_FAILS("even", rotary_angles(arange(dev, 2), 3));
}

TEST(FakeQuantize, RoundsAndPassesTheGradientWhereNothingIsClamped) {
  const Cpu dev;
  const auto x = tensor(dev, {-1.3F, -1.2F, 0.25F, 0.75F, 2.7F, 2.8F}, {2, 3});
  Tape tape;
  tape.watch(x);
  const auto y = fake_quantize(x, 0.5, 2, 0, 7);
  EXPECT_THAT(values(y), near({-1, -1, 0, 1, 2.5, 2.5}, 0));
  EXPECT_THAT(values(tape.backward(sum(3 * y))[x]), near({0, 3, 3, 3, 3, 0}, 0));
  const auto scales = tensor(dev, {1, 0.25F});
  EXPECT_THAT(values(fake_quantize(x, scales, tensor<int>(dev, {0, -8}), 0, -8, 7)),
              near({-1, -1, 0, 0.75, 2.75, 2.75}, 0));
  EXPECT_FAILS("every channel", fake_quantize(x, scales, scales, 1, -8, 7));
  EXPECT_FAILS("above 0", fake_quantize(x, 0.0, 0, 0, 255));
}

}}  // namespace weft::test
