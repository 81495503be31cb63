// Vectors of numbers on the compiler's vector types. One lane is plain scalar code.
#pragma once

#include <type_traits>

#include "weft/core/intrinsics.hpp"
#include "weft/kernels/cpu/strict.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

template <class T>
inline constexpr int lanes = (is_real<T> && vector_bytes > 0) ? vector_bytes / static_cast<int>(sizeof(T)) : 1;

// The signed integer as wide as the floating-point type T.
template <class T>
using SameSize = std::conditional_t<sizeof(T) == 8, std::int64_t, std::int32_t>;

template <class T, int N>
struct Register;

#if WEFT_EXTENSIONS
template <class T, int N>
struct Register {
  // NOLINTBEGIN(modernize-use-using): GCC drops these attributes from an alias
  typedef T Type WEFT_VECTOR(N * sizeof(T));
  typedef T Unaligned WEFT_UNALIGNED_VECTOR(N * sizeof(T), sizeof(T));
  // NOLINTEND(modernize-use-using)
};
#endif

template <class T>
struct Register<T, 1> {
  using Type = T;
  using Unaligned = T;
};

// The result of a comparison, lane by lane.
template <class T, int N>
struct Mask {
  using Raw = std::conditional_t<N == 1, bool, typename Register<SameSize<T>, N>::Type>;
  Raw raw;

  WEFT_INLINE friend Mask operator&(Mask a, Mask b) { return {Raw(a.raw & b.raw)}; }
  WEFT_INLINE friend Mask operator|(Mask a, Mask b) { return {Raw(a.raw | b.raw)}; }
  WEFT_INLINE friend Mask operator^(Mask a, Mask b) { return {Raw(a.raw ^ b.raw)}; }
  WEFT_INLINE friend Mask operator~(Mask a) { return {Raw(a.raw == 0)}; }
};

// N numbers. A number converts to a pack of itself, so `1 - y * y` and `where(x > 0, x, 0)` work.
// Integer packs wrap on overflow. A product is never contracted into a later sum: call `fma` for that.
template <class T, int N = lanes<T>>
struct Pack {
  using Element = T;
  using Raw = typename Register<T, N>::Type;
  using Flags = Mask<T, N>;
  static constexpr int size = N;
  Raw raw;

  Pack() = default;
  WEFT_INLINE Pack(T value) : raw(static_cast<Raw>(value - Raw{})) {}

  // A formula's constants are written once, as doubles.
  template <class Double>
    requires std::is_same_v<Double, double> && std::is_same_v<T, float>
  WEFT_INLINE Pack(Double value) : Pack(static_cast<float>(value)) {}

  WEFT_INLINE static Pack from(Raw raw) {
    Pack pack;
    pack.raw = raw;
    return pack;
  }

  WEFT_INLINE T operator[](int lane) const {
    if constexpr (N == 1) {
      return raw;
    } else {
      return raw[lane];
    }
  }

  WEFT_INLINE void set(int lane, T value) {
    if constexpr (N == 1) {
      raw = value;
    } else {
      raw[lane] = value;
    }
  }

  // 0, 1, 2, ...
  WEFT_INLINE static Pack iota() {
    Pack pack(0);
    WEFT_UNROLL
    for (int lane = 0; lane < N; ++lane) pack.set(lane, static_cast<T>(lane));
    return pack;
  }

  WEFT_INLINE static Pack load(const T* from) {
    return Pack::from(*reinterpret_cast<const typename Register<T, N>::Unaligned*>(from));
  }

  WEFT_INLINE void store(T* to) const { *reinterpret_cast<typename Register<T, N>::Unaligned*>(to) = raw; }

  // Reads `count` numbers, 0 to N, and touches no memory past them. The other lanes are 0.
  WEFT_INLINE static Pack load(const T* from, Index count) {
#if WEFT_VECTOR_BYTES == 64 && defined(__AVX512F__)
    if constexpr (sizeof(Raw) == 64 && sizeof(T) == 4) {
      return Pack::from((Raw)_mm512_maskz_loadu_ps(static_cast<__mmask16>((1U << count) - 1), from));
    } else if constexpr (sizeof(Raw) == 64 && sizeof(T) == 8) {
      return Pack::from((Raw)_mm512_maskz_loadu_pd(static_cast<__mmask8>((1U << count) - 1), from));
    }
#elif WEFT_VECTOR_BYTES == 32 && defined(__AVX2__)
    if constexpr (sizeof(Raw) == 32 && sizeof(T) >= 4) {
      const auto wanted = (__m256i)(Pack<SameSize<T>, N>::iota() < static_cast<SameSize<T>>(count)).raw;
      return Pack::from((Raw)_mm256_maskload_ps(reinterpret_cast<const float*>(from), wanted));
    }
#endif
    Pack pack(0);
    for (int lane = 0; lane < N && lane < count; ++lane) pack.set(lane, from[lane]);
    return pack;
  }

