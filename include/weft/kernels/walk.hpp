// A walk over the same positions of several strided operands.
#pragma once

#include "weft/kernels/context.hpp"

namespace weft::detail::kernels::inline WEFT_RELEASE {

// It has at least one axis, and the last is the fastest. `coalesce` makes one.
template <int Operands>
struct Walk {
  Extents extents;
  Extents strides[Operands];
};

}  // namespace weft::detail::kernels::inline WEFT_RELEASE
