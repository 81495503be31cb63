// A walk over the same positions of several strided operands.
#pragma once

#include "weft/kernels/context.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

// It has at least one axis, and the last is the fastest.
template <int Operands>
struct Walk {
  Extents extents;
  Extents strides[Operands];

  // Makes the walk from extents and strides that are still a tensor's, for an output that lies in `order`.
  constexpr void simplify(const Extents& order) {
    coalesce(order, extents, strides, Operands);
    // Each run has a cost of its own, so for a few colour channels it is quicker to stride along the pixels.
    const int last = extents.size() - 1;
    if (last == 0 || extents[last] > 4 || extents[last - 1] < 32) return;
    const auto swap = [&](Extents& list) { list = inserted(without(list, last), last - 1, list[last]); };
    swap(extents);
    for (Extents& each : strides) swap(each);
  }

  constexpr Index count(int operand) const { return distinct_count(extents, strides[operand]); }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
