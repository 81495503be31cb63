#include "cuda/context.hpp"

namespace weft::detail::gpu::inline WEFT_RELEASE {

Outcome checked(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return {};
  // The runtime keeps the error too, and the next launch would be blamed for it.
  static_cast<void>(cudaGetLastError());
  return {status == cudaErrorMemoryAllocation ? ErrorCode::out_of_memory : ErrorCode::device, call,
          cudaGetErrorString(status)};
}

}  // namespace weft::detail::gpu::inline WEFT_RELEASE
