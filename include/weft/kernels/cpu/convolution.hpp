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
  for (Index first = 0; first < columns; first += lanes<T>, to += lanes<T>) {
    const T* lines[lanes<T>];
    WEFT_UNROLL
    for (int j = 0; j < lanes<T>; ++j) lines[j] = from + smaller(first + j, columns - 1) * column_step;
    for (Index d = 0; d < depth;) {
      const Index at = rows[d];
      if constexpr (lanes<T> != 1) {
        // An input gradient meets the taps last first, so runs of rows lie side by side, backwards.
        constexpr int run = piece_lanes<T>;
        if (d + run <= depth && rows[d + 1] == at - 1 && rows[d + run - 2] == at - run + 2 &&
            rows[d + run - 1] == at - run + 1) {
          Pack<T> values[run];
          load_transposed(lines, at - run + 1, values);
          WEFT_UNROLL
          for (int i = 0; i < run; ++i) values[run - 1 - i].store(to + d++ * pitch);
          continue;
        }
      }
      WEFT_UNROLL
      for (int j = 0; j < lanes<T>; ++j) to[d * pitch + j] = lines[j][at];
      ++d;
    }
  }
}

// Runs a correlation. A task takes a box of positions and a slice of the channels.
template <class T>
class Correlator {
 public:
  // Returns false where memory runs out.
  static bool run(const Correlation<T>& job, Context& context) {
    const Channels& channels = job.channels;
    const Index positions = job.sweep.positions.volume();
    const Index outputs = positions * channels.groups * channels.columns;
    if (outputs == 0) return true;
    const Index cost = larger<Index>(channels.inputs * job.sweep.taps.volume(), 8) * (channels.depthwise ? 4 : 1);
    const Team team = team_for(context, Gate::convolution, work_of(outputs, cost));

    // Where boxes are few, slices make up the number of tasks, and then smaller boxes do.
    constexpr Index least_positions = 24;
    const Index tasks = team.workers == 1 ? 1 : 4 * team.workers;
    const Index most = capped(context, Cap::convolution_positions, freestanding ? 16 : 384);
    const Slices slices(channels, divide_up(tasks, divide_up(positions, most)), panel_width<T>);
    const Index enough = larger(least_positions, divide_up(positions, divide_up(tasks, slices.count())));
    return Correlator(job, slices, smaller(most, enough)).run_tasks(context, team);
  }

 private:
  Correlator(const Correlation<T>& job, const Slices& slices, Index most_positions)
      : job_(job),
        slices_(slices),
        boxes_(job.sweep, most_positions, slices[0].sources.count, window_room<T>),
        patches_(job.source, job.strides, job.sweep, boxes_.size, slices[0].sources.count, false),
        depth_(job.channels.inputs * job.sweep.taps.volume()),
        across_(lanes<T> >= 8 && job.channels.columns <= few_columns && job.channels.inputs % lanes<T> == 0 &&
                depth_ >= 4 * lanes<T>) {}

  bool run_tasks(Context& context, Team team) {
    const Channels& channels = job_.channels;
    // Weights that few boxes read are packed a panel at a time, and never leave the first cache.
    const bool packs_first = channels.depthwise || across_ || (boxes_.count() > 2 && !freestanding);
    const Index positions = boxes_.size.volume();
    const Scratch<T> packed(context, packs_first ? channels.groups * packed_size<T>(depth_, channels.columns) : 0);
    const Scratch<T> workspace(context, packs_first ? 0 : panel_workspace<T>(channels.columns, depth_), team.workers);
    const Scratch<T> staging(context, patches_.staging_size(), team.workers);
    const Scratch<Index> tables(context, 2 * positions + 2 * depth_);
    if (!packed || !workspace || !staging || !tables) return false;

    packed_ = packed.data();
    a_rows_ = tables.data();
    c_rows_ = a_rows_ + positions;
    a_depths_ = c_rows_ + positions;
    filter_rows_ = a_depths_ + depth_;
    fill_offsets(a_rows_, boxes_.size, patches_.position_steps(boxes_.size));
    fill_offsets(c_rows_, boxes_.size, job_.result_steps);
    patches_.fill_patch_offsets(a_depths_, channels.inputs);
    if (job_.filter.even_step == 0) {
      const Four& taps = job_.sweep.taps;
      fill_offsets(filter_rows_, {{channels.inputs, taps[1], taps[2], taps[3]}}, job_.filter.steps);
    }

    if (across_) {
      pack_across();
    } else if (packed_ != nullptr) {
      const Index panels = divide_up(channels.columns, panel_width<T>);
      const Team packers = team_for(context, Gate::convolution, work_of(channels.groups * panels * depth_, 512));
      for_each_task(context, packers, channels.groups * panels, [&](Index number, int /*worker*/) {
        T* const to = packed_ + number * depth_ * panel_pitch<T>(channels.columns);
        pack(number / panels, {0, depth_}, number % panels * panel_width<T>, to);
      });
    }
    for_each_task(context, team, boxes_.count() * slices_.count(),
                  [&](Index number, int worker) { run_task(number, staging.data(worker), workspace.data(worker)); });
    return true;
  }