  // Writes the first `count` lanes, 0 to N.
  WEFT_INLINE void store(T* to, Index count) const {
#if WEFT_VECTOR_BYTES == 64 && defined(__AVX512F__)
    if constexpr (sizeof(Raw) == 64 && sizeof(T) == 4) {
      return _mm512_mask_storeu_ps(to, static_cast<__mmask16>((1U << count) - 1), (__m512)raw);
    } else if constexpr (sizeof(Raw) == 64 && sizeof(T) == 8) {
      return _mm512_mask_storeu_pd(to, static_cast<__mmask8>((1U << count) - 1), (__m512d)raw);
    }
#endif
    if (count == N) return store(to);
    T values[as_size(N)];  // AVX2's masked store is slower than this on AMD's cores.
    store(values);
    Index done = 0;
    WEFT_UNROLL
    for (int piece = N / 2; piece > 0; piece /= 2) {
      if ((count & piece) == 0) continue;
      WEFT_LIBC(memcpy)(to + done, values + done, as_size(piece) * sizeof(T));
      done += piece;
    }
  }

  WEFT_INLINE friend Pack operator+(Pack a, Pack b) {
    WEFT_IN_ORDER
    return from(Raw(operand(a) + operand(b)));
  }

  WEFT_INLINE friend Pack operator-(Pack a, Pack b) {
    WEFT_IN_ORDER
    if constexpr (ignores_pragma && is_real<T>) hide<T>(b.raw);  // once more than `a`, or x - x would be taken for 0
    return from(Raw(operand(a) - operand(b)));
  }

  WEFT_INLINE friend Pack operator*(Pack a, Pack b) {
    WEFT_IN_ORDER
    Raw product = Raw(operand(a) * operand(b));
    if constexpr (hides_products && is_real<T>) hide<T>(product);
    return from(product);
  }

  WEFT_INLINE friend Pack operator/(Pack a, Pack b) {
    WEFT_IN_ORDER
#if WEFT_GUARDS_CLANG
    if constexpr (ignores_pragma && is_real<T>) asm volatile("" : "+m"(a.raw), "+m"(b.raw));  // no shared reciprocal
#endif
    return from(Raw(a.raw / b.raw));
  }

  WEFT_INLINE friend Pack operator-(Pack a) {
    if constexpr (guards_clang && is_real<T>) {
      return from(WEFT_BIT_CAST(Raw, a.integers() ^ lowest<SameSize<T>>));
    } else {
      return from(Raw(-operand(a)));
    }
  }

  WEFT_INLINE Pack& operator+=(Pack other) { return *this = *this + other; }
  WEFT_INLINE Pack& operator-=(Pack other) { return *this = *this - other; }
  WEFT_INLINE Pack& operator*=(Pack other) { return *this = *this * other; }

  WEFT_INLINE friend Flags operator==(Pack a, Pack b) {
    return ordered(a, b, compared<guards_clang>(a) == compared(b));
  }
  WEFT_INLINE friend Flags operator<(Pack a, Pack b) { return ordered(a, b, compared(a) < compared(b)); }
  WEFT_INLINE friend Flags operator<=(Pack a, Pack b) { return ordered(a, b, compared(a) <= compared(b)); }
  WEFT_INLINE friend Flags operator>(Pack a, Pack b) { return b < a; }
  WEFT_INLINE friend Flags operator>=(Pack a, Pack b) { return b <= a; }

  WEFT_INLINE friend Flags operator!=(Pack a, Pack b) {
    if constexpr (ignores_pragma) return ~(a == b);
    return {typename Flags::Raw(compared<guards_clang>(a) != compared(b))};
  }

  // The mask's numbers need only be as wide as T, so a comparison of floats can choose between integers.
  template <class U>
  WEFT_INLINE friend Pack where(Mask<U, N> mask, Pack yes, Pack no) {
    if constexpr (guards_clang && is_real<T>) {
      return from(WEFT_BIT_CAST(Raw, mask.raw ? yes.integers() : no.integers()));
    } else {
      return from(mask.raw ? yes.raw : no.raw);
    }
  }

  // a * b + c, rounded once where the processor can.
  WEFT_INLINE friend Pack fma(Pack a, Pack b, Pack c) {
    if constexpr (!WEFT_HAS_FMA || !is_real<T>) {
      return a * b + c;
    } else {
      return from(fused(operand(a), operand(b), operand(c)));
    }
  }

 private:
  WEFT_INLINE auto integers() const {
    using Integers = typename Register<SameSize<T>, N>::Type;
    return WEFT_BIT_CAST(Integers, raw);
  }

  // Integers are unsigned here, so that they wrap.
  WEFT_INLINE static auto operand(Pack pack) {
    if constexpr (!std::is_integral_v<T>) {
      if constexpr (ignores_pragma && is_real<T>) hide<T>(pack.raw);
      return pack.raw;
    } else if constexpr (N == 1) {
      return static_cast<std::make_unsigned_t<decltype(+pack.raw)>>(pack.raw);
    } else {
      return (typename Register<std::make_unsigned_t<T>, N>::Type)pack.raw;
    }
  }

  template <bool Hides = hides_compared>
  WEFT_INLINE static Raw compared(Pack pack) {
    if constexpr (Hides && is_real<T>) hide<T>(pack.raw);
    return pack.raw;
  }

