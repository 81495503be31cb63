#pragma once

#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/cpu/scratch.hpp"
#include "weft/kernels/sampling.hpp"

namespace weft::detail::kernels::inline WEFT_ISA {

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

// Which of the kernel's `faults` a row has, or -1.
template <class T>
int fault_of_row(const Multinomial<T>& kernel, const T* weights) {
  Index positive = 0;
  for (Index i = 0; i < kernel.categories; ++i) {
    if (!(weights[i] >= 0 && weights[i] <= highest<T>)) return 0;
    positive += weights[i] > 0 ? 1 : 0;
  }
  if (positive == 0) return 1;
  return !kernel.replacement && positive < kernel.samples ? 2 : -1;
}

// In `tree`, node i is the sum of nodes 2i and 2i + 1, and the weights are the leaves. A draw or a removal takes
// log n steps, and unlike a running sum it loses no small weight that follows large ones.
template <class T>
void sample_row(const Multinomial<T>& kernel, Index row, T* tree) {
  const Index count = kernel.categories;
  const T* weights = kernel.weights + row * count;
  T largest = 0;
  for (Index i = 0; i < count; ++i) largest = larger(largest, weights[i]);
  constexpr T least = std::numeric_limits<T>::min();  // scaled, no sum overflows, and no positive weight may vanish
  for (Index i = 0; i < count; ++i) tree[count + i] = weights[i] > 0 ? larger(weights[i] / largest, least) : 0;
  for (Index node = count - 1; node > 0; --node) tree[node] = tree[2 * node] + tree[2 * node + 1];
  for (Index at = row * kernel.samples; at < (row + 1) * kernel.samples; ++at) {
    T target = kernel.uniform[at] * tree[1];
    Index node = 1;
    while (node < count) {
      node *= 2;
      if (target >= tree[node] && tree[node + 1] > 0) target -= tree[node++];
    }
    kernel.out[at] = node - count;
    if (kernel.replacement) continue;
    tree[node] = 0;
    while ((node /= 2) > 0) tree[node] = tree[2 * node] + tree[2 * node + 1];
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
    for (Index row = begin; row < end; ++row) sample_row(kernel, row, trees.data(worker));
  });
}

}  // namespace weft::detail::kernels::inline WEFT_ISA
