#include "weft/ops/cat.hpp"

#include "support.hpp"
#include "weft/nn/pad.hpp"

namespace weft::test { namespace {

using testing::ElementsAre;

TEST(Cat, KeepsStaticShapes) {
  const auto a = tensor<Shape<2, 1>>({1, 2});
  const auto b = tensor<Shape<dyn, 2>>({3, 4, 5, 6});
  static_assert(std::is_same_v<decltype(cat<1>(a, b, a)), Tensor<Shape<2, 4>>>);
  static_assert(std::is_same_v<decltype(cat(b, b)), Tensor<Shape<dyn, 2>>>);
  static_assert(std::is_same_v<decltype(stack<-1>(a, a, a)), Tensor<Shape<2, 1, 3>>>);
  EXPECT_THAT(values(cat<1>(a, scattered(b), a)), ElementsAre(1, 3, 4, 1, 2, 5, 6, 2));
  EXPECT_THAT(values(stack<1>(b, b)), ElementsAre(3, 4, 3, 4, 5, 6, 5, 6));
}

TEST(Cat, TakesLists) {
  const auto a = tensor<Shape<2, 1>>({1, 2});
  const std::vector list{a, a * 2};
  static_assert(std::is_same_v<decltype(cat<1>(list)), Tensor<Shape<2, dyn>>>);
  static_assert(std::is_same_v<decltype(stack<0>(list)), Tensor<Shape<dyn, 2, 1>>>);
  EXPECT_THAT(values(cat({a, zeros({2, 2})}, -1)), ElementsAre(1, 0, 0, 2, 0, 0));
  EXPECT_THAT(values(cat(list)), ElementsAre(1, 2, 2, 4));
  EXPECT_THAT(values(stack(std::span(list), 2)), ElementsAre(1, 2, 2, 4));
  EXPECT_THAT(values(cat({zeros({0}), a, zeros({2, 0})}, 1)), ElementsAre(1, 2));
  const auto byte = full<Shape<>, std::uint8_t>(7);
  EXPECT_THAT(values(stack({byte, byte})), ElementsAre(7, 7));
}

TEST(Cat, KeepsChannelsLast) {
  const auto image = [](Index channels) { return permute<0, 3, 1, 2>(randn({2, 4, 5, channels})); };
  EXPECT_EQ(cat<1>(image(1), image(3)).strides(), Extents({80, 1, 20, 4}));
  EXPECT_EQ(pad(image(3), {1, 0}).strides(), Extents({72, 1, 18, 3}));
  EXPECT_EQ(pad(image(3), {1, 0}, {PadMode::reflect}).strides(), Extents({72, 1, 18, 3}));
}

TEST(Cat, SlicesBackIntoItsPartsOnAnySplit) {
  const Cpu device;
  const ForcedGates gates(detail::Forced::parallel);
  for (Index trial = 0; trial < 48; ++trial) {
    for (const auto& cap : detail::cap_table) cap.set(trial % 5);
    const int axis = static_cast<int>(trial % 4);
    const auto part = [&](Index length) {
      const Extents extents = detail::replaced({2, 11, 1 + trial % 2, 3}, axis, length);
      const Floats x = normal<float>(device, extents);
      return trial % 3 == 0   ? x
             : trial % 3 == 1 ? scattered(x)
                              : detail::in_order("test", x, detail::channels_last_order(4));
    };
    const Floats a = part(1 + trial % 19);
    const Floats b = part(trial % 7);
    const Floats y = cat({a, b}, axis);
    EXPECT_EQ(values(slice(y, axis, 0, a.size(axis))), values(a));
    EXPECT_EQ(values(slice(y, axis, a.size(axis))), values(b));
  }
}

TEST(Cat, RefusesWhatDoesNotFit) {
  const Floats a = zeros({2, 3});
  EXPECT_FAILS("cat: [2, 3] and [3, 3] along axis 1", cat({a, zeros({3, 3})}, 1));
  EXPECT_FAILS("along axis 2: there is no such axis", cat({a, a}, 2));
  EXPECT_FAILS("at least one", cat(std::vector<Floats>{}));
  EXPECT_FAILS("stack: [2, 3] and [3]", stack({a, zeros({3}), a}));
  EXPECT_FAILS("no such axis", stack({a, a}, 3));
}

TEST(Cat, HasGradients) {
  const Cpu device;
  const Doubles fixed = normal(device, {2, 2});
  const auto joined = [&](const Doubles& a, const Doubles& b) {
    const Doubles y = cat({a, fixed, b, a}, 1);
    return stack({y * y, y}, 1) * sum(b);
  };
  EXPECT_GRADIENTS(3, joined, normal(device, {2, 1}), normal(device, {2, 3}));
}

TEST(Pad, HasPyTorchsValues) {
  const auto x = scattered(tensor({1, 2, 3, 4}));
  EXPECT_THAT(values(pad(x, {-1, 2}, {.value = 9})), ElementsAre(2, 3, 4, 9, 9));
  EXPECT_THAT(values(pad(x, {2, 3}, {PadMode::reflect})), ElementsAre(3, 2, 1, 2, 3, 4, 3, 2, 1));
  EXPECT_THAT(values(pad(x, {-2, 2}, {PadMode::reflect})), ElementsAre(3, 4, 3, 2));
  EXPECT_THAT(values(pad(x, {2, -1}, {PadMode::replicate})), ElementsAre(1, 1, 1, 2, 3));
  EXPECT_THAT(values(pad(x, {1, 2}, {PadMode::circular})), ElementsAre(4, 1, 2, 3, 4, 1, 2));
  EXPECT_THAT(values(pad(x, {-1, 2}, {PadMode::circular})), ElementsAre(2, 3, 4, 2, 3));
  EXPECT_THAT(values(pad(zeros({0}), {1, 1}, {.value = 2})), ElementsAre(2, 2));
}

TEST(Pad, RefusesWhatDoesNotFit) {
  const Floats x = zeros({3});
  EXPECT_FAILS("two amounts", pad(x, {1}));
  EXPECT_FAILS("more pairs", pad(x, {1, 1, 1, 1}));
  EXPECT_FAILS("crops more", pad(x, {-2, -2}));
  EXPECT_FAILS("overflows", pad(x, {detail::highest<Index>, 1}));
  EXPECT_FAILS("pad: [3] by [3, 0]: a reflection", pad(x, {3, 0}, {PadMode::reflect}));
  EXPECT_FAILS("more than once", pad(x, {0, 4}, {PadMode::circular}));
  EXPECT_FAILS("no edge", pad(zeros({0}), {0, 1}, {PadMode::replicate}));
}

TEST(Pad, HasGradients) {
  for (const PadMode mode : {PadMode::constant, PadMode::reflect, PadMode::replicate, PadMode::circular}) {
    const auto squared = [&](const Doubles& x) {
      const Doubles y = pad(x, {2, -1, 1, 2}, {mode});
      return y * y;
    };
    EXPECT_GRADIENTS(2, squared, normal(Cpu(), {3, 4}));
  }
}

TEST(Pad, HasLayers) {
  const auto x = tensor<Shape<1, 1, 2>>({1, 2});
  EXPECT_EQ(build(nn::ZeroPad2d(1))(x).shape(), Extents({1, 3, 4}));
  EXPECT_THAT(values(build(nn::ConstantPad1d({1, 0}, 5))(x)), ElementsAre(5, 1, 2));
  EXPECT_THAT(values(build(nn::ReflectionPad1d(1))(x)), ElementsAre(2, 1, 2, 1));
  EXPECT_FAILS("CircularPad2d: the padding [1, 1]", build(nn::CircularPad2d({1, 1}))(x));
}

}}  // namespace weft::test
