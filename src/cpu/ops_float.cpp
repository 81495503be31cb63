// The erased ops that WEFT_PRECOMPILE marks, for float.
#define WEFT_EXTERN_FLOAT

#include "weft/weft.hpp"
