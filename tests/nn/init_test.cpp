#include <algorithm>
#include <cmath>

#include "support.hpp"
#include "weft/nn/init_structured.hpp"
#include "weft/ops/matmul.hpp"
#include "weft/ops/ranges.hpp"

namespace weft::test { namespace {

namespace init = nn::init;

Doubles made(const nn::Initializer& initializer, const Extents& extents = {40, 25, 10}) {
  const Doubles x = zeros<double>(Cpu(), extents);
  init::apply(x, initializer);
  return x;
}

// Kolmogorov and Smirnov's test, at a level of about 0.001.
template <class Cdf>
bool follows(const nn::Initializer& initializer, Cdf cdf) {
  auto samples = values(made(initializer));
  std::sort(samples.begin(), samples.end());
  const auto count = static_cast<double>(samples.size());
  double rank = 0;
  return std::all_of(samples.begin(), samples.end(),
                     [&](double x) { return std::abs(cdf(x) - ++rank / count) < 1.95 / std::sqrt(count); });
}

auto flat(double low, double high) {
  return [=](double x) { return x < low || x > high ? NAN : (x - low) / (high - low); };
}

auto bell(double mean, double stddev) {
  return [=](double x) { return std::erfc((mean - x) / stddev / std::sqrt(2)) / 2; };
}

TEST(Init, DrawsFromPyTorchsDistributions) {
  const double fan_in = 250;
  const double fan_out = 400;
  const auto around_zero = [](double bound) { return flat(-bound, bound); };
  EXPECT_THAT(values(made(init::constant(3), 4)), testing::Each(3));
  EXPECT_TRUE(follows(init::uniform(-1, 3), flat(-1, 3)));
  EXPECT_TRUE(follows(init::normal(2, 3), bell(2, 3)));
  EXPECT_FALSE(follows(init::normal(2, 3), bell(2, 3.5)));
  EXPECT_TRUE(follows(init::fan_in_uniform(16), around_zero(0.25)));
  EXPECT_TRUE(follows(init::xavier_uniform(2), around_zero(2 * std::sqrt(6 / (fan_in + fan_out)))));
  EXPECT_TRUE(follows(init::xavier_normal(), bell(0, std::sqrt(2 / (fan_in + fan_out)))));
  EXPECT_TRUE(follows(init::kaiming_uniform({.a = std::sqrt(5)}), around_zero(1 / std::sqrt(fan_in))));
  EXPECT_TRUE(follows(init::kaiming_normal({.mode = init::FanMode::fan_out}), bell(0, std::sqrt(2 / fan_out))));
}

TEST(Init, TruncatesTheNormalEvenInItsTails) {
  for (const auto& bounds : {std::pair{-3.0, 2.0}, {21.0, 22.0}, {-30.0, -19.0}, {-1e3, 1e3}}) {
    const double low = bounds.first;
    const double high = bounds.second;
    const auto cdf = bell(1, low > 1 ? -2 : 2);
    EXPECT_TRUE(follows(init::trunc_normal(1, 2, low, high), [&](double x) {
      return x < low || x > high ? NAN : (cdf(x) - cdf(low)) / (cdf(high) - cdf(low));
    })) << low;
  }
  EXPECT_FAILS("a below b", made(init::trunc_normal(0, 1, 2, -2)));
  EXPECT_FAILS("too far", made(init::trunc_normal(0, 1, 50, 60)));
}

TEST(Init, MakesOrthogonalMatrices) {
  for (const Extents& extents : {Extents{4, 3, 3}, {12, 4}, {4, 4}, {7, 2, 2}}) {
    const Doubles matrix = flatten<1>(made(init::orthogonal(2), extents));
    const Doubles wide = matrix.size(0) > 4 ? transpose(matrix) : matrix;
    EXPECT_THAT(values(matmul(wide, transpose(wide))), near(values(eye<double>(4) * 4), 1e-12));
  }
  EXPECT_FAILS("two axes", made(init::orthogonal(), 3));
}

TEST(Init, MakesIdentities) {
  EXPECT_THAT(values(made(init::eye(), {3, 2})), testing::ElementsAre(1, 0, 0, 1, 0, 0));
  EXPECT_THAT(values(made(init::dirac(2), {4, 1, 3})), testing::ElementsAre(0, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0));
  EXPECT_EQ(made(init::dirac(), {2, 2, 3, 4}).at(1, 1, 1, 2), 1);
  EXPECT_FAILS("groups", made(init::dirac(3), {4, 1, 3}));
}

TEST(Init, ZeroesAShareOfEachColumn) {
  const Doubles x = made(init::sparse(0.25, 2), {10, 2000});
  const Doubles is_zero = cast<double>(x == 0);
  EXPECT_THAT(values(sum(is_zero, 0)), testing::Each(3));
  EXPECT_THAT(values(mean(is_zero, 1)), testing::Each(testing::DoubleNear(0.3, 0.04)));
  EXPECT_NEAR(mean(x * x).item(), 0.7 * 4, 0.15);
  EXPECT_FAILS("sparsity", made(init::sparse(2), {2, 2}));
}

}}  // namespace weft::test
