#include "weft/ops/max.hpp"

#include <algorithm>
#include <cmath>

#include "support.hpp"

namespace {

// Outside namespace weft, as in a user's program.
using namespace std;
using namespace weft;
using test::values;
using testing::ElementsAre;

TEST(Max, GivesValuesAndIndicesAlongAnAxis) {
  const auto x = tensor<Shape<2, 3>>({1, 5, 5, 4, 0, 2});
  const auto [largest, places] = max<1>(x);
  static_assert(is_same_v<decltype(places), const Tensor<Shape<2>, int64_t>>);
  static_assert(is_same_v<decltype(min<0>(x, keepdim).values), Tensor<Shape<1, 3>>>);
  EXPECT_THAT(values(largest), ElementsAre(5, 4));
  EXPECT_THAT(values(places), ElementsAre(1, 0));
  EXPECT_THAT(values(min(cast<bfloat16>(x), 0).values), ElementsAre(1, 0, 2));
  EXPECT_THAT(values(min(cast<int>(x), -1).indices), ElementsAre(0, 1));
  EXPECT_EQ(max(x, 0, true).values.shape(), Extents({1, 3}));
  EXPECT_EQ(max(full<Shape<>>(3), 0).values.item(), 3);
  EXPECT_EQ(max(tensor({1.0F, NAN, 2.0F}), 0).indices.item(), 1);
  EXPECT_FAILS("max: [2, 3] over the axes [2]", max(x, 2));
  EXPECT_FAILS("min: [0] over the axes [0]: there are no elements", min(zeros({0}), 0));
}

TEST(Max, TheFirstOfATieGetsTheGradient) {
  const auto x = tensor({1.0F, 5.0F, 5.0F});
  Tape tape;
  tape.watch(x);
  EXPECT_THAT(values(tape.gradients(max(x, 0).values)[x]), ElementsAre(0, 1, 0));
  EXPECT_THAT(values(tape.gradients(max(x))[x]), ElementsAre(0, 0.5, 0.5));
}

TEST(Max, StandsBesideNamespaceStd) {
  const auto a = tensor({1.0F, 4.0F});
  const auto b = tensor({3.0F, 2.0F});
  EXPECT_EQ(max(1, 2) + min({3, 4}) + min<int>(5, 6) + clamp(9, 0, 1), 11);
  EXPECT_EQ(max(a).item() + min(b).item(), 6);
  EXPECT_THAT(values(max(a, b)), ElementsAre(3, 4));
  EXPECT_THAT(values(min(a, full<Shape<>>(2))), ElementsAre(1, 2));
  EXPECT_THAT(values(clamp(a, b, b)), ElementsAre(3, 2));
}

}  // namespace
