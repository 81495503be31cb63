// Each point finds its pixels and their weights once, and then goes through the channels.
#pragma once

#include "weft/kernels/cpu/math.hpp"
#include "weft/kernels/cpu/scratch.hpp"
#include "weft/kernels/warping.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// For a vector of points along one axis: each tap's pixel, its weight, and that weight's slope by the grid's number.
template <class T, int Taps>
struct AxisTaps {
  using V = Pack<T>;
  V pixels[as_size(Taps)], weights[as_size(Taps)], slopes[as_size(Taps)];

  WEFT_INLINE void find(const GridSample<T>& kernel, V given, Index size) {
    const auto extent = static_cast<T>(size);
    V slope = (kernel.aligns_corners ? extent - 1 : extent) / 2;
    V at = fma(given, slope, V((extent - 1) / 2));
    const V poison = given - given;  // NaN for a number that is not finite
    if constexpr (Taps != 4) at = brought_in(kernel, at, extent, slope);
    const V first = Taps == 1 ? round(at) : floor(at), t = at - first;
    WEFT_UNROLL
    for (int tap = 0; tap < Taps; ++tap) {
      V pixel = first + static_cast<T>(Taps == 4 ? tap - 1 : tap), weight = 1, rate = 0;
      if constexpr (Taps == 2) weight = tap == 0 ? 1 - t : t, rate = tap == 0 ? -slope : slope;
      if constexpr (Taps == 4) {
        constexpr T a = -0.75;
        const V x = abs(t - static_cast<T>(tap - 1));
        const bool is_near = tap == 1 || tap == 2;
        weight = is_near ? ((a + 2) * x - (a + 3)) * x * x + 1 : ((a * x - 5 * a) * x + 8 * a) * x - 4 * a;
        rate = (is_near ? (3 * (a + 2) * x - 2 * (a + 3)) * x : (3 * a * x - 10 * a) * x + 8 * a) *
               (tap < 2 ? slope : -slope);
        V unused = 1;
        pixel = round(brought_in(kernel, pixel, extent, unused));
      }
      const auto is_inside = (pixel >= 0) & (pixel < extent);
      pixels[tap] = where(is_inside, pixel, -1), weights[tap] = weight + poison, slopes[tap] = rate + poison;
    }
  }

  WEFT_INLINE static V brought_in(const GridSample<T>& kernel, V at, T extent, V& slope) {
    if (kernel.outside == Outside::zeros) return at;
    const T low = kernel.aligns_corners ? 0 : static_cast<T>(-0.5), span = kernel.aligns_corners ? extent - 1 : extent;
    if (kernel.outside == Outside::reflection && span > 0) {
      const V away = at - low - round((at - low) / (2 * span)) * (2 * span);
      slope = where(away < 0, -slope, slope);
      at = abs(away) + low;
    }
    slope = where((at > 0) & (at < extent - 1), slope, 0);
    return where(at > 0, where(at < extent - 1, at, extent - 1), 0);
  }
};

// A vector of points of one image, with each of their taps on all axes.
template <class T, int Axes, int Taps>
struct GridPoints {
  static constexpr int corners = Axes == 2 ? Taps * Taps : Taps * Taps * Taps;
  using V = Pack<T>;
  using Wholes = Pack<SameSize<T>, lanes<T>>;

  SameSize<T> pixels[as_size(corners)][lanes<T>];  // -1 outside the image
  T weights[as_size(corners)][lanes<T>];
  AxisTaps<T, Taps> axes[as_size(Axes)];

  WEFT_INLINE static constexpr int tap_of(int corner, int axis) {
    return corner / (axis == 0 ? 1 : axis == 1 ? Taps : Taps * Taps) % Taps;
  }

  WEFT_INLINE void find(const GridSample<T>& kernel, Index first, Index count) {
    for (int axis = 0; axis < Axes; ++axis) {
      T given[lanes<T>] = {};
      for (Index lane = 0; lane < count; ++lane) given[lane] = kernel.grid[(first + lane) * Axes + axis];
      axes[axis].find(kernel, V::load(given), kernel.sizes[Axes - 1 - axis]);
    }
    for (int corner = 0; corner < corners; ++corner) {
      V weight = 1, least = 0;
      Wholes pixel = 0;
      for (int axis = Axes - 1; axis >= 0; --axis) {
        const int tap = tap_of(corner, axis);
        weight *= axes[axis].weights[tap], least = minimum(least, axes[axis].pixels[tap]);
        pixel = pixel * static_cast<SameSize<T>>(kernel.sizes[Axes - 1 - axis]) +
                converted<SameSize<T>>(axes[axis].pixels[tap]);
      }
      weight.store(weights[corner]);
      where(least < 0, Wholes(-1), pixel).store(pixels[corner]);
    }
  }

