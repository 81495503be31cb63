// Sizes at which counters overflow and stacks run out. This file is built with optimization.
#include "support.hpp"

namespace {

using namespace weft;
using testing::ElementsAre;
using weft::test::values;

TEST(Tape, HoldsAMillionStepsWithNoRecursion) {
  const Cpu dev;
  const auto start = ones<Shape<>, double>(dev);
  Tape unused;
  unused.watch(start);
  Tape tape;
  tape.watch(start);
  auto y = start;
  for (int i = 0; i < 1000000; ++i) y = y + y * 1e-6;
  const NoGrad pause;
  EXPECT_NEAR(tape.backward(y)[start].item(), y.item(), 1e-9);
}

TEST(Tensor, HoldsMoreThanTwoToThe31Elements) {
  const Cpu dev;
  constexpr Index count = (Index{1} << 31) + 8;
  const auto x = empty<std::uint8_t>(dev, {count});  // only the pages that are touched are ever backed
  assign(slice<0>(x, count - 3), 5);
  assign(slice<0>(x, 0, count, Index{1} << 30), 2);
  EXPECT_EQ(x.at(count - 1), 5);
  EXPECT_THAT(values(reshape(slice<0>(x, 0, count, Index{1} << 30), {3})), ElementsAre(2, 2, 2));
  EXPECT_EQ(sum(expand(ones(dev, {1}), {Index{1} << 16, (Index{1} << 15) + 1})).item(), 0x1p31F + 0x1p16F);
}

}  // namespace
