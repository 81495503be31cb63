// Compiles the functions that WEFT_PRECOMPILE_FILES marks.
#define WEFT_COMPILING_FILES

#include "weft/io/checkpoint.hpp"
#include "weft/io/weights.hpp"
