// Batch, instance and group norm. As on the CPU, forward and backward each take three steps: sums over parts of the
// rows, a small step that joins them, and a pass that applies the result.
#include "cuda/kernels/columns.cuh"
#include "weft/kernels/normalization.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {
namespace {

// The mean is measured from the group's first element, so that a large one costs no digits when parts are joined.
template <class W>
struct Moments {
  W count;
  W mean;
  W squares;  // of the deviations from the mean

  // Chan, Golub and LeVeque's rule.
  WEFT_DEVICE Moments operator+(Moments other) const {
    const W total = count + other.count;
    const W share = other.count > 0 ? other.count / total : 0;
    const W gap = other.mean - mean;
    return {total, ::fma(gap, share, mean), ::fma(gap * share, gap * count, squares + other.squares)};
  }
};

template <class T, int N>
__global__ void __launch_bounds__(block_threads)
    measure(kernels::ChannelNorm<T> kernel, const __grid_constant__ Columns plan, Divisor group,
            Moments<Wide<T>>* partials) {
  using W = Wide<T>;
  if (thread_number() == 0 && kernel.batches != nullptr) ++*kernel.batches;
  const ColumnThread<N> thread(plan);
  Moments<W> moments[N] = {};
  if (thread.active()) {
    // A thread has at most 64 rows, so the squares about its first cancel little.
    Vector<T, N> pivots{};
    Sums<W> sums[N] = {};
    W count = 0;
    thread.template for_rows<4>([&](Index row) { return read<N>(kernel.input + thread.offset(row)); },
                                [&](Index, Vector<T, N> x) {
                                  if (count == 0) pivots = x;
                                  count += 1;
                                  for_lanes<N>([&](int lane) {
                                    const W deviation = x[lane] - pivots[lane];
                                    sums[lane] = {sums[lane].first + deviation,
                                                  ::fma(deviation, deviation, sums[lane].second)};
                                  });
                                });
    const W share = 1 / count;
    for_lanes<N>([&](int lane) {
      if (count == 0) return;
      const Index leader = group.quotient(thread.channel() + lane) * group.value();
      const W origin = read_one(kernel.input + thread.set_offset() + leader);
      const W gap = sums[lane].first * share;
      moments[lane] = {count, pivots[lane] - origin + gap, ::fma(-gap, sums[lane].first, sums[lane].second)};
    });
  }
  thread.hand_in(moments, partials);
}

// The sums are over the sets, of a channel's means and of its biased variances.
template <class T>
WEFT_DEVICE void move_running(const kernels::ChannelNorm<T>& kernel, Index channel, Sums<Wide<T>> sums) {
  using W = Wide<T>;
  const kernels::NormChannels& shape = kernel.shape;
  if (kernel.running_mean == nullptr && kernel.running_variance == nullptr) return;
  const W rate = kernel.momentum == W{kernel.cumulative} ? 1 / static_cast<W>(*kernel.batches) : kernel.momentum;
  const auto move = [&](W* running, W sum) {
    if (running != nullptr)
      running[channel] = ::fma(sum / static_cast<W>(shape.sets), rate, running[channel] * (1 - rate));
  };
  move(kernel.running_mean, sums.first);
  move(kernel.running_variance, sums.second * (static_cast<W>(shape.rows) / static_cast<W>(shape.rows - 1)));
}

// A team owns a group of one set. It moves the running statistics itself unless `of_sets` is to get its part.
template <class T>
__global__ void __launch_bounds__(most_block_threads)
    join_moments(kernels::ChannelNorm<T> kernel, const Moments<Wide<T>>* partials, Index parts, Sums<Wide<T>>* of_sets,
                 Team team) {
  using W = Wide<T>;
  const kernels::NormChannels& shape = kernel.shape;
  const Index count = shape.sets * shape.channels;
  const Index first = team.line() * shape.group;
  Moments<W> total{};
  sweep(
      team.rank(), first < count ? shape.group * parts : 0, team.size(),
      [&](Index at) { return partials[first * parts + at]; }, [&](Index, Moments<W> part) { total = total + part; });
  total = team.sum(total);
  if (team.rank() != 0 || first >= count) return;
  const Index channel = first % shape.channels;
  const W mean = read_one(kernel.input + (first - channel) * shape.rows + channel) + total.mean;
  const W variance = total.squares / total.count;
  const W scale = inverse_deviation<W>(variance, kernel.eps);
  for (Index i = 0; i < shape.group; ++i) {
    kernel.statistics[first + i] = mean;
    kernel.statistics[count + first + i] = scale;
    if (of_sets != nullptr) {
      of_sets[first + i] = {mean, variance};
    } else {
      move_running(kernel, channel + i, {mean, variance});
    }
  }
}

template <class T>
__global__ void __launch_bounds__(block_threads)
    move_running_over_sets(kernels::ChannelNorm<T> kernel, const Sums<Wide<T>>* of_sets) {
  const Index channel = thread_number();
  if (channel >= kernel.shape.channels) return;
  Sums<Wide<T>> sums{};
  for (Index set = 0; set < kernel.shape.sets; ++set) sums = sums + of_sets[set * kernel.shape.channels + channel];
  move_running(kernel, channel, sums);
}

template <class T>
__global__ void __launch_bounds__(block_threads) recall_running(kernels::ChannelNorm<T> kernel) {
  const Index count = kernel.shape.sets * kernel.shape.channels;
  const Index at = thread_number();
  if (at >= count) return;
  const Index channel = at % kernel.shape.channels;
  kernel.statistics[at] = kernel.running_mean[channel];
  kernel.statistics[count + at] = inverse_deviation<Wide<T>>(kernel.running_variance[channel], kernel.eps);
}

__global__ void count_batch(std::int64_t* batches) { ++*batches; }

// output = (input - mean) * scale * weight + bias. Folding the mean into the bias would cancel.
template <class T, int N>
__global__ void __launch_bounds__(block_threads)
    rescale(const T* input, const Wide<T>* means, const Wide<T>* scales, const T* weight, const T* bias, T* output,
            const __grid_constant__ Columns plan) {
  const ColumnThread<N> thread(plan);
  if (!thread.active()) return;
  const auto mean = read_or<N>(means, thread.statistic(), 0);
  const auto shift = read_or<N>(bias, thread.channel(), 0);
  const auto weights = read_or<N>(weight, thread.channel(), 1);
  auto scale = read<N>(scales + thread.statistic());
  for_lanes<N>([&](int lane) { scale.words[lane] *= weights[lane]; });
  thread.template for_rows<4>([&](Index row) { return read<N>(input + thread.offset(row)); },
                              [&](Index row, Vector<T, N> x) {
                                write_each<N>(output + thread.offset(row), [&](int lane) {
                                  return ::fma(x[lane] - mean[lane], scale[lane], shift[lane]);
                                });
                              });
}

template <class T, int N, class Use>
WEFT_DEVICE void for_gradient_and_input(const kernels::ChannelNormBackward<T>& kernel, const ColumnThread<N>& thread,
                                        Use use) {
  thread.template for_rows<2>(
      [&](Index row) {
        return Both<Vector<T, N>>{read<N>(kernel.gradient + thread.offset(row)),
                                  read<N>(kernel.input + thread.offset(row))};
      },
      [&](Index row, Both<Vector<T, N>> pair) { use(row, pair.first, pair.second); });
}

// The sums of g * normalized x, and of g.
template <class T, int N>
__global__ void __launch_bounds__(block_threads)
    sum_gradients(kernels::ChannelNormBackward<T> kernel, const __grid_constant__ Columns plan,
                  Sums<Wide<T>>* partials) {
  const ColumnThread<N> thread(plan);
  Sums<Wide<T>> sums[N] = {};
  if (thread.active() && plan.rows > 0) {
    const auto mean = read<N>(kernel.statistics + thread.statistic());
    for_gradient_and_input(kernel, thread, [&](Index, Vector<T, N> g, Vector<T, N> x) {
      for_lanes<N>([&](int lane) {
        sums[lane] = {::fma(g[lane], x[lane] - mean[lane], sums[lane].first), sums[lane].second + g[lane]};
      });
    });
    const auto scale = read<N>(kernel.statistics + plan.sets * plan.channels + thread.statistic());
    for_lanes<N>([&](int lane) { sums[lane].first *= scale[lane]; });
  }
  thread.hand_in(sums, partials);
}

// Gives each channel of a group the sum of their totals, weighted.
template <class T>
__global__ void __launch_bounds__(most_block_threads)
    weigh_groups(kernels::ChannelNormBackward<T> kernel, Sums<Wide<T>>* totals, Team team) {
  const kernels::NormChannels& shape = kernel.shape;
  const Index first = team.line() * shape.group;
  const Index members = first < shape.sets * shape.channels ? shape.group : 0;
  Sums<Wide<T>> sums{};
  for (Index i = team.rank(); i < members; i += team.size()) {
    const Wide<T> weight = read_or<1>(kernel.weight, first % shape.channels + i, 1)[0];
    sums = sums + Sums<Wide<T>>{totals[first + i].first * weight, totals[first + i].second * weight};
  }
  sums = team.sum(sums);
  for (Index i = team.rank(); i < members; i += team.size()) totals[first + i] = sums;
}

// The input's gradient is g * weight * scale + (x - mean) * slope + shift.
template <class T, int N>
__global__ void __launch_bounds__(block_threads, resident_blocks)
    differentiate(kernels::ChannelNormBackward<T> kernel, const __grid_constant__ Columns plan,
                  const Sums<Wide<T>>* totals) {
  using W = Wide<T>;
  const ColumnThread<N> thread(plan);
  if (!thread.active()) return;
  const auto mean = read<N>(kernel.statistics + thread.statistic());
  const auto scale = read<N>(kernel.statistics + plan.sets * plan.channels + thread.statistic());
  const auto weight = read_or<N>(kernel.weight, thread.channel(), 1);
  const W share = -1 / static_cast<W>(plan.rows * kernel.shape.group);
  W direct[N];
  W slope[N];
  W shift[N];
  for_lanes<N>([&](int lane) {
    const Sums<W> total = totals[thread.statistic() + lane];
    direct[lane] = scale[lane] * weight[lane];
    const W factor = share * (kernel.shape.group == 1 ? direct[lane] : scale[lane]);
    slope[lane] = total.first * factor * scale[lane];
    shift[lane] = total.second * factor;
  });
  for_gradient_and_input(kernel, thread, [&](Index row, Vector<T, N> g, Vector<T, N> x) {
    write_each<N>(kernel.input_gradient + thread.offset(row), [&](int lane) {
      return ::fma(g[lane], direct[lane], ::fma(x[lane] - mean[lane], slope[lane], shift[lane]));
    });
  });
}

template <class T>
Outcome find_statistics(const kernels::ChannelNorm<T>& kernel, const Columns& plan, int lanes, Context& context) {
  using W = Wide<T>;
  const kernels::NormChannels& shape = kernel.shape;
  const Index count = shape.sets * shape.channels;
  const bool averages = shape.sets > 1 && (kernel.running_mean != nullptr || kernel.running_variance != nullptr);
  const Scratch partials(context, count * plan.parts() * sizeof(Moments<W>));
  if (!partials) return partials.failure();
  const Scratch of_sets(context, averages ? count * sizeof(Sums<W>) : 0);
  if (!of_sets) return of_sets.failure();
  WEFT_TRY(launch(context, lanes > 1 ? measure<T, widest<T>> : measure<T, 1>, plan.grid(), kernel, plan, shape.group,
                  partials.as<Moments<W>>()));
  const Team team = Team::for_lines(count / shape.group, shape.group * plan.parts());
  WEFT_TRY(launch(context, join_moments<T>, team.grid(count / shape.group), kernel, partials.as<Moments<W>>(),
                  plan.parts(), of_sets.as<Sums<W>>(), team));
  if (!averages) return {};
  return launch(context, move_running_over_sets<T>, thread_each(shape.channels), kernel, of_sets.as<Sums<W>>());
}

}  // namespace

template <class T>
Outcome run(const kernels::ChannelNorm<T>& kernel, Context& context) {
  const kernels::NormChannels& shape = kernel.shape;
  const Index count = shape.sets * shape.channels;
  if (count == 0 || shape.rows == 0) {
    return shape.measured && kernel.batches != nullptr ? launch(context, count_batch, {1, 1}, kernel.batches)
                                                       : Outcome{};
  }
  const int lanes =
      lanes_for<T>(shape.channels, kernel.input, kernel.weight, kernel.bias, kernel.output, kernel.statistics);
  const Columns plan(shape.sets, shape.rows, shape.channels, lanes);
  WEFT_TRY(shape.measured ? find_statistics(kernel, plan, lanes, context)
                          : launch(context, recall_running<T>, thread_each(count), kernel));
  return launch(context, lanes > 1 ? rescale<T, widest<T>> : rescale<T, 1>, plan.grid(), kernel.input,
                kernel.statistics, kernel.statistics + count, kernel.weight, kernel.bias, kernel.output, plan);
}

template <class T>
Outcome run(const kernels::ChannelNormBackward<T>& kernel, Context& context) {
  using Total = Sums<Wide<T>>;
  const kernels::NormChannels& shape = kernel.shape;
  const Index count = shape.sets * shape.channels;
  const int lanes = lanes_for<T>(shape.channels, kernel.gradient, kernel.input, kernel.weight, kernel.input_gradient,
                                 kernel.statistics);
  const Columns plan(shape.sets, shape.rows, shape.channels, lanes);
  const bool affine = kernel.weight_gradient != nullptr || kernel.bias_gradient != nullptr;
  const Scratch scratch(context, shape.measured || affine ? count * (1 + plan.parts()) * sizeof(Total) : 0);
  if (!scratch) return scratch.failure();
  Total* const totals = scratch.as<Total>();

  if (shape.measured || affine) {
    Total* const partials = totals + count;
    const bool one_set = shape.sets == 1;
    WEFT_TRY(launch(context, lanes > 1 ? sum_gradients<T, widest<T>> : sum_gradients<T, 1>, plan.grid(), kernel, plan,
                    partials));
    WEFT_TRY(join_sums<T>({partials, count, plan.parts(), plan.parts(), 1, totals,
                           one_set ? kernel.weight_gradient : nullptr, one_set ? kernel.bias_gradient : nullptr},
                          context));
    if (affine && !one_set) {
      WEFT_TRY(join_sums<T>({totals, shape.channels, 1, shape.sets, shape.channels, nullptr, kernel.weight_gradient,
                             kernel.bias_gradient},
                            context));
    }
  }
  if (kernel.input_gradient == nullptr || count == 0 || shape.rows == 0) return {};
  if (!shape.measured) {
    return launch(context, lanes > 1 ? rescale<T, widest<T>> : rescale<T, 1>, plan.grid(), kernel.gradient, nullptr,
                  kernel.statistics + count, kernel.weight, nullptr, kernel.input_gradient, plan);
  }
  if (shape.group > 1) {
    const Team team = Team::for_lines(count / shape.group, shape.group);
    WEFT_TRY(launch(context, weigh_groups<T>, team.grid(count / shape.group), kernel, totals, team));
  }
  return launch(context, lanes > 1 ? differentiate<T, widest<T>> : differentiate<T, 1>, plan.grid(), kernel, plan,
                totals);
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE

#include "cuda/entry.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

WEFT_COMPILE_CUDA_FLOATING(kernels::ChannelNorm)
WEFT_COMPILE_CUDA_FLOATING(kernels::ChannelNormBackward)

}}  // namespace weft::detail::gpu::WEFT_RELEASE
