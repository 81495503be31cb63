// Devices at the end of a program, and in a forked child.
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <thread>

#include "support.hpp"
#include "system.hpp"
#include "weft/ops/matmul.hpp"

namespace {

using namespace weft;

// Large enough for threads.
bool computes(const Cpu& dev) {
  const auto x = ones(dev, {160, 160});
  return sum(matmul(x, x)).item() == 160 * 160 * 160;
}

bool is_ending = false;
constexpr char program_words[] = "program", main_words[] = "main, ", thread_words[] = "thread, ";

// It has no fields, since MinGW frees a thread's variables before it runs their destructors.
template <const char* Words>
struct LastWords {
  ~LastWords() {
    if (is_ending && computes(default_device()) && computes(Cpu({.threads = 70}))) std::fputs(Words, stderr);
  }
};

LastWords<program_words> of_program;

TEST(DefaultDeviceDeathTest, OutlivesStaticAndThreadLocalObjects) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto program = [] {
    is_ending = true;
    thread_local const LastWords<main_words> of_main;
    std::thread([] {
      thread_local const LastWords<thread_words> of_thread;
      computes(default_device());
    }).join();
    std::exit(computes(Cpu({.threads = 69})) ? 0 : 1);
  };
  EXPECT_EXIT(program(), testing::ExitedWithCode(0), "thread, main, program");
}

#ifndef _WIN32
// AddressSanitizer's own locks do not outlive a fork, and it takes what the lost threads held for leaks.
#if defined(__SANITIZE_ADDRESS__)
#define WEFT_TEST_SKIP_FORK() GTEST_SKIP() << "AddressSanitizer cannot follow a fork of several threads"
#else
#define WEFT_TEST_SKIP_FORK()
#endif

// The child returns through `exit`, and the alarm ends one that hangs.
bool holds_in_child(const std::function<bool()>& claim) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    std::exit(claim() ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

// Repeats `work` on another thread while it lives.
std::jthread keep_doing(const std::function<void()>& work) {
  return std::jthread([work](const std::stop_token& stop) {
    while (!stop.stop_requested()) work();
  });
}

// It comes first, before any other test has started oneTBB's workers.
TEST(Fork, AChildHasThreadsUnlessItsParentHasStartedThem) {
  WEFT_TEST_SKIP_FORK();
  const Cpu dev({.threads = 3});
  EXPECT_TRUE(holds_in_child([&] { return computes(dev) && dev.threads() == 3; }));
  ASSERT_TRUE(computes(dev));
  EXPECT_TRUE(holds_in_child([&] {
    const Cpu fresh({.threads = 5});
    return computes(dev) && computes(fresh) && dev.threads() == 1 && holds_in_child([&] { return computes(fresh); });
  }));
  EXPECT_TRUE(computes(dev));
  EXPECT_EQ(dev.threads(), 3);
}

TEST(Fork, AChildComputesWhateverTheOtherThreadsWereDoing) {
  WEFT_TEST_SKIP_FORK();
  const Cpu dev({.threads = 3});
  ASSERT_TRUE(computes(dev));
  const auto allocating = keep_doing([&] { dev.release_cache(), empty(dev, {1000}), empty({10}); });
  const auto computing = keep_doing([&] { computes(dev); });
  const auto making = keep_doing([] { computes(Cpu({.threads = 2})); });
  for (int turn = 0; turn < 50; ++turn) {
    ASSERT_TRUE(holds_in_child([&] { return computes(dev) && computes(default_device()) && computes(Cpu()); }));
  }
}

TEST(Fork, AChildDoesNotWaitForTheApplicationsThreads) {
  WEFT_TEST_SKIP_FORK();
  struct ParentsPool final : Executor {
    int threads() const override { return 2; }
    void run(int count, Task task) override {
      if (getpid() != parent) std::_Exit(1);
      for (int number = 0; number < count; ++number) task(number);
      ++runs;
    }
    pid_t parent = getpid();
    int runs = 0;
  } pool;
  const Cpu dev({.executor = &pool});
  EXPECT_TRUE(holds_in_child([&] { return computes(dev) && dev.threads() == 1; }));
  EXPECT_TRUE(computes(dev));
  EXPECT_GT(pool.runs, 0);
}

TEST(Fork, AChildFindsEveryLockFree) {
  WEFT_TEST_SKIP_FORK();
  detail::Mutex mutex;
  std::thread([&] { mutex.lock(); }).join();
  EXPECT_TRUE(holds_in_child([&] { return detail::Lock(mutex), true; }));
}

TEST(Fork, WaitsForOpenBlas) {
  WEFT_TEST_SKIP_FORK();
  if (detail::load_openblas() == nullptr) GTEST_SKIP() << "OpenBLAS is not installed";
  const Cpu dev({.threads = 2, .matmul = MatmulProvider::openblas});
  const auto computing = keep_doing([&] { computes(dev); });
  for (int turn = 0; turn < 10; ++turn) ASSERT_TRUE(holds_in_child([&] { return computes(dev); }));
}
#endif

}  // namespace
