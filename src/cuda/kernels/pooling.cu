// Pooling, by the CPU's rules. A first small launch lists the windows of each axis, which spares every thread their
// divisions. The transposed maps gather, so each element has one owner.
#include "weft/kernels/pooling.hpp"

#include "cuda/kernels/lane.cuh"
#include "cuda/kernels/pixels.cuh"
#include "weft/kernels/cpu/pooling_rules.hpp"
#include "weft/kernels/reduction.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

extern template Outcome run_compiled(const kernels::Sum<float>&, Context&);
extern template Outcome run_compiled(const kernels::Sum<double>&, Context&);
extern template Outcome run_compiled(const kernels::Sum<float16>&, Context&);
extern template Outcome run_compiled(const kernels::Sum<bfloat16>&, Context&);

namespace {

using kernels::PoolBy;
using kernels::Pooling;
using kernels::PoolWindow;

// Entry i of an axis is about its output i, and about its input i.
struct Entry {
  PoolWindow window;
  Span over;
};

// The entries of depth, height and width.
struct Tables {
  Entry* of[3];
};

WEFT_INLINE Index entries_of(const kernels::PoolAxis& axis) { return larger(axis.input, axis.output); }

__global__ void __launch_bounds__(block_threads) list_windows(Pooling pooling, Tables tables) {
  const Index at = thread_number();
  const auto list = [&](const kernels::PoolAxis& axis, Entry* entries) {
    if (at < axis.output) entries[at].window = axis.window(at);
    if (at < axis.input) entries[at].over = {axis.first_over(at), axis.end_over(at)};
  };
  list(pooling.depth, tables.of[0]);
  list(pooling.height, tables.of[1]);
  list(pooling.width, tables.of[2]);
}

// `then(tables, pixels)` launches for the output's pixels or, if `transposed`, for the input's.
template <class Then>
Outcome with_tables(const Pooling& pooling, bool transposed, int lanes, Context& context, Then then) {
  const auto extent = [&](const kernels::PoolAxis& axis) { return transposed ? axis.input : axis.output; };
  const Pixels pixels(pooling.batch, extent(pooling.depth), extent(pooling.height), extent(pooling.width),
                      pooling.channels / lanes);
  if (pixels.count == 0) return {};
  const Index depth = entries_of(pooling.depth);
  const Index height = entries_of(pooling.height);
  const Index width = entries_of(pooling.width);
  const Scratch scratch(context, (depth + height + width) * sizeof(Entry));
  if (!scratch) return scratch.failure();
  Entry* const entries = scratch.as<Entry>();
  const Tables tables{{entries, entries + depth, entries + depth + height}};
  WEFT_TRY(launch(context, list_windows, thread_each(larger(larger(depth, height), width)), pooling, tables));
  return then(tables, pixels);
}

// Calls `add(vector, tap)` for each tap of the pixel's window in order, and returns an average's divisor.
template <int N, class T, class Add>
WEFT_DEVICE Wide<T> fold_window(const T* input, const Pooling& pooling, const Tables& tables, const Pixel& pixel,
                                Add add) {
  const PoolWindow depth = tables.of[0][pixel.place[0]].window;
  const PoolWindow height = tables.of[1][pixel.place[1]].window;
  const PoolWindow width = tables.of[2][pixel.place[2]].window;
  const Index step = pooling.width.dilation * pooling.channels;
  Index tap = 0;
  for (Index d = 0; d < depth.count; ++d) {
    const Index plane = pixel.image * pooling.depth.input + depth.first + d * pooling.depth.dilation;
    for (Index h = 0; h < height.count; ++h) {
      const Index row = plane * pooling.height.input + height.first + h * pooling.height.dilation;
      const T* const line = input + (row * pooling.width.input + width.first) * pooling.channels + pixel.channel;
      sweep<3>(
          0, width.count, 1, [&](Index w) { return read<N>(line + w * step); },
          [&](Index, Vector<T, N> values) { add(values, tap++); });
    }
  }
  return pooling.divisor_of<Wide<T>>(depth, height, width);
}

template <int N>
WEFT_DEVICE Vector<std::int32_t, N> read_taps(const std::uint8_t* taps, bool small, Index at) {
  if (!small) return read<N>(reinterpret_cast<const std::int32_t*>(taps) + at);
  const auto bytes = read<N>(taps + at);
  return Vector<std::int32_t, N>::of([&](int lane) { return bytes[lane]; });
}

template <class T, int N>
__global__ void __launch_bounds__(block_threads)
    take_largest(kernels::MaxPool<T> kernel, bool small_taps, Tables tables, Pixels pixels) {
  using Rule = kernels::pool::Largest<Wide<T>>;
  if (thread_number() >= pixels.count) return;
  const Index at = thread_number() * N;
  typename Rule::State states[N];
  for_lanes<N>([&](int lane) { states[lane] = Rule{}.start(0, 0); });
  fold_window<N>(kernel.input, kernel.pooling, tables, pixels.own<N>(), [&](Vector<T, N> values, Index tap) {
    for_lanes<N>([&](int lane) { Rule::add(states[lane], values[lane], tap); });
  });
  write_each<N>(kernel.output + at, [&](int lane) { return states[lane].best.raw; });
  if (kernel.taps == nullptr) return;
  const auto tap = [&](int lane) { return static_cast<std::int32_t>(states[lane].taps.raw); };
  if (small_taps) return write_each<N>(kernel.taps + at, tap);
  write_each<N>(reinterpret_cast<std::int32_t*>(kernel.taps) + at, tap);
}

template <class T, PoolBy By, int N>
__global__ void __launch_bounds__(block_threads)
    fold_windows(kernels::LinearPool<T, By, false> kernel, bool small_taps, Tables tables, Pixels pixels) {
  using Rule = kernels::pool::Linear<Wide<T>, By>;
  if (thread_number() >= pixels.count) return;
  const Index at = thread_number() * N;
  typename Rule::State states[N] = {};
  if constexpr (By == PoolBy::tap) {
    const auto taps = read_taps<N>(kernel.taps, small_taps, at);
    for_lanes<N>([&](int lane) { states[lane].taps = taps[lane]; });
  }
  const Wide<T> divisor =
      fold_window<N>(kernel.source, kernel.pooling, tables, pixels.own<N>(), [&](Vector<T, N> values, Index tap) {
        for_lanes<N>([&](int lane) { Rule::add(states[lane], values[lane], tap); });
      });
  write_each<N>(kernel.target + at, [&](int lane) { return Rule::finish(states[lane], divisor, 0, 0).raw; });
}

template <class T, PoolBy By, int N>
__global__ void __launch_bounds__(block_threads)
    spread_windows(kernels::LinearPool<T, By, true> kernel, bool small_taps, Tables tables, Pixels pixels) {
  using W = Wide<T>;
  if (thread_number() >= pixels.count) return;
  const Pooling& pooling = kernel.pooling;
  const Pixel pixel = pixels.own<N>();
  // Calls `visit(output, window, tap)` for each window along one axis that holds the pixel.
  const auto for_windows = [&](const kernels::PoolAxis& axis, const Entry* entries, Index at, auto visit) {
    const Span over = entries[at].over;
#pragma unroll 1
    for (Index output = over.first; output < over.end; ++output) {
      const PoolWindow window = entries[output].window;
      const Index tap = axis.tap_at(window, at);
      if (tap >= 0) visit(output, window, tap);
    }
  };
  W totals[N] = {};
  for_windows(pooling.depth, tables.of[0], pixel.place[0], [&](Index d, PoolWindow depth, Index depth_tap) {
    for_windows(pooling.height, tables.of[1], pixel.place[1], [&](Index h, PoolWindow height, Index height_tap) {
      const Index row = (pixel.image * pooling.depth.output + d) * pooling.height.output + h;
      for_windows(pooling.width, tables.of[2], pixel.place[2], [&](Index w, PoolWindow width, Index width_tap) {
        const Index at = (row * pooling.width.output + w) * pooling.channels + pixel.channel;
        const Vector<T, N> values = read<N>(kernel.source + at);
        if constexpr (By == PoolBy::tap) {
          const auto taps = read_taps<N>(kernel.taps, small_taps, at);
          const auto tap = static_cast<std::int32_t>((depth_tap * height.count + height_tap) * width.count + width_tap);
          for_lanes<N>([&](int lane) { totals[lane] += taps[lane] == tap ? values[lane] : 0; });
        } else {
          const W share = 1 / pooling.divisor_of<W>(depth, height, width);
          for_lanes<N>([&](int lane) { totals[lane] = ::fma(values[lane], share, totals[lane]); });
        }
      });
    });
  });
  write_each<N>(kernel.target + thread_number() * N, [&](int lane) { return totals[lane]; });
}

template <class T>
int pooling_lanes(const Pooling& pooling, const T* source, const T* target, const std::uint8_t* taps) {
  return aligned(16, taps) ? lanes_for<T>(pooling.channels, source, target) : 1;
}

bool has_one_window(const kernels::PoolAxis& axis) { return axis.output == 1 && axis.window(0).count == axis.input; }

}  // namespace

