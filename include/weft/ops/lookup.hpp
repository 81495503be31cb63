// The adjoint pair behind every op that reads or writes at listed places.
#pragma once

#include "weft/kernels/indexing.hpp"
#include "weft/kernels/progression.hpp"
#include "weft/ops/primitives.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

template <class D>
using Places = Any<std::int64_t, D>;

// A tensor of indices as an erased op takes it, beside the op's first tensor.
template <class First, IsTensor I>
Places<DeviceOf<First>> places_of(const I& index) {
  static_assert(std::is_integral_v<ElementOf<I>> && !std::is_same_v<ElementOf<I>, bool>,
                "indices must be integers: use cast<std::int64_t>(index)");
  return operand<Places<DeviceOf<First>>>(cast<std::int64_t>(erased(index)));
}

// The order for a result that should lie as `x` does. An extent of 1 hides its axis's place, so the two usual
// orders are tried first.
WEFT_NOINLINE inline Extents order_like(const Layout& x) {
  if (is_row_major(x)) return row_major_order(x.rank());
  return x.rank() > 2 && is_dense(x, channels_last_order(x.rank())) ? channels_last_order(x.rank()) : memory_order(x);
}

struct Route {
  const char* op;
  int axis;
  Index skipped = -1;  // an index that reads 0 and writes nothing
  Gate gate = Gate::indexing;
  Cap cap = Cap::indexing_rows;
};

// `index` broadcasts to the block, which has the table's rank.
WEFT_NOINLINE inline kernels::Lookup plan_lookup(const Route& route, const Layout& block, const Layout& table,
                                                 const Node& index) {
  kernels::Lookup lookup{
      elements_of<const std::int64_t>(index),
      {index.layout.extents, {index.layout.strides}},
      {block.extents,
       {block.strides, replaced(table.strides, route.axis, 0), broadcast_strides(index.layout, block.extents)}},
      table.strides[route.axis],
      table.extents[route.axis],
      route.skipped,
      route.gate,
      route.cap};
  coalesce(row_major_order(index.layout.rank()), lookup.listed.extents, lookup.listed.strides, 1);
  coalesce(memory_order(block), lookup.walk.extents, lookup.walk.strides, 3);
  return lookup;
}

// Writes or adds `block` into `table`, which is new. Nothing records.
template <class T, class D>
bool raw_scatter(const Route& route, const Any<T, D>& table, const Places<D>& index, const Any<T, D>& block,
                 bool adds) {
  if (!table.valid() || !usable(route.op, index, block)) return false;
  const kernels::Lookup lookup = plan_lookup(route, layout_of(block), layout_of(table), *node_of(index));
  return launch(table, route.op, kernels::Scatter<T>{data_of(block), data_of(table), lookup, adds});
}

template <class T, class D>
Any<T, D> gather_along(const Route& route, const Any<T, D>& table, const Places<D>& index, const Extents& extents,
                       bool skips = true);

// A copy of `table` with `block` written or added at `index`. An absent table is zeros that lie as `whole` does.
template <class T, class D>
WEFT_NOINLINE Any<T, D> scatter_along(const Route& route, const Any<T, D>& table, const Layout& whole,
                                      const Places<D>& index, const Any<T, D>& block, bool adds) {
  const char* op = route.op;
  if (!usable(op, index, block) || !usable_or_absent(op, table)) return {};
  if constexpr (is_half<T> && !computes_halves<D>) {
    using X = Any<T, D>;
    return cast<T>(scatter_along(route, operand<X>(table), whole, index, operand<X>(block), adds));
  } else {
    Any<T, D> y = allocate<T>(op, table.valid() ? table : block, whole.extents, order_like(whole));
    if (!(table.valid() ? copy_elements(op, y, table) : fill_elements(op, y, 0))) return {};
    if (!raw_scatter(route, y, index, block, adds)) return {};
    record(op, y, {table, block}, {index}, [route, adds, extents = block.shape()](auto& pass) {
      const auto places = saved_as<std::int64_t>(pass, 0);
      const auto g = pass.gradient();
      if (pass.wants(1)) pass.give(1, gather_along(route, g, places, extents));
      if (!pass.wants(0)) return;
      if (adds) return pass.give(0, g);
      pass.give(0, scatter_along(route, g, layout_of(g), places, filled<T>(route.op, g, extents, 0), false));
    });
    return y;
  }
}

// The backward pass of a read at `places` from a table that lies as `whole` does.
template <class T, class D>
void give_scattered(const Pass<T, D>& pass, const Route& route, const Layout& whole, const Places<D>& places) {
  // Adding into the gradient so far keeps many small reads of one large table cheap.
  Any<T, D> total = pass.recorded() || !is_computed<T, D> ? absent<T, D>() : pass.take_given(0);
  if (handle_of(total).is_absent()) {
    pass.give(0, scatter_along(route, total, whole, places, pass.gradient(), true));
  } else {
    pass.give(0, raw_scatter(route, total, places, pass.gradient(), true) ? std::move(total) : Any<T, D>());
  }
}

