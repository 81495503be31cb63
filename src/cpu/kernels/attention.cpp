#include "weft/kernels/cpu/attention.hpp"

#include "../entry.hpp"
#include "weft/kernels/cpu/half_attention.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

WEFT_COMPILE_REAL(Attention)
WEFT_COMPILE_REAL(AttentionGradient)
WEFT_COMPILE_HALVES(Attention)
WEFT_COMPILE_HALVES(AttentionGradient)

}}  // namespace weft::detail::kernels::WEFT_RELEASE
