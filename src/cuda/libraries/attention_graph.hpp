// Attention as the graphs that cuDNN's fused engines recognize.
#pragma once

#include "cuda/libraries/cudnn.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

struct AttentionGraph {
  enum Slot {
    // [batch, heads, rows, depth], 16-bit
    query,
    key,
    value,
    out,
    out_gradient,
    query_gradient,
    key_gradient,
    value_gradient,
    // Dense floats. The last two are scratch memory for the backward pass.
    statistics,  // [batch, heads, queries]: the log-sum-exp
    means,       // likewise
    query_sums,  // as many as the query has
    // Floats on the host
    scale,
    one,
    minus_infinity,
    slots
  };

  cudnnDataType_t type;
  bool causal;
  bool backward;
  bool has_statistics;
  Layout layouts[statistics] = {};  // the forward pass has the first four

  PlanKey plan_key() const;
  GraphRequest describe() const;
};

}}  // namespace weft::detail::gpu::WEFT_RELEASE
