#include "weft/kernels/cpu/lines.hpp"

#include "entry.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

WEFT_COMPILE_REAL(Softmax)
WEFT_COMPILE_REAL(SoftmaxBackward)
WEFT_COMPILE_REAL(CumulativeSum)

}}  // namespace weft::detail::kernels::WEFT_RELEASE
