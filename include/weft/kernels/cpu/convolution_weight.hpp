// A convolution's weight gradient: the tile's rows are a patch, its columns are the output's channels, and its depth
// is a box of positions. The boxes are summed in parts that depend on the shapes alone, and the parts joined in order.
#pragma once

#include "weft/kernels/cpu/mending.hpp"
#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/cpu/scratch.hpp"
#include "weft/kernels/cpu/weight_sums.hpp"
#include "weft/kernels/cpu/winograd_weight.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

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

// At least `parts` slices, if there can be so many, whose sums fit in the second cache. Cutting the inputs rather
// than the columns means that no two tasks stage the same data.
template <class T>
Slices weight_slices(const Channels& channels, Index taps, Index parts) {
  Slices slices(channels, parts, panel_width<T>);
  if (channels.depthwise) return slices;
  constexpr Index least_rows = 144;
  const Index most = freestanding ? 8 : larger(least_rows, window_room<T> / channels.columns) / taps;
  slices.columns = channels.columns;
  slices.inputs = part_size(slices.inputs, divide_up(parts, channels.groups), most, most >= 16 ? 8 : 2);
  if (slices.inputs < channels.inputs) slices.groups = 1;
  return slices;
}

// Sums the products of some boxes for one slice, as [group, input, tap, column].
template <class T>
struct WeightSummer {
  const Channels& channels;
  const Boxes& boxes;
  const Patches<T>& patches;
  const Patches<T>& gradients;
  Index taps;
  const Index* patch_offsets;
  const Index* position_offsets;

  // One worker's scratch.
  struct Room {
    T* patches;
    T* gradients;
    T* workspace;
    Index* rows;
  };

  // `sums` is the slice's first sum, and `bias` its first column's, or null.
  void add_up(Range range, const Slice& slice, T* sums, T* bias, const Room& room) const {
    const Index rows = slice.inputs.count * taps;
    order_rows<T>(patch_offsets, slice.inputs.count, taps, channels.columns, room.rows, room.rows + rows);
    const Index gradient_row = even_step(boxes.size, gradients.position_steps(boxes.size).values);
    Lookahead lookahead{};
    Block<T> block{rows,    slice.columns.count, 0,       nullptr, room.rows, position_offsets, {},
                   nullptr, room.rows + rows,    nullptr, false,   &lookahead};
    for (Index at = range.first; at < range.first + range.count; ++at, block.accumulate = true) {
      const Box box = boxes[at];
      const T* const a = patches.read(box, slice.sources, room.patches);
      const Matrix<T> b{gradients.read(box, slice.results, room.gradients), gradient_row, 1};
      if (at + 1 < boxes.count()) {
        const Box next = boxes[at + 1];
        lookahead = {{patches.span(next, slice.sources), gradients.span(next, slice.results)}};
      }
      block.depth = box.size.volume();
      for (Index g = 0; g < slice.groups.count && rows > 0; ++g) {
        block.a = a + g * channels.inputs;
        block.b = b.from(0, g * channels.columns);
        block.c = sums + g * rows * channels.columns;
        channels.multiply(block, room.workspace);
      }
      if (bias != nullptr) sum_columns(b, block.depth, slice.results.count, bias, block.accumulate);
    }
  }
};

// Joins the parts' sums, [group, patch, column], and writes them as weights.
template <class T>
void join_weights(T* partial, Index parts, Index pitch, const Channels& channels, Index patch, T* weights,
                  Context& context) {
  constexpr Index rows_at_once = 32;
  const Index row_tasks = divide_up(patch, rows_at_once);
  const Team team = team_for(context, Gate::convolution, work_of(parts * pitch, 8));
  for_each_task(context, team, channels.groups * row_tasks, [&](Index number, int /*worker*/) {
    const Index row = number % row_tasks * rows_at_once;
    const Index rows = smaller(rows_at_once, patch - row);
    const Index group_start = number / row_tasks * patch * channels.columns;
    T* const sums = partial + group_start + row * channels.columns;
    join_parts(sums, parts, pitch, rows * channels.columns, sums);
    write_weights(sums, channels.columns, rows, channels.columns, weights + group_start + row, patch);
  });
}

