#include "cuda/libraries/convolution_graph.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

using kernels::ConvolutionAxis;
using kernels::ConvolutionShape;

Extents convolution_extents(const ConvolutionShape& shape, ConvolutionRole role) {
  const auto& [depth, height, width] = shape.axes;
  switch (role) {
    case ConvolutionRole::input:
      return {shape.batch, shape.groups * shape.in_channels, depth.input, height.input, width.input};
    case ConvolutionRole::weight:
      return {shape.groups * shape.out_channels, shape.in_channels, depth.kernel, height.kernel, width.kernel};
    default: return {shape.batch, shape.groups * shape.out_channels, depth.output, height.output, width.output};
  }
}

std::optional<ConvolutionShape> with_symmetric_padding(const ConvolutionShape& shape) {
  ConvolutionShape symmetric = shape;
  for (ConvolutionAxis& axis : symmetric.axes) {
    const Index reach = (axis.output - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
    axis.input = larger(axis.input, reach - 2 * axis.padding);
    if (axis.input + 2 * axis.padding - reach >= axis.stride) return {};
  }
  return symmetric;
}

Index images_per_call(const ConvolutionShape& shape, Index most_elements) {
  const Index image = larger(product(convolution_extents(shape, ConvolutionRole::input), 1),
                             product(convolution_extents(shape, ConvolutionRole::output), 1));
  return larger<Index>(most_elements / image, 1);
}

PlanKey ConvolutionGraph::key() const {
  PlanKey key(result, type, accumulates, alignments[0], alignments[1], alignments[2]);
  key.add(shape.batch, shape.groups, shape.in_channels, shape.out_channels);
  for (const ConvolutionAxis& axis : shape.axes) {
    key.add(axis.input, axis.output, axis.kernel, axis.stride, axis.padding, axis.dilation);
  }
  return key;
}

namespace {

struct Ports {
  cudnnBackendDescriptorType_t operation;
  cudnnBackendAttributeName_t arrays[3];  // by role
  cudnnBackendAttributeName_t settings, alpha, beta;
};

// By the role of the result.
constexpr Ports ports_of[] = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA}};

unsigned forbidden_notes(cudnnDataType_t type, bool deterministic, bool tf32) {
  // The two transforms mix in inputs that a zero weight should hide, and turn an infinity into NaN.
  unsigned notes = 1U << CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS | 1U << CUDNN_NUMERICAL_NOTE_WINOGRAD |
                   1U << CUDNN_NUMERICAL_NOTE_FFT;
  if (deterministic) notes |= 1U << CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC;
  // On floats, tensor cores mean TF32.
  if (type == CUDNN_DATA_FLOAT && !tf32) notes |= 1U << CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
  return notes;
}

}  // namespace

GraphRequest ConvolutionGraph::describe(bool deterministic, bool tf32, double least_timed_work) const {
  // cuDNN has no convolution along one axis, and is fastest along two.
  const ConvolutionAxis& depth = shape.axes[0];
  const bool flat = depth.input == 1 && depth.kernel == 1 && depth.padding == 0;
  Extents paddings, strides, dilations;
  for (int axis = flat ? 1 : 0; axis < 3; ++axis) {
    paddings.push_back(shape.axes[axis].padding);
    strides.push_back(shape.axes[axis].stride);
    dilations.push_back(shape.axes[axis].kernel == 1 ? 1 : shape.axes[axis].dilation);
  }
  const bool is_double = type == CUDNN_DATA_DOUBLE;
  const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
  Descriptor settings(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  settings.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, is_double ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1, &mode)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, Extents(strides.size()))
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, paddings)
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, paddings)
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, dilations)
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, strides);

  // The number of groups follows from the channels of the input and of the weight.
  GraphRequest request;
  const Ports& ports = ports_of[static_cast<int>(result)];
  Descriptor operation(ports.operation);
  for (int role = 0; role < 3; ++role) {
    const Extents extents = convolution_extents(shape, static_cast<ConvolutionRole>(role));
    const Layout layout = channels_last_layout(flat ? without(extents, 2) : extents);
    const CudnnGraph::Value array = request.graph.tensor(role, layout, type, alignments[role]);
    operation.set(ports.arrays[role], request.graph[array]);
    request.rules.most_workspace += layout.count() * 4;  // some engines keep a copy in another order, or in floats
  }
  for (const auto& [name, factor] : {std::pair{ports.alpha, 1.0}, {ports.beta, accumulates ? 1.0 : 0.0}}) {
    const auto narrow = static_cast<float>(factor);
    is_double ? operation.set(name, CUDNN_TYPE_DOUBLE, 1, &factor) : operation.set(name, CUDNN_TYPE_FLOAT, 1, &narrow);
  }
  request.graph.add(operation, ports.settings, settings);

  request.rules.forbidden_notes |= forbidden_notes(type, deterministic, tf32);
  const auto outputs = static_cast<double>(product(convolution_extents(shape, ConvolutionRole::output)));
  const auto taps = static_cast<double>(product(convolution_extents(shape, ConvolutionRole::weight), 1));
  request.worth_timing = !accumulates && outputs * taps >= least_timed_work;
  return request;
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE
