// Convolution, compiled once for float.
#include "weft/nn/convolution.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

WEFT_COMPILE(conv_any)
WEFT_COMPILE(conv_padded)

}}  // namespace weft::detail::WEFT_CONFIG
