// Cross-entropy on class indices. A team owns a row, and each pass reads the scores once.
#include "weft/kernels/loss.hpp"

#include "cuda/kernels/exponentials.cuh"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {
namespace {

// The class of a team's row, or -1 if the row does not count.
template <class T>
WEFT_DEVICE Index target_of(const kernels::ClassProblem<T>& problem, Index row, const FaultSink& faults) {
  if (row >= problem.rows) return -1;
  const std::int64_t target = problem.targets[row];
  if (target == problem.ignored) return -1;
  if (target >= 0 && target < problem.classes) return target;
  report(faults, ErrorCode::out_of_range, target, problem.classes);
  return -1;
}

template <class T>
WEFT_DEVICE Wide<T> weight_of(const kernels::ClassProblem<T>& problem, Index at) {
  return problem.weights != nullptr ? problem.weights[at] : 1;
}

// `sums` are of the losses, and of the targets' weights.
template <class T>
WEFT_DEVICE void finish_loss(const kernels::ClassLoss<T>& kernel, Sums<Wide<T>> sums) {
  const Wide<T> divisor = kernel.statistics[0] = kernel.averaged ? sums.second : 1;
  if (kernel.summed) *kernel.out = sums.first / divisor;
}

// Each block leaves its sums in `partials`. A lone block needs none, and finishes the loss.
template <class T, int N>
__global__ void __launch_bounds__(most_block_threads)
    class_loss(kernels::ClassLoss<T> kernel, Sums<Wide<T>>* partials, Team team, FaultSink faults) {
  using W = Wide<T>;
  const kernels::ClassProblem<T>& problem = kernel.problem;
  const Index row = team.line();
  const bool leads = team.rank() == 0 && row < problem.rows;
  const Index vectors = row < problem.rows ? problem.classes / N : 0;
  const T* const x = problem.scores + row * problem.classes;
  const Index target = target_of(problem, row, faults);

  W peak = 0;
  W shift = 0;
  if (problem.logits) {
    const Exponentials<W> sum = sum_exponentials<N>(x, vectors, N, team);
    peak = sum.peak;
    shift = ::log(sum.total);
    if (leads) {
      kernel.statistics[1 + row] = peak;
      kernel.statistics[1 + problem.rows + row] = shift;
    }
  }
  W all = 0;
  if (problem.smoothing != 0) {
    sweep(
        team.rank(), vectors, team.size(), [&](Index at) { return read<N>(x + at * N); },
        [&](Index at, Vector<T, N> scores) {
          for_lanes<N>([&](int lane) { all += weight_of(problem, at * N + lane) * (shift - (scores[lane] - peak)); });
        });
    all = team.sum(all);
  }

  Sums<W> sums{};
  if (leads && target >= 0) {
    sums.second = weight_of(problem, target);
    sums.first = sums.second * (shift - (read_one(x + target) - peak));
    if (problem.smoothing != 0) {
      sums.first =
          ::fma(all, problem.smoothing / static_cast<W>(problem.classes), (1 - problem.smoothing) * sums.first);
    }
  }
  if (leads && !kernel.summed) kernel.out[row] = sums.first;
  sums = Team{__ffs(static_cast<int>(blockDim.x)) - 1}.sum(sums);
  if (threadIdx.x != 0) return;
  if (partials == nullptr) return finish_loss(kernel, sums);
  partials[blockIdx.x] = sums;
}

template <class T>
__global__ void __launch_bounds__(most_block_threads)
    join_losses(kernels::ClassLoss<T> kernel, const Sums<Wide<T>>* partials, Index count, Team team) {
  Sums<Wide<T>> sums{};
  sweep(
      team.rank(), count, team.size(), [&](Index at) { return partials[at]; },
      [&](Index, Sums<Wide<T>> part) { sums = sums + part; });
  sums = team.sum(sums);
  if (threadIdx.x == 0) finish_loss(kernel, sums);
}

template <class T, int N>
__global__ void __launch_bounds__(most_block_threads)
    class_loss_backward(kernels::ClassLossBackward<T> kernel, Team team, FaultSink faults) {
  using W = Wide<T>;
  const kernels::ClassProblem<T>& problem = kernel.problem;
  const bool weighs_all = problem.smoothing != 0 && problem.weights != nullptr;
  W all_weights = static_cast<W>(problem.classes);
  if (weighs_all) {
    all_weights = 0;
    for (Index at = team.rank(); at < problem.classes; at += team.size()) all_weights += problem.weights[at];
    all_weights = team.sum(all_weights);
  }
  const Index row = team.line();
  if (row >= problem.rows) return;
  const Index vectors = problem.classes / N;
  const Index target = target_of(problem, row, faults);
  T* const out = kernel.out + row * problem.classes;
  if (target < 0) {
    for (Index at = team.rank(); at < vectors; at += team.size()) write_each<N>(out + at * N, [](int) { return W{0}; });
    return;
  }

  const W g = kernel.gradient[row * kernel.gradient_stride] / kernel.statistics[0];
  const W own = g * (1 - problem.smoothing) * weight_of(problem, target);
  const W each = g * (problem.smoothing / static_cast<W>(problem.classes));
  const W scale = own + each * all_weights;
  const W peak = problem.logits ? kernel.statistics[1 + row] : 0;
  const W shift = problem.logits ? kernel.statistics[1 + problem.rows + row] : 0;
  sweep(
      team.rank(), vectors, team.size(),
      [&](Index at) {
        return problem.logits ? read<N>(problem.scores + row * problem.classes + at * N) : Vector<T, N>{};
      },
      [&](Index at, Vector<T, N> scores) {
        W slopes[N] = {};
        if (problem.logits)
          for_lanes<N>([&](int lane) { slopes[lane] = exponential<T>(scores[lane] - peak - shift) * scale; });
        if (problem.smoothing != 0)
          for_lanes<N>([&](int lane) { slopes[lane] -= each * weight_of(problem, at * N + lane); });
        if (at == target / N) for_lanes<N>([&](int lane) { slopes[lane] -= lane == target % N ? own : 0; });
        write_each<N>(out + at * N, [&](int lane) { return slopes[lane]; });
      });
}

template <class T>
__global__ void __launch_bounds__(block_threads)
    check_probabilities(kernels::CheckProbabilities<T> kernel, FaultSink faults) {
  const Index at = thread_number();
  if (at < kernel.count && !(kernel.x[at] >= 0 && kernel.x[at] <= 1)) report(faults, ErrorCode::invalid_argument, 0, 0);
}

}  // namespace