  // Packs some rows of the panel of a group's weights that starts at `column`.
  Panels<T> pack(Index group, Range rows, Index column, T* to) const {
    const Filter<T>& filter = job_.filter;
    const Index columns = smaller(panel_width<T>, job_.channels.columns - column);
    const Index pitch = panel_pitch<T>(job_.channels.columns);
    const Matrix<T> weights{filter.data + group * filter.group, filter.even_step, filter.column};
    const Matrix<T> from = weights.from(rows.first, column);
    if (filter.even_step != 0) {
      copy_matrix(from, rows.count, columns, to, pitch, true);
    } else {
      gather_panel(from.data, filter_rows_ + rows.first, rows.count, from.column, columns, to, pitch);
    }
    return packed_panels<T>(to, rows.count, job_.channels.columns);
  }

  // Lays the weights and the depth out for `multiply_across`, a vector of channels to each step.
  void pack_across() {
    const Filter<T>& filter = job_.filter;
    const Index taps = job_.sweep.taps.volume();
    const Index steps = depth_ / lanes<T>;
    const auto first_row = [&](Index step) { return step / taps * lanes<T> * taps + step % taps; };
    T* to = packed_;
    for (Index number = 0; number < job_.channels.groups * steps * few_columns; ++number) {
      const T* const from = filter.data + number / few_columns / steps * filter.group +
                            smaller(number % few_columns, job_.channels.columns - 1) * filter.column;
      for (Index lane = 0, row = first_row(number / few_columns % steps); lane < lanes<T>; ++lane, row += taps) {
        *to++ = from[filter.even_step != 0 ? row * filter.even_step : filter_rows_[row]];
      }
    }
    for (Index step = 0; step < steps; ++step) a_depths_[step] = a_depths_[first_row(step)];
    depth_ = steps;
  }

  void run_task(Index number, T* staging, T* workspace) const {
    const Channels& channels = job_.channels;
    const Index box_number = number / slices_.count();
    const Box box = boxes_[box_number];
    const Slice slice = slices_[number % slices_.count()];
    const T* const source = patches_.read(box, slice.sources, staging);
    Lookahead lookahead{};
    if (box_number + 1 < boxes_.count()) lookahead.spans[0] = patches_.span(boxes_[box_number + 1], slice.sources);

    Block<T> block{box.size.volume(), 0,       0,       nullptr, a_rows_,   nullptr, {},
                   nullptr,           c_rows_, nullptr, false,   &lookahead};
    const Index end = slice.columns.first + slice.columns.count;
    const Index column_step = workspace == nullptr ? slice.columns.count : panel_width<T>;
    const Index depth_step = depth_block(depth_);
    for (Index g = 0; g < slice.groups.count; ++g) {
      const Index group = slice.groups.first + g;
      if (depth_ > 0) block.a = source + g * channels.inputs;
      for (Index d = 0; d == 0 || d < depth_; d += depth_step) {
        block.depth = smaller(depth_step, depth_ - d);
        block.a_depths = a_depths_ + d;
        block.accumulate = d > 0;
        for (Index j = slice.columns.first; j < end; j += column_step) {
          const Index channel = group * channels.columns + j;
          block.columns = smaller(column_step, end - j);
          block.b = workspace == nullptr ? packed_group(group).from(d, j) : pack(group, {d, block.depth}, j, workspace);
          block.c = job_.result + box.first.dot(job_.result_steps) + channel;
          if (job_.bias != nullptr) block.bias = job_.bias + channel;
          if constexpr (lanes<T> >= 8) {
            if (across_) {
              multiply_across(block);
              continue;
            }
          }
          channels.multiply(block, workspace);
        }
      }
    }
  }

  Panels<T> packed_group(Index group) const {
    constexpr Index across_pitch = few_columns * lanes<T>;
    if (across_) return Matrix<T>{packed_ + group * depth_ * across_pitch, across_pitch, 1};
    const Index columns = job_.channels.columns;
    return packed_panels<T>(packed_ + group * packed_size<T>(depth_, columns), depth_, columns);
  }

  const Correlation<T>& job_;
  Slices slices_;
  Boxes boxes_;
  Patches<T> patches_;
  Index depth_;
  bool across_;
  T* packed_ = nullptr;
  Index* a_rows_ = nullptr;
  Index* c_rows_ = nullptr;
  Index* a_depths_ = nullptr;
  Index* filter_rows_ = nullptr;
};

template <class T>
void run(const Convolution<T>& kernel, Context& context) {
  const ConvolutionShape& shape = kernel.shape;
  const Sweep sweep = forward_sweep(shape);
  const Index patch = shape.in_channels * sweep.taps.volume();
  Correlator<T>::run({kernel.input,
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
    if (!Correlator<T>::run(job, context)) return;
  }
}

}  // namespace weft::detail::kernels::inline WEFT_ISA
