// Convolutions with 16-bit or quantized weights. The float kernels do the work, on a panel of filters at a time.
#pragma once

#include "weft/kernels/cpu/blocks.hpp"
#include "weft/kernels/cpu/convolution.hpp"
#include "weft/kernels/cpu/convolution_weight.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// Runs a part of another kernel's work, which no replay packs or follows. False after a fault.
template <class Kernel>
bool run_part(const Kernel& kernel, Context& context) {
  Context own = context;
#ifndef WEFT_FREESTANDING
  own.fusion = nullptr;
#endif
  run(kernel, own);
  context.fault = own.fault;
  return own.fault.code == ErrorCode::ok;
}

// `widen(first, count, to)` writes some filters as floats. The arguments are those of a QuantizedConvolution.
template <class Widen>
void convolve_by_panels(const float* x, const float* bias, float* y, const ConvolutionShape& shape,
                        ImageStrides strides, bool transposed, Context& context, const Widen& widen) {
  constexpr Index panel_elements = freestanding ? 1024 : 256 * 1024;
  const Index filters = shape.groups * shape.out_channels;
  if (filters == 0 && !transposed) return;
  const Index patch = filters > 0 ? shape.weights() / filters : 0;
  const Index step =
      shape.groups > 1
          ? filters
          : smaller(filters, round_up(panel_elements / larger<Index>(patch, 1) + 1, freestanding ? strip_rows : 64));
  const bool is_whole = step == filters;
  const Scratch<float> panel(context, larger<Index>(step * patch, 1));
  const Scratch<float> piece(context, is_whole ? 0 : transposed ? shape.inputs() : shape.places() * step);
  if (!panel || !piece) return;
  for (Index first = 0; first == 0 || first < filters; first += larger<Index>(step, 1)) {
    const Index count = smaller(step, filters - first);
    const Team team = team_for(context, Gate::elementwise, count * patch);
    for_each_range(context, team, Cap::matmul_rows, divide_up(count, strip_rows), 1, [&](Index begin, Index end, int) {
      widen(first + begin * strip_rows, smaller(count, end * strip_rows) - begin * strip_rows,
            panel.data() + begin * strip_rows * patch);
    });
    ConvolutionShape own = shape;
    if (!is_whole) own.out_channels = count;
    if (transposed) {
      const ConvolutionInputGradient<float> part{
          x + first * strides.channel,   panel.data(), first == 0 ? bias : nullptr,
          first == 0 ? y : piece.data(), own,          strides};
      if (!run_part(part, context)) return;
      for_each_vector<float>(first == 0 ? 0 : shape.inputs(), [&](Index at, auto size) {
        store(y + at, load(y + at, size) + load(piece.data() + at, size), size);
      });
    } else {
      const Convolution<float> part{
          x, panel.data(), bias != nullptr ? bias + first : nullptr, is_whole ? y : piece.data(), own, strides};
      if (!run_part(part, context)) return;
      if (!is_whole && shape.places() > 0)
        copy_matrix<float>({piece.data(), count, 1}, shape.places(), count, y + first, filters);
    }
  }
}

template <std::same_as<QuantizedConvolution> Kernel>
void run(const Kernel& kernel, Context& context) {
  convolve_by_panels(
      kernel.x, kernel.bias, kernel.y, kernel.shape, kernel.strides, kernel.transposed, context,
      [&](Index first, Index count, float* to) { widen_rows(kernel.blocks, kernel.block_shape, first, count, to); });
}

