// What each kind of pooling does with the taps of a window.
#pragma once

#include "weft/kernels/cpu/simd.hpp"
#include "weft/kernels/pooling.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA { namespace pool {

template <class T>
using Taps = Pack<SameSize<T>, lanes<T>>;

// GCC 12 converts between bytes and lanes one at a time, hence the intrinsics.
template <class T, class Count>
WEFT_INLINE void store_taps(std::uint8_t* saved, Index bytes, Index at, Taps<T> taps, Count count) {
  if constexpr (sizeof(T) == 4) {
#if WEFT_VECTOR_BYTES == 64 && defined(__AVX512F__)
    const auto wanted = static_cast<__mmask16>((1U << count) - 1);
    if (bytes == 1) return _mm512_mask_cvtepi32_storeu_epi8(saved + at, wanted, (__m512i)taps.raw);
#elif WEFT_VECTOR_BYTES == 32 && defined(__AVX2__)
    if (bytes == 1 && !std::is_integral_v<Count>) {
      const auto whole = (__m256i)taps.raw;
      const __m128i words = _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
      return _mm_storeu_si64(saved + at, _mm_packus_epi16(words, words));
    }
#endif
  }
  SameSize<T> values[lanes<T>];
  taps.store(values);
  for (Index lane = 0; lane < count; ++lane) {
    const auto tap = static_cast<std::int32_t>(values[lane]);
    if (bytes == 1) {
      saved[at + lane] = static_cast<std::uint8_t>(tap);
    } else {
      WEFT_LIBC(memcpy)(saved + 4 * (at + lane), &tap, 4);
    }
  }
}

template <class T, class Count>
WEFT_INLINE Taps<T> load_taps(const std::uint8_t* saved, Index bytes, Index at, Count count) {
  if constexpr (sizeof(T) == 4) {
#if WEFT_VECTOR_BYTES == 64 && defined(__AVX512BW__) && defined(__AVX512VL__)
    if (bytes == 1) {
      const __m128i narrow = _mm_maskz_loadu_epi8(static_cast<__mmask16>((1U << count) - 1), saved + at);
      return Taps<T>::from((typename Taps<T>::Raw)_mm512_maskz_cvtepu8_epi32(0xFFFF, narrow));
    }
#elif WEFT_VECTOR_BYTES == 32 && defined(__AVX2__)
    if (bytes == 1 && !std::is_integral_v<Count>) {
      return Taps<T>::from((typename Taps<T>::Raw)_mm256_cvtepu8_epi32(_mm_loadu_si64(saved + at)));
    }
#endif
  }
  SameSize<T> values[lanes<T>] = {};
  for (Index lane = 0; lane < count; ++lane) {
    std::int32_t tap = saved[at + lane];
    if (bytes != 1) WEFT_LIBC(memcpy)(&tap, saved + 4 * (at + lane), 4);
    values[lane] = tap;
  }
  return Taps<T>::load(values);
}

// A rule folds one vector of windows: `start`, then `add` for each tap in order, then `finish`. `at` is the
// vector's offset among the outputs. A linear rule also has its transpose: `share` gives what one tap receives
// of an output's `gift`, and `add_to_line` adds one output's shares to one line of its window.

template <class T>
struct Largest {
  std::uint8_t* saved;
  Index bytes;

  struct State {
    Pack<T> best;
    Taps<T> taps;
  };

  WEFT_INLINE State start(Index /*at*/, auto /*count*/) const { return {-infinity<T>, 0}; }

  WEFT_INLINE static void add(State& state, Pack<T> value, Index tap) {
    const auto wins = (value > state.best) | (value != value);  // NOLINT(misc-redundant-expression): finds NaN
    state.best = where(wins, value, state.best);
    state.taps = where(wins, Taps<T>(static_cast<SameSize<T>>(tap)), state.taps);
  }

  WEFT_INLINE Pack<T> finish(State state, T /*divisor*/, Index at, auto count) const {
    if (saved != nullptr) store_taps<T>(saved, bytes, at, state.taps, count);
    return state.best;
  }
};

template <class T, PoolBy By>
struct Linear;

template <class T>
struct Linear<T, PoolBy::tap> {
  const std::uint8_t* saved;
  Index bytes;

  struct State {
    Pack<T> value;
    Taps<T> taps;
  };

  WEFT_INLINE State start(Index at, auto count) const { return {0, load_taps<T>(saved, bytes, at, count)}; }

  WEFT_INLINE static void add(State& state, Pack<T> value, Index tap) {
    state.value = where(state.taps == static_cast<SameSize<T>>(tap), value, state.value);
  }

  WEFT_INLINE static Pack<T> finish(State state, T /*divisor*/, Index /*at*/, auto /*count*/) { return state.value; }

  WEFT_INLINE State gift(Pack<T> value, T /*divisor*/, Index at, auto count) const {
    return {value, load_taps<T>(saved, bytes, at, count)};
  }

  WEFT_INLINE static Pack<T> share(State gift, Index tap) {
    return where(gift.taps == static_cast<SameSize<T>>(tap), gift.value, Pack<T>(0));
  }

  WEFT_INLINE void add_to_line(T* line, Index count, Index step, Index first_tap, T value, T /*divisor*/,
                               Index at) const {
    std::int32_t tap = saved[at];
    if (bytes != 1) WEFT_LIBC(memcpy)(&tap, saved + 4 * at, 4);
    const bool is_here = static_cast<std::size_t>(tap - first_tap) < static_cast<std::size_t>(count);
    const T shares[] = {0, value};  // with no branch, which nothing could predict
    line[((tap - first_tap) & -Index{is_here}) * step] += shares[is_here];
  }
};

template <class T>
struct Linear<T, PoolBy::average> {
  const std::uint8_t* saved;
  Index bytes;

  // Two levels, since one running sum over a whole image loses digits.
  struct State {
    Pack<T> total;
    Pack<T> recent;
  };

  WEFT_INLINE static State start(Index /*at*/, auto /*count*/) { return {0, 0}; }

  WEFT_INLINE static void add(State& state, Pack<T> value, Index tap) {
    state.recent += value;
    if ((tap & 1023) == 1023) state = {state.total + state.recent, 0};
  }

  WEFT_INLINE static Pack<T> finish(State state, T divisor, Index /*at*/, auto /*count*/) {
    return (state.total + state.recent) / divisor;
  }

  WEFT_INLINE static Pack<T> gift(Pack<T> value, T divisor, Index /*at*/, auto /*count*/) { return value / divisor; }
  WEFT_INLINE static Pack<T> share(Pack<T> gift, Index /*tap*/) { return gift; }

  WEFT_INLINE static void add_to_line(T* line, Index count, Index step, Index /*first_tap*/, T value, T divisor,
                                      Index /*at*/) {
    const Pack<T> gift = Pack<T>(value) / divisor;
    Index at = 0;
    for (; step == 1 && at + lanes<T> <= count; at += lanes<T>) (Pack<T>::load(line + at) + gift).store(line + at);
    for (; at < count; ++at) line[at * step] += gift[0];
  }
};

}}}  // namespace weft::detail::kernels::WEFT_ISA::pool
