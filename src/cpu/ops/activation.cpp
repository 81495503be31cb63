// The commonest activations, compiled once for float.
#include "weft/ops/activation.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

WEFT_COMPILE(map_any, kernels::Relu)
WEFT_COMPILE(map_any, kernels::Sigmoid)
WEFT_COMPILE(map_any, kernels::Tanh)
WEFT_COMPILE(map_any, kernels::Silu)

}}  // namespace weft::detail::WEFT_CONFIG
