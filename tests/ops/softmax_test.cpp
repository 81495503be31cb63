#include "weft/ops/softmax.hpp"

#include <cmath>
#include <random>

#include "support.hpp"

namespace weft::test { namespace {

using testing::ElementsAre;

Floats random_tensor(const Cpu& device, std::mt19937& random) {
  Extents extents{1 + random() % 3, 1 + random() % 4, 1 + random() % 20};
  extents[static_cast<Index>(random() % 3)] = static_cast<Index>(1 + random() % 40);
  const Floats x = normal<float>(device, extents) * 3;
  return random() % 3 == 0 ? scattered(x) : random() % 2 == 0 ? transpose(x, 0, 1) : x;
}

// The three ops' results, and then their gradients.
std::vector<std::vector<double>> results(const Floats& x, const Floats& seed, Index axis) {
  Tape tape;
  tape.watch(x);
  const Floats outputs[] = {softmax(x, axis), log_softmax(x, axis), cumsum(x, axis)};
  std::vector<std::vector<double>> all;
  for (const Floats& y : outputs) all.push_back(values(y));
  for (const Floats& y : outputs) all.push_back(values(tape.gradients(sum(y * seed))[x]));
  return all;
}

std::vector<std::vector<double>> plain_results(const Floats& x, const Floats& seed, int axis) {
  const std::vector<double> xs = values(x);
  const std::vector<double> gs = values(seed);
  const auto size = static_cast<std::size_t>(x.size(axis));
  const auto step = static_cast<std::size_t>(detail::product(x.shape(), axis + 1));
  std::vector<std::vector<double>> all(6, std::vector<double>(xs.size()));
  for (std::size_t at = 0; at < xs.size(); ++at) {
    double total = 0;
    double weighted = 0;
    double seeds = 0;
    for (std::size_t i = 0, other = at - at / step % size * step; i < size; ++i, other += step) {
      total += std::exp(xs[other]);
      weighted += std::exp(xs[other]) * gs[other];
      seeds += gs[other];
      if (other <= at) all[2][at] += xs[other];
      if (other >= at) all[5][at] += gs[other];
    }
    const double share = std::exp(xs[at]) / total;
    all[0][at] = share;
    all[1][at] = std::log(share);
    all[3][at] = share * (gs[at] - weighted / total);
    all[4][at] = gs[at] - share * seeds;
  }
  return all;
}

TEST(Softmax, MatchesPlainLoopsOnRandomShapesAndStrides) {
  const Cpu device;
  std::mt19937 random(1);
  for (int trial = 0; trial < 90; ++trial) {
    const Floats x = random_tensor(device, random);
    const Floats seed = normal<float>(device, x.shape());
    const auto got = results(x, seed, trial % 3);
    const auto want = plain_results(x, seed, trial % 3);
    for (std::size_t i = 0; i < want.size(); ++i) ASSERT_THAT(got[i], near(want[i])) << trial << ", " << i;
  }
}

TEST(Softmax, TheSplitChangesNoBit) {
  const Cpu device({.threads = 3});
  std::mt19937 random(2);
  for (int trial = 0; trial < 15; ++trial) {
    const Floats x = random_tensor(device, random);
    const Floats seed = normal<float>(device, x.shape());
    const auto serial = results(x, seed, trial % 3);
    const ForcedGates gates(detail::Forced::parallel);
    for (const Index cap : {0, 1, 2, 3, 7}) {
      for (const detail::CapEntry& entry : detail::cap_table) entry.set(cap);
      ASSERT_EQ(results(x, seed, trial % 3), serial);
    }
  }
}

TEST(Softmax, LongLinesStayAccurate) {
  const Floats x = normal<float>(Cpu(), {300'000, 2});
  EXPECT_THAT(values(sum(softmax(x, 0), 0)), near({1, 1}, 2e-6));
  EXPECT_THAT(values(sum(softmax(flatten(x), 0))), near({1}, 2e-6));
}

TEST(Softmax, HigherDerivativesMatchFiniteDifferences) {
  const Doubles x = scattered(normal(Cpu(), {2, 3, 2}));
  for (const Index axis : {0, 1, -1}) {
    EXPECT_GRADIENTS(3, [&] { return softmax(x, axis); }, x);
    EXPECT_GRADIENTS(3, [&] { return log_softmax(x, axis); }, x);
    EXPECT_GRADIENTS(2, [&] { return square(cumsum(x, axis)); }, x);
  }
}

TEST(Softmax, Edges) {
  EXPECT_THAT(values(softmax<0>(tensor({1000, 1000, -INFINITY}))), ElementsAre(0.5, 0.5, 0));
  EXPECT_THAT(values(log_softmax<0>(tensor({200, -600}))), ElementsAre(0, -800));
  EXPECT_THAT(values(softmax<0>(tensor({-INFINITY, -INFINITY}))), near({NAN, NAN}));
  EXPECT_THAT(values(softmax<0>(tensor({NAN, 1}))), near({NAN, NAN}));
  EXPECT_THAT(values(softmax<0>(cast<float16>(tensor({3, 3})))), ElementsAre(0.5, 0.5));
  EXPECT_THAT(values(cumsum<0>(tensor<std::int8_t>({100, 100}))), ElementsAre(100, 200));
  EXPECT_EQ(softmax(sum(tensor({5})), 0).item(), 1);
  const Floats empty = zeros(Cpu(), {2, 0});
  for (const Index axis : {0, 1}) EXPECT_EQ(cumsum(softmax(empty, axis), axis).shape(), empty.shape());
  EXPECT_FAILS("log_softmax: [2, 0] along axis 2: there is no such axis", log_softmax(empty, 2));
}

}}  // namespace weft::test
