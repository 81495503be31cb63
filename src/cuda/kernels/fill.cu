// Random draws and evenly spaced numbers. They use the CPU's own arithmetic, so as to give its bits.
#include "cuda/kernels/lane.cuh"
#include "cuda/kernels/vector.cuh"
#include "weft/kernels/cpu/random.hpp"
#include "weft/kernels/progression.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {
namespace {

// A thread takes one counter.
template <class T>
__global__ void __launch_bounds__(block_threads) draw(kernels::Draw<T> kernel) {
  constexpr int lanes = kernels::DrawBlock<T>::size;
  const Index first = thread_number() * lanes;
  if (first >= kernel.count) return;
  kernels::DrawBlock<T> block;
  block.draw(kernel, *kernel.stream, thread_number());
  if (first + lanes <= kernel.count && aligned(lanes, kernel.out)) {
    return write_each<lanes>(kernel.out + first, [&](int lane) { return block.values[lane][0]; });
  }
  for_lanes<lanes>([&](int lane) {
    if (first + lane < kernel.count) kernel.out[first + lane] = block.values[lane][0];
  });
}

__global__ void count_draw(RandomStream* stream) { ++stream->draws; }

template <class T>
__global__ void __launch_bounds__(block_threads) write_progression(kernels::Progression<T> kernel) {
  const Index at = thread_number();
  if (at < kernel.count) kernel.out[at] = kernel.template at<Lane<T>>(at);
}

__global__ void __launch_bounds__(block_threads) write_places(kernels::FoldedPlaces<std::int64_t> kernel) {
  const Index at = thread_number();
  if (at < kernel.count) kernel.out[at] = kernel.at(at);
}

}  // namespace

template <class T>
Outcome run(const kernels::Draw<T>& kernel, Context& context) {
  WEFT_TRY(launch(context, draw<T>, thread_each(divide_up(kernel.count, kernels::DrawBlock<T>::size)), kernel));
  return launch(context, count_draw, {1, 1}, kernel.stream);
}

template <class T>
Outcome run(const kernels::Progression<T>& kernel, Context& context) {
  return launch(context, write_progression<T>, thread_each(kernel.count), kernel);
}

template <class T>
Outcome run(const kernels::FoldedPlaces<T>& kernel, Context& context) {
  return launch(context, write_places, thread_each(kernel.count), kernel);
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE

#include "cuda/entry.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

WEFT_COMPILE_CUDA_REAL(kernels::Draw)
WEFT_COMPILE_CUDA(kernels::Draw<std::int64_t>)
WEFT_COMPILE_CUDA_REAL(kernels::Progression)
WEFT_COMPILE_CUDA(kernels::Progression<std::int64_t>)
WEFT_COMPILE_CUDA(kernels::FoldedPlaces<std::int64_t>)

}}  // namespace weft::detail::gpu::WEFT_RELEASE
