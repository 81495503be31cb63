// Small numbers on their way between memory and the lanes of a vector of floats.
#pragma once

#include "weft/kernels/cpu/math/basic.hpp"
#include "weft/kernels/cpu/matrix.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

using Floats = Pack<float>;
using Words = Register<std::uint32_t, lanes<float>>::Type;
using SignedWords = Register<std::int32_t, lanes<float>>::Type;

WEFT_INLINE Words load_words(const std::int32_t* from) {
  return (Words)Pack<std::int32_t, lanes<float>>::load(from).raw;
}

WEFT_INLINE void store_words(std::int32_t* to, Words words, Index count = lanes<float>) {
  Pack<std::int32_t, lanes<float>>::from((SignedWords)words).store(to, count);
}

WEFT_INLINE Floats with_bits(Words words) { return from_bits<float, lanes<float>>(words); }

// The words count as signed.
WEFT_INLINE Floats with_values(Words words) {
  return converted<float>(Pack<std::int32_t, lanes<float>>::from((SignedWords)words));
}

// Reads `count` numbers of one or two bytes into the low bits of the lanes. The other lanes are 0.
template <class T>
WEFT_INLINE Words load_narrow(const T* from, Index count = lanes<float>) {
#if WEFT_VECTOR_BYTES == 64 && defined(__AVX512BW__)
  const auto mask = static_cast<__mmask16>((1U << count) - 1);
  if constexpr (sizeof(T) == 1) return (Words)_mm512_maskz_cvtepu8_epi32(0xFFFF, _mm_maskz_loadu_epi8(mask, from));
  return (Words)_mm512_maskz_cvtepu16_epi32(0xFFFF, _mm256_maskz_loadu_epi16(mask, from));
#else
  using Narrow = std::conditional_t<sizeof(T) == 1, std::uint8_t, std::uint16_t>;
  Pack<Narrow, lanes<float>> narrow(0);
  if (count == lanes<float>) {
#if WEFT_VECTOR_BYTES == 32 && defined(__AVX2__)
    const auto* const piece = reinterpret_cast<const __m128i*>(from);
    return (Words)(sizeof(T) == 1 ? _mm256_cvtepu8_epi32(_mm_loadl_epi64(piece))
                                  : _mm256_cvtepu16_epi32(_mm_loadu_si128(piece)));
#elif WEFT_VECTOR_BYTES == 16 && defined(__SSE2__)
    const __m128i zeros = _mm_setzero_si128();
    return (Words)_mm_unpacklo_epi16(
        sizeof(T) == 1 ? _mm_unpacklo_epi8(_mm_loadu_si32(from), zeros) : _mm_loadu_si64(from), zeros);
#else
    WEFT_LIBC(memcpy)(&narrow.raw, from, sizeof narrow.raw);
#endif
  } else {
    for (int lane = 0; lane < count; ++lane) narrow.set(lane, WEFT_BIT_CAST(Narrow, from[lane]));
  }
  return converted<std::uint32_t>(narrow).raw;
#endif
}

// Writes the first `count` lanes, whose values must fit in T's one or two bytes.
template <class T>
WEFT_INLINE void store_narrow(T* to, Words words, Index count = lanes<float>) {
#if WEFT_VECTOR_BYTES == 64 && defined(__AVX512BW__)
  const auto mask = static_cast<__mmask16>((1U << count) - 1);
  if constexpr (sizeof(T) == 1)
    return _mm_mask_storeu_epi8(to, mask, _mm512_maskz_cvtepi32_epi8(0xFFFF, (__m512i)words));
  _mm256_mask_storeu_epi16(to, mask, _mm512_maskz_cvtepi32_epi16(0xFFFF, (__m512i)words));
#else
#if WEFT_VECTOR_BYTES == 32 && defined(__AVX2__)
  if (count == lanes<float>) {
    const __m128i pairs =
        _mm_packus_epi32(_mm256_castsi256_si128((__m256i)words), _mm256_extracti128_si256((__m256i)words, 1));
    auto* const piece = reinterpret_cast<__m128i*>(to);
    return sizeof(T) == 1 ? _mm_storel_epi64(piece, _mm_packus_epi16(pairs, pairs)) : _mm_storeu_si128(piece, pairs);
  }
#endif
  using Narrow = std::conditional_t<sizeof(T) == 1, std::uint8_t, std::uint16_t>;
  const auto narrow = converted<Narrow>(Pack<std::uint32_t, lanes<float>>::from(words));
  if (count == lanes<float>)
    return static_cast<void>(WEFT_LIBC(memcpy)(static_cast<void*>(to), &narrow.raw, sizeof narrow.raw));
  for (int lane = 0; lane < count; ++lane) to[lane] = WEFT_BIT_CAST(T, narrow[lane]);
#endif
}

