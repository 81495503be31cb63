#include "weft/kernels/cpu/loss.hpp"

#include "weft/kernels/cpu/map.hpp"

#include "entry.hpp"
#include "functors.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

WEFT_LOSS_FUNCTORS(WEFT_COMPILE_FUNCTOR)
WEFT_COMPILE_REAL(ClassLoss)
WEFT_COMPILE_REAL(ClassLossBackward)
WEFT_COMPILE_REAL(CheckProbabilities)

}}  // namespace weft::detail::kernels::WEFT_RELEASE
