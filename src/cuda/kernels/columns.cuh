// What the norms share: passes down the columns of a dense [sets, rows, channels], and sums over them.
#pragma once

#include "cuda/kernels/vector.cuh"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

// Rounding can leave a variance just below 0. A NaN stays.
template <class W>
WEFT_DEVICE W inverse_deviation(W variance, W eps) {
  return 1 / ::sqrt((variance < 0 ? 0 : variance) + eps);
}

// A thread keeps one vector of channels, and so its coefficients, for all its rows.
struct Columns {
  Index sets;
  Index rows;
  Index channels;
  Split split;

  Columns(Index set_count, Index row_count, Index channel_count, int lanes)
      : sets(set_count), rows(row_count), channels(channel_count), split(rows, channels / lanes, true, sets) {}

  Grid grid() const { return {sets * split.blocks()}; }
  Index parts() const { return split.parts.value(); }
};

template <int N>
class ColumnThread {
 public:
  WEFT_DEVICE explicit ColumnThread(const Columns& plan) : plan_(plan), set_(blockIdx.x) {
    tile_channel_ = plan.split.tiles.peel(set_) * plan.split.width() * N;
    part_ = plan.split.parts.peel(set_);
  }

  WEFT_DEVICE Index channel() const { return tile_channel_ + (threadIdx.x & (plan_.split.width() - 1)) * N; }
  WEFT_DEVICE bool active() const { return channel() < plan_.channels; }

  // Of its first channel in [sets, channels].
  WEFT_DEVICE Index statistic() const { return set_ * plan_.channels + channel(); }

  // Of its set's first element.
  WEFT_DEVICE Index set_offset() const { return set_ * plan_.rows * plan_.channels; }

  WEFT_DEVICE Index offset(Index row) const { return set_offset() + row * plan_.channels + channel(); }

  // Sweeps the rows of an active thread.
  template <int Ahead, class Read, class Use>
  WEFT_DEVICE void for_rows(Read read_row, Use use) const {
    const Split& split = plan_.split;
    const Index first = part_ * split.part_rows;
    const int row = static_cast<int>(threadIdx.x << split.row_bits) / block_threads;
    sweep<Ahead>(first + row, smaller(first + split.part_rows, plan_.rows), split.height(), read_row, use);
  }

  // Adds up the block's states for each channel, into [sets, channels, parts]. Every thread of the block must call it.
  template <class State>
  WEFT_DEVICE void hand_in(const State (&states)[N], State* partials) const {
    __shared__ State handed[N][block_threads];
    for_lanes<N>([&](int lane) { handed[lane][threadIdx.x] = states[lane]; });
    __syncthreads();
    const int width = plan_.split.width();
    for (int at = static_cast<int>(threadIdx.x); at < width * N; at += block_threads) {
      const int lane = (at << plan_.split.row_bits) / block_threads;
      const int column = at & (width - 1);
      const Index own = tile_channel_ + column * N + lane;
      if (own >= plan_.channels) continue;
      State total = handed[lane][column];
      for (int other = column + width; other < block_threads; other += width) total = total + handed[lane][other];
      partials[(set_ * plan_.channels + own) * plan_.split.parts.value() + part_] = total;
    }
  }

 private:
  const Columns& plan_;
  Index set_;
  Index part_;
  Index tile_channel_;
};

// Output i is the sum of the `count` items from `items + i * output_step` on. Any of its targets may be null.
template <class T>
struct Joining {
  const Sums<Wide<T>>* items;
  Index outputs;
  Index output_step;
  Index count;
  Index item_step;
  Sums<Wide<T>>* totals;
  T* firsts;
  T* seconds;
};

template <class T>
__global__ void __launch_bounds__(most_block_threads) join_items(Joining<T> plan, Team team) {
  const Index output = team.line();
  Sums<Wide<T>> total{};
  sweep(
      team.rank(), output < plan.outputs ? plan.count : 0, team.size(),
      [&](Index at) { return plan.items[output * plan.output_step + at * plan.item_step]; },
      [&](Index, Sums<Wide<T>> item) { total = total + item; });
  total = team.sum(total);
  if (team.rank() != 0 || output >= plan.outputs) return;
  if (plan.totals != nullptr) plan.totals[output] = total;
  if (plan.firsts != nullptr) write_one(plan.firsts + output, total.first);
  if (plan.seconds != nullptr) write_one(plan.seconds + output, total.second);
}

template <class T>
Outcome join_sums(const Joining<T>& plan, Context& context) {
  const Team team = Team::for_lines(plan.outputs, plan.count);
  return launch(context, join_items<T>, team.grid(plan.outputs), plan, team);
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE
