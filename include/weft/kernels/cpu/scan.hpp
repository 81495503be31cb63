// The bodies of kernels/scan.hpp.
#pragma once

#include "weft/kernels/cpu/scratch.hpp"
#include "weft/kernels/cpu/simd.hpp"
#include "weft/kernels/scan.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

template <class T>
void run(const Scan<T>& kernel, Context& context) {
  using V = Pack<T, 1>;
  const Index inner = kernel.inner, step = kernel.is_reversed ? -inner : inner;
  const Team team = team_for(context, Gate::scan, kernel.outer * kernel.length * inner);
  for_each_range(context, team, Cap::scan_rows, kernel.outer, inner == 1 ? 4 : 1, [&](Index begin, Index end, int) {
    const T start = kernel.terms != nullptr ? 0 : 1;
    // Four lines at once hide each product's latency.
    for (const Scan<T> own = kernel; !freestanding && inner == 1 && begin + 4 <= end; begin += 4) {
      V y[] = {start, start, start, start};
      for (Index i = 0, first = begin * own.length + (own.is_reversed ? own.length - 1 : 0); i < own.length;
           ++i, first += step) {
        WEFT_UNROLL
        for (int line = 0; line < 4; ++line) {
          const Index at = first + line * own.length;
          y[line] =
              own.terms != nullptr ? fma(y[line], V(own.factors[at]), V(own.terms[at])) : y[line] * own.factors[at];
          own.y[at] = y[line][0];
        }
      }
    }
    for (Index line = begin; line < end; ++line) {
      Index at = (line * kernel.length + (kernel.is_reversed ? kernel.length - 1 : 0)) * inner;
      V y = start;
      for (Index i = 0; inner == 1 && i < kernel.length; ++i, at += step) {
        y = kernel.terms != nullptr ? fma(y, V(kernel.factors[at]), V(kernel.terms[at])) : y * kernel.factors[at];
        kernel.y[at] = y[0];
      }
      for (Index i = 0; inner > 1 && i < kernel.length; ++i, at += step) {
        for_each_vector<T>(inner, [&](Index j, auto count) WEFT_INLINE_LAMBDA {
          const Pack<T> before = i > 0 ? load(kernel.y + at - step + j, count) : Pack<T>(start),
                        factor = load(kernel.factors + at + j, count);
          store(kernel.y + at + j,
                kernel.terms != nullptr ? fma(before, factor, load(kernel.terms + at + j, count)) : before * factor,
                count);
        });
      }
    }
  });
}

template <class T>
WEFT_INLINE bool is_no_number(T value) {
  return (Pack<T, 1>(value) != Pack<T, 1>(value)).raw;
}

template <class T>
void run(const SearchSorted<T>& kernel, Context& context) {
  const Team team = team_for(context, Gate::scan, kernel.rows * kernel.count);
  for_each_range(context, team, Cap::scan_rows, kernel.rows * kernel.count, 1, [&](Index begin, Index end, int) {
    // Several searches go in step, and none branches on a value.
    constexpr Index together = freestanding ? 1 : 8;
    const bool passes_equals = kernel.passes_equals;
    for (Index at = begin, count = 0; at < end; at += count) {
      const Index row = at / kernel.count;
      count = smaller(together, smaller(end, (row + 1) * kernel.count) - at);
      const T* const sorted = kernel.sorted + row * kernel.length;
      T values[together];
      Index firsts[together]{};
      for (Index i = 0; i < together; ++i) values[i] = kernel.values[at + smaller(i, count - 1)];
      for (Index left = kernel.length; left > 0; left /= 2) {
        WEFT_UNROLL
        for (Index i = 0; i < together; ++i) {
          const T middle = sorted[firsts[i] + left / 2];
          firsts[i] += (left - left / 2) & -Index{passes_equals ? middle <= values[i] : middle < values[i]};
        }
      }
      for (Index i = 0; i < count; ++i) kernel.places[at + i] = is_no_number(values[i]) ? kernel.length : firsts[i];
    }
  });
}

// Each round keeps the side of a pivot that has the wanted rank. The pivot's place is scrambled, so no usual order is
// slow.
template <class T>
T select_rank(const T* from, Index count, Index rank, T* room) {
  for (std::uint32_t state = 1;; from = room) {
    state = state * 1664525U + 1013904223U;
    const T pivot = from[static_cast<Index>(state >> 1U) % count];
    Index below = 0, above = 0;
    for (Index i = 0; i < count; ++i) below += from[i] < pivot ? 1 : 0, above += from[i] > pivot ? 1 : 0;
    if (rank >= below && rank < count - above) return pivot;
    const bool goes_low = rank < below;
    rank -= goes_low ? 0 : count - above;
    Index kept = 0;
    for (Index i = 0; i < count; ++i) {
      const T value = from[i];
      room[kept] = value;
      kept += (goes_low ? value < pivot : value > pivot) ? 1 : 0;
    }
    count = kept;
  }
}

template <class T>
void run(const FindMedian<T>& kernel, Context& context) {
  Team team = team_for(context, Gate::scan, kernel.rows * kernel.length);
  team.workers = static_cast<int>(smaller<Index>(team.workers, larger<Index>(kernel.rows, 1)));
  const Scratch<T> room(context, kernel.length, team.workers);
  if (!room) return;
  for_each_range(context, team, Cap::scan_rows, kernel.rows, 1, [&](Index begin, Index end, int worker) {
    for (Index row = begin; row < end; ++row) {
      const T* const x = kernel.x + row * kernel.length;
      Index place = 0;
      while (place < kernel.length && !is_no_number(x[place])) ++place;
      if (place == kernel.length) {
        const T median = select_rank(x, kernel.length, (kernel.length - 1) / 2, room.data(worker));
        for (place = 0; x[place] != median;) ++place;
      }
      kernel.places[row] = place;
    }
  });
}

}}  // namespace weft::detail::kernels::WEFT_ISA
