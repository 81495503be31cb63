// The version, the build configuration, and the few compiler attributes that Weft uses.
#pragma once

#include <cstddef>
#include <cstdint>

#include "weft/core/fast_math.hpp"

#define WEFT_VERSION_MAJOR 0
#define WEFT_VERSION_MINOR 2
#define WEFT_VERSION_PATCH 0

#if defined(WEFT_FREESTANDING) && defined(WEFT_PRECOMPILED)
#error "WEFT_FREESTANDING works with the headers alone: link weft::headers, not weft::weft"
#endif

#if defined(__cpp_exceptions) && !defined(WEFT_FREESTANDING)
#define WEFT_EXCEPTIONS 1
#else
#define WEFT_EXCEPTIONS 0
#endif

// Every declaration stands in one of two inline namespaces. WEFT_RELEASE holds what is the same in every
// configuration, which is all that compiled code may see. WEFT_CONFIG holds the rest, so that translation
// units that disagree on the configuration share no inline definition.
#define WEFT_RELEASE v0_2_0
#if defined(WEFT_FREESTANDING)
#define WEFT_CONFIG v0_2_0f
#elif defined(WEFT_PRECOMPILED) && WEFT_EXCEPTIONS
#define WEFT_CONFIG v0_2_0pe
#elif defined(WEFT_PRECOMPILED)
#define WEFT_CONFIG v0_2_0p
#elif WEFT_EXCEPTIONS
#define WEFT_CONFIG v0_2_0he
#else
#define WEFT_CONFIG v0_2_0h
#endif

#ifdef __CUDACC__
#define WEFT_HOST_DEVICE __host__ __device__
#else
#define WEFT_HOST_DEVICE
#endif

// WEFT_INLINE leaves no symbol behind, so code for any instruction set may call such a function.
#ifdef __GNUC__
#define WEFT_INLINE [[gnu::always_inline]] WEFT_HOST_DEVICE inline
#define WEFT_INLINE_LAMBDA __attribute__((always_inline))
#define WEFT_NOINLINE [[gnu::noinline]]
#define WEFT_COLD [[gnu::cold, gnu::noinline]]
#else
#define WEFT_INLINE WEFT_HOST_DEVICE inline
#define WEFT_INLINE_LAMBDA
#define WEFT_NOINLINE
#define WEFT_COLD
#endif

// As WEFT_INLINE, for code in no hot loop. A freestanding build has one instruction set, so there the compiler may
// keep a single copy.
#ifdef WEFT_FREESTANDING
#define WEFT_OUTLINABLE inline
#else
#define WEFT_OUTLINABLE WEFT_INLINE
#endif

#if defined(__CUDA_ARCH__)
#define WEFT_UNROLL _Pragma("unroll")
#elif defined(__GNUC__) && !defined(__CUDACC__)
#define WEFT_UNROLL _Pragma("GCC unroll 32")
#else
#define WEFT_UNROLL
#endif

// One copy in the process, even among plug-ins built with -fvisibility=hidden.
#if defined(__GNUC__) && !defined(_WIN32)
#define WEFT_SHARED __attribute__((visibility("default")))
#else
#define WEFT_SHARED
#endif

#ifdef WEFT_FREESTANDING
#define WEFT_THREAD_LOCAL
#else
#define WEFT_THREAD_LOCAL thread_local
#endif

namespace weft { inline namespace WEFT_RELEASE {

/// The type of extents, strides and offsets.
using Index = std::ptrdiff_t;

/// An extent that is known only at run time.
inline constexpr Index dyn = -1;

/// The most axes that a tensor can have.
inline constexpr int max_rank = 8;

}}  // namespace weft::WEFT_RELEASE

namespace weft::detail { inline namespace WEFT_RELEASE {

template <class T>
WEFT_INLINE constexpr T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
WEFT_INLINE constexpr T larger(T a, T b) {
  return a < b ? b : a;
}

WEFT_INLINE constexpr Index divide_up(Index count, Index unit) { return (count + unit - 1) / unit; }

WEFT_INLINE constexpr Index round_up(Index count, Index unit) { return divide_up(count, unit) * unit; }

}}  // namespace weft::detail::WEFT_RELEASE

namespace weft::detail { inline namespace WEFT_CONFIG {

#ifdef WEFT_FREESTANDING
inline constexpr bool freestanding = true;
#else
inline constexpr bool freestanding = false;
#endif

}}  // namespace weft::detail::WEFT_CONFIG
