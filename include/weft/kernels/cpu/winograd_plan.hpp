// Winograd's minimal filtering, which makes a patch of 2 x 2 outputs with fewer multiplications: 16 in place of 36
// for a kernel of 3 x 3.
//
// Along one axis, two outputs are sums of products at four points: y0 = m0 + m1 + m2, and y1 = m1 - m2 + m3.
//
//   taps   m0             m1                             m2                             m3
//   3      (x0 - x2) w0   (x1 + x2) (w0 + w1 + w2) / 2   (x2 - x1) (w0 - w1 + w2) / 2   (x3 - x1) w2
//   2      (x0 - x1) w0   x1 (w0 + w1)                                                  (x2 - x1) w1
//   1      x0 w0                                                                        x1 w0
//
// Any kernel at any stride falls into such groups of taps, a stride apart, whose terms add up at the same four points.
// An output reads no input that its own window lacks, and the errors are about those of the plain sum. Weights that
// hold a mask take the plain sum, and results that are not finite are summed again: see mending.hpp.
#pragma once

#include "weft/kernels/cpu/patches.hpp"
#include "weft/kernels/cpu/regular_tile.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA { namespace winograd {

// double is for checking against, so it keeps the plain sum.
template <class T>
inline constexpr bool serves = std::is_same_v<T, float> && (lanes<T> > 1) && !freestanding;

inline constexpr int points = 4;

struct TapGroup {
  Index first, taps;
};

// The groups along one axis, longest first, so that a point has a term from each of the first `terms[point]`.
struct Axis {
  static constexpr Index most_taps = 11;

  TapGroup groups[most_taps];
  Index terms[points] = {};
  Index terms_before[points + 1] = {};
  Index stride = 1;

  WEFT_INLINE void cut(Index taps, Index step) {
    stride = step;
    Index count = 0;
    for (Index size = 3; size > 0; --size) {
      for (Index first = 0; first < taps; ++first) {
        const bool starts = first / stride % 3 == 0;
        if (starts && smaller<Index>(divide_up(taps - first, stride), 3) == size) groups[count++] = {first, size};
      }
      terms[size - 1] = count;
    }
    terms[3] = count;
    for (int i = 0; i < points; ++i) terms_before[i + 1] = terms_before[i] + terms[i];
  }

  WEFT_INLINE Index count() const { return terms[0]; }
};

// first + sign * second, of two lines of an image.
struct Blend {
  int first, second, sign;
};

// The inputs' factor at each point, by the number of taps. With no taps, it is the outputs' gradients'.
WEFT_INLINE Blend blend_at(Index taps, int point) {
  static constexpr Blend table[][points] = {{{0, 0, 0}, {0, 1, 1}, {0, 1, -1}, {1, 1, 0}},
                                            {{0, 0, 0}, {}, {}, {1, 1, 0}},
                                            {{0, 1, -1}, {1, 1, 0}, {}, {2, 1, -1}},
                                            {{0, 2, -1}, {1, 2, 1}, {2, 1, -1}, {3, 1, -1}}};
  return table[taps][point];
}

// The weights' factor at each point.
template <class V>
WEFT_INLINE void lift(Index taps, V first, V second, V third, V* to) {
  const V ends = first + third;
  to[0] = first;
  to[1] = taps == 3 ? (ends + second) * 0.5F : first + second;
  to[2] = (ends - second) * 0.5F;
  to[3] = taps == 3 ? third : taps == 2 ? second : first;
}

// The transpose of `lift`, which turns the points' gradients into the taps'.
template <class V>
WEFT_INLINE void lower(Index taps, V zeroth, V first, V second, V third, V* to) {
  const V shared = taps == 3 ? (first + second) * 0.5F : first;
  to[0] = zeroth + (taps == 1 ? third : shared);
  to[1] = taps == 3 ? (first - second) * 0.5F : first + third;
  to[2] = shared + third;
}

// A convolution over the last two axes, cut into patches.
struct Plan {
  Axis down, across;
  Sweep patches;  // a position is a patch, and its taps cover both outputs' windows
  Index inputs, columns;
  Index direct_steps = 0;  // the taps of all the outputs, or 0 where the method does not apply

