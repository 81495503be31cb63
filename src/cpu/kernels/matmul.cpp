#include "weft/kernels/cpu/matmul.hpp"

#include "../entry.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

WEFT_COMPILE_REAL(Matmul)

}}  // namespace weft::detail::kernels::WEFT_RELEASE
