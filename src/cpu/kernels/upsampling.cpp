#include "weft/kernels/cpu/upsampling.hpp"

#include "../entry.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

WEFT_COMPILE_REAL(Interpolate)

}}  // namespace weft::detail::kernels::WEFT_RELEASE
