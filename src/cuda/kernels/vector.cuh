// Reads and writes of several neighboring elements at once. 16-bit floats are widened as they are read.
#pragma once

#include "cuda/kernels/grid.cuh"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

// The widest access that a thread can make is 16 bytes.
template <class T>
inline constexpr int widest = 16 / static_cast<int>(sizeof(T));

// The unsigned integer as large as T, for kernels that only move elements.
template <class T>
using BitsOf = std::conditional_t<sizeof(T) <= 2, std::conditional_t<sizeof(T) == 1, std::uint8_t, std::uint16_t>,
                                  std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>;

// Whether each pointer, unless it is null, can start a vector of `lanes` elements.
template <class... T>
WEFT_INLINE bool aligned(int lanes, const T*... pointers) {
  return ((reinterpret_cast<std::uintptr_t>(pointers) % smaller<std::size_t>(lanes * sizeof(T), 16) == 0) && ...);
}

// The lanes for dense rows of `width` elements: the widest, or 1.
template <class T, class... Other>
int lanes_for(Index width, const Other*... pointers) {
  return width % widest<T> == 0 && aligned(widest<T>, pointers...) ? widest<T> : 1;
}

// One of the two 16-bit floats in a word.
template <class T>
WEFT_DEVICE float widen_half(std::uint32_t word, int upper) {
  if constexpr (std::is_same_v<T, bfloat16>) {
    return __builtin_bit_cast(float, upper != 0 ? word & 0xFFFF0000U : word << 16);
  } else {
    const auto bits = static_cast<std::uint16_t>(upper != 0 ? word >> 16 : word);
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    return __builtin_bit_cast(T, bits);
#endif
  }
}

template <class T>
WEFT_DEVICE std::uint32_t narrow_halves(float lower, float upper) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  std::uint32_t word;
  if constexpr (std::is_same_v<T, bfloat16>) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(upper), "f"(lower));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(upper), "f"(lower));
  }
  return word;
#else
  return T(lower).bits | std::uint32_t{T(upper).bits} << 16;
#endif
}

// Small elements stay packed in words until they are used, which saves registers and leaves the read in flight.
template <class T, int N>
struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Vector {
  static constexpr bool packed = sizeof(T) < 4;
  using Word = std::conditional_t<!packed, T, std::conditional_t<(N * sizeof(T) < 4), BitsOf<T[N]>, std::uint32_t>>;
  static constexpr int per_word = sizeof(Word) / sizeof(T);

  Word words[N / per_word];

  WEFT_DEVICE Wide<T> operator[](int lane) const {
    if constexpr (is_half<T>) {
      return widen_half<T>(words[lane / per_word], lane % per_word);
    } else if constexpr (packed) {
      return static_cast<T>(static_cast<BitsOf<T>>(words[lane / per_word] >> lane % per_word * 8 * sizeof(T)));
    } else {
      return words[lane];
    }
  }

  // The vector of `value(lane)`.
  template <class Value>
  WEFT_DEVICE static Vector of(Value value) {
    Vector made{};
    WEFT_UNROLL
    for (int lane = 0; lane < N; lane += is_half<T> ? 2 : 1) {
      if constexpr (is_half<T>) {
        made.words[lane / 2] = static_cast<Word>(narrow_halves<T>(value(lane), N > 1 ? value(lane + 1) : 0));
      } else if constexpr (packed) {
        made.words[lane / per_word] |= Word{static_cast<T>(value(lane))} << lane % per_word * 8 * sizeof(T);
      } else {
        made.words[lane] = value(lane);
      }
    }
    return made;
  }

  // To global memory. Left to itself, nvcc 13 often forgets the alignment and writes word by word.
  WEFT_DEVICE void write(T* to) const {
#ifdef __CUDA_ARCH__
    if constexpr (sizeof(Vector) == 16) {
      const auto all = __builtin_bit_cast(uint4, *this);
      asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};"
                   :
                   : "l"(__cvta_generic_to_global(to)), "r"(all.x), "r"(all.y), "r"(all.z), "r"(all.w)
                   : "memory");
    } else
#endif
    {
      *reinterpret_cast<Vector*>(to) = *this;
    }
  }
};

template <int N, class T>
WEFT_DEVICE Vector<T, N> read(const T* from) {
  return *reinterpret_cast<const Vector<T, N>*>(from);
}

// `absent` in every lane where there is no tensor.
template <int N, class T>
WEFT_DEVICE Vector<T, N> read_or(const T* from, Index at, Wide<T> absent) {
  return from != nullptr ? read<N>(from + at) : Vector<T, N>::of([=](int) { return absent; });
}

template <int N, class T, class Value>
WEFT_DEVICE void write_each(T* to, Value value) {
  Vector<T, N>::of(value).write(to);
}

template <class T>
WEFT_DEVICE Wide<T> read_one(const T* from) {
  return read<1>(from)[0];
}

template <class T>
WEFT_DEVICE void write_one(T* to, Wide<T> value) {
  write_each<1>(to, [=](int) { return value; });
}

template <int N, class Body>
WEFT_DEVICE void for_lanes(Body body) {
  WEFT_UNROLL
  for (int lane = 0; lane < N; ++lane) body(lane);
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE
