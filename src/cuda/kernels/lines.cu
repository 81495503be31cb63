// Softmax and running sums. A team owns a line, whose later passes come from the cache.
#include "weft/kernels/lines.hpp"

#include "cuda/kernels/exponentials.cuh"
#include "cuda/kernels/lane.cuh"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {
namespace {

// About as many as a GPU runs at once.
constexpr Index threads_to_fill = blocks_to_fill * block_threads;

struct LinePlan {
  Index lines;
  Index size;
  Index vectors;  // in a line
  Index step;     // between them
  Divisor inner;
  Team team;

  LinePlan(kernels::Lines all, int lanes)
      : lines(all.size == 0 ? 0 : all.outer * all.inner),
        size(all.size),
        vectors(all.size / lanes),
        step(all.inner * lanes),
        inner(all.inner),
        team(Team::for_lines(lines, vectors)) {
    // Strided lines are read best with neighboring lines in neighboring threads, so their teams are small.
    const int needed = bits_for(larger(divide_up(threads_to_fill, larger<Index>(lines, 1)), divide_up(size, 256)));
    if (all.inner > 1) team.bits = smaller(team.bits, needed);
  }

  struct Own {
    Index start;
    Index vectors;
  };

  WEFT_DEVICE Own own() const {
    Index outer = team.line();
    if (outer >= lines) return {0, 0};
    const Index within = inner.peel(outer);
    return {outer * size * inner.value() + within, vectors};
  }
};

template <class T, int N>
__global__ void __launch_bounds__(most_block_threads) softmax(kernels::Softmax<T> kernel, LinePlan plan) {
  using W = Wide<T>;
  const LinePlan::Own line = plan.own();
  const T* const x = kernel.x + line.start;
  const Exponentials<W> sum = sum_exponentials<N>(x, line.vectors, plan.step, plan.team);
  const W factor = kernel.logarithm ? ::log(sum.total) : 1 / sum.total;
  sweep(
      plan.team.rank(), line.vectors, plan.team.size(), [&](Index at) { return read<N>(x + at * plan.step); },
      [&](Index at, Vector<T, N> values) {
        write_each<N>(kernel.out + line.start + at * plan.step, [&](int lane) {
          const W below = values[lane] - sum.peak;
          return kernel.logarithm ? below - factor : exponential<T>(below) * factor;
        });
      });
}

template <class T, int N>
__global__ void __launch_bounds__(most_block_threads)
    softmax_backward(kernels::SoftmaxBackward<T> kernel, LinePlan plan) {
  using W = Wide<T>;
  using Pair = Both<Vector<T, N>>;
  const LinePlan::Own line = plan.own();
  const auto pass = [&](auto use) {
    const auto read_pair = [&](Index at) {
      const Index offset = line.start + at * plan.step;
      return Pair{read<N>(kernel.gradient + offset), read<N>(kernel.result + offset)};
    };
    sweep<2>(plan.team.rank(), line.vectors, plan.team.size(), read_pair, use);
  };
  W total = 0;
  pass([&](Index, Pair pair) {
    W sum = 0;
    for_lanes<N>([&](int lane) { sum = ::fma(pair.first[lane], kernel.logarithm ? W{1} : pair.second[lane], sum); });
    total += sum;
  });
  total = plan.team.sum(total);
  pass([&](Index at, Pair pair) {
    write_each<N>(kernel.out + line.start + at * plan.step, [&](int lane) {
      const W g = pair.first[lane];
      const W y = pair.second[lane];
      return kernel.logarithm ? g - exponential<T>(y) * total : y * (g - total);
    });
  });
}

// As on the CPU, floats are summed in double.
template <class T>
using Running = std::conditional_t<is_real<T>, double, Summed<T>>;

// A team, of a warp at most, owns one stretch of a line. Stretches are numbered as [outer, stretches, inner].
struct ScanPlan {
  Index count;
  Index length;
  Divisor stretches;
  Divisor inner;
  Team team;
};

// With no `out`, it writes each stretch's total. With one, it starts from the running sum of those, if there are any.
template <class T>
__global__ void __launch_bounds__(block_threads)
    scan(kernels::CumulativeSum<T> kernel, Running<T>* totals, ScanPlan plan) {
  using Total = Running<T>;
  const Index number = plan.team.line();
  Index outer = number;
  const Index within = plan.inner.peel(outer);
  const Index first = plan.stretches.peel(outer) * plan.length;
  const Index size = kernel.lines.size;
  const Index end = number < plan.count ? smaller(first + plan.length, size) : 0;
  const int rank = plan.team.rank();
  const int members = plan.team.size();
  Lane<Total> carried = kernel.out != nullptr && first > 0 && end > 0 ? totals[number - kernel.lines.inner] : 0;
  for (Index at = first + rank; at < first + rank + plan.length; at += members) {
    const Index offset = (outer * size + (kernel.reversed ? size - 1 - at : at)) * kernel.lines.inner + within;
    Lane<Total> sum = at < end ? static_cast<Total>(kernel.x[offset]) : 0;
    for (int distance = 1; distance < members; distance *= 2) {
      const Total before = __shfl_up_sync(whole_warp, sum.raw, distance, members);
      if (rank >= distance) sum += before;
    }
    sum += carried;
    if (at < end && kernel.out != nullptr) kernel.out[offset] = static_cast<Summed<T>>(sum.raw);
    carried = members > 1 ? __shfl_sync(whole_warp, sum.raw, members - 1, members) : sum.raw;
  }
  if (kernel.out == nullptr && rank == 0 && end > 0) totals[number] = carried.raw;
}

}  // namespace

