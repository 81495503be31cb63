// WEFT_MARCH names the processors that this unit is compiled for, and with the headers alone is a part of Weft's inline
// namespaces. The linker keeps one copy of an inline function, so without it a unit for AVX could lend its copies to
// one for any x86-64.
//
// The name tells the usual values of -march apart. A build that needs finer differences defines it for each unit.
#pragma once

#if defined(WEFT_MARCH)
#elif defined(__APX_F__)
#define WEFT_MARCH _apx
#elif defined(__AVX10_2__)
#define WEFT_MARCH _avx10
#elif defined(__AVX512FP16__)
#define WEFT_MARCH _avx512fp16
#elif defined(__AVX512BF16__) && defined(__AVX512VBMI__)
#define WEFT_MARCH _avx512vbmi_bf16
#elif defined(__AVX512BF16__)
#define WEFT_MARCH _avx512bf16
#elif defined(__AVX512VBMI__)
#define WEFT_MARCH _avx512vbmi
#elif defined(__AVX512VNNI__)
#define WEFT_MARCH _avx512vnni
#elif defined(__AVX512BW__)
#define WEFT_MARCH _avx512bw
#elif defined(__AVX512F__)
#define WEFT_MARCH _avx512
#elif defined(__AVXVNNI__)
#define WEFT_MARCH _avxvnni
#elif defined(__AVX2__) && defined(__SSE4A__)
#define WEFT_MARCH _avx2_amd
#elif defined(__AVX2__) && defined(__BMI2__)
#define WEFT_MARCH _avx2_bmi
#elif defined(__AVX2__) && defined(__FMA__)
#define WEFT_MARCH _avx2_fma
#elif defined(__AVX2__)
#define WEFT_MARCH _avx2
#elif defined(__FMA__) || defined(__FMA4__)
#define WEFT_MARCH _fma
#elif defined(__F16C__)
#define WEFT_MARCH _f16c
#elif defined(__AVX__)
#define WEFT_MARCH _avx
#elif defined(__SSE4_2__)
#define WEFT_MARCH _sse42
#elif defined(__SSE4_1__)
#define WEFT_MARCH _sse41
#elif defined(__SSSE3__)
#define WEFT_MARCH _ssse3
#elif defined(__SSE3__)
#define WEFT_MARCH _sse3
#elif defined(__ARM_FEATURE_SVE2)
#define WEFT_MARCH _sve2
#elif defined(__ARM_FEATURE_SVE)
#define WEFT_MARCH _sve
#elif defined(__ARM_FEATURE_MATMUL_INT8)
#define WEFT_MARCH _i8mm
#elif defined(__ARM_FEATURE_DOTPROD)
#define WEFT_MARCH _dotprod
#elif defined(__ARM_FEATURE_ATOMICS)
#define WEFT_MARCH _lse
#else
#define WEFT_MARCH
#endif
