// Sorts all the lines at once, by line and then by the CPU's key.
#include "weft/kernels/sort.hpp"

#include "cuda/kernels/pairs.cuh"
#include "cuda/kernels/walker.cuh"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {
namespace {

// Elements are numbered line by line. With `by_line`, the line's number stands above a key of 32 bits.
template <class T>
__global__ void __launch_bounds__(block_threads)
    key_elements(const T* x, Index step, bool descending, const __grid_constant__ Walker<2> lines, Divisor size,
                 bool by_line, Pairs pairs) {
  const Index number = thread_number();
  if (number >= pairs.count) return;
  Index line = number;
  const Index at = size.peel(line);
  const kernels::SortKey<T> key = kernels::sort_key(x[lines.locate(line).of[0] + at * step]);
  pairs.keys[number] = (descending ? ~key : key) | (by_line ? static_cast<std::uint64_t>(line) << 32 : 0);
  pairs.numbers[number] = number;
}

__global__ void __launch_bounds__(block_threads) key_lines(Divisor size, Pairs pairs) {
  const Index at = thread_number();
  if (at < pairs.count) pairs.keys[at] = static_cast<std::uint64_t>(size.quotient(pairs.numbers[at]));
}

__global__ void __launch_bounds__(block_threads)
    write_order(std::int64_t* places, Index step, const __grid_constant__ Walker<2> lines, Divisor kept, Index size,
                const Index* numbers) {
  Index line = thread_number();
  const Index at = kept.peel(line);
  if (line < lines.end) places[lines.locate(line).of[1] + at * step] = numbers[line * size + at] - line * size;
}

}  // namespace

template <class T>
Outcome run(const kernels::Sort<T>& kernel, Context& context) {
  const Walker<2> lines(kernel.lines);
  if (lines.count() == 0 || kernel.kept == 0) return {};
  const Index count = lines.count() * kernel.size;
  const Scratch scratch(context, Pairs::bytes(count));
  if (!scratch) return scratch.failure();
  Pairs pairs(scratch, count);
  constexpr int key_bits = 8 * sizeof(kernels::SortKey<T>);
  const int line_bits = bits_for(lines.count());
  const bool at_once = key_bits + line_bits <= 64;
  WEFT_TRY(launch(context, key_elements<T>, thread_each(count), kernel.x, kernel.x_step, kernel.descending, lines,
                  kernel.size, at_once, pairs));
  WEFT_TRY(pairs.sort(at_once ? key_bits + line_bits : key_bits, context));
  if (!at_once) {
    WEFT_TRY(launch(context, key_lines, thread_each(count), kernel.size, pairs));
    WEFT_TRY(pairs.sort(line_bits, context));
  }
  return launch(context, write_order, thread_each(lines.count() * kernel.kept), kernel.places, kernel.places_step,
                lines, kernel.kept, kernel.size, pairs.numbers);
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE

#include "cuda/entry.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

WEFT_COMPILE_CUDA_REAL(kernels::Sort)
WEFT_COMPILE_CUDA(kernels::Sort<std::int64_t>)
WEFT_COMPILE_CUDA(kernels::Sort<std::int32_t>)
WEFT_COMPILE_CUDA(kernels::Sort<std::uint8_t>)
WEFT_COMPILE_CUDA(kernels::Sort<bool>)

}}  // namespace weft::detail::gpu::WEFT_RELEASE
