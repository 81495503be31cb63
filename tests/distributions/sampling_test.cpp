// Draws have their distribution's moments, and pass gradients on. The conformance table has the densities.
#include "support.hpp"
#include "weft/weft.hpp"

namespace weft::test { namespace {

using namespace distributions;

constexpr Index draws = 100000;

void expect_moments(const auto& p) {
  const Doubles x = p.sample({draws});
  EXPECT_THAT(values(mean(x, 0)), near(values(p.mean()), 0.02));
  EXPECT_THAT(values(var(x, 0) / p.variance()), near(values(ones_like(p.variance())), 0.04));
  EXPECT_THAT(values(-mean(p.log_prob(x), 0)), near(values(p.entropy()), 0.05));
}

TEST(Distributions, DrawsHaveTheirMoments) {
  const Cpu cpu({.seed = 1});
  const auto a = tensor<Shape<3>, double>(cpu, {0.4, 1, 7}), b = tensor<Shape<3>, double>(cpu, {0.6, 1.5, 2});
  expect_moments(Normal(a, b));
  expect_moments(Uniform(a, a + b));
  expect_moments(Beta(a, b));
  expect_moments(Bernoulli(b / 3));
  EXPECT_THAT(values(mean(cast<double>(one_hot(Categorical(a).sample({draws}), 3)), 0)),
              near(values(a / sum(a)), 0.005));
  const Doubles covariance = tensor<Shape<2, 2>, double>(cpu, {2, -1, -1, 1});
  const Doubles x = MultivariateNormal(ones<double>(cpu, {2}), covariance).sample({draws}) - 1;
  EXPECT_THAT(values(matmul(transpose(x, 0, 1), x) / draws), near(values(covariance), 0.03));
}

TEST(Distributions, TheGradientOfTheDrawsMeanIsThatOfTheMean) {
  const Cpu cpu({.seed = 2});
  const Doubles both = tensor<Shape<2, 3>, double>(cpu, {0.3, 2, 30, 0.7, 1.5, 9});
  const auto slopes = [&](const auto& function) {
    return values(jacobian([&](const Doubles& x) { return function(Beta(select<0>(x, 0), select<0>(x, 1))); }, both));
  };
  EXPECT_THAT(slopes([](const auto& p) { return mean(p.rsample({draws}), 0); }),
              near(slopes([](const auto& p) { return p.mean(); }), 0.01));
  EXPECT_THAT(slopes([](const auto& p) { return p.sample(); }), testing::Each(0));
}

TEST(Distributions, ASquashedDrawKeepsAFiniteDensity) {
  const Cpu cpu({.seed = 3});
  const TanhNormal p(tensor<Shape<2>>(cpu, {0.3, 40}), ones<Shape<2>>(cpu));
  const auto [value, log_prob] = p.rsample_with_log_prob();
  EXPECT_EQ(value.at(1), 1);
  EXPECT_NEAR(log_prob.at(0), p.log_prob(value).at(0), 1e-4);
  EXPECT_TRUE(all(isfinite(log_prob + p.log_prob(value))).item());
}

TEST(Distributions, APlanDrawsAnewAndReadsItsBounds) {
  const Cpu cpu({.seed = 4});
  using Count = Tensor<Shape<>, std::int64_t>;
  auto pick = capture_unchanging([](const Count& filled) { return randint(0, filled, {500}); });
  for (const int filled : {3, 10, 20}) {
    const auto places = pick(full<Shape<>, std::int64_t>(cpu, filled));
    EXPECT_EQ(amin(places).item(), 0);
    EXPECT_EQ(amax(places).item(), filled - 1);
  }
  EXPECT_FAILS("high must be above low", pick(zeros<Shape<>, std::int64_t>(cpu)));
  Prepared prepared = prepare([](const Floats& x) { return Beta(x, x).sample(); }, ones(cpu, {1}));
  float first[1], second[1];
  EXPECT_EQ(prepared.run(std::array{2.0F}, first), ErrorCode::ok);
  EXPECT_EQ(prepared.run(std::array{2.0F}, second), ErrorCode::ok);
  EXPECT_NE(first[0], second[0]);
  EXPECT_EQ(prepared.run(std::array{-2.0F}, second), ErrorCode::invalid_argument);
}

}}  // namespace weft::test
