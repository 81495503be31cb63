#pragma once

#include "weft/kernels/copy.hpp"
#include "weft/kernels/cpu/matrix.hpp"
#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/cpu/walk.hpp"
#include "weft/kernels/cpu/widening.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

template <class To, class From>
WEFT_INLINE void copy_run(To* __restrict to, Index to_step, const From* __restrict from, Index from_step,
                          Index length) {
  Index at = 0;
  if constexpr (std::is_same_v<To, From> && lanes<To> != 1) {
    if (to_step == 1 && (from_step == 0 || from_step == 1)) {
      const Pack<To> first(*from);
      for (; at + lanes<To> <= length; at += lanes<To>) {
        (from_step == 0 ? first : Pack<To>::load(from + at)).store(to + at);
      }
      if constexpr (vector_bytes == 64) {  // a mask makes a long tail as cheap as one vector
        const Index rest = length - at;
        if (rest >= 4) return (from_step == 0 ? first : Pack<To>::load(from + at, rest)).store(to + at, rest);
      }
    }
  } else if constexpr (requires { convert_run(to, from, length); }) {
    if (to_step == 1 && from_step == 1) return convert_run(to, from, length);
  } else if constexpr (vector_bytes > 0) {
    constexpr Index block = 16;  // a loop of known length vectorizes at -O2
    for (; to_step == 1 && from_step == 1 && at + block <= length; at += block) {
      for (Index i = 0; i < block; ++i) to[at + i] = convert<To>(from[at + i]);
    }
  }
  for (; at < length; ++at) to[at * to_step] = convert<To>(from[at * from_step]);
}

// A copy whose source is contiguous along `across` and whose target is contiguous along the last axis, as between
// row-major and channels-last. It goes in tiles that both sides read or write in whole cache lines.
template <class T>
void copy_in_tiles(const Copy<T, T>& kernel, int across, Team team, Context& context) {
  constexpr Index side = 64;
  const Walk<2>& walk = kernel.walk;
  const int last = walk.extents.size() - 1;
  Extents tiles = walk.extents;
  tiles[across] = divide_up(tiles[across], side);
  tiles[last] = divide_up(tiles[last], side);
  for_each_range(context, team, Cap::elementwise_elements, product(tiles), 1, [&](Index begin, Index end, int) {
    for (Index tile = begin; tile < end; ++tile) {
      T* to = kernel.to;
      const T* from = kernel.from;
      Index left[max_rank];
      for (Index axis = last, rest = tile; axis >= 0; rest /= tiles[axis--]) {
        const Index place = rest % tiles[axis] * (axis == last || axis == across ? side : 1);
        to += place * walk.strides[0][axis];
        from += place * walk.strides[1][axis];
        left[axis] = smaller(side, walk.extents[axis] - place);
      }
      copy_matrix<T>({from, 1, walk.strides[1][last]}, left[across], left[last], to, walk.strides[0][across]);
    }
  });
}

template <class To, class From>
void run(const Copy<To, From>& kernel, Context& context) {
  const Index count = product(kernel.walk.extents);
  const From* from = kernel.from != nullptr ? kernel.from : &kernel.value;
  const Index to_step = kernel.walk.strides[0].back();
  const Index from_step = kernel.walk.strides[1].back();
  const Team team = team_for(context, Gate::elementwise, from_step > 1 ? 4 * count : count);
  if constexpr (std::is_same_v<To, From> && lanes<To> != 1 && !freestanding) {
    const Extents& extents = kernel.walk.extents;
    for (int axis = 0; to_step == 1 && from_step > 1 && axis < extents.size(); ++axis) {
      if (kernel.walk.strides[1][axis] != 1 || smaller(extents[axis], extents.back()) < 8) continue;
      return copy_in_tiles(kernel, axis, team, context);
    }
  }
  for_each_range(context, team, Cap::elementwise_elements, count, 64, [&](Index begin, Index end, int) {
    for_each_run(kernel.walk, begin, end, [&](const Index* offsets, Index length) {
      copy_run(kernel.to + offsets[0], to_step, from + offsets[1], from_step, length);
    });
  });
}

}}  // namespace weft::detail::kernels::WEFT_ISA
