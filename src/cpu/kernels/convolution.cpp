#include "weft/kernels/cpu/convolution.hpp"

#include "../entry.hpp"
#include "weft/kernels/cpu/convolution_weight.hpp"
#include "weft/kernels/cpu/small_convolution.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

WEFT_COMPILE_REAL(Convolution)
WEFT_COMPILE_REAL(ConvolutionInputGradient)
WEFT_COMPILE_REAL(ConvolutionWeightGradient)
WEFT_COMPILE_HALVES(Convolution)
WEFT_COMPILE_HALVES(ConvolutionInputGradient)
WEFT_COMPILE_HALVES(ConvolutionWeightGradient)
WEFT_COMPILE(QuantizedConvolution)

}}  // namespace weft::detail::kernels::WEFT_RELEASE
