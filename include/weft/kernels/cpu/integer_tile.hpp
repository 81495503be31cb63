// The register tile of the integer kernels. Each step multiplies four input bytes by four weights in every lane.
#pragma once

#include "weft/kernels/cpu/integer.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

enum class Dot {
  quads,        // VNNI, or NEON's dot product
  small_pairs,  // pairs are summed in 16 bits, which the weights must allow
  halves,       // the even and the odd bytes are widened to 16 bits
};

#if defined(__x86_64__) && \
    ((WEFT_VECTOR_BYTES == 64 && defined(__AVX512BW__)) || (WEFT_VECTOR_BYTES == 32 && defined(__AVX2__)))
inline constexpr bool has_pair_sums = true;
#else
inline constexpr bool has_pair_sums = false;
#endif

// With the headers alone, and on Arm, the compiler's flags decide.
#if (WEFT_VECTOR_BYTES == 64 && defined(__AVX512VNNI__)) || (WEFT_VECTOR_BYTES == 32 && defined(__AVXVNNI__)) || \
    (WEFT_VECTOR_BYTES == 16 && defined(__ARM_FEATURE_DOTPROD))
inline constexpr bool built_with_quads = true;
#else
inline constexpr bool built_with_quads = false;
#endif

WEFT_INLINE bool has_quads([[maybe_unused]] const Context& context) {
#if defined(WEFT_COMPILING_ISA) && defined(__x86_64__)
  return has_pair_sums && context.extensions.byte_quads;
#else
  return built_with_quads;
#endif
}

// NEON multiplies signed bytes, so there each input is this much less.
inline constexpr std::uint32_t quad_offset = has_pair_sums ? 0 : 128;

// The sum of the products of the signed lower halves and of the signed upper halves.
WEFT_INLINE Words multiply_halves(Words a, Words b) {
#if WEFT_VECTOR_BYTES == 64 && defined(__AVX512BW__)
  return (Words)_mm512_maskz_madd_epi16(0xFFFF, (__m512i)a, (__m512i)b);
#elif WEFT_VECTOR_BYTES == 32 && defined(__AVX2__)
  return (Words)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#elif WEFT_VECTOR_BYTES == 16 && defined(__SSE2__)
  return (Words)_mm_madd_epi16((__m128i)a, (__m128i)b);
#elif WEFT_VECTOR_BYTES == 16 && defined(__aarch64__)
  const auto left = (int16x8_t)a, right = (int16x8_t)b;
  return (Words)vpaddq_s32(vmull_s16(vget_low_s16(left), vget_low_s16(right)), vmull_high_s16(left, right));
#else
  const auto upper = [](Words x) { return (SignedWords)x >> 16; };
  return (Words)(upper(a << 16) * upper(b << 16)) + (Words)(upper(a) * upper(b));
#endif
}

// The upper byte of each half of a word, with its sign.
WEFT_INLINE Words odd_weights(Words words) {
#if WEFT_VECTOR_BYTES > 0
  return (Words)((Register<std::int16_t, 2 * lanes<float>>::Type) words >> 8);
#else
  return (signed_byte(words, 1) & 0xFFFFU) | signed_byte(words, 3) << 16;
#endif
}

// The sums are tied to their registers in assembly, or GCC 12 copies them at each step.
template <Dot How>
WEFT_INLINE void add_dot(Words& sums, Words bytes, Words weights) {
  if constexpr (How == Dot::halves) {
    sums += multiply_halves(bytes & 0x00FF00FFU, odd_weights(weights << 8)) +
            multiply_halves(bytes >> 8 & 0x00FF00FFU, odd_weights(weights));
  } else if constexpr (How == Dot::small_pairs) {
#if WEFT_VECTOR_BYTES == 64 && defined(__AVX512BW__)
    sums += multiply_halves((Words)_mm512_maddubs_epi16((__m512i)bytes, (__m512i)weights), Words{} + 0x00010001U);
#elif WEFT_VECTOR_BYTES == 32 && defined(__AVX2__)
    sums += multiply_halves((Words)_mm256_maddubs_epi16((__m256i)bytes, (__m256i)weights), Words{} + 0x00010001U);
#endif
  } else {
#if WEFT_VECTOR_BYTES == 64 && defined(__AVX512BW__)
    asm("vpdpbusd {%2, %1, %0|%0, %1, %2}" : "+v"(sums) : "v"(bytes), "v"(weights));
#elif WEFT_VECTOR_BYTES == 32 && defined(__AVX2__)
    asm("%{vex%} vpdpbusd {%2, %1, %0|%0, %1, %2}" : "+x"(sums) : "x"(bytes), "x"(weights));
#elif WEFT_VECTOR_BYTES == 16 && defined(__ARM_FEATURE_DOTPROD)
    sums = (Words)vdotq_s32((int32x4_t)sums, (int8x16_t)(bytes ^ 0x80808080U), (int8x16_t)weights);
#endif
  }
#if defined(__x86_64__) && defined(__AVX2__) && WEFT_VECTOR_BYTES == 32
  if constexpr (How != Dot::quads) asm("" : "+x"(sums));
#endif
}

