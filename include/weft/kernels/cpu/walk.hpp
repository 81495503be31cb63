// Visits part of a Walk, one run along its last axis at a time.
#pragma once

#include "weft/kernels/cpu/isa.hpp"
#include "weft/kernels/walk.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// Calls `body(offsets, rows, length)` for the runs that make up positions [begin, end), with each operand's offset.
// Where it `Joins`, whole runs that follow each other come as the rows of one call, since short ones cost most.
template <bool Joins = !freestanding, int Operands, class Body>
WEFT_INLINE void for_each_panel(const Walk<Operands>& walk, Index begin, Index end, Body body) {
  const int last = walk.extents.size() - 1;
  Index place[max_rank] = {};
  Index offsets[as_size(Operands)] = {};
  for (Index axis = last, rest = begin; rest > 0; --axis) {
    place[axis] = rest % walk.extents[axis];
    rest /= walk.extents[axis];
    for (int i = 0; i < Operands; ++i) offsets[i] += place[axis] * walk.strides[i][axis];
  }
  const auto move = [&](int axis, Index by) WEFT_INLINE_LAMBDA {
    place[axis] += by;
    for (int i = 0; i < Operands; ++i) offsets[i] += by * walk.strides[i][axis];
  };
  while (true) {
    const Index length = smaller(walk.extents[last] - place[last], end - begin);
    Index rows = 1;
    if (Joins && last > 0 && place[last] == 0) {
      rows = walk.extents[last - 1] - place[last - 1];
      if (rows * length > end - begin) rows = (end - begin) / length;
    }
    body(static_cast<const Index*>(offsets), rows, length);
    if ((begin += rows * length) >= end) return;
    if (rows > 1) move(last - 1, rows - 1);
    for (int axis = last;; --axis) {
      const bool wraps = axis == last || place[axis] + 1 == walk.extents[axis];
      move(axis, wraps ? -place[axis] : 1);
      if (!wraps) break;
    }
  }
}

// Calls `body(offsets, length)` for each run by itself.
template <int Operands, class Body>
WEFT_INLINE void for_each_run(const Walk<Operands>& walk, Index begin, Index end, Body body) {
  for_each_panel<false>(walk, begin, end, [&](const Index* offsets, Index /*rows*/, Index length) WEFT_INLINE_LAMBDA {
    body(offsets, length);
  });
}

}}  // namespace weft::detail::kernels::WEFT_ISA
