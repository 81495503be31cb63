// The functions of a Pack that are exact, and the tools from which the others are made.
#pragma once

#include "weft/kernels/cpu/simd.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// A second argument that may be a number.
template <class T, int N>
using PackOrNumber = std::type_identity_t<Pack<T, N>>;

template <class T>
inline constexpr int fraction_bits = std::numeric_limits<T>::digits - 1;

template <class T>
inline constexpr int exponent_bias = std::numeric_limits<T>::max_exponent - 1;

// From here on every T is an integer.
template <class T>
inline constexpr T first_whole = static_cast<T>(std::int64_t{1} << fraction_bits<T>);

// Adding it to a small number rounds that to an integer, which the sum's low bits then hold.
template <class T>
inline constexpr T rounding_shift = first_whole<T> * 3 / 2;

template <class T, int N>
using Bits = typename Register<std::make_unsigned_t<SameSize<T>>, N>::Type;

template <class T, int N>
WEFT_INLINE Bits<T, N> bits_of(Pack<T, N> x) {
  using Words = Bits<T, N>;
  return WEFT_BIT_CAST(Words, x.raw);
}

template <class T, int N>
WEFT_INLINE Pack<T, N> from_bits(Bits<T, N> bits) {
  using Raw = typename Pack<T, N>::Raw;
  return Pack<T, N>::from(WEFT_BIT_CAST(Raw, bits));
}

// Replaces each lane by `function(lane's number)`.
template <class T, int N, class Function>
WEFT_INLINE Pack<T, N> each_lane(Function function) {
  T values[as_size(N)];
  for (int lane = 0; lane < N; ++lane) values[lane] = function(lane);
  return Pack<T, N>::load(values);
}

template <class To, class T, int N>
WEFT_INLINE Pack<To, N> converted(Pack<T, N> x) {
  if constexpr (N == 1) {
    return static_cast<To>(x.raw);
  } else {
    return Pack<To, N>::from(WEFT_CONVERT_LANES(x.raw, typename Pack<To, N>::Raw));
  }
}

template <class T, int N>
WEFT_INLINE bool any_lane(Mask<T, N> mask) {
#if WEFT_VECTOR_BYTES == 64 && defined(__AVX512F__)
  if constexpr (sizeof(mask.raw) == 64) return _mm512_test_epi32_mask((__m512i)mask.raw, (__m512i)mask.raw) != 0;
#elif WEFT_VECTOR_BYTES == 32 && defined(__AVX2__)
  if constexpr (sizeof(mask.raw) == 32) return _mm256_movemask_ps((__m256)mask.raw) != 0;
#endif
  return sum_lanes(where(mask, Pack<T, N>(1), 0)) != 0;
}

// c0 + c1 x + c2 x^2 + ...
template <class T, int N, class... Rest>
WEFT_INLINE Pack<T, N> polynomial(Pack<T, N> x, std::type_identity_t<T> c0, Rest... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return c0;
  } else {
    return fma(polynomial(x, rest...), x, c0);
  }
}

template <class T, int N>
WEFT_INLINE Pack<T, N> zeros_like(Pack<T, N> /*x*/) {
  return T{0};
}

template <class T, int N>
WEFT_INLINE Pack<T, N> abs(Pack<T, N> x) {
  if constexpr (std::is_same_v<T, float> && N == 1 && !guards_clang) {
    return Pack<T, N>::from(WEFT_LIBC(fabsf)(x.raw));  // one instruction, where a mask would move between registers
  } else if constexpr (is_real<T>) {
    return from_bits<T, N>(bits_of(x) & static_cast<Bits<T, 1>>(highest<SameSize<T>>));
  } else {
    return where(x < 0, -x, x);
  }
}

// x, negated where the sign bit of `sign` is set.
template <class T, int N>
WEFT_INLINE Pack<T, N> times_sign(Pack<T, N> x, Pack<T, N> sign) {
  return from_bits<T, N>(bits_of(x) ^ bits_of(sign) ^ bits_of(abs(sign)));
}

template <class T, int N>
WEFT_INLINE Pack<T, N> copysign(Pack<T, N> magnitude, Pack<T, N> sign) {
  return times_sign(abs(magnitude), sign);
}

// One instruction each. They keep a NaN in x, and ignore one in the bound.
template <class T, int N>
WEFT_INLINE Pack<T, N> at_least(Pack<T, N> x, PackOrNumber<T, N> bound) {
#if WEFT_VECTOR_BYTES > 0 && defined(__AVX512F__)
  if constexpr (std::is_same_v<T, float> && N == 16 && !guards_clang) {
    return Pack<T, N>::from(_mm512_maskz_max_ps(0xFFFF, bound.raw, x.raw));
  }
#endif
#if WEFT_VECTOR_BYTES > 0 && defined(__AVX__)
  if constexpr (std::is_same_v<T, float> && N == 8 && !guards_clang) {
    return Pack<T, N>::from(_mm256_max_ps(bound.raw, x.raw));
  }
#endif
  return where(x < bound, bound, x);
}

template <class T, int N>
WEFT_INLINE Pack<T, N> at_most(Pack<T, N> x, PackOrNumber<T, N> bound) {
#if WEFT_VECTOR_BYTES > 0 && defined(__AVX512F__)
  if constexpr (std::is_same_v<T, float> && N == 16 && !guards_clang) {
    return Pack<T, N>::from(_mm512_maskz_min_ps(0xFFFF, bound.raw, x.raw));
  }
#endif
#if WEFT_VECTOR_BYTES > 0 && defined(__AVX__)
  if constexpr (std::is_same_v<T, float> && N == 8 && !guards_clang) {
    return Pack<T, N>::from(_mm256_min_ps(bound.raw, x.raw));
  }
#endif
  return where(bound < x, bound, x);
}

