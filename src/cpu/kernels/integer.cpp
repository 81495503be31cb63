#include "../entry.hpp"
#include "weft/kernels/cpu/integer_convolution.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

WEFT_COMPILE(IntegerConvolution<std::uint8_t>)
WEFT_COMPILE(IntegerConvolution<std::int32_t>)
WEFT_COMPILE(IntegerConvolution<float>)
WEFT_COMPILE(IntegerPool<std::uint8_t>)
WEFT_COMPILE(IntegerPool<float>)
WEFT_COMPILE(Rescale<std::uint8_t>)
WEFT_COMPILE(Rescale<float>)
WEFT_COMPILE(QuantizeValues)

}}  // namespace weft::detail::kernels::WEFT_RELEASE
