#include <algorithm>
#include <random>

#include "support.hpp"
#include "weft/ops/dropout.hpp"
#include "weft/ops/matmul.hpp"

namespace {

using namespace weft;
using namespace weft::test;
using testing::ElementsAre;

using Batch = Tensor<Shape<dyn, 4, 6>>;
template <class X, Index... Sizes>
constexpr bool has_shape = std::is_same_v<typename X::shape_type, Shape<Sizes...>>;

static_assert(has_shape<decltype(sum<1>(Batch(), keepdim)), dyn, 1, 6>);
static_assert(has_shape<decltype(mean(Floats()))>);
static_assert(has_shape<decltype(permute<2, 0, 1>(Batch())), 6, dyn, 4>);
static_assert(has_shape<decltype(flatten<1>(Batch())), dyn, 24>);
static_assert(has_shape<decltype(unflatten<2, dyn, 3>(Batch())), dyn, 4, 2, 3>);
static_assert(has_shape<decltype(squeeze<0>(unsqueeze<-1>(Batch()))), 4, 6, 1>);
static_assert(has_shape<decltype(select<1>(Batch(), 0)), dyn, 6>);
static_assert(has_shape<decltype(matmul(Batch(), transpose(Batch()))), dyn, 4, 4>);
static_assert(std::is_same_v<decltype(sum(Batch() > 0)), Tensor<Shape<>, std::int64_t>>);

Extents random_extents(std::mt19937& random) {
  Extents extents;
  for (auto axes = random() % 4; axes > 0; --axes) extents.push_back(1 + random() % (axes == 1 ? 300 : 4));
  return extents;
}

TEST(Arithmetic, MatchesAPlainLoopOnRandomShapesAndStrides) {
  const Cpu dev;
  std::mt19937 random(1);
  for (int trial = 0; trial < 60; ++trial) {
    const Extents extents = random_extents(random);
    const auto operand = [&] {
      Extents own = detail::part(extents, static_cast<int>(random() % 2));
      for (int axis = 0; axis < own.size(); ++axis) own[axis] = random() % 4 == 0 ? 1 : own[axis];
      return random() % 2 == 0 ? scattered(normal<float>(dev, own)) : normal<float>(dev, own);
    };
    const Floats a = operand();
    const Floats b = operand();
    const std::vector<float> left = expand(a, extents).to_vector();
    const std::vector<float> right = expand(b, extents).to_vector();
    std::vector<float> wanted;
    for (std::size_t i = 0; i < left.size(); ++i)
      wanted.push_back(left[i] < right[i] ? left[i] / right[i] : 2 - left[i]);
    ASSERT_EQ(expand(where(a < b, a / b, 2 - a), extents).to_vector(), wanted) << a.shape() << b.shape();
  }
}

TEST(Arithmetic, KeepsChannelsLast) {
  const auto x = permute<0, 3, 1, 2>(randn(Cpu(), {2, 3, 4, 5}));
  EXPECT_EQ((ones(x.device(), {5, 1, 1}) * x + 1).strides(), x.strides());
  EXPECT_EQ(cast<double>(x).strides(), x.strides());
  EXPECT_TRUE(contiguous(x).is_contiguous());
}

TEST(Arithmetic, WorksOnIntegersAndHalves) {
  const Cpu dev;
  const auto bytes = tensor<std::uint8_t>(dev, {200, 3});
  EXPECT_THAT(values(bytes * 2 + 1), ElementsAre(145, 7));
  EXPECT_EQ(sum(bytes + bytes).item(), 150);
  EXPECT_FAILS("lt: 300 does not fit the tensor's uint8", lt(bytes, 300));
  EXPECT_THAT(values(where(bytes > 5, 1, -1)), ElementsAre(1, -1));
  const auto halves = tensor<float16>(dev, {1.5, 2048});
  halves += 1;
  EXPECT_THAT(values(halves * halves), ElementsAre(6.25, INFINITY));
  EXPECT_FAILS("mul: [2, 3] and [4]: the extents do not broadcast", zeros(dev, {2, 3}) * zeros(dev, {4}));
}

TEST(Assign, BroadcastsAndSurvivesOverlap) {
  const Cpu dev;
  const auto x = tensor(dev, {1, 2, 3, 4});
  assign(slice<0>(x, 1), slice<0>(x, 0, 3));
  EXPECT_THAT(values(x), ElementsAre(1, 1, 2, 3));
  const auto square = reshape(x, {2, 2});
  square += transpose(square);
  EXPECT_THAT(values(x), ElementsAre(2, 3, 3, 6));
  square /= select<0>(square, 0);
  EXPECT_THAT(values(x), ElementsAre(1, 1, 1.5, 2));
  EXPECT_FAILS("assign: [3] into [4]", assign(x, zeros(dev, {3})));
  EXPECT_FAILS("is expanded along axis 0", expand(x, {2, 4}) += 1);
}

TEST(Views, ReshapeAgreesWithACopyAndSharesWhereItCan) {
  const Cpu dev;
  const auto x = randn(dev, {4, 6, 2});
  const Floats sources[] = {x, transpose<0, 1>(x), slice<1>(x, 0, 6, 2), expand(select<0>(x, 1), {3, 6, 2}),
                            scattered(x)};
  for (const Floats& source : sources) {
    for (const Extents& size : {Extents{-1}, Extents{-1, 2}, Extents{2, 1, -1, 3}, Extents{3, -1, 2, 1}}) {
      EXPECT_EQ(reshape(source, size).to_vector(), source.to_vector()) << source.strides() << size;
    }
  }
  EXPECT_EQ(reshape(slice<1>(x, 0, 6, 2), {12, 2}).data(), x.data());
  EXPECT_EQ(reshape(zeros(dev, {0, 3}), {3, 0}).shape(), (Extents{3, 0}));
}

TEST(Copy, MatchesTheIteratorsOnRandomPermutations) {
  const Cpu dev;
  std::mt19937 random(2);
  for (int trial = 0; trial < 30; ++trial) {
    const Floats x = normal<float>(dev, {1 + random() % 3, 1 + random() % 70, 1 + random() % 3, 1 + random() % 70});
    std::array axes{0, 1, 2, 3};
    std::shuffle(axes.begin(), axes.end(), random);
    const Floats view = permute(slice(x, 1, static_cast<Index>(random() % 2)), axes);
    ASSERT_EQ(values(contiguous(view)), values(view)) << view.shape() << view.strides();
  }
}

TEST(Views, SliceAsPythonDoes) {
  const auto x = tensor(Cpu(), {0, 1, 2, 3, 4});
  EXPECT_THAT(values(slice<0>(x, -4, 99, 2)), ElementsAre(1, 3));
  EXPECT_EQ(slice<0>(x, 4, 2).numel(), 0);
  EXPECT_THAT(values(narrow<0>(x, -2, 2)), ElementsAre(3, 4));
  EXPECT_EQ(chunk(x, 4).size(), 3);
  EXPECT_THAT(values(split(x, 2)[2]), ElementsAre(4));
  const auto [front, back] = split(x, {1, 4});
  EXPECT_THAT(values(front + back), ElementsAre(1, 2, 3, 4));
  EXPECT_EQ(squeeze(reshape(x, {1, 5, 1})).shape(), Extents(5));
}

TEST(Views, ChunksOfAStaticCountUnpack) {
  const Cpu dev;
  const Tensor<Shape<dyn, 4>> x = tensor<Shape<2, 4>>(dev, {0, 1, 2, 3, 4, 5, 6, 7});
  const auto [left, right] = chunk<-1, 2>(x);
  static_assert(std::is_same_v<decltype(left), const Tensor<Shape<dyn, 2>>>);
  EXPECT_THAT(values(left), ElementsAre(0, 1, 4, 5));
  EXPECT_THAT(values(right), ElementsAre(2, 3, 6, 7));
  EXPECT_THAT(values(chunk<0, 2>(Floats(x))[1]), ElementsAre(4, 5, 6, 7));
  EXPECT_EQ((chunk<0, 3>(zeros(dev, {0, 4}))[2].shape()), (Extents{0, 4}));
  EXPECT_FAILS("chunk: [2, 4] in 3 along axis 0: the count must divide the axis", chunk<0, 3>(x));
  EXPECT_FAILS("there is no such axis", chunk<2, 2>(Floats(x)));
  const auto product = [](const auto& whole) {
    const auto [a, b] = chunk<1, 2>(whole);
    return a * b;
  };
  EXPECT_GRADIENTS(2, product, cast<double>(x));
}

TEST(Views, NameTheOpAndTheValuesInAnError) {
  const Floats x = zeros(Cpu(), {2, 3});
  EXPECT_FAILS("reshape: [2, 3] with [4, -1]", reshape(x, {4, -1}));
  EXPECT_FAILS("only one extent", reshape(x, {-1, -1}));
  EXPECT_FAILS("permute: [2, 3] by the axes [0, 0]", permute(x, {0, 0}));
  EXPECT_FAILS("transpose: [2, 3] by the axes [0, 2]", transpose(x, 0, 2));
  EXPECT_FAILS("expand: [2, 3] to [4, 3]", expand(x, {4, 3}));
  EXPECT_FAILS("select: index -3 is out of range for axis 0 of [2, 3]", select(x, 0, -3));
  EXPECT_FAILS("slice: the step is 0", slice(x, 0, 0, 1, 0));
  EXPECT_FAILS("narrow: 3 from 1", narrow(x, 1, 1, 3));
  EXPECT_FAILS("split: the sizes [1, 1]", split(x, {1, 1}, 1));
  EXPECT_FAILS("no piece 2", unbind(x)[2]);
  EXPECT_FAILS("sum: [2, 3] over the axes [1, -1]", sum(x, {1, -1}));
  EXPECT_FAILS("matmul: [2, 3] x [2, 3]: the inner extents differ", matmul(x, x));
  EXPECT_FAILS("linear: input [2, 3], weight [2, 3], bias [3]", linear(x, x, select(x, 0, 0)));
}

TEST(Gradients, AgreeWithFiniteDifferencesToTheThirdOrder) {
  const Cpu dev;
  const Doubles a = scattered(normal(dev, {2, 3, 2}));
  const Doubles b = normal(dev, {3, 1});
  const auto cube = [](const Doubles& x) { return x * x * x; };
  const std::function<Doubles()> functions[] = {
      [&] { return a * b - a / (b * b + 1) + -b; },
      [&] { return where(a > 0, a * a, b) * where(b > 0, 2, a); },
      [&] { return sum(a * b, {0, 2}, true) * mean(a, 0); },
      [&] { return reshape(transpose(a, 0, 2), {4, 3}) + squeeze(b); },
      [&] { return expand(b, {2, 3, 2}) * clone(permute(a, {2, 1, 0})); },
      [&] { return slice(a, 1, 1) * select(b, 0, 2) + slice(a, 1, 0, 3, 2); },
      [&] { return to(Cpu({.threads = 1}), b) + contiguous(a); },
      [&] { return dropout(a, 0.4) + dropout1d(a) * b; },
  };
  for (const auto& function : functions) EXPECT_GRADIENTS(3, [&] { return cube(function() * 0.3); }, a, b);
}

TEST(Matmul, HasGradientsForEveryPairOfRanks) {
  const Cpu dev;
  const Extents pairs[][2] = {
      {{2, 3}, {3, 4}},         {3, 3}, {3, {3, 2}}, {{2, 3}, 3}, {3, {2, 3, 2}}, {{2, 2, 3}, {3, 2}},
      {{2, 1, 2, 3}, {2, 3, 2}}};
  for (const auto& [left, right] : pairs) {
    EXPECT_GRADIENTS(
        2, [](auto& a, auto& b) { return matmul(a * a, b); }, scattered(normal(dev, left)), normal(dev, right));
  }
  EXPECT_GRADIENTS(
      3, [](auto& x, auto& w, auto& b) { return linear(x, w * w, b) * linear(x, w); }, normal(dev, {2, 2, 3}),
      scattered(normal(dev, {2, 3})), scattered(normal(dev, 2)));
  const auto integers = tensor<Shape<2, 2>, int>(dev, {1, 2, 3, 4});
  EXPECT_THAT(values(matmul(integers, integers)), ElementsAre(7, 10, 15, 22));
}

TEST(Matmul, OfATensorWithItselfCountsBothUses) {
  const auto x = ones<Shape<1, 1>>(Cpu());
  Tape tape;
  tape.watch(x);
  EXPECT_EQ(tape.backward(matmul(x, transpose(x)))[x].item(), 2);
}

TEST(Dropout, KeepsWhatItShould) {
  const auto x = ones(Cpu(), {100000});
  EXPECT_NEAR(static_cast<double>(sum(dropout(x, 0.001) == 0).item()), 100, 40);
  EXPECT_NEAR(mean(dropout(x, 0.3)).item(), 1, 0.01);
  EXPECT_EQ(sum(dropout(x, 0)).item(), 100000);
  EXPECT_EQ(sum(dropout(x, 1) != 0).item(), 0);
  EXPECT_EQ(sum(dropout(x, 0.9, false)).item(), 100000);
  EXPECT_FAILS("dropout: p is 1.5", dropout(x, 1.5));
  EXPECT_THAT(values(sum<2, 3>(dropout2d(ones(x.device(), {4, 4, 2, 3})))), testing::Each(testing::AnyOf(0, 12)));
  const auto planes = dropout2d(ones(x.device(), {1, 64, 3}));  // [N, C, L]
  EXPECT_NEAR(mean(planes).item(), 1, 0.5);
  EXPECT_THAT(values(sum<2>(planes)), testing::Each(testing::AnyOf(0, 6)));
}

TEST(Dropout, GivesNoGradientWhereItDroppedAZero) {
  const Cpu dev({.seed = 3});
  const auto kept = dropout(ones(dev, {64})).to_vector();
  dev.manual_seed(3);
  const auto x = zeros(dev, {64});
  Tape tape;
  tape.watch(x);
  EXPECT_EQ(tape.backward(sum(dropout(x)))[x].to_vector(), kept);
}

}  // namespace
