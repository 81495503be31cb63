#include <cfenv>
#include <cstdlib>
#include <filesystem>
#include <random>
#include <thread>

#include "support.hpp"
#include "system.hpp"
#include "weft/ops/matmul.hpp"

namespace {

using namespace weft;

std::ptrdiff_t thread_count() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), std::filesystem::directory_iterator());
}

// It comes first, before any other test has started oneTBB's workers.
TEST(Cpu, StartsNoThreadWhenAskedForOne) {
  if (!std::filesystem::exists("/proc/self/task")) GTEST_SKIP() << "threads are counted through /proc";
  const std::ptrdiff_t before = thread_count();
  const Cpu dev({.threads = 1});
  const auto x = ones(dev, {300, 300});
  EXPECT_EQ(sum(matmul(x, x)).item(), 300 * 300 * 300);
  EXPECT_EQ(thread_count(), before);
}

TEST(Cpu, TakesItsThreadsFromTheOptionOrTheEnvironment) {
  test::set_variable("WEFT_NUM_THREADS", "3");
  EXPECT_EQ(Cpu().threads(), 3);
  EXPECT_EQ(Cpu({.threads = 5}).threads(), 5);
  test::set_variable("WEFT_NUM_THREADS", "many");
  EXPECT_FAILS("WEFT_NUM_THREADS is \"many\"", Cpu());
  test::set_variable("WEFT_NUM_THREADS", "");
  EXPECT_GE(Cpu().threads(), 1);
  EXPECT_FAILS("threads is -2", Cpu({.threads = -2}));
}

// Runs each task on a new thread, last first.
class OwnThreads final : public Executor {
 public:
  int threads() const override { return 3; }

  void run(int count, Task task) override {
    ++runs;
    for (int number = count - 1; number >= 0; --number) {
      std::thread([&] {
        std::fesetround(FE_TONEAREST);
        task(number);
      }).join();
    }
  }

  int runs = 0;
};

TEST(Cpu, RunsOnTheApplicationsExecutorInTheCallersRoundingMode) {
  OwnThreads executor;
  const auto thirds = [](const Cpu& dev) {
    const auto x = randn(dev, {1 << 19});
    std::fesetround(FE_DOWNWARD);
    const auto y = x / 3;
    std::fesetround(FE_TONEAREST);
    return y.to_vector();
  };
  EXPECT_EQ(thirds(Cpu({.executor = &executor})), thirds(Cpu({.threads = 1})));
  EXPECT_EQ(executor.runs, 3);  // the draw, the division and the copy
}

TEST(Memory, ARepeatedStepAsksTheSystemForNothing) {
  const Cpu dev;
  const auto w = randn(dev, {64, 64});
  const auto step = [&] {
    Tape tape;
    tape.watch(w);
    tape.backward(sum(matmul(randn(dev, {100, 64}), w) * 2));
  };
  step();
  const MemoryStats first = dev.memory();
  for (int i = 0; i < 10; ++i) step();
  EXPECT_EQ(dev.memory().system_allocations, first.system_allocations);
  EXPECT_EQ(dev.memory().used_bytes, first.used_bytes);
  EXPECT_GT(first.cached_bytes, 0);
  dev.release_cache();
  EXPECT_EQ(dev.memory().cached_bytes, 0);
  dev.reset_peak_memory();
  EXPECT_EQ(dev.memory().peak_bytes, first.used_bytes);
}

TEST(Memory, TheCacheIsBoundedWhenShapesKeepChanging) {
  const Cpu dev;
  const Cpu limited({.cache_limit_bytes = 1 << 20});
  for (Index rows = 1; rows < 8000; rows += 7) {
    ASSERT_TRUE(empty(dev, {rows, 1024}).valid() && empty(limited, {rows, 1024}).valid());
    ASSERT_LE(dev.memory().cached_bytes, (32U << 20) + 3 * dev.memory().peak_bytes);
    ASSERT_LE(limited.memory().cached_bytes, 1U << 20);
  }
}

TEST(Memory, RunningOutIsAnErrorAndTheDeviceStillWorks) {
  const Cpu dev;
  EXPECT_FAILS("zeros: out of memory", zeros(dev, {Index{1} << 50}));
  EXPECT_EQ(sum(ones(dev, {4})).item(), 4);
}

TEST(Memory, ATensorKeepsItsDeviceAlive) {
  const auto x = ones(Cpu(), {3});
  EXPECT_EQ(sum(x + x).item(), 6);
  EXPECT_FALSE(x.device() == default_device());
}

TEST(Memory, ThreadsCanShareADevice) {
  const Cpu dev;
  const auto x = ones(dev, {50});
  const std::size_t before = dev.memory().used_bytes;
  std::vector<float> totals(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(totals.size());
    for (float& total : totals) {
      threads.emplace_back([&] {
        for (int i = 0; i < 500; ++i) total += sum(x + 1).item();
      });
    }
  }
  EXPECT_THAT(totals, testing::Each(50000));
  EXPECT_EQ(dev.memory().used_bytes, before);
}

TEST(Arena, HoldsTheDeviceAndAsksTheSystemForNothing) {
  std::vector<std::byte> memory(8192);
  const Cpu dev({.threads = 1, .arena = std::span(memory).subspan(3)});
  EXPECT_EQ(sum(ones(dev, {100})).item(), 100);
  EXPECT_FAILS("out of memory", zeros(dev, {4096}));
  EXPECT_EQ(dev.memory().used_bytes, 0);
  EXPECT_EQ(dev.memory().system_allocations, 0);
  EXPECT_FAILS("the arena has 16 bytes", Cpu({.arena = std::span(memory).first(16)}));
}

TEST(Arena, BlocksNeverOverlapAndHolesJoinAgain) {
  std::vector<std::byte> memory(1 << 14);
  detail::Arena arena(memory.data(), memory.size());
  const std::size_t whole = arena.stats().cached_bytes;
  std::mt19937 random(2);
  std::vector<std::span<unsigned char>> blocks;
  const auto release = [&](std::size_t at) {
    const auto block = blocks[at];
    ASSERT_EQ(std::count(block.begin(), block.end(), block[0]), block.size());
    arena.release(block.data(), block.size());
    blocks.erase(blocks.begin() + static_cast<Index>(at));
  };
  for (int turn = 0; turn < 3000; ++turn) {
    const std::size_t size = 1 + random() % 700;
    if (void* block = random() % 3 != 0 ? arena.allocate(size) : nullptr) {
      blocks.emplace_back(static_cast<unsigned char*>(std::memset(block, turn % 256, size)), size);
    } else if (!blocks.empty()) {
      release(random() % blocks.size());
    }
  }
  while (!blocks.empty()) release(0);
  EXPECT_NE(arena.allocate(whole), nullptr);
}

TEST(DefaultDevice, ServesCallsThatNameNoneAndCanBeReplaced) {
  const Cpu mine({.seed = 9});
  const Cpu before = default_device();
  set_default_device(mine);
  EXPECT_TRUE(zeros({2, 2}).device() == mine);
  EXPECT_EQ(randn<Shape<3>>().to_vector(), randn<Shape<3>>(Cpu({.seed = 9})).to_vector());
  set_default_device(before);
}

}  // namespace
