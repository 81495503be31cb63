// One parallel region for all the kernels of a replay. Starting tasks on a pool takes microseconds, which a step of
// hundreds of kernels would pay for each. A crew borrows the pool's threads once, and hands them work through memory.
#pragma once

#include <atomic>

#include "weft/core/intrinsics.hpp"
#include "weft/core/sync.hpp"
#include "weft/kernels/cpu/parallel.hpp"

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

// The first of the pool's tasks to start leads, and the others help. The leader does whatever no helper has begun, so
// nobody waits for a task that has not started, and a pool may run them in any order, or one at a time.
class Crew final : public Executor {
 public:
  static constexpr int most_threads = 128;

  // Calls `body()`, on any of the context's threads, with the crew as the context's executor.
  template <class Body>
  static void lead(kernels::Context& context, const Body& body) {
    struct Job {
      Crew crew;
      const Body& body;
      std::uint64_t float_mode;
    } job{Crew(context.threads), body, kernels::FloatMode::get()};
    const auto work = [](void* state, int /*number*/) {
      Job& own = *static_cast<Job*>(state);
      if (const int seat = own.crew.arrived_++; seat > 0) return own.crew.help(seat);
      const std::uint64_t own_mode = kernels::FloatMode::get();
      kernels::FloatMode::set(own.float_mode);
      own.body();
      kernels::FloatMode::set(own_mode);
      for (int seat = 1; seat < own.crew.size_; ++seat) own.crew.tell(seat, dismissed);
    };
    Executor* const pool = context.executor;
    context.executor = &job.crew;
    pool->run(context.threads, {work, &job});
    context.executor = pool;
  }

  int threads() const override { return size_; }

  void run(int count, Task task) override {
    for (int seat = 1; seat < count; ++seat) {
      seats_[seat].task = task;
      tell(seat, posted);
    }
    task(0);
    for (int seat = 1; seat < count; ++seat) {
      std::atomic<int>& state = seats_[seat].state;
      change(state, posted, idle) ? task(seat) : static_cast<void>(wait_while(state, running));
    }
  }

 private:
  // A helper sleeps in place of `idle`, and the leader in place of `running`.
  enum State : int { idle, posted, running, dismissed, helper_asleep, leader_asleep };

  struct alignas(64) Seat {
    std::atomic<int> state{idle};
    Task task{};
  };

  explicit Crew(int size) : size_(size) {}

  void help(int seat) {
    std::atomic<int>& state = seats_[seat].state;
    while (wait_while(state, idle) != dismissed) {
      if (!change(state, posted, running)) continue;
      seats_[seat].task(seat);
      tell(seat, idle);
    }
  }

  void tell(int seat, State news) {
    if (seats_[seat].state.exchange(news) >= helper_asleep) wake(seats_[seat].state, Waking::all);
  }

  static bool change(std::atomic<int>& state, int from, int to) {
    return state.load(std::memory_order_relaxed) == from && state.compare_exchange_strong(from, to);
  }

  // Spins for some hundreds of microseconds first, which is several times what waking a thread can take.
  static int wait_while(std::atomic<int>& state, State present) {
    for (int spins = 0; spins < 16384; ++spins) {
      if (const int now = state.load(std::memory_order_acquire); now != present) return now;
#if WEFT_HAS_SSE2
      _mm_pause();
#elif WEFT_EXTENSIONS && defined(__aarch64__)
      asm volatile("isb");
#endif
    }
    const int mark = present == idle ? helper_asleep : leader_asleep;
    if (change(state, present, mark)) sleep_while(state, mark);
    return state.load();
  }

  Seat seats_[most_threads];
  std::atomic<int> arrived_{0};
  int size_;
};

}}  // namespace weft::detail::capturing::WEFT_CONFIG
