// Convolution and its gradients on the scalar tile, with no scratch memory.
//
// The result is cut into regions whose positions all meet the same taps. A region has no padding in it, so its images
// are read where they lie, and the three passes differ only in which index is summed.
#pragma once

#include "weft/kernels/convolution.hpp"
#include "weft/kernels/cpu/scalar/tile.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {
namespace scalar {

// The positions along one axis of the target that meet the same taps. The target is the convolution's output or,
// going backward, its input, where such positions are a stride apart.
class Stretch {
 public:
  Index first, count;
  Index first_tap, taps;
  Index source;  // where the first position meets the first tap
  Index step, source_step;
  Index tap_step, tap_source_step;

  WEFT_NOINLINE void begin(const ConvolutionAxis& axis, bool backward) {
    axis_ = &axis;
    backward_ = backward;
    extent_ = backward ? axis.input : axis.output;
    step = backward ? smaller(axis.stride, axis.input) : 1;
    source_step = backward ? 1 : smaller(axis.stride, axis.input);
    start_at(0);
  }

  // After the last stretch, it goes back to the first and returns false.
  WEFT_NOINLINE bool advance() {
    Index next = first + count * step;
    if (next >= extent_) next = (first + 1) % step;
    start_at(next);
    return next != 0;
  }

 private:
  WEFT_NOINLINE void start_at(Index position) {
    const ConvolutionAxis& axis = *axis_;
    const Index source_extent = backward_ ? axis.output : axis.input;
    first = position;
    count = divide_up(extent_ - first, step);
    first_tap = taps = source = tap_step = tap_source_step = 0;
    for (Index tap = 0; tap < axis.kernel; ++tap) {
      const Index reach = tap * axis.dilation - axis.padding;
      if (backward_ && (first - reach) % axis.stride != 0) continue;
      const Index at = backward_ ? (first - reach) / axis.stride : first * axis.stride + reach;
      if (at >= source_extent) continue;
      // The stretch ends where a tap enters the source or leaves it.
      count = smaller(count, ((at < 0 ? 0 : source_extent) - at - 1) / (backward_ ? 1 : axis.stride) + 1);
      if (at < 0) continue;
      if (++taps == 1) {
        first_tap = tap;
        source = at;
      } else if (taps == 2) {
        tap_step = tap - first_tap;
        tap_source_step = at - source;
      }
    }
  }

  const ConvolutionAxis* axis_;
  Index extent_;
  bool backward_;
};

// One group's part of a region: where it starts in each tensor, and its three indices.
struct Region {
  Index source, weight, target;
  Index channel;   // the target's first
  Axes positions;  // through the source and the target
  Axes patch;      // through the source and the weights
};

inline Index taps_of(const ConvolutionShape& shape) {
  return shape.axes[0].kernel * shape.axes[1].kernel * shape.axes[2].kernel;
}

inline ImageStrides channels_last(const ConvolutionShape& shape, bool is_input) {
  ImageStrides strides{1, {}};
  Index step = shape.groups * (is_input ? shape.in_channels : shape.out_channels);
  for (int i = 3; i >= 0; --i) {
    strides.position[i] = step;
    if (i > 0) step *= is_input ? shape.axes[i - 1].input : shape.axes[i - 1].output;
  }
  return strides;
}

class Regions {
 public:
  WEFT_NOINLINE Regions(const ConvolutionShape& shape, bool backward, const ImageStrides& source,
                        const ImageStrides& target)
      : shape_(shape), source_(source), target_(target), backward_(backward), more_(shape.batch > 0) {
    for (const ConvolutionAxis& axis : shape.axes) more_ = more_ && (backward ? axis.input : axis.output) > 0;
    for (int i = 0; i < 3 && more_; ++i) stretches_[i].begin(shape.axes[i], backward);
  }

