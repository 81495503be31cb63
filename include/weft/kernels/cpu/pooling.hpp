// Pooling on the CPU. A vector holds channels, so every lane walks the same window.
#pragma once

#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/cpu/simd.hpp"
#include "weft/kernels/pooling.hpp"

namespace weft::detail::kernels::inline WEFT_ISA {

namespace pool {

template <class T>
using Taps = Pack<SameSize<T>, lanes<T>>;

// GCC 12 converts between bytes and lanes one at a time, hence the intrinsics.
template <class T, class Count>
WEFT_INLINE void store_taps(std::uint8_t* saved, Index bytes, Index at, Taps<T> taps, Count count) {
  if constexpr (sizeof(T) == 4 && !std::is_integral_v<Count>) {
#if WEFT_VECTOR_BYTES == 64 && defined(__AVX512F__)
    if (bytes == 1) return _mm512_mask_cvtepi32_storeu_epi8(saved + at, 0xFFFF, (__m512i)taps.raw);
#elif WEFT_VECTOR_BYTES == 32 && defined(__AVX2__)
    if (bytes == 1) {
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
      __builtin_memcpy(saved + 4 * (at + lane), &tap, 4);
    }
  }
}

template <class T, class Count>
WEFT_INLINE Taps<T> load_taps(const std::uint8_t* saved, Index bytes, Index at, Count count) {
  if constexpr (sizeof(T) == 4 && !std::is_integral_v<Count>) {
#if WEFT_VECTOR_BYTES == 64 && defined(__AVX512F__)
    if (bytes == 1) {
      const __m128i narrow = _mm_loadu_si128(reinterpret_cast<const __m128i*>(saved + at));
      return Taps<T>::from((typename Taps<T>::Raw)_mm512_maskz_cvtepu8_epi32(0xFFFF, narrow));
    }
#elif WEFT_VECTOR_BYTES == 32 && defined(__AVX2__)
    if (bytes == 1) return Taps<T>::from((typename Taps<T>::Raw)_mm256_cvtepu8_epi32(_mm_loadu_si64(saved + at)));
#endif
  }
  SameSize<T> values[lanes<T>] = {};
  for (Index lane = 0; lane < count; ++lane) {
    std::int32_t tap = saved[at + lane];
    if (bytes != 1) __builtin_memcpy(&tap, saved + 4 * (at + lane), 4);
    values[lane] = tap;
  }
  return Taps<T>::load(values);
}

template <class T>
WEFT_INLINE T divisor_of(const Pooling& pooling, PoolWindow depth, PoolWindow height, PoolWindow width) {
  if (pooling.divisor != 0) return static_cast<T>(pooling.divisor);
  return static_cast<T>(pooling.counts_padding ? depth.padded * height.padded * width.padded
                                               : depth.count * height.count * width.count);
}

// A rule folds one vector of windows: `start`, then `add` for each tap in order, then `finish`. `at` is the
// vector's offset among the outputs. A linear rule also has its transpose: `share` gives what one tap receives
// of an output's `gift`.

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
};

// What one task writes: some channels of a range of pixels or rows.
struct Part {
  Index begin;
  Index end;
  Index channel;
  Index channels;
};

// The channels are split only where there are too few places to go round.
template <class Body>
void for_each_part(Context& context, const Pooling& pooling, Index places, const Body& body) {
  if (places == 0 || pooling.channels == 0) return;
  const Index pixels = larger(pooling.depth.input * pooling.height.input * pooling.width.input,
                              pooling.depth.output * pooling.height.output * pooling.width.output);
  const Team team = team_for(context, Gate::pooling, pooling.batch * pixels * pooling.channels);
  const Index even =
      places >= team.workers ? pooling.channels : round_up(divide_up(pooling.channels, team.workers), 16);
  const Index channels = capped(context, Cap::pooling_channels, even);
  const Index size = capped(context, Cap::pooling_outputs, divide_up(places, team.workers == 1 ? 1 : 4 * team.workers));
  const Index blocks = divide_up(pooling.channels, channels);
  for_each_task(context, team, divide_up(places, size) * blocks, [&](Index task, int /*worker*/) {
    const Index begin = task / blocks * size;
    const Index channel = task % blocks * channels;
    body(Part{begin, smaller(places, begin + size), channel, smaller(channels, pooling.channels - channel)});
  });
}

// Writes a range of output pixels.
template <class T, class Rule>
void fold_windows(const Pooling pooling, const Rule rule, const T* input, T* output, const Part part) {
  const Index row_size = pooling.width.input * pooling.channels;
  const Index width_step = pooling.width.dilation * pooling.channels;
  const Index height_step = pooling.height.dilation * row_size;
  const Index depth_step = pooling.depth.dilation * pooling.height.input * row_size;
  for (Index pixel = part.begin; pixel < part.end;) {
    const Index row = pixel / pooling.width.output;
    const Index plane = row / pooling.height.output;
    const PoolWindow depth = pooling.depth.window(plane % pooling.depth.output);
    const PoolWindow height = pooling.height.window(row % pooling.height.output);
    const Index first_plane = plane / pooling.depth.output * pooling.depth.input + depth.first;
    const T* first_row = input + (first_plane * pooling.height.input + height.first) * row_size + part.channel;
    const Index stop = smaller(part.end, (row + 1) * pooling.width.output);
    for (Index column = pixel % pooling.width.output; pixel < stop; ++pixel, ++column) {
      const PoolWindow width = pooling.width.window(column);
      const T* corner = first_row + width.first * pooling.channels;
      const T divisor = divisor_of<T>(pooling, depth, height, width);
      const Index offset = pixel * pooling.channels + part.channel;
      const auto fold = [&](auto add_taps) WEFT_INLINE_LAMBDA {
        for_each_vector<T>(part.channels, [&](Index at, auto count) WEFT_INLINE_LAMBDA {
          auto state = rule.start(offset + at, count);
          add_taps([&](Index from, Index tap)
                       WEFT_INLINE_LAMBDA { rule.add(state, load(corner + at + from, count), tap); });
          store(output + offset + at, rule.finish(state, divisor, offset + at, count), count);
        });
      };
      // The loops would cost more than the arithmetic of the commonest window.
      if (depth.count == 1 && height.count == 2 && width.count == 2) {
        fold([&](auto add) WEFT_INLINE_LAMBDA {
          add(0, 0);
          add(width_step, 1);
          add(height_step, 2);
          add(height_step + width_step, 3);
        });
        continue;
      }
      fold([&](auto add) WEFT_INLINE_LAMBDA {
        Index tap = 0;
        for (Index d = 0; d < depth.count; ++d) {
          for (Index h = 0; h < height.count; ++h) {
            for (Index w = 0; w < width.count; ++w) add(d * depth_step + h * height_step + w * width_step, tap++);
          }
        }
      });
    }
  }
}

// Calls `visit(output, window, tap)` in order for each window along `axis` that holds input `at`.
template <class Visit>
WEFT_INLINE void for_each_window_over(const PoolAxis& axis, Index at, Visit visit) {
  for (Index output = axis.first_over(at), end = axis.end_over(at); output < end; ++output) {
    const PoolWindow window = axis.window(output);
    const Index distance = at - window.first;
    const Index tap = axis.dilation == 1 ? distance : distance / axis.dilation;
    if (window.count > 0 && tap * axis.dilation == distance) visit(output, window, tap);
  }
}

// Writes a range of input rows. A row takes its shares from the windows over it in their order, so it has one
// owner. Where the windows tile the image each element is written once, and never read.
template <class T, class Rule>
void spread_windows(const Pooling pooling, const Rule rule, const T* outputs, T* inputs, const Part part) {
  const bool tiles = pooling.depth.tiles() && pooling.height.tiles() && pooling.width.tiles();
  const Index step = pooling.width.dilation * pooling.channels;
  for (Index row = part.begin; row < part.end; ++row) {
    T* const target = inputs + row * pooling.width.input * pooling.channels + part.channel;
    const auto clear_from = [&](Index column) {
      for (; column < pooling.width.input; ++column) {
        T* const to = target + column * pooling.channels;
        for_each_vector<T>(part.channels,
                           [&](Index at, auto count) WEFT_INLINE_LAMBDA { store(to + at, Pack<T>(0), count); });
      }
    };
    Index written = 0;
    const auto spread_row = [&](Index output_row, PoolWindow depth, PoolWindow height, Index line) WEFT_INLINE_LAMBDA {
      for (Index column = 0; column < pooling.width.output; ++column) {
        const PoolWindow width = pooling.width.window(column);
        const T divisor = divisor_of<T>(pooling, depth, height, width);
        const Index offset = (output_row * pooling.width.output + column) * pooling.channels + part.channel;
        const Index first_tap = line * width.count;
        T* const first = target + width.first * pooling.channels;
        const auto spread = [&](Index taps, bool adds) WEFT_INLINE_LAMBDA {
          for_each_vector<T>(part.channels, [&](Index at, auto count) WEFT_INLINE_LAMBDA {
            const auto gift = rule.gift(load(outputs + offset + at, count), divisor, offset + at, count);
            for (Index w = 0; w < taps; ++w) {
              T* const to = first + w * step + at;
              const Pack<T> share = rule.share(gift, first_tap + w);
              store(to, adds ? load(to, count) + share : share, count);
            }
          });
        };
        if (tiles && width.count == 2) {
          spread(2, false);
        } else {
          spread(width.count, !tiles);
        }
        written = width.first + width.count;
      }
    };
    if (!tiles) clear_from(0);
    const Index plane = row / pooling.height.input;
    const Index first_plane = plane / pooling.depth.input * pooling.depth.output;
    for_each_window_over(pooling.depth, plane % pooling.depth.input,
                         [&](Index d, PoolWindow depth, Index depth_tap) WEFT_INLINE_LAMBDA {
                           for_each_window_over(pooling.height, row % pooling.height.input,
                                                [&](Index h, PoolWindow height, Index tap) WEFT_INLINE_LAMBDA {
                                                  spread_row((first_plane + d) * pooling.height.output + h, depth,
                                                             height, depth_tap * height.count + tap);
                                                });
                         });
    if (tiles) clear_from(written);
  }
}

template <class T, class Rule>
void fold(const Pooling& pooling, Rule rule, const T* input, T* output, Context& context) {
  const Index pixels = pooling.batch * pooling.depth.output * pooling.height.output * pooling.width.output;
  for_each_part(context, pooling, pixels, [&](Part part) { fold_windows(pooling, rule, input, output, part); });
}

}  // namespace pool

template <class T>
void run(const MaxPool<T>& kernel, Context& context) {
  const pool::Largest<T> rule{kernel.taps, kernel.pooling.tap_bytes()};
  pool::fold(kernel.pooling, rule, kernel.input, kernel.output, context);
}

template <class T, PoolBy By, bool Transposed>
void run(const LinearPool<T, By, Transposed>& kernel, Context& context) {
  const Pooling& pooling = kernel.pooling;
  const pool::Linear<T, By> rule{kernel.taps, pooling.tap_bytes()};
  if constexpr (Transposed) {
    pool::for_each_part(
        context, pooling, pooling.batch * pooling.depth.input * pooling.height.input,
        [&](pool::Part part) { pool::spread_windows(pooling, rule, kernel.source, kernel.target, part); });
  } else {
    pool::fold(pooling, rule, kernel.source, kernel.target, context);
  }
}

}  // namespace weft::detail::kernels::inline WEFT_ISA