template <class T>
Outcome run(const kernels::MaxPool<T>& kernel, Context& context) {
  const int lanes = pooling_lanes(kernel.pooling, kernel.input, kernel.output, kernel.taps);
  return with_tables(kernel.pooling, false, lanes, context, [&](const Tables& tables, const Pixels& pixels) {
    return launch(context, lanes > 1 ? take_largest<T, widest<T>> : take_largest<T, 1>, thread_each(pixels.count),
                  kernel, kernel.pooling.tap_bytes() == 1, tables, pixels);
  });
}

template <class T, PoolBy By, bool Transposed>
Outcome run(const kernels::LinearPool<T, By, Transposed>& kernel, Context& context) {
  const Pooling& pooling = kernel.pooling;
  if constexpr (By == PoolBy::average && !Transposed) {
    // The average of a whole image has too few outputs to give each just one thread.
    if (has_one_window(pooling.depth) && has_one_window(pooling.height) && has_one_window(pooling.width)) {
      const Extents extents{pooling.batch, pooling.depth.input * pooling.height.input * pooling.width.input,
                            pooling.channels};
      const Layout images{extents, dense_strides(extents)};
      const auto divisor =
          pooling.divisor_of<Wide<T>>(pooling.depth.window(0), pooling.height.window(0), pooling.width.window(0));
      const kernels::Reduction over = kernels::plan_reduction(images, 0b010, {pooling.channels, 0, 1});
      return run_compiled(kernels::Sum<T>{kernel.source, kernel.target, over, divisor}, context);
    }
  }
  const int lanes = pooling_lanes(pooling, kernel.source, kernel.target, kernel.taps);
  return with_tables(pooling, Transposed, lanes, context, [&](const Tables& tables, const Pixels& pixels) {
    const auto start = [&](auto body) {
      return launch(context, body, thread_each(pixels.count), kernel, pooling.tap_bytes() == 1, tables, pixels);
    };
    if constexpr (Transposed) {
      return start(lanes > 1 ? spread_windows<T, By, widest<T>> : spread_windows<T, By, 1>);
    } else {
      return start(lanes > 1 ? fold_windows<T, By, widest<T>> : fold_windows<T, By, 1>);
    }
  });
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE

#include "cuda/entry.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

WEFT_COMPILE_CUDA_FLOATING(kernels::MaxPool)

#define WEFT_ROW(T)                                                 \
  WEFT_COMPILE_CUDA(kernels::LinearPool<T, PoolBy::tap, false>)     \
  WEFT_COMPILE_CUDA(kernels::LinearPool<T, PoolBy::tap, true>)      \
  WEFT_COMPILE_CUDA(kernels::LinearPool<T, PoolBy::average, false>) \
  WEFT_COMPILE_CUDA(kernels::LinearPool<T, PoolBy::average, true>)
WEFT_ROW(float)
WEFT_ROW(double)
WEFT_ROW(float16)
WEFT_ROW(bfloat16)

}}  // namespace weft::detail::gpu::WEFT_RELEASE
