#include "weft/kernels/cpu/convolution.hpp"

#include "../entry.hpp"
#include "weft/kernels/cpu/convolution_weight.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

WEFT_COMPILE_REAL(Convolution)
WEFT_COMPILE_REAL(ConvolutionInputGradient)
WEFT_COMPILE_REAL(ConvolutionWeightGradient)

}}  // namespace weft::detail::kernels::WEFT_RELEASE
