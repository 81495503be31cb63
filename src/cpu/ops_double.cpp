// The erased ops that WEFT_PRECOMPILE marks, for double.
#define WEFT_EXTERN_DOUBLE

#include "weft/weft.hpp"
