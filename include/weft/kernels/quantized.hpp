// Weights of 8 or 4 bits in blocks, and what is computed from them with floats.
#pragma once

#include "weft/kernels/convolution.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

// Both kinds of small weights lie in strips of this many rows, a row in each lane of a vector.
inline constexpr Index strip_rows = 16;
inline constexpr Index block_length = 32;

// A matrix [rows, depth] as int32 [strips, lines, strip_rows]. Each block of a row has one line with its scale, as
// the upper bfloat16, and its least value, as the lower. Lines with its whole numbers q follow, the first in the
// lowest bits. A weight is q * scale + least. The last block has only the lines that it needs.
//
// A matrix of many rows is followed by floats: a step for each column, and then a centre for each. A weight is then
// (q * scale + least) * step + centre. Trained models have columns that barely vary and that meet huge inputs, and a
// block's steps would be too coarse for those.
struct BlockShape {
  Index rows, depth, bits;

  WEFT_INLINE constexpr Index strips() const { return divide_up(rows, strip_rows); }
  WEFT_INLINE constexpr Index lines() const { return divide_up(depth, block_length) + divide_up(depth * bits, 32); }
  WEFT_INLINE constexpr bool has_columns() const { return rows >= 1024; }
  WEFT_INLINE constexpr Index strip_words() const { return strips() * lines() * strip_rows; }
  WEFT_INLINE constexpr Index words() const { return strip_words() + (has_columns() ? 2 * depth : 0); }

  // As many as are quantized at a time, so that no float copy of a whole weight is made.
  constexpr Index panel_rows() const { return round_up((freestanding ? 1024 : 256 * 1024) / depth + 1, strip_rows); }

  // Of the first line of the block that holds element (row, at).
  WEFT_INLINE constexpr Index offset(Index row, Index at = 0) const {
    return (row / strip_rows * lines() + at / block_length * (1 + bits)) * strip_rows + row % strip_rows;
  }
};

// Four times each weight must be finite, so that a block's range is.
WEFT_INLINE bool can_quantize(const float* weights, Index count) {
  std::uint32_t beyond = 0;
  for (Index at = 0; at < count; ++at) beyond |= magnitude_bits(weights[at]) + (3U << 23U);
  return beyond >> 31U == 0;
}

struct QuantizeWeights {
  static constexpr const char* name = "quantize_weights";
  static constexpr bool precompiled = true;
  static constexpr bool checks = true;
  static constexpr const char* faults[] = {"a weight is not finite, or is too large, in row "};

  const float* weights;  // dense [count, depth]: the rows from `first` on, which is a multiple of strip_rows
  std::int32_t* blocks;
  BlockShape shape;
  Index first, count;
  bool measures;  // where the shape `has_columns`, all the rows first come in order with this set

  constexpr Index operations() const { return 40 * count * shape.depth; }

  void buffers(BufferVisitor& visit) const {
    visit(weights, count * shape.depth);
    visit(blocks, shape.words());
  }
};

// Writes the listed rows as dense floats.
struct QuantizedRows {
  static constexpr const char* name = "quantized_rows";
  static constexpr bool precompiled = true;
  static constexpr bool checks = true;

  const std::int32_t* blocks;
  const std::int64_t* index;  // contiguous, or null for all rows
  float* result;
  BlockShape shape;
  Index count;

  constexpr Index operations() const { return 2 * count * shape.depth; }

  void buffers(BufferVisitor& visit) const {
    visit(blocks, count * shape.lines());
    visit(index, count);
    visit(result, count * shape.depth);
  }
};

// y = x times the transposed weights, plus the bias: dense [m, depth] to [m, rows]. `backward` goes the other way.
struct QuantizedProduct {
  static constexpr const char* name = "quantized_product";
  static constexpr bool precompiled = true;

  const float* x;
  const std::int32_t* blocks;
  const float* bias;  // or null
  float* y;
  BlockShape shape;
  Index m;
  bool backward;

  constexpr Index operations() const { return 2 * m * shape.rows * shape.depth; }
  Fusing fusing() const { return y; }

  void buffers(BufferVisitor& visit) const {
    visit(x, m * (backward ? shape.rows : shape.depth));
    visit(blocks, shape.words());
    visit(bias, shape.rows);
    visit(y, m * (backward ? shape.depth : shape.rows));
  }
};

// A Convolution or, `transposed`, a ConvolutionInputGradient. Each row of the blocks is one of the weight's filters.
struct QuantizedConvolution {
  static constexpr const char* name = "quantized_convolution";
  static constexpr bool precompiled = true;

  const float* x;
  const std::int32_t* blocks;
  const float* bias;  // or null
  float* y;
  BlockShape block_shape;
  ConvolutionShape shape;
  ImageStrides strides;
  bool transposed;

  constexpr Index operations() const { return 2 * shape.places() * shape.weights(); }
  Fusing fusing() const { return y; }

  void buffers(BufferVisitor& visit) const {
    visit(x, transposed ? shape.outputs() : shape.inputs());
    visit(blocks, block_shape.words());
    visit(bias, shape.groups * (transposed ? shape.in_channels : shape.out_channels));
    visit(y, transposed ? shape.inputs() : shape.outputs());
  }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
