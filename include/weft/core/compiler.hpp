// Every builtin, attribute and pragma that Weft asks of GCC and Clang, each with a form in standard C++20 for any
// other compiler. WEFT_STANDARD_CPP forces those forms.
#pragma once

#if defined(_MSVC_TRADITIONAL) && _MSVC_TRADITIONAL
#error "Weft needs MSVC's conforming preprocessor: pass /Zc:preprocessor"
#endif

// clang-cl has the extensions, and does not define __GNUC__.
#if (defined(__GNUC__) || defined(__clang__)) && !defined(WEFT_STANDARD_CPP)
#define WEFT_EXTENSIONS 1
#else
#define WEFT_EXTENSIONS 0
#endif

#ifdef __CUDACC__
#define WEFT_HOST_DEVICE __host__ __device__
#else
#define WEFT_HOST_DEVICE
#endif

#define WEFT_PRAGMA(...) _Pragma(#__VA_ARGS__)

#if WEFT_EXTENSIONS

// WEFT_INLINE leaves no symbol behind, so code for any instruction set may call such a function.
#define WEFT_INLINE [[gnu::always_inline]] WEFT_HOST_DEVICE inline
#define WEFT_INLINE_LAMBDA __attribute__((always_inline))
#define WEFT_NOINLINE [[gnu::noinline]]
#define WEFT_COLD [[gnu::cold, gnu::noinline]]
#define WEFT_RESTRICT __restrict
#define WEFT_SYSTEM_HEADER WEFT_PRAGMA(GCC system_header)

// A function of the C library, with no header: `WEFT_LIBC(sqrt)(x)`.
#define WEFT_LIBC(name) __builtin_##name
#define WEFT_BIT_CAST(Type, ...) __builtin_bit_cast(Type, __VA_ARGS__)
#define WEFT_UNLIKELY(...) __builtin_expect(__VA_ARGS__, 0)
#define WEFT_PREFETCH(...) __builtin_prefetch(__VA_ARGS__)
#define WEFT_TRAP() __builtin_trap()
#define WEFT_FETCH_ADD(counter, amount) __atomic_fetch_add(&(counter), amount, __ATOMIC_RELAXED)

// Of the compiler's vector types. Without extensions a vector has one lane, and is a plain number.
#define WEFT_VECTOR(bytes) __attribute__((vector_size(bytes)))
#define WEFT_UNALIGNED_VECTOR(bytes, alignment) __attribute__((vector_size(bytes), aligned(alignment), may_alias))
#define WEFT_SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#define WEFT_CONVERT_LANES(vector, ...) __builtin_convertvector(vector, __VA_ARGS__)

#else

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <atomic>
#include <bit>
#include <limits>

#define WEFT_INLINE WEFT_HOST_DEVICE inline
#define WEFT_INLINE_LAMBDA
#define WEFT_NOINLINE
#define WEFT_COLD
#define WEFT_RESTRICT
#define WEFT_SYSTEM_HEADER

#define WEFT_LIBC(name) ::name
#define WEFT_BIT_CAST(Type, ...) std::bit_cast<Type>(__VA_ARGS__)
#define WEFT_UNLIKELY(...) (__VA_ARGS__)
#define WEFT_PREFETCH(address, ...) static_cast<void>(address)
#define WEFT_TRAP() ::abort()
#define WEFT_FETCH_ADD(counter, amount) std::atomic_ref(counter).fetch_add(amount, std::memory_order_relaxed)

#define WEFT_SHUFFLE(a, b, ...) [&](int lane) { return lane == 0 ? (a) : (b); }(__VA_ARGS__)
#define WEFT_CONVERT_LANES(vector, ...) static_cast<__VA_ARGS__>(vector)

#endif

#ifdef _MSC_VER  // which would ignore the standard's spelling
#define WEFT_NO_UNIQUE_ADDRESS
#else
#define WEFT_NO_UNIQUE_ADDRESS [[no_unique_address]]
#endif

#if defined(__CUDA_ARCH__)
#define WEFT_UNROLL_BY(count) WEFT_PRAGMA(unroll count)
#define WEFT_UNROLL WEFT_PRAGMA(unroll)
#elif WEFT_EXTENSIONS && !defined(__CUDACC__)
#define WEFT_UNROLL_BY(count) WEFT_PRAGMA(GCC unroll count)
#define WEFT_UNROLL WEFT_UNROLL_BY(32)
#else
#define WEFT_UNROLL_BY(count)
#define WEFT_UNROLL
#endif

