// Mathematical functions, element by element. Each keeps the shape of its operand, or of its operands' broadcast.
#pragma once

#include "weft/kernels/functors/activation.hpp"
#include "weft/kernels/functors/exponential.hpp"
#include "weft/kernels/functors/piecewise.hpp"
#include "weft/kernels/functors/rounding.hpp"
#include "weft/kernels/functors/trigonometric.hpp"
#include "weft/ops/primitives.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// The commonest exponents need no logarithm.
template <class T, class D>
Any<T, D> power_of(const Any<T, D>& x, T exponent) {
  if (!usable("pow", x)) return {};
  if constexpr (is_floating<T>) {
    if (exponent == T{0.5}) return elementwise<kernels::Sqrt>(x);
    if (exponent == T{-0.5}) return elementwise<kernels::Rsqrt>(x);
  } else if constexpr (std::is_signed_v<T>) {
    if (exponent < 0) return fail(ErrorCode::invalid_argument, "pow: integers have no power ", exponent);
  }
  if (exponent == 2) return elementwise<kernels::Square>(x);
  if (exponent == 3) return elementwise<kernels::Square>(x) * x;
  return elementwise<kernels::Pow>(x, exponent);
}

}}  // namespace weft::detail::WEFT_CONFIG

#define WEFT_TERNARY_OP(name, Functor, a, b, c)                                                           \
  template <detail::IsTensor A, class B, class C>                                                         \
    requires detail::Operands<A, B, C>                                                                    \
  detail::ElementwiseResult<detail::kernels::Functor, A, B, C> name(const A& a, const B& b, const C& c) { \
    WEFT_CHECK_BROADCAST(#name, A, B, C);                                                                 \
    return detail::elementwise<detail::kernels::Functor>(a, b, c);                                        \
  }

namespace weft { inline namespace WEFT_CONFIG {

/// Element by element, for integers too. `round` sends halves to the even neighbour.
WEFT_UNARY_OP(abs, Abs)
WEFT_UNARY_OP(sign, Sign)
WEFT_UNARY_OP(square, Square)
WEFT_UNARY_OP(floor, Floor)
WEFT_UNARY_OP(ceil, Ceil)
WEFT_UNARY_OP(round, Round)
WEFT_UNARY_OP(trunc, Trunc)

/// Element by element, for floating-point numbers.
WEFT_UNARY_OP(sqrt, Sqrt)
WEFT_UNARY_OP(rsqrt, Rsqrt)
WEFT_UNARY_OP(reciprocal, Reciprocal)
WEFT_UNARY_OP(exp, Exp)
WEFT_UNARY_OP(expm1, Expm1)
WEFT_UNARY_OP(log, Log)
WEFT_UNARY_OP(log2, Log2)
WEFT_UNARY_OP(log10, Log10)
WEFT_UNARY_OP(log1p, Log1p)
WEFT_UNARY_OP(erf, Erf)
WEFT_UNARY_OP(ndtr, Ndtr)
WEFT_UNARY_OP(sigmoid, Sigmoid)
WEFT_UNARY_OP(sin, Sin)
WEFT_UNARY_OP(cos, Cos)
WEFT_UNARY_OP(tan, Tan)
WEFT_UNARY_OP(asin, Asin)
WEFT_UNARY_OP(acos, Acos)
WEFT_UNARY_OP(atan, Atan)
WEFT_UNARY_OP(sinh, Sinh)
WEFT_UNARY_OP(cosh, Cosh)
WEFT_UNARY_OP(tanh, Tanh)
WEFT_UNARY_OP(asinh, Asinh)
WEFT_UNARY_OP(acosh, Acosh)
WEFT_UNARY_OP(atanh, Atanh)

/// Tests each element, and gives a tensor of bool.
WEFT_UNARY_OP(isnan, IsNan)
WEFT_UNARY_OP(isinf, IsInf)
WEFT_UNARY_OP(isfinite, IsFinite)

/// Element by element. The operands broadcast, and either may be a number.
WEFT_BINARY_OP(atan2, Atan2)
WEFT_BINARY_OP(hypot, Hypot)
WEFT_BINARY_OP(logaddexp, LogAddExp)

/// The larger or the smaller of each pair, which broadcast. A NaN on either side wins, and a tie shares the gradient.
WEFT_BINARY_OP(maximum, Maximum)
WEFT_BINARY_OP(minimum, Minimum)

/// Python's `//` and `%`, and C's `fmod`. Dividing an integer by 0 is an error.
WEFT_BINARY_OP(floor_divide, FloorDivide)
WEFT_BINARY_OP(remainder, Remainder)
WEFT_BINARY_OP(fmod, Fmod)

/// Limits each element to [low, high]. A bound is a number or a tensor that broadcasts.
/// A value that equals its bound keeps its gradient.
WEFT_TERNARY_OP(clamp, Clamp, x, low, high)
// Closer than `std::clamp` for three tensors of one type.
template <class S, class T, class D>
Tensor<S, T, D> clamp(const Tensor<S, T, D>& x, const Tensor<S, T, D>& low, const Tensor<S, T, D>& high) {
  return detail::elementwise<detail::kernels::Clamp>(x, low, high);
}

/// `clamp` with only a lower bound, or only an upper one.
WEFT_BINARY_OP(clamp_min, ClampMin)
WEFT_BINARY_OP(clamp_max, ClampMax)

/// start + weight * (end - start). `end` and `weight` may be numbers.
WEFT_TERNARY_OP(lerp, Lerp, start, end, weight)

/// `base` to the power `exponent`. The two broadcast, and either may be a number.
template <class A, class B>
  requires detail::Operands<A, B>
detail::ElementwiseResult<detail::kernels::Pow, A, B> pow(const A& base, const B& exponent) {
  WEFT_CHECK_BROADCAST("pow", A, B);
  if constexpr (detail::IsTensor<B>) {
    return detail::elementwise<detail::kernels::Pow>(base, exponent);
  } else {
    if (!detail::holds_scalar<detail::ElementOf<A>>("pow", exponent)) return {};
    return detail::result<detail::ShapeOf<A>, A>(
        detail::power_of(detail::operand<A>(base), detail::map_operand<A>(exponent)));
  }
}

/// `x` with `value` where the bool `mask` is true. The mask broadcasts to the shape of `x`.
template <class S, class T, class D, detail::IsTensor Mask, detail::Number Value>
Tensor<S, T, D> masked_fill(const Tensor<S, T, D>& x, const Mask& mask, Value value) {
  using Rule = detail::ShapeRule<detail::broadcast_to_rule, detail::ShapeOf<Mask>, S>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "masked_fill: the mask does not broadcast to the tensor");
  const detail::Verdict verdict = detail::broadcast_to_rule(detail::shape_of(mask), detail::shape_of(x));
  if (!detail::accepted("masked_fill", verdict, "the mask ", mask, " on ", x)) return {};
  return detail::shaped<S>(where(detail::erased(mask), value, detail::erased(x)));
}

/// What takes the place of each value that is not finite. A finite one is limited to the element type's range.
struct NanToNumOptions {
  double nan = 0;
  double posinf = detail::highest<double>;
  double neginf = detail::lowest<double>;
};

/// The shape of `x`.
template <class S, class T, class D>
Tensor<S, T, D> nan_to_num(const Tensor<S, T, D>& x, const NanToNumOptions& options = {}) {
  if (!detail::usable("nan_to_num", x)) return {};
  if constexpr (detail::is_floating<T>) {
    constexpr double infinity = detail::infinity<double>;
    constexpr double most = std::is_same_v<T, float16>    ? 65504
                            : std::is_same_v<T, bfloat16> ? 0x1.FEp127
                                                          : detail::highest<detail::Wide<T>>;
    const auto limited = [&](double value) {
      return !detail::is_finite(value) ? value : value > most ? most : value < -most ? -most : value;
    };
    const auto bounded =
        where(x == infinity, limited(options.posinf), where(x == -infinity, limited(options.neginf), x));
    return where(isnan(x), limited(options.nan), bounded);
  } else {
    return clone(x);
  }
}

/// a is close to b if |a - b| <= atol + rtol * |b|.
struct CloseOptions {
  double rtol = 1e-5;
  double atol = 1e-8;
  bool equal_nan = false;
};

/// A tensor of bool, with the shape of the broadcast of `a` and `b`.
template <detail::IsTensor A, detail::IsTensor B>
detail::ElementwiseResult<detail::kernels::Equal, A, B> isclose(const A& a, const B& b,
                                                                const CloseOptions& options = {}) {
  WEFT_CHECK_BROADCAST("isclose", A, B);
  const detail::Verdict verdict = detail::broadcast_rule(detail::shape_of(a), detail::shape_of(b));
  if (!detail::accepted("isclose", verdict, a, " and ", b)) return {};
  if (!detail::check_option("isclose", "rtol", options.rtol, options.rtol >= 0, "at least 0")) return {};
  if (!detail::check_option("isclose", "atol", options.atol, options.atol >= 0, "at least 0")) return {};
  const NoGrad pause;
  using T = std::conditional_t<detail::is_floating<detail::ElementOf<A>>, detail::Wide<detail::ElementOf<A>>, double>;
  const auto x = cast<T>(detail::operand<A>(a));
  const auto y = cast<T>(detail::operand<A>(b));
  const auto distance = abs(x - y);
  auto close = (x == y) | (isfinite(distance) & (distance <= options.atol + options.rtol * abs(y)));
  if (options.equal_nan) close = close | (isnan(x) & isnan(y));
  return close;
}

}}  // namespace weft::WEFT_CONFIG

#undef WEFT_TERNARY_OP
