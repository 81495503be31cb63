// The edges of the elementwise ops, with the values that PyTorch gives there.
#include <cmath>

#include "support.hpp"
#include "weft/ops/activation.hpp"
#include "weft/ops/reduction.hpp"

namespace weft::test { namespace {

using testing::ElementsAre;

constexpr double inf = INFINITY;
constexpr double nan = NAN;

Doubles of(std::initializer_list<double> numbers) { return tensor<double>(numbers); }

std::vector<double> slope(Doubles (*function)(const Doubles&), const Doubles& x) {
  Tape tape;
  tape.watch(x);
  return values(tape.backward(sum(function(x)))[x]);
}

#define SLOPE(call, ...) slope([](const Doubles& x) -> Doubles { return call; }, of({__VA_ARGS__}))

TEST(Math, GradientsAtKinks) {
  EXPECT_THAT(SLOPE(abs(x), 0, nan, -1), ElementsAre(0, 0, -1));
  EXPECT_THAT(SLOPE(relu(x), 0, nan, 1), ElementsAre(0, 1, 1));
  EXPECT_THAT(SLOPE(leaky_relu(x), 0, 1), ElementsAre(0.01, 1));
  EXPECT_THAT(SLOPE(elu(x, 0.5), 0, inf, -inf), ElementsAre(0.5, 1, 0));
  EXPECT_THAT(SLOPE(clamp(x, 0, 1), 0, 1, nan), ElementsAre(1, 1, 0));
  EXPECT_THAT(SLOPE(hardtanh(x), -1, 1, 0), ElementsAre(0, 0, 1));
  EXPECT_THAT(SLOPE(hardswish(x), -3, 3), ElementsAre(0, 1));
  EXPECT_THAT(SLOPE(maximum(x, 1), 0, 1, 2), ElementsAre(0, 0.5, 1));
  EXPECT_THAT(SLOPE(logsigmoid(x), 0, inf, -inf), ElementsAre(0.5, 0, 1));
  EXPECT_THAT(SLOPE(pow(x, 0), 0, 2), ElementsAre(0, 0));
  EXPECT_THAT(SLOPE(pow(0, x), 0, 2, -1), ElementsAre(0, 0, -inf));
  EXPECT_THAT(SLOPE(atan2(x, x), 0), ElementsAre(0));
  EXPECT_THAT(SLOPE(nan_to_num(x), nan, inf, 1), ElementsAre(0, 0, 1));
}

TEST(Math, SecondDerivativesStayFiniteFarOut) {
  const Doubles x = of({-1000, -50, 50, 1000});
  EXPECT_GRADIENTS(2, [&] { return elu(x) + selu(x) + celu(x) + softplus(x) + logsigmoid(x); }, x);
  EXPECT_GRADIENTS(2, [&] { return mish(x) + silu(x) + gelu(x) + gelu(x, Approximate::tanh); }, x);
}

TEST(Math, ValuesThatAreNotFinite) {
  const Doubles x = of({nan, inf, -inf, 1});
  EXPECT_THAT(values(isnan(x)), ElementsAre(1, 0, 0, 0));
  EXPECT_THAT(values(isinf(x)), ElementsAre(0, 1, 1, 0));
  EXPECT_THAT(values(isfinite(x)), ElementsAre(0, 0, 0, 1));
  EXPECT_THAT(values(sign(x)), ElementsAre(0, 1, -1, 1));
  EXPECT_THAT(values(relu(x)), near({nan, inf, 0, 1}));
  EXPECT_THAT(values(clamp(x, -2, 2)), near({nan, 2, -2, 1}));
  EXPECT_THAT(values(logaddexp(x, x)), near({nan, inf, -inf, 1 + std::log(2.0)}));
  EXPECT_THAT(values(nan_to_num(cast<float16>(x))), ElementsAre(0, 65504, -65504, 1));
  EXPECT_THAT(values(nan_to_num(x, {.nan = 7, .posinf = inf, .neginf = -8})), ElementsAre(7, inf, -8, 1));
}

TEST(Math, DivisionWithARemainder) {
  EXPECT_THAT(values(floor_divide(of({1, -1, 1}), of({0.1, inf, 0}))), ElementsAre(9, -1, inf));
  EXPECT_THAT(values(remainder(of({5, -5, 1, -1}), of({-3, 3, 0, inf}))), near({-1, 1, nan, inf}));

  constexpr int least = std::numeric_limits<int>::min();
  const auto a = tensor<int>({7, -7, 7, -7, 7, least});
  const auto b = tensor<int>({2, 2, -2, -2, 8, -1});
  EXPECT_THAT(values(floor_divide(a, b)), ElementsAre(3, -4, -4, 3, 0, least));
  EXPECT_THAT(values(remainder(a, b)), ElementsAre(1, 1, -1, -1, 7, 0));
  EXPECT_THAT(values(fmod(a, b)), ElementsAre(1, -1, 1, -1, 7, 0));
  EXPECT_FAILS("floor_divide: an integer cannot be divided by 0", floor_divide(a, b + 1));
  EXPECT_FAILS("remainder: an integer cannot be divided by 0", remainder(a, 0));
  EXPECT_THAT(values(floor_divide(tensor<std::uint8_t>({255, 3}), 255)), ElementsAre(1, 0));
}

TEST(Math, Integers) {
  const auto x = tensor<std::int64_t>({-2, -1, 0, 1, 3});
  EXPECT_THAT(values(abs(x)), ElementsAre(2, 1, 0, 1, 3));
  EXPECT_THAT(values(sign(x)), ElementsAre(-1, -1, 0, 1, 1));
  EXPECT_THAT(values(relu(x)), ElementsAre(0, 0, 0, 1, 3));
  EXPECT_THAT(values(ceil(x)), ElementsAre(-2, -1, 0, 1, 3));
  EXPECT_THAT(values(clamp(x, -1, 2)), ElementsAre(-1, -1, 0, 1, 2));
  EXPECT_THAT(values(pow(x, 5)), ElementsAre(-32, -1, 0, 1, 243));
  EXPECT_THAT(values(pow(x, x)), ElementsAre(0, -1, 1, 1, 27));
  EXPECT_FAILS("pow: integers have no power -1", pow(x, -1));
}

TEST(Math, Closeness) {
  const Doubles a = of({1, 1, inf, inf, nan});
  const Doubles b = of({1 + 1e-6, 1.1, inf, 1, nan});
  EXPECT_THAT(values(isclose(a, b)), ElementsAre(1, 0, 1, 0, 0));
  EXPECT_THAT(values(isclose(b, a, {.rtol = 0.2, .equal_nan = true})), ElementsAre(1, 1, 1, 0, 1));
  EXPECT_FALSE(allclose(a, a));
  EXPECT_TRUE(allclose(a, a, {.equal_nan = true}));
}

TEST(Math, BadInput) {
  const Doubles x = of({1, 2, 3});
  EXPECT_FAILS("celu: alpha is 0", celu(x, 0));
  EXPECT_FAILS("softplus: beta is 0", softplus(x, {.beta = 0}));
  EXPECT_FAILS("hardtanh: min_val 2", hardtanh(x, 2, 1));
  EXPECT_FAILS("softshrink: lambd is -1", softshrink(x, -1));
  EXPECT_FAILS("isclose: rtol is -1", isclose(x, x, {.rtol = -1}));
  EXPECT_FAILS("glu: [3] along axis -1: the extent is odd", glu(x));
  EXPECT_FAILS("prelu: [3] with the weight [3]", prelu(x, x));
  EXPECT_FAILS("masked_fill: the mask [2] on [3]", masked_fill(x, of({1, 2}) > 1, 0));
  EXPECT_FAILS("exp: a tensor holds nothing", exp(Doubles()));
}

}}  // namespace weft::test
