#pragma once

#include "weft/kernels/copy.hpp"
#include "weft/kernels/cpu/matrix.hpp"
#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/cpu/walk.hpp"
#include "weft/kernels/cpu/widening.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// The lanes `First`, `First + Step` and so on of two vectors.
template <int First, int Step, class T, int... Lane>
WEFT_INLINE Pack<T> spaced_lanes(Pack<T> low, Pack<T> high, std::integer_sequence<int, Lane...> /*all*/) {
  return Pack<T>::from(WEFT_SHUFFLE(low.raw, high.raw, (First + Step * Lane)...));
}

template <class To, class From>
WEFT_INLINE void copy_run(To* WEFT_RESTRICT to, Index to_step, const From* WEFT_RESTRICT from, Index from_step,
                          Index length) {
  Index at = 0;
  if constexpr (std::is_same_v<To, From> && lanes<To> != 1) {
    if (!freestanding && to_step == 1 && from_step == 1 && length >= 4096) {
      return static_cast<void>(WEFT_LIBC(memcpy)(to, from, static_cast<std::size_t>(length) * sizeof(To)));
    } else if (to_step == 1 && (from_step == 0 || from_step == 1)) {
      const Pack<To> first(*from);
      for (; at + lanes<To> <= length; at += lanes<To>) {
        (from_step == 0 ? first : Pack<To>::load(from + at)).store(to + at);
      }
      if constexpr (vector_bytes == 64) {  // a mask makes a long tail as cheap as one vector
        const Index rest = length - at;
        if (rest >= 4) return (from_step == 0 ? first : Pack<To>::load(from + at, rest)).store(to + at, rest);
      }
    } else if (to_step == 1 && !freestanding) {
      constexpr std::make_integer_sequence<int, lanes<To>> all;
      for (; from_step == -1 && at + lanes<To> <= length; at += lanes<To>)
        spaced_lanes<lanes<To> - 1, -1, To>(Pack<To>::load(from - at - lanes<To> + 1), 0, all).store(to + at);
      for (; from_step == 2 && at + lanes<To> < length; at += lanes<To>)
        spaced_lanes<0, 2>(Pack<To>::load(from + 2 * at), Pack<To>::load(from + 2 * at + lanes<To>), all)
            .store(to + at);
    }
  } else if constexpr (std::is_same_v<From, bool> && is_real<To> && vector_bytes > 0) {
    return copy_run(to, to_step, reinterpret_cast<const std::uint8_t*>(from), from_step, length);  // bytes vectorize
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

// Rows whose starts are `row` apart, and whose elements are `step` apart.
template <class T>
struct Rows {
  T* data;
  Index row, step;
};

template <int Length, class To, class From>
WEFT_INLINE void copy_short_rows(Rows<To> to, Rows<const From> from, Index rows) {
  for (; rows > 0; --rows, to.data += to.row, from.data += from.row) {
    WEFT_UNROLL
    for (int i = 0; i < Length; ++i) to.data[i * to.step] = convert<To>(from.data[i * from.step]);
  }
}

template <class To, class From>
WEFT_NOINLINE void copy_rows(Rows<To> to, Rows<const From> from, Index rows, Index length) {
  switch (length) {
    case 1: return copy_run(to.data, to.row, from.data, from.row, rows);
    case 2: return copy_short_rows<2>(to, from, rows);
    case 3: return copy_short_rows<3>(to, from, rows);
    case 4: return copy_short_rows<4>(to, from, rows);
    default:
      for (Index i = 0; i < rows; ++i)
        copy_run(to.data + i * to.row, to.step, from.data + i * from.row, from.step, length);
  }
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
WEFT_NOINLINE void copy_any_layout(const Copy<To, From>& kernel, Context& context) {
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
    for_each_panel(kernel.walk, begin, end, [&](const Index* offsets, Index rows, Index length) {
      if (freestanding || rows == 1)
        return copy_run(kernel.to + offsets[0], to_step, from + offsets[1], from_step, length);
      copy_rows<To, From>({kernel.to + offsets[0], kernel.walk.row_stride(0), to_step},
                          {from + offsets[1], kernel.walk.row_stride(1), from_step}, rows, length);
    });
  });
}

template <class To, class From>
WEFT_INLINE void run(const Copy<To, From>& kernel, Context& context) {
  if constexpr (std::is_same_v<To, From> && lanes<To> != 1 && !freestanding) {
    const Walk<2>& walk = kernel.walk;  // a few numbers, such as a filter's state, cannot afford the general way
    if (kernel.from != nullptr && walk.extents.size() == 1 && walk.extents[0] <= 64 && walk.strides[0][0] == 1 &&
        walk.strides[1][0] == 1) {
      return for_each_vector<To>(walk.extents[0],
                                 [to = kernel.to, from = kernel.from](Index at, auto count)
                                     WEFT_INLINE_LAMBDA { store(to + at, load(from + at, count), count); });
    }
  }
  copy_any_layout(kernel, context);
}

}}  // namespace weft::detail::kernels::WEFT_ISA
