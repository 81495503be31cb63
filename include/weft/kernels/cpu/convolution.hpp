// Convolution and its input gradient: the tile's rows are positions, its columns are the result's channels, and its
// depth is a patch.
#pragma once

#include "weft/kernels/cpu/depthwise.hpp"
#include "weft/kernels/cpu/mending.hpp"
#include "weft/kernels/cpu/overlap_add.hpp"
#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/cpu/winograd.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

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
    Correlator plain(job, slices, smaller(most, enough));

    if constexpr (winograd::serves<T>) {
      const winograd::Plan plan(job.sweep, channels);
      if (packing_of(context) == Packing::measure) fusion_of(context)->winograd = plan.pays<T>();
      if (only_packs(context) ? fusion_of(context)->winograd : plan.pays<T>())
        return plain.run_either(plan, context, team);
    }
    return plain.run_plain(context, team);
  }

 private:
  Correlator(const Correlation<T>& job, const Slices& slices, Index most_positions)
      : job_(job),
        slices_(slices),
        boxes_(job.sweep, most_positions, slices[0].sources.count, window_room<T>),
        patches_(job.source, job.strides, job.sweep, boxes_.size, slices[0].sources.count, false),
        taps_(job.sweep.taps.volume()),
        depth_(job.channels.inputs * taps_),
        across_(lanes<T> >= 8 && job.channels.columns <= few_columns && job.channels.inputs % lanes<T> == 0 &&
                depth_ >= 4 * lanes<T>),
        padded_(job.sweep.needs_padding()) {}

  // Winograd's method, unless the weights hold a mask. The plain sum's packed weights fit in the same room. The method
  // that is not used still borrows its scratch, since a prepared step has no more than its first weights took.
  bool run_either(const winograd::Plan& plan, Context& context, Team team) {
    winograd::Weights<T> weights(plan);
    const PackedWeights<T> packed(context, weights.size());
    weights.data = packed.data();
    if (!packed || (packing_of(context) != Packing::use && !weights.fill(job_, context))) return false;
    const bool is_masked = weights.is_masked();
    return run_tasks(context, team, packed.data(), Scratch<T>(context, 0), is_masked) &&
           (only_packs(context) || winograd::run(job_, weights, team, context, !is_masked));
  }

  bool run_plain(Context& context, Team team) {
    const Channels& channels = job_.channels;
    // Weights that few boxes read are packed a panel at a time, and never leave the first cache.
    const bool packs_first =
        channels.depthwise || across_ || (boxes_.count() > 2 && !freestanding) || packing_of(context) != Packing::none;
    const PackedWeights<T> packed(context,
                                  packs_first ? channels.groups * packed_size<T>(depth_, channels.columns) : 0);
    const Scratch<T> workspace(context, packs_first ? 0 : panel_workspace<T>(channels.columns, depth_), team.workers);
    return packed && workspace && run_tasks(context, team, packed.data(), workspace, true);
  }

  // Unless it `works`, it only borrows its scratch.
  WEFT_NOINLINE bool run_tasks(Context& context, Team team, T* packed, const Scratch<T>& workspace, bool works) {
    const Channels& channels = job_.channels;
    const Index positions = boxes_.size.volume();
    const Scratch<T> staging(context, patches_.staging_size(), team.workers);
    const Scratch<Index> tables(context, 2 * positions + 2 * depth_);
    if (!staging || !tables) return false;
    if (!works) return true;

    const bool fills = packed != nullptr && packing_of(context) != Packing::use;
    packed_ = packed;
    a_rows_ = tables.data();
    c_rows_ = a_rows_ + positions;
    a_depths_ = c_rows_ + positions;
    filter_rows_ = a_depths_ + depth_;
    fill_offsets(a_rows_, boxes_.size, patches_.position_steps(boxes_.size));
    fill_offsets(c_rows_, boxes_.size, job_.result_steps);
    patches_.fill_patch_offsets(a_depths_, channels.inputs);
    if (fills || !only_packs(context)) drop_blank_taps();
    if (packing_of(context) != Packing::use && taps_ == job_.sweep.taps.volume()) fill_filter_rows(job_, filter_rows_);

    if (across_) {
      pack_across(fills);
    } else if (fills) {
      const Index panels = divide_up(channels.columns, panel_width<T>);
      const Team packers = team_for(context, Gate::convolution, work_of(channels.groups * panels * depth_, 512));
      for_each_task(context, packers, channels.groups * panels, [&](Index number, int /*worker*/) {
        T* const to = packed_ + number * depth_ * panel_pitch<T>(channels.columns);
        pack_filter(job_, filter_rows_, number / panels, {0, depth_}, number % panels * panel_width<T>, to);
      });
    }
    if (only_packs(context)) return true;
    if constexpr (has_endings<T>) {
      is_direct_ = suits_direct_depthwise(job_) && taps_ == job_.sweep.taps.volume();
      // An ending would hide from `mend_padding` what it looks for.
      if (is_direct_ || !(padded_ || across_ || channels.depthwise))
        ending_ = job_.finisher.take_ending(channels.groups * channels.columns);
    }
    for_each_task(context, team, boxes_.count() * slices_.count(),
                  [&](Index number, int worker) { run_task(number, staging.data(worker), workspace.data(worker)); });
    return true;
  }

  // Takes the taps whose weights are all 0 out of the depth, so that their inputs are never read.
  void drop_blank_taps() {
    constexpr Index dropped = -1;
    const Four all = job_.sweep.taps;
    const Index all_taps = taps_;
    if (depth_ == 0) return;
    Index tap = 0;
    for (Four at{}; at[1] < all[1]; ++at[1]) {
      for (at[2] = 0; at[2] < all[2]; ++at[2]) {
        for (at[3] = 0; at[3] < all[3]; ++at[3], ++tap) {
          if (!job_.is_blank(at.dot(job_.filter.steps))) continue;
          for (Index row = tap; row < depth_; row += all_taps) a_depths_[row] = dropped;
          --taps_;
        }
      }
    }
    if (taps_ == all_taps) return;
    job_.filter.even_step = 0;
    fill_filter_rows(job_, filter_rows_);
    Index kept = 0;
    for (Index row = 0; row < depth_; ++row) {
      if (a_depths_[row] == dropped) continue;
      a_depths_[kept] = a_depths_[row];
      filter_rows_[kept++] = filter_rows_[row];
    }
    depth_ = kept;
  }

  // Lays the weights and the depth out for `multiply_across`, a vector of channels to each step.
  void pack_across(bool fills) {
    const Filter<T>& filter = job_.filter;
    const Index taps = taps_;
    const Index steps = depth_ / lanes<T>;
    const auto first_row = [&](Index step) { return step / taps * lanes<T> * taps + step % taps; };
    T* to = packed_;
    for (Index number = 0; fills && number < job_.channels.groups * steps * few_columns; ++number) {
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
    if constexpr (has_direct_depthwise<T>) {
      if (is_direct_) {
        DirectDepthwise<T>{job_, packed_group(0), ending_, slice.results}.run(box);
        return job_.finish(box.first, box.size.volume(), slice.results);
      }
    }
    const T* const source = patches_.read(box, slice.sources, staging);
    Lookahead lookahead{};
    if (box_number + 1 < boxes_.count()) lookahead.spans[0] = patches_.span(boxes_[box_number + 1], slice.sources);
    if (slices_.count() == 1) {
      lookahead.spans[1] =
          followed_span<T>(job_.finisher, box.first.dot(job_.result_steps), box.size.volume() * slice.results.count);
    }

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
        if constexpr (has_endings<T>) block.ending = d + depth_step >= depth_ ? ending_ : nullptr;
        for (Index j = slice.columns.first; j < end; j += column_step) {
          const Index channel = group * channels.columns + j;
          block.columns = smaller(column_step, end - j);
          block.b = workspace == nullptr ? packed_group(group).from(d, j)
                                         : pack_filter(job_, filter_rows_, group, {d, block.depth}, j, workspace);
          block.c = job_.result + box.first.dot(job_.result_steps) + channel;
          if (job_.bias != nullptr) block.bias = job_.bias + channel;
          if constexpr (has_endings<T>) block.channel = channel;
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
    if (padded_) mend_padding(job_, box, slice.results);
    job_.finish(box.first, block.rows, slice.results);
  }

  Panels<T> packed_group(Index group) const {
    constexpr Index across_pitch = few_columns * lanes<T>;
    if (across_) return Matrix<T>{packed_ + group * depth_ * across_pitch, across_pitch, 1};
    const Index columns = job_.channels.columns;
    return packed_panels<T>(packed_ + group * packed_size<T>(depth_, columns), depth_, columns);
  }

  Correlation<T> job_;
  Slices slices_;
  Boxes boxes_;
  Patches<T> patches_;
  Index taps_;  // that are in the depth
  Index depth_;
  bool across_;
  bool padded_;
  bool is_direct_ = false;
  const Ending* ending_ = nullptr;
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
                      {kernel.weight, shape.out_channels * patch, patch, sweep.taps.dense_steps(1), 1},
                      kernel.bias,
                      kernel.output,
                      sweep.positions.dense_steps(shape.groups * shape.out_channels),
                      Finisher(context)},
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
  if constexpr (lanes<T> != 1 && !freestanding) {
    if (suits_overlap_add<T>(shape)) return only_packs(context) ? void() : overlap_add(kernel, context);
  }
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
  if (phases.volume() == 1) whole.finisher = Finisher(context);
  for (Index number = 0; number < phases.volume(); ++number) {
    Correlation<T> job = whole;
    Index rest = number;
    for (int i = 3; i > 0; rest /= phases[i--]) select_phase(job, i, shape.axes[i - 1], rest % phases[i]);
    if (job.sweep.taps.volume() == 1) job.filter.even_step = patch;
    if (!Correlator<T>::run(job, context)) return;
  }
}

}}  // namespace weft::detail::kernels::WEFT_ISA
