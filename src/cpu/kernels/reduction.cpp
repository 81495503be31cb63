#include "weft/kernels/cpu/reduction.hpp"

#include "entry.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

WEFT_COMPILE_REAL(Sum)
WEFT_COMPILE_REAL(SquaredDeviation)
WEFT_COMPILE_REAL(Prod)
WEFT_COMPILE_REAL(FirstMatch)
WEFT_COMPILE(Extreme<float, true>)
WEFT_COMPILE(Extreme<float, false>)
WEFT_COMPILE(Extreme<double, true>)
WEFT_COMPILE(Extreme<double, false>)

}}  // namespace weft::detail::kernels::WEFT_RELEASE