  WEFT_NOINLINE Plan(const Sweep& sweep, const Channels& channels)
      : patches(sweep), inputs(channels.inputs), columns(channels.columns) {
    bool applies = channels.groups == 1 && !channels.depthwise && sweep.taps[1] == 1;
    for (int i = 2; i < 4; ++i) {
      applies = applies && sweep.positions[i] > 1 && sweep.taps[i] > 0 && sweep.taps[i] <= Axis::most_taps &&
                sweep.stride[i] <= sweep.taps[i] && (sweep.dilation[i] == 1 || sweep.taps[i] == 1);
    }
    if (!applies) return;
    for (int i = 2; i < 4; ++i) {
      (i == 2 ? down : across).cut(sweep.taps[i], sweep.stride[i]);
      patches.positions[i] = divide_up(sweep.positions[i], 2);
      patches.taps[i] += sweep.stride[i];
      patches.stride[i] *= 2;
      patches.dilation[i] = 1;
    }
    direct_steps = work_of(sweep.positions.volume(), sweep.taps.volume());
  }

  WEFT_INLINE Index pairs() const { return down.count() * across.count(); }
  WEFT_INLINE Index terms() const { return down.terms_before[points] * across.terms_before[points]; }

  // Whether the multiplications that it saves outweigh the transforms. Costs count multiply-adds of vectors.
  template <class T>
  bool pays() const {
    const auto number = [](Index count) { return static_cast<double>(count); };
    const double depth = number(terms() * inputs);
    const double transform = 4 * number(terms() * divide_up(inputs, lanes<T>)) / number(divide_up(columns, lanes<T>));
    const double cost = number(patches.positions.volume()) * (depth + transform + 100) + 20 * depth;
    return columns > few_columns && cost < 0.9 * number(direct_steps) * number(inputs);
  }
};

// Some patches of a box, where `Patches::read` left them.
template <class T>
struct Source {
  const T* data;
  const Index* offsets;  // of each patch
  Index count, channels;
  Index line_step, pixel_step;
};

// Where the terms of one line of points go. Channels lie in runs of `run`, which are `run_step` apart.
template <class T>
struct Terms {
  T* data;
  Index point_step, patch_step, run, run_step;
};

// Blends two lines of each patch, and then their pixels as `Taps` asks. The lanes past the channels become 0.
template <int Taps, class T>
WEFT_NOINLINE void transform(const Source<T> from, Blend blend, const Terms<T> to) {
  const Pack<T> sign = static_cast<T>(blend.sign);
  Index run_start = 0;
  Index run_place = 0;
  for_each_vector<T>(from.channels, [&](Index at, auto count) WEFT_INLINE_LAMBDA {
    if (at - run_start == to.run) {
      run_start = at;
      run_place += to.run_step;
    }
    const T* const first = from.data + blend.first * from.line_step + at;
    const T* const second = from.data + blend.second * from.line_step + at;
    T* terms = to.data + run_place + at - run_start;
    for (const Index* offset = from.offsets; offset != from.offsets + from.count; ++offset, terms += to.patch_step) {
      const T* const upper = opaque(first + *offset);
      const T* const lower = opaque(second + *offset);
      constexpr int pixels = Taps == 0 ? 2 : Taps + 1;
      Pack<T> x[as_size(pixels)];
      WEFT_UNROLL
      for (int i = 0; i < pixels; ++i)
        x[i] = fma(load(lower + i * from.pixel_step, count), sign, load(upper + i * from.pixel_step, count));
      const auto put = [&](int point, Pack<T> value) WEFT_INLINE_LAMBDA { value.store(terms + point * to.point_step); };
      if constexpr (Taps == 3) {
        put(0, x[0] - x[2]), put(1, x[1] + x[2]), put(2, x[2] - x[1]), put(3, x[3] - x[1]);
      } else if constexpr (Taps == 2) {
        put(0, x[0] - x[1]), put(1, x[1]), put(3, x[2] - x[1]);
      } else if constexpr (Taps == 1) {
        put(0, x[0]), put(3, x[1]);
      } else {
        put(0, x[0]), put(1, x[0] + x[1]), put(2, x[0] - x[1]), put(3, x[1]);
      }
    }
  });
}

// The inputs' terms of one pair of groups, at the points of one line.
template <class T>
WEFT_INLINE void transform_inputs(const Plan& plan, Source<T> from, int line, Index down, Index across,
                                  const Terms<T>& to) {
  const TapGroup rows = plan.down.groups[down];
  const TapGroup pixels = plan.across.groups[across];
  from.data += rows.first * from.line_step + pixels.first * from.pixel_step;
  from.line_step *= plan.down.stride;
  from.pixel_step *= plan.across.stride;
  (pixels.taps == 3   ? transform<3, T>
   : pixels.taps == 2 ? transform<2, T>
                      : transform<1, T>)(from, blend_at(rows.taps, line), to);
}

}}}  // namespace weft::detail::kernels::WEFT_ISA::winograd
