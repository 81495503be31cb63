// Pooling on the CPU. A vector holds channels, so every lane walks the same window.
#pragma once

#include "weft/kernels/cpu/fusion.hpp"
#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/cpu/pooling_rules.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

namespace pool {

// What one task writes: some channels of a range of pixels or rows.
struct Part {
  Index begin;
  Index end;
  Index channel;
  Index channels;
};

// The channels are split only where there are too few places to go round. A place is `width` pixels of the result.
template <class Body>
void for_each_part(Context& context, const Pooling& pooling, Index places, Index width, const Body& body) {
  if (places == 0 || pooling.channels == 0) return;
  const Index pixels = larger(pooling.depth.input * pooling.height.input * pooling.width.input,
                              pooling.depth.output * pooling.height.output * pooling.width.output);
  const Team team = team_for(context, Gate::pooling, pooling.batch * pixels * pooling.channels);
  const Index even =
      places >= team.workers ? pooling.channels : round_up(divide_up(pooling.channels, team.workers), 16);
  const Index channels = capped(context, Cap::pooling_channels, even);
  const Index size = capped(context, Cap::pooling_outputs, divide_up(places, team.workers == 1 ? 1 : 4 * team.workers));
  const Index blocks = divide_up(pooling.channels, channels);
  const Finisher finisher = blocks == 1 ? Finisher(context) : Finisher();
  for_each_task(context, team, divide_up(places, size) * blocks, [&](Index task, int /*worker*/) {
    const Index begin = task / blocks * size;
    const Index channel = task % blocks * channels;
    finisher.in_blocks(begin, smaller(places, begin + size), width * pooling.channels, [&](Index first, Index last) {
      body(Part{first, last, channel, smaller(channels, pooling.channels - channel)});
    });
  });
}

// Neighbouring windows of one row that are alike, so that the loop over them has no edges to mind.
template <class T>
struct Run {
  Index pixels;
  Index channels;
  Index input;  // the offset of the first window's first tap
  Index input_step;
  Index output;  // the offset of the first window's output
  Index output_step;
  T divisor;
};

// The taps of a window along one axis.
struct Side {
  Index count;
  Index step;
};

// `Square` says that the windows are 2 x 2, where the loops would cost more than the arithmetic.
template <bool Square, class T, class Rule>
WEFT_NOINLINE void fold_run(const Rule rule, const T* input, T* output, Run<T> run, Side depth, Side height,
                            Side width) {
  for (; run.pixels > 0; --run.pixels, run.input += run.input_step, run.output += run.output_step) {
    for_each_vector<T>(run.channels, [&](Index at, auto count) WEFT_INLINE_LAMBDA {
      const T* const corner = input + run.input + at;
      auto state = rule.start(run.output + at, count);
      if constexpr (Square) {
        rule.add(state, load(corner, count), 0);
        rule.add(state, load(corner + width.step, count), 1);
        rule.add(state, load(corner + height.step, count), 2);
        rule.add(state, load(corner + height.step + width.step, count), 3);
      } else {
        Index tap = 0;
        for (Index d = 0; d < depth.count; ++d) {
          for (Index h = 0; h < height.count; ++h) {
            const T* const line = corner + d * depth.step + h * height.step;
            for (Index w = 0; w < width.count; ++w) rule.add(state, load(line + w * width.step, count), tap++);
          }
        }
      }
      store(output + run.output + at, rule.finish(state, run.divisor, run.output + at, count), count);
    });
  }
}

// The averages of one channel, whose windows lie along the vectors.
template <class T>
WEFT_NOINLINE void average_run(const T* input, T* output, Run<T> run, Side depth, Side height, Index width) {
  for (; run.pixels > 0; --run.pixels, run.input += run.input_step, run.output += run.output_step) {
    Pack<T> total = 0;
    for (Index line = 0; line < depth.count * height.count; ++line) {
      const T* const from =
          input + run.input +
          (depth.count > 1 ? line / height.count * depth.step + line % height.count * height.step : line * height.step);
      Pack<T> own = 0;
      for_each_vector<T>(width, [&](Index at, auto count) WEFT_INLINE_LAMBDA { own += load(from + at, count); });
      total += own;
    }
    output[run.output] = sum_lanes(total) / run.divisor;
  }
}

// Writes a range of output pixels.
template <class T, class Rule>
void fold_windows(const Pooling& pooling, const Rule& rule, const T* input, T* output, Part part) {
  const Index channels = pooling.channels;
  const Index row_size = pooling.width.input * channels;
  for (Index pixel = part.begin; pixel < part.end;) {
    const Index row = pixel / pooling.width.output;
    const Index plane = row / pooling.height.output;
    const PoolWindow depth = pooling.depth.window(plane % pooling.depth.output);
    const PoolWindow height = pooling.height.window(row % pooling.height.output);
    const Index first_plane = plane / pooling.depth.output * pooling.depth.input + depth.first;
    const Index first_row = (first_plane * pooling.height.input + height.first) * row_size + part.channel;
    for (const Index stop = smaller(part.end, (row + 1) * pooling.width.output); pixel < stop;) {
      const Index column = pixel - row * pooling.width.output;
      const PoolWindow width = pooling.width.window(column);
      const Run<T> run{smaller(pooling.width.alike(column), stop - pixel),
                       part.channels,
                       first_row + width.first * channels,
                       pooling.width.stride * channels,
                       pixel * channels + part.channel,
                       channels,
                       pooling.divisor_of<T>(depth, height, width)};
      const Side deep{depth.count, pooling.depth.dilation * pooling.height.input * row_size},
          down{height.count, pooling.height.dilation * row_size};
      const bool square = depth.count == 1 && height.count == 2 && width.count == 2;
      if (std::is_same_v<Rule, Linear<T, PoolBy::average>> && !freestanding && channels * pooling.width.dilation == 1 &&
          width.count >= 8 && width.count <= 4096) {
        average_run(input, output, run, deep, down, width.count);
      } else {
        (square ? fold_run<true, T, Rule> : fold_run<false, T, Rule>)(rule, input, output, run, deep, down,
                                                                      {width.count, pooling.width.dilation * channels});
      }
      pixel += run.pixels;
    }
  }
}

// Calls `visit(output, window, tap)` in order for each window along `axis` that holds input `at`.
template <class Visit>
WEFT_INLINE void for_each_window_over(const PoolAxis& axis, Index at, Visit visit) {
  for (Index output = axis.first_over(at), end = axis.end_over(at); output < end; ++output) {
    const PoolWindow window = axis.window(output);
    const Index tap = axis.tap_at(window, at);
    if (tap >= 0) visit(output, window, tap);
  }
}

// Writes or adds the shares of one line of each window. `Pair` says that it writes two taps.
template <bool Pair, class T, class Rule>
WEFT_NOINLINE void spread_run(const Rule rule, const T* outputs, T* inputs, Run<T> run, Side width, Index first_tap,
                              bool adds) {
  // Partial vectors that overlap would each wait for the last one's store.
  for (; !Pair && !freestanding && adds && run.channels <= 4 && width.count > 0 && run.pixels > 0;
       --run.pixels, run.input += run.input_step, run.output += run.output_step) {
    for (Index at = 0; at < run.channels; ++at)
      rule.add_to_line(inputs + run.input + at, width.count, width.step, first_tap, outputs[run.output + at],
                       run.divisor, run.output + at);
  }
  for (; run.pixels > 0; --run.pixels, run.input += run.input_step, run.output += run.output_step) {
    for_each_vector<T>(run.channels, [&](Index at, auto count) WEFT_INLINE_LAMBDA {
      const auto gift = rule.gift(load(outputs + run.output + at, count), run.divisor, run.output + at, count);
      T* const first = inputs + run.input + at;
      if constexpr (Pair) {
        store(first, rule.share(gift, first_tap), count);
        store(first + width.step, rule.share(gift, first_tap + 1), count);
      } else {
        for (Index w = 0; w < width.count; ++w) {
          T* const to = first + w * width.step;
          const Pack<T> share = rule.share(gift, first_tap + w);
          store(to, adds ? load(to, count) + share : share, count);
        }
      }
    });
  }
}

// Writes a range of input rows. A row takes its shares from the windows over it in their order, so it has one
// owner. Where the windows tile the image each element is written once, and never read.
template <class T, class Rule>
void spread_windows(const Pooling& pooling, const Rule& rule, const T* outputs, T* inputs, Part part) {
  const bool tiles = pooling.depth.tiles() && pooling.height.tiles() && pooling.width.tiles();
  const Index channels = pooling.channels;
  for (Index row = part.begin; row < part.end; ++row) {
    T* const target = inputs + row * pooling.width.input * channels + part.channel;
    const auto clear_from = [&](Index column) {
      const Index together = part.channels == channels ? pooling.width.input - column : 1;
      for (; column < pooling.width.input; column += together) {
        WEFT_LIBC(memset)(target + column * channels, 0,
                          static_cast<std::size_t>(together * part.channels) * sizeof(T));
      }
    };
    Index written = 0;
    const auto spread_row = [&](Index output_row, PoolWindow depth, PoolWindow height, Index line) {
      for (Index column = 0; column < pooling.width.output;) {
        const PoolWindow width = pooling.width.window(column);
        const Run<T> run{pooling.width.alike(column),
                         part.channels,
                         width.first * channels,
                         pooling.width.stride * channels,
                         (output_row * pooling.width.output + column) * channels + part.channel,
                         channels,
                         pooling.divisor_of<T>(depth, height, width)};
        (tiles && width.count == 2 ? spread_run<true, T, Rule>
                                   : spread_run<false, T, Rule>)(rule, outputs, target, run,
                                                                 {width.count, pooling.width.dilation * channels},
                                                                 line * width.count, !tiles);
        column += run.pixels;
        written = width.first + run.pixels * width.count;
      }
    };
    if (!tiles) clear_from(0);
    const Index plane = row / pooling.height.input;
    const Index first_plane = plane / pooling.depth.input * pooling.depth.output;
    for_each_window_over(pooling.depth, plane % pooling.depth.input, [&](Index d, PoolWindow depth, Index depth_tap) {
      for_each_window_over(pooling.height, row % pooling.height.input, [&](Index h, PoolWindow height, Index tap) {
        spread_row((first_plane + d) * pooling.height.output + h, depth, height, depth_tap * height.count + tap);
      });
    });
    if (tiles) clear_from(written);
  }
}

template <class T, class Rule>
void fold(const Pooling& pooling, Rule rule, const T* input, T* output, Context& context) {
  const Index pixels = pooling.batch * pooling.depth.output * pooling.height.output * pooling.width.output;
  for_each_part(context, pooling, pixels, 1, [&](Part part) { fold_windows(pooling, rule, input, output, part); });
}

}  // namespace pool

template <class T>
void run(const MaxPool<T>& kernel, Context& context) {
  const pool::Largest<T> rule{kernel.taps, kernel.pooling.tap_bytes()};
  pool::fold(kernel.pooling, rule, kernel.input, kernel.output, context);
}

template <class T, PoolBy By, bool Transposed>
void run(const LinearPool<T, By, Transposed>& kernel, Context& context) {
  const Pooling& pooling = kernel.pooling;
  const pool::Linear<T, By> rule{kernel.taps, pooling.tap_bytes()};
  if constexpr (Transposed) {
    pool::for_each_part(
        context, pooling, pooling.batch * pooling.depth.input * pooling.height.input, pooling.width.input,
        [&](pool::Part part) { pool::spread_windows(pooling, rule, kernel.source, kernel.target, part); });
  } else {
    pool::fold(pooling, rule, kernel.source, kernel.target, context);
  }
}

}}  // namespace weft::detail::kernels::WEFT_ISA