template <class T>
WEFT_NOINLINE void sum_weight_gradient(const ConvolutionWeightGradient<T>& kernel, Context& context) {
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

  if constexpr (winograd::serves<T>) {
    if (const winograd::Plan plan(sweep, channels); plan.pays<T>()) {
      winograd::run(kernel, plan, context);
      return mend_weights(kernel, patch, context);
    }
  }

  // A box is the tile's depth: a panel of that many positions shares the first cache with the patches.
  const bool wide = panel_pitch<T>(channels.columns) * static_cast<Index>(sizeof(T)) > 128;
  const Boxes boxes(sweep,
                    freestanding ? 16
                    : wide       ? 128
                                 : 200,
                    weight_slices<T>(channels, taps, 1)[0].sources.count, window_room<T>);
  const Index part_pitch = round_up(weights + all_columns, lanes<T>);  // the weights' sums, then the bias's
  const Index parts = weight_gradient_parts(boxes, part_pitch);
  const Index work = work_of(part_pitch * (channels.depthwise ? 4 : 1), sweep.positions.volume());
  const Team team = team_for(context, Gate::convolution, work);
  const Slices slices = weight_slices<T>(channels, taps, team.workers == 1 ? 1 : divide_up(2 * team.workers, parts));
  const Slice largest = slices[0];

  // A tile walks down the positions, so their pitch must not crowd them into a few sets of the cache.
  const Index pixel = kernel.input_strides.position[3];
  const Patches<T> patches(kernel.input, kernel.input_strides, sweep, boxes.size, largest.sources.count,
                           pixel > 64 && spread_pitch<T>(pixel) != pixel);
  const Patches<T> gradients(kernel.output, kernel.output_strides, plain_sweep(sweep.positions), boxes.size,
                             largest.results.count, even_step(boxes.size, kernel.output_strides.position) < 0);

  // With one part there is nothing to join, so a task keeps its sums to itself and writes its own weights.
  const Index rows = largest.inputs.count * taps;
  const Index positions = boxes.size.volume();
  const Scratch<T> partial(context, parts > 1 ? parts * part_pitch : 0);
  const Scratch<T> own_sums(context, parts > 1 ? 0 : largest.groups.count * rows * channels.columns, team.workers);
  const Scratch<T> staging(context, patches.staging_size(), team.workers);
  const Scratch<T> gradient_staging(context, gradients.staging_size(), team.workers);
  const Scratch<T> workspace(context, positions * panel_pitch<T>(channels.columns), team.workers);
  const Scratch<Index> row_tables(context, 2 * rows, team.workers);
  const Scratch<Index> tables(context, rows + positions);
  if (!partial || !own_sums || !staging || !gradient_staging || !workspace || !row_tables || !tables) return;

  patches.fill_patch_offsets(tables.data(), largest.inputs.count);
  fill_offsets(tables.data() + rows, boxes.size, patches.position_steps(boxes.size));
  const WeightSummer<T> summer{channels, boxes, patches, gradients, taps, tables.data(), tables.data() + rows};

  for_each_task(context, team, parts * slices.count(), [&](Index number, int worker) {
    const Index part = number / slices.count();
    const Slice slice = slices[number % slices.count()];
    const Index row = slice.inputs.first * taps;
    T* sums = own_sums.data(worker);
    T* bias = kernel.bias;
    if (parts > 1) {
      sums = partial.data() + part * part_pitch + (slice.groups.first * patch + row) * channels.columns +
             slice.columns.first;
      bias = partial.data() + part * part_pitch + weights;
    }
    summer.add_up(
        boxes_of_part(boxes, parts, part), slice, sums,
        kernel.bias != nullptr && row == 0 ? bias + slice.results.first : nullptr,
        {staging.data(worker), gradient_staging.data(worker), workspace.data(worker), row_tables.data(worker)});
    for (Index g = 0; g < slice.groups.count && parts == 1; ++g) {
      write_weights(sums + g * patch * channels.columns, channels.columns, slice.inputs.count * taps,
                    slice.columns.count, kernel.weight + (slice.results.first + g * channels.columns) * patch + row,
                    patch);
    }
  });
  if (parts > 1) {
    if (kernel.bias != nullptr) join_parts(partial.data() + weights, parts, part_pitch, all_columns, kernel.bias);
    join_weights(partial.data(), parts, part_pitch, channels, patch, kernel.weight, context);
  }
  // Only a gradient that is not finite can spoil the padding's zeros, and it spoils all the weights of its channel.
  if (sweep.needs_padding()) mend_weights(kernel, 1, context);
}

// At a stride of 1 the two images can change places, which gives the weights transposed and their taps last first.
// Where the output has few channels, that fills the tile's lanes with the input's.
template <class T>
void sum_weight_gradient_swapped(const ConvolutionWeightGradient<T>& kernel, Context& context) {
  const ConvolutionShape& shape = kernel.shape;
  const Index taps = forward_sweep(shape).taps.volume();
  const Index pairs = shape.groups * shape.out_channels * shape.in_channels;
  const Scratch<T> sums(context, pairs * taps);
  if (!sums) return;
  ConvolutionShape swapped{shape.batch, shape.groups, shape.out_channels, shape.in_channels, {{}, {}, {}}};
  for (int i = 0; i < 3; ++i) {
    const ConvolutionAxis& axis = shape.axes[i];
    swapped.axes[i] = {axis.output,  axis.input, axis.kernel, 1, (axis.kernel - 1) * axis.dilation - axis.padding,
                       axis.dilation};
  }
  sum_weight_gradient<T>(
      {kernel.output, kernel.input, sums.data(), nullptr, swapped, kernel.output_strides, kernel.input_strides},
      context);
  if (context.fault.code != ErrorCode::ok) return;
  for (Index pair = 0; pair < pairs; ++pair) {
    const Index out = pair / shape.in_channels;
    const Index in = out / shape.out_channels * shape.in_channels + pair % shape.in_channels;
    const T* const from = sums.data() + (in * shape.out_channels + out % shape.out_channels) * taps;
    for (Index tap = 0; tap < taps; ++tap) kernel.weight[pair * taps + tap] = from[taps - 1 - tap];
  }
  if (kernel.bias == nullptr) return;
  ConvolutionWeightGradient<T> bias_alone = kernel;
  bias_alone.shape.in_channels = 0;
  sum_weight_gradient(bias_alone, context);
}

template <class T>
void run(const ConvolutionWeightGradient<T>& kernel, Context& context) {
  if constexpr (lanes<T> >= 8) {
    bool swaps = kernel.shape.out_channels <= few_columns && kernel.shape.in_channels >= lanes<T>;
    for (const ConvolutionAxis& axis : kernel.shape.axes) swaps = swaps && axis.stride == 1;
    if (swaps) return sum_weight_gradient_swapped(kernel, context);
  }
  sum_weight_gradient(kernel, context);
}

}}  // namespace weft::detail::kernels::WEFT_ISA