// A dense, channels-last float copy of a convolution's input or output, which lasts for one kernel.
class WideImage : public Scratch<float> {
 public:
  template <IsHalf T>
  WideImage(Context& context, const T* image, ImageStrides from, const ConvolutionShape& shape, bool is_output)
      : Scratch(context, larger<Index>(is_output ? shape.outputs() : shape.inputs(), 1)) {
    const Index channels = shape.groups * (is_output ? shape.out_channels : shape.in_channels);
    Index extents[4] = {shape.batch};
    for (int i = 0; i < 3; ++i) extents[1 + i] = is_output ? shape.axes[i].output : shape.axes[i].input;
    for (Index i = 3, step = channels; i >= 0; step *= extents[i--]) strides.position[i] = step;
    const Index lines = *this && channels * extents[3] > 0 ? extents[0] * extents[1] * extents[2] : 0;
    const Team team = team_for(context, Gate::elementwise, lines * strides.position[2]);
    for_each_range(context, team, Cap::elementwise_elements, lines, 1, [&](Index begin, Index end, int) {
      for (Index line = begin; line < end; ++line) {
        const T* first = image;
        for (Index i = 2, rest = line; i >= 0; rest /= extents[i--]) first += rest % extents[i] * from.position[i];
        convert_matrix<float, T>({first, from.position[3], from.channel}, extents[3], channels,
                                 data() + line * strides.position[2], channels);
      }
    });
  }

  ImageStrides strides{1, {}};
};

template <IsHalf T>
void narrow_result(Context& context, T* to, const float* from, Index count) {
  for_each_range(context, team_for(context, Gate::elementwise, count), Cap::elementwise_elements, count, 64,
                 [&](Index begin, Index end, int) { convert_run(to + begin, from + begin, end - begin); });
}

template <IsHalf T>
void convolve_halves(const T* x, const T* weight, const T* bias, T* y, const ConvolutionShape& shape,
                     ImageStrides strides, bool transposed, Context& context) {
  if (only_packs(context)) return;
  const Index channels = shape.groups * (transposed ? shape.in_channels : shape.out_channels);
  const Index count = transposed ? shape.inputs() : shape.outputs();
  const Index patch = shape.in_channels * shape.axes[0].kernel * shape.axes[1].kernel * shape.axes[2].kernel;
  const WideImage image(context, x, strides, shape, transposed);
  const Scratch<float> offsets(context, bias != nullptr ? channels : 0);
  const Scratch<float> result(context, count);
  if (!image || !offsets || !result || count == 0) return;
  if (bias != nullptr) convert_run(offsets.data(), bias, channels);
  convolve_by_panels(
      image.data(), offsets.data(), result.data(), shape, image.strides, transposed, context,
      [&](Index first, Index filters, float* to) { convert_run(to, weight + first * patch, filters * patch); });
  if (context.fault.code == ErrorCode::ok) narrow_result(context, y, result.data(), count);
}

template <IsHalf T>
void run(const Convolution<T>& kernel, Context& context) {
  convolve_halves(kernel.input, kernel.weight, kernel.bias, kernel.output, kernel.shape, kernel.input_strides, false,
                  context);
}

template <IsHalf T>
void run(const ConvolutionInputGradient<T>& kernel, Context& context) {
  convolve_halves(kernel.output, kernel.weight, kernel.bias, kernel.input, kernel.shape, kernel.output_strides, true,
                  context);
}

template <IsHalf T>
void run(const ConvolutionWeightGradient<T>& kernel, Context& context) {
  const ConvolutionShape& shape = kernel.shape;
  const Index biases = kernel.bias != nullptr ? shape.groups * shape.out_channels : 0;
  const WideImage input(context, kernel.input, kernel.input_strides, shape, false);
  const WideImage output(context, kernel.output, kernel.output_strides, shape, true);
  const Scratch<float> weight(context, larger<Index>(shape.weights(), 1));
  const Scratch<float> bias(context, biases);
  if (!input || !output || !weight || !bias) return;
  if (!run_part(ConvolutionWeightGradient<float>{input.data(), output.data(), weight.data(), bias.data(), shape,
                                                 input.strides, output.strides},
                context))
    return;
  narrow_result(context, kernel.weight, weight.data(), shape.weights());
  narrow_result(context, kernel.bias, bias.data(), biases);
}

}}  // namespace weft::detail::kernels::WEFT_ISA
