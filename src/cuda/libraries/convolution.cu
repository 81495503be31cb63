// Convolution on cuDNN, with plain kernels for what it declines.
#include "cuda/kernels/grid.cuh"
#include "cuda/libraries/convolution_graph.hpp"
#include "cuda/libraries/strided.hpp"
#include "weft/kernels/functors/arithmetic.hpp"
#include "weft/kernels/map.hpp"
#include "weft/kernels/reduction.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

#define WEFT_ROW(T) WEFT_BORROW(Sum<T>) WEFT_BORROW(Map<kernels::Add, T>)
WEFT_ROW(float)
WEFT_ROW(double)
WEFT_ROW(float16)
WEFT_ROW(bfloat16)
#undef WEFT_ROW

namespace {

using kernels::ConvolutionAxis;
using kernels::ConvolutionShape;
using Role = ConvolutionRole;

// One pass. Each array has the five axes of `convolution_extents`.
template <class T>
struct ConvolutionPass {
  ConvolutionShape shape;
  Role role;                       // of the result
  Strided<const T> first, second;  // the other two, in the order of their roles
  Strided<T> result;
};

// Splits a position in the row-major order of `extents[0, 5)`.
__device__ void split_position(Index position, const Extents& extents, Index (&at)[5]) {
  for (int axis = 4; axis >= 0; --axis) {
    at[axis] = position % extents[axis];
    position /= extents[axis];
  }
}

__device__ Index offset_at(const Layout& layout, const Index (&at)[5]) {
  Index offset = 0;
  for (int axis = 0; axis < 5; ++axis) offset += at[axis] * layout.strides[axis];
  return offset;
}

// The input that an output meets at a tap, or else -1.
__device__ Index input_at(const ConvolutionAxis& axis, Index output, Index tap) {
  const Index input = output * axis.stride - axis.padding + tap * axis.dilation;
  return input >= 0 && input < axis.input ? input : -1;
}

// The output that an input meets at a tap, or else -1.
__device__ Index output_at(const ConvolutionAxis& axis, Index input, Index tap) {
  const Index scaled = input + axis.padding - tap * axis.dilation;
  return scaled >= 0 && scaled % axis.stride == 0 && scaled / axis.stride < axis.output ? scaled / axis.stride : -1;
}

// A thread for each element of either image.
template <class T>
__global__ void convolve_image(const __grid_constant__ ConvolutionPass<T> pass) {
  const ConvolutionShape& shape = pass.shape;
  const bool forwards = pass.role == Role::output;
  const Strided<const T>& image = forwards ? pass.first : pass.second;
  const Strided<const T>& weight = forwards ? pass.second : pass.first;
  const Index own = forwards ? shape.out_channels : shape.in_channels;
  const Index others = forwards ? shape.in_channels : shape.out_channels;
  const Index taps = product(weight.layout.extents, 2);
  const Index position = thread_number();
  if (position >= pass.result.layout.count()) return;
  Index to[5];
  split_position(position, pass.result.layout.extents, to);
  const Index group = to[1] / own;
  Wide<T> sum = 0;
  for (Index number = 0; number < taps; ++number) {
    Index tap[5];
    split_position(number, weight.layout.extents, tap);
    Index from[5] = {to[0], group * others};
    bool meets = true;
    for (int axis = 2; axis < 5; ++axis) {
      const ConvolutionAxis& along = shape.axes[axis - 2];
      from[axis] = forwards ? input_at(along, to[axis], tap[axis]) : output_at(along, to[axis], tap[axis]);
      meets = meets && from[axis] >= 0;
    }
    if (!meets) continue;
    tap[0] = forwards ? to[1] : group * others;
    tap[1] = forwards ? 0 : to[1] % own;
    const T* const values = image.data + offset_at(image.layout, from);
    const T* const factors = weight.data + offset_at(weight.layout, tap);
    const Index step = weight.layout.strides[forwards ? 1 : 0];
    for (Index c = 0; c < others; ++c) {
      sum += convert<Wide<T>>(values[c * image.layout.strides[1]]) * convert<Wide<T>>(factors[c * step]);
    }
  }
  pass.result.data[offset_at(pass.result.layout, to)] = convert<T>(sum);
}

// A warp for each element of the weight.
template <class T>
__global__ void convolve_weight(const __grid_constant__ ConvolutionPass<T> pass, Team warp) {
  const ConvolutionShape& shape = pass.shape;
  const Extents places{shape.batch, 1, shape.axes[0].output, shape.axes[1].output, shape.axes[2].output};
  const Index position = warp.line();
  if (position >= pass.result.layout.count()) return;
  Index tap[5];
  split_position(position, pass.result.layout.extents, tap);
  double sum = 0;  // a running sum of floats over a whole batch would lose digits
  for (Index place = warp.rank(); place < product(places); place += warp.size()) {
    Index output[5];
    split_position(place, places, output);
    output[1] = tap[0];
    Index input[5] = {output[0], tap[0] / shape.out_channels * shape.in_channels + tap[1]};
    for (int axis = 2; axis < 5; ++axis) input[axis] = input_at(shape.axes[axis - 2], output[axis], tap[axis]);
    if (input[2] < 0 || input[3] < 0 || input[4] < 0) continue;
    sum += convert<Wide<T>>(pass.first.data[offset_at(pass.first.layout, input)]) *
           convert<Wide<T>>(pass.second.data[offset_at(pass.second.layout, output)]);
  }
  sum = warp.sum(sum);
  if (warp.rank() == 0) pass.result.data[offset_at(pass.result.layout, tap)] = convert<T>(sum);
}

template <class T>
Outcome convolve_on_cudnn(Context& context, const ConvolutionPass<T>& pass) {
  const std::optional<ConvolutionShape> shape = with_symmetric_padding(pass.shape);
  if (!shape || shape->batch == 0) return declined;
  const auto stage = [&](const auto& array, Role role) {
    const Layout wanted = channels_last_layout(convolution_extents(*shape, role));
    const bool fits = same_places(array.layout, wanted) && alignment_of(array.data, 16) == 16;
    return Staged(context, array, fits ? std::nullopt : std::optional(wanted));
  };
  const Role roles[] = {pass.role == Role::input ? Role::weight : Role::input,
                        pass.role == Role::output ? Role::weight : Role::output, pass.role};
  const auto first = stage(pass.first, roles[0]);
  const auto second = stage(pass.second, roles[1]);
  const auto result = stage(pass.result, roles[2]);
  WEFT_TRY(first.load());
  WEFT_TRY(second.load());
  WEFT_TRY(result.reserve());

  const Strided<const T> arrays[] = {*first, *second, *result};
  const LibraryLimits& limits = context.attachment<LibraryLimits>();
  const Index images = images_per_call(*shape, limits.most_elements);
  for (Index done = 0; done < shape->batch; done += images) {
    ConvolutionGraph graph{*shape, pass.role, cudnn_type<T>, pass.role == Role::weight && done > 0};
    graph.shape.batch = smaller(images, shape->batch - done);
    const void* pointers[3];
    for (int i = 0; i < 3; ++i) {
      const auto slot = static_cast<int>(roles[i]);
      pointers[slot] = arrays[i].data + (roles[i] == Role::weight ? 0 : done * arrays[i].layout.strides[0]);
      graph.alignments[slot] = alignment_of(pointers[slot], 16);
    }
    WEFT_TRY(run_graph(context, LibraryJob::convolution, graph.key(), pointers,
                       [&] { return graph.describe(context.deterministic, context.tf32, limits.least_timed_work); }));
  }
  return result.store();
}

template <class T>
Outcome convolve(Context& context, const ConvolutionPass<T>& pass) {
  const Index count = pass.result.layout.count();
  if (count == 0) return {};
  if (const Outcome outcome = convolve_on_cudnn(context, pass); !is_declined(outcome)) return outcome;
  context.detour = "declined by cuDNN";
  if (pass.role != Role::weight) return launch(context, convolve_image<T>, thread_each(count), pass);
  const Team warp{bits_for(warp_threads)};
  return launch(context, convolve_weight<T>, warp.grid(count), pass, warp);
}

template <class T>
Strided<const T> given_image(const T* data, const ConvolutionShape& shape, Role role,
                             const kernels::ImageStrides& steps) {
  const Index* const position = steps.position;
  return {data,
          {convolution_extents(shape, role), {position[0], steps.channel, position[1], position[2], position[3]}}};
}

template <class T>
Strided<T> weight_of(T* data, const ConvolutionShape& shape) {
  return {data, row_major_layout(convolution_extents(shape, Role::weight))};
}

// Computes the image of `role` from the other one.
template <class T>
Outcome compute_image(Context& context, const ConvolutionShape& shape, Role role, const Strided<const T>& from,
                      const T* weight, const T* bias, T* to) {
  const Strided<T> result{to, channels_last_layout(convolution_extents(shape, role))};
  const Strided<const T> filters = weight_of(weight, shape);
  const bool forwards = role == Role::output;
  WEFT_TRY(convolve<T>(context, {shape, role, forwards ? from : filters, forwards ? filters : from, result}));
  if (bias == nullptr || shape.batch == 0) return {};

  const Index channels = result.layout.extents[1];
  kernels::Map<kernels::Add, T> add{{to, {to, bias}, {}, {{result.layout.count() / channels, channels}, {}}, -1}};
  Extents(&strides)[kernels::most_map_inputs + 1] = add.plan.walk.strides;
  for (Extents& each : strides) each = {0, 0};
  strides[0] = strides[kernels::most_map_inputs] = {channels, 1};
  strides[1] = {0, 1};
  add.plan.walk.simplify(row_major_order(2));
  return run_compiled(add, context);
}

}  // namespace

