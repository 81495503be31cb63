// Turns overloads of `run` into compiled entry points. A file includes this after the bodies that it lists.
#pragma once

#include "cuda/context.hpp"
#include "weft/kernels/cuda.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

template <class Kernel>
Outcome run_compiled(const Kernel& kernel, Context& context) {
  static_assert(has_kernel<Kernel>, "list the kernel in weft/kernels/cuda.hpp, or no program will use it");
  return run(kernel, context);
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE

// Use these inside namespace weft::detail::gpu::WEFT_RELEASE.
#define WEFT_COMPILE_CUDA(...) template Outcome run_compiled(const __VA_ARGS__&, Context&);
#define WEFT_COMPILE_CUDA_REAL(Kernel) \
  WEFT_COMPILE_CUDA(Kernel<float>)     \
  WEFT_COMPILE_CUDA(Kernel<double>)
#define WEFT_COMPILE_CUDA_FLOATING(Kernel) \
  WEFT_COMPILE_CUDA_REAL(Kernel)           \
  WEFT_COMPILE_CUDA(Kernel<float16>)       \
  WEFT_COMPILE_CUDA(Kernel<bfloat16>)
#define WEFT_COMPILE_CUDA_INTEGERS(Kernel) \
  WEFT_COMPILE_CUDA(Kernel<std::int64_t>)  \
  WEFT_COMPILE_CUDA(Kernel<std::int32_t>)  \
  WEFT_COMPILE_CUDA(Kernel<std::uint8_t>)  \
  WEFT_COMPILE_CUDA(Kernel<bool>)
#define WEFT_COMPILE_CUDA_ELEMENTS(Kernel) \
  WEFT_COMPILE_CUDA_FLOATING(Kernel)       \
  WEFT_COMPILE_CUDA_INTEGERS(Kernel)
