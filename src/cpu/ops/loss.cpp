// The squared and the absolute error, compiled once for float.
#include "weft/ops/loss.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

WEFT_COMPILE(plain_loss_any, kernels::SquaredError)
WEFT_COMPILE(plain_loss_any, kernels::AbsoluteError)

}}  // namespace weft::detail::WEFT_CONFIG
