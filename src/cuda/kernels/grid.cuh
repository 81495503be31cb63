// How a kernel is launched, and how its threads share out the work.
//
// A plan depends on shapes and alignment alone, so every card sums in the same order.
#pragma once

#include <cuda_runtime.h>

#include "cuda/context.hpp"
#include "weft/core/dtype.hpp"

#define WEFT_DEVICE __device__ __forceinline__

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

inline constexpr int warp_threads = 32;
inline constexpr int block_threads = 256;
inline constexpr int most_block_threads = 1024;
inline constexpr unsigned whole_warp = ~0U;

// With 64 registers a thread, a multiprocessor runs this many blocks at once. An H100 has 132 multiprocessors.
inline constexpr int resident_blocks = 4;
inline constexpr Index blocks_to_fill = 132 * resident_blocks;

struct Grid {
  Index blocks;
  int threads = block_threads;
};

inline Grid thread_each(Index count) { return {divide_up(count, block_threads)}; }

template <class... Parameters>
Outcome launch(Context& context, void (*kernel)(Parameters...), Grid grid,
               const std::type_identity_t<Parameters>&... arguments) {
  if (grid.blocks == 0) return {};
  if (grid.blocks > highest<int>) return {ErrorCode::unsupported, "cudaLaunchKernelEx", "too many blocks"};
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(grid.blocks));
  config.blockDim = dim3(static_cast<unsigned>(grid.threads));
  config.stream = context.stream;
  return checked(cudaLaunchKernelEx(&config, kernel, arguments...), "cudaLaunchKernelEx");
}

WEFT_DEVICE Index thread_number() { return Index{blockIdx.x} * blockDim.x + threadIdx.x; }

WEFT_DEVICE void report(const FaultSink& sink, ErrorCode code, std::int64_t value, std::int64_t bound) {
  if (atomicCAS(&sink.flag->code, 0, static_cast<int>(code)) == 0) sink.describe(value, bound);
}

// The least n with 2^n >= count.
inline int bits_for(Index count) { return count <= 1 ? 0 : 64 - __builtin_clzll(count - 1); }

// Division by a multiplication (Granlund and Montgomery, 1994). It takes about ten instructions at 64 bits, and
// usually serves 16 bytes, so no kernel needs a second form with 32-bit indices.
class Divisor {
 public:
  Divisor(Index value = 1) : value_(value), shift_(bits_for(value)) {
    __extension__ using Long = unsigned __int128;
    const auto size = static_cast<std::uint64_t>(larger<Index>(value, 1));
    factor_ = static_cast<std::uint64_t>((Long{(std::uint64_t{1} << shift_) - size} << 64) / size) + 1;
  }

  WEFT_INLINE Index value() const { return value_; }

  WEFT_DEVICE Index quotient(Index number) const {
    const auto bits = static_cast<std::uint64_t>(number);
    return static_cast<Index>((__umul64hi(bits, factor_) + bits) >> shift_);
  }

  // Leaves the quotient in `number`, and returns the remainder.
  WEFT_DEVICE Index peel(Index& number) const {
    const Index whole = number;
    number = quotient(whole);
    return whole - number * value_;
  }

 private:
  Index value_;
  std::uint64_t factor_;
  int shift_;
};

// Calls `use(at, read(at))` for at = first, first + step, ... below `end`. A thread waits at the first use of what it
// has read, so `Ahead` reads come before any use.
template <int Ahead = 4, class Read, class Use>
WEFT_DEVICE void sweep(Index first, Index end, Index step, Read read, Use use) {
  for (; first < end; first += Ahead * step) {
    decltype(read(first)) held[Ahead] = {};
    WEFT_UNROLL
    for (int i = 0; i < Ahead; ++i) {
      if (first + i * step < end) held[i] = read(first + i * step);
    }
    WEFT_UNROLL
    for (int i = 0; i < Ahead; ++i) {
      if (first + i * step < end) use(first + i * step, held[i]);
    }
  }
}

