#include "weft/device/runtime.hpp"

#ifdef WEFT_HAS_TBB

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <memory>
#include <mutex>
#include <new>

#ifdef WEFT_TELLS_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#endif

namespace weft::detail::inline WEFT_RELEASE {
namespace {

// oneTBB starts no more workers than there are cores unless it is told to. It obeys the lowest of all live
// limits, so devices share one, and an application's own lower limit still wins.
void allow_threads(int threads) {
  static std::mutex mutex;
  static std::unique_ptr<tbb::global_control> limit;
  static int allowed = tbb::info::default_concurrency();
  const std::lock_guard lock(mutex);
  if (threads <= allowed) return;
  allowed = threads;
  limit = std::make_unique<tbb::global_control>(tbb::global_control::max_allowed_parallelism, threads);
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

  int threads() const override { return threads_; }

  void run(int count, Task task) override {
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
  tbb::task_arena arena_;
};

}  // namespace

Executor* make_executor(int threads) noexcept { return new (std::nothrow) TbbExecutor(threads); }

void destroy_executor(Executor* executor) noexcept { delete static_cast<TbbExecutor*>(executor); }

}  // namespace weft::detail::inline WEFT_RELEASE

#else

namespace weft::detail::inline WEFT_RELEASE {

Executor* make_executor(int /*threads*/) noexcept { return nullptr; }

void destroy_executor(Executor* /*executor*/) noexcept {}

}  // namespace weft::detail::inline WEFT_RELEASE

#endif
