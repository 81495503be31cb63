// Kernels for the losses whose targets are class indices, and a check of probabilities.
#pragma once

#include "weft/kernels/context.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

// Dense rows with a score for each class, and one target for each row.
template <class T>
struct ClassProblem {
  const T* scores;
  const std::int64_t* targets;
  const Wide<T>* weights;  // one for each class, or null
  Index rows;
  Index classes;
  std::int64_t ignored;  // the target of a row that does not count
  Wide<T> smoothing;
  bool logits;  // if not, the scores are already logarithms of probabilities

  // The first row whose target is neither a class nor ignored, or `rows`.
  WEFT_INLINE Index first_bad_row() const {
    Index row = 0;
    while (row < rows && ((targets[row] >= 0 && targets[row] < classes) || targets[row] == ignored)) ++row;
    return row;
  }

  void buffers(BufferVisitor& visit) const {
    visit(scores, rows * classes);
    visit(targets, rows);
    visit(weights, classes);
  }
};

// What the backward kernel reads of the forward one's work: the divisor of the total and, for logits, each row's
// largest score and then the logarithm of each row's sum of exp(score - largest).
WEFT_INLINE constexpr Index class_statistics_size(Index rows, bool logits) { return 1 + (logits ? 2 * rows : 0); }

template <class T>
struct ClassLoss {
  static constexpr const char* name = "class_loss";
  static constexpr bool precompiled = is_real<T>;
  static constexpr bool checks = true;
  ClassProblem<T> problem;
  Wide<T>* statistics;
  Wide<T>* out;
  bool summed;    // into one result; if not, there is one for each row
  bool averaged;  // by the weights of the targets

  constexpr Index operations() const { return 4 * problem.rows * problem.classes; }
  const void* checked_values() const { return problem.targets; }
  bool accepts() const { return problem.first_bad_row() == problem.rows; }

  void buffers(BufferVisitor& visit) const {
    problem.buffers(visit);
    visit(statistics, class_statistics_size(problem.rows, problem.logits));
    visit(out, summed ? 1 : problem.rows);
  }
};

template <class T>
struct ClassLossBackward {
  static constexpr const char* name = "class_loss_backward";
  static constexpr bool precompiled = is_real<T>;
  ClassProblem<T> problem;
  const Wide<T>* statistics;
  const Wide<T>* gradient;
  Index gradient_stride;  // from row to row
  T* out;

  constexpr Index operations() const { return 4 * problem.rows * problem.classes; }

  void buffers(BufferVisitor& visit) const {
    problem.buffers(visit);
    visit(statistics, class_statistics_size(problem.rows, problem.logits));
    visit(gradient, gradient_stride == 0 ? 1 : problem.rows);
    visit(out, problem.rows * problem.classes);
  }
};

// Fails unless every element is from 0 to 1.
template <class T>
struct CheckProbabilities {
  static constexpr const char* name = "check_probabilities";
  static constexpr bool precompiled = is_real<T>;
  static constexpr bool checks = true;
  const T* x;
  Index count;

  constexpr Index operations() const { return count; }

  void buffers(BufferVisitor& visit) const { visit(x, count); }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
