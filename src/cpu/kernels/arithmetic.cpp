#include "weft/kernels/cpu/map.hpp"

#include "entry.hpp"
#include "functors.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

WEFT_ARITHMETIC_FUNCTORS(WEFT_COMPILE_FUNCTOR)

}}  // namespace weft::detail::kernels::WEFT_RELEASE
