// Pooling, compiled once for float.
#include "weft/ops/pooling.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

WEFT_COMPILE(pool_any, PoolKind::max)
WEFT_COMPILE(pool_any, PoolKind::avg)

}}  // namespace weft::detail::WEFT_CONFIG
