// Arithmetic, comparisons and choice. Operands broadcast as in PyTorch, and one of two may be a number.
#pragma once

#include "weft/ops/map.hpp"

namespace weft::detail::inline WEFT_CONFIG {

template <class T, class D>
WEFT_NOINLINE Any<T, D> where_any(const Any<bool, D>& condition, MapOperand<T> yes, MapOperand<T> no) {
  MapInputs<T> inputs;
  if (!gather_operands<T>("where", {condition, yes, no}, inputs)) return {};
  Any<T, D> y = from_handle<T, D>(launch_map<kernels::Where, T, D>("where", inputs));
  const auto extents = [](const MapOperand<T>& x) { return x.is_tensor ? x.node->layout.extents : Extents(); };
  record("where", y, {yes.node, no.node}, {condition}, [first = extents(yes), second = extents(no)](auto& pass) {
    const auto chosen = saved_as<bool>(pass, 0);
    if (pass.wants(0)) pass.give(0, sum_to("where", where_any<T>(chosen, pass.gradient(), T{0}), first));
    if (pass.wants(1)) pass.give(1, sum_to("where", where_any<T>(chosen, T{0}, pass.gradient()), second));
  });
  return y;
}

// The tensor that gives `where` its element type. Two numbers give float, or int64 if both are integers.
template <class C, class A, class B>
using Chosen = FirstTensor<
    A, B, Tensor<AnyShape, std::conditional_t<is_floating<A> || is_floating<B>, float, std::int64_t>, DeviceOf<C>>>;

template <class X>
concept IsMask = IsTensor<X> && std::is_same_v < ElementOf<X>,
bool > ;

}  // namespace weft::detail::inline WEFT_CONFIG

#define WEFT_OPERATOR(name, symbol, Functor) \
  WEFT_BINARY_OP(name, Functor)              \
  WEFT_BINARY_FUNCTION(operator symbol, #name, Functor)

#define WEFT_MASK_OPERATOR(name, symbol, Functor)                                                     \
  WEFT_BINARY_OP(name, Functor)                                                                       \
  template <detail::IsMask A, detail::IsMask B>                                                       \
  detail::ElementwiseResult<detail::kernels::Functor, A, B> operator symbol(const A& a, const B& b) { \
    return name(a, b);                                                                                \
  }

namespace weft::inline WEFT_CONFIG {

/// Integers wrap on overflow. `div` is for floating-point numbers; see `floor_divide`.
WEFT_OPERATOR(add, +, Add)
WEFT_OPERATOR(sub, -, Sub)
WEFT_OPERATOR(mul, *, Mul)
WEFT_OPERATOR(div, /, Div)
WEFT_UNARY_OP(neg, Neg)
WEFT_UNARY_OP(operator-, Neg)

/// These compare element by element, and give a tensor of bool.
WEFT_OPERATOR(eq, ==, Equal)
WEFT_OPERATOR(ne, !=, NotEqual)
WEFT_OPERATOR(lt, <, Less)
WEFT_OPERATOR(le, <=, LessEqual)
WEFT_OPERATOR(gt, >, Greater)
WEFT_OPERATOR(ge, >=, GreaterEqual)

/// The functions take any element type, with 0 as false. The operators take bool.
WEFT_MASK_OPERATOR(logical_and, &, LogicalAnd)
WEFT_MASK_OPERATOR(logical_or, |, LogicalOr)
WEFT_MASK_OPERATOR(logical_xor, ^, LogicalXor)

template <class S, class T, class D>
Tensor<S, bool, D> logical_not(const Tensor<S, T, D>& x) {
  return eq(x, false);
}

template <detail::IsMask X>
X operator~(const X& x) {
  return logical_not(x);
}

/// `yes` where the bool `condition` is true and `no` elsewhere. Either may be a number, and all three broadcast.
template <detail::IsTensor C, class A, class B>
requires detail::Operands<C, A, B> Tensor<typename detail::BroadcastRule<C, A, B>::Result,
                                          detail::ElementOf<detail::Chosen<C, A, B>>, detail::DeviceOf<C>>
where(const C& condition, const A& yes, const B& no) {
  WEFT_CHECK_BROADCAST("where", C, A, B);
  using First = detail::Chosen<C, A, B>;
  using T = detail::Wide<detail::ElementOf<First>>;
  if (!detail::holds_scalar<T>("where", yes) || !detail::holds_scalar<T>("where", no)) return {};
  return detail::result<typename detail::BroadcastRule<C, A, B>::Result, First>(
      detail::where_any<T>(detail::operand<detail::Any<bool, detail::DeviceOf<First>>>(condition),
                           detail::map_operand<First>(yes), detail::map_operand<First>(no)));
}

}  // namespace weft::inline WEFT_CONFIG

#undef WEFT_OPERATOR
#undef WEFT_MASK_OPERATOR
