// Matrix products of any strides, for the kernels that are built on them.
#pragma once

#include "cuda/libraries/strided.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

// c = scale * a x b + bias, added to c if it `accumulates`. The result has the operands' type, or is their Wide.
template <class T, class Result = T>
struct Product {
  Strided<const T> a;  // [batch..., m, k]
  Strided<const T> b;  // [batch..., k, n]
  Strided<Result> c;   // [batch..., m, n]
  Wide<T> scale = 1;
  bool accumulates = false;
  const Result* bias = nullptr;  // n contiguous values
};

template <class T, class Result>
Outcome multiply(Context& context, const Product<T, Result>& job);

}}  // namespace weft::detail::gpu::WEFT_RELEASE
