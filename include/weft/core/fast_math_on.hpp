// Gives back the flags that fast_math_off.hpp set aside.

#undef WEFT_FLAGS_ARE_SET_ASIDE

#if defined(__CUDACC__)
#elif defined(__clang__)
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wignored-pragmas"
#pragma float_control(pop)
#pragma clang diagnostic pop
#elif defined(__GNUC__) && WEFT_FAST_MATH
#pragma GCC pop_options
#endif
