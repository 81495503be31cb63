// Weft's own threads, on oneTBB.
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <mutex>
#include <new>
#include <utility>

#include "weft/core/fork.hpp"
#include "weft/device/runtime.hpp"

#ifdef WEFT_TELLS_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#endif

namespace weft::detail { inline namespace WEFT_RELEASE {
namespace {

// What all devices share. None of it has a destructor, so a static object's destructor may still make a device.
std::mutex changing;       // held while oneTBB is set up, and across a fork
bool has_started = false;  // whether a kernel has run on oneTBB's threads
bool is_lost = false;      // those threads stayed in a parent process, perhaps with oneTBB's locks

#ifdef WEFT_HAS_FORK

// At exit oneTBB takes a lock to destroy this thread's own arena. A child that holds on to the arena is spared that.
tbb::task_arena* own_arena = nullptr;

void before_fork() {
  changing.lock();
  if (has_started && !is_lost) own_arena = new (std::nothrow) tbb::task_arena(tbb::task_arena::attach{});
}

void after_fork_in_parent() {
  if (!is_lost) delete std::exchange(own_arena, nullptr);
  changing.unlock();
}

void after_fork_in_child() {
  is_lost = has_started;
  changing.unlock();
}

const int registered = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);

#endif

// oneTBB starts no more workers than there are cores unless it is told to. It obeys the lowest of all live
// limits, so devices share one, and an application's own lower limit still wins.
void allow_threads(int threads) {
  static tbb::global_control* limit = nullptr;
  static int allowed = 0;
  const std::lock_guard lock(changing);
  if (is_lost || threads <= allowed || threads <= tbb::info::default_concurrency()) return;
  allowed = threads;
  delete std::exchange(limit, new tbb::global_control(tbb::global_control::max_allowed_parallelism, threads));
}

// ThreadSanitizer cannot see into oneTBB, so it is told what a fork and a join put in order.
class Milestone {
 public:
#ifdef WEFT_TELLS_THREAD_SANITIZER
  void reach() { __tsan_release(this); }
  void follow() { __tsan_acquire(this); }
#else
  void reach() {}
  void follow() {}
#endif
};

class TbbExecutor final : public Executor {
 public:
  explicit TbbExecutor(int threads) : threads_(threads), arena_(threads) { allow_threads(threads); }
  TbbExecutor(const TbbExecutor&) = delete;
  TbbExecutor& operator=(const TbbExecutor&) = delete;

  ~TbbExecutor() {
    const std::lock_guard lock(changing);
    if (!is_lost) arena_.~task_arena();
  }

  int threads() const override { return is_lost ? 1 : threads_; }

  void run(int count, Task task) override {
    if (is_lost) {
      for (int number = 0; number < count; ++number) task(number);
      return;
    }
    if (!arena_.is_active()) {
      const std::lock_guard lock(changing);
      has_started = true;
      arena_.initialize();
    }
    Milestone fork, join;
    const auto body = [&](int number) {
      fork.follow();
      task(number);
      join.reach();
    };
    fork.reach();
    // While it waits, the caller must not pick up one of the application's tasks: that would start under this
    // thread's tape. Nor may the application's cancellation reach a kernel, and leave it half done.
    arena_.execute([&] {
      tbb::this_task_arena::isolate([&] {
        tbb::task_group_context context(tbb::task_group_context::isolated);
        tbb::parallel_for(0, count, body, tbb::simple_partitioner{}, context);
      });
    });
    join.follow();
  }

 private:
  int threads_;
  union {
    tbb::task_arena arena_;  // left as it is where the threads are lost
  };
};

}  // namespace

int available_cores() noexcept {
  const std::lock_guard lock(changing);
  return tbb::info::default_concurrency();
}

Executor* make_executor(int threads) noexcept { return new (std::nothrow) TbbExecutor(threads); }

void destroy_executor(Executor* executor) noexcept { delete static_cast<TbbExecutor*>(executor); }

}}  // namespace weft::detail::WEFT_RELEASE
