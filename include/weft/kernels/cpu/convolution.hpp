// Convolution and its input gradient: the tile's rows are positions, its columns are the result's channels, and its
// depth is a patch.
#pragma once

#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/cpu/patches.hpp"
#include "weft/kernels/cpu/scratch.hpp"

namespace weft::detail::kernels::inline WEFT_ISA {

// The weights of each group as a matrix [patch, columns].
template <class T>
struct Filter {
  const T* data;
  Index group, column;
  Four steps;       // along the source's channels, then along the taps
  Index even_step;  // between rows where they are evenly spaced, else 0
};

// A convolution, or one phase of an input gradient.
template <class T>
struct Correlation {
  const T* source;
  ImageStrides strides;
  Sweep sweep;
  Channels channels;
  Filter<T> filter;
  const T* bias;
  T* result;
  Four result_steps;
};

// Packs one panel of a matrix whose rows start at `rows`.
template <class T>
WEFT_NOINLINE void gather_panel(const T* from, const Index* rows, Index depth, Index column_step, Index columns, T* to,
                                Index pitch) {
  for_each_vector<T>(round_up(columns, lanes<T>), [&](Index first, auto /*count*/) {
    Index lines[lanes<T>];
    WEFT_UNROLL
    for (int j = 0; j < lanes<T>; ++j) lines[j] = smaller(first + j, columns - 1) * column_step;
    for (Index d = 0; d < depth; ++d) {
      const T* const row = from + rows[d];
      WEFT_UNROLL
      for (int j = 0; j < lanes<T>; ++j) to[d * pitch + first + j] = row[lines[j]];
    }
  });
}

// What one task takes: a box of positions, and a range of the groups or of the columns.
template <class T>
struct CorrelationSplit {
  Index groups, columns, staged_channels;
  Boxes boxes;

  CorrelationSplit(const Correlation<T>& job, Index most_positions, Index tasks)
      : CorrelationSplit(job, most_positions, tasks,
                         divide_up(tasks, divide_up(job.sweep.positions.volume(), most_positions))) {}

 private:
  CorrelationSplit(const Correlation<T>& job, Index most_positions, Index tasks, Index parts)
      : groups(part_size(job.channels.groups, parts, most_staged_channels / larger<Index>(job.channels.inputs, 1), 1)),
        columns(part_size(job.channels.columns, divide_up(parts, job.channels.groups),
                          job.channels.depthwise ? most_staged_channels : job.channels.columns, panel_width<T>)),
        staged_channels(job.channels.depthwise ? columns : groups * job.channels.inputs),
        boxes(job.sweep, smaller(most_positions, positions_for(job, tasks)), staged_channels, window_room<T>) {}

