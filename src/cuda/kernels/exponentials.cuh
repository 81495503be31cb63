// The sum of the exponentials of a line, for softmax and cross-entropy.
#pragma once

#include "cuda/kernels/vector.cuh"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

// e^x for a result that is kept as T. Two bytes are read in the time of about twenty instructions, so the 16-bit
// floats take the hardware's approximation, whose error they cannot hold.
template <class T>
WEFT_DEVICE Wide<T> exponential(Wide<T> x) {
  if constexpr (is_half<T>) {
    return __expf(x);
  } else {
    return ::exp(x);
  }
}

template <class W>
struct Exponentials {
  W peak;   // the largest number, NaN aside
  W total;  // of e^(x - peak)
};

// Reads each of the line's `count` vectors once, rescaling the sum whenever the peak rises.
template <int N, class T>
WEFT_DEVICE Exponentials<Wide<T>> sum_exponentials(const T* x, Index count, Index step, Team team) {
  using W = Wide<T>;
  const auto finite = [](W peak) { return peak == -infinity<W> ? 0 : peak; };
  W peak = -infinity<W>;
  W total = 0;
  sweep(
      team.rank(), count, team.size(), [&](Index at) { return read<N>(x + at * step); },
      [&](Index, Vector<T, N> values) {
        const W before = peak;
        for_lanes<N>([&](int lane) { peak = ::fmax(peak, values[lane]); });
        const W base = finite(peak);
        W sum = 0;
        for_lanes<N>([&](int lane) { sum += exponential<T>(values[lane] - base); });
        total = ::fma(total, exponential<T>(before - base), sum);
      });
  const W highest_peak = team.fold(peak, [](W a, W b) { return ::fmax(a, b); });
  return {highest_peak, team.sum(total * exponential<T>(peak - finite(highest_peak)))};
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE
