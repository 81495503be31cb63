// Writes in place. They are never differentiable: it is an error if a recording tape follows either side.
#pragma once

#include "weft/ops/arithmetic.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// Checks a write of `from`, which is null for a scalar, to `to`. False if it must not happen.
WEFT_NOINLINE inline bool begin_write_from(const char* op, Node* to, Node* from) {
  // A block's first run has already updated its buffers.
  if (to != nullptr && to->owner->trailing_bytes != 0 && is_recomputing()) return false;
  if (to != nullptr && from != nullptr) {
    const Verdict verdict = broadcast_to_rule(from->layout.extents, to->layout.extents);
    if (verdict.problem != nullptr) return refuse(op, verdict, from->layout.extents, " into ", to->layout.extents);
    if (!check_not_followed(op, *from)) return false;
    note_written(*to, *from);
  }
  return begin_write(op, to);
}

template <class F, class T, class D>
WEFT_NOINLINE void update_any(const char* op, const Any<T, D>& x, MapOperand<T> y) {
  MapInputs<T> inputs;
  if (!gather_operands<T>(op, {x, y}, inputs) || !begin_write_from(op, node_of(x), y.node)) return;
  Handle apart;
  if (y.is_tensor && y.node != node_of(x) && may_overlap(*node_of(x), *y.node, sizeof(T))) {
    apart = copied_node<T, T, D>(op, *y.node, {});
    if (!apart) return;
    inputs.nodes[1] = apart.get();
  }
  launch_map<F, T, D>(op, inputs, handle_of(x));
}

}}  // namespace weft::detail::WEFT_CONFIG

#define WEFT_CHECK_WRITE(op, X, Y)                                                                        \
  using Rule = detail::ShapeRule<detail::broadcast_to_rule, detail::OperandShape<Y>, detail::ShapeOf<X>>; \
  static_assert(detail::same_extent<Rule::got, Rule::want>, op ": the value does not broadcast to the target")

#define WEFT_UPDATE_OPERATOR(symbol, Functor)                                          \
  template <detail::IsTensor X, class Y>                                               \
    requires detail::Operands<X, Y>                                                    \
  const X& operator symbol(const X & x, const Y & y) {                                 \
    WEFT_CHECK_WRITE(#symbol, X, Y);                                                   \
    using T = detail::ElementOf<X>;                                                    \
    using F = detail::kernels::Functor;                                                \
    if constexpr (!detail::is_computed<T, detail::DeviceOf<X>>) {                      \
      assign(x, detail::elementwise<F>(detail::erased(x), y));                         \
    } else {                                                                           \
      detail::update_any<F, T>(#symbol, detail::erased(x), detail::map_operand<X>(y)); \
    }                                                                                  \
    return x;                                                                          \
  }

namespace weft { inline namespace WEFT_CONFIG {

/// Writes `value`, a number or a tensor that broadcasts to `x`, into the elements of `x`, which may be a view.
/// The two may overlap.
template <detail::IsTensor X, class Y>
  requires detail::Operands<X, Y>
void assign(const X& x, const Y& value) {
  WEFT_CHECK_WRITE("assign", X, Y);
  using T = detail::ElementOf<X>;
  if constexpr (!detail::IsTensor<Y>) {
    if (detail::holds_scalar<T>("assign", value) && detail::begin_write_from("assign", detail::node_of(x), nullptr)) {
      detail::fill_elements("assign", detail::erased(x), detail::convert<T>(detail::map_operand<X>(value)));
    }
  } else if constexpr (detail::same_kind<X, Y>) {
    if (detail::usable("assign", value) &&
        detail::begin_write_from("assign", detail::node_of(x), detail::node_of(value))) {
      detail::move_node<T, detail::DeviceOf<X>>("assign", *detail::node_of(x), *detail::node_of(value));
    }
  }
}

/// Changes the elements of `x` in place, as `assign` does. `y` is a number, or a tensor that broadcasts to `x`.
WEFT_UPDATE_OPERATOR(+=, Add)
WEFT_UPDATE_OPERATOR(-=, Sub)
WEFT_UPDATE_OPERATOR(*=, Mul)
WEFT_UPDATE_OPERATOR(/=, Div)

}}  // namespace weft::WEFT_CONFIG

#undef WEFT_UPDATE_OPERATOR
#undef WEFT_CHECK_WRITE
