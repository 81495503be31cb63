// The loops that the norms over rows and over channels share.
#pragma once

#include "weft/kernels/cpu/fusion.hpp"
#include "weft/kernels/cpu/math/basic.hpp"
#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/cpu/scratch.hpp"
#include "weft/kernels/cpu/simd.hpp"
#include "weft/kernels/normalization.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA { namespace norm {

template <int Rows>
struct Strip {};

// Calls `body(row, Strip<Rows>)` while that many rows of [begin, end) are left, and then with single rows.
// The rows of a strip share their loads of coefficients, and hide each other's latency.
template <int Rows, class Body>
WEFT_INLINE void for_each_strip(Index begin, Index end, Body body) {
  for (; begin + Rows <= end; begin += Rows) body(begin, Strip<Rows>{});
  for (; begin < end; ++begin) body(begin, Strip<1>{});
}

// The sum of `term(0)` to `term(count - 1)`, in two levels, since one long running sum loses digits.
template <class V, class Term>
WEFT_INLINE V sum_in_order(Index count, Term term) {
  constexpr Index run = 256;
  V total(0);
  for (Index first = 0; first < count; first += run) {
    V part(0);
    for (Index i = first; i < smaller(count, first + run); ++i) part += term(i);
    total += part;
  }
  return total;
}

template <class T, class Count>
WEFT_INLINE Pack<T> load_or(const T* from, Index at, Count count, T absent) {
  return from == nullptr ? Pack<T>(absent) : load(from + at, count);
}

// Scalar arithmetic that the compiler may not contract.
template <class T>
using Scalar = Pack<T, 1>;

// Rounding can leave a variance just below 0. A NaN stays.
template <class T, int N>
WEFT_INLINE Pack<T, N> inverse_deviations(Pack<T, N> variance, T eps) {
  return T(1) / sqrt(where(variance < T(0), Pack<T, N>(0), variance) + eps);
}

template <class T>
WEFT_INLINE T inverse_deviation(Scalar<T> variance, T eps) {
  return inverse_deviations(variance, eps)[0];
}

// Rows of scratch memory are whole cache lines, so they need no partial vectors and tasks share no line.
template <class T>
WEFT_INLINE constexpr Index padded(Index width) {
  return round_up(width, vector_bytes == 0 ? 1 : 64 / sizeof(T));
}

// Sums `count` pairs of padded rows: the first of each into the weight's gradient, the second into the bias's.
template <class T>
void join_partials(T* weight_gradient, T* bias_gradient, Index width, const T* partials, Index count) {
  const Index pitch = padded<T>(width);
  for (int side = 0; side < 2; ++side) {
    T* const target = side == 0 ? weight_gradient : bias_gradient;
    for (Index at = 0; at < width && target != nullptr; at += lanes<T>) {
      const auto term = [&](Index i) { return Pack<T>::load(partials + (2 * i + side) * pitch + at); };
      sum_in_order<Pack<T>>(count, term).store(target + at, smaller<Index>(lanes<T>, width - at));
    }
  }
}

}}}  // namespace weft::detail::kernels::WEFT_ISA::norm
