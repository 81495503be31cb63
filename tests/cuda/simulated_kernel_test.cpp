// Small kernels of its own: the mistakes that the simulator must catch, and the tools that Weft's kernels share.
#include "cuda/simulator/device_code.hpp"

#include <gtest/gtest.h>

#include <random>

#include "cuda/kernels/walker.cuh"

namespace weft::detail::gpu { namespace {

int* device_words(std::size_t count) {
  int* words = nullptr;
  cudaMalloc(&words, count * sizeof(int));
  return words;
}

cudaError_t run_and_wait(void (*kernel)(int*), dim3 grid, dim3 block, int* words) {
  const cudaLaunchConfig_t config{grid, block, 0, nullptr, nullptr, 0};
  const cudaError_t status = cudaLaunchKernelEx(&config, kernel, words);
  cudaDeviceSynchronize();
  return status;
}

int first_of(const int* words) {
  int word = 0;
  cudaMemcpy(&word, words, sizeof word, cudaMemcpyDeviceToHost);
  return word;
}

void write_number(int* words) { words[threadIdx.x] = static_cast<int>(threadIdx.x); }

TEST(SimulatorDeathTest, StopsWhereAGpuWouldGoWrong) {
  int* const words = device_words(64);
  int on_host[64];
  EXPECT_DEATH(*static_cast<volatile int*>(words) = 1, "the host touched device memory");
  EXPECT_DEATH(run_and_wait(write_number, 1, 1, on_host), "not in device memory");
  EXPECT_DEATH(run_and_wait(write_number, 1, 65, words), "not allocated");
  EXPECT_DEATH(cudaMemcpy(words, on_host, 4, cudaMemcpyDeviceToHost), "direction");
  const auto misaligned = [](int* to) { *to = read<4>(to + 1)[0]; };
  EXPECT_DEATH(run_and_wait(misaligned, 1, 1, words), "misaligned");
  const auto divergent = [](int*) {
    if (threadIdx.x < 40) __syncthreads();
  };
  EXPECT_DEATH(run_and_wait(divergent, 1, 64, words), "never reach");
}

TEST(Simulator, RefusesGridsBeyondTheLimits) {
  int* const words = device_words(2048);
  EXPECT_EQ(run_and_wait(write_number, 0, 1, words), cudaErrorInvalidConfiguration);
  EXPECT_EQ(run_and_wait(write_number, {1, 65536}, 1, words), cudaErrorInvalidConfiguration);
  EXPECT_EQ(run_and_wait(write_number, 1, 1025, words), cudaErrorInvalidConfiguration);
  EXPECT_EQ(run_and_wait(write_number, 1, 1024, words), cudaSuccess);
}

TEST(Simulator, ShowsUnsetMemoryEarlyReadsAndRaces) {
  int* const words = device_words(1);
  EXPECT_EQ(first_of(words), -1);

  int* pinned = nullptr;
  cudaMallocHost(&pinned, sizeof(int));
  *pinned = 5;
  cudaMemcpyAsync(pinned, words, sizeof(int), cudaMemcpyDeviceToHost, nullptr);
  EXPECT_EQ(*pinned, 5);
  cudaDeviceSynchronize();
  EXPECT_EQ(*pinned, -1);

  unsigned winners = 0;
  for (int round = 0; round < 32; ++round) {
    run_and_wait([](int* to) { *to = static_cast<int>(threadIdx.x); }, 1, 2, words);
    winners |= 1U << first_of(words);
  }
  EXPECT_EQ(winners, 0b11U);
}

TEST(Team, SumsItsOwnMembersAtEverySize) {
  const auto count_wrong = [](int* wrong) {
    for (Team team{0}; team.size() <= most_block_threads; ++team.bits) {
      const Index first = team.line() * team.size();
      if (team.sum(thread_number()) != (2 * first + team.size() - 1) * team.size() / 2) atomicAdd(wrong, 1);
    }
  };
  int* const wrong = device_words(1);
  cudaMemset(wrong, 0, sizeof(int));
  run_and_wait(count_wrong, 2, most_block_threads, wrong);
  EXPECT_EQ(first_of(wrong), 0);
}

// No tensor of such a size fits a test, so the index arithmetic is tried alone.
TEST(Walker, FindsOffsetsFarBeyondThirtyTwoBits) {
  std::mt19937_64 chance(1);
  const auto below_power = [&](int most_bits) { return static_cast<Index>(chance() >> (63 - chance() % most_bits)); };
  for (int round = 0; round < 20000; ++round) {
    const Index divisor = larger<Index>(below_power(63), 1);
    for (const Index number : {below_power(63), highest<Index>, highest<Index> / divisor * divisor - 1}) {
      ASSERT_EQ(Divisor(divisor).quotient(number), number / divisor) << number << " / " << divisor;
    }
    const Layout layout{{below_power(34) + 1, below_power(12) + 1, below_power(12) + 1},
                        {below_power(24), below_power(40), below_power(40)}};
    const Walker<1> walker(kernels::Walk<1>{layout.extents, {layout.strides}});
    const auto position = static_cast<Index>(chance() % layout.count());
    ASSERT_EQ(walker.locate(position).of[0], layout.offset_of(position));
  }
}

TEST(Split, CoversEveryRowWithShortRunningSums) {
  for (const Index rows : {Index{0}, Index{1}, Index{1000}, Index{50'000'000}, Index{1} << 35}) {
    for (const Index columns : {1, 3, 96, 100'000}) {
      const Split split(rows, columns, columns > 1);
      EXPECT_GE(split.parts.value() * split.part_rows, rows);
      EXPECT_LT((split.parts.value() - 1) * split.part_rows, larger<Index>(rows, 1));
      EXPECT_GE(split.tiles.value() * split.width(), columns);
      EXPECT_LE(split.part_rows / split.height(), 64);
    }
  }
}

}}  // namespace weft::detail::gpu
