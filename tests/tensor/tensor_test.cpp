#include <algorithm>
#include <numeric>
#include <sstream>

#include "support.hpp"
#include "weft/tensor/wrap.hpp"

namespace {

using namespace weft;
using testing::ElementsAre;
using weft::test::values;

static_assert(std::is_same_v<decltype(zeros<double>({2, 3U})), Tensor<Shape<dyn, dyn>, double>>);
static_assert(std::is_same_v<decltype(zeros(Extents{2})), Tensor<AnyShape>>);
static_assert(std::is_same_v<decltype(randint(0, 2, {3})), Tensor<Shape<dyn>, std::int64_t>>);
static_assert(std::is_convertible_v<Tensor<Shape<dyn, 3>>, Tensor<Shape<2, dyn>>>);
static_assert(!std::is_convertible_v<Tensor<Shape<2, 3>>, Tensor<Shape<3, 2>>>);
static_assert(!std::is_convertible_v<Tensor<Shape<2>>, Tensor<Shape<2>, double>>);
static_assert(!std::is_assignable_v<Tensor<Shape<2>>, Tensor<Shape<2>>>, "only an lvalue can be rebound");
static_assert(std::random_access_iterator<decltype(Tensor<>().begin())>);

TEST(Tensor, IsMadeInEveryWay) {
  const Cpu dev;
  const std::vector<int> numbers{1, 2, 3, 4, 5, 6};
  EXPECT_EQ(tensor(dev, numbers, {-1, 2}).at(2, -1), 6);
  EXPECT_EQ((tensor<Shape<dyn, 3>, double>(dev, numbers).shape()), (Extents{2, 3}));
  EXPECT_EQ(tensor(dev, {1, 2, 3, 4}, {2, 2}).at(1, 0), 3);
  EXPECT_THAT(tensor<bool>(dev, {true, false}).to_vector(), ElementsAre(true, false));
  EXPECT_THAT(full<std::uint8_t>(dev, {2}, 7).to_vector(), ElementsAre(7, 7));
  EXPECT_EQ(full<Shape<>>(dev, 2.5).item(), 2.5);
  EXPECT_EQ(zeros(dev, {0, 3}).to_vector().size(), 0);
}

TEST(Tensor, RefusesBadExtentsAndIndices) {
  const Cpu dev;
  const test::Floats x = zeros(dev, {2, 3});
  EXPECT_FAILS("zeros: [2, -3]: an extent is negative", zeros(dev, {2, -3}));
  EXPECT_FAILS("overflows", zeros(dev, {Index{1} << 32, Index{1} << 32}));
  EXPECT_FAILS("overflows", zeros(dev, {0, Index{1} << 40, Index{1} << 40}));
  EXPECT_FAILS("at most 8 axes", zeros(dev, std::vector<int>(9, 1)));
  EXPECT_FAILS("zeros: [2, 4] is not [-1, 3]", zeros<Shape<dyn, 3>>(dev, {2, 4}));
  EXPECT_FAILS("tensor: 3 values for [2, 2]", tensor<Shape<2, 2>>(dev, {1, 2, 3}));
  EXPECT_FAILS("at: [2, 0] is not in [2, 3]", x.at(2, 0));
  EXPECT_FAILS("at: [0] is not in [2, 3]", x.at(0));
  EXPECT_FAILS("item: [2, 3] is not one element", x.item());
  EXPECT_FAILS("size: [2, 3] has no axis 2", x.size(2));
  EXPECT_FAILS("add: a tensor holds nothing", x + test::Floats());
}

TEST(Tensor, CopiesToAndFromSpansOnAnyStrides) {
  const Cpu dev;
  const auto x = test::scattered(zeros(dev, {2, 2}));
  const float in[] = {1, 2, 3, 4};
  float out[4] = {};
  x.copy_from(in);
  const MemoryStats before = dev.memory();
  dev.reset_peak_memory();
  x.copy_to(out);
  EXPECT_EQ(dev.memory().peak_bytes, before.used_bytes);
  EXPECT_THAT(out, ElementsAre(1, 2, 3, 4));
  EXPECT_FAILS("copy_to: [2, 2] has 4 elements, and was given 3", x.copy_to({out, 3}));
}

TEST(Iterators, ReadAndWriteInRowMajorOrder) {
  const auto x = zeros<Shape<2, 3>>(Cpu());
  const auto columns = transpose(x).mutable_elements();
  std::iota(columns.begin(), columns.end(), 0.0F);
  EXPECT_THAT(values(x), ElementsAre(0, 2, 4, 1, 3, 5));
  std::ranges::sort(columns, std::greater{});
  EXPECT_THAT(values(x), ElementsAre(5, 3, 1, 4, 2, 0));
  for (const auto& column : unbind<1>(x)) column -= column.at(1);
  EXPECT_THAT(values(x), ElementsAre(1, 1, 1, 0, 0, 0));
}

TEST(Wrap, SharesTheCallersMemory) {
  const Cpu dev;
  float memory[6] = {1, 2, 3, 4, 5, 6};
  const auto x = wrap<Shape<2, 3>>(dev, memory);
  memory[0] = 10;
  x *= 2;
  EXPECT_THAT(memory, ElementsAre(20, 4, 6, 8, 10, 12));
  EXPECT_THAT(values(wrap(dev, &memory[0], {2, 2}, {1, 3})), ElementsAre(20, 8, 4, 10));
  EXPECT_FAILS("wrap: 6 values for [4, 2]", wrap(dev, memory, {4, 2}));
  EXPECT_FAILS("inside the memory", wrap(dev, memory, {2, 2}, {5, 1}));
  EXPECT_FAILS("null", wrap(dev, static_cast<float*>(nullptr), {2}));
  const std::vector<double> fixed{1, 2};
  EXPECT_EQ(wrap(dev, fixed).data(), fixed.data());
  EXPECT_FAILS("wraps const memory", assign(select<0>(wrap(dev, fixed), 0), 0));
}

TEST(Print, AlignsColumnsAndShortensLargeTensors) {
  const Cpu dev;
  std::ostringstream text;
  text << tensor<Shape<2, 2>>(dev, {1, -2.5, 3, 4}) << ones(dev, {2, 3}).shape();
  EXPECT_EQ(text.str(), "[[   1, -2.5],\n [   3,    4]] float32[2, 2][2, 3]");
  EXPECT_EQ(to_string(ones<int>(dev, {2000})), "[1, 1, 1, ..., 1, 1, 1] int32[2000]");
  EXPECT_EQ(to_string(ones<Shape<>, bool>(dev)), "true bool[]");
  EXPECT_EQ(to_string(ones(dev, {0, 2})), "[] float32[0, 2]");
}

template <class T>
void expect_moments() {
  const Cpu dev({.seed = 4});
  const auto z = randn<T>(dev, {200000});
  const auto u = rand<T>(dev, {200000});
  EXPECT_NEAR(mean(z).item(), 0, 0.01);
  EXPECT_NEAR(mean(z * z).item(), 1, 0.02);
  EXPECT_NEAR(mean(z * z * z * z).item(), 3, 0.1);
  EXPECT_NEAR(mean(slice<0>(z, 1) * slice<0>(z, 0, -1)).item(), 0, 0.01);
  EXPECT_NEAR(mean(u).item(), 0.5, 0.005);
  EXPECT_NEAR(mean(u * u).item(), 1.0 / 3, 0.005);
  EXPECT_EQ(sum((u < 0) | (u >= 1)).item(), 0);
}

TEST(Random, HasTheRightMoments) {
  expect_moments<float>();
  expect_moments<double>();
  const auto dice = randint(Cpu(), -2, 4, {60000});
  for (int face = -2; face < 4; ++face) EXPECT_NEAR(static_cast<double>(sum(dice == face).item()), 10000, 400);
  EXPECT_EQ(sum(rand<bfloat16>(Cpu(), {10000}) >= 1).item(), 0);
  EXPECT_FAILS("randint: from 0 up to 300 is no range of uint8", randint<std::uint8_t>(Cpu(), 0, 300, {1}));
}

TEST(Random, IsOneStreamOnAnyNumberOfThreads) {
  const auto draws = [](int threads, std::uint64_t seed) {
    const Cpu dev({.seed = seed, .threads = threads});
    const auto first = randn(dev, {100003});
    return (first - rand(dev, {100003})).to_vector();
  };
  EXPECT_EQ(draws(1, 5), draws(7, 5));
  EXPECT_NE(draws(1, 5), draws(1, 6));
  const Cpu dev({.seed = 5});
  const auto first = randn(dev, {5}).to_vector();
  EXPECT_NE(randn(dev, {5}).to_vector(), first);
  dev.manual_seed(5);
  EXPECT_EQ(slice<0>(randn(dev, {50}), 0, 5).to_vector(), first);
}

TEST(Tensor, ATemporarysExtentsOutliveIt) {
  static_assert(std::is_same_v<decltype(zeros({2}).shape()), Extents>);
  static_assert(std::is_same_v<decltype(zeros({2}).strides()), Extents>);
  std::vector<Index> extents;
  for (const Index extent : zeros({2, 3}).shape()) extents.push_back(ones({extent, 7}).size(0));
  EXPECT_THAT(extents, ElementsAre(2, 3));
}

TEST(Tensor, RefusesAFillThatItsIntegersCannotHold) {
  EXPECT_FAILS("full: 300 does not fit the tensor's uint8", full<std::uint8_t>({2}, 300));
  EXPECT_FAILS("full_like: -129 does not fit the tensor's int8", full_like(zeros<std::int8_t>({2}), -129));
}

TEST(Tensor, FunctionsOverloadOnItsRank) {
  struct Rank {
    static int of(const Tensor<Shape<dyn>>& /*x*/) { return 1; }
    static int of(const Tensor<Shape<dyn, 3>>& /*x*/) { return 2; }
  };
  EXPECT_EQ(Rank::of(zeros<Shape<3>>()), 1);
  EXPECT_EQ(Rank::of(zeros<Shape<2, 3>>()), 2);
}

}  // namespace