// What a thread has read of two tensors.
template <class A, class B = A>
struct Both {
  A first;
  B second;
};

// Two sums that are made side by side.
template <class T>
struct alignas(2 * sizeof(T)) Sums {
  T first;
  T second;

  WEFT_DEVICE Sums operator+(Sums other) const { return {first + other.first, second + other.second}; }
};

// Neighboring threads of a block that work on one line. They number a power of two.
struct Team {
  int bits;

  // Each thread gets about four of a line's items. Smaller blocks overlap better, where there are enough of them.
  static Team for_lines(Index lines, Index items) {
    return {
        smaller(bits_for(divide_up(items, 4)), bits_for(lines < blocks_to_fill ? most_block_threads : block_threads))};
  }

  Grid grid(Index lines) const {
    const int threads = larger(size(), block_threads);
    return {divide_up(lines, threads >> bits), threads};
  }

  WEFT_INLINE int size() const { return 1 << bits; }
  WEFT_DEVICE int rank() const { return static_cast<int>(threadIdx.x) & (size() - 1); }

  // The last block may have teams beyond the last line.
  WEFT_DEVICE Index line() const { return thread_number() >> bits; }

  // Gives each member the team's joined values. Every thread of the block must call it.
  template <class V, class Join>
  WEFT_DEVICE V fold(V value, Join join) const {
    value = fold_lanes(value, smaller(size(), warp_threads), join);
    if (size() <= warp_threads) return value;
    __shared__ V of_warps[most_block_threads / warp_threads];
    const int warp = static_cast<int>(threadIdx.x) / warp_threads;
    const int lane = static_cast<int>(threadIdx.x) % warp_threads;
    const int warps = size() / warp_threads;
    __syncthreads();
    if (lane == 0) of_warps[warp] = value;
    __syncthreads();
    return fold_lanes(of_warps[(warp & -warps) + (lane & (warps - 1))], warps, join);
  }

  template <class V>
  WEFT_DEVICE V sum(V value) const {
    return fold(value, [](V a, V b) { return a + b; });
  }

 private:
  template <class V, class Join>
  WEFT_DEVICE static V fold_lanes(V value, int lanes, Join join) {
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
      unsigned words[(sizeof(V) + 3) / 4] = {};
      memcpy(words, &value, sizeof(V));
      WEFT_UNROLL
      for (unsigned& word : words) word = __shfl_xor_sync(whole_warp, word, distance);
      V other;
      memcpy(&other, words, sizeof(V));
      value = join(value, other);
    }
    return value;
  }
};

// How a matrix is cut for sums down its columns. A block takes one tile of the columns and one part of the rows.
struct Split {
  int row_bits;  // a block has 2^row_bits threads for each column
  Divisor tiles;
  Divisor parts;
  Index part_rows;

  // With `across`, neighboring columns are neighbors in memory. There are `copies` such matrices.
  Split(Index rows, Index columns, bool across, Index copies = 1) {
    const int column_bits = across ? smaller(bits_for(columns), bits_for(warp_threads)) : 0;
    row_bits = smaller(bits_for(divide_up(rows, 4)), bits_for(block_threads) - column_bits);
    tiles = divide_up(columns, width());
    // A thread's running sum stays short, to be accurate, and long enough to pay for joining the parts.
    const Index steps = divide_up(rows, height());
    const Index to_fill = divide_up(blocks_to_fill, larger<Index>(tiles.value() * copies, 1));
    const Index wanted = larger<Index>(larger(divide_up(steps, 64), smaller(to_fill, steps / 16)), 1);
    part_rows = larger<Index>(divide_up(steps, wanted), 1) * height();
    parts = larger<Index>(divide_up(rows, part_rows), 1);
  }

  WEFT_INLINE int height() const { return 1 << row_bits; }
  WEFT_INLINE int width() const { return block_threads >> row_bits; }
  Index blocks() const { return tiles.value() * parts.value(); }
};

}}  // namespace weft::detail::gpu::WEFT_RELEASE
