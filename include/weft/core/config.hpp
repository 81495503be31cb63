// The version and the build configuration.
#pragma once

#include <cstddef>
#include <cstdint>

#include "weft/core/compiler.hpp"
#include "weft/core/march.hpp"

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

// Whether the program calls the library's own copies of ops, of capture and of the file formats. Those throw, and
// share vectors with their caller, which libstdc++'s debug mode lays out differently.
#if defined(WEFT_PRECOMPILED) && WEFT_EXCEPTIONS && !defined(_GLIBCXX_DEBUG)
#define WEFT_CALLS_COMPILED 1
#else
#define WEFT_CALLS_COMPILED 0
#endif

// A program and a library that disagree on how a string is laid out must not link.
#if defined(__GLIBCXX__) && !_GLIBCXX_USE_CXX11_ABI
#define WEFT_STRINGS _old_string_abi
#elif defined(_LIBCPP_VERSION)
#define WEFT_STRINGS _libcxx
#else
#define WEFT_STRINGS
#endif

// Every declaration stands in one of two inline namespaces. WEFT_RELEASE holds what is the same in every
// configuration, which is all that compiled code may see. WEFT_CONFIG holds the rest, so that translation
// units that disagree on the configuration share no inline definition.
#define WEFT_PASTE(a, b) a##b
#define WEFT_JOIN(a, b) WEFT_PASTE(a, b)
#ifdef WEFT_PRECOMPILED
#define WEFT_RELEASE WEFT_JOIN(v0_2_0, WEFT_STRINGS)
#else
#define WEFT_RELEASE WEFT_JOIN(v0_2_0, WEFT_MARCH)
#endif
#if defined(WEFT_FREESTANDING)
#define WEFT_CONFIG WEFT_JOIN(v0_2_0f, WEFT_MARCH)
#elif WEFT_CALLS_COMPILED
#define WEFT_CONFIG v0_2_0pe
#elif defined(WEFT_PRECOMPILED) && WEFT_EXCEPTIONS
#define WEFT_CONFIG v0_2_0pe_glibcxx_debug
#elif defined(WEFT_PRECOMPILED)
#define WEFT_CONFIG v0_2_0p
#elif WEFT_EXCEPTIONS
#define WEFT_CONFIG WEFT_JOIN(v0_2_0he, WEFT_MARCH)
#else
#define WEFT_CONFIG WEFT_JOIN(v0_2_0h, WEFT_MARCH)
#endif

// As WEFT_INLINE, for code in no hot loop. A freestanding build has one instruction set, so there the compiler may
// keep a single copy.
#ifdef WEFT_FREESTANDING
#define WEFT_OUTLINABLE inline
#else
#define WEFT_OUTLINABLE WEFT_INLINE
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

// A count, where the language or the standard library wants an unsigned one.
WEFT_INLINE constexpr std::size_t as_size(Index count) { return static_cast<std::size_t>(count); }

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