// A block with `extents`, to which `index` broadcasts. Without `skips`, only the gradient skips an index.
template <class T, class D>
WEFT_NOINLINE Any<T, D> gather_along(const Route& route, const Any<T, D>& table, const Places<D>& index,
                                     const Extents& extents, bool skips) {
  if (!usable(route.op, table, index)) return {};
  Any<T, D> y = allocate<T>(route.op, table, extents, order_like(layout_of(table)));
  if (!y.valid()) return {};
  kernels::Lookup lookup = plan_lookup(route, layout_of(y), layout_of(table), *node_of(index));
  if (!skips) lookup.skipped = -1;
  if (!launch(y, route.op, kernels::Gather<T>{data_of(y), data_of(table), lookup})) return {};
  record(route.op, y, {table}, {index}, [route, whole = layout_of(table)](auto& pass) {
    give_scattered(pass, route, whole, saved_as<std::int64_t>(pass, 0));
  });
  return y;
}

// All of `list`, row-major, along `axis` of a tensor of `rank` axes.
template <class D>
Places<D> laid_along(const char* op, const Places<D>& list, int axis, int rank) {
  return reshaped(op, list, replaced(repeated(rank, 1), axis, list.numel()));
}

// The slices of `x` at the places in `list`.
template <class T, class D>
Any<T, D> take_slices(const Route& route, const Any<T, D>& x, const Places<D>& list) {
  if (!usable(route.op, x, list)) return {};
  const Extents extents = replaced(x.shape(), route.axis, list.numel());
  return gather_along(route, x, laid_along(route.op, list, route.axis, x.rank()), extents, false);
}

// Fills `to` with the elements of `from` that start at `offset` and lie `strides` apart, which may be negative.
template <class T, class D>
WEFT_NOINLINE bool copy_by_strides(const char* op, const Any<T, D>& to, const Any<T, D>& from, Index offset,
                                   const Extents& strides) {
  if (!to.valid() || to.numel() == 0) return to.valid();
  const kernels::Walk<2> walk = plan_copy(layout_of(to), {to.shape(), strides});
  return launch(to, op, kernels::Copy<T, T>{data_of(to), data_of(from) + offset, {}, walk});
}

// `count` slices of `x` from `first` on, where `border` says what lies outside the axis. Those before the axis, in it
// and after it are each evenly spaced, so only the gradient needs a list of their places.
template <class T, class D>
WEFT_NOINLINE Any<T, D> take_folded(const char* op, const Any<T, D>& x, int axis, Index first, Index count,
                                    kernels::Border border) {
  if (!usable(op, x)) return {};
  const kernels::FoldedPlaces<std::int64_t> places{nullptr, count, first, x.shape()[axis], border};
  Any<T, D> y = allocate<T>(op, x, replaced(x.shape(), axis, count), order_like(layout_of(x)));
  const Index stride = x.strides()[axis];
  Index begin = 0;
  for (const Index bound : {-first, places.extent - first, count}) {
    const Index end = smaller(bound, count);
    if (end <= begin) continue;
    const Index step = end - begin > 1 ? places.at(begin + 1) - places.at(begin) : 0;
    if (!copy_by_strides(op, raw_window(op, y, {axis, begin, end - begin}), x, places.at(begin) * stride,
                         replaced(x.strides(), axis, step * stride)))
      return {};
    begin = end;
  }
  record(op, y, {x}, {}, [op, axis, first, count, border, whole = layout_of(x)](auto& pass) {
    const Places<D> list = allocate<std::int64_t>(op, pass.gradient(), count);
    const kernels::FoldedPlaces<std::int64_t> kernel{data_of(list), count, first, whole.extents[axis], border};
    if (!launch(list, op, kernel)) return pass.give(0, Any<T, D>());
    give_scattered(pass, {op, axis}, whole, laid_along(op, list, axis, whole.rank()));
  });
  return y;
}

// As in PyTorch, a tensor of rank 0 is indexed as one of a single element.
constexpr Extents at_least_one_axis(const Extents& extents) { return extents.empty() ? Extents(1) : extents; }

constexpr int indexed_axis(const Extents& x, Index axis) { return wrap_axis(axis, larger(x.size(), 1)); }

// `x` under `extents`, with no new variable where it has them already.
template <class T, class D>
Any<T, D> with_shape(const char* op, const Any<T, D>& x, const Extents& extents) {
  return !x.valid() || x.shape() == extents ? x : reshaped(op, x, extents);
}

template <class T, class D>
Any<T, D> with_an_axis(const char* op, const Any<T, D>& x) {
  return with_shape(op, x, at_least_one_axis(x.shape()));
}

// One element of `x` for each of `index`, which fits it.
template <class T, class D>
Any<T, D> take_elements(const Route& route, const Any<T, D>& x, const Places<D>& index) {
  const Any<T, D> y = gather_along(route, with_an_axis(route.op, x), index, at_least_one_axis(index.shape()));
  return with_shape(route.op, y, index.shape());
}

}}  // namespace weft::detail::WEFT_CONFIG
