// The functors for integers and bool.
#include "cuda/kernels/map.cuh"
#include "functors.hpp"

#include "cuda/entry.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

#define WEFT_ROW(F)                                         \
  WEFT_COMPILE_CUDA(kernels::Map<kernels::F, std::int64_t>) \
  WEFT_COMPILE_CUDA(kernels::Map<kernels::F, std::int32_t>) \
  WEFT_COMPILE_CUDA(kernels::Map<kernels::F, std::uint8_t>) \
  WEFT_COMPILE_CUDA(kernels::Map<kernels::F, bool>)
WEFT_FUNCTORS(WEFT_ROW)

}}  // namespace weft::detail::gpu::WEFT_RELEASE
