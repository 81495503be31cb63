// Convolution and its two gradients. Each has three spatial axes: a lower rank has leading axes of extent 1.
//
// Images are read through any strides and written dense, channels-last. Weights are dense row-major,
// [groups * out_channels, in_channels, kernel...].
#pragma once

#include "weft/kernels/context.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

// Output o meets tap t at input o * stride - padding + t * dilation. What lies outside the input counts as 0.
struct ConvolutionAxis {
  Index input = 1, output = 1, kernel = 1, stride = 1, padding = 0, dilation = 1;
};

struct ConvolutionShape {
  Index batch, groups;
  Index in_channels, out_channels;  // of one group
  ConvolutionAxis axes[3];

  constexpr Index inputs() const {
    return batch * groups * in_channels * axes[0].input * axes[1].input * axes[2].input;
  }
  constexpr Index places() const { return batch * axes[0].output * axes[1].output * axes[2].output; }
  constexpr Index outputs() const { return places() * groups * out_channels; }
  constexpr Index weights() const {
    return groups * out_channels * in_channels * axes[0].kernel * axes[1].kernel * axes[2].kernel;
  }
};

struct ImageStrides {
  Index channel;
  Index position[4];  // the batch, then the spatial axes
};

template <class T>
struct Convolution {
  static constexpr const char* name = "convolution";
  static constexpr bool precompiled = is_floating<T>;

  const T* input;
  const T* weight;
  const T* bias;  // one contiguous value for each channel of the output, or null
  T* output;
  ConvolutionShape shape;
  ImageStrides input_strides;

  constexpr Index operations() const { return 2 * shape.places() * shape.weights(); }
  Fusing fusing() const { return output; }

  // The same kernel on a small batch, with no pointer but its weights', for a capture to pack them by.
  void keep_weights(Convolution& to) const {
    to.weight = weight;
    to.shape = shape;
    to.shape.batch = 1;
    for (ConvolutionAxis& axis : to.shape.axes) {
      const Index stride = smaller(axis.stride, axis.kernel);
      axis = {stride + axis.kernel, 2, axis.kernel, stride};
    }
    to.input_strides.channel = 1;
  }

  void buffers(BufferVisitor& visit) const {
    visit(input, shape.inputs());
    visit(weight, shape.weights());
    visit(bias, shape.groups * shape.out_channels);
    visit(output, shape.outputs());
  }
};

// The gradient for the input, given the output's. With a bias, it is the transposed convolution.
template <class T>
struct ConvolutionInputGradient {
  static constexpr const char* name = "convolution_input_gradient";
  static constexpr bool precompiled = is_floating<T>;

  const T* output;
  const T* weight;
  const T* bias;  // one contiguous value for each channel of the input, or null
  T* input;
  ConvolutionShape shape;
  ImageStrides output_strides;

  constexpr Index operations() const { return 2 * shape.places() * shape.weights(); }
  Fusing fusing() const { return input; }

  void buffers(BufferVisitor& visit) const {
    visit(input, shape.inputs());
    visit(weight, shape.weights());
    visit(bias, shape.groups * shape.in_channels);
    visit(output, shape.outputs());
  }
};

// The gradients for the weight and the bias, given the output's.
template <class T>
struct ConvolutionWeightGradient {
  static constexpr const char* name = "convolution_weight_gradient";
  static constexpr bool precompiled = is_floating<T>;

  const T* input;
  const T* output;
  T* weight;
  T* bias;  // or null
  ConvolutionShape shape;
  ImageStrides input_strides, output_strides;

  constexpr Index operations() const { return 2 * shape.places() * shape.weights(); }

  void buffers(BufferVisitor& visit) const {
    visit(input, shape.inputs());
    visit(weight, shape.weights());
    visit(bias, shape.groups * shape.out_channels);
    visit(output, shape.outputs());
  }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
