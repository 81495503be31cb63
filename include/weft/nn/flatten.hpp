// The layers that join and split axes.
#pragma once

#include "weft/nn/module.hpp"
#include "weft/ops/reshape.hpp"

namespace weft::nn { inline namespace WEFT_CONFIG {

/// Keeps the first axis and joins the others: [N, C, H, W] to [N, C * H * W].
struct Flatten {
  WEFT_MODULE(Flatten);

  static auto forward(auto& /*self*/, const detail::IsTensor auto& x) { return flatten<1>(x); }
};

/// Splits one axis: `Unflatten(1, {64, 7, 7})` takes [N, 3136] to [N, 64, 7, 7].
struct Unflatten {
  Index dim;
  Extents unflattened_size;
  WEFT_MODULE(Unflatten, dim, unflattened_size);

  Unflatten(Index axis, const Extents& sizes) : dim(axis), unflattened_size(sizes) {}

  static auto forward(auto& self, const detail::IsTensor auto& x) {
    return unflatten(x, self.dim, self.unflattened_size);
  }
};

}}  // namespace weft::nn::WEFT_CONFIG
