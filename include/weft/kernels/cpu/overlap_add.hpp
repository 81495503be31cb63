// The input gradient of a convolution along one axis, with a long stride and few channels, as a filter bank has. Each
// frame's share is one row of a matrix product, and the rows are added where they overlap.
#pragma once

#include "weft/kernels/convolution.hpp"
#include "weft/kernels/cpu/copy.hpp"
#include "weft/kernels/cpu/fusion.hpp"
#include "weft/kernels/cpu/product.hpp"
#include "weft/kernels/cpu/scratch.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

template <class T>
WEFT_INLINE bool suits_overlap_add(const ConvolutionShape& shape) {
  const auto is_idle = [](const ConvolutionAxis& axis) {
    return axis.input == 1 && axis.output == 1 && axis.kernel == 1 && axis.padding == 0;
  };
  const ConvolutionAxis& axis = shape.axes[2];
  return is_idle(shape.axes[0]) && is_idle(shape.axes[1]) && shape.groups == 1 && 2 * shape.in_channels <= lanes<T> &&
         axis.stride >= 4 && axis.dilation == 1 && axis.kernel >= lanes<T> && axis.kernel <= 32 * axis.stride;
}

// A task owns a stretch of one signal, and computes the frames that reach it.
template <class T>
WEFT_NOINLINE void overlap_add(const ConvolutionInputGradient<T>& kernel, Context& context) {
  const ConvolutionShape& shape = kernel.shape;
  const ConvolutionAxis axis = shape.axes[2];
  const Index channels = shape.in_channels, width = channels * axis.kernel;
  const Index stretch = capped(context, Cap::convolution_positions, 128) * smaller(axis.stride, axis.input);
  const Index stretches = divide_up(axis.input, stretch),
              most = smaller(axis.output, (stretch + axis.kernel) / axis.stride + 2);
  const Team team = team_for(context, Gate::convolution, work_of(shape.places(), shape.weights()));
  const Scratch<T> shares(context, most * width, team.workers);
  const Scratch<T> workspace(context, product_workspace<T>(most, width, shape.out_channels), team.workers);
  if (!shares || !workspace) return;
  const Finisher finisher(context);
  for_each_task(context, team, shape.batch * stretches, [&](Index task, int worker) {
    const Index signal = task / stretches, begin = task % stretches * stretch,
                end = smaller(axis.input, begin + stretch);
    const Index first = divide_up(larger<Index>(begin + axis.padding - axis.kernel + 1, 0), axis.stride);
    const Index frames = smaller(axis.output, (end - 1 + axis.padding) / axis.stride + 1) - first;
    T* const x = kernel.input + signal * axis.input * channels;
    const T zero = 0;
    copy_rows<T, T>({x + begin * channels, channels, 1},
                    {kernel.bias != nullptr ? kernel.bias : &zero, 0, kernel.bias != nullptr}, end - begin, channels);
    const ImageStrides& strides = kernel.output_strides;
    const Matrix<T> gradient{kernel.output + signal * strides.position[0], strides.position[3], strides.channel};
    if (frames > 0)
      multiply<T>({frames, width, shape.out_channels, gradient.from(first, 0), Matrix<T>{kernel.weight, width, 1},
                   shares.data(worker), width},
                  workspace.data(worker));
    for (Index frame = 0; frame < frames; ++frame) {
      const Index start = (first + frame) * axis.stride - axis.padding, from = larger(start, begin),
                  count = smaller(start + axis.kernel, end) - from;
      const T* const share = shares.data(worker) + frame * width + (from - start);
      for_each_vector<T>(channels == 1 ? count : 0, [&](Index at, auto own) {
        store(x + from + at, load(x + from + at, own) + load(share + at, own), own);
      });
      for (Index channel = 0; channels > 1 && channel < channels; ++channel) {
        for (Index at = 0; at < count; ++at) x[(from + at) * channels + channel] += share[channel * axis.kernel + at];
      }
    }
    finisher({(signal * axis.input + begin) * channels, (end - begin) * channels});
  });
}

}}  // namespace weft::detail::kernels::WEFT_ISA
