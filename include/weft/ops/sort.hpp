// Sorting along one axis. Equal elements keep their order, and NaN counts as the largest value.
#pragma once

#include "weft/kernels/sort.hpp"
#include "weft/ops/lookup.hpp"

namespace weft { inline namespace WEFT_CONFIG {

/// `auto [values, indices] = sort(x)`: some elements, and where they stood along the axis.
template <class S = AnyShape, class T = float, class D = Cpu>
struct ValuesAndIndices {
  Tensor<S, T, D> values;
  Tensor<S, std::int64_t, D> indices;
};

struct SortOptions {
  bool descending = false;
};

struct TopkOptions {
  bool largest = true;
};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

// The places of the elements in order along an axis: of `all`, or else of the first `kept`.
struct OrderOp {
  static constexpr const char* name = "order";
  Index axis, kept;
  bool all, descending;

  Verdict rule(const Extents& x) const {
    const int at = indexed_axis(x, axis);
    if (at < 0) return no_such_axis(axis, x.size());
    const Index size = at_least_one_axis(x)[at];
    if (!all && (kept < (x.empty() ? 1 : 0) || kept > size))
      return {"k is out of range", kept, size, ErrorCode::out_of_range};
    return all || x.empty() ? x : replaced(x, at, kept);
  }

  Failure refuse(const Call& call) const {
    return call.refuse(" along ", axis, all ? "" : ", where k is ", all ? Piece("") : Piece(kept));
  }

  template <class T, class D>
  Places<D> forward(Call& call, const Any<T, D>& x) const {
    const int at = indexed_axis(x.shape(), axis);
    const Layout layout = x.rank() == 0 ? Layout{1, 1} : layout_of(x);
    Places<D> places = call.allocate<std::int64_t>(x, order_like(layout_of(x)));
    if (!places.valid()) return {};
    const Extents strides = at_least_one_axis(places.strides());
    kernels::Walk<2> lines{replaced(layout.extents, at, 1), {layout.strides, strides}};
    coalesce(memory_order(layout), lines.extents, lines.strides, 2);
    const Index size = layout.extents[at];
    return call.launch(places, kernels::Sort<T>{data_of(x), data_of(places), lines, layout.strides[at], strides[at],
                                                size, all ? size : kept, descending});
  }
};

template <class S, IsTensor X>
ValuesAndIndices<S, ElementOf<X>, DeviceOf<X>> sorted(const char* op, const X& x, const OrderOp& order) {
  const auto places = apply(op, order, operand<X>(x));
  if (!places.valid()) return {};
  return {shaped<S>(take_elements(op, indexed_axis(shape_of(x), order.axis), erased(x), places)), shaped<S>(places)};
}

template <class X, Index Axis>
inline constexpr bool has_axis = ShapeOf<X>::rank == dyn || wrap_axis(Axis, larger(ShapeOf<X>::rank, 1)) >= 0;

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// `sort(x)` along the last axis, `sort<0>(x)`, or `sort(x, 0, {.descending = true})`. Both results have x's shape.
template <detail::IsTensor X>
auto sort(const X& x, detail::Integer axis, const SortOptions& options = {}) {
  return detail::sorted<detail::ShapeOf<X>>("sort", x, {axis.value, 0, true, options.descending});
}

template <Index Axis = -1, detail::IsTensor X>
auto sort(const X& x, const SortOptions& options = {}) {
  static_assert(detail::has_axis<X, Axis>, "sort: there is no such axis");
  return sort(x, Axis, options);
}

/// The indices of `sort` alone.
template <detail::IsTensor X>
auto argsort(const X& x, detail::Integer axis, const SortOptions& options = {}) {
  const detail::OrderOp order{axis.value, 0, true, options.descending};
  return detail::shaped<detail::ShapeOf<X>>(detail::apply("argsort", order, detail::operand<X>(x)));
}

template <Index Axis = -1, detail::IsTensor X>
auto argsort(const X& x, const SortOptions& options = {}) {
  static_assert(detail::has_axis<X, Axis>, "argsort: there is no such axis");
  return argsort(x, Axis, options);
}

/// The `k` largest or smallest along an axis, by default the last, in order: [a, b] to [a, k].
template <detail::IsTensor X>
auto topk(const X& x, Index k, detail::Integer axis, const TopkOptions& options = {}) {
  return detail::sorted<AnyShape>("topk", x, {axis.value, k, false, options.largest});
}

template <Index Axis = -1, detail::IsTensor X>
auto topk(const X& x, Index k, const TopkOptions& options = {}) {
  using Rule = detail::ShapeRule<detail::sliced_rule, detail::ShapeOf<X>, detail::Integers<Axis, false>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "topk: there is no such axis");
  return detail::sorted<typename Rule::Result>("topk", x, {Axis, k, false, options.largest});
}

}}  // namespace weft::WEFT_CONFIG