  WEFT_INLINE void sample(const T* image, T* to, Index channels, Index lane) const {
    for_each_vector<T>(channels, [&](Index c, auto count) WEFT_INLINE_LAMBDA {
      V sum = weights[0][lane] * 0;
      WEFT_UNROLL
      for (int corner = 0; corner < corners; ++corner) {
        if (const Index pixel = pixels[corner][lane]; pixel >= 0)
          sum = fma(load(image + pixel * channels + c, count), V(weights[corner][lane]), sum);
      }
      store(to + c, sum, count);
    });
  }

  // With few channels, scalars are faster than parts of vectors.
  template <int Width>
  WEFT_INLINE void spread(const T* image, const T* gradient, T* for_image, Index channels, Index lane,
                          T (&dots)[as_size(corners)][lanes<T>]) const {
    using Part = Pack<T, Width>;
    for (int corner = 0; corner < corners; ++corner) {
      const Index start = pixels[corner][lane] * channels;
      Part dot = 0;
      for (Index c = 0; start >= 0 && c < channels; c += Width) {
        const Index count = smaller<Index>(Width, channels - c);
        const Part g = Part::load(gradient + c, count);
        dot = fma(g, Part::load(image + start + c, count), dot);
        if (for_image != nullptr)
          fma(g, Part(weights[corner][lane]), Part::load(for_image + start + c, count))
              .store(for_image + start + c, count);
      }
      dots[corner][lane] = sum_lanes(dot);
    }
  }

  WEFT_INLINE void write_slopes(const T (&dots)[as_size(corners)][lanes<T>], T* to, Index count) const {
    for (int axis = 0; axis < Axes; ++axis) {
      V sum = 0;
      for (int corner = 0; corner < corners; ++corner) {
        V term = V::load(dots[corner]);
        for (int other = 0; other < Axes; ++other)
          term *= (other == axis ? axes[other].slopes : axes[other].weights)[tap_of(corner, other)];
        sum += term;
      }
      for (int lane = 0; lane < count; ++lane) to[lane * Axes + axis] = sum[lane];
    }
  }
};

// An image's gradient has one owner, so there a task takes whole images.
template <class T, int Axes, int Taps>
WEFT_NOINLINE void sample_grid(const GridSample<T>& kernel, Context& context) {
  using Points = GridPoints<T, Axes, Taps>;
  const Index channels = kernel.channels, size = kernel.pixels() * channels,
              groups = divide_up(kernel.points, lanes<T>);
  const Index unit = kernel.for_image != nullptr ? larger<Index>(groups, 1) : 1;
  const Team team = team_for(context, Gate::upsampling, kernel.batch * kernel.points * channels);
  for (Index i = 0; kernel.for_image != nullptr && i < kernel.batch * size; ++i) kernel.for_image[i] = 0;
  for_each_range(
      context, team, Cap::upsampling_rows, kernel.batch * groups / unit, 1, [&](Index begin, Index end, int) {
        Points points;
        T dots[Points::corners][lanes<T>] = {};
        for (Index group = begin * unit; group < end * unit; ++group) {
          const Index start = group % groups * lanes<T>, count = smaller<Index>(lanes<T>, kernel.points - start);
          const Index first = group / groups * kernel.points + start;
          const T* const image = kernel.image + group / groups * size;
          T* const for_image = kernel.for_image != nullptr ? kernel.for_image + group / groups * size : nullptr;
          points.find(kernel, first, count);
          for (Index lane = 0, at = first * channels; lane < count; ++lane, at += channels) {
            if (kernel.gradient == nullptr) {
              points.sample(image, kernel.result + at, channels, lane);
            } else if (channels <= 4) {
              points.template spread<1>(image, kernel.gradient + at, for_image, channels, lane, dots);
            } else {
              points.template spread<lanes<T>>(image, kernel.gradient + at, for_image, channels, lane, dots);
            }
          }
          if (kernel.for_grid != nullptr) points.write_slopes(dots, kernel.for_grid + first * Axes, count);
        }
      });
}

template <class T>
void run(const GridSample<T>& kernel, Context& context) {
  const bool is_flat = kernel.sizes.size() == 2;
  if (kernel.blending == Blending::cubic) return sample_grid<T, 2, 4>(kernel, context);
  if (kernel.blending == Blending::nearest)
    return is_flat ? sample_grid<T, 2, 1>(kernel, context) : sample_grid<T, 3, 1>(kernel, context);
  is_flat ? sample_grid<T, 2, 2>(kernel, context) : sample_grid<T, 3, 2>(kernel, context);
}

