// Reads and writes at listed places. Indices are integers from 0 up to the extent, and a bad one is an error.
// No op here writes in place.
#pragma once

#include "weft/ops/lookup.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// Whether `index` has the rank of `x` and fits inside it along every axis but `free`.
constexpr Verdict fits_inside(const Extents& index, const Extents& x, int free) {
  const Extents inner = at_least_one_axis(index);
  const Extents outer = at_least_one_axis(x);
  if (inner.size() != outer.size()) return {"the ranks differ", inner.size(), outer.size()};
  for (int axis = 0; axis < inner.size(); ++axis) {
    if (axis == free || outer[axis] == dyn || inner[axis] <= outer[axis]) continue;
    return {"the index is larger along an axis", inner[axis], outer[axis]};
  }
  return index;
}

constexpr Verdict gather_rule(const Extents& x, const Extents& axis, const Extents& index) {
  const int at = indexed_axis(x, axis[0]);
  return at < 0 ? no_such_axis(axis[0], x.size()) : fits_inside(index, x, at);
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> gather_any(const Any<T, D>& x, Index axis, const Places<D>& index) {
  const Verdict verdict = gather_rule(shape_of(x), axis, shape_of(index));
  if (!accepted("gather", verdict, x, " along ", axis, " at ", index)) return {};
  return take_elements("gather", indexed_axis(shape_of(x), axis), x, index);
}

constexpr Verdict scatter_rule(const Extents& x, const Extents& axis, const Extents& index, const Extents& source) {
  if (const Verdict verdict = gather_rule(x, axis, index); verdict.problem != nullptr) return verdict;
  const Verdict verdict = fits_inside(index, source, -1);
  return verdict.problem != nullptr ? verdict : x;
}

template <bool Adds, class T, class D>
WEFT_NOINLINE Any<T, D> scatter_any(const Any<T, D>& x, Index axis, const Places<D>& index, const Any<T, D>& source) {
  const char* op = Adds ? "scatter_add" : "scatter";
  const Verdict verdict = scatter_rule(shape_of(x), axis, shape_of(index), shape_of(source));
  if (!accepted(op, verdict, x, " along ", axis, " at ", index, " from ", source)) return {};
  const Extents extents = at_least_one_axis(shape_of(index));
  const Any<T, D> table = with_an_axis(op, x);
  Any<T, D> block = with_an_axis(op, source);
  for (int at = 0; at < extents.size(); ++at) {
    // A graph must hold at other extents too.
    if (shape_of(block)[at] != extents[at] || thread_tapes.tracer != nullptr)
      block = sliced(op, block, {at, 0, extents[at]});
  }
  return with_shape(op, scatter_along(op, {{indexed_axis(shape_of(x), axis)}, Adds}, index, block, table), shape_of(x));
}

constexpr Verdict index_select_rule(const Extents& x, const Extents& axis, const Extents& index) {
  const int at = indexed_axis(x, axis[0]);
  if (at < 0) return no_such_axis(axis[0], x.size());
  if (index.size() > 1) return {"the index must have one axis", index.size(), 1};
  const Index count = known_product(index);
  if (x.empty()) return agree(count, 1) ? Verdict(x) : Verdict("a tensor with no axes takes one index", count, 1);
  return replaced(x, at, count);
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> index_select_any(const Any<T, D>& x, Index axis, const Places<D>& index) {
  const char* op = "index_select";
  const Verdict verdict = index_select_rule(shape_of(x), axis, shape_of(index));
  if (!accepted(op, verdict, x, " along ", axis, " at ", index)) return {};
  return with_shape(op, take_slices(op, {indexed_axis(shape_of(x), axis), true}, with_an_axis(op, x), index),
                    verdict.extents);
}

constexpr Verdict index_add_rule(const Extents& x, const Extents& axis, const Extents& index, const Extents& source) {
  Verdict verdict = index_select_rule(x, axis, index);
  if (verdict.problem == nullptr) verdict = same_shape_rule(verdict.extents, source);
  return verdict.problem != nullptr ? verdict : x;
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> index_add_any(const Any<T, D>& x, Index axis, const Places<D>& index, const Any<T, D>& source) {
  const char* op = "index_add";
  const Verdict verdict = index_add_rule(shape_of(x), axis, shape_of(index), shape_of(source));
  if (!accepted(op, verdict, x, " along ", axis, " at ", index, " from ", source)) return {};
  const Route route{indexed_axis(shape_of(x), axis), true};
  const Places<D> places = laid_along(op, index, route.axis, larger(x.rank(), 1));
  return with_shape(op, scatter_along(op, {route, true}, places, with_an_axis(op, source), with_an_axis(op, x)),
                    shape_of(x));
}

// One value under `extents`, with no memory for the repeats.
template <class T, IsTensor X>
Any<T, DeviceOf<X>> one_value(const char* op, const X& beside, const Extents& extents, T value) {
  if (!usable(op, beside)) return {};
  return spread(op, full_any<T>(op, beside.device(), {}, value), leading_axes({}, extents), extents);
}

constexpr Verdict append_axis_rule(const Extents& x, const Extents& extent) { return joined(x, extent); }

struct OneHotOp {
  static constexpr const char* name = "one_hot";
  Index classes;

  Verdict rule(const Extents& index) const {
    return classes > 0 ? joined(index, classes) : Verdict("it needs some", classes, 1, ErrorCode::invalid_argument);
  }
  Failure refuse(const Call& call) const { return call.refuse(" with ", classes, " classes"); }

  template <class D>
  Places<D> forward(Call& call, const Places<D>& index) const {
    Places<D> y = filled<std::int64_t>(name, index, call.extents, 0);
    if (!y.valid()) return {};
    const Extents column = joined(index.shape(), 1);
    const Places<D> ones = one_value<std::int64_t>(name, index, column, 1);
    return raw_scatter(name, {index.rank()}, y, reshaped(name, index, column), ones, false) ? y : Places<D>();
  }
};

}}  // namespace weft::detail::WEFT_CONFIG

// The two forms of an op that writes into a copy of `x`.
#define WEFT_SCATTER(name, rule, erased_op)                                                                           \
  template <detail::IsTensor X, detail::IsTensor I, detail::IsTensor Source>                                          \
  X name(const X& x, Index axis, const I& index, const Source& source) {                                              \
    return detail::result<detail::ShapeOf<X>, X>(                                                                     \
        detail::erased_op(detail::operand<X>(x), axis, detail::places_of<X>(index), detail::operand<X>(source)));     \
  }                                                                                                                   \
  template <Index Axis, detail::IsTensor X, detail::IsTensor I, detail::IsTensor Source>                              \
  X name(const X& x, const I& index, const Source& source) {                                                          \
    using Rule = detail::ShapeRule<detail::rule, detail::ShapeOf<X>, detail::Integers<Axis>, detail::ShapeOf<I>,      \
                                   detail::ShapeOf<Source>>;                                                          \
    static_assert(detail::same_extent<Rule::got, Rule::want>, #name ": the axis, the index and the source must fit"); \
    return name(x, Axis, index, source);                                                                              \
  }

namespace weft { inline namespace WEFT_CONFIG {

/// For axis 1, `y[i][j][k] = x[i][index[i][j][k]][k]`. The result has the shape of `index`, which has the rank of
/// `x` and is no larger along the other axes.
template <detail::IsTensor X, detail::IsTensor I>
auto gather(const X& x, Index axis, const I& index) {
  return detail::shaped<detail::ShapeOf<I>>(detail::gather_any(detail::erased(x), axis, detail::places_of<X>(index)));
}

template <Index Axis, detail::IsTensor X, detail::IsTensor I>
auto gather(const X& x, const I& index) {
  using Rule = detail::ShapeRule<detail::gather_rule, detail::ShapeOf<X>, detail::Integers<Axis>, detail::ShapeOf<I>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "gather: the axis must exist, and the index must fit");
  return gather(x, Axis, index);
}

/// The slices at the listed places: `index_select<1>(x, index)` takes [a, b, c] and [n] to [a, n, c].
template <detail::IsTensor X, detail::IsTensor I>
auto index_select(const X& x, Index axis, const I& index) {
  return detail::index_select_any(detail::erased(x), axis, detail::places_of<X>(index));
}

template <Index Axis, detail::IsTensor X, detail::IsTensor I>
auto index_select(const X& x, const I& index) {
  using Rule =
      detail::ShapeRule<detail::index_select_rule, detail::ShapeOf<X>, detail::Integers<Axis>, detail::ShapeOf<I>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>,
                "index_select: the axis must exist, and the index be a list");
  return detail::shaped<typename Rule::Result>(index_select(x, Axis, index));
}

/// A copy of `x` with, for axis 1, `y[i][index[i][j][k]][k] = source[i][j][k]`. Of equal indices the last wins.
WEFT_SCATTER(scatter, scatter_rule, scatter_any<false>)

/// The same with one number as the source.
template <detail::IsTensor X, detail::IsTensor I, detail::Number Value>
X scatter(const X& x, Index axis, const I& index, Value value) {
  using T = detail::ElementOf<X>;
  static_assert(detail::is_floating<T> || !detail::is_floating<Value>,
                "scatter: a floating-point value needs a floating-point tensor");
  if (!detail::holds_scalar<T>("scatter", value)) return {};
  return scatter(x, axis, index, detail::one_value("scatter", x, detail::shape_of(index), detail::convert<T>(value)));
}

template <Index Axis, detail::IsTensor X, detail::IsTensor I, detail::Number Value>
X scatter(const X& x, const I& index, Value value) {
  return scatter(x, Axis, index, value);
}

/// As `scatter`, but it adds, in the order of the indices.
WEFT_SCATTER(scatter_add, scatter_rule, scatter_any<true>)

/// A copy of `x` with the slices of `source` added at the listed places: for axis 1, [a, b, c], [n] and [a, n, c].
WEFT_SCATTER(index_add, index_add_rule, index_add_any)

/// `one_hot<10>(labels)` or `one_hot(labels, 10)` takes [...] to [..., 10], as int64.
template <Index Classes = dyn, detail::IsTensor I>
auto one_hot(const I& index, Index num_classes = Classes) {
  using Rule = detail::ShapeRule<detail::append_axis_rule, detail::ShapeOf<I>, detail::Integers<Classes>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "one_hot: a tensor has at most 8 axes");
  return detail::checked<typename Rule::Result>(
      "one_hot", detail::apply("one_hot", detail::OneHotOp{num_classes}, detail::places_of<I>(index)));
}

}}  // namespace weft::WEFT_CONFIG

#undef WEFT_SCATTER