WEFT_INLINE Floats load_widened(const bfloat16* from, Index count = lanes<float>) {
  return with_bits(load_narrow(from, count) << 16);
}

WEFT_INLINE Floats load_widened(const float16* from, Index count = lanes<float>) {
#if WEFT_VECTOR_BYTES == 64 && defined(__AVX512BW__)
  return Floats::from(
      _mm512_maskz_cvtph_ps(0xFFFF, _mm256_maskz_loadu_epi16(static_cast<__mmask16>((1U << count) - 1), from)));
#else
#if WEFT_VECTOR_BYTES == 32 && defined(__F16C__)
  if (count == lanes<float>)
    return Floats::from(_mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
#elif WEFT_VECTOR_BYTES == 16 && defined(__aarch64__)
  if (count == lanes<float>) return Floats::from(vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(&from->bits))));
#endif
  const Words bits = load_narrow(from, count);
  const Words rest = bits & 0x7FFFU;
  const Words normal = (rest << 13) + ((SignedWords)rest >= 0x7C00 ? Words{} + 0x70000000U : Words{} + 0x38000000U);
  return with_bits((bits ^ rest) << 16 | ((SignedWords)rest < 0x0400 ? bits_of(with_values(rest) * 0x1p-24F) : normal));
#endif
}

// Both round as the types' own constructors do.
WEFT_INLINE void store_narrowed(bfloat16* to, Floats x, Index count = lanes<float>) {
  const Words bits = bits_of(x);
  store_narrow(
      to,
      ((SignedWords)(bits & 0x7FFFFFFFU) > 0x7F800000 ? bits | 0x400000U : bits + 0x7FFFU + (bits >> 16 & 1U)) >> 16,
      count);
}

WEFT_INLINE void store_narrowed(float16* to, Floats x, Index count = lanes<float>) {
  const Words rest = bits_of(x) & 0x7FFFFFFFU;
  const auto size = (SignedWords)rest;
  const Words large = size > 0x7F800000 ? Words{} + 0x7E00U : Words{} + 0x7C00U;
  const Words normal = (rest - 0x38000000U + 0xFFFU + (rest >> 13 & 1U)) >> 13;
  const Words small = bits_of(with_bits(rest) + 0.5F) - 0x3F000000U;
  store_narrow(to,
               (bits_of(x) >> 16 & 0x8000U) | (size >= 0x477FF000   ? large
                                               : size >= 0x38800000 ? normal
                                                                    : small),
               count);
}

template <class T>
concept IsHalf = is_half<T>;

template <IsHalf T>
WEFT_INLINE void convert_run(float* to, const T* from, Index length) {
  for_each_vector<float>(
      length, [&](Index at, auto count) WEFT_INLINE_LAMBDA { store(to + at, load_widened(from + at, count), count); });
}

template <IsHalf T>
WEFT_INLINE void convert_run(T* to, const float* from, Index length) {
  for_each_vector<float>(
      length, [&](Index at, auto count) WEFT_INLINE_LAMBDA { store_narrowed(to + at, load(from + at, count), count); });
}

// Copies [rows, columns] to contiguous rows that are `pitch` apart, from a 16-bit float to float or back.
template <class To, class From>
WEFT_NOINLINE void convert_matrix(Matrix<From> from, Index rows, Index columns, To* to, Index pitch) {
  if (from.column == 1 && from.row == columns && pitch == columns) return convert_run(to, from.data, rows * columns);
  for (Index i = 0; i < rows; ++i, to += pitch) {
    const From* const line = from.data + i * from.row;
    if (from.column == 1) {
      if constexpr (lanes<float> != 1) {
        const From* const later = from.data + smaller(i + 4, rows - 1) * from.row;
        for (Index j = 0; j < smaller<Index>(columns, 512); j += 64 / Index{sizeof(From)}) WEFT_PREFETCH(later + j);
      }
      convert_run(to, line, columns);
    } else {
      for (Index j = 0; j < columns; ++j) to[j] = convert<To>(line[j * from.column]);
    }
  }
}

// A float copy of [rows, columns] in `room`, which lies as its source does.
template <IsHalf T>
WEFT_INLINE Matrix<float> widened_matrix(Matrix<T> from, Index rows, Index columns, float* room) {
  if (from.row == 1 && from.column != 1) {
    convert_matrix(from.transposed(), columns, rows, room, rows);
    return {room, 1, rows};
  }
  convert_matrix(from, rows, columns, room, columns);
  return {room, columns, 1};
}

}}  // namespace weft::detail::kernels::WEFT_ISA
