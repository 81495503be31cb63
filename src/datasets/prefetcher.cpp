// The loader's threads. Jobs are begun in order, and job n has slot n modulo (ahead + 1) to itself.
#ifndef _WIN32
#include <pthread.h>
#endif

#include <atomic>
#include <cfenv>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "weft/datasets/compiled.hpp"

namespace weft::detail::loading { inline namespace WEFT_RELEASE {
namespace {

std::atomic<std::uint64_t> forks{0};  // between the first process and this one
std::atomic<Prefetcher*> abandoned{nullptr};

#ifndef _WIN32
// Before `main`, so that no fork can come while another thread is registering it.
__attribute__((constructor(101))) void count_forks() {
  ::pthread_atfork(nullptr, nullptr, [] { ++forks; });
}
#endif

}  // namespace

class Prefetcher {
 public:
  Prefetcher(Index ahead, Job job, void* state)
      : job_(job), state_(state), ahead_(ahead), finished_(static_cast<std::size_t>(ahead) + 1) {}

  ~Prefetcher() {
    {
      const std::lock_guard lock(mutex_);
      closing_ = true;
    }
    work_offered_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  void hire(int worker) {
    threads_.emplace_back([this, worker] { work(worker); });
  }

  void start(Index first, Index last) {
    const std::lock_guard lock(mutex_);
    std::fegetenv(&environment_);
    finished_.assign(finished_.size(), -1);
    next_ = allowed_ = first;
    last_ = last;
  }

  void wait_for(Index number) {
    std::unique_lock lock(mutex_);
    const Index before = allowed_;
    allowed_ = number + smaller(ahead_ + 1, last_ - number);
    for (Index offer = before; offer < allowed_; ++offer) work_offered_.notify_one();
    work_done_.wait(lock, [&] { return slot_of(number) == number; });
  }

  void stop() {
    std::unique_lock lock(mutex_);
    allowed_ = next_;
    work_done_.wait(lock, [&] { return running_ == 0; });
  }

  bool is_orphaned() const { return forks_ != forks; }

  void abandon(void* remains) {
    remains_ = remains;
    next_abandoned_ = abandoned.exchange(this);
  }

 private:
  Index& slot_of(Index number) { return finished_[static_cast<std::size_t>(number) % finished_.size()]; }

  void work(int worker) {
    std::unique_lock lock(mutex_);
    for (;;) {
      work_offered_.wait(lock, [&] { return closing_ || next_ < allowed_; });
      if (closing_) return;
      const Index number = next_++;
      ++running_;
      std::fesetenv(&environment_);  // the caller's floating-point mode, so that a worker gets the caller's bits
      lock.unlock();
      job_(state_, worker, number);
      lock.lock();
      --running_;
      slot_of(number) = number;
      work_done_.notify_one();
    }
  }

  Job job_;
  void* state_;
  Index ahead_;
  std::mutex mutex_;
  std::condition_variable work_offered_;
  std::condition_variable work_done_;
  std::vector<Index> finished_;  // by slot, the last job that ended there
  std::vector<std::thread> threads_;
  std::fenv_t environment_{};
  Index next_ = 0;
  Index allowed_ = 0;  // jobs before this one may be begun
  Index last_ = 0;
  int running_ = 0;
  bool closing_ = false;
  std::uint64_t forks_ = forks;
  void* remains_ = nullptr;
  Prefetcher* next_abandoned_ = nullptr;
};

Prefetcher* make_prefetcher(int threads, Index ahead, Job job, void* state) noexcept try {
  auto prefetcher = std::make_unique<Prefetcher>(ahead, job, state);
  for (int worker = 0; worker < threads; ++worker) prefetcher->hire(worker);
  return prefetcher.release();
} catch (const std::exception&) {
  return nullptr;
}

void start_jobs(Prefetcher& prefetcher, Index first, Index last) noexcept { prefetcher.start(first, last); }

void wait_for_job(Prefetcher& prefetcher, Index number) noexcept { prefetcher.wait_for(number); }

void stop_jobs(Prefetcher& prefetcher) noexcept { prefetcher.stop(); }

void destroy_prefetcher(Prefetcher* prefetcher) noexcept { delete prefetcher; }

bool is_orphaned(const Prefetcher& prefetcher) noexcept { return prefetcher.is_orphaned(); }

void abandon_prefetcher(Prefetcher& prefetcher, void* remains) noexcept { prefetcher.abandon(remains); }

}}  // namespace weft::detail::loading::WEFT_RELEASE
