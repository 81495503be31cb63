// Samples from given probabilities. The tree of weights is the CPU's, so the same uniform numbers give the same
// samples.
#include "weft/kernels/sampling.hpp"

#include "cuda/kernels/grid.cuh"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {
namespace {

template <class T>
__global__ void __launch_bounds__(block_threads) flip_coins(kernels::Bernoulli<T> kernel, FaultSink faults) {
  const Index at = thread_number();
  if (at >= kernel.count) return;
  const T probability = kernel.probabilities[at];
  if (!(probability >= 0 && probability <= 1)) report(faults, ErrorCode::invalid_argument, at, 0);
  kernel.samples[at] = kernel.samples[at] < probability ? 1 : 0;
}

template <class T>
struct Survey {
  T largest;
  Index positive;
  Index refused;

  WEFT_DEVICE Survey operator+(Survey other) const {
    return {larger(largest, other.largest), positive + other.positive, refused + other.refused};
  }
};

// A block, which is one team, owns a row.
template <class T>
__global__ void __launch_bounds__(most_block_threads)
    sample_rows(kernels::Multinomial<T> kernel, T* trees, Team team, FaultSink faults) {
  const Index row = team.line();
  const Index count = kernel.categories;
  const T* const weights = kernel.weights + row * count;
  const T* const uniform = kernel.uniform + row * kernel.samples;
  std::int64_t* const out = kernel.out + row * kernel.samples;
  Survey<T> survey{};
  for (Index i = team.rank(); i < count; i += team.size()) {
    survey = survey + Survey<T>{weights[i], weights[i] > 0 ? 1 : 0, kernel.allows(weights[i]) ? 0 : 1};
  }
  survey = team.sum(survey);
  const int fault = kernel.fault_of(survey.refused == 0, survey.positive);
  if (fault >= 0) {
    report(faults, ErrorCode::invalid_argument, row, fault);
    for (Index i = team.rank(); i < kernel.samples; i += team.size()) out[i] = 0;
    return;
  }

  const kernels::WeightTree<T> tree{trees + 2 * row * count, count};
  for (Index i = team.rank(); i < count; i += team.size()) tree.set_leaf(i, weights[i], survey.largest);
  __syncthreads();
  for (Index end = count; end > 1; end = (end + 1) / 2) {
    for (Index node = (end + 1) / 2 + team.rank(); node < end; node += team.size()) tree.join(node);
    __syncthreads();
  }
  const int drawers = kernel.replacement ? team.size() : 1;
  for (Index i = team.rank(); i < kernel.samples && team.rank() < drawers; i += drawers) {
    out[i] = tree.draw(uniform[i], kernel.replacement);
  }
}

}  // namespace

template <class T>
Outcome run(const kernels::Bernoulli<T>& kernel, Context& context) {
  return launch(context, flip_coins<T>, thread_each(kernel.count), kernel, context.faults);
}

template <class T>
Outcome run(const kernels::Multinomial<T>& kernel, Context& context) {
  const Scratch trees(context, 2 * kernel.rows * kernel.categories * sizeof(T));
  if (!trees) return trees.failure();
  const Team team{
      larger(Team::for_lines(kernel.rows, kernel.categories + kernel.samples).bits, bits_for(warp_threads))};
  return launch(context, sample_rows<T>, {kernel.rows, team.size()}, kernel, trees.as<T>(), team, context.faults);
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE

#include "cuda/entry.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

WEFT_COMPILE_CUDA_REAL(kernels::Bernoulli)
WEFT_COMPILE_CUDA_REAL(kernels::Multinomial)

}}  // namespace weft::detail::gpu::WEFT_RELEASE
