// Keeps a compiler from changing the arithmetic of a Pack, where core/fast_math_off.hpp is not enough.
//
// GCC contracts products into sums by default. Clang leaves the command line's flags on each call, negation and choice
// between floats, so a Pack has none of these, and off x86 it may ignore the pragma altogether.
#pragma once

#include "weft/core/dtype.hpp"
#include "weft/kernels/cpu/isa.hpp"

#if WEFT_FAST_MATH && !defined(WEFT_FLAGS_ARE_SET_ASIDE)
#error "With -ffast-math or a part of it, include <weft/weft.hpp> before any header of its parts"
#endif

namespace weft::detail::kernels { inline namespace WEFT_ISA {

inline constexpr bool guards_clang = WEFT_GUARDS_CLANG;

// Flags on a call's result could settle a comparison. `==` and `!=`, which find NaN, are guarded even where no macro
// tells of the flags.
inline constexpr bool hides_compared = WEFT_GUARDS_CLANG && WEFT_FAST_MATH;

#if defined(__x86_64__)
inline constexpr bool ignores_pragma = false;
#else
inline constexpr bool ignores_pragma = hides_compared;
#endif

#if WEFT_HAS_FMA && !WEFT_GUARDS_CLANG && !defined(__CUDACC__) && !defined(WEFT_COMPILING_ISA)
inline constexpr bool hides_products = true;
#else
inline constexpr bool hides_products = WEFT_HAS_FMA && hides_compared;
#endif

#if defined(__AVX512F__)
inline constexpr std::size_t widest_register = 64;
#elif defined(__AVX__)
inline constexpr std::size_t widest_register = 32;
#else
inline constexpr std::size_t widest_register = 16;
#endif

// Makes the compiler forget what it knows of a register of T, with no instruction.
template <class T, class Raw>
WEFT_INLINE void hide([[maybe_unused]] Raw& raw) {
#if WEFT_GUARDS_CLANG  // To it an asm is one more call, so this one takes integers.
  // NOLINTNEXTLINE(modernize-use-using): the attribute needs a typedef
  typedef std::int32_t Words WEFT_VECTOR(sizeof(Raw));
  using Word = std::conditional_t<sizeof(Raw) == 4, std::int32_t, std::int64_t>;
  using Integers = std::conditional_t<sizeof(Raw) <= 8, Word, Words>;
  auto bits = WEFT_BIT_CAST(Integers, raw);
  if constexpr (sizeof(Raw) <= sizeof(void*)) {
    asm("" : "+r"(bits));
#if defined(__x86_64__)
  } else if constexpr (sizeof(Raw) <= widest_register) {
    asm("" : "+v"(bits));
#elif defined(__aarch64__)
  } else if constexpr (sizeof(Raw) <= widest_register) {
    asm("" : "+w"(bits));
#endif
  } else {
    asm("" : "+m"(bits));
  }
  raw = WEFT_BIT_CAST(Raw, bits);
#elif defined(__CUDACC__)
#elif !WEFT_EXTENSIONS
  const volatile Raw stored = raw;
  raw = stored;
#elif defined(__x86_64__)
  if constexpr (sizeof(Raw) <= widest_register) asm("" : "+v"(raw));
#elif defined(__aarch64__)
  asm("" : "+w"(raw));
#elif defined(__arm__)
  if constexpr (sizeof(T) == 4) asm("" : "+t"(raw));
#else
  asm("" : "+m"(raw));
#endif
}

}}  // namespace weft::detail::kernels::WEFT_ISA