  // Where the channels give too few tasks, smaller boxes make up the number.
  Index positions_for(const Correlation<T>& job, Index tasks) const {
    constexpr Index least = 24;
    const Index slices = divide_up(job.channels.groups, groups) * divide_up(job.channels.columns, columns);
    return larger(least, divide_up(job.sweep.positions.volume(), divide_up(tasks, slices)));
  }
};

// Returns false where memory runs out.
template <class T>
bool correlate(const Correlation<T>& job, Context& context) {
  const Channels& channels = job.channels;
  const Filter<T>& filter = job.filter;
  const Index outputs = job.sweep.positions.volume() * channels.groups * channels.columns;
  if (outputs == 0) return true;
  const Index depth = channels.inputs * job.sweep.taps.volume();
  const Index cost = larger<Index>(depth, 8) * (channels.depthwise ? 4 : 1);
  const Team team = team_for(context, Gate::convolution, work_of(outputs, cost));
  const CorrelationSplit<T> split(job, capped(context, Cap::convolution_positions, freestanding ? 16 : 384),
                                  team.workers == 1 ? 1 : 4 * team.workers);
  const Boxes& boxes = split.boxes;
  const Patches<T> patches(job.source, job.strides, job.sweep, boxes.size, split.staged_channels, false);

  // Weights that few boxes read are packed a panel at a time, and never leave the first cache.
  const bool packs_first = channels.depthwise || filter.even_step == 0 || (boxes.count() > 2 && !freestanding);
  const Index group_size = packed_size<T>(depth, channels.columns);
  const Index positions = boxes.size.volume();
  const Scratch<T> packed(context, packs_first ? channels.groups * group_size : 0);
  const Scratch<T> workspace(context, packs_first ? 0 : panel_workspace<T>(channels.columns, depth), team.workers);
  const Scratch<T> staging(context, patches.staging_size(), team.workers);
  const Scratch<Index> tables(context, 2 * positions + 2 * depth);
  if (!packed || !workspace || !staging || !tables) return false;

  Index* const a_rows = tables.data();
  Index* const c_rows = a_rows + positions;
  Index* const a_depths = c_rows + positions;
  Index* const filter_rows = a_depths + depth;
  fill_offsets(a_rows, boxes.size, patches.position_steps(boxes.size));
  fill_offsets(c_rows, boxes.size, job.result_steps);
  patches.fill_patch_offsets(a_depths, channels.inputs);

  const auto weights_of = [&](Index group) {
    return Matrix<T>{filter.data + group * filter.group, filter.even_step, filter.column};
  };
  if (packs_first && depth > 0) {
    const Four& taps = job.sweep.taps;
    if (filter.even_step == 0) fill_offsets(filter_rows, {{channels.inputs, taps[1], taps[2], taps[3]}}, filter.steps);
    const Index panels = divide_up(channels.columns, panel_width<T>);
    const Index pitch = panel_pitch<T>(channels.columns);
    const Team packers = team_for(context, Gate::convolution, work_of(channels.groups * group_size, 32));
    for_each_task(context, packers, channels.groups * panels, [&](Index number, int /*worker*/) {
      const Index j = number % panels * panel_width<T>;
      const Index columns = smaller(panel_width<T>, channels.columns - j);
      const Matrix<T> from = weights_of(number / panels).from(0, j);
      T* const to = packed.data() + number * depth * pitch;
      if (filter.even_step != 0) return copy_matrix(from, depth, columns, to, pitch, true);
      gather_panel(from.data, filter_rows, depth, from.column, columns, to, pitch);
    });
  }

  const Index group_tasks = divide_up(channels.groups, split.groups);
  const Index column_tasks = divide_up(channels.columns, split.columns);
  const Index depth_step = depth_block(depth);
  for_each_task(context, team, boxes.count() * group_tasks * column_tasks, [&](Index number, int worker) {
    const Index j = number % column_tasks * split.columns;
    const Index columns = smaller(split.columns, channels.columns - j);
    const Index first_group = number / column_tasks % group_tasks * split.groups;
    const Index groups = smaller(split.groups, channels.groups - first_group);
    const Box box = boxes[number / column_tasks / group_tasks];
    const T* a = channels.depthwise
                     ? patches.read(box, j, columns, staging.data(worker))
                     : patches.read(box, first_group * channels.inputs, groups * channels.inputs, staging.data(worker));
    for (Index group = first_group; group<first_group + groups; ++group, a += depth> 0 ? channels.inputs : 0) {
      const Index channel = group * channels.columns + j;
      const Panels<T> b = packs_first ? packed_panels<T>(packed.data() + group * group_size, depth, channels.columns)
                                      : Panels<T>(weights_of(group));
      for (Index d = 0; d == 0 || d < depth; d += depth_step) {
        const Block<T> block{box.size.volume(),
                             columns,
                             smaller(depth_step, depth - d),
                             a,
                             a_rows,
                             a_depths + d,
                             b.from(d, j),
                             job.result + box.first.dot(job.result_steps) + channel,
                             c_rows,
                             job.bias == nullptr ? nullptr : job.bias + channel,
                             d > 0};
        if (channels.depthwise) {
          multiply_depthwise(block);
        } else {
          multiply_block(block, workspace.data(worker));
        }
      }
    }
  });
  return true;
}

template <class T>
void run(const Convolution<T>& kernel, Context& context) {
  const ConvolutionShape& shape = kernel.shape;
  const Sweep sweep = forward_sweep(shape);
  const Index patch = shape.in_channels * sweep.taps.volume();
  correlate<T>({kernel.input,
                kernel.input_strides,
                sweep,
                Channels(shape.groups, shape.in_channels, shape.out_channels),
                {kernel.weight, shape.out_channels * patch, patch, {}, 1},
                kernel.bias,
                kernel.output,
                sweep.positions.dense_steps(shape.groups * shape.out_channels)},
               context);
}

// Narrows `job`, along one axis, to the inputs that are `phase` past a multiple of the stride. Those meet every so
// many of the taps, last first, at consecutive outputs: a convolution of stride 1.
template <class T>
WEFT_INLINE void select_phase(Correlation<T>& job, int i, const ConvolutionAxis& axis, Index phase) {
  Index count = 0;
  Index last = 0;
  Index gap = 0;
  for (Index tap = 0; tap < axis.kernel; ++tap) {
    if ((phase + axis.padding - tap * axis.dilation) % axis.stride != 0) continue;
    gap = count++ > 0 ? tap - last : 0;
    last = tap;
  }
  job.sweep.source[i] = axis.output;
  job.sweep.positions[i] = divide_up(axis.input - phase, axis.stride);
  job.sweep.taps[i] = count;
  job.sweep.dilation[i] = gap * axis.dilation / axis.stride;
  job.sweep.origin[i] = (phase + axis.padding - last * axis.dilation) / axis.stride;
  job.filter.data += count > 0 ? last * job.filter.steps[i] : 0;
  job.filter.steps[i] *= -gap;
  job.result += phase * job.result_steps[i];
  job.result_steps[i] *= smaller(axis.stride, axis.input);
}

template <class T>
void run(const ConvolutionInputGradient<T>& kernel, Context& context) {
  const ConvolutionShape& shape = kernel.shape;
  const Sweep forward = forward_sweep(shape);
  if (forward.source.volume() == 0 || shape.in_channels == 0) return;
  const Index taps = forward.taps.volume();
  const Index patch = shape.in_channels * taps;
  Correlation<T> whole{kernel.output,
                       kernel.output_strides,
                       plain_sweep(forward.source),
                       Channels(shape.groups, shape.out_channels, shape.in_channels),
                       {kernel.weight, shape.out_channels * patch, taps, forward.taps.dense_steps(1), 0},
                       kernel.bias,
                       kernel.input,
                       forward.source.dense_steps(shape.groups * shape.in_channels)};
  whole.filter.steps[0] = patch;
  Four phases;
  for (int i = 0; i < 4; ++i) phases[i] = smaller(forward.stride[i], forward.source[i]);
  for (Index number = 0; number < phases.volume(); ++number) {
    Correlation<T> job = whole;
    Index rest = number;
    for (int i = 3; i > 0; rest /= phases[i--]) select_phase(job, i, shape.axes[i - 1], rest % phases[i]);
    if (job.sweep.taps.volume() == 1) job.filter.even_step = patch;
    if (!correlate(job, context)) return;
  }
}

}  // namespace weft::detail::kernels::inline WEFT_ISA
