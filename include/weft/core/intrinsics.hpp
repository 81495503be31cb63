// The processor's vector instructions, from the smallest header that has them.
#pragma once

#if !defined(__GNUC__) || defined(__CUDACC__)
#elif defined(__AVX__)
#include <immintrin.h>
#elif defined(__SSE2__)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif
