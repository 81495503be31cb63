// Attention on cuDNN's fused engines, which never store the scores.
//
// Both ways of doing the forward pass leave each query's log-sum-exp at the start of `statistics`, as
// [batch..., queries]. So the backward pass may go either way, whichever the forward pass took.
#pragma once

#include "cuda/libraries/library.hpp"
#include "cuda/libraries/strided.hpp"
#include "weft/kernels/attention.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

template <class T>
Strided<T> head_matrices(const kernels::Heads<T>& heads, const Extents& batch, Index rows, Index columns) {
  return {heads.data, {joined(batch, {rows, columns}), heads.strides}};
}

// For the 16-bit types. Each may be declined.
template <class T>
Outcome attend_fused(Context& context, const kernels::Attention<T>& kernel);

template <class T>
Outcome attend_fused(Context& context, const kernels::AttentionGradient<T>& kernel);

}}  // namespace weft::detail::gpu::WEFT_RELEASE
