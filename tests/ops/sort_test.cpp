#include "weft/ops/sort.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support.hpp"
#include "weft/ops/ranges.hpp"
#include "weft/ops/sampling.hpp"

namespace weft::test { namespace {

using testing::ElementsAre;

TEST(Sort, MatchesAStableSortOnAnySplit) {
  const Cpu device;
  const ForcedGates gates(detail::Forced::parallel);
  for (Index size = 0; size < 70; ++size) {
    for (const auto& cap : detail::cap_table) cap.set(size % 4);
    const Floats x = cast<float>(randint(device, -9, 9, {3, size, 2}));
    const bool descending = size % 2 == 0;
    const auto [ordered, indices] = sort(size % 3 == 0 ? x : scattered(x), 1, {descending});
    for (Index line = 0; line < 6; ++line) {
      const auto of = [&](const auto& all) { return values(select(select(all, 0, line / 2), 1, line % 2)); };
      auto keys = of(x);
      std::vector<double> places(keys.size());
      std::iota(places.begin(), places.end(), 0);
      const auto before = [&](double a, double b) { return descending ? a > b : a < b; };
      std::stable_sort(places.begin(), places.end(), [&](double a, double b) {
        return before(keys[static_cast<std::size_t>(a)], keys[static_cast<std::size_t>(b)]);
      });
      std::stable_sort(keys.begin(), keys.end(), before);
      EXPECT_EQ(of(indices), places);
      EXPECT_EQ(of(ordered), keys);
    }
    for (const Index k : {size / 20, size / 5, size}) {
      EXPECT_EQ(values(topk(x, k, 1, {descending}).indices), values(narrow(indices, 1, 0, k)));
    }
  }
}

TEST(Sort, OrdersSpecialValues) {
  const auto x = tensor({NAN, 0.0F, INFINITY, -NAN, -0.0F, -INFINITY});
  EXPECT_THAT(values(argsort(x)), ElementsAre(5, 1, 4, 2, 0, 3));
  EXPECT_THAT(values(argsort(cast<bfloat16>(x), {.descending = true})), ElementsAre(0, 3, 2, 1, 4, 5));
  EXPECT_THAT(values(argsort(tensor<std::int8_t>({1, -128, 127, -1}))), ElementsAre(1, 3, 0, 2));
  EXPECT_THAT(values(argsort(tensor<bool>({true, false}))), ElementsAre(1, 0));
  EXPECT_EQ(sort(full<Shape<>>(3)).values.item(), 3);
  EXPECT_FAILS("topk: [6] along -1, where k is 7: k is out of range", topk(x, 7));
  EXPECT_FAILS("k is -1: k is out of range", topk(x, -1));
  EXPECT_FAILS("no such axis", sort(x, 1));
}

TEST(Sort, HasGradients) {
  const auto both = [](const Doubles& x) { return sort<0>(x).values * topk(x, 1).values; };
  EXPECT_GRADIENTS(2, both, normal(Cpu(), {3, 4}));
}

// The share of the samples that each of `count` categories has.
std::vector<double> shares(const std::vector<double>& samples, std::size_t count) {
  std::vector<double> result(count);
  for (const double sample : samples)
    result.at(static_cast<std::size_t>(sample)) += 1 / static_cast<double>(samples.size());
  return result;
}

TEST(Sampling, RandpermIsUniform) {
  const Cpu device;
  EXPECT_THAT(shares(values(randperm(device, 100)), 100), testing::Each(0.01));
  std::vector<double> firsts;
  for (int trial = 0; trial < 2000; ++trial) firsts.push_back(values(randperm(device, 4))[0]);
  EXPECT_THAT(shares(firsts, 4), near({0.25, 0.25, 0.25, 0.25}, 0.04));
  EXPECT_EQ(randperm(0).numel(), 0);
}

TEST(Sampling, BernoulliFollowsItsProbabilities) {
  const Cpu device;
  const Floats p = expand(tensor(device, {0, 0.1F, 1}), {10000, 3});
  EXPECT_THAT(values(mean(bernoulli(p), 0)), near({0, 0.1, 1}, 0.012));
  EXPECT_THAT(shares(values(bernoulli<bool>(device, {10000}, 0.1)), 2), near({0.9, 0.1}, 0.012));
  EXPECT_FAILS("bernoulli: a probability is not from 0 to 1, at element 1", bernoulli(tensor({0.5F, NAN})));
  EXPECT_FAILS("bernoulli: p is 2", bernoulli({3}, 2));
}

TEST(Sampling, MultinomialFollowsItsWeights) {
  const Cpu device;
  const Floats weights = tensor(device, {1e38F, 0, 3e38F, 1e38F, 0});
  EXPECT_THAT(shares(values(multinomial(weights, 10000, {.replacement = true})), 5), near({0.2, 0, 0.6, 0.2, 0}, 0.02));
  const auto drawn = multinomial(expand(weights, {10000, 5}), 3);
  EXPECT_THAT(shares(values(select<1>(drawn, 1)), 5), near({0.35, 0, 0.3, 0.35, 0}, 0.02));
  EXPECT_THAT(values(sum<1>(drawn)), testing::Each(5));
  EXPECT_THAT(values(multinomial(tensor({1e-30F, 1e30F}), 2)), ElementsAre(1, 0));
  for (const float bad : {-1.0F, NAN, INFINITY})
    EXPECT_FAILS("multinomial: a weight is negative or not finite, in row 0", multinomial(tensor({1, bad}), 1));
  EXPECT_FAILS("no weight is positive in row 1", multinomial(eye(2, 1), 1, {.replacement = true}));
  EXPECT_FAILS("there are too few in row 0", multinomial(weights, 4));
  EXPECT_FAILS("6 samples", multinomial(weights, 6));
}

TEST(Sampling, TheSplitChangesNothing) {
  const auto sample = [] {
    const Cpu device;
    return values(multinomial(rand(device, {9, 30}), 4));
  };
  const auto serial = sample();
  const ForcedGates gates(detail::Forced::parallel);
  for (const auto& cap : detail::cap_table) cap.set(2);
  EXPECT_EQ(sample(), serial);
}

}}  // namespace weft::test
