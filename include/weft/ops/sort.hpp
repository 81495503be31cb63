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

// The places of the first `*kept` elements in order along an axis, or of all of them if that is null.
template <class T, class D>
WEFT_NOINLINE Places<D> order_along(const char* op, const Any<T, D>& x, Index axis, const Index* kept,
                                    bool descending) {
  if (!usable(op, x)) return {};
  const int at = indexed_axis(x.shape(), axis);
  if (at < 0) return refuse(op, no_such_axis(axis, x.rank()), x.shape(), " along ", axis);
  const Layout layout = x.rank() == 0 ? Layout{1, 1} : layout_of(x);
  const Index size = layout.extents[at];
  const Index count = kept != nullptr ? *kept : size;
  if (count < (x.rank() == 0 ? 1 : 0) || count > size) {
    return fail(ErrorCode::out_of_range, op, ": k is ", count, ", and axis ", axis, " of ", x.shape(), " has ", size);
  }
  const Places<D> places = allocate<std::int64_t>(op, x, replaced(layout.extents, at, count), order_like(layout));
  if (!places.valid()) return {};
  kernels::Walk<2> lines{replaced(layout.extents, at, 1), {layout.strides, places.strides()}};
  coalesce(memory_order(layout), lines.extents, lines.strides, 2);
  const kernels::Sort<T> kernel{data_of(x), data_of(places), lines,     layout.strides[at], places.strides()[at],
                                size,       count,           descending};
  if (!launch(places, op, kernel)) return {};
  return x.rank() == 0 ? reshaped(op, places, {}) : places;
}

template <class S, IsTensor X>
ValuesAndIndices<S, ElementOf<X>, DeviceOf<X>> sorted(const char* op, const X& x, Index axis, const Index* kept,
                                                      bool descending) {
  const auto places = order_along(op, operand<X>(x), axis, kept, descending);
  if (!places.valid()) return {};
  return {shaped<S>(take_elements({op, indexed_axis(x.shape(), axis)}, erased(x), places)), shaped<S>(places)};
}

template <class X, Index Axis>
inline constexpr bool has_axis = ShapeOf<X>::rank == dyn || wrap_axis(Axis, larger(ShapeOf<X>::rank, 1)) >= 0;

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// `sort(x)` along the last axis, `sort<0>(x)`, or `sort(x, 0, {.descending = true})`. Both results have x's shape.
template <detail::IsTensor X>
auto sort(const X& x, detail::Integer axis, const SortOptions& options = {}) {
  return detail::sorted<detail::ShapeOf<X>>("sort", x, axis.value, nullptr, options.descending);
}

template <Index Axis = -1, detail::IsTensor X>
auto sort(const X& x, const SortOptions& options = {}) {
  static_assert(detail::has_axis<X, Axis>, "sort: there is no such axis");
  return sort(x, Axis, options);
}

/// The indices of `sort` alone.
template <detail::IsTensor X>
auto argsort(const X& x, detail::Integer axis, const SortOptions& options = {}) {
  return detail::shaped<detail::ShapeOf<X>>(
      detail::order_along("argsort", detail::operand<X>(x), axis.value, nullptr, options.descending));
}

template <Index Axis = -1, detail::IsTensor X>
auto argsort(const X& x, const SortOptions& options = {}) {
  static_assert(detail::has_axis<X, Axis>, "argsort: there is no such axis");
  return argsort(x, Axis, options);
}

/// The `k` largest or smallest along an axis, by default the last, in order: [a, b] to [a, k].
template <detail::IsTensor X>
auto topk(const X& x, Index k, detail::Integer axis, const TopkOptions& options = {}) {
  return detail::sorted<AnyShape>("topk", x, axis.value, &k, options.largest);
}

template <Index Axis = -1, detail::IsTensor X>
auto topk(const X& x, Index k, const TopkOptions& options = {}) {
  using Rule = detail::ShapeRule<detail::resize_axis_rule, detail::ShapeOf<X>, detail::Integers<Axis, dyn>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "topk: there is no such axis");
  return detail::sorted<typename Rule::Result>("topk", x, Axis, &k, options.largest);
}

}}  // namespace weft::WEFT_CONFIG
