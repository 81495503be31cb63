// Where a tensor's elements lie in memory.
#pragma once

#include "weft/core/extents.hpp"

namespace weft::detail { inline namespace WEFT_RELEASE {

// Strides count elements and are never negative. An axis that is broadcast has stride 0.
struct Layout {
  Extents extents;
  Extents strides;

  WEFT_INLINE constexpr int rank() const { return extents.size(); }
  WEFT_INLINE constexpr Index count() const { return product(extents); }

  // The offset of the element that is `position`th in row-major order.
  WEFT_INLINE constexpr Index offset_of(Index position) const {
    Index offset = 0;
    for (int axis = rank() - 1; axis > 0; --axis) {
      offset += position % extents[axis] * strides[axis];
      position /= extents[axis];
    }
    return rank() == 0 ? 0 : offset + position * strides[0];
  }
};

// An order lists the axes from the slowest in memory to the fastest.
constexpr Extents row_major_order(int rank) {
  Extents order;
  for (int axis = 0; axis < rank; ++axis) order.push_back(axis);
  return order;
}

// [N, C, ...] with C fastest. The rank is at least 2.
constexpr Extents channels_last_order(int rank, int channel_axis = 1) {
  return joined(without(row_major_order(rank), channel_axis), channel_axis);
}

// The order of `layout`'s own axes. Those of extent 1 or stride 0 say nothing, and keep their places.
constexpr Extents memory_order(const Layout& layout) {
  Extents order = row_major_order(layout.rank());
  const auto counts = [&](int at) { return layout.extents[order[at]] > 1 && layout.strides[order[at]] != 0; };
  for (int i = 0; i < layout.rank(); ++i) {
    for (int j = i + 1; j < layout.rank() && counts(i); ++j) {
      if (!counts(j) || layout.strides[order[j]] <= layout.strides[order[i]]) continue;
      const Index slower = order[j];
      order[j] = order[i];
      order[i] = slower;
    }
  }
  return order;
}

// The strides with no gaps in `order` or, if that is empty, row-major.
constexpr Extents dense_strides(const Extents& extents, const Extents& order = {}) {
  Extents strides = extents;
  Index stride = 1;
  for (int at = extents.size() - 1; at >= 0; --at) {
    const Index axis = order.empty() ? at : order[at];
    strides[axis] = stride;
    stride *= larger<Index>(extents[axis], 1);
  }
  return strides;
}

// Whether the elements have no gaps and lie in `order` or, if that is empty, row-major.
constexpr bool is_dense(const Layout& layout, const Extents& order) {
  Index stride = 1;
  for (int at = layout.rank() - 1; at >= 0; --at) {
    const Index axis = order.empty() ? at : order[at];
    const Index extent = layout.extents[axis];
    if (extent != 1 && layout.strides[axis] != stride) return layout.count() == 0;
    stride *= extent;
  }
  return true;
}

constexpr bool is_row_major(const Layout& layout) { return is_dense(layout, {}); }

// Whether the elements have no gaps, in any order.
constexpr bool is_dense(const Layout& layout) { return is_row_major(layout) || is_dense(layout, memory_order(layout)); }

// Whether two layouts put every element at the same offset.
constexpr bool same_places(const Layout& a, const Layout& b) {
  if (a.extents != b.extents) return false;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.extents[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

// The number of elements from the first to the last, gaps included.
constexpr Index span_of(const Layout& layout) {
  Index last = 0;
  for (int axis = 0; axis < layout.rank(); ++axis) last += (layout.extents[axis] - 1) * layout.strides[axis];
  return layout.count() == 0 ? 0 : last + 1;
}

// The strides that make `layout` read as if it had `extents`, to which it must broadcast.
constexpr Extents broadcast_strides(const Layout& layout, const Extents& extents) {
  Extents strides = extents;
  for (int axis = 0; axis < extents.size(); ++axis) {
    const int own = axis - (extents.size() - layout.rank());
    strides[axis] = own >= 0 && layout.extents[own] != 1 ? layout.strides[own] : 0;
  }
  return strides;
}

// Rewrites a walk over `extents` by `count` operands with as few axes as possible, slowest first in `order`.
// At least one axis remains.
constexpr void coalesce(const Extents& order, Extents& extents, Extents* strides, int count) {
  Extents merged;
  Extents kept;  // for each merged axis, its fastest member
  for (const Index axis : order) {
    if (extents[axis] == 1) continue;
    bool joins = !kept.empty();
    for (int i = 0; i < count && joins; ++i) joins = strides[i][kept.back()] == strides[i][axis] * extents[axis];
    if (joins) {
      merged[merged.size() - 1] *= extents[axis];
      kept[kept.size() - 1] = axis;
    } else {
      merged.push_back(extents[axis]);
      kept.push_back(axis);
    }
  }
  for (int i = 0; i < count; ++i) {
    Extents own;
    for (const Index axis : kept) own.push_back(strides[i][axis]);
    strides[i] = kept.empty() ? Extents(1) : own;
  }
  extents = kept.empty() ? Extents(1) : merged;
}

}}  // namespace weft::detail::WEFT_RELEASE
