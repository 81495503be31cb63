// Gives back the flags that fast_math_off.hpp set aside.

#undef WEFT_FLAGS_ARE_SET_ASIDE

WEFT_END_IEEE
