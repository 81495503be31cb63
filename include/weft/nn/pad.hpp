// Padding as layers. Each takes one amount for every side, or a pair for each axis from the last backwards.
#pragma once

#include "weft/nn/module.hpp"
#include "weft/ops/pad.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

template <class T, class D>
Any<T, D> pad_axes(const char* op, const Any<T, D>& x, int axes, const Extents& padding, const PadOptions& options) {
  if (padding.size() != 1 && padding.size() != 2 * axes) {
    return fail(ErrorCode::invalid_argument, op, ": the padding ", padding, " must be 1 or ", 2 * axes, " amounts");
  }
  return pad_any(op, x, padding.size() == 1 ? repeated(2 * axes, padding[0]) : padding, options);
}

}}  // namespace weft::detail::WEFT_CONFIG

#define WEFT_PAD_LAYER(Name, axes, way)                                                      \
  struct Name {                                                                              \
    Extents padding;                                                                         \
    WEFT_MODULE(Name, padding);                                                              \
                                                                                             \
    explicit Name(const Extents& amounts) : padding(amounts) {}                              \
                                                                                             \
    static auto forward(auto& self, const detail::IsTensor auto& x) {                        \
      return detail::pad_axes(#Name, detail::erased(x), axes, self.padding, {PadMode::way}); \
    }                                                                                        \
  }

#define WEFT_CONSTANT_PAD_LAYER(Name, axes)                                                         \
  struct Name {                                                                                     \
    Extents padding;                                                                                \
    double value;                                                                                   \
    WEFT_MODULE(Name, padding, value);                                                              \
                                                                                                    \
    Name(const Extents& amounts, double fill) : padding(amounts), value(fill) {}                    \
                                                                                                    \
    static auto forward(auto& self, const detail::IsTensor auto& x) {                               \
      return detail::pad_axes(#Name, detail::erased(x), axes, self.padding, {.value = self.value}); \
    }                                                                                               \
  }

namespace weft::nn { inline namespace WEFT_CONFIG {

/// `ZeroPad2d(1)` or `ZeroPad2d({l, r, t, b})` takes [..., H, W] to [..., t + H + b, l + W + r].
WEFT_PAD_LAYER(ZeroPad1d, 1, constant);
WEFT_PAD_LAYER(ZeroPad2d, 2, constant);
WEFT_PAD_LAYER(ZeroPad3d, 3, constant);

/// As `ZeroPad2d`, with another value: `ConstantPad2d(1, value)`.
WEFT_CONSTANT_PAD_LAYER(ConstantPad1d, 1);
WEFT_CONSTANT_PAD_LAYER(ConstantPad2d, 2);
WEFT_CONSTANT_PAD_LAYER(ConstantPad3d, 3);

/// Mirrors the input about its edges. The forms are those of `ZeroPad2d`.
WEFT_PAD_LAYER(ReflectionPad1d, 1, reflect);
WEFT_PAD_LAYER(ReflectionPad2d, 2, reflect);
WEFT_PAD_LAYER(ReflectionPad3d, 3, reflect);

/// Repeats the input's edges. The forms are those of `ZeroPad2d`.
WEFT_PAD_LAYER(ReplicationPad1d, 1, replicate);
WEFT_PAD_LAYER(ReplicationPad2d, 2, replicate);
WEFT_PAD_LAYER(ReplicationPad3d, 3, replicate);

/// Wraps around to the input's other end. The forms are those of `ZeroPad2d`.
WEFT_PAD_LAYER(CircularPad1d, 1, circular);
WEFT_PAD_LAYER(CircularPad2d, 2, circular);
WEFT_PAD_LAYER(CircularPad3d, 3, circular);

}}  // namespace weft::nn::WEFT_CONFIG

#undef WEFT_PAD_LAYER
#undef WEFT_CONSTANT_PAD_LAYER
