// Weft's own threads, on std::thread, for a build without oneTBB.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "weft/core/fork.hpp"
#include "weft/device/runtime.hpp"

#ifdef _WIN32
#define NOMINMAX 1
#include <windows.h>
#elif defined(__linux__)
#include <sched.h>
#endif

namespace weft::detail { inline namespace WEFT_RELEASE {
namespace {

std::atomic<bool> has_started = false;  // whether any executor has started its threads
bool is_lost = false;                   // those threads stayed in a parent process, perhaps with the locks

#if defined(WEFT_HAS_FORK) && !defined(__EMSCRIPTEN__)
const int registered = pthread_atfork(nullptr, nullptr, [] { is_lost = has_started; });
#endif

// The default device is never destroyed, so a host that unloads a plug-in would take the code from under its threads.
void keep_code_loaded() {
#ifdef _WIN32
  HMODULE own = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     reinterpret_cast<LPCWSTR>(&is_lost), &own);
#endif
}

// The next kernel tends to come sooner than a sleeping thread would wake.
void spin_until(const auto& is_ready) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
  while (!is_ready() && std::chrono::steady_clock::now() < end) std::this_thread::yield();
}

// A caller works on its own job too, so a job ends however many callers there are, and however few workers.
class Pool : public std::enable_shared_from_this<Pool> {
 public:
  // On Windows, the destructors of a thread's or a DLL's objects run under a lock that a thread needs in order to end.
  // So there the workers are not waited for, and the last of them frees the pool.
  void dismiss() {
    {
      const std::lock_guard lock(mutex_);
      closing_ = true;
    }
    posted_.notify_all();
#ifdef _WIN32
    for (std::thread& worker : workers_) worker.detach();
#else
    for (std::thread& worker : workers_) worker.join();
#endif
  }

  void run(int threads, int count, Executor::Task task) {
    Job job{task, count, count};
    std::unique_lock lock(mutex_);
    if (!has_tried_) start(threads - 1);
    job.next = open_.exchange(&job);
    posted_.notify_all();
    while (job.unstarted > 0) run_one(job, lock);
    lock.unlock();
    const auto has_ended = [&] { return job.unfinished == 0; };
    spin_until(has_ended);
    lock.lock();
    ended_.wait(lock, has_ended);
  }

 private:
  struct Job {
    Executor::Task task;
    int unstarted;
    std::atomic<int> unfinished;
    Job* next = nullptr;
  };

  void start(int count) {
    has_tried_ = has_started = true;
    keep_code_loaded();
    try {
      while (std::ssize(workers_) < count) workers_.emplace_back([pool = shared_from_this()] { pool->work(); });
    } catch (const std::exception&) {  // The results are the same with the threads that did start.
    }
  }

  void work() {
    const auto is_wanted = [&] { return open_ != nullptr || closing_; };
    for (;;) {
      spin_until(is_wanted);
      std::unique_lock lock(mutex_);
      posted_.wait(lock, is_wanted);
      if (closing_) return;
      run_one(*open_, lock);
    }
  }

  void run_one(Job& job, std::unique_lock<std::mutex>& lock) {
    const int number = --job.unstarted;
    if (number == 0) close(job);
    lock.unlock();
    job.task(number);
    lock.lock();
    if (--job.unfinished == 0) ended_.notify_all();
  }

  void close(const Job& job) {
    if (open_ == &job) return open_.store(job.next);
    Job* before = open_;
    while (before->next != &job) before = before->next;
    before->next = job.next;
  }

  std::mutex mutex_;  // held for every change
  std::condition_variable posted_, ended_;
  std::atomic<Job*> open_ = nullptr;  // those with tasks to start
  std::atomic<bool> closing_ = false;
  bool has_tried_ = false;
  std::vector<std::thread> workers_;
};

class StandardExecutor final : public Executor {
 public:
  explicit StandardExecutor(int threads) : threads_(threads) {}

  ~StandardExecutor() {
    if (!is_lost) pool_->dismiss();
  }

  int threads() const override { return is_lost ? 1 : threads_; }

  void run(int count, Task task) override {
    if (count > 1 && !is_lost) return pool_->run(threads_, count, task);
    for (int number = 0; number < count; ++number) task(number);
  }

 private:
  int threads_;
  std::shared_ptr<Pool> pool_ = std::make_shared<Pool>();  // workers that are lost keep it for good
};

}  // namespace

int available_cores() noexcept {
#if defined(__EMSCRIPTEN__) && !defined(__EMSCRIPTEN_PTHREADS__)
  return 1;
#elif defined(__linux__)
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, most_threads);
}

Executor* make_executor(int threads) noexcept try {
  return new StandardExecutor(threads);
} catch (const std::bad_alloc&) {
  return nullptr;
}

void destroy_executor(Executor* executor) noexcept { delete static_cast<StandardExecutor*>(executor); }

}}  // namespace weft::detail::WEFT_RELEASE
