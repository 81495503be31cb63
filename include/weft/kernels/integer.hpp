// Inference on bytes. An activation is a uint8 q that stands for (q - zero) * scale. No sum saturates or wraps, and
// no product is fused, so these kernels give the same bits on every instruction set.
#pragma once

#include "weft/kernels/quantized.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

// The most terms in one sum. Each is at most 255 * 255, and their total must fit in an int32.
inline constexpr Index most_integer_depth = 32768;

// How a number in the result's steps becomes a byte: it is rounded to even, moved by `zero` and clamped.
struct ByteRange {
  std::int32_t zero = 0, least = 0, most = 255;
};

// A layer's weights as int32 [strips, lines, strip_rows], with a filter in each lane. Each group starts a new strip,
// unless the layer is depthwise. The first lines of a strip are its head. In the others, each word has four int8
// weights. Those come in runs that meet contiguous input, and zeros fill the last word of a run.
struct IntegerFilters {
  enum Head {
    sums,    // the sum of the weights less their zero point, times 256, with that zero point in the low byte
    scales,  // floats: a sum's step, in steps of the result
    biases,  // floats: in the sum's steps for a result of bytes, and as it is for one of floats
    head_lines
  };

  bool is_depthwise;
  Index taps_in_run, run_bytes, run_words, runs;
  Index filters, strips;  // of a group, or of a depthwise layer
  Index groups;

  WEFT_INLINE constexpr explicit IntegerFilters(const ConvolutionShape& shape)
      : is_depthwise(shape.in_channels == 1 && shape.out_channels == 1 && shape.groups > 1),
        taps_in_run(is_depthwise                                       ? taps_of(shape)
                    : shape.groups == 1 && shape.axes[2].dilation == 1 ? shape.axes[2].kernel
                                                                       : 1),
        run_bytes(taps_in_run * shape.in_channels),
        run_words(divide_up(run_bytes, 4)),
        runs(taps_of(shape) / taps_in_run),
        filters(is_depthwise ? shape.groups : shape.out_channels),
        strips(divide_up(filters, strip_rows)),
        groups(is_depthwise ? 1 : shape.groups) {}

  WEFT_INLINE static constexpr Index taps_of(const ConvolutionShape& shape) {
    return shape.axes[0].kernel * shape.axes[1].kernel * shape.axes[2].kernel;
  }
  WEFT_INLINE constexpr Index lines() const { return head_lines + runs * run_words; }
  WEFT_INLINE constexpr Index words() const { return groups * strips * lines() * strip_rows; }
  WEFT_INLINE constexpr Index offset(Index group, Index filter) const {
    return (group * strips + filter / strip_rows) * lines() * strip_rows + filter % strip_rows;
  }
};

// A convolution, or with one tap a matrix product. The result is dense, channels-last: bytes, floats, or the sums.
template <class Out>
struct IntegerConvolution {
  static constexpr const char* name = "integer_convolution";
  static constexpr bool precompiled = true;

  const std::uint8_t* input;
  const std::int32_t* weights;
  const std::uint8_t* measured_zero;  // takes the place of `input_zero`, or null
  const float* measured_scale;        // a further factor for a result of floats, or null
  Out* output;
  ConvolutionShape shape;
  ImageStrides strides;
  std::int32_t input_zero;
  ByteRange range;
  bool has_weight_zeros;
  bool has_small_pairs;  // the two weights of each half of a word times any two bytes fit in an int16

  constexpr Index operations() const { return 2 * shape.places() * shape.weights(); }
  Fusing fusing() const { return std::is_same_v<Out, float> ? Fusing(output) : Fusing(); }

  void buffers(BufferVisitor& visit) const {
    visit(input, shape.inputs());
    visit(weights, IntegerFilters(shape).words());
    visit(measured_zero, 1);
    visit(measured_scale, 1);
    visit(output, shape.outputs());
  }
};

// The largest or the sum of each window, less `input_zero`, times `scale`. Padding takes no part. Each channel is a
// group of the shape, and the result is dense, channels-last.
template <class Out>
struct IntegerPool {
  static constexpr const char* name = "integer_pool";
  static constexpr bool precompiled = true;

  const std::uint8_t* input;
  Out* output;
  ConvolutionShape shape;
  ImageStrides strides;
  std::int32_t input_zero;
  float scale;
  ByteRange range;
  bool sums;

  constexpr Index operations() const { return shape.places() * shape.weights(); }

  void buffers(BufferVisitor& visit) const {
    visit(input, shape.inputs());
    visit(output, shape.outputs());
  }
};

// (a - a_zero) * a_scale, plus the same of b if that is not null, on `count` contiguous elements.
template <class Out>
struct Rescale {
  static constexpr const char* name = "rescale";
  static constexpr bool precompiled = true;

  const std::uint8_t* a;
  const std::uint8_t* b;
  Out* output;
  Index count;
  std::int32_t a_zero, b_zero;
  float a_scale, b_scale;
  ByteRange range;

  constexpr Index operations() const { return 4 * count; }

  void buffers(BufferVisitor& visit) const {
    visit(a, count);
    visit(b, count);
    visit(output, count);
  }
};

// x / scale as bytes, on `count` contiguous elements. Where the two pointers are not null, it takes the scale and the
// zero point from the range of the elements and 0, as ONNX's DynamicQuantizeLinear does, and writes them there.
struct QuantizeValues {
  static constexpr const char* name = "quantize";
  static constexpr bool precompiled = true;

  const float* x;
  std::uint8_t* output;
  float* measured_scale;
  std::uint8_t* measured_zero;
  Index count;
  float scale;
  ByteRange range;

  constexpr Index operations() const { return 4 * count; }

  void buffers(BufferVisitor& visit) const {
    visit(x, count);
    visit(output, count);
    visit(measured_scale, 1);
    visit(measured_zero, 1);
  }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
