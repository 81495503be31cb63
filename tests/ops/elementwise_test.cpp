#include <cmath>
#include <numbers>

#include "support.hpp"
#include "weft/ops/activation.hpp"

namespace weft::test { namespace {

template <class T>
using Op = Tensor<AnyShape, T> (*)(const Tensor<AnyShape, T>&, const Tensor<AnyShape, T>&);

struct Row {
  const char* text;
  double low;  // the operands are drawn from [low, high)
  double high;
  double (*formula)(double, double);
  Op<double> on_double;
  Op<float> on_float;
  Op<float16> on_float16;
  Op<bfloat16> on_bfloat16;
};

template <class Call>
Row row(const char* text, double low, double high, Call call, double (*formula)(double, double)) {
  return {text, low, high, formula, call, call, call, call};
}

// The op on the tensors x and y, and its formula on the numbers x and y.
#define ROW(low, high, call, formula)                                                               \
  row(                                                                                              \
      #call, low, high, []<class X>(const X& x, [[maybe_unused]] const X& y) -> X { return call; }, \
      [](double x, [[maybe_unused]] double y) -> double { return formula; })

// An op that the standard library has under the same name.
#define STANDARD(low, high, call) ROW(low, high, call, std::call)

const Row rows[] = {
    STANDARD(-3, 3, abs(x)),
    STANDARD(-3, 3, floor(x)),
    STANDARD(-3, 3, ceil(x)),
    STANDARD(-3, 3, trunc(x)),
    STANDARD(0.1, 9, sqrt(x)),
    STANDARD(-3, 3, exp(x)),
    STANDARD(-3, 3, expm1(x)),
    STANDARD(0.1, 9, log(x)),
    STANDARD(0.1, 9, log2(x)),
    STANDARD(0.1, 9, log10(x)),
    STANDARD(-0.9, 3, log1p(x)),
    STANDARD(-3, 3, erf(x)),
    STANDARD(-9, 9, sin(x)),
    STANDARD(-9, 9, cos(x)),
    STANDARD(-1.4, 1.4, tan(x)),
    STANDARD(-0.9, 0.9, asin(x)),
    STANDARD(-0.9, 0.9, acos(x)),
    STANDARD(-9, 9, atan(x)),
    STANDARD(-3, 3, sinh(x)),
    STANDARD(-3, 3, cosh(x)),
    STANDARD(-3, 3, tanh(x)),
    STANDARD(-9, 9, asinh(x)),
    STANDARD(1.1, 9, acosh(x)),
    STANDARD(-0.9, 0.9, atanh(x)),
    STANDARD(-3, 3, atan2(x, y)),
    STANDARD(-3, 3, fmod(x, y)),
    STANDARD(0.2, 3, pow(x, y)),
    STANDARD(-3, 3, pow(x, 3)),
    STANDARD(0.2, 3, pow(x, -0.5)),
    STANDARD(-3, -1, pow(x, -5)),
    STANDARD(-3, 3, pow(2, x)),
    ROW(-3, 3, round(x), std::nearbyint(x)),
    ROW(-3, 3, sign(x), (x > 0) - (x < 0)),
    ROW(-3, 3, square(x), std::pow(x, 2)),
    ROW(0.2, 9, rsqrt(x), 1 / std::sqrt(x)),
    ROW(0.2, 9, reciprocal(x), 1 / x),
    ROW(-3, 3, logaddexp(x, y), std::log(std::exp(x) + std::exp(y))),
    ROW(-3, 3, maximum(x, y), std::max(x, y)),
    ROW(-3, 3, minimum(x, y), std::min(x, y)),
    ROW(-3, 3, floor_divide(x, y), std::floor(x / y)),
    ROW(-3, 3, remainder(x, y), x - std::floor(x / y) * y),
    ROW(-3, 3, clamp(x, -1, 2), std::min(std::max(x, -1.0), 2.0)),
    ROW(-3, 3, clamp(x, y, -y), std::min(std::max(x, y), -y)),
    ROW(-3, 3, clamp_min(x, y), std::max(x, y)),
    ROW(-3, 3, clamp_max(x, y), std::min(x, y)),
    ROW(-1, 2, lerp(x, -y, y), x + (-y - x) * y),
    ROW(-3, 3, masked_fill(x, y > 0, 7), y > 0 ? 7 : x),
    ROW(-3, 3, nan_to_num(x), x),
    ROW(-3, 3, relu(x), std::max(x, 0.0)),
    ROW(-3, 9, relu6(x), std::min(std::max(x, 0.0), 6.0)),
    ROW(-3, 3, leaky_relu(x, 0.2), x > 0 ? x : 0.2 * x),
    ROW(-3, 3, elu(x, 0.7), x > 0 ? x : 0.7 * std::expm1(x)),
    ROW(-3, 3, celu(x, 1.3), x > 0 ? x : 1.3 * std::expm1(x / 1.3)),
    ROW(-3, 3, selu(x), 1.0507009873554805 * (x > 0 ? x : 1.6732632423543772 * std::expm1(x))),
    ROW(-7, 7, ndtr(x), std::erfc(-x / std::sqrt(2.0)) / 2),
    ROW(-3, 3, gelu(x), std::erfc(-x / std::sqrt(2.0)) * x / 2),
    ROW(-3, 3, gelu(x, Approximate::tanh),
        x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * std::pow(x, 3))))),
    ROW(-9, 9, sigmoid(x), 1 / (1 + std::exp(-x))),
    ROW(-9, 9, logsigmoid(x), -std::log1p(std::exp(-x))),
    ROW(-9, 9, silu(x), x / (1 + std::exp(-x))),
    ROW(-9, 9, mish(x), std::tanh(std::log1p(std::exp(x))) * x),
    ROW(-3, 3, softplus(x, {2, 3}), x > 1.5 ? x : std::log1p(std::exp(2 * x)) / 2),
    ROW(-3, 3, softsign(x), x / (1 + std::abs(x))),
    ROW(-3, 3, hardtanh(x), std::min(std::max(x, -1.0), 1.0)),
    ROW(-5, 5, hardsigmoid(x), std::min(std::max(x / 6 + 0.5, 0.0), 1.0)),
    ROW(-5, 5, hardswish(x), std::min(std::max(x / 6 + 0.5, 0.0), 1.0) * x),
    ROW(-1, 1, hardshrink(x), std::abs(x) > 0.5 ? x : 0),
    ROW(-1, 1, softshrink(x), std::copysign(std::max(std::abs(x) - 0.5, 0.0), x)),
    ROW(-3, 3, tanhshrink(x), x - std::tanh(x)),
    ROW(-3, 3, threshold(x, 1, -2), x > 1 ? x : -2),
};