template <class T>
Outcome run(const kernels::Convolution<T>& kernel, Context& context) {
  const auto input = given_image(kernel.input, kernel.shape, Role::input, kernel.input_strides);
  return compute_image(context, kernel.shape, Role::output, input, kernel.weight, kernel.bias, kernel.output);
}

template <class T>
Outcome run(const kernels::ConvolutionInputGradient<T>& kernel, Context& context) {
  const auto output = given_image(kernel.output, kernel.shape, Role::output, kernel.output_strides);
  return compute_image(context, kernel.shape, Role::input, output, kernel.weight, kernel.bias, kernel.input);
}

template <class T>
Outcome run(const kernels::ConvolutionWeightGradient<T>& kernel, Context& context) {
  const auto input = given_image(kernel.input, kernel.shape, Role::input, kernel.input_strides);
  const auto output = given_image(kernel.output, kernel.shape, Role::output, kernel.output_strides);
  WEFT_TRY(convolve<T>(context, {kernel.shape, Role::weight, input, output, weight_of(kernel.weight, kernel.shape)}));
  if (kernel.bias == nullptr) return {};
  constexpr unsigned all_but_channels = 0b11101;
  const kernels::Reduction over = kernels::plan_reduction(output.layout, all_but_channels, {0, 1, 0, 0, 0});
  return run_compiled(kernels::Sum<T>{kernel.output, kernel.bias, over, 1}, context);
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE

#include "cuda/entry.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

WEFT_COMPILE_CUDA_FLOATING(kernels::Convolution)
WEFT_COMPILE_CUDA_FLOATING(kernels::ConvolutionInputGradient)
WEFT_COMPILE_CUDA_FLOATING(kernels::ConvolutionWeightGradient)

}}  // namespace weft::detail::gpu::WEFT_RELEASE
