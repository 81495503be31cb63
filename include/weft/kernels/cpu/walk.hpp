// Visits part of a Walk, one run along its last axis at a time.
#pragma once

#include "weft/kernels/cpu/isa.hpp"
#include "weft/kernels/walk.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// Calls `body(offsets, length)` for the runs that make up positions [begin, end), with each operand's offset.
template <int Operands, class Body>
WEFT_INLINE void for_each_run(const Walk<Operands>& walk, Index begin, Index end, Body body) {
  const int last = walk.extents.size() - 1;
  Index place[max_rank] = {};
  Index offsets[Operands] = {};
  for (Index axis = last, rest = begin; rest > 0; --axis) {
    place[axis] = rest % walk.extents[axis];
    rest /= walk.extents[axis];
    for (int i = 0; i < Operands; ++i) offsets[i] += place[axis] * walk.strides[i][axis];
  }
  while (true) {
    const Index length = smaller(walk.extents[last] - place[last], end - begin);
    body(static_cast<const Index*>(offsets), length);
    if ((begin += length) >= end) return;
    for (int axis = last;; --axis) {
      const bool wraps = axis == last || place[axis] + 1 == walk.extents[axis];
      const Index move = wraps ? -place[axis] : 1;
      place[axis] += move;
      for (int i = 0; i < Operands; ++i) offsets[i] += move * walk.strides[i][axis];
      if (!wraps) break;
    }
  }
}

}}  // namespace weft::detail::kernels::WEFT_ISA
