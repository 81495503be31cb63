// The instruction set of this translation unit, and the namespace that keeps its code apart from any other's.
//
// Code in WEFT_ISA may call only its own namespace, WEFT_INLINE functions, builtins and the C library. Anything
// else, `std::` included, could leave a shared symbol that holds instructions which the processor lacks.
#pragma once

#include "weft/core/config.hpp"

// Set it to 0 for scalar code, or above the processor's width to run a wider set's tile shapes on this one.
#ifndef WEFT_VECTOR_BYTES
#if !WEFT_EXTENSIONS || defined(__CUDACC__)
#define WEFT_VECTOR_BYTES 0
#elif defined(__AVX512F__) && defined(__AVX512DQ__) && defined(__AVX512VL__) && defined(__AVX512BW__)
#define WEFT_VECTOR_BYTES 64
#elif defined(__AVX2__)
#define WEFT_VECTOR_BYTES 32
#elif defined(__SSE2__) || defined(__aarch64__) || defined(__wasm_simd128__)
#define WEFT_VECTOR_BYTES 16
#else
#define WEFT_VECTOR_BYTES 0
#endif
#endif

#ifndef WEFT_HAS_FMA
#if defined(__FMA__) || defined(__AVX512F__) || defined(__ARM_FEATURE_FMA) || defined(__FP_FAST_FMAF)
#define WEFT_HAS_FMA 1
#else
#define WEFT_HAS_FMA 0
#endif
#endif

#define WEFT_ISA_PASTE(config, kind, bytes, fma) config##_##kind##bytes##_##fma
#define WEFT_ISA_NAME(...) WEFT_ISA_PASTE(__VA_ARGS__)
#ifdef WEFT_COMPILING_ISA
#define WEFT_ISA WEFT_ISA_NAME(WEFT_RELEASE, compiled, WEFT_VECTOR_BYTES, WEFT_HAS_FMA)
#else
#define WEFT_ISA WEFT_ISA_NAME(WEFT_CONFIG, vector, WEFT_VECTOR_BYTES, WEFT_HAS_FMA)
#endif

namespace weft::detail::kernels { inline namespace WEFT_ISA {

inline constexpr int vector_bytes = WEFT_VECTOR_BYTES;

#if WEFT_VECTOR_BYTES == 64 || defined(__aarch64__)
inline constexpr int vector_registers = 32;
#else
inline constexpr int vector_registers = 16;
#endif

}}  // namespace weft::detail::kernels::WEFT_ISA
