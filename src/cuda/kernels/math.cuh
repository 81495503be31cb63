// Puts CUDA's mathematical functions in place of the CPU's polynomials, which take several times the instructions.
#pragma once

#include "cuda/kernels/lane.cuh"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

#define WEFT_FROM_CUDA(function)                  \
  template <class T>                              \
    requires is_real<T>                           \
  WEFT_DEVICE Pack<T, 1> function(Pack<T, 1> x) { \
    return ::function(x.raw);                     \
  }

WEFT_FROM_CUDA(exp)
WEFT_FROM_CUDA(expm1)
WEFT_FROM_CUDA(sinh)
WEFT_FROM_CUDA(cosh)
WEFT_FROM_CUDA(tanh)
WEFT_FROM_CUDA(log)
WEFT_FROM_CUDA(log2)
WEFT_FROM_CUDA(log10)
WEFT_FROM_CUDA(log1p)
WEFT_FROM_CUDA(erf)
WEFT_FROM_CUDA(sin)
WEFT_FROM_CUDA(cos)

#undef WEFT_FROM_CUDA

// The quick division is within 2 units in the last place, and gives 0 where the result would be subnormal.
WEFT_DEVICE Pack<float, 1> sigmoid(Pack<float, 1> x) { return __fdividef(1, 1 + expf(-x.raw)); }

}}  // namespace weft::detail::kernels::WEFT_ISA
