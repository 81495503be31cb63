// One batch of matrix products on cuBLASLt.
#pragma once

#include <library_types.h>

#include "cuda/libraries/product_plan.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

template <class T>
inline constexpr cudaDataType cuda_type = std::is_same_v<T, float>     ? CUDA_R_32F
                                          : std::is_same_v<T, double>  ? CUDA_R_64F
                                          : std::is_same_v<T, float16> ? CUDA_R_16F
                                                                       : CUDA_R_16BF;

// c = scale * a x b + bias, added to c if it `accumulates`. No extent is 0, and c lies by rows.
struct BlasProduct {
  cudaDataType type, result_type;  // the bias has the result's
  Index count, m, n, k;
  BlasForm a_form, b_form, c_form;
  const void *a, *b, *bias;
  void* c;
  double scale;
  bool accumulates;
};

// It may be declined.
Outcome run_on_cublaslt(Context& context, const BlasProduct& job);

}}  // namespace weft::detail::gpu::WEFT_RELEASE
