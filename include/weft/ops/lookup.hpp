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
  int axis;
  bool slices = false;  // the index lies along the axis alone, and each entry stands for a whole slice
  Index skipped = -1;   // an index that reads 0 and writes nothing
  Gate gate = Gate::indexing;
  Cap cap = Cap::indexing_rows;
};

// `index` broadcasts to the block, which has the table's rank.
WEFT_NOINLINE inline kernels::Lookup plan_lookup(const Route& route, const Layout& block, const Layout& table,
                                                 const Node& index) {
  const Extents listed = broadcast_strides(index.layout, block.extents);
  const kernels::Walk<3> walk{block.extents, {block.strides, replaced(table.strides, route.axis, 0), listed}};
  kernels::Lookup lookup{elements_of<const std::int64_t>(index),
                         {index.layout.extents, {index.layout.strides}},
                         walk,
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
bool raw_scatter(const char* op, const Route& route, const Any<T, D>& table, const Places<D>& index,
                 const Any<T, D>& block, bool adds) {
  if (!table.valid() || !usable(op, index, block)) return false;
  const kernels::Lookup lookup = plan_lookup(route, layout_of(block), layout_of(table), *node_of(index));
  return launch(table, op, kernels::Scatter<T>{data_of(block), data_of(table), lookup, adds});
}

// As in PyTorch, a tensor of rank 0 is indexed as one of a single element.
constexpr Extents at_least_one_axis(const Extents& extents) { return extents.empty() ? Extents(1) : extents; }

// Reads a table at an index.
struct GatherOp {
  static constexpr const char* name = "gather";
  Route route;
  bool skips = true;  // otherwise only the gradient skips an index

  Verdict rule(const Extents& table, const Extents& index) const {
    return route.slices ? replaced(table, route.axis, product(index)) : at_least_one_axis(index);
  }

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& table, const Places<D>& index) const {
    Any<T, D> y = call.allocate<T>(table, order_like(layout_of(table)));
    if (!y.valid()) return {};
    kernels::Lookup lookup = plan_lookup(route, layout_of(y), layout_of(table), *node_of(index));
    if (!skips) lookup.skipped = -1;
    if (!launch(y, call.op, kernels::Gather<T>{data_of(y), data_of(table), lookup})) return {};
    return saving(call, y, {index});
  }

  void backward(auto& pass) const { give_scattered(pass, route, saved_as<std::int64_t>(pass, 0)); }
};

// A copy of a table with a block written or added at an index. An absent table is zeros that lie as `zeros` does.
struct ScatterOp {
  static constexpr const char* name = "scatter";
  static constexpr int required = 2;
  Route route;
  bool adds;
  Layout zeros{};

  template <class T, class D>
  Any<T, D> forward(Call& call, const Places<D>& index, const Any<T, D>& block, const Any<T, D>& table) const {
    const Layout& whole = table.valid() ? layout_of(table) : zeros;
    Any<T, D> y = allocate<T>(call.op, table.valid() ? table : block, whole.extents, order_like(whole));
    if (!(table.valid() ? copy_elements(call.op, y, table) : fill_elements(call.op, y, 0))) return {};
    if (!raw_scatter(call.op, route, y, index, block, adds)) return {};
    return saving(call, y, {index});
  }

  template <class T, class D>
  void backward(Pass<T, D>& pass) const {
    const char* op = pass.op();
    const auto places = saved_as<std::int64_t>(pass, 0);
    const auto g = pass.gradient();
    if (pass.wants(1)) pass.give(1, apply(op, GatherOp{route}, g, places));
    if (pass.wants(2)) pass.give(2, adds ? g : scatter_along(op, *this, places, filled<T>(op, g, pass.shape(1), 0), g));
  }
};

template <class T, class D>
WEFT_NOINLINE Any<T, D> scatter_along(const char* op, const ScatterOp& how, const Places<D>& index,
                                      const Any<T, D>& block, const Any<T, D>& table) {
  if constexpr (is_half<T> && !computes_halves<D>) {
    return cast<T>(scatter_along(op, how, index, operand<Any<T, D>>(block), operand<Any<T, D>>(table)));
  } else {
    return apply(op, how, index, block, table);
  }
}

// The backward pass of a read from operand 0 at `places`.
template <class T, class D>
void give_scattered(const Pass<T, D>& pass, const Route& route, const Places<D>& places) {
  // Adding into the gradient so far keeps many small reads of one large table cheap.
  Any<T, D> total = is_computed<T, D> ? pass.take_given(0) : absent<T, D>();
  if (handle_of(total).is_absent()) {
    pass.give(0, scatter_along(pass.op(), {route, true, pass.layout(0)}, places, pass.gradient(), total));
  } else {
    pass.give(0, raw_scatter(pass.op(), route, total, places, pass.gradient(), true) ? std::move(total) : Any<T, D>());
  }
}

// All of `list`, row-major, along `axis` of a tensor of `rank` axes.
auto laid_along(const char* op, const auto& list, int axis, int rank) {
  return reshaped(op, list, replaced(repeated(rank, 1), axis, product(shape_of(list))));
}

// The slices of `x` at the places in `list`.
template <class T, class D>
WEFT_NOINLINE Any<T, D> take_slices(const char* op, const Route& route, const Any<T, D>& x, const Places<D>& list) {
  if (!usable(op, x)) return {};
  return apply(op, GatherOp{route, false}, x, laid_along(op, list, route.axis, x.rank()));
}

// Fills `to` with the elements of `from` that start at `offset` and lie `strides` apart, which may be negative.
template <class T, class D>
WEFT_NOINLINE bool copy_by_strides(const char* op, const Any<T, D>& to, const Any<T, D>& from, Index offset,
                                   const Extents& strides) {
  if (!to.valid() || to.numel() == 0) return to.valid();
  const kernels::Walk<2> walk = plan_copy(layout_of(to), {shape_of(to), strides});
  return launch(to, op, kernels::Copy<T, T>{data_of(to), data_of(from) + offset, {}, walk});
}

// Moves an axis `before` places on and makes it longer by `growth`, where `border` says what lies outside it. The
// slices before the axis, in it and after it are each evenly spaced, so only the gradient needs a list of their places.
struct FoldOp {
  static constexpr const char* name = "fold";
  Index axis, before, growth;
  kernels::Border border;

  Verdict rule(const Extents& x) const { return replaced(x, static_cast<int>(axis), x[axis] + growth); }

  kernels::FoldedPlaces<std::int64_t> places(const Extents& x, std::int64_t* list = nullptr) const {
    const bool rolls = border == kernels::Border::circular && growth == 0 && x[axis] > 0;
    return {list, x[axis] + growth, -(rolls ? before % x[axis] : x[axis] > 0 ? before : 0), x[axis], border};
  }

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& x) const {
    const auto from = places(shape_of(x));
    const int at = static_cast<int>(axis);
    Any<T, D> y = call.allocate<T>(x, order_like(layout_of(x)));
    const Index stride = x.strides()[at];
    Index begin = 0;
    for (const Index bound : {-from.first, from.extent - from.first, from.count}) {
      const Index end = smaller(bound, from.count);
      if (end <= begin) continue;
      const Index step = end - begin > 1 ? from.at(begin + 1) - from.at(begin) : 0;
      const Any<T, D> part = raw_window(call.op, y, {at, begin, end - begin});
      if (!copy_by_strides(call.op, part, x, from.at(begin) * stride, replaced(x.strides(), at, step * stride)))
        return {};
      begin = end;
    }
    return y;
  }

  template <class T, class D>
  void backward(Pass<T, D>& pass) const {
    const Extents& x = pass.shape(0);
    const int at = static_cast<int>(axis);
    const char* op = pass.op();
    const Any<T, D> g = pass.gradient();
    if (border == kernels::Border::circular && growth == 0)
      return pass.give(0, apply(op, FoldOp{axis, places(x).first, 0, border}, g));
    const Places<D> list = allocate<std::int64_t>(op, g, x[at] + growth);
    if (!launch(list, op, places(x, data_of(list)))) return pass.give(0, Any<T, D>());
    const Places<D> laid = laid_along(op, list, at, x.size());
    if (freestanding || !is_real<T> || pass.recorded() || before < 0 || before > growth)
      return give_scattered(pass, {at, true}, laid);

    // Only the margins need their places.
    Any<T, D> total = allocate<T>(op, g, x, order_like(layout_of(g)));
    const auto add = [&](const Window& margin) {
      return raw_scatter(op, {at, true}, total, raw_window(op, laid, margin), raw_window(op, g, margin), true);
    };
    const bool holds = copy_elements(op, total, raw_window(op, g, {at, before, x[at]})) && add({at, 0, before}) &&
                       add({at, before + x[at], growth - before});
    pass.give(0, holds ? std::move(total) : Any<T, D>());
  }
};

constexpr int indexed_axis(const Extents& x, Index axis) { return wrap_axis(axis, larger(x.size(), 1)); }

// `x` under `extents`, with no new variable where it has them already.
template <class T, class D>
Any<T, D> with_shape(const char* op, const Any<T, D>& x, const Extents& extents) {
  return !x.valid() || shape_of(x) == extents ? x : reshaped(op, x, extents);
}

auto with_an_axis(const char* op, const auto& x) { return with_shape(op, x, at_least_one_axis(shape_of(x))); }

// One element of `x` for each of `index`, which fits it.
template <class T, class D>
WEFT_NOINLINE Any<T, D> take_elements(const char* op, int axis, const Any<T, D>& x, const Places<D>& index) {
  return with_shape(op, apply(op, GatherOp{{axis}}, with_an_axis(op, x), index), shape_of(index));
}

}}  // namespace weft::detail::WEFT_CONFIG
