// Layers that trade channels for positions.
#pragma once

#include "weft/nn/module.hpp"
#include "weft/ops/rearrange.hpp"

#define WEFT_PIXEL_LAYER(Name, op, factor)                                                               \
  template <Index Factor = dyn>                                                                          \
  struct Name {                                                                                          \
    Index factor = Factor;                                                                               \
    WEFT_MODULE(Name, factor);                                                                           \
                                                                                                         \
    Name() { static_assert(Factor != dyn, #Name ": give the factor, as " #Name "<2> or " #Name "(2)"); } \
    explicit Name(Index given)                                                                           \
      requires(Factor == dyn)                                                                            \
        : factor(given) {}                                                                               \
                                                                                                         \
    static auto forward([[maybe_unused]] auto& self, const detail::IsTensor auto& x) {                   \
      if constexpr (Factor == dyn) {                                                                     \
        return op(x, self.factor);                                                                       \
      } else {                                                                                           \
        return op<Factor>(x);                                                                            \
      }                                                                                                  \
    }                                                                                                    \
  }

namespace weft::nn { inline namespace WEFT_CONFIG {

/// `PixelShuffle<r>` or `PixelShuffle(r)` takes [..., C * r * r, H, W] to [..., C, H * r, W * r].
WEFT_PIXEL_LAYER(PixelShuffle, pixel_shuffle, upscale_factor);

/// The inverse of `PixelShuffle`.
WEFT_PIXEL_LAYER(PixelUnshuffle, pixel_unshuffle, downscale_factor);

}}  // namespace weft::nn::WEFT_CONFIG

#undef WEFT_PIXEL_LAYER
