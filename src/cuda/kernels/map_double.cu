// The functors for double.
#include "cuda/kernels/map.cuh"
#include "functors.hpp"

#include "cuda/entry.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

#define WEFT_ROW(F) WEFT_COMPILE_CUDA(kernels::Map<kernels::F, double>)
WEFT_FUNCTORS(WEFT_ROW)

}}  // namespace weft::detail::gpu::WEFT_RELEASE
