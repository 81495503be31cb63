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
    // Dense and 16-bit. Each may be left out.
    bias,  // added to the scores, with an extent of 1 where it broadcasts
    kept,  // [batch, heads, queries, keys]: 0 where dropout takes a weight, and else 1
    // Dense floats. The last two are scratch memory for the backward pass.
    statistics,  // [batch, heads, queries]: the log-sum-exp
    means,       // likewise
    query_sums,  // as many as the query has
    // Floats on the host
    scale,
    kept_share,   // 1 - dropout
    kept_factor,  // its reciprocal
    minus_infinity,
    slots
  };

  cudnnDataType_t type;
  bool causal;
  bool backward;
  bool has_statistics;
  Layout layouts[statistics] = {};  // one that the pass lacks has no axes

  bool has(Slot slot) const { return layouts[slot].rank() > 0; }
  PlanKey family() const;
  PlanKey plan_key() const;
  GraphRequest describe() const;
};

}}  // namespace weft::detail::gpu::WEFT_RELEASE
