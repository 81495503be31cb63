// Max and average pooling, plain and adaptive, over dense images of [batch, depth, height, width, channels].
#pragma once

#include "weft/kernels/context.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

// The inputs that one output sees along one axis.
struct PoolWindow {
  Index first;
  Index count;   // a dilated window can miss every input
  Index padded;  // the count with the padding included
};

// An axis that an image lacks has one input, one output and a kernel of 1.
struct PoolAxis {
  static constexpr Index adaptive = 0;

  Index input;
  Index output;
  Index kernel;  // or `adaptive`, where the windows follow from the two extents
  Index stride;
  Index padding;
  Index dilation;

  WEFT_INLINE constexpr PoolWindow window(Index at) const {
    if (kernel == adaptive) {
      const Index first = at * input / output;
      const Index count = divide_up((at + 1) * input, output) - first;
      return {first, count, count};
    }
    const Index start = at * stride - padding;
    const Index excess = start + (kernel - 1) * dilation + 1 - input;
    if (start >= 0 && excess <= 0) return {start, kernel, kernel};
    const Index before = divide_up(larger<Index>(-start, 0), dilation);
    const Index count = larger<Index>(kernel - before - divide_up(larger<Index>(excess, 0), dilation), 0);
    return {count == 0 ? 0 : start + before * dilation, count, smaller(kernel, input + padding - start)};
  }

  // How many windows from `at` on are that one, moved by the stride each time. At least 1.
  WEFT_INLINE constexpr Index alike(Index at) const {
    const Index start = at * stride - padding;
    const Index room = input - start - (kernel - 1) * dilation - 1;
    return kernel == adaptive || start < 0 || room < 0 ? 1 : room / stride + 1;
  }

  // The windows that span input `at` are those of [first_over(at), end_over(at)).
  WEFT_INLINE constexpr Index first_over(Index at) const {
    if (kernel == adaptive) return at * output / input;
    return divide_up(larger<Index>(at + padding - (kernel - 1) * dilation, 0), stride);
  }

  WEFT_INLINE constexpr Index end_over(Index at) const {
    return kernel == adaptive ? divide_up((at + 1) * output, input) : smaller(output, (at + padding) / stride + 1);
  }

  // Which of its taps a window that spans input `at` has there, or a negative number if it has none.
  WEFT_INLINE constexpr Index tap_at(PoolWindow over, Index at) const {
    const Index distance = at - over.first;
    const Index tap = dilation == 1 ? distance : distance / dilation;
    return over.count > 0 && tap * dilation == distance ? tap : -1;
  }

  // Whether each window starts where the last one ended.
  WEFT_INLINE constexpr bool tiles() const { return kernel == stride && dilation == 1; }

  // No window holds more inputs than this.
  WEFT_INLINE constexpr Index widest() const {
    return smaller(input, kernel == adaptive ? input / larger<Index>(output, 1) + 2 : kernel);
  }
};

struct Pooling {
  Index batch;
  Index channels;
  PoolAxis depth;
  PoolAxis height;
  PoolAxis width;
  bool counts_padding;  // whether an average's divisor does
  Index divisor;        // of every average, or 0 for the size of its window

  // Of the average of the window with these three sides.
  template <class T>
  WEFT_INLINE constexpr T divisor_of(PoolWindow a, PoolWindow b, PoolWindow c) const {
    if (divisor != 0) return static_cast<T>(divisor);
    if (counts_padding) return static_cast<T>(a.padded) * static_cast<T>(b.padded) * static_cast<T>(c.padded);
    return static_cast<T>(a.count) * static_cast<T>(b.count) * static_cast<T>(c.count);
  }

  WEFT_INLINE constexpr Index most_taps() const { return depth.widest() * height.widest() * width.widest(); }

  // A tap is an input's row-major number in its window, of which padding is no part. This many bytes hold one.
  WEFT_INLINE constexpr Index tap_bytes() const { return most_taps() <= 256 ? 1 : 4; }

  constexpr Index inputs() const { return batch * channels * depth.input * height.input * width.input; }
  constexpr Index outputs() const { return batch * channels * depth.output * height.output * width.output; }
};

// A tie goes to the first input, and a NaN wins.
template <class T>
struct MaxPool {
  static constexpr const char* name = "max_pool";
  static constexpr bool precompiled = is_real<T>;

  const T* input;
  T* output;
  std::uint8_t* taps;  // the tap that each output took, or null
  Pooling pooling;

  constexpr Index operations() const { return pooling.outputs() * pooling.most_taps(); }
  Fusing fusing() const { return output; }

  void buffers(BufferVisitor& visit) const {
    visit(input, pooling.inputs());
    visit(output, pooling.outputs());
    visit(taps, pooling.outputs() * pooling.tap_bytes());
  }
};

enum class PoolBy { average, tap };

// Pooling as a linear map: each window's average, or its input at a tap that MaxPool chose.
// The transposed map reads an image of the outputs' extents and writes one of the inputs'.
template <class T, PoolBy By, bool Transposed>
struct LinearPool {
  static constexpr const char* name = By == PoolBy::average ? (Transposed ? "avg_pool_backward" : "avg_pool")
                                                            : (Transposed ? "max_pool_backward" : "max_pool_select");
  static constexpr bool precompiled = is_real<T>;

  const T* source;
  T* target;
  const std::uint8_t* taps;
  Pooling pooling;

  constexpr Index operations() const { return pooling.outputs() * (By == PoolBy::average ? pooling.most_taps() : 1); }
  Fusing fusing() const { return target; }

  void buffers(BufferVisitor& visit) const {
    visit(source, Transposed ? pooling.outputs() : pooling.inputs());
    visit(target, Transposed ? pooling.inputs() : pooling.outputs());
    visit(taps, pooling.outputs() * pooling.tap_bytes());
  }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
