#include "weft/kernels/cpu/attention.hpp"

#include "../entry.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

WEFT_COMPILE_REAL(Attention)
WEFT_COMPILE_REAL(AttentionGradient)

}}  // namespace weft::detail::kernels::WEFT_RELEASE
