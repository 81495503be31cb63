// The cross-entropy of classes, compiled once for float.
#include "weft/ops/cross_entropy.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

WEFT_COMPILE(class_loss_any)

}}  // namespace weft::detail::WEFT_CONFIG
