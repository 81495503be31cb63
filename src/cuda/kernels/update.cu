// An optimizer's step over a batch of parameters, in one launch. A block owns a stretch of one parameter.
#include "weft/kernels/update.hpp"

#include "cuda/kernels/math.cuh"
#include "cuda/kernels/vector.cuh"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {
namespace {

template <int Batch>
struct Stretches {
  Index length;
  unsigned starts[Batch + 1];  // each parameter's first block
};

// Every block of a parameter must read its count of steps before that changes. They count their arrivals in its high
// bits, and the last clears those, which saves a second launch. Returns the number of this step.
WEFT_DEVICE std::int64_t take_step(std::int64_t* steps, unsigned blocks) {
  constexpr int step_bits = 40;
  const auto before = atomicAdd(reinterpret_cast<unsigned long long*>(steps), 1ULL << step_bits);
  const auto step = static_cast<std::int64_t>(before % (1ULL << step_bits)) + 1;
  if (before >> step_bits == blocks - 1) *steps = step;
  return step;
}

template <int N, class Step, class T>
WEFT_DEVICE void update_vectors(const Step& step, const kernels::UpdateItem<T>& item, Index first, Index end) {
  constexpr int most_states = kernels::most_update_states;
  unsigned has = 0;
  for_lanes<most_states>([&](int i) { has |= item.states[i] != nullptr ? 1U << i : 0; });
#pragma unroll 1
  for (Index at = first + threadIdx.x * N; at < end; at += block_threads * N) {
    Vector<T, N> parameter = read<N>(item.parameter + at);
    const Vector<T, N> gradient = read<N>(item.gradient + at);
    Vector<T, N> states[most_states];
    for_lanes<most_states>([&](int i) { states[i] = read_or<N>(item.states[i], at, 0); });
    for_lanes<N>([&](int lane) {
      Lane<T> own[most_states];
      for_lanes<most_states>([&](int i) { own[i] = states[i][lane]; });
      parameter.words[lane] = step.apply(parameter[lane], gradient[lane], own, has).raw;
      for_lanes<most_states>([&](int i) { states[i].words[lane] = own[i].raw; });
    });
    parameter.write(item.parameter + at);
    for_lanes<most_states>([&](int i) {
      if (item.states[i] != nullptr) states[i].write(item.states[i] + at);
    });
  }
}

template <class Rule, class T, int Batch>
__global__ void __launch_bounds__(block_threads)
    update(const __grid_constant__ kernels::Update<Rule, T, Batch> kernel,
           const __grid_constant__ Stretches<Batch> stretches, const Fault* fault) {
  if (fault->code != 0 || (kernel.skip != nullptr && *kernel.skip)) return;
  int number = 0;
  while (blockIdx.x >= stretches.starts[number + 1]) ++number;
  const kernels::UpdateItem<T> item = kernel.items[number];
  __shared__ std::int64_t steps;
  if (threadIdx.x == 0) steps = take_step(item.steps, stretches.starts[number + 1] - stretches.starts[number]);
  __syncthreads();

  const typename Rule::template Step<Lane<T>> step(kernel.settings, static_cast<T>(steps));
  constexpr int lanes = widest<T>;
  const Index first = (blockIdx.x - stretches.starts[number]) * stretches.length;
  const Index end = smaller(first + stretches.length, item.count);
  const bool wide = aligned(lanes, item.parameter, item.gradient, item.states[0], item.states[1], item.states[2]);
  const Index middle = wide ? end - end % lanes : first;
  update_vectors<lanes>(step, item, first, middle);
  update_vectors<1>(step, item, middle, end);
}

}  // namespace

template <class Rule, class T, int Batch>
Outcome run(const kernels::Update<Rule, T, Batch>& kernel, Context& context) {
  constexpr Index round = block_threads * widest<T>;
  Index total = 0;
  for (int i = 0; i < kernel.item_count; ++i) total += kernel.items[i].count;
  // Longer stretches share the cost of starting a block, once there are blocks enough.
  Stretches<Batch> stretches{round * smaller<Index>(total / (4 * blocks_to_fill * round) + 1, 8), {}};
  for (int i = 0; i < kernel.item_count; ++i) {
    const Index blocks = larger<Index>(divide_up(kernel.items[i].count, stretches.length), 1);
    stretches.starts[i + 1] = stretches.starts[i] + static_cast<unsigned>(blocks);
  }
  return launch(context, update<Rule, T, Batch>, {stretches.starts[kernel.item_count]}, kernel, stretches,
                context.faults.flag);
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE

#include "cuda/entry.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

#define WEFT_ROW(Rule)                                     \
  WEFT_COMPILE_CUDA(kernels::Update<kernels::Rule, float>) \
  WEFT_COMPILE_CUDA(kernels::Update<kernels::Rule, double>)
WEFT_ROW(SgdUpdate)
WEFT_ROW(AdamUpdate)
WEFT_ROW(RmspropUpdate)
WEFT_ROW(AdagradUpdate)

}}  // namespace weft::detail::gpu::WEFT_RELEASE
