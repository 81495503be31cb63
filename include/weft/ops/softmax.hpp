// Ops that work along one axis and keep the shape: softmax and running sums.
#pragma once

#include "weft/kernels/lines.hpp"
#include "weft/ops/math.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// The lines along one axis of a tensor that lies in `order`.
struct LinePlan {
  Extents order;
  kernels::Lines lines{1, 1, 1};
  unsigned mask = 0;
  bool ok = false;
};

// The order is x's own, so a channels-last or transposed tensor is not copied.
WEFT_NOINLINE inline LinePlan plan_lines(const char* op, const Node* x, Index axis) {
  const Reduced reduced = check_reduction(op, x, axis, true);
  if (!reduced) return {};
  LinePlan plan{.order = memory_order(x->layout), .mask = reduced.mask, .ok = true};
  Index* side = &plan.lines.outer;
  for (const Index each : plan.order) {
    const bool along = (plan.mask >> each & 1U) != 0;
    (along ? plan.lines.size : *side) *= x->layout.extents[each];
    if (along) side = &plan.lines.inner;
  }
  return plan;
}

template <class T, class D>
WEFT_COLD Any<T, D> softmax_gradient_by_ops(const char* op, const Any<T, D>& g, const Any<T, D>& y, unsigned mask,
                                            bool logarithm) {
  const Any<T, D> total = sum_over(op, logarithm ? g : g * y, mask, reduced_extents(y.shape(), mask, true));
  return logarithm ? g - exp(y) * total : y * (g - total);
}

template <bool Logarithm, class T, class D>
WEFT_NOINLINE Any<T, D> softmax_any(const Any<T, D>& x, Index axis) {
  static_assert(is_floating<T>, "softmax: the elements must be floating-point: use cast<float>(x)");
  static constexpr const char* op = Logarithm ? "log_softmax" : "softmax";
  const LinePlan plan = plan_lines(op, node_of(x), axis);
  if (!plan.ok) return {};
  const Any<T, D> dense = in_order(op, x, plan.order);
  Any<T, D> y = allocate<T>(op, dense, x.shape(), plan.order);
  if (!launch(y, op, kernels::Softmax<T>{data_of(dense), data_of(y), plan.lines, Logarithm})) return {};
  record(op, y, {x}, {y}, [plan](auto& pass) {
    const Any<T, D> saved = pass.saved(0);
    if (pass.recorded()) return pass.give(0, softmax_gradient_by_ops(op, pass.gradient(), saved, plan.mask, Logarithm));
    const Any<T, D> g = in_order(op, pass.take_gradient(), plan.order);
    Any<T, D> out = g.valid() && handle_of(g).is_spare() ? g : allocate<T>(op, g, saved.shape(), plan.order);
    const bool done =
        launch(out, op, kernels::SoftmaxBackward<T>{data_of(g), data_of(saved), data_of(out), plan.lines, Logarithm});
    pass.give(0, done ? std::move(out) : Any<T, D>());
  });
  return y;
}

template <class T, class D>
WEFT_NOINLINE Any<Summed<T>, D> running_sum(const Any<T, D>& x, Index axis, bool reversed = false) {
  const LinePlan plan = plan_lines("cumsum", node_of(x), axis);
  if (!plan.ok) return {};
  const Any<T, D> dense = in_order("cumsum", x, plan.order);
  Any<Summed<T>, D> y = allocate<Summed<T>>("cumsum", dense, x.shape(), plan.order);
  if (!launch(y, "cumsum", kernels::CumulativeSum<T>{data_of(dense), data_of(y), plan.lines, reversed})) return {};
  record("cumsum", y, {x}, {},
         [axis, reversed](auto& pass) { pass.give(0, running_sum(pass.gradient(), axis, !reversed)); });
  return y;
}

}}  // namespace weft::detail::WEFT_CONFIG

// Declares `name(x, axis)`, and `name<Axis>(x)`, whose axis the compiler checks. `First` is X, or Native<X>.
#define WEFT_ALONG_AXIS(name, erased_op, First)                                                 \
  template <detail::IsTensor X>                                                                 \
  auto name(const X& x, Index axis) {                                                           \
    return detail::result<detail::ShapeOf<X>, X>(erased_op(detail::operand<First>(x), axis));   \
  }                                                                                             \
  template <Index Axis, detail::IsTensor X>                                                     \
  auto name(const X& x) {                                                                       \
    using Rule = detail::ReductionRule<detail::ShapeOf<X>, true, Axis>;                         \
    static_assert(detail::same_extent<Rule::got, Rule::want>, #name ": there is no such axis"); \
    return name(x, Axis);                                                                       \
  }

namespace weft { inline namespace WEFT_CONFIG {

/// `softmax<1>(x)` or `softmax(x, 1)`, with the shape of `x`.
WEFT_ALONG_AXIS(softmax, detail::softmax_any<false>, detail::Native<X>)

/// The logarithm of `softmax`, without its loss of precision.
WEFT_ALONG_AXIS(log_softmax, detail::softmax_any<true>, detail::Native<X>)

/// `cumsum<1>(x)` or `cumsum(x, 1)`, with the shape of `x`. Integers and bool are summed as int64.
WEFT_ALONG_AXIS(cumsum, detail::running_sum, X)

}}  // namespace weft::WEFT_CONFIG

#undef WEFT_ALONG_AXIS