inline constexpr int integer_vectors = vector_registers == 32 ? 4 : 2;
inline constexpr Index integer_panel = integer_vectors * lanes<float>;

// Every height of a tile divides this.
inline constexpr Index integer_rows = 24;

// sums[i * integer_panel + j] = the dot product of filter j and the runs that start at input + places[i] + runs[r].
struct IntegerTiles {
  const std::uint8_t* input;
  const Index* places;  // filled up to a multiple of integer_rows
  Index rows;
  const Index* runs;
  Index run_count, run_words;
  const std::int32_t* weights[integer_vectors];
  std::int32_t* sums;
};

template <Dot How, int Rows, int Vectors>
WEFT_NOINLINE void run_integer_tiles(const IntegerTiles& job, Index first, Index last) {
  for (; first < last; first += Rows) {
    const std::uint8_t* lines[as_size(Rows)];
    Words sums[as_size(Rows)][as_size(Vectors)] = {};
    WEFT_UNROLL
    for (int i = 0; i < Rows; ++i) lines[i] = opaque(job.input + job.places[first + i]);
    Index line = 0;
    for (Index run = 0; run < job.run_count; ++run) {
      for (Index at = job.runs[run], end = at + 4 * job.run_words; at < end; at += 4, line += strip_rows) {
        Words weights[as_size(Vectors)];
        WEFT_UNROLL
        for (int v = 0; v < Vectors; ++v) weights[v] = load_words(job.weights[v] + line);
        WEFT_UNROLL
        for (int i = 0; i < Rows; ++i) {
          std::uint32_t bytes = 0;
          WEFT_LIBC(memcpy)(&bytes, lines[i] + at, sizeof bytes);
          WEFT_UNROLL
          for (int v = 0; v < Vectors; ++v) add_dot<How>(sums[i][v], Words{} + bytes, weights[v]);
        }
      }
    }
    std::int32_t* const to = job.sums + first * integer_panel;
    WEFT_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i)
      store_words(to + i / Vectors * integer_panel + i % Vectors * lanes<float>, sums[i / Vectors][i % Vectors]);
  }
}

template <Dot How, int Vectors = integer_vectors>
WEFT_INLINE void run_integer_panel(const IntegerTiles& job, Index columns) {
  if constexpr (Vectors > 1) {
    if (columns <= (Vectors - 1) * lanes<float>) return run_integer_panel<How, Vectors - 1>(job, columns);
  }
  constexpr int tall = How == Dot::quads ? (Vectors == integer_vectors ? 6 : 8) : 4;
  const Index split = job.rows % tall <= 2 ? job.rows - job.rows % tall : job.rows;
  run_integer_tiles<How, tall, Vectors>(job, 0, split);
  if (split < job.rows) run_integer_tiles<How, 1, Vectors>(job, split, job.rows);
}

template <class = void>
WEFT_NOINLINE void run_integer_panel(Dot how, const IntegerTiles& job, Index columns) {
  if constexpr (has_pair_sums || built_with_quads) {
    if (how == Dot::quads) return run_integer_panel<Dot::quads>(job, columns);
  }
  if constexpr (has_pair_sums) {
    if (how == Dot::small_pairs) return run_integer_panel<Dot::small_pairs>(job, columns);
  }
  run_integer_panel<Dot::halves>(job, columns);
}

}}  // namespace weft::detail::kernels::WEFT_ISA
