// The mathematical functions of a Pack, found by argument-dependent lookup. Unless its comment says otherwise, each
// is within 4 units in the last place, and agrees with the C library at zeros, subnormals, infinities and NaN.
#pragma once

#include "weft/kernels/cpu/math/basic.hpp"
#include "weft/kernels/cpu/math/exponential.hpp"
#include "weft/kernels/cpu/math/trigonometric.hpp"