  // The result of a comparison that is false beside a NaN.
  template <class Result>
  WEFT_INLINE static Flags ordered([[maybe_unused]] Pack a, [[maybe_unused]] Pack b, Result result) {
    if constexpr (ignores_pragma && is_real<T>) {
      constexpr auto most = WEFT_BIT_CAST(SameSize<T>, infinity<T>);
      constexpr auto magnitude = highest<SameSize<T>>;
      const auto a_is_number = (from(compared(a)).integers() & magnitude) <= most;
      const auto b_is_number = (from(compared(b)).integers() & magnitude) <= most;
      return {typename Flags::Raw(result & a_is_number & b_is_number)};
    } else {
      return {typename Flags::Raw(result)};
    }
  }

  WEFT_INLINE static Raw fused(Raw a, Raw b, Raw c) {
#if WEFT_GUARDS_CLANG && (defined(__FMA__) || defined(__aarch64__))
    WEFT_CONTRACTED
    return a * b + c;
#else
#if WEFT_VECTOR_BYTES > 0 && defined(__AVX512F__)
    if constexpr (sizeof(Raw) == 64 && sizeof(T) == 4) return _mm512_fmadd_ps(a, b, c);
    if constexpr (sizeof(Raw) == 64 && sizeof(T) == 8) return _mm512_fmadd_pd(a, b, c);
#endif
#if WEFT_VECTOR_BYTES > 0 && defined(__FMA__)
    if constexpr (sizeof(Raw) == 32 && sizeof(T) == 4) return _mm256_fmadd_ps(a, b, c);
    if constexpr (sizeof(Raw) == 32 && sizeof(T) == 8) return _mm256_fmadd_pd(a, b, c);
#elif WEFT_VECTOR_BYTES > 0 && defined(__aarch64__)
    if constexpr (sizeof(Raw) == 16 && sizeof(T) == 4) return vfmaq_f32(c, a, b);
    if constexpr (sizeof(Raw) == 16 && sizeof(T) == 8) return vfmaq_f64(c, a, b);
#endif
    Pack result = from(c);
    for (int lane = 0; lane < N; ++lane) {
      if constexpr (sizeof(T) == 4) {
        result.set(lane, WEFT_LIBC(fmaf)(from(a)[lane], from(b)[lane], result[lane]));
      } else {
        result.set(lane, WEFT_LIBC(fma)(from(a)[lane], from(b)[lane], result[lane]));
      }
    }
    return result.raw;
#endif
  }
};

// Joins the lanes with `join(pack, pack)`, half against half.
template <class T, int N, class Join>
WEFT_INLINE T fold_lanes(Pack<T, N> pack, Join join) {
  if constexpr (N == 1) {
    return pack.raw;
  } else {
    T values[as_size(N)];
    pack.store(values);
    return fold_lanes(join(Pack<T, N / 2>::load(values), Pack<T, N / 2>::load(values + N / 2)), join);
  }
}

template <class T, int N>
WEFT_INLINE T sum_lanes(Pack<T, N> pack) {
  return fold_lanes(pack, [](auto a, auto b) { return a + b; });
}

// For a loop that streams through memory. The processor's own prefetcher stops at the end of every page.
WEFT_INLINE void prefetch_ahead([[maybe_unused]] const void* at, [[maybe_unused]] Index bytes = 2048) {
#if WEFT_VECTOR_BYTES > 0
  WEFT_PREFETCH(
      reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(at) + static_cast<std::uintptr_t>(bytes)));
#endif
}

// The same pointer, in a register of its own. GCC would otherwise keep its parts, and add them again at each use.
template <class T>
WEFT_INLINE T* opaque(T* pointer) {
#if WEFT_VECTOR_BYTES > 0
  asm("" : "+r"(pointer));
#endif
  return pointer;
}

// The count of a whole vector, known to the compiler.
template <class T>
struct Whole {
  WEFT_INLINE constexpr operator Index() const { return lanes<T>; }
};

// Calls `body(at, count)` for each vector of [0, size). Only the last count can be short, and the one body
// serves both, so a tail does the same arithmetic as the rest.
template <class T, class Body>
WEFT_INLINE void for_each_vector(Index size, Body body) {
  Index at = 0;
  for (; at + lanes<T> <= size; at += lanes<T>) body(at, Whole<T>{});
  if constexpr (1 < lanes<T>) {
    if (at < size) body(at, size - at);
  }
}

// Loads what `for_each_vector` counts.
template <class T, class Count>
WEFT_INLINE Pack<T> load(const T* from, Count count) {
  if constexpr (std::is_integral_v<Count>) {
    return Pack<T>::load(from, count);
  } else {
    return Pack<T>::load(from);
  }
}

template <class T, class Count>
WEFT_INLINE void store(T* to, Pack<T> pack, Count count) {
  if constexpr (std::is_integral_v<Count>) {
    pack.store(to, count);
  } else {
    pack.store(to);
  }
}

}}  // namespace weft::detail::kernels::WEFT_ISA
