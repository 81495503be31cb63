#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <vector>

#include "weft/core/layout.hpp"
#include "weft/core/philox.hpp"
#include "weft/core/plain_struct.hpp"
#include "weft/core/shape.hpp"

namespace {

using namespace weft;
using namespace weft::detail;

// The known answers that Philox's authors publish with Random123.
TEST(Philox, GivesThePublishedValues) {
  std::uint32_t zero[4][1] = {};
  philox(0, zero);
  EXPECT_EQ(zero[0][0], 0x6627e8d5U);
  EXPECT_EQ(zero[3][0], 0x9b00dbd8U);
  std::uint32_t pi[4][1] = {{0x243f6a88U}, {0x85a308d3U}, {0x13198a2eU}, {0x03707344U}};
  philox(0x299f31d0a4093822U, pi);
  EXPECT_EQ(pi[0][0], 0xd16cfe09U);
  EXPECT_EQ(pi[1][0], 0x94fdccebU);
  EXPECT_EQ(pi[2][0], 0x5001e420U);
  EXPECT_EQ(pi[3][0], 0x24126ea1U);
}

template <class Half>
void expect_nearest_even(std::uint16_t largest_finite) {
  const auto from_bits = [](unsigned bits) {
    Half value;
    value.bits = static_cast<std::uint16_t>(bits);
    return static_cast<float>(value);
  };
  for (unsigned bits = 0; bits < largest_finite; ++bits) {
    const float middle = from_bits(bits) / 2 + from_bits(bits + 1) / 2;
    ASSERT_EQ(Half(from_bits(bits)).bits, bits);
    ASSERT_EQ(Half(-from_bits(bits)).bits, bits | 0x8000U);
    ASSERT_EQ(Half(middle).bits, bits + bits % 2);
    ASSERT_EQ(Half(std::nextafter(middle, 0.0F)).bits, bits);
    ASSERT_EQ(Half(std::nextafter(middle, infinity<float>)).bits, bits + 1);
  }
  EXPECT_TRUE(std::isnan(static_cast<float>(Half(not_a_number<float>))));
  EXPECT_EQ(static_cast<float>(Half(highest<float>)), infinity<float>);
}

TEST(Half, RoundsEveryValueToTheNearestEven) {
  expect_nearest_even<float16>(0x7BFF);
  expect_nearest_even<bfloat16>(0x7F7F);
  EXPECT_EQ(float16(1).bits, 0x3C00);
  EXPECT_EQ(static_cast<float>(float16(65519)), 65504);
  EXPECT_EQ(static_cast<float>(float16(65520)), infinity<float>);
}

TEST(Convert, SaturatesAndTakesNanToZero) {
  EXPECT_EQ(convert<std::int8_t>(300.0F), 127);
  EXPECT_EQ(convert<std::uint8_t>(-3.0), 0);
  EXPECT_EQ(convert<std::int64_t>(-infinity<float>), lowest<std::int64_t>);
  EXPECT_EQ(convert<int>(not_a_number<double>), 0);
  EXPECT_EQ(convert<int>(-2.7), -2);
  EXPECT_TRUE(convert<bool>(0.25F));
}

TEST(Extents, TakeAnyIntegersAndNoticeTooMany) {
  EXPECT_EQ((Extents{std::size_t{2}, 3, std::int8_t{4}}), Extents(std::vector<int>{2, 3, 4}));
  EXPECT_TRUE((Extents{1, 1, 1, 1, 1, 1, 1, 1, 1}).overflowed());
  EXPECT_EQ(Extents(~std::size_t{0})[0], highest<Index>);
}

TEST(Layout, CoalescingKeepsEveryOffset) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    Layout layout;
    const auto rank = random() % 5;
    for (unsigned axis = 0; axis < rank; ++axis) layout.extents.push_back(1 + static_cast<Index>(random() % 3));
    layout.strides = dense_strides(layout.extents, row_major_order(layout.rank()));
    if (rank > 0) layout.strides[static_cast<Index>(random() % rank)] *= static_cast<Index>(random() % 3);
    Layout merged = layout;
    coalesce(row_major_order(layout.rank()), merged.extents, &merged.strides, 1);
    ASSERT_EQ(merged.count(), layout.count());
    for (Index at = 0; at < layout.count(); ++at) ASSERT_EQ(merged.offset_of(at), layout.offset_of(at));
  }
}

TEST(ShapeRule, KeepsWhatIsKnown) {
  static_assert(std::is_same_v<ShapeRule<broadcast_rule, Shape<dyn, 1, 3>, Shape<4, dyn>>::Result, Shape<dyn, 4, 3>>);
  static_assert(std::is_same_v<ShapeRule<broadcast_rule, Shape<1>, Shape<dyn>>::Result, Shape<dyn>>);
  static_assert(std::is_same_v<ShapeRule<broadcast_rule, AnyShape, Shape<2>>::Result, AnyShape>);
  using Wrong = ShapeRule<broadcast_rule, Shape<2, 3>, Shape<4>>;
  EXPECT_EQ(Wrong::got, 3);
  EXPECT_EQ(Wrong::want, 4);
}

TEST(Status, CarriesItsMessageIntoAnError) {
  const Status status = failure(ErrorCode::io, "a ", -12, " ", Extents{2, 3}, " ", 0.5, " ", lowest<std::int64_t>);
  EXPECT_STREQ(status.message(), "a -12 [2, 3] 0.5 -9223372036854775808");
  EXPECT_THROW(status.check(), Error);
  EXPECT_THROW(Result<int>(status).value(), Error);
  EXPECT_EQ(Result<int>(3).value(), 3);
}

TEST(PlainStruct, CountsAnArrayOrAStructAsOneField) {
  struct Inner {
    int a, b;
  };
  struct Outer {
    double betas[2];
    Inner inner;
    std::vector<int> list;
  };
  struct Derived : Inner {};
  struct Seventeen {
    int a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q;
  };
  static_assert(!PlainStruct<Derived> && !PlainStruct<Seventeen> && !PlainStruct<std::vector<int>>);

  const Outer outer{{1, 2}, {3, 4}, {5}};
  double total = 0;
  with_fields(outer, [&](auto& betas, auto& inner, auto& list) { total = betas[1] + inner.b + list[0]; });
  EXPECT_EQ(total, 11);
}

}  // namespace
