#include "weft/ops/indexing.hpp"

#include <random>

#include "support.hpp"
#include "weft/nn/embedding.hpp"

namespace weft::test { namespace {

using testing::ElementsAre;
using Longs = Tensor<AnyShape, std::int64_t>;

// The row-major place in `table` that the element at `position` of a block with `extents` is paired with.
std::size_t paired(Index position, const Extents& extents, const Extents& table, int axis, double index) {
  const Extents strides = detail::dense_strides(table, detail::row_major_order(table.size()));
  const Index others = detail::Layout{extents, detail::replaced(strides, axis, 0)}.offset_of(position);
  return static_cast<std::size_t>(others + static_cast<Index>(index) * strides[axis]);
}

TEST(Indexing, MatchesPlainLoopsOnAnySplit) {
  const Cpu device;
  const ForcedGates gates(detail::Forced::parallel);
  std::mt19937 random(1);
  const auto up_to = [&](Index most) { return 1 + static_cast<Index>(random() % static_cast<unsigned>(most)); };
  for (int trial = 0; trial < 120; ++trial) {
    for (const auto& cap : detail::cap_table) cap.set(trial % 4);
    Extents whole;
    for (Index left = up_to(3); left > 0; --left) whole.push_back(up_to(left == 1 ? 21 : 5));
    const int axis = static_cast<int>(up_to(whole.size())) - 1;
    const Extents extents = detail::replaced(whole, axis, up_to(12) - 1);
    const bool slices = trial % 3 == 0;
    const auto either = [&](const auto& x) { return random() % 2 == 0 ? x : scattered(x); };
    const Doubles x = either(normal(device, whole));
    const Doubles source = either(normal(device, extents));
    const Longs list = randint(device, 0, whole[axis], {extents[axis]});
    const Longs index = slices ? expand(detail::laid_along("test", list, axis, whole.size()), extents)
                               : either(randint(device, 0, whole[axis], extents));

    const auto table = values(x);
    const auto block = values(source);
    const auto places = values(index);
    std::vector<double> read;
    auto written = table;
    auto added = table;
    for (std::size_t i = 0; i < block.size(); ++i) {
      const std::size_t at = paired(static_cast<Index>(i), extents, whole, axis, places[i]);
      read.push_back(table[at]);
      written[at] = block[i];
      added[at] += block[i];
    }
    EXPECT_EQ(values(slices ? index_select(x, axis, list) : gather(x, axis, index)), read);
    EXPECT_EQ(values(scatter(x, axis, index, source)), written);
    EXPECT_EQ(values(slices ? index_add(x, axis, list, source) : scatter_add(x, axis, index, source)), added);
  }
}

TEST(Indexing, KeepsStaticShapesAndTakesAnyElement) {
  const auto x = tensor<Shape<2, 3>, std::int64_t>({1, 2, 3, 4, 5, 6});
  const auto index = tensor<Shape<1, 2>, int>({2, 2});
  static_assert(std::is_same_v<decltype(gather<1>(x, index)), Tensor<Shape<1, 2>, std::int64_t>>);
  static_assert(std::is_same_v<decltype(index_select<1>(x, flatten(index))), Tensor<Shape<2, 2>, std::int64_t>>);
  static_assert(std::is_same_v<decltype(one_hot<3>(index)), Tensor<Shape<1, 2, 3>, std::int64_t>>);
  EXPECT_THAT(values(scatter_add<1>(x, index, x)), ElementsAre(1, 2, 6, 4, 5, 6));
  EXPECT_THAT(values(scatter<1>(x, index, 0)), ElementsAre(1, 2, 0, 4, 5, 6));
  EXPECT_THAT(values(one_hot(index, 3)), ElementsAre(0, 0, 1, 0, 0, 1));
  EXPECT_THAT(values(scatter_add(zeros<bool>({1, 3}), 1, index, ones<bool>({1, 2}))), ElementsAre(0, 0, 1));
  EXPECT_EQ(gather(full<Shape<>>(4), 0, zeros<Shape<>, std::int64_t>()).item(), 4);
}

TEST(Indexing, NamesTheBadIndex) {
  const Floats x = zeros({3});
  const auto at = [](std::int64_t place) { return Longs(tensor<std::int64_t>({0, place, 9})); };
  EXPECT_FAILS("gather: index -1 is out of range for an extent of 3", gather(x, 0, at(-1)));
  EXPECT_FAILS("index_select: index 3 is", index_select(zeros({3, 0}), 0, at(3)));
  EXPECT_FAILS("scatter: index 4 is", scatter(x, 0, at(4), x));
  EXPECT_FAILS("index_add: index 4 is", index_add(x, 0, at(4), x));
  EXPECT_FAILS("one_hot: index 9 is out of range for an extent of 5", one_hot(at(4), 5));
  EXPECT_FAILS("embedding: index 3 is", embedding(at(3), zeros({3, 2})));
  EXPECT_FAILS("padding_idx 10", embedding(at(3), zeros({10, 2}), {.padding_idx = 10}));
  EXPECT_FAILS("the ranks differ", gather(zeros({3, 3}), 0, at(0)));
  EXPECT_FAILS("the index is larger", scatter_add(x, 0, at(0), zeros({2})));
  EXPECT_FAILS("no such axis", index_select(x, 1, at(0)));
}

TEST(Indexing, HasGradients) {
  const Cpu device;
  const Longs index = tensor<Shape<2, 2>, std::int64_t>(device, {2, 0, 1, 2});
  const Longs list = tensor<std::int64_t>(device, {1, 1, 0});
  const auto all = [&](const Doubles& x, const Doubles& source) {
    const Doubles y = index_add(scatter(x, 1, index, source), 0, list, source * index_select(x, 0, list));
    return scatter_add(y, 1, index, gather(y, 0, index) * gather(x, 1, index));
  };
  EXPECT_GRADIENTS(2, all, normal(device, {3, 3}), normal(device, {3, 3}));
}

TEST(Embedding, ThePaddingRowStartsAtZeroAndGetsNoGradient) {
  const auto model = build<double>(Cpu(), nn::Embedding<3, 9>{{.padding_idx = -1}});
  const auto tokens = tensor<Shape<2, 2>, std::int64_t>({2, 0, 0, 1});
  static_assert(std::is_same_v<decltype(model(tokens)), Tensor<Shape<2, 2, 9>, double>>);
  EXPECT_THAT(values(select<0>(model.weight, 2)), testing::Each(0));
  assign(model.weight, 1);
  Tape tape;
  const auto total = sum(model(tokens)) + sum(model(tokens));
  EXPECT_EQ(total.item(), 72);
  EXPECT_THAT(values(sum<1>(tape.backward(total)[model.weight])), ElementsAre(36, 18, 0));
  EXPECT_FAILS("padding_idx", build(nn::Embedding(3, 2, {.padding_idx = 3})));
}

TEST(Embedding, SumsHalfGradientsInFloat) {
  const auto weight = ones<float16>({2, 1});
  Tape tape;
  tape.watch(weight);
  const auto total = sum(embedding(zeros<std::int64_t>({4096}), weight));
  EXPECT_THAT(values(tape.backward(total)[weight]), ElementsAre(4096, 0));
}

}}  // namespace weft::test
