#pragma once

#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/cpu/scratch.hpp"
#include "weft/kernels/sampling.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

template <class T>
void run(const Bernoulli<T>& kernel, Context& context) {
  for (Index i = 0; i < kernel.count; ++i) {
    if (kernel.probabilities[i] >= 0 && kernel.probabilities[i] <= 1) continue;
    context.fault = {ErrorCode::invalid_argument, i, 0};
    return;
  }
  const Team team = team_for(context, Gate::elementwise, kernel.count);
  for_each_range(context, team, Cap::elementwise_elements, kernel.count, 64, [&](Index begin, Index end, int) {
    for (Index i = begin; i < end; ++i) kernel.samples[i] = static_cast<T>(kernel.samples[i] < kernel.probabilities[i]);
  });
}

template <class T>
int fault_of_row(const Multinomial<T>& kernel, const T* weights) {
  bool allowed = true;
  Index positive = 0;
  for (Index i = 0; i < kernel.categories; ++i) {
    allowed = allowed && kernel.allows(weights[i]);
    positive += weights[i] > 0 ? 1 : 0;
  }
  return kernel.fault_of(allowed, positive);
}

template <class T>
void sample_row(const Multinomial<T>& kernel, Index row, const WeightTree<T> tree) {
  const T* weights = kernel.weights + row * tree.count;
  T largest = 0;
  for (Index i = 0; i < tree.count; ++i) largest = larger(largest, weights[i]);
  for (Index i = 0; i < tree.count; ++i) tree.set_leaf(i, weights[i], largest);
  for (Index node = tree.count - 1; node > 0; --node) tree.join(node);
  for (Index at = row * kernel.samples; at < (row + 1) * kernel.samples; ++at) {
    kernel.out[at] = tree.draw(kernel.uniform[at], kernel.replacement);
  }
}

template <class T>
void run(const Multinomial<T>& kernel, Context& context) {
  for (Index row = 0; row < kernel.rows; ++row) {
    const int fault = fault_of_row(kernel, kernel.weights + row * kernel.categories);
    if (fault < 0) continue;
    context.fault = {ErrorCode::invalid_argument, row, fault};
    return;
  }
  Team team = team_for(context, Gate::random, kernel.rows * (kernel.categories + kernel.samples));
  team.workers = static_cast<int>(smaller<Index>(team.workers, kernel.rows));
  const Scratch<T> trees(context, 2 * kernel.categories, team.workers);
  if (!trees) return;
  for_each_range(context, team, Cap::random_elements, kernel.rows, 1, [&](Index begin, Index end, int worker) {
    for (Index row = begin; row < end; ++row) sample_row(kernel, row, {trees.data(worker), kernel.categories});
  });
}

}}  // namespace weft::detail::kernels::WEFT_ISA
