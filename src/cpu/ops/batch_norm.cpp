// Batch, instance and group norm, compiled once for float.
#include "weft/ops/batch_norm.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

WEFT_COMPILE(channel_norm_any)

}}  // namespace weft::detail::WEFT_CONFIG
