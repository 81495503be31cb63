// Activation functions. All but `glu` keep the shape of their input. `sigmoid` and `tanh` are in math.hpp.
#pragma once

#include "weft/ops/math.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

constexpr Verdict prelu_rule(const Extents& x, const Extents& weight) {
  if (weight.size() > 1) return {"the weight has more than one axis", weight.size(), 1};
  const Index slopes = known_product(weight);
  const Index channels = x.size() < 2 ? 1 : x[1];
  if (slopes != 1 && !agree(slopes, channels)) return {"it needs one slope, or one for each channel", slopes, channels};
  return x;
}

template <class T, class D>
Any<T, D> prelu_any(const Any<T, D>& x, const Any<T, D>& weight) {
  if (!accepted("prelu", prelu_rule(shape_of(x), shape_of(weight)), x, " with the weight ", weight)) return {};
  const Extents along_channels =
      x.rank() < 2 ? Extents() : joined(product(shape_of(weight)), repeated(x.rank() - 2, 1));
  return elementwise<kernels::LeakyRelu>(x, reshaped("prelu", weight, along_channels));
}

template <class T, class D>
Any<T, D> glu_any(const Any<T, D>& x, Index axis) {
  if (!accepted("glu", equal_part_rule(shape_of(x), {axis, 2}), x, " along axis ", axis)) return {};
  const int at = wrap_axis(axis, x.rank());
  const Index half = shape_of(x)[at] / 2;
  return sliced("glu", x, {at, 0, half}) * sigmoid(sliced("glu", x, {at, half, highest<Index>}));
}

WEFT_PRECOMPILE_APART(map_any, kernels::Relu)
WEFT_PRECOMPILE_APART(map_any, kernels::Sigmoid)
WEFT_PRECOMPILE_APART(map_any, kernels::Tanh)
WEFT_PRECOMPILE_APART(map_any, kernels::Silu)

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// PyTorch's activation of this name, with the shape of `x`. `relu` takes integers too.
WEFT_UNARY_OP(relu, Relu)
WEFT_UNARY_OP(selu, Selu)
WEFT_UNARY_OP(silu, Silu)
WEFT_UNARY_OP(mish, Mish)
WEFT_UNARY_OP(logsigmoid, LogSigmoid)
WEFT_UNARY_OP(softsign, Softsign)
WEFT_UNARY_OP(hardsigmoid, Hardsigmoid)
WEFT_UNARY_OP(hardswish, Hardswish)

/// How `gelu` computes the normal distribution.
enum class Approximate { none, tanh };

/// x times the normal distribution at x: `gelu(x)` or `gelu(x, Approximate::tanh)`.
template <detail::IsTensor X>
X gelu(const X& x, Approximate approximate = Approximate::none) {
  if (approximate == Approximate::tanh) return detail::elementwise<detail::kernels::GeluTanh>(x);
  return detail::elementwise<detail::kernels::Gelu>(x);
}

/// x where it is positive, and negative_slope * x elsewhere.
template <detail::IsTensor X>
X leaky_relu(const X& x, double negative_slope = 0.01) {
  return detail::elementwise<detail::kernels::LeakyRelu>(x, negative_slope);
}

/// `leaky_relu` of [N, C, ...] with learned slopes, [1] or [C].
template <detail::IsTensor X, detail::IsTensor W>
X prelu(const X& x, const W& weight) {
  using Rule = detail::ShapeRule<detail::prelu_rule, detail::ShapeOf<X>, detail::ShapeOf<W>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "prelu: it needs one slope, or one for each channel");
  return detail::result<detail::ShapeOf<X>, X>(detail::prelu_any(detail::operand<X>(x), detail::operand<X>(weight)));
}

/// x where it is positive, and alpha * (exp(x) - 1) elsewhere.
template <detail::IsTensor X>
X elu(const X& x, double alpha = 1) {
  return detail::elementwise<detail::kernels::Elu>(x, alpha);
}

/// x where it is positive, and alpha * (exp(x / alpha) - 1) elsewhere.
template <detail::IsTensor X>
X celu(const X& x, double alpha = 1) {
  if (alpha == 0) return detail::fail(ErrorCode::invalid_argument, "celu: alpha is 0");
  return detail::elementwise<detail::kernels::Celu>(x, alpha);
}

/// As `clamp`, but with no gradient at the bounds.
template <detail::IsTensor X>
X hardtanh(const X& x, double min_val = -1, double max_val = 1) {
  if (!(min_val <= max_val)) {
    return detail::fail(ErrorCode::invalid_argument, "hardtanh: min_val ", min_val, " is above max_val ", max_val);
  }
  return detail::elementwise<detail::kernels::Hardtanh>(x, min_val, max_val);
}

/// `hardtanh(x, 0, 6)`.
template <detail::IsTensor X>
X relu6(const X& x) {
  return hardtanh(x, 0, 6);
}

struct SoftplusOptions {
  double beta = 1;
  double threshold = 20;  ///< where beta * x is above it, the result is x
};

/// log(1 + exp(beta * x)) / beta.
template <detail::IsTensor X>
X softplus(const X& x, const SoftplusOptions& options = {}) {
  if (options.beta == 0) return detail::fail(ErrorCode::invalid_argument, "softplus: beta is 0");
  return detail::elementwise<detail::kernels::Softplus>(x, options.beta, options.threshold);
}

/// 0 where |x| <= lambd, and x elsewhere.
template <detail::IsTensor X>
X hardshrink(const X& x, double lambd = 0.5) {
  return detail::elementwise<detail::kernels::Hardshrink>(x, lambd);
}

/// x, moved towards 0 by up to lambd.
template <detail::IsTensor X>
X softshrink(const X& x, double lambd = 0.5) {
  if (!detail::check_option("softshrink", "lambd", lambd, lambd >= 0, "at least 0")) return {};
  return detail::elementwise<detail::kernels::Softshrink>(x, lambd);
}

/// x - tanh(x).
template <detail::IsTensor X>
X tanhshrink(const X& x) {
  if (!detail::usable("tanhshrink", x)) return {};
  const auto& wide = detail::operand<X>(x);
  return detail::result<detail::ShapeOf<X>, X>(wide - tanh(wide));
}

/// `value` where x <= bound, and x elsewhere.
template <detail::IsTensor X>
X threshold(const X& x, double bound, double value) {
  return detail::elementwise<detail::kernels::Threshold>(x, bound, value);
}

/// The first half of an axis times the sigmoid of the second: `glu<1>(x)` takes [a, 2 b, c] to [a, b, c].
template <Index Axis = -1, detail::IsTensor X>
auto glu(const X& x) {
  using Rule = detail::ShapeRule<detail::equal_part_rule, detail::ShapeOf<X>, detail::Integers<Axis, 2>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "glu: the axis must exist, and have an even extent");
  return detail::result<typename Rule::Result, X>(detail::glu_any(detail::operand<X>(x), Axis));
}

template <detail::IsTensor X>
auto glu(const X& x, Index axis) {
  return detail::result<AnyShape, X>(detail::glu_any(detail::operand<X>(x), axis));
}

}}  // namespace weft::WEFT_CONFIG