template <class T>
Outcome run(const kernels::ClassLoss<T>& kernel, Context& context) {
  using Partial = Sums<Wide<T>>;
  const kernels::ClassProblem<T>& problem = kernel.problem;
  const int lanes = lanes_for<T>(problem.classes, problem.scores);
  const Team team = Team::for_lines(problem.rows, problem.classes / lanes);
  Grid grid = team.grid(larger<Index>(problem.rows, 1));
  if (problem.rows * team.size() <= most_block_threads) {
    grid = {1, larger(1 << bits_for(problem.rows * team.size()), block_threads)};
  }
  const Scratch partials(context, grid.blocks > 1 ? grid.blocks * sizeof(Partial) : 0);
  if (!partials) return partials.failure();
  WEFT_TRY(launch(context, lanes > 1 ? class_loss<T, widest<T>> : class_loss<T, 1>, grid, kernel,
                  partials.as<Partial>(), team, context.faults));
  if (grid.blocks == 1) return {};
  const Team joiners = Team::for_lines(1, grid.blocks);
  return launch(context, join_losses<T>, joiners.grid(1), kernel, partials.as<Partial>(), grid.blocks, joiners);
}

template <class T>
Outcome run(const kernels::ClassLossBackward<T>& kernel, Context& context) {
  const kernels::ClassProblem<T>& problem = kernel.problem;
  const int lanes = lanes_for<T>(problem.classes, problem.scores, kernel.out);
  const Team team = Team::for_lines(problem.rows, problem.classes / lanes);
  return launch(context, lanes > 1 ? class_loss_backward<T, widest<T>> : class_loss_backward<T, 1>,
                team.grid(problem.rows), kernel, team, context.faults);
}

template <class T>
Outcome run(const kernels::CheckProbabilities<T>& kernel, Context& context) {
  return launch(context, check_probabilities<T>, thread_each(kernel.count), kernel, context.faults);
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE

#include "cuda/entry.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

WEFT_COMPILE_CUDA_FLOATING(kernels::ClassLoss)
WEFT_COMPILE_CUDA_FLOATING(kernels::ClassLossBackward)
WEFT_COMPILE_CUDA_REAL(kernels::CheckProbabilities)

}}  // namespace weft::detail::gpu::WEFT_RELEASE