Doubles drawn(const Cpu& device, const Row& each, const Extents& extents) {
  return rand<double>(device, extents) * (each.high - each.low) + each.low;
}

template <class T>
void expect_formula(const Row& each, Op<T> op, double tolerance) {
  const Cpu device;
  const auto x = scattered(cast<T>(drawn(device, each, {3, 19})));
  const auto y = cast<T>(drawn(device, each, {19}));
  const std::vector<double> xs = values(x);
  const std::vector<double> ys = values(y);
  const std::vector<double> got = values(op(x, y));
  ASSERT_EQ(got.size(), xs.size());
  for (std::size_t i = 0; i < xs.size(); ++i) {
    const double want = each.formula(xs[i], ys[i % ys.size()]);
    ASSERT_NEAR(got[i], want, tolerance * std::max(std::abs(want), 1.0))
        << each.text << " in " << detail::dtype_name<T>();
  }
}

template <class T>
std::vector<double> gradient_of(Op<T> op, const Doubles& at, const Doubles& other) {
  const auto x = cast<T>(at);
  Tape tape;
  tape.watch(x);
  return values(tape.backward(sum(op(x, cast<T>(other))))[x]);
}

TEST(Elementwise, ValuesFollowTheFormulaInEveryType) {
  for (const Row& each : rows) {
    expect_formula(each, each.on_double, 1e-14);
    expect_formula(each, each.on_float, 1e-6);
    expect_formula(each, each.on_float16, 0x1p-10);
    expect_formula(each, each.on_bfloat16, 0x1p-7);
  }
}

TEST(Elementwise, TwoDerivativesMatchFiniteDifferences) {
  const Cpu device;
  for (const Row& each : rows) {
    SCOPED_TRACE(each.text);
    const Doubles x = drawn(device, each, {2, 5});
    const Doubles y = drawn(device, each, {5});
    EXPECT_GRADIENTS(2, each.on_double, x, y);
  }
}

TEST(Elementwise, GradientsInNarrowTypesFollowDouble) {
  const Cpu device;
  for (const Row& each : rows) {
    SCOPED_TRACE(each.text);
    const Doubles x = cast<double>(cast<bfloat16>(drawn(device, each, {19})));
    const Doubles y = cast<double>(cast<bfloat16>(drawn(device, each, {19})));
    const std::vector<double> want = gradient_of(each.on_double, x, y);
    double scale = 1;
    for (const double value : want) scale = std::max(scale, std::abs(value));
    EXPECT_THAT(gradient_of(each.on_float, x, y), near(want, 2e-6 * scale));
    EXPECT_THAT(gradient_of(each.on_float16, x, y), near(want, 0x1p-10 * scale));
    EXPECT_THAT(gradient_of(each.on_bfloat16, x, y), near(want, 0x1p-7 * scale));
  }
}

}}  // namespace weft::test
