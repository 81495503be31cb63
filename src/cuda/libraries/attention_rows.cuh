// What both ways of doing attention ask about one query.
#pragma once

#include "cuda/kernels/grid.cuh"
#include "weft/core/philox.hpp"
#include "weft/kernels/attention.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

// `head` is a position in the row-major order of `batch`. Null for an array that is left out.
template <class U>
WEFT_DEVICE U* row_in(const kernels::Heads<U>& heads, const Extents& batch, Index head, Index query) {
  if (heads.data == nullptr) return nullptr;
  U* row = heads.data + query * heads.strides[batch.size()];
  for (int axis = batch.size() - 1; head > 0; head /= batch[axis--]) row += head % batch[axis] * heads.strides[axis];
  return row;
}

// Calls `body(key, whether dropout takes it)` for the first `keys` keys, with the CPU's random bits. A lane takes four
// keys at a time, which is what one counter of Philox serves.
template <class T, class Body>
WEFT_DEVICE void for_keys(const kernels::Attention<T>& kernel, Team warp, Index head, Index query, Index keys,
                          bool drops, Body body) {
  const Index line = head * kernel.queries + query;
  for (Index group = warp.rank(); 4 * group < keys; group += warp.size()) {
    std::uint32_t words[4][1] = {{static_cast<std::uint32_t>(line)},
                                 {static_cast<std::uint32_t>(line >> 32)},
                                 {static_cast<std::uint32_t>(group)},
                                 {static_cast<std::uint32_t>(group >> 32)}};
    if (drops) philox(static_cast<std::uint64_t>(*kernel.seed), words);
    WEFT_UNROLL
    for (int i = 0; i < 4; ++i) {
      const bool dropped = drops && static_cast<Wide<T>>(words[i][0] >> 8) < kernel.dropout * 0x1p24F;
      if (4 * group + i < keys) body(4 * group + i, dropped);
    }
  }
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE
