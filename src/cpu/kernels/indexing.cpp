#include "weft/kernels/cpu/indexing.hpp"

#include "entry.hpp"
#include "weft/kernels/cpu/interleave.hpp"
#include "weft/kernels/cpu/progression.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

WEFT_COMPILE_REAL(Gather)
WEFT_COMPILE_REAL(Scatter)
WEFT_COMPILE_REAL(Interleave)
WEFT_COMPILE_REAL(Progression)
WEFT_COMPILE(Progression<std::int64_t>)
WEFT_COMPILE(FoldedPlaces<std::int64_t>)

}}  // namespace weft::detail::kernels::WEFT_RELEASE
