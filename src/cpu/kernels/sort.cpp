#include "weft/kernels/cpu/sort.hpp"

#include "entry.hpp"
#include "weft/kernels/cpu/sampling.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

WEFT_COMPILE_REAL(Sort)
WEFT_COMPILE(Sort<std::int64_t>)
WEFT_COMPILE_REAL(Bernoulli)
WEFT_COMPILE_REAL(Multinomial)

}}  // namespace weft::detail::kernels::WEFT_RELEASE