// WEFT_SHARED: one copy in the process, even among plug-ins built with -fvisibility=hidden.
// WEFT_OPTIONAL: a function that is null unless something else in the program defines it.
#if WEFT_EXTENSIONS && !defined(_WIN32)
#define WEFT_SHARED __attribute__((visibility("default")))
#define WEFT_OPTIONAL [[gnu::weak]] WEFT_SHARED
#else
#define WEFT_SHARED
#endif

// WEFT_FAST_MATH: whether the compiler says that it has -ffast-math or a part of it.
// __GCC_IEC_559 tells of every part, but is always 0 on a core whose doubles are in software.
#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__) || defined(_M_FP_FAST) || \
    defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || defined(__NO_SIGNED_ZEROS__) ||            \
    (defined(__GCC_IEC_559) && __GCC_IEC_559 == 0 && (defined(__SSE2__) || (defined(__ARM_FP) && (__ARM_FP & 8))))
#define WEFT_FAST_MATH 1
#else
#define WEFT_FAST_MATH 0
#endif

#if WEFT_FAST_MATH && !WEFT_EXTENSIONS
#error "Standard C++ cannot set fast math aside: compile the files that include Weft without it, as with /fp:precise"
#endif

// What stands between these two has IEEE arithmetic, whatever the program's flags say.
#if WEFT_EXTENSIONS && defined(__clang__) && !defined(__CUDACC__)  // It has no macro for most parts of -ffast-math.
#define WEFT_FLOAT_CONTROL(...)                             \
  WEFT_PRAGMA(clang diagnostic push)                        \
  WEFT_PRAGMA(clang diagnostic ignored "-Wignored-pragmas") \
  WEFT_PRAGMA(float_control(__VA_ARGS__)) WEFT_PRAGMA(clang diagnostic pop)
#define WEFT_BEGIN_IEEE WEFT_FLOAT_CONTROL(precise, on, push)
#define WEFT_END_IEEE WEFT_FLOAT_CONTROL(pop)
#elif WEFT_FAST_MATH && !defined(__CUDACC__)
#define WEFT_BEGIN_IEEE                                                                                          \
  WEFT_PRAGMA(GCC push_options)                                                                                  \
  WEFT_PRAGMA(                                                                                                   \
      GCC optimize("no-unsafe-math-optimizations", "no-associative-math", "no-reciprocal-math", "signed-zeros")) \
  WEFT_PRAGMA(GCC optimize("no-finite-math-only", "no-allow-store-data-races"))
#define WEFT_END_IEEE WEFT_PRAGMA(GCC pop_options)
#else
#define WEFT_BEGIN_IEEE
#define WEFT_END_IEEE
#endif

// Whether Clang's flags can reach a kernel's arithmetic, as kernels/cpu/strict.hpp tells. The compiled kernels have
// flags of their own. The two pragmas hold for the rest of a block.
#if WEFT_EXTENSIONS && defined(__clang__) && !defined(__CUDACC__) && !defined(WEFT_COMPILING_ISA)
#define WEFT_GUARDS_CLANG 1
#define WEFT_IN_ORDER WEFT_PRAGMA(clang fp reassociate(off))
#define WEFT_CONTRACTED WEFT_PRAGMA(clang fp contract(on) reassociate(off))
#else
#define WEFT_GUARDS_CLANG 0
#define WEFT_IN_ORDER
#endif

// Each sets `result`, and is true if that is not the exact one. The result's type is a signed integer.
#if WEFT_EXTENSIONS
#define WEFT_SUM_OVERFLOWS(a, b, result) __builtin_add_overflow(a, b, &(result))
#define WEFT_PRODUCT_OVERFLOWS(a, b, result) __builtin_mul_overflow(a, b, &(result))
#else
#define WEFT_SUM_OVERFLOWS(a, b, result) ::weft::detail::sum_overflows(a, b, result)
#define WEFT_PRODUCT_OVERFLOWS(a, b, result) ::weft::detail::product_overflows(a, b, result)

namespace weft::detail {

template <class T>
constexpr bool sum_overflows(long long a, long long b, T& result) {
  const auto sum = static_cast<long long>(static_cast<unsigned long long>(a) + static_cast<unsigned long long>(b));
  result = static_cast<T>(sum);
  return (b < 0 ? sum > a : sum < a) || result != sum;
}

template <class T>
constexpr bool product_overflows(long long a, long long b, T& result) {
  const auto product = static_cast<long long>(static_cast<unsigned long long>(a) * static_cast<unsigned long long>(b));
  result = static_cast<T>(product);
  if (a == -1) return b == (std::numeric_limits<long long>::min)() || result != product;
  return (a != 0 && product / a != b) || result != product;
}

}  // namespace weft::detail

#endif
