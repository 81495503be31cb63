// Interpolation on the CPU, an axis at a time: the source rows of a target row are blended into one, which is then
// resampled along its width. The transposed map is the same walk over transposed tables, so it too only gathers.
#pragma once

#include "weft/kernels/cpu/fusion.hpp"
#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/cpu/scratch.hpp"
#include "weft/kernels/cpu/simd.hpp"
#include "weft/kernels/upsampling.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

namespace resample {

// One axis as a sparse matrix: target `at` is the sum of `count(at)` weighted sources.
template <class T>
class Table {
 public:
  Table(Context& context, const SampledAxis<T>& axis, bool transposed)
      : sources(transposed ? axis.output : axis.input),
        targets(transposed ? axis.input : axis.output),
        starts_(context, targets + 2),
        samples_(context, axis.output * axis.samples()) {
    if (!*this) return;
    if (transposed) {
      fill_transposed(axis);
    } else {
      for (Index at = 0; at <= targets; ++at) starts_.data()[at] = at * axis.samples();
      for (Index at = 0; at < targets; ++at) axis.sample(at, samples_.data() + at * axis.samples());
    }
  }

  explicit operator bool() const { return starts_ && samples_; }
  const Sample<T>* samples(Index at) const { return samples_.data() + starts_.data()[at]; }
  Index count(Index at) const { return starts_.data()[at + 1] - starts_.data()[at]; }

  const Index sources;
  const Index targets;

 private:
  // A counting sort, which keeps each input's outputs in order.
  void fill_transposed(const SampledAxis<T>& axis) {
    const auto for_each_sample = [&](auto visit) {
      for (Index output = 0; output < axis.output; ++output) {
        Sample<T> taken[SampledAxis<T>::most_samples] = {};
        axis.sample(output, taken);
        for (int i = 0; i < axis.samples(); ++i) visit(output, taken[i]);
      }
    };
    Index* const starts = starts_.data();
    for (Index at = 0; at < targets + 2; ++at) starts[at] = 0;
    for_each_sample([&](Index /*output*/, Sample<T> input) { ++starts[input.index + 2]; });
    for (Index at = 2; at < targets + 2; ++at) starts[at] += starts[at - 1];
    for_each_sample(
        [&](Index output, Sample<T> input) { samples_.data()[starts[input.index + 1]++] = {output, input.weight}; });
  }

  Scratch<Index> starts_;
  Scratch<Sample<T>> samples_;
};

// Runs of `size` elements: sample i's lie at `first + i * step`, `pitch` apart. The target's have no gaps.
template <class T>
struct Runs {
  const T* first;
  Index step;
  Index size;
  Index count;
  Index pitch;
};

template <int Count, class T>
WEFT_INLINE void blend_some(T* target, const Runs<T>& runs, const Sample<T>* samples, T factor, bool adds) {
  const T* sources[as_size(Count)];
  Pack<T> weights[as_size(Count)];
  WEFT_UNROLL
  for (int i = 0; i < Count; ++i) {
    sources[i] = runs.first + samples[i].index * runs.step;
    weights[i] = samples[i].weight * factor;
  }
  for (Index run = 0; run < runs.count; ++run) {
    for_each_vector<T>(runs.size, [&](Index at, auto count) WEFT_INLINE_LAMBDA {
      T* const to = target + run * runs.size + at;
      const Index from = run * runs.pitch + at;
      Pack<T> sum = weights[0] * load(sources[0] + from, count);
      WEFT_UNROLL
      for (int i = 1; i < Count; ++i) sum = fma(weights[i], load(sources[i] + from, count), sum);
      store(to, adds ? load(to, count) + sum : sum, count);
    });
  }
}

// Writes or adds `factor` times the sum of the samples, of which there is at least one.
template <class T>
WEFT_NOINLINE void blend(T* target, const Runs<T> runs, const Sample<T>* samples, Index count, T factor, bool adds) {
  for (; count >= 4; count -= 4, samples += 4, adds = true) blend_some<4>(target, runs, samples, factor, adds);
  if (count >= 2) blend_some<2>(target, runs, samples, factor, adds);
  if (count % 2 == 1) blend_some<1>(target, runs, samples + count - 1, factor, adds || count == 3);
}

template <class T>
void clear(T* target, Index count) {
  WEFT_LIBC(memset)(target, 0, static_cast<std::size_t>(count) * sizeof(T));
}

// Writes the columns from `column` on that have `Count` samples, and returns the first that has not.
template <int Count, class T>
WEFT_NOINLINE Index resample_columns(T* target, const T* source, Index pitch, Index channels, const Table<T>& width,
                                     Index column) {
  const Index end = width.targets;
  const Sample<T>* samples = width.samples(column);
  for (target += column * channels; column < end && width.count(column) == Count; ++column) {
    blend_some<Count, T>(target, {source, pitch, channels, 1, 0}, samples, 1, false);
    target += channels;
    samples += Count;
  }
  return column;
}

template <class T>
void resample_row(T* target, const T* source, Index pitch, Index channels, const Table<T>& width) {
  for (Index column = 0; column < width.targets;) {
    switch (const Index count = width.count(column)) {
      case 0: clear(target + column++ * channels, channels); break;
      case 1: column = resample_columns<1>(target, source, pitch, channels, width, column); break;
      case 2: column = resample_columns<2>(target, source, pitch, channels, width, column); break;
      case 4: column = resample_columns<4>(target, source, pitch, channels, width, column); break;
      default:
        blend<T>(target + column * channels, {source, pitch, channels, 1, 0}, width.samples(column), count, 1, false);
        ++column;
    }
  }
}

}  // namespace resample

