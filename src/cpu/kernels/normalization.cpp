#include "weft/kernels/cpu/channel_norm.hpp"
#include "weft/kernels/cpu/row_norm.hpp"

#include "../entry.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

WEFT_COMPILE_REAL(RowNorm)
WEFT_COMPILE_REAL(RowNormBackward)
WEFT_COMPILE_REAL(ChannelNorm)
WEFT_COMPILE_REAL(ChannelNormBackward)

}}  // namespace weft::detail::kernels::WEFT_RELEASE
