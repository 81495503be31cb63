#include "weft/kernels/cpu/loss.hpp"

#include "weft/kernels/cpu/map.hpp"
#include "weft/kernels/functors/loss.hpp"

#include "entry.hpp"

namespace weft::detail::kernels::inline WEFT_RELEASE {

WEFT_COMPILE_FUNCTOR(SquaredError)
WEFT_COMPILE_FUNCTOR(AbsoluteError)
WEFT_COMPILE_FUNCTOR(HuberError)
WEFT_COMPILE_FUNCTOR(SmoothAbsoluteError)
WEFT_COMPILE_FUNCTOR(BinaryCrossEntropy)
WEFT_COMPILE_FUNCTOR(BinaryCrossEntropyWithLogits)
WEFT_COMPILE_FUNCTOR(KlDivergence)
WEFT_COMPILE_REAL(ClassLoss)
WEFT_COMPILE_REAL(ClassLossBackward)
WEFT_COMPILE_REAL(CheckProbabilities)

}  // namespace weft::detail::kernels::inline WEFT_RELEASE
