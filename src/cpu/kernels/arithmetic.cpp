#include "weft/kernels/functors/arithmetic.hpp"

#include "weft/kernels/cpu/map.hpp"

#include "entry.hpp"

namespace weft::detail::kernels::inline WEFT_RELEASE {

WEFT_COMPILE_FUNCTOR(Neg)
WEFT_COMPILE_FUNCTOR(Add)
WEFT_COMPILE_FUNCTOR(Sub)
WEFT_COMPILE_FUNCTOR(Mul)
WEFT_COMPILE_FUNCTOR(Div)
WEFT_COMPILE_FUNCTOR(Where)
WEFT_COMPILE_FUNCTOR(Equal)
WEFT_COMPILE_FUNCTOR(NotEqual)
WEFT_COMPILE_FUNCTOR(Less)
WEFT_COMPILE_FUNCTOR(LessEqual)
WEFT_COMPILE_FUNCTOR(Greater)
WEFT_COMPILE_FUNCTOR(GreaterEqual)
WEFT_COMPILE_FUNCTOR(LogicalAnd)
WEFT_COMPILE_FUNCTOR(LogicalOr)
WEFT_COMPILE_FUNCTOR(LogicalXor)

}  // namespace weft::detail::kernels::inline WEFT_RELEASE
