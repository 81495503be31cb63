// A convolution's weight gradient: the tile's rows are a patch, its columns are the output's channels, and its depth
// is a box of positions. The boxes are summed in parts that depend on the shapes alone, and the parts joined in order.
#pragma once

#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/cpu/patches.hpp"
#include "weft/kernels/cpu/scratch.hpp"

namespace weft::detail::kernels::inline WEFT_ISA {

// Adds each column of `from`, whose rows are contiguous, to `to`, or writes it there.
template <class T>
WEFT_NOINLINE void sum_columns(Matrix<T> from, Index rows, Index columns, T* to, bool accumulate) {
  for_each_vector<T>(columns, [=](Index j, auto count) {
    Pack<T> sums[4] = {T{0}, T{0}, T{0}, T{0}};
    Index i = 0;
    for (; i + 4 <= rows; i += 4) {
      WEFT_UNROLL
      for (int k = 0; k < 4; ++k) sums[k] += load(from.data + (i + k) * from.row + j, count);
    }
    for (; i < rows; ++i) sums[0] += load(from.data + i * from.row + j, count);
    const Pack<T> sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    store(to + j, accumulate ? sum + load(to + j, count) : sum, count);
  });
}

// The step between a box's positions where it is the same throughout, else -1.
WEFT_INLINE Index even_step(const Four& box, const Index* steps) {
  Index step = -1;
  Index covered = 1;
  for (int i = 3; i >= 0; covered *= box[i--]) {
    if (box[i] == 1) continue;
    if (step < 0) step = steps[i];
    if (steps[i] != step * covered) return -1;
  }
  return larger<Index>(step, 0);
}

// A power of two, so that the parts share out evenly. Each is long enough to pay for its join.
WEFT_INLINE Index weight_gradient_parts(const Boxes& boxes, Index weights) {
  constexpr Index most_parts = 32;
  constexpr Index least_positions = 512;
  constexpr Index most_elements = freestanding ? 0 : 512 * 1024;
  const Index limit = smaller(smaller(most_parts, most_elements / weights),
                              smaller(boxes.count(), boxes.positions.volume() / least_positions));
  Index parts = 1;
  while (2 * parts <= limit) parts *= 2;
  return parts;
}

// Lists a patch so that a tile's rows share a cache line, and the next tiles read the lines beside it.
template <class T>
void order_rows(const Index* patch, Index inputs, Index taps, Index columns, Index* a_rows, Index* c_rows) {
  constexpr Index line = 64 / static_cast<Index>(sizeof(T));
  for (Index first = 0; first < inputs; first += line) {
    for (Index tap = 0; tap < taps; ++tap) {
      for (Index input = first; input < smaller(inputs, first + line); ++input) {
        *a_rows++ = patch[input * taps + tap];
        *c_rows++ = (input * taps + tap) * columns;
      }
    }
  }
}

// What one task takes of the weights: a range of the groups, of a group's inputs, or of the depthwise columns.
template <class T>
struct WeightSplit {
  Index groups, inputs, columns;

  // At least `parts` slices, if there can be so many. A slice's sums fit in the second cache.
  WeightSplit(const Channels& channels, Index taps, Index parts) : columns(channels.columns) {
    constexpr Index least_rows = 144;
    const Index most_inputs = freestanding ? 8 : larger(least_rows, window_room<T> / channels.columns) / taps;
    const Index count = larger<Index>(channels.inputs, 1);
    inputs = part_size(count, divide_up(parts, channels.groups), most_inputs, most_inputs >= 16 ? 8 : 2);
    groups = inputs < count ? 1 : part_size(channels.groups, parts, most_staged_channels / count, 1);
    if (channels.depthwise) columns = part_size(columns, parts, most_staged_channels, panel_width<T>);
  }