  // False after the last.
  WEFT_NOINLINE bool next(Region& region) {
    if (!more_) return false;
    const Index taps = taps_of(shape_);
    const Index patch = shape_.in_channels * taps;
    const Index sources = backward_ ? shape_.out_channels : shape_.in_channels;
    region.channel = group_ * (backward_ ? shape_.in_channels : shape_.out_channels);
    region.source = group_ * sources * source_.channel;
    region.weight = group_ * shape_.out_channels * patch;
    region.target = region.channel * target_.channel;
    region.positions = Axes(1, {0, 0});
    region.patch = Axes(sources, {source_.channel, backward_ ? patch : taps});
    for (Index i = 2, weight_step = 1; i >= 0; weight_step *= shape_.axes[i--].kernel) {
      const Stretch& along = stretches_[i];
      const Index source_step = source_.position[i + 1];
      const Index target_step = target_.position[i + 1];
      region.source += along.source * source_step;
      region.weight += along.first_tap * weight_step;
      region.target += along.first * target_step;
      region.positions.add_slower(along.count, {along.source_step * source_step, along.step * target_step});
      region.patch.add_slower(along.taps, {along.tap_source_step * source_step, along.tap_step * weight_step});
    }
    region.positions.add_slower(shape_.batch, {source_.position[0], target_.position[0]});
    if (++group_ == shape_.groups) {
      group_ = 0;
      more_ = stretches_[2].advance() || stretches_[1].advance() || stretches_[0].advance();
    }
    return true;
  }

 private:
  const ConvolutionShape& shape_;
  const ImageStrides& source_;
  const ImageStrides& target_;
  bool backward_;
  bool more_;
  Index group_ = 0;
  Stretch stretches_[3];
};

template <class T>
WEFT_NOINLINE void correlate(const ConvolutionShape& shape, bool backward, const T* source, const ImageStrides& strides,
                             const T* weight, const T* bias, T* target) {
  const ImageStrides target_strides = channels_last(shape, backward);
  const Index taps = taps_of(shape);
  const Axes channels(backward ? shape.in_channels : shape.out_channels,
                      {backward ? taps : shape.in_channels * taps, 1});
  Regions regions(shape, backward, strides, target_strides);
  for (Region region; regions.next(region);) {
    contract(source + region.source, weight + region.weight, target + region.target,
             Start<T>::bias(bias != nullptr ? bias + region.channel : nullptr), &region.positions, &channels,
             region.patch);
  }
}

template <class T>
WEFT_NOINLINE void sum_bias_gradient(const ConvolutionWeightGradient<T>& kernel) {
  const ConvolutionShape& shape = kernel.shape;
  Axes positions(1, {0, 0});
  for (int i = 3; i >= 0; --i) {
    positions.add_slower(i > 0 ? shape.axes[i - 1].output : shape.batch, {kernel.output_strides.position[i], 0});
  }
  constexpr Index block = 64;
  Offsets offsets[block];
  OffsetReader reader(positions);
  for (Index left = positions.total; left > 0; left -= block) {
    const Offsets* const end = offsets + smaller(left, block);
    reader.read(offsets, end - offsets);
    for (Index channel = 0; channel < shape.groups * shape.out_channels; ++channel) {
      const T* const from = kernel.output + channel * kernel.output_strides.channel;
      const Offsets* at = offsets;
      T sum = 0;
      do {
        sum += from[at->first];
      } while (++at != end);
      kernel.bias[channel] += sum;
    }
  }
}

}  // namespace scalar

template <class T>
  requires IsScalar<T>
void run(const Convolution<T>& kernel, Context& /*context*/) {
  scalar::correlate(kernel.shape, false, kernel.input, kernel.input_strides, kernel.weight, kernel.bias, kernel.output);
}

template <class T>
  requires IsScalar<T>
void run(const ConvolutionInputGradient<T>& kernel, Context& /*context*/) {
  scalar::correlate(kernel.shape, true, kernel.output, kernel.output_strides, kernel.weight, kernel.bias, kernel.input);
}

template <class T>
  requires IsScalar<T>
void run(const ConvolutionWeightGradient<T>& kernel, Context& /*context*/) {
  const ConvolutionShape& shape = kernel.shape;
  const Index patch = shape.in_channels * scalar::taps_of(shape);
  const Index all_channels = shape.groups * shape.out_channels;
  for (Index i = 0; i < all_channels * patch; ++i) kernel.weight[i] = 0;
  if (kernel.bias != nullptr) {
    for (Index i = 0; i < all_channels; ++i) kernel.bias[i] = 0;
    scalar::sum_bias_gradient(kernel);
  }
  const scalar::Axes channels(shape.out_channels, {kernel.output_strides.channel, patch});
  scalar::Regions regions(shape, false, kernel.input_strides, kernel.output_strides);
  for (scalar::Region region; regions.next(region);) {
    T* const weight = kernel.weight + region.weight;
    scalar::contract(kernel.input + region.source, kernel.output + region.target, weight,
                     scalar::Start<T>::held_by(weight), &region.patch, &channels, region.positions);
  }
}

}}  // namespace weft::detail::kernels::WEFT_ISA
