// Interpolation of images of [batch, depth, height, width, channels], and where each output takes its values from.
#pragma once

#include "weft/kernels/context.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

enum class Sampling { nearest, nearest_exact, linear, cubic };

template <class T>
struct Sample {
  Index index;
  T weight;
};

// An axis that an image lacks has one input and one output, and is sampled by `nearest`.
template <class T>
struct SampledAxis {
  static constexpr int most_samples = 4;

  Index input;
  Index output;
  T scale;  // inputs for each output
  Sampling sampling;
  bool align_corners;

  // How many inputs each output takes.
  WEFT_INLINE constexpr int samples() const {
    if (sampling == Sampling::cubic) return 4;
    return sampling == Sampling::linear && input != output ? 2 : 1;
  }

  // Writes the inputs of output `at`, with PyTorch's arithmetic. An edge repeats its input.
  WEFT_INLINE constexpr void sample(Index at, Sample<T>* to) const {
    if (samples() == 1) {
      to[0] = {nearest(at), 1};
      return;
    }
    T place = align_corners ? scale * static_cast<T>(at) : scale * (static_cast<T>(at) + T(0.5)) - T(0.5);
    if (sampling == Sampling::linear) place = larger<T>(place, 0);
    const Index left = place < 0 ? -1 : truncated(place);
    const T fraction = smaller<T>(larger<T>(place - static_cast<T>(left), 0), 1);
    if (sampling == Sampling::linear) {
      to[0] = {left, 1 - fraction};
      to[1] = {inside(left + 1), fraction};
      return;
    }
    to[0] = {inside(left - 1), outer_weight(fraction + 1)};
    to[1] = {inside(left), inner_weight(fraction)};
    to[2] = {inside(left + 1), inner_weight(1 - fraction)};
    to[3] = {inside(left + 2), outer_weight(2 - fraction)};
  }

  // PyTorch finds the nearest input in float32 whatever the element type, and ignores the scale of two ratios.
  WEFT_INLINE constexpr Index nearest(Index at) const {
    const auto step = static_cast<float>(scale);
    if (sampling == Sampling::nearest_exact) return truncated((static_cast<float>(at) + 0.5F) * step);
    if (output == input) return at;
    return output - input == input ? at / 2 : truncated(static_cast<float>(at) * step);
  }

  WEFT_INLINE constexpr Index inside(Index at) const { return smaller(larger<Index>(at, 0), input - 1); }

  template <class Real>
  WEFT_INLINE constexpr Index truncated(Real place) const {
    return inside(convert<Index>(place));
  }

  // Keys' cubic with a = -0.75, at distances up to 1 and from 1 to 2.
  WEFT_INLINE static constexpr T inner_weight(T x) { return (T(1.25) * x - T(2.25)) * x * x + 1; }
  WEFT_INLINE static constexpr T outer_weight(T x) { return ((T(-0.75) * x + T(3.75)) * x - 6) * x + 3; }
};

template <class T>
struct Resampling {
  Index batch;
  Index channels;
  SampledAxis<T> depth;
  SampledAxis<T> height;
  SampledAxis<T> width;

  constexpr Index inputs() const { return batch * channels * depth.input * height.input * width.input; }
  constexpr Index outputs() const { return batch * channels * depth.output * height.output * width.output; }
};

// A linear map. Transposed, it reads an image of the outputs' extents and writes one of the inputs'.
template <class T>
struct Interpolate {
  static constexpr const char* name = "interpolate";
  static constexpr bool precompiled = is_real<T>;

  const T* source;
  T* target;    // dense
  Index pitch;  // from one source pixel to the next, so that some channels of a wider image need no copy
  Resampling<T> resampling;
  bool transposed;

  constexpr Index operations() const {
    return 2 * resampling.outputs() * resampling.depth.samples() * resampling.height.samples() *
           resampling.width.samples();
  }
  Fusing fusing() const { return target; }

  void buffers(BufferVisitor& visit) const {
    visit(source, transposed ? resampling.outputs() : resampling.inputs());
    visit(target, transposed ? resampling.inputs() : resampling.outputs());
  }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
