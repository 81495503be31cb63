#include "weft/kernels/cpu/recurrent.hpp"

#include "../entry.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

WEFT_COMPILE_REAL(Recurrence)
WEFT_COMPILE_REAL(RecurrenceGradient)

}}  // namespace weft::detail::kernels::WEFT_RELEASE
