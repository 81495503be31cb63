// The functors for the types that compute in float.
#include "cuda/kernels/map.cuh"
#include "functors.hpp"

#include "cuda/entry.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

#define WEFT_ROW(F)                                    \
  WEFT_COMPILE_CUDA(kernels::Map<kernels::F, float>)   \
  WEFT_COMPILE_CUDA(kernels::Map<kernels::F, float16>) \
  WEFT_COMPILE_CUDA(kernels::Map<kernels::F, bfloat16>)
WEFT_FUNCTORS(WEFT_ROW)

}}  // namespace weft::detail::gpu::WEFT_RELEASE
