#include "weft/ops/rearrange.hpp"

#include "support.hpp"
#include "weft/nn/pixel_shuffle.hpp"
#include "weft/ops/matrix.hpp"
#include "weft/ops/pad.hpp"

namespace weft::test { namespace {

using testing::ElementsAre;

auto six() { return scattered(tensor<Shape<2, 3>>({1, 2, 3, 4, 5, 6})); }

TEST(Rearrange, Repeats) {
  EXPECT_EQ(repeat(ones({2, 0}), {1, detail::highest<Index>}).shape(), Extents({2, 0}));
  const auto x = tensor<Shape<2, 1>>({1, 2});
  EXPECT_THAT(values(repeat(x, {2, 1, 2})), ElementsAre(1, 1, 2, 2, 1, 1, 2, 2));
  EXPECT_NE(repeat(x, {1, 1}).data(), x.data());
  EXPECT_EQ(repeat(x, {0, 3}).shape(), Extents({0, 3}));
  EXPECT_THAT(values(repeat_interleave(x, 2)), ElementsAre(1, 1, 2, 2));
  EXPECT_THAT(values(repeat_interleave<1>(six(), tensor<int>({2, 0, 1}))), ElementsAre(1, 1, 3, 4, 4, 6));
  EXPECT_FAILS("a count for each axis", repeat(x, {2}));
  EXPECT_FAILS("-1 repeats", repeat(x, {-1, 1}));
  EXPECT_FAILS("overflows", repeat(x, {detail::highest<Index> - 1, 1}));
  EXPECT_FAILS("the count -1", repeat_interleave(x, tensor<int>({2, -1}), 0));
}

TEST(Rearrange, RollsAndFlips) {
  EXPECT_THAT(values(roll(six(), 1)), ElementsAre(6, 1, 2, 3, 4, 5));
  EXPECT_THAT(values(roll<0, 1>(six(), {3, -4})), ElementsAre(5, 6, 4, 2, 3, 1));
  EXPECT_THAT(values(flip<-1>(six())), ElementsAre(3, 2, 1, 6, 5, 4));
  EXPECT_EQ(flip(roll(zeros({0, 2}), 1, 0), {0, 1}).shape(), Extents({0, 2}));
  EXPECT_FAILS("do not match", roll(six(), {1, 1}, 0));
  EXPECT_FAILS("named twice", flip(six(), {1, -1}));
}

TEST(Rearrange, ShufflesPixels) {
  const auto x = reshape<Shape<1, 4, 1, 2>>(arange<float>(8));
  const auto y = build(nn::PixelShuffle<2>{})(x);
  static_assert(std::is_same_v<decltype(y), const Tensor<Shape<1, 1, 2, 4>>>);
  EXPECT_THAT(values(y), ElementsAre(0, 2, 1, 3, 4, 6, 5, 7));
  EXPECT_EQ(values(build(nn::PixelUnshuffle(2))(y)), values(x));
  const Floats image = permute<0, 3, 1, 2>(randn({2, 3, 5, 8}));
  EXPECT_EQ(pixel_shuffle(image, 2).strides()[1], 1);
  EXPECT_EQ(values(pixel_shuffle(image, 2)), values(pixel_shuffle(contiguous(image), 2)));
  EXPECT_EQ(values(pixel_unshuffle(pixel_shuffle(image, 2), 2)), values(image));
  EXPECT_FAILS("must divide", pixel_shuffle(image, 3));
  EXPECT_FAILS("out of range", pixel_unshuffle(image, 0));
}

TEST(Matrix, TakesTrianglesAndDiagonals) {
  EXPECT_THAT(values(tril(six())), ElementsAre(1, 0, 0, 4, 5, 0));
  EXPECT_THAT(values(triu(six(), 1)), ElementsAre(0, 2, 3, 0, 0, 6));
  EXPECT_EQ(values(tril(six(), detail::highest<Index>)), values(six()));
  EXPECT_THAT(values(triu(ones<bool>({2, 2}))), ElementsAre(1, 1, 0, 1));
  EXPECT_THAT(values(tril(full({1, 2}, detail::infinity<float>), -1)), ElementsAre(0, 0));
  static_assert(std::is_same_v<decltype(diagonal<-1>(six())), Tensor<Shape<1>>>);
  EXPECT_THAT(values(diagonal(six(), 1)), ElementsAre(2, 6));
  EXPECT_THAT(values(diagonal(six(), 1, 1, 0)), ElementsAre(4));
  EXPECT_EQ(diagonal(six(), detail::lowest<Index>).numel(), 0);
  EXPECT_FAILS("two axes", tril(Floats(zeros({3}))));
}

TEST(Matrix, MultipliesVectors) {
  const auto a = tensor<Shape<2>>({1, 2});
  EXPECT_THAT(values(outer(a, tensor({3, 4, 5}))), ElementsAre(3, 4, 5, 6, 8, 10));
  EXPECT_EQ(dot(a, a).item(), 5);
  EXPECT_FAILS("dot: [2] and [1]", dot(a, zeros({1})));
}

TEST(Matrix, DiagGoesBothWays) {
  const auto square = diag(tensor({1.0F, 2.0F}), -1);
  EXPECT_THAT(values(square), testing::ElementsAre(0, 0, 0, 1, 0, 0, 0, 2, 0));
  EXPECT_THAT(values(diag(square, -1)), testing::ElementsAre(1, 2));
  EXPECT_FAILS("diag: the offset", diag(ones({2}), detail::lowest<Index>));
  EXPECT_FAILS("diag: [1, 1, 1]", diag(Floats(ones({1, 1, 1}))));
}

TEST(Matrix, MmAndBmmDoNotBroadcast) {
  const auto product = bmm(ones<Shape<2, 1, 3>>(), ones<Shape<2, 3, 1>>());
  static_assert(std::is_same_v<decltype(product), const Tensor<Shape<2, 1, 1>>>);
  EXPECT_THAT(values(product), testing::ElementsAre(3, 3));
  EXPECT_THAT(values(mm(ones<float16>({1, 2}), ones<float16>({2, 1}))), testing::ElementsAre(2));
  EXPECT_FAILS("bmm: [1, 1, 3] x [2, 3, 1]: the batches differ", bmm(ones({1, 1, 3}), ones({2, 3, 1})));
  EXPECT_FAILS("mm: [3] x [3, 1]", mm(Floats(ones({3})), ones({3, 1})));
}

TEST(Rearrange, HasGradients) {
  const auto all = [](const Doubles& x) {
    const Doubles tiled = repeat(x, {2, 1}) * repeat_interleave(roll(flip(x, 1), 1, 0), 2, 0);
    const Doubles line = diagonal(tiled) + sum(diagonal(tiled, -1));
    const Doubles square = tril(tiled) + outer(line, line) * dot(line, select(x, 0, 0));
    return pixel_unshuffle(unsqueeze(square, 0), 2);
  };
  const auto smooth = [&](const Doubles& x) { return all(x * 0.5); };
  EXPECT_GRADIENTS(2, smooth, normal(Cpu(), {2, 4}));
}

TEST(Rearrange, ReordersBytesWithNoListOfTheirPlaces) {
  const Cpu dev({.threads = 1});
  constexpr Index count = 1 << 16;
  const auto bytes = zeros<std::uint8_t>(dev, {count});
  assign(select(bytes, 0, 1), 7);
  const std::size_t before = dev.memory().peak_bytes;
  EXPECT_EQ(flip(bytes, 0).at(-2), 7);
  EXPECT_EQ(roll(bytes, -2, 0).at(-1), 7);
  EXPECT_EQ(pad(bytes, {3, 0}, {PadMode::reflect}).at(2), 7);
  EXPECT_LT(dev.memory().peak_bytes - before, 2U * count);
}

TEST(Rearrange, FlipsWholeVectors) {
  const Floats x = reshape(cast<float>(arange(120)), {3, 40});
  EXPECT_EQ(values(flip(x, {0, 1})), values(119 - x));
  EXPECT_EQ(values(flip(transpose(x, 0, 1), {0, 1})), values(119 - transpose(x, 0, 1)));
  EXPECT_EQ(values(flip(x, {})), values(x));
}

TEST(Ranges, HavePyTorchsValues) {
  static_assert(std::is_same_v<decltype(arange(3)), Tensor<Shape<dyn>, std::int64_t>>);
  static_assert(std::is_same_v<decltype(arange<Shape<2>>(0, 1, 0.5)), Tensor<Shape<2>>>);
  EXPECT_THAT(values(arange(Cpu(), 5, -2, -3)), ElementsAre(5, 2, -1));
  EXPECT_THAT(values(arange(1, 2.1, 0.5)), ElementsAre(1, 1.5, 2));
  EXPECT_EQ(arange(0).numel(), 0);
  EXPECT_EQ(arange(detail::lowest<std::int64_t>, detail::highest<std::int64_t>, std::int64_t{1} << 62).at(3),
            std::int64_t{1} << 62);
  EXPECT_THAT(values(linspace(-1, 1, 5)), ElementsAre(-1, -0.5, 0, 0.5, 1));
  EXPECT_THAT(values(linspace(3, 9, 1)), ElementsAre(3));
  EXPECT_EQ(linspace<double>(0.1, 0.7, 50).at(-1), 0.7);
  EXPECT_THAT(values(eye(2, 3)), ElementsAre(1, 0, 0, 0, 1, 0));
  EXPECT_THAT(values(eye<bool>(Cpu(), 2)), ElementsAre(1, 0, 0, 1));
  EXPECT_FAILS("arange: from 0 to 3 by 0", arange(0, 3, 0));
  EXPECT_FAILS("finite", arange(detail::infinity<double>));
  EXPECT_FAILS("cannot hold", arange<std::uint8_t>(257));
  EXPECT_FAILS("negative", linspace(0, 1, -1));
}

}}  // namespace weft::test