  Index staged_channels(const Channels& channels) const { return channels.depthwise ? columns : groups * inputs; }
};

template <class T>
void run(const ConvolutionWeightGradient<T>& kernel, Context& context) {
  const ConvolutionShape& shape = kernel.shape;
  const Sweep sweep = forward_sweep(shape);
  const Channels channels(shape.groups, shape.in_channels, shape.out_channels);
  const Index taps = sweep.taps.volume();
  const Index patch = channels.inputs * taps;
  const Index all_columns = channels.groups * channels.columns;
  const Index weights = all_columns * patch;
  if (all_columns == 0 || sweep.positions.volume() == 0) {
    for (Index i = 0; i < weights; ++i) kernel.weight[i] = 0;
    for (Index i = 0; i < all_columns && kernel.bias != nullptr; ++i) kernel.bias[i] = 0;
    return;
  }

  const Boxes boxes(sweep, freestanding ? 16 : 200, WeightSplit<T>(channels, taps, 1).staged_channels(channels),
                    window_room<T>);
  const Index part_pitch = round_up(weights + all_columns, lanes<T>);  // [group, patch, column], then the bias
  const Index parts = weight_gradient_parts(boxes, part_pitch);
  const Index work = work_of(part_pitch * (channels.depthwise ? 4 : 1), sweep.positions.volume());
  const Team team = team_for(context, Gate::convolution, work);
  const WeightSplit<T> split(channels, taps, team.workers == 1 ? 1 : divide_up(2 * team.workers, parts));

  // A tile walks down the positions, so their pitch must not crowd them into a few sets of the cache.
  const Index pixel = kernel.input_strides.position[3];
  const Patches<T> patches(kernel.input, kernel.input_strides, sweep, boxes.size, split.staged_channels(channels),
                           pixel > 64 && spread_pitch<T>(pixel) != pixel);
  const Patches<T> gradients(kernel.output, kernel.output_strides, plain_sweep(sweep.positions), boxes.size,
                             split.groups * split.columns, even_step(boxes.size, kernel.output_strides.position) < 0);
  const Index gradient_row = even_step(boxes.size, gradients.position_steps(boxes.size).values);

  const Index positions = boxes.size.volume();
  const Index most_patch = split.inputs * taps;
  const Scratch<T> partial(context, parts * part_pitch);
  const Scratch<T> staging(context, patches.staging_size(), team.workers);
  const Scratch<T> gradient_staging(context, gradients.staging_size(), team.workers);
  const Scratch<T> workspace(context, positions * panel_pitch<T>(split.columns), team.workers);
  const Scratch<Index> tables(context, most_patch + positions);
  const Scratch<Index> row_tables(context, 2 * most_patch, team.workers);
  if (!partial || !staging || !gradient_staging || !workspace || !tables || !row_tables) return;

  Index* const a_depths = tables.data();
  Index* const patch_offsets = a_depths + positions;
  patches.fill_patch_offsets(patch_offsets, split.inputs);
  fill_offsets(a_depths, boxes.size, patches.position_steps(boxes.size));

  const Index input_tasks = larger<Index>(divide_up(channels.inputs, split.inputs), 1);
  const Index column_tasks = divide_up(channels.columns, split.columns);
  const Index slices = divide_up(channels.groups, split.groups) * input_tasks * column_tasks;
  for_each_task(context, team, parts * slices, [&](Index number, int worker) {
    const Index part = number / slices;
    const Index j = number % column_tasks * split.columns;
    const Index columns = smaller(split.columns, channels.columns - j);
    const Index input = number / column_tasks % input_tasks * split.inputs;
    const Index inputs = smaller(split.inputs, channels.inputs - input);
    const Index first_group = number % slices / column_tasks / input_tasks * split.groups;
    const Index groups = smaller(split.groups, channels.groups - first_group);
    const Index channel = first_group * channels.columns + j;
    T* const sums = partial.data() + part * part_pitch;
    Index* const a_rows = row_tables.data(worker);
    Index* const c_rows = a_rows + most_patch;
    order_rows<T>(patch_offsets, inputs, taps, channels.columns, a_rows, c_rows);
    const auto first_box = [&](Index of) { return boxes.count() / parts * of + smaller(of, boxes.count() % parts); };
    for (Index at = first_box(part); at < first_box(part + 1); ++at) {
      const Box box = boxes[at];
      const bool accumulate = at > first_box(part);
      const T* const a = channels.depthwise ? patches.read(box, j, columns, staging.data(worker))
                                            : patches.read(box, first_group * channels.inputs + input, groups * inputs,
                                                           staging.data(worker));
      const Matrix<T> b{gradients.read(box, channel, groups * columns, gradient_staging.data(worker)), gradient_row, 1};
      for (Index g = 0; g < groups && inputs > 0; ++g) {
        const Block<T> block{inputs * taps,
                             columns,
                             box.size.volume(),
                             a + g * inputs,
                             a_rows,
                             a_depths,
                             b.from(0, g * columns),
                             sums + ((first_group + g) * patch + input * taps) * channels.columns + j,
                             c_rows,
                             nullptr,
                             accumulate};
        if (channels.depthwise) {
          multiply_depthwise(block);
        } else {
          multiply_block(block, workspace.data(worker));
        }
      }
      if (kernel.bias != nullptr && input == 0) {
        sum_columns(b, box.size.volume(), groups * columns, sums + weights + channel, accumulate);
      }
    }
  });

  if (kernel.bias != nullptr) join_parts(partial.data() + weights, parts, part_pitch, all_columns, kernel.bias);
  constexpr Index rows_at_once = 32;
  const Index row_tasks = divide_up(patch, rows_at_once);
  const Team joiners = team_for(context, Gate::convolution, work_of(parts * weights, 8));
  for_each_task(context, joiners, channels.groups * row_tasks, [&](Index number, int /*worker*/) {
    const Index row = number % row_tasks * rows_at_once;
    const Index rows = smaller(rows_at_once, patch - row);
    const Index group_start = number / row_tasks * patch * channels.columns;
    T* const sums = partial.data() + group_start + row * channels.columns;
    if (parts > 1) join_parts(sums, parts, part_pitch, rows * channels.columns, sums);
    copy_matrix<T>({sums, 1, channels.columns}, channels.columns, rows, kernel.weight + group_start + row, patch);
  });
}

}  // namespace weft::detail::kernels::inline WEFT_ISA
