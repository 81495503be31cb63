// A walk over the same positions of several strided operands.
#pragma once

#include "weft/kernels/context.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

// It has at least one axis, and the last is the fastest.
template <int Operands>
struct Walk {
  Extents extents;
  Extents strides[detail::as_size(Operands)];

  // Makes the walk from extents and strides that are still a tensor's, for an output that lies in `order`.
  constexpr void simplify(const Extents& order) { coalesce(order, extents, strides, Operands); }

  // From one run along the last axis to the next.
  constexpr Index row_stride(int operand) const {
    return extents.size() > 1 ? strides[operand][extents.size() - 2] : 0;
  }

  constexpr Index count(int operand) const { return distinct_count(extents, strides[operand]); }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