// A NaN on either side wins.
template <class T, int N>
WEFT_INLINE Pack<T, N> maximum(Pack<T, N> a, PackOrNumber<T, N> b) {
  return where(b != b, b, at_least(a, b));
}

template <class T, int N>
WEFT_INLINE Pack<T, N> minimum(Pack<T, N> a, PackOrNumber<T, N> b) {
  return where(b != b, b, at_most(a, b));
}

// Halves go to the even neighbor.
template <class T, int N>
WEFT_INLINE Pack<T, N> round(Pack<T, N> x) {
  if constexpr (is_real<T>) {
    const Pack<T, N> size = abs(x);
    const Pack<T, N> shifted = size + first_whole<T>;
    return where(size < first_whole<T>, copysign(shifted - first_whole<T>, x), x);
  } else {
    return x;
  }
}

template <class T, int N>
WEFT_INLINE Pack<T, N> floor(Pack<T, N> x) {
  const Pack<T, N> nearest = round(x);
  return where(nearest > x, nearest - 1, nearest);
}

template <class T, int N>
WEFT_INLINE Pack<T, N> ceil(Pack<T, N> x) {
  return -floor(-x);
}

template <class T, int N>
WEFT_INLINE Pack<T, N> trunc(Pack<T, N> x) {
  return where(x < 0, ceil(x), floor(x));
}

template <class T, int N>
WEFT_INLINE Pack<T, N> sqrt(Pack<T, N> x) {
  [[maybe_unused]] constexpr int bytes = sizeof(x.raw);
  constexpr bool single = sizeof(T) == 4;
#if WEFT_GUARDS_CLANG && defined(__x86_64__)  // It would turn the builtin into an estimate, which is NaN at infinity.
#ifdef __AVX__
  if constexpr (single && N == 1) asm("vsqrtss %0, %0, %0" : "+v"(x.raw));
  if constexpr (single && bytes >= 16 && bytes <= widest_register) asm("vsqrtps %0, %0" : "+v"(x.raw));
#else
  if constexpr (single && N == 1) asm("sqrtss %0, %0" : "+x"(x.raw));
  if constexpr (single && bytes == 16) asm("sqrtps %0, %0" : "+x"(x.raw));
#endif
  if constexpr (single && bytes != 8 && bytes <= widest_register) return x;
#endif
#if WEFT_VECTOR_BYTES > 0 && defined(__AVX512F__)
  if constexpr (bytes == 64 && single) return Pack<T, N>::from(_mm512_maskz_sqrt_ps(0xFFFF, x.raw));
  if constexpr (bytes == 64 && !single) return Pack<T, N>::from(_mm512_maskz_sqrt_pd(0xFF, x.raw));
#endif
#if WEFT_VECTOR_BYTES > 0 && defined(__AVX__)
  if constexpr (bytes == 32 && single) return Pack<T, N>::from(_mm256_sqrt_ps(x.raw));
  if constexpr (bytes == 32 && !single) return Pack<T, N>::from(_mm256_sqrt_pd(x.raw));
#endif
#if WEFT_VECTOR_BYTES > 0 && defined(__SSE2__)
  if constexpr (bytes == 16 && single) return Pack<T, N>::from(_mm_sqrt_ps(x.raw));
  if constexpr (bytes == 16 && !single) return Pack<T, N>::from(_mm_sqrt_pd(x.raw));
#elif WEFT_VECTOR_BYTES > 0 && defined(__aarch64__)
  if constexpr (bytes == 16 && single) return Pack<T, N>::from(vsqrtq_f32(x.raw));
  if constexpr (bytes == 16 && !single) return Pack<T, N>::from(vsqrtq_f64(x.raw));
#elif WEFT_VECTOR_BYTES > 0 && defined(__wasm_simd128__)
  if constexpr (bytes == 16 && single) return Pack<T, N>::from((decltype(x.raw))wasm_f32x4_sqrt((v128_t)x.raw));
  if constexpr (bytes == 16 && !single) return Pack<T, N>::from((decltype(x.raw))wasm_f64x2_sqrt((v128_t)x.raw));
#elif WEFT_EXTENSIONS && defined(__arm__) && defined(__ARM_FP)
  if constexpr (bytes == 4) {  // the builtin would also test for a NaN, to set errno
    asm("vsqrt.f32 %0, %1" : "=t"(x.raw) : "t"(x.raw));
    return x;
  }
#endif
  if constexpr (single) {
    return each_lane<T, N>([&](int lane) { return WEFT_LIBC(sqrtf)(x[lane]); });
  } else {
    return each_lane<T, N>([&](int lane) { return WEFT_LIBC(sqrt)(x[lane]); });
  }
}

// What is left of a after dividing by b towards zero. An integer divided by 0 leaves 0.
template <class T, int N>
WEFT_HOST_DEVICE Pack<T, N> fmod(Pack<T, N> a, PackOrNumber<T, N> b) {
  return each_lane<T, N>([&](int lane) -> T {
    if constexpr (std::is_same_v<T, float>) {
      return WEFT_LIBC(fmodf)(a[lane], b[lane]);
    } else if constexpr (std::is_same_v<T, double>) {
      return WEFT_LIBC(fmod)(a[lane], b[lane]);
    } else {
      const bool traps = b[lane] == 0 || (std::is_signed_v<T> && b[lane] == static_cast<T>(-1));
      return traps ? T{0} : static_cast<T>(a[lane] % b[lane]);
    }
  });
}

}}  // namespace weft::detail::kernels::WEFT_ISA