template <class T>
Outcome run(const kernels::Softmax<T>& kernel, Context& context) {
  const int lanes = kernel.lines.inner == 1 ? lanes_for<T>(kernel.lines.size, kernel.x, kernel.out) : 1;
  const LinePlan plan(kernel.lines, lanes);
  return launch(context, lanes > 1 ? softmax<T, widest<T>> : softmax<T, 1>, plan.team.grid(plan.lines), kernel, plan);
}

template <class T>
Outcome run(const kernels::SoftmaxBackward<T>& kernel, Context& context) {
  const int lanes =
      kernel.lines.inner == 1 ? lanes_for<T>(kernel.lines.size, kernel.gradient, kernel.result, kernel.out) : 1;
  const LinePlan plan(kernel.lines, lanes);
  return launch(context, lanes > 1 ? softmax_backward<T, widest<T>> : softmax_backward<T, 1>,
                plan.team.grid(plan.lines), kernel, plan);
}

// CUB's scans take one line, and their order of addition changes from run to run.
template <class T>
Outcome run(const kernels::CumulativeSum<T>& kernel, Context& context) {
  using Total = Running<T>;
  const kernels::Lines all = kernel.lines;
  const Index lines = all.outer * all.inner;
  if (lines == 0 || all.size == 0) return {};
  const Team team{all.inner == 1 ? smaller(bits_for(all.size), bits_for(warp_threads)) : 0};
  const Index whole = round_up(all.size, team.size());
  const Index length = lines * team.size() >= threads_to_fill ? whole : smaller<Index>(whole, 32 * team.size());
  const Index stretches = divide_up(all.size, length);
  const ScanPlan plan{lines * stretches, length, stretches, all.inner, team};
  const Scratch scratch(context, stretches > 1 ? plan.count * sizeof(Total) : 0);
  if (!scratch) return scratch.failure();
  Total* const totals = scratch.as<Total>();
  if (stretches > 1) {
    WEFT_TRY(launch(context, scan<T>, team.grid(plan.count), {kernel.x, nullptr, all, kernel.reversed}, totals, plan));
    WEFT_TRY(run(kernels::CumulativeSum<Total>{totals, totals, {all.outer, stretches, all.inner}, false}, context));
  }
  return launch(context, scan<T>, team.grid(plan.count), kernel, totals, plan);
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE

#include "cuda/entry.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

WEFT_COMPILE_CUDA_FLOATING(kernels::Softmax)
WEFT_COMPILE_CUDA_FLOATING(kernels::SoftmaxBackward)
WEFT_COMPILE_CUDA_REAL(kernels::CumulativeSum)
WEFT_COMPILE_CUDA_INTEGERS(kernels::CumulativeSum)

}}  // namespace weft::detail::gpu::WEFT_RELEASE
