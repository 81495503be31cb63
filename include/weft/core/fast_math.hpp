// WEFT_FAST_MATH: whether the compiler says that it has -ffast-math or a part of it.
#pragma once

// __GCC_IEC_559 tells of every part, but is always 0 on a core whose doubles are in software.
#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__) ||             \
    defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || defined(__NO_SIGNED_ZEROS__) || \
    (defined(__GCC_IEC_559) && __GCC_IEC_559 == 0 && (defined(__SSE2__) || (defined(__ARM_FP) && (__ARM_FP & 8))))
#define WEFT_FAST_MATH 1
#else
#define WEFT_FAST_MATH 0
#endif
