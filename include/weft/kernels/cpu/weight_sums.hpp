// What both ways to a convolution's weight gradient share.
#pragma once

#include "weft/kernels/cpu/patches.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// Adds each column of `from`, whose rows are contiguous, to `to`, or writes it there.
template <class T>
WEFT_NOINLINE void sum_columns(Matrix<T> from, Index rows, Index columns, T* to, bool accumulate) {
  for_each_vector<T>(columns, [=](Index j, auto count) {
    Pack<T> sums[4] = {T{0}, T{0}, T{0}, T{0}};
    Index i = 0;
    for (; i + 4 <= rows; i += 4) {
      WEFT_UNROLL
      for (int k = 0; k < 4; ++k) sums[k] += load(from.data + (i + k) * from.row + j, count);
    }
    for (; i < rows; ++i) sums[0] += load(from.data + i * from.row + j, count);
    const Pack<T> sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    store(to + j, accumulate ? sum + load(to + j, count) : sum, count);
  });
}

// A power of two, so that the parts share out evenly. Each is long enough to pay for its join.
WEFT_INLINE Index weight_gradient_parts(const Boxes& boxes, Index weights) {
  constexpr Index most_parts = 32;
  constexpr Index least_positions = 512;
  constexpr Index most_elements = freestanding ? 0 : 512 * 1024;
  const Index limit = smaller(smaller(most_parts, most_elements / weights),
                              smaller(boxes.count(), boxes.positions.volume() / least_positions));
  Index parts = 1;
  while (2 * parts <= limit) parts *= 2;
  return parts;
}

// The boxes of one part.
WEFT_INLINE Range boxes_of_part(const Boxes& boxes, Index parts, Index part) {
  const Index longer = boxes.count() % parts;
  return {boxes.count() / parts * part + smaller(part, longer), boxes.count() / parts + (part < longer ? 1 : 0)};
}

// Transposes sums, [rows, columns], into weights, a few columns at a time so that few lines are written at once.
template <class T>
void write_weights(const T* sums, Index pitch, Index rows, Index columns, T* weights, Index patch) {
  for (Index j = 0; j < columns && rows > 0; j += 16) {
    copy_matrix<T>({sums + j, 1, pitch}, smaller<Index>(16, columns - j), rows, weights + j * patch, patch);
  }
}

}}  // namespace weft::detail::kernels::WEFT_ISA
