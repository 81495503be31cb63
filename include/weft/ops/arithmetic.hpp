// Arithmetic, comparisons and choice. Operands broadcast as in PyTorch, and one of two may be a number.
#pragma once

#include "weft/ops/map.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// The tensor that gives `where` its element type. Two numbers give float, or int64 if both are integers.
template <class C, class A, class B>
using Chosen = FirstTensor<
    A, B, Tensor<AnyShape, std::conditional_t<is_floating<A> || is_floating<B>, float, std::int64_t>, DeviceOf<C>>>;

template <class X>
concept IsMask = IsTensor<X> && std::is_same_v<ElementOf<X>, bool>;

}}  // namespace weft::detail::WEFT_CONFIG

#define WEFT_MASK_OPERATOR(name, symbol, Functor)                                                       \
  WEFT_BINARY_OP(name, Functor)                                                                         \
  template <detail::IsMask A, detail::IsMask B>                                                         \
  detail::ElementwiseResult<detail::kernels::Functor, A, B> operator symbol(const A & a, const B & b) { \
    return name(a, b);                                                                                  \
  }

namespace weft { inline namespace WEFT_CONFIG {

/// Element by element. The operands broadcast, and either may be a number. Integers wrap on overflow.
/// `div` is for floating-point numbers; see `floor_divide`.
WEFT_BINARY_OP(add, Add)
WEFT_BINARY_FUNCTION(operator+, "add", Add)
WEFT_BINARY_OP(sub, Sub)
WEFT_BINARY_FUNCTION(operator-, "sub", Sub)
WEFT_BINARY_OP(mul, Mul)
WEFT_BINARY_FUNCTION(operator*, "mul", Mul)
WEFT_BINARY_OP(div, Div)
WEFT_BINARY_FUNCTION(operator/, "div", Div)
WEFT_UNARY_OP(neg, Neg)
WEFT_UNARY_OP(operator-, Neg)

/// Compares element by element, and gives a tensor of bool. The operands broadcast, and either may be a number.
WEFT_BINARY_OP(eq, Equal)
WEFT_BINARY_FUNCTION(operator==, "eq", Equal)
WEFT_BINARY_OP(ne, NotEqual)
WEFT_BINARY_FUNCTION(operator!=, "ne", NotEqual)
WEFT_BINARY_OP(lt, Less)
WEFT_BINARY_FUNCTION(operator<, "lt", Less)
WEFT_BINARY_OP(le, LessEqual)
WEFT_BINARY_FUNCTION(operator<=, "le", LessEqual)
WEFT_BINARY_OP(gt, Greater)
WEFT_BINARY_FUNCTION(operator>, "gt", Greater)
WEFT_BINARY_OP(ge, GreaterEqual)
WEFT_BINARY_FUNCTION(operator>=, "ge", GreaterEqual)

/// Logic, element by element. The functions take any element type, with 0 as false. The operators take bool.
WEFT_MASK_OPERATOR(logical_and, &, LogicalAnd)
WEFT_MASK_OPERATOR(logical_or, |, LogicalOr)
WEFT_MASK_OPERATOR(logical_xor, ^, LogicalXor)

/// True where `x` is 0, with its shape.
template <class S, class T, class D>
Tensor<S, bool, D> logical_not(const Tensor<S, T, D>& x) {
  return eq(x, false);
}

/// `logical_not` of a tensor of bool.
template <detail::IsMask X>
X operator~(const X& x) {
  return logical_not(x);
}

/// `yes` where the bool `condition` is true and `no` elsewhere. Either may be a number, and all three broadcast.
template <detail::IsTensor C, class A, class B>
  requires detail::Operands<C, A, B>
Tensor<typename detail::BroadcastRule<C, A, B>::Result, detail::ElementOf<detail::Chosen<C, A, B>>, detail::DeviceOf<C>>
where(const C& condition, const A& yes, const B& no) {
  WEFT_CHECK_BROADCAST("where", C, A, B);
  using First = detail::Chosen<C, A, B>;
  using T = typename detail::Native<First>::Operand;
  if (!detail::holds_scalar<T>("where", yes) || !detail::holds_scalar<T>("where", no)) return {};
  return detail::result<typename detail::BroadcastRule<C, A, B>::Result, First>(
      detail::map_any<detail::kernels::Where, T, detail::DeviceOf<First>>(
          {detail::operand<detail::Any<bool, detail::DeviceOf<First>>>(condition), detail::map_operand<First>(yes),
           detail::map_operand<First>(no)}));
}

}}  // namespace weft::WEFT_CONFIG

#undef WEFT_MASK_OPERATOR