// One side of a box, cut into bins.
template <class T>
struct BoxSide {
  T start, bin;
  Index samples, size;

  WEFT_INLINE BoxSide(const RoiAlign<T>& kernel, const T* corners, Index bins, Index pixels) : size(pixels) {
    const T length = corners[2] * kernel.scale - corners[0] * kernel.scale;
    start = corners[0] * kernel.scale - static_cast<T>(kernel.is_aligned ? 0.5 : 0);
    bin = (kernel.is_aligned ? length : larger<T>(length, 1)) / static_cast<T>(bins);
    samples = kernel.samples > 0 ? kernel.samples : static_cast<Index>(ceil(Pack<T, 1>(bin))[0]);
  }

  // Calls `body(pixel, weight)` for the two neighbours of each sample of a bin.
  WEFT_INLINE void for_each_tap(Index number, const auto& body) const {
    const T share = 1 / static_cast<T>(samples);
    for (Index i = 0; i < samples; ++i) {
      const T at = start + (static_cast<T>(number) + (static_cast<T>(i) + static_cast<T>(0.5)) * share) * bin;
      if (at < -1 || at > static_cast<T>(size)) continue;
      const Index low = smaller(static_cast<Index>(larger<T>(at, 0)), size - 1);
      const T upper = low == size - 1 ? 0 : larger<T>(at, 0) - static_cast<T>(low);
      body(low, (1 - upper) * share), body(smaller(low + 1, size - 1), upper * share);
    }
  }
};

// The channels [first, end) of one box.
template <class T>
WEFT_NOINLINE void align_box(const RoiAlign<T>& kernel, Index box, Index first, Index end) {
  const T* const numbers = kernel.boxes + 5 * box;
  const BoxSide<T> down(kernel, numbers + 2, kernel.rows, kernel.height),
      across(kernel, numbers + 1, kernel.columns, kernel.width);
  for (Index bin = 0; bin < kernel.rows * kernel.columns; ++bin) {
    const Index own = (box * kernel.rows * kernel.columns + bin) * kernel.channels + first;
    for (Index c = 0; !kernel.is_transposed && c < end - first; ++c) kernel.to[own + c] = 0;
    down.for_each_tap(bin / kernel.columns, [&](Index y, T y_weight) WEFT_INLINE_LAMBDA {
      across.for_each_tap(bin % kernel.columns, [&](Index x, T x_weight) WEFT_INLINE_LAMBDA {
        const Index pixel =
            ((static_cast<Index>(numbers[0]) * kernel.height + y) * kernel.width + x) * kernel.channels + first;
        const T* const from = kernel.from + (kernel.is_transposed ? own : pixel);
        T* const to = kernel.to + (kernel.is_transposed ? pixel : own);
        for_each_vector<T>(end - first, [&](Index c, auto count) WEFT_INLINE_LAMBDA {
          store(to + c, fma(load(from + c, count), Pack<T>(y_weight * x_weight), load(to + c, count)), count);
        });
      });
    });
  }
}

template <class T>
void run(const RoiAlign<T>& kernel, Context& context) {
  const auto reach = static_cast<T>(1024 + 16 * larger(kernel.height, kernel.width));
  for (Index at = 0; at < 5 * kernel.count; ++at) {
    const Pack<T, 1> number = kernel.boxes[at];
    if (!any_lane(at % 5 == 0 ? (number >= 0) & (number < static_cast<T>(kernel.batch))
                              : abs(number * kernel.scale) <= reach))
      return static_cast<void>(context.fault = {ErrorCode::invalid_argument, at / 5, 0});
  }
  for (Index i = 0; kernel.is_transposed && i < kernel.image_size(); ++i) kernel.to[i] = 0;
  const Team team = team_for(context, Gate::upsampling, kernel.bins_size());
  for_each_range(
      context, team, Cap::upsampling_rows, kernel.is_transposed ? kernel.channels : kernel.count,
      kernel.is_transposed ? 128 : 1, [&](Index begin, Index end, int) {
        for (Index box = kernel.is_transposed ? 0 : begin; box < (kernel.is_transposed ? kernel.count : end); ++box)
          kernel.is_transposed ? align_box(kernel, box, begin, end) : align_box(kernel, box, 0, kernel.channels);
      });
}

}}  // namespace weft::detail::kernels::WEFT_ISA
