// Interpolation. A first small launch lists the samples of each axis. The transposed map gathers too, from the span of
// outputs that took each input.
#include "weft/kernels/upsampling.hpp"

#include "cuda/kernels/pixels.cuh"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {
namespace {

// Entry i of an axis holds the samples of its output i, and the sources of its target i.
template <class T>
struct Entry {
  kernels::Sample<T> samples[kernels::SampledAxis<T>::most_samples];
  Span sources;
};

template <class T>
struct Table {
  kernels::SampledAxis<T> axis;
  bool transposed;
  Entry<T>* entries;

  WEFT_INLINE Index sources() const { return transposed ? axis.output : axis.input; }
  WEFT_INLINE Index targets() const { return transposed ? axis.input : axis.output; }
  Index size() const { return larger(axis.input, axis.output); }

  // The first output whose sample `which` is at `input` or beyond. Samples never go back as the outputs go on.
  WEFT_DEVICE Index first_reaching(Index input, int which) const {
    Span open{0, axis.output};
    while (open.first < open.end) {
      const Index middle = (open.first + open.end) / 2;
      kernels::Sample<T> samples[kernels::SampledAxis<T>::most_samples];
      axis.sample(middle, samples);
      open = samples[which].index < input ? Span{middle + 1, open.end} : Span{open.first, middle};
    }
    return open.first;
  }

  WEFT_DEVICE void fill(Index at) const {
    const int last = axis.samples() - 1;
    if (at < axis.output) axis.sample(at, entries[at].samples);
    if (at >= targets()) return;
    entries[at].sources = transposed ? Span{first_reaching(at, last), first_reaching(at + 1, 0)}
                                     : Span{entries[at].samples[0].index, entries[at].samples[last].index + 1};
  }

  // Calls `visit(source, weight)`. An edge's input can be several of an output's samples.
  template <class Visit>
  WEFT_DEVICE void for_sources(Index target, Visit visit) const {
    const Span span = entries[target].sources;
#pragma unroll 1
    for (Index source = span.first; source < span.end; ++source) {
      const kernels::Sample<T>* const samples = entries[transposed ? source : target].samples;
      T weight = 0;
      for (int i = 0; i < axis.samples(); ++i) {
        if (samples[i].index == (transposed ? target : source)) weight += samples[i].weight;
      }
      visit(source, weight);
    }
  }
};

template <class T>
__global__ void __launch_bounds__(block_threads) list_samples(Table<T> depth, Table<T> height, Table<T> width) {
  depth.fill(thread_number());
  height.fill(thread_number());
  width.fill(thread_number());
}

template <class T, int N>
__global__ void __launch_bounds__(block_threads) interpolate(const T* source, T* target, Index pitch, Table<T> depth,
                                                             Table<T> height, Table<T> width, Pixels pixels) {
  if (thread_number() >= pixels.count) return;
  const Pixel pixel = pixels.own<N>();
  T totals[N] = {};
  depth.for_sources(pixel.place[0], [&](Index d, T depth_weight) {
    height.for_sources(pixel.place[1], [&](Index h, T height_weight) {
      const Index row = (pixel.image * depth.sources() + d) * height.sources() + h;
      width.for_sources(pixel.place[2], [&](Index w, T width_weight) {
        const Vector<T, N> values = read<N>(source + (row * width.sources() + w) * pitch + pixel.channel);
        const T weight = depth_weight * height_weight * width_weight;
        for_lanes<N>([&](int lane) { totals[lane] = ::fma(values[lane], weight, totals[lane]); });
      });
    });
  });
  write_each<N>(target + thread_number() * N, [&](int lane) { return totals[lane]; });
}

}  // namespace

template <class T>
Outcome run(const kernels::Interpolate<T>& kernel, Context& context) {
  const kernels::Resampling<T>& map = kernel.resampling;
  Table<T> depth{map.depth, kernel.transposed, nullptr};
  Table<T> height{map.height, kernel.transposed, nullptr};
  Table<T> width{map.width, kernel.transposed, nullptr};
  const int lanes = smaller(lanes_for<T>(map.channels, kernel.target), lanes_for<T>(kernel.pitch, kernel.source));
  const Pixels pixels(map.batch, depth.targets(), height.targets(), width.targets(), map.channels / lanes);
  if (pixels.count == 0) return {};
  const Scratch scratch(context, (depth.size() + height.size() + width.size()) * sizeof(Entry<T>));
  if (!scratch) return scratch.failure();
  depth.entries = scratch.as<Entry<T>>();
  height.entries = depth.entries + depth.size();
  width.entries = height.entries + height.size();
  const Index longest = larger(larger(depth.size(), height.size()), width.size());
  WEFT_TRY(launch(context, list_samples<T>, thread_each(longest), depth, height, width));
  return launch(context, lanes > 1 ? interpolate<T, widest<T>> : interpolate<T, 1>, thread_each(pixels.count),
                kernel.source, kernel.target, kernel.pitch, depth, height, width, pixels);
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE

#include "cuda/entry.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

WEFT_COMPILE_CUDA_REAL(kernels::Interpolate)

}}  // namespace weft::detail::gpu::WEFT_RELEASE
