#include "weft/kernels/cpu/copy.hpp"
#include "weft/kernels/cpu/random.hpp"

#include "entry.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

#define WEFT_ROW(To, From) WEFT_COMPILE(Copy<To, From>)
WEFT_PRECOMPILED_COPIES(WEFT_ROW)
#undef WEFT_ROW

WEFT_COMPILE_REAL(Draw)
WEFT_COMPILE(Draw<std::int64_t>)

}}  // namespace weft::detail::kernels::WEFT_RELEASE