template <class T>
void run(const Interpolate<T>& kernel, Context& context) {
  const Resampling<T>& map = kernel.resampling;
  if (map.batch == 0 || map.channels == 0) return;
  const resample::Table<T> depth(context, map.depth, kernel.transposed);
  const resample::Table<T> height(context, map.height, kernel.transposed);
  const resample::Table<T> width(context, map.width, kernel.transposed);
  const Index pixels =
      larger(depth.sources * height.sources * width.sources, depth.targets * height.targets * width.targets);
  const Team team = team_for(context, Gate::upsampling, map.batch * pixels * map.channels);
  const Scratch<T> blended(context, width.sources * map.channels, team.workers);
  if (!depth || !height || !width || !blended) return;

  const Index source_row = width.sources * kernel.pitch;
  const Index target_row = width.targets * map.channels;
  const Index runs = kernel.pitch == map.channels ? 1 : width.sources;
  const Index run_size = width.sources * map.channels / runs;
  const auto write_row = [&](Index row, T* line) {
    const Index plane = row / height.targets;
    const Sample<T>* const planes = depth.samples(plane % depth.targets);
    const Sample<T>* const rows = height.samples(row % height.targets);
    const Index plane_count = depth.count(plane % depth.targets);
    const Index row_count = height.count(row % height.targets);
    T* const target = kernel.target + row * target_row;
    if (plane_count == 0 || row_count == 0) return resample::clear(target, target_row);
    const Index first_plane = plane / depth.targets * depth.sources;
    const auto source = [&](Index i) {
      return kernel.source + (first_plane + planes[i].index) * height.sources * source_row;
    };
    if (plane_count == 1 && row_count == 1 && planes->weight == 1 && rows->weight == 1) {
      return resample::resample_row(target, source(0) + rows->index * source_row, kernel.pitch, map.channels, width);
    }
    for (Index i = 0; i < plane_count; ++i) {
      resample::blend<T>(line, {source(i), source_row, run_size, runs, kernel.pitch}, rows, row_count, planes[i].weight,
                         i > 0);
    }
    resample::resample_row<T>(target, line, map.channels, map.channels, width);
  };
  const Finisher finisher(context);
  for_each_range(context, team, Cap::upsampling_rows, map.batch * depth.targets * height.targets, 1,
                 [&](Index begin, Index end, int worker) {
                   for (Index row = begin; row < end; ++row) {
                     write_row(row, blended.data(worker));
                     finisher({row * target_row, target_row});
                   }
                 });
}

}}  // namespace weft::detail::kernels::WEFT_ISA
