// What describes the integer ops.
#pragma once

#include <array>

#include "weft/kernels/integer.hpp"

namespace weft::integer { inline namespace WEFT_CONFIG {

/// A byte q stands for (q - zero) * scale.
struct Coding {
  float scale = 1;
  std::int32_t zero = 0;
};

/// How a result becomes a byte: it is rounded, moved by `zero`, and clamped from `least` to `most`.
using Range = detail::kernels::ByteRange;

/// One spatial axis of a convolution or a pooling.
struct Window {
  std::int32_t kernel = 1, stride = 1;
  std::int32_t before = 0, after = 0;  ///< the padding
  std::int32_t dilation = 1;
};

/// A convolution or a linear layer, but for its packed weights. Those also hold its scales and biases.
struct Layer {
  std::int32_t outputs = 0;  ///< channels or features
  std::int32_t groups = 1;
  std::array<Window, 3> windows{};  ///< as many count as the input has spatial axes
  std::int32_t input_zero = 0;
  Range range{};
  bool has_weight_zeros = false;  ///< some filter's zero point is not 0
  bool has_small_pairs = false;   ///< no two neighbouring weights can overflow 16 bits
};

/// The largest or the sum of each window, less `input_zero`, times `scale`.
struct Pooling {
  bool sums = false;
  std::array<Window, 3> windows{};
  std::int32_t input_zero = 0;
  float scale = 1;
  Range range{};
};

}}  // namespace weft::integer::WEFT_CONFIG
