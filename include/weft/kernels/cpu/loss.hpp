// Cross-entropy on class indices. One task owns each row, and the caller's thread sums the rows' losses.
#pragma once

#include "weft/kernels/cpu/lines.hpp"
#include "weft/kernels/cpu/scratch.hpp"
#include "weft/kernels/loss.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// The sum of `term(at, count)` over [0, size).
template <class T, class Term>
WEFT_INLINE T sum_of_terms(Index size, Term term) {
  const auto add = [](auto a, auto b) { return a + b; };
  return OneLine<T>{0, size}.fold(0, add, term)[0];
}

template <class T>
T sum_of_run(const T* x, Index size) {
  return sum_of_terms<T>(size, [&](Index at, auto count) { return load(x + at, count); });
}

// False if a target is neither a class nor ignored.
template <class T>
bool check_targets(const ClassProblem<T>& problem, Context& context) {
  const Index row = problem.first_bad_row();
  if (row < problem.rows) report_bad_index(context, problem.targets[row], problem.classes);
  return row == problem.rows;
}

template <class T, class Count>
WEFT_INLINE Pack<T> class_weights(const ClassProblem<T>& problem, Index at, Count count) {
  return problem.weights != nullptr ? load(problem.weights + at, count) : Pack<T>(1);
}

template <class T, class Body>
void for_each_range_of_rows(const ClassProblem<T>& problem, Context& context, const Body& body) {
  const Team team = team_for(context, Gate::softmax, problem.rows * problem.classes);
  for_each_range(context, team, Cap::softmax_rows, problem.rows, 1, body);
}

template <class T>
void normalize_logits(const T* scores, Index rows, Index classes, T* peaks, T* shifts) {
  // Each stage has a loop of its own, so that short rows overlap in the processor, on a block that stays in cache.
  const Index block = larger<Index>(4096 / larger<Index>(classes, 1), 1);
  const auto most = [](auto a, auto b) { return at_least(a, b); };
  for (Index first = 0; first < rows; first += block) {
    const Index end = smaller(rows, first + block);
    for (Index row = first; row < end; ++row) {
      const auto score = [&](Index at, auto count) { return load(scores + at, count); };
      peaks[row] = OneLine<T>{row * classes, classes}.fold(-infinity<T>, most, score)[0];
    }
    for (Index row = first; row < end; ++row) {
      const T* x = scores + row * classes;
      const Pack<T> peak = peaks[row];
      shifts[row] =
          sum_of_terms<T>(classes, [&](Index at, auto count) { return exp_flushed(load(x + at, count) - peak); });
    }
  }
  for_each_vector<T>(rows, [&](Index at, auto count) { store(shifts + at, log(load(shifts + at, count)), count); });
}

template <class T>
void run(const ClassLoss<T>& kernel, Context& context) {
  const ClassProblem<T> problem = kernel.problem;
  if (!check_targets(problem, context)) return;
  const Scratch<T> scratch(context, problem.rows, 2);
  if (!scratch) return;
  T* losses = kernel.summed ? scratch.data(0) : kernel.out;
  T* shares = scratch.data(1);
  T* peaks = kernel.statistics + 1;
  T* shifts = problem.logits ? peaks + problem.rows : nullptr;
  const Index classes = problem.classes;
  for_each_range_of_rows(problem, context, [&](Index begin, Index end, int) {
    if (problem.logits) {
      normalize_logits(problem.scores + begin * classes, end - begin, classes, peaks + begin, shifts + begin);
    }
    for (Index row = begin; row < end; ++row) {
      const std::int64_t target = problem.targets[row];
      losses[row] = shares[row] = 0;
      if (target == problem.ignored) continue;
      const T* x = problem.scores + row * classes;
      const T peak = problem.logits ? peaks[row] : 0;
      const T shift = problem.logits ? shifts[row] : 0;
      shares[row] = problem.weights != nullptr ? problem.weights[target] : 1;
      losses[row] = shares[row] * (shift - (x[target] - peak));
      if (problem.smoothing == 0) continue;
      const Pack<T, 1> all = sum_of_terms<T>(classes, [&](Index at, auto count) {
        return class_weights(problem, at, count) * (shift - (load(x + at, count) - peak));
      });
      losses[row] = fma(all, problem.smoothing / static_cast<T>(classes), (1 - problem.smoothing) * losses[row])[0];
    }
  });
  kernel.statistics[0] = kernel.averaged ? sum_of_run(shares, problem.rows) : 1;
  if (kernel.summed) *kernel.out = sum_of_run(losses, problem.rows) / kernel.statistics[0];
}

template <class T>
void run(const ClassLossBackward<T>& kernel, Context& context) {
  using Number = Pack<T, 1>;
  const ClassProblem<T> problem = kernel.problem;
  if (!check_targets(problem, context)) return;
  const Index classes = problem.classes;
  const T floor_share = problem.smoothing / static_cast<T>(larger<Index>(classes, 1));
  const T all_weights = problem.weights != nullptr ? sum_of_run(problem.weights, classes) : static_cast<T>(classes);
  for_each_range_of_rows(problem, context, [&](Index begin, Index end, int) {
    for (Index row = begin; row < end; ++row) {
      const std::int64_t target = problem.targets[row];
      T* out = kernel.out + row * classes;
      if (target == problem.ignored) {
        for (Index at = 0; at < classes; ++at) out[at] = 0;
        continue;
      }
      const Number g = kernel.gradient[row * kernel.gradient_stride] / kernel.statistics[0];
      const Number own = g * (1 - problem.smoothing) * (problem.weights != nullptr ? problem.weights[target] : 1);
      const Number each = g * floor_share;
      const auto smoothed = [&](Index at, auto count) { return each[0] * class_weights(problem, at, count); };
      if (problem.logits) {
        const T* x = problem.scores + row * classes;
        const Pack<T> peak = kernel.statistics[1 + row];
        const Pack<T> shift = kernel.statistics[1 + problem.rows + row];
        const Number scale = own + each * all_weights;
        // A smaller probability would give a subnormal gradient, which slows every product that it enters.
        constexpr T least_normal = std::numeric_limits<T>::min();
        const Pack<T> least = (2 * least_normal / at_most(abs(scale), 1))[0];
        for_each_vector<T>(classes, [&](Index at, auto count) {
          const Pack<T> probability = exp_flushed(load(x + at, count) - peak - shift);
          store(out + at, where(probability < least, 0, probability) * scale[0] - smoothed(at, count), count);
        });
      } else {
        for_each_vector<T>(classes, [&](Index at, auto count) { store(out + at, 0 - smoothed(at, count), count); });
      }
      out[target] -= own[0];
    }
  });
}

template <class T>
void run(const CheckProbabilities<T>& kernel, Context& context) {
  const T outside = sum_of_terms<T>(kernel.count, [&](Index at, auto count) {
    const Pack<T> x = load(kernel.x + at, count);
    return where((x >= 0) & (x <= 1), Pack<T>(0), Pack<T>(1));
  });
  if (outside != 0) context.fault = {ErrorCode::invalid_argument, 0, 0};
}

}}  // namespace weft::detail::kernels::WEFT_ISA
