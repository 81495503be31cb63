#pragma once

namespace manual::sequences_page {

using Sequence = Tensor<Shape<dyn, dyn, dyn>>;

extern Sequence x, next, q, k, v, query, key, value, source;
extern Tensor<Shape<dyn, dyn>, bool> mask, padding;
extern Built<decltype(nn::MultiheadAttention(512, 8))> attention;

}  // namespace manual::sequences_page
