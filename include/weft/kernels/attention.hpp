// Scaled dot-product attention that never stores the whole score matrix.
#pragma once

#include "weft/kernels/context.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

// A matrix for each head: [batch..., rows, columns]. One that is read has any strides, 0 too. One that is written
// has contiguous rows.
template <class T>
struct Heads {
  T* data;
  Extents strides;
};

// out = dropout(softmax(scale * query x key^T + bias)) x value. A query that sees no key gets zeros.
template <class T>
struct Attention {
  static constexpr const char* name = "attention";
  static constexpr bool precompiled = is_floating<T>;

  Extents batch;
  Index queries, keys, depth, value_depth;
  Heads<const T> query, key, value;
  Heads<const T> bias;        // [queries, keys], or null
  Heads<const bool> allowed;  // likewise; at most one of the two is given
  bool causal;                // query i sees the keys up to i
  Wide<T> scale;
  Wide<T> dropout;
  const std::int64_t* seed;  // with the weight's place, it decides what is dropped; null for no dropout
  Heads<T> out;

  // Dense [batch..., 2, queries], or null: each query's log-sum-exp, as its top score and the reciprocal of its sum.
  // In one number, a mask of -1e9 would swallow the sum.
  Wide<T>* statistics;

  constexpr Index operations() const {
    return 2 * product(batch) * queries * keys * (depth + value_depth) / (causal ? 2 : 1);
  }

  void buffers(BufferVisitor& visit, bool writes = true) const {
    const Index heads = product(batch);
    visit(query.data, heads * queries * depth);
    visit(key.data, heads * keys * depth);
    visit(value.data, heads * keys * value_depth);
    visit(bias.data, heads * queries * keys);
    visit(allowed.data, heads * queries * keys);
    visit(seed, 1);
    visit.writes_if(writes, out.data, heads * queries * value_depth);
    visit.writes_if(writes, statistics, 2 * heads * queries);
  }
};

// The gradients have the whole batch's extents, and each may be null.
template <class T>
struct AttentionGradient {
  static constexpr const char* name = "attention_gradient";
  static constexpr bool precompiled = is_floating<T>;

  Attention<T> forward;  // its results are only read
  Heads<const T> out;
  Heads<T> query, key, value;
  Heads<T> bias;  // all zeros on entry

  constexpr Index operations() const { return forward.operations() * 5 / 2; }

  void buffers(BufferVisitor& visit) const {
    const Index heads = product(forward.batch);
    forward.buffers(visit, false);
    visit(out.data, heads * forward.queries * forward.value_depth);
    visit(query.data, heads * forward.queries * forward.depth);
    visit(key.data, heads * forward.keys * forward.depth);
    visit(value.data, heads * forward.keys * forward.value_depth);
    visit(bias.data, heads * forward.queries * forward.keys);
  }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
