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

// Writes its second operand or, if that is absent, a number into its first, which it gives back.
struct AssignOp {
  static constexpr const char* name = "assign";
  static constexpr int required = 1;
  Scalar number;

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& x, const Any<T, D>& value) const {
    if (!begin_write_from(call.op, node_of(x), node_of(value))) return {};
    const bool done = value.valid() ? move_node<T, D>(call.op, *node_of(x), *node_of(value))
                                    : fill_elements(call.op, x, number.as<T>());
    return done ? x : Any<T, D>();
  }
};

// `assign(x, F(x, y))` in one pass. A graph needs to see the two ops.
template <class F, class T, class D>
WEFT_NOINLINE void update_any(const char* op, const Any<T, D>& x, const MapOperand<T, D>& y) {
  if constexpr (!freestanding) {
    if (is_capturing() && thread_tapes.tracer != nullptr)
      return void(apply(op, AssignOp{}, x, map_any<F, T, D>({x, y})));
  }
  Node* other = y.tensor.node;
  if (!x.valid() || (other == nullptr && y.tensor.type != DType::none)) return void(fail_on_invalid(op));
  if (!begin_write_from(op, node_of(x), other)) return;
  MapInputs<T> inputs = inputs_of<T, D>(x, y);
  Handle apart;
  if (other != nullptr && other != node_of(x) && may_overlap(*node_of(x), *other, sizeof(T))) {
    apart = copied_node<T, T, D>(op, *other, {});
    if (!apart) return;
    inputs.nodes[1] = apart.get();
  }
  launch_map<F, T, D>(op, inputs, handle_of(x));
}

}}  // namespace weft::detail::WEFT_CONFIG

#define WEFT_CHECK_WRITE(op, X, Y)                                                                        \
  using Rule = detail::ShapeRule<detail::broadcast_to_rule, detail::OperandShape<Y>, detail::ShapeOf<X>>; \
  static_assert(detail::same_extent<Rule::got, Rule::want>, op ": the value does not broadcast to the target")

#define WEFT_UPDATE_OPERATOR(symbol, Functor)                                                               \
  template <detail::IsTensor X, class Y>                                                                    \
    requires detail::Operands<X, Y>                                                                         \
  const X& operator symbol(const X & x, const Y & y) {                                                      \
    WEFT_CHECK_WRITE(#symbol, X, Y);                                                                        \
    using T = detail::ElementOf<X>;                                                                         \
    using F = detail::kernels::Functor;                                                                     \
    if constexpr (!detail::is_computed<T, detail::DeviceOf<X>>) {                                           \
      assign(x, detail::elementwise<F>(detail::erased(x), y));                                              \
    } else {                                                                                                \
      detail::update_any<F, T, detail::DeviceOf<X>>(#symbol, detail::erased(x), detail::map_operand<X>(y)); \
    }                                                                                                       \
    return x;                                                                                               \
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
    if (!detail::holds_scalar<T>("assign", value)) return;
    const detail::AssignOp op{detail::Scalar::of(detail::convert<T>(detail::map_operand<X>(value)))};
    detail::apply("assign", op, detail::erased(x), detail::absent<T, detail::DeviceOf<X>>());
  } else if constexpr (detail::same_kind<X, Y>) {
    if (detail::usable("assign", value))
      detail::apply("assign", detail::AssignOp{}, detail::erased(x), detail::erased(value));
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
