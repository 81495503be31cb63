// The processor's vector instructions, from the smallest header that has them.
#pragma once

#include "weft/core/compiler.hpp"

#if defined(__CUDACC__)
#elif defined(_M_X64) && !WEFT_EXTENSIONS
#include <emmintrin.h>
#elif defined(__AVX__)
#include <immintrin.h>
#elif defined(__SSE2__)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#elif defined(__wasm_simd128__)
#include <wasm_simd128.h>
#endif

// Whether there are SSE2's intrinsics, which every compiler for x86 has.
#if (defined(__SSE2__) || defined(_M_X64)) && !defined(__CUDACC__)
#define WEFT_HAS_SSE2 1
#else
#define WEFT_HAS_SSE2 0
#endif
