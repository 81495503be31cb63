// Attention's masks, written out as cuDNN takes them.
#pragma once

#include "cuda/libraries/attention_rows.cuh"
#include "cuda/libraries/strided.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

// cuDNN says nothing of a query that sees no key, and keeps one float for a row's log-sum-exp. So it is given only
// finite numbers, in rows whose largest is of a modest size.
inline constexpr float hidden_score = -60000;
inline constexpr float least_top_score = -10000;

// What is added to the scores: dense [batch or 1, heads or 1, queries or 1, keys], for lengths that may be padded.
template <class T>
struct AddedMask {
  Extents extents;
  T* values;
  bool* blind;  // for each row, whether it sees no key. Its values are then 0
};

template <class T>
WEFT_INLINE Index heads_of(const kernels::Attention<T>& kernel) {
  return kernel.batch.empty() ? 1 : kernel.batch.back();
}

// Only as large as the kernel's own mask varies. With `causal`, which queries are blind depends on their places.
template <class T>
Extents added_extents(const kernels::Attention<T>& kernel, const Extents& scores) {
  const bool is_masked = kernel.bias.data != nullptr || kernel.allowed.data != nullptr;
  Extents extents{1, 1, 1, scores[3]};
  if (!is_masked) return extents;
  const Extents& strides = kernel.bias.data != nullptr ? kernel.bias.strides : kernel.allowed.strides;
  const int axes = kernel.batch.size();
  for (int axis = 0; axis <= axes; ++axis) {
    const int own = larger(axis - axes + 2, 0);
    if (strides[axis] != 0 || (axis == axes && kernel.causal)) extents[own] = scores[own];
  }
  return extents;
}

// A warp for each row.
template <class T>
__global__ void write_added_mask(const __grid_constant__ kernels::Attention<T> kernel,
                                 const __grid_constant__ AddedMask<T> mask, Team warp) {
  const Index row = warp.line();
  const Index keys = mask.extents[3];
  if (row >= product(mask.extents, 0, 3)) return;
  const Index query = row % mask.extents[2];
  const Index pair = row / mask.extents[2];
  const Index head = pair / mask.extents[1] * heads_of(kernel) + pair % mask.extents[1];
  const bool is_real = query < kernel.queries;
  const T* const bias = is_real ? row_in(kernel.bias, kernel.batch, head, query) : nullptr;
  const bool* const allowed = is_real ? row_in(kernel.allowed, kernel.batch, head, query) : nullptr;
  const int across = kernel.batch.size() + 1;
  const float none = -INFINITY;
  const auto given = [&](Index key) {
    if (key >= kernel.keys || (kernel.causal && key > query)) return none;
    if (allowed != nullptr && !allowed[key * kernel.allowed.strides[across]]) return none;
    return bias != nullptr ? convert<float>(bias[key * kernel.bias.strides[across]]) : 0.0F;
  };
  float top = none;
  for (Index key = warp.rank(); key < keys; key += warp.size()) {
    const float value = given(key);
    top = larger(top, value == value ? value : 0.0F);  // a NaN must reach the result
  }
  top = warp.fold(top, [](float a, float b) { return larger(a, b); });
  if (warp.rank() == 0) mask.blind[row] = top == none;
  for (Index key = warp.rank(); key < keys; key += warp.size()) {
    const float value = top == none ? 0 : given(key) - (top < least_top_score ? top : 0);
    mask.values[row * keys + key] = convert<T>(value < hidden_score ? hidden_score : value);
  }
}

// A thread for each row of `x`, which is [batch, heads, queries, depth].
template <class T>
__global__ void clear_blind_rows(const __grid_constant__ Strided<T> x, const __grid_constant__ AddedMask<T> mask) {
  Index rest = thread_number();
  if (rest >= product(x.layout.extents, 0, 3)) return;
  T* row = x.data;
  Index in_mask = 0;
  Index step = 1;
  for (int axis = 2; axis >= 0; --axis) {
    const Index at = rest % x.layout.extents[axis];
    rest /= x.layout.extents[axis];
    row += at * x.layout.strides[axis];
    in_mask += at % mask.extents[axis] * step;
    step *= mask.extents[axis];
  }
  if (!mask.blind[in_mask]) return;
  for (Index i = 0; i < x.layout.extents[3]; ++i) row[i] = convert<T>(0.0F);
}

// cuDNN's own dropout has other random bits than the CPU's, and than those of a backward pass that is not fused.
// `kept` is dense [all heads, queries, keys], for lengths that may be padded. A warp writes each row.
template <class T>
__global__ void write_kept_mask(const __grid_constant__ kernels::Attention<T> kernel, T* kept, Index queries,
                                Index keys, Team warp) {
  const Index row = warp.line();
  if (row >= product(kernel.batch) * queries) return;
  for_keys(kernel, warp, row / queries, row % queries, keys, true,
           [&](Index key, bool dropped) { kept[row * keys + key] = convert<T>(dropped ? 0.0F : 1.0F); });
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE
