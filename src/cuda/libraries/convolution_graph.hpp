// A convolution, or one of its gradients, as cuDNN takes it.
#pragma once

#include <optional>

#include "cuda/libraries/cudnn.hpp"
#include "weft/kernels/convolution.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

// The three arrays of a convolution. Each pass computes one of them from the other two.
enum class ConvolutionRole { input, weight, output };

// [batch or filters, channels, depth, height, width]
Extents convolution_extents(const kernels::ConvolutionShape& shape, ConvolutionRole role);

inline Layout channels_last_layout(const Extents& extents) {
  return {extents, dense_strides(extents, channels_last_order(extents.size()))};
}

// cuDNN's fast engines pad both sides alike. This is the same convolution with that property, for an input that may
// have had zeros appended. There is none where an output_padding passes the stride.
std::optional<kernels::ConvolutionShape> with_symmetric_padding(const kernels::ConvolutionShape& shape);

// How many images one call takes, so that no array has more than `most_elements`. It is at least 1.
Index images_per_call(const kernels::ConvolutionShape& shape, Index most_elements);

// All three arrays are dense and channels-last, and their slots are their roles.
struct ConvolutionGraph {
  kernels::ConvolutionShape shape;
  ConvolutionRole result;
  cudnnDataType_t type;
  bool accumulates = false;  // adds to the result
  int alignments[3] = {16, 16, 16};

  PlanKey key() const;
  GraphRequest describe(bool deterministic, bool tf32, double least_timed_work) const;
};

}}  // namespace weft::detail::gpu::WEFT_RELEASE
