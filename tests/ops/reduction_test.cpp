#include "weft/ops/reduction.hpp"

#include <cmath>
#include <random>

#include "support.hpp"
#include "weft/ops/softmax.hpp"

namespace weft::test { namespace {

using testing::Each;
using testing::ElementsAre;

Doubles of(std::initializer_list<double> numbers) { return tensor<double>(numbers); }

// The elements that each output stands for, row-major.
std::vector<std::vector<double>> groups_of(const Floats& x, const Extents& axes) {
  const unsigned mask = detail::axes_mask(axes, x.rank());
  const Extents kept = detail::reduced_extents(x.shape(), mask, true);
  const detail::Layout out{kept, detail::dense_strides(kept, detail::row_major_order(x.rank()))};
  const detail::Layout owners{x.shape(), detail::broadcast_strides(out, x.shape())};
  std::vector<std::vector<double>> groups(static_cast<std::size_t>(out.count()));
  Index position = 0;
  for (const float value : x) groups[static_cast<std::size_t>(owners.offset_of(position++))].push_back(value);
  return groups;
}

// Dense, transposed, with gaps or broadcast, and with one axis long enough for several leaves.
Floats random_view(const Cpu& device, std::mt19937& random) {
  const int rank = 1 + static_cast<int>(random() % 3);
  Extents extents;
  for (int axis = 0; axis < rank; ++axis) extents.push_back(static_cast<Index>(1 + random() % (rank == 3 ? 5 : 37)));
  extents[static_cast<Index>(random() % rank)] = static_cast<Index>(1 + random() % (rank == 1 ? 5000 : 400));
  const Floats x = 1 + normal<float>(device, extents) / 100;
  switch (random() % 4) {
    case 0: return scattered(x);
    case 1: return transpose(x, 0, -1);
    case 2: return expand(narrow(x, static_cast<Index>(random() % rank), 0, 1), extents);
    default: return x;
  }
}

Extents random_axes(int rank, std::mt19937& random) {
  Extents axes;
  for (int axis = 0; axis < rank; ++axis) {
    if (random() % 2 == 0) axes.push_back(axis);
  }
  return axes;
}

TEST(Reduction, MatchesPlainLoopsOnRandomShapesAndStrides) {
  const Cpu device;
  std::mt19937 random(1);
  for (int trial = 0; trial < 120; ++trial) {
    const Floats x = random_view(device, random);
    const Extents axes = random_axes(x.rank(), random);
    std::vector<double> means, variances, largest, smallest, places;
    for (const std::vector<double>& group : groups_of(x, axes)) {
      double total = 0;
      double squares = 0;
      for (const double value : group) total += value;
      means.push_back(total / static_cast<double>(group.size()));
      for (const double value : group) squares += std::pow(value - means.back(), 2);
      variances.push_back(squares / static_cast<double>(group.size()));
      const auto peak = std::max_element(group.begin(), group.end());
      largest.push_back(*peak);
      places.push_back(static_cast<double>(peak - group.begin()));
      smallest.push_back(*std::min_element(group.begin(), group.end()));
    }
    SCOPED_TRACE(trial);
    ASSERT_THAT(values(mean(x, axes)), near(means, 1e-6));
    ASSERT_THAT(values(var(x, axes, {.correction = 0})), near(variances, 1e-9));
    ASSERT_EQ(values(amax(x, axes)), largest);
    ASSERT_EQ(values(amin(x, axes)), smallest);
    ASSERT_EQ(values(any(x > 1.01F, axes)), values(amax(x, axes) > 1.01F));
    ASSERT_EQ(values(all(x > 0.99F, axes)), values(amin(x, axes) > 0.99F));
    if (axes.size() > 1) continue;
    ASSERT_EQ(values(argmax(x, axes)), places);
    ASSERT_EQ(values(argmin(-x, axes)), places);
  }
}

TEST(Reduction, TheSplitChangesNoBit) {
  const Cpu device({.threads = 3});
  std::mt19937 random(2);
  for (int trial = 0; trial < 60; ++trial) {
    const Floats x = random_view(device, random);
    const Extents axes = random_axes(x.rank(), random);
    const auto results = [&](detail::Forced way, Index cap) {
      const ForcedGates gates(way);
      detail::tuning.caps[static_cast<int>(detail::Cap::reduction_outputs)] = cap;
      return std::vector{values(sum(x, axes)), values(var(x, axes, {.correction = 0})), values(prod(x, axes))};
    };
    const auto serial = results(detail::Forced::serial, 0);
    for (const Index cap : {0, 1, 2, 3, 7}) ASSERT_EQ(results(detail::Forced::parallel, cap), serial) << trial;
  }
}

TEST(Reduction, TheMeanOfFiftyMillionFloatsIsAccurateAlongAnyAxis) {
  constexpr Index count = 50'000'000;
  const Cpu device;
  const Floats period = 0.5 + normal<float>(device, {1000, 2}) / 100;
  const std::vector<double> want = values(mean(cast<double>(period), 0));
  EXPECT_THAT(values(mean(expand(period, {count / 1000, 1000, 2}), {0, 1})), near(want, 1e-6));
  const Floats line = contiguous(expand(select(period, 1, 0), {count / 1000, 1000}));
  EXPECT_THAT(values(mean(reshape(line, {1, count}), 1)), near({want[0]}, 1e-6));

  // Equal values round the same way each time, which is the worst case.
  const auto pair = tensor(device, {0.5001F, 0.4999F});
  EXPECT_THAT(values(mean(expand(pair, {count, 2}), 0)), near({0.5001, 0.4999}, 1e-6));
}

template <class T>
void expect_wide_sums() {
  for (const Index axis : {0, 1}) {
    const auto ones_along = [&](Index count) {
      return ones<T>(Cpu(), detail::replaced({3, 3}, static_cast<int>(axis), count));
    };
    EXPECT_THAT(values(sum(ones_along(4096), axis)), Each(4096));
    EXPECT_THAT(values(mean(ones_along(65520), axis)), Each(1));
    EXPECT_THAT(values(vector_norm(ones_along(4096), axis)), Each(64));
  }
}

TEST(Reduction, SixteenBitFloatsAreSummedInFloat) {
  expect_wide_sums<float16>();
  expect_wide_sums<bfloat16>();
}

TEST(Reduction, ReadingParametersInALoopKeepsMemoryFlat) {
  const Cpu device;
  const Floats weight = normal<float>(device, {64, 64});
  detail::node_of(weight)->trainable = true;
  EXPECT_GT(amax(abs(weight)).item(), 0);
  const MemoryStats before = device.memory();
  for (int i = 0; i < 1000; ++i) ASSERT_GT(amax(abs(weight)).item(), 0);
  EXPECT_EQ(device.memory().used_bytes, before.used_bytes);
  EXPECT_EQ(device.memory().system_allocations, before.system_allocations);
}

TEST(Reduction, DerivativesMatchFiniteDifferences) {
  const Doubles x = scattered(normal(Cpu(), {2, 3, 2}));
  for (const Extents& axes : {Extents(), Extents(1), Extents{0, -1}}) {
    EXPECT_GRADIENTS(2, [&] { return square(amax(x, axes)) * amin(x, axes); }, x);
    EXPECT_GRADIENTS(2, [&] { return prod(x, axes, true); }, x);
    EXPECT_GRADIENTS(3, [&] { return logsumexp(x, axes); }, x);
    EXPECT_GRADIENTS(2, [&] { return var(x, axes, true); }, x);
    EXPECT_GRADIENTS(3, [&] { return stddev(x, axes); }, x);
    for (const double ord : {0.0, 1.0, 2.0, 3.5, -1.0, double{INFINITY}}) {
      EXPECT_GRADIENTS(2, [&] { return vector_norm(x, axes, {ord}); }, x);
    }
  }
  EXPECT_GRADIENTS(2, [&] { return normalize(x); }, x);
}

TEST(Reduction, AProductWithZerosHasEveryDerivative) {
  for (const Doubles& x : {of({2, 0, 3}), of({0, 2, 0, 3, 5}), of({0, 0, 0, 4}), of({0})}) {
    EXPECT_GRADIENTS(3, [&] { return prod(x); }, x);
  }
}

TEST(Reduction, ANormOfOrderBelowOneGivesZerosNoGradient) {
  const auto x = tensor({0.0F, 4.0F, -1.0F});
  Tape tape;
  tape.watch(x);
  EXPECT_THAT(values(tape.backward(vector_norm(x, {}, {.ord = 0.5}))[x]), near({0, 1.5, -3}));
}

TEST(Reduction, Edges) {
  const Doubles tied = of({1, 2, 2, 1});
  const Doubles flat = of({0, 0});
  Tape tape;
  tape.watch(tied, flat);
  const Gradients gradients = tape.backward(amax(tied) + stddev(flat) + vector_norm(flat));
  EXPECT_THAT(values(gradients[tied]), ElementsAre(0, 0.5, 0.5, 0));
  EXPECT_THAT(values(gradients[flat]), Each(0));

  EXPECT_EQ(argmax(tied).item(), 1);
  EXPECT_EQ(argmin(of({1, NAN, NAN})).item(), 1);
  EXPECT_TRUE(std::isnan(amin(of({1, NAN, 0})).item()));
  EXPECT_TRUE(std::isnan(var(of({1})).item()));
  EXPECT_EQ(logsumexp(of({INFINITY, 1})).item(), INFINITY);
  EXPECT_EQ(prod(tensor<std::int8_t>({100, -100})).item(), -10000);
  EXPECT_EQ(amax(tensor<int>({-5, -3})).item(), -3);
  EXPECT_DOUBLE_EQ(vector_norm(of({3, 0, -4})).item(), 5);
  EXPECT_EQ(vector_norm(of({3, 0, -4}), {}, {.ord = 0}).item(), 2);
  EXPECT_EQ(vector_norm(of({3, 0, -4}), {}, {.ord = 1}).item(), 7);
}

TEST(Reduction, EmptyTensorsAndBadAxes) {
  const Doubles empty = zeros<double>(Cpu(), {0, 2});
  EXPECT_THAT(values(prod(empty, 0)), ElementsAre(1, 1));
  EXPECT_THAT(values(logsumexp(empty, 0)), ElementsAre(-INFINITY, -INFINITY));
  EXPECT_THAT(values(any(empty, 0)), ElementsAre(0, 0));
  EXPECT_THAT(values(all(empty, 0)), ElementsAre(1, 1));
  EXPECT_EQ(amax(empty, 1).shape(), Extents(0));
  EXPECT_FAILS("amax: [0, 2] over the axes [0]: there are no elements", amax(empty, 0));
  EXPECT_FAILS("argmin: [0, 2]", argmin(empty));
  EXPECT_FAILS("argmax: [0, 2] over the axes [0, 1]: it takes one axis or none", argmax(empty, {0, 1}));
  EXPECT_FAILS("stddev: [0, 2] over the axes [2]", stddev(empty, 2));
  EXPECT_FAILS("normalize: [2] over the axes [1]", normalize(of({1, 2})));
}

TEST(Reduction, StaticShapesAreKept) {
  const auto x = ones<Shape<2, 3, 4>>(Cpu());
  static_assert(std::is_same_v<decltype(argmax<1>(x)), Tensor<Shape<2, 4>, std::int64_t>>);
  static_assert(std::is_same_v<decltype(any<0>(x, keepdim)), Tensor<Shape<1, 3, 4>, bool>>);
  static_assert(std::is_same_v<decltype(stddev(x)), Tensor<Shape<>>>);
  const Tensor<Shape<3>> biased = var<0, 2>(x, {.correction = 0});
  EXPECT_THAT(values(biased), ElementsAre(0, 0, 0));
  EXPECT_EQ(vector_norm<-1>(x, keepdim, {.ord = 1}).shape(), (Extents{2, 3, 1}));
  EXPECT_EQ(var(x, {0}).shape(), (Extents{3, 4}));
}

TEST(Reduction, OfBytesMakesNoWiderCopy) {
  const Cpu dev({.threads = 1});
  constexpr Index count = 1 << 16;
  const auto bytes = full<std::uint8_t>(dev, {count / 2, 2}, 200);
  const auto signs = full<std::int8_t>(dev, {count / 2, 2}, -1);
  const auto flags = bytes > 0;
  const std::size_t before = dev.memory().peak_bytes;
  EXPECT_EQ(sum(bytes).item(), 200 * count);
  EXPECT_THAT(values(sum(signs, 0)), Each(-count / 2));
  EXPECT_EQ(sum(flags).item(), count);
  EXPECT_EQ(prod(signs).item(), 1);
  EXPECT_EQ(prod(narrow(bytes, 0, 0, 3)).item(), 64'000'000'000'000);
  EXPECT_EQ(amax(bytes).item(), 200);
  EXPECT_EQ(argmax(signs).item(), 0);
  EXPECT_TRUE(all(flags).item() && any(bytes).item());
  EXPECT_LT(dev.memory().peak_bytes - before, 2U * count);
  EXPECT_EQ(cumsum(flatten(bytes), 0).at(-1), 200 * count);
  EXPECT_LT(dev.memory().peak_bytes - before, 11U * count);
}

}}  // namespace weft::test
