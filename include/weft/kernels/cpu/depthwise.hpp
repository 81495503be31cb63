// The usual depthwise convolutions, straight from a channels-last image: no copy with padding, and each pixel is loaded
// once for all the taps of a line that meet it. The sums have the order of `multiply_depthwise`.
#pragma once

#include "weft/kernels/cpu/mending.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

template <class T>
inline constexpr bool has_direct_depthwise = has_endings<T> && lanes<T> != 1;

template <class T>
WEFT_INLINE bool suits_direct_depthwise(const Correlation<T>& job) {
  const Sweep& sweep = job.sweep;
  const Index taps = sweep.taps[3];
  return has_direct_depthwise<T> && job.channels.depthwise && job.strides.channel == 1 &&
         job.channels.columns % lanes<T> == 0 && sweep.taps.volume() <= most_depth && sweep.taps[1] == 1 &&
         sweep.source[1] == 1 && sweep.positions[1] == 1 && sweep.origin[1] == 0 && sweep.dilation[3] == 1 &&
         (sweep.stride[3] == 1 || sweep.stride[3] == 2) && (taps == 3 || taps == 5 || taps == 7);
}

template <class T>
struct DirectDepthwise {
  static constexpr int pixels = 7;

  const Correlation<T>& job;
  Panels<T> weights;
  const Ending* ending;
  Range channels;

  void run(const Box& box) const {
    const Index taps = job.sweep.taps[3];
    const auto line = job.sweep.stride[3] == 1 ? line_of<1>(taps) : line_of<2>(taps);
    for (Index image = box.first[0]; image < box.first[0] + box.size[0]; ++image) {
      for (Index y = box.first[2]; y < box.first[2] + box.size[2]; ++y)
        (this->*line)({{image, 0, y, box.first[3]}}, box.size[3]);
    }
  }

 private:
  template <int Stride>
  static auto line_of(Index taps) {
    return taps == 3   ? &DirectDepthwise::run_line<3, Stride>
           : taps == 5 ? &DirectDepthwise::run_line<5, Stride>
                       : &DirectDepthwise::run_line<7, Stride>;
  }

  template <int Taps, int Stride>
  void run_line(Four position, Index count) const {
    constexpr int reach = (pixels - 1) * Stride + Taps;
    const Sweep& sweep = job.sweep;
    const Index top = sweep.origin[2] + position[2] * sweep.stride[2];
    const Range lines = places_inside(top, sweep.dilation[2], sweep.taps[2], sweep.source[2]);
    const Index step = job.strides.position[3], line_step = sweep.dilation[2] * job.strides.position[2];
    const Index result_step = job.result_steps[3], weight_step = weights.first.row;
    const T *const source = job.source, *const bias = job.bias;
    for (; count > 0; count -= pixels, position[3] += pixels) {
      const Index left = sweep.origin[3] + position[3] * Stride;
      const Range columns = places_inside(left, 1, reach, sweep.source[3]);
      const unsigned inside = columns.count > 0 ? ((1U << columns.count) - 1) << columns.first : 0;
      const Index corner =
          position[0] * job.strides.position[0] + top * job.strides.position[2] + lines.first * line_step + left * step;
      T* const result = job.result + position.dot(job.result_steps);
      for (Index j = channels.first; j < channels.first + channels.count; j += lanes<T>) {
        Pack<T> sums[pixels];
        WEFT_UNROLL
        for (Pack<T>& sum : sums) sum = T{0};
        const T* const own = weights.from(0, j).first.data + j % panel_width<T>;
        for (Index line = 0; line < lines.count; ++line) {
          Pack<T> taps[as_size(Taps)];
          WEFT_UNROLL
          for (int t = 0; t < Taps; ++t) taps[t] = Pack<T>::load(own + ((lines.first + line) * Taps + t) * weight_step);
          Index at = corner + line * line_step + j;
          WEFT_UNROLL
          for (int u = 0; u < reach; ++u, at += step) {
            if ((inside >> u & 1U) == 0) continue;
            const Pack<T> pixel = Pack<T>::load(source + at);
            WEFT_UNROLL
            for (int t = 0; t < Taps; ++t) {
              if (u < t || (u - t) % Stride != 0 || (u - t) / Stride >= pixels) continue;
              sums[(u - t) / Stride] = fma(pixel, taps[t], sums[(u - t) / Stride]);
            }
          }
        }
        if (bias != nullptr) {
          WEFT_UNROLL
          for (Pack<T>& sum : sums) sum += Pack<T>::load(bias + j);
        }
        if (ending != nullptr) {
          Ender<T>(*ending, j, Whole<T>{}).template end<pixels>([&](int i) WEFT_INLINE_LAMBDA -> Pack<T>& {
            return sums[i];
          });
        }
        WEFT_UNROLL
        for (int i = 0; i < pixels; ++i) {
          if (i < count) sums[i].store(result + i * result_step + j);
        }
      }
    }
  }
};

}}  // namespace weft::detail::kernels::WEFT_ISA
