#include "weft/kernels/cpu/pooling.hpp"

#include "../entry.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

WEFT_COMPILE_REAL(MaxPool)
WEFT_COMPILE(LinearPool<float, PoolBy::tap, false>)
WEFT_COMPILE(LinearPool<float, PoolBy::tap, true>)
WEFT_COMPILE(LinearPool<float, PoolBy::average, false>)
WEFT_COMPILE(LinearPool<float, PoolBy::average, true>)
WEFT_COMPILE(LinearPool<double, PoolBy::tap, false>)
WEFT_COMPILE(LinearPool<double, PoolBy::tap, true>)
WEFT_COMPILE(LinearPool<double, PoolBy::average, false>)
WEFT_COMPILE(LinearPool<double, PoolBy::average, true>)

}}  // namespace weft::detail::kernels::WEFT_RELEASE
