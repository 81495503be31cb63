// Ends the job when a GPU's exchanges cannot end. After an error of NCCL's they never do, and neither does any wait for
// the GPU, so this is a thread.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "weft/kernels/collective.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

class Watchdog {
 public:
  // `error` gives NCCL's asynchronous error, or 0.
  Watchdog(kernels::Channel& channel, std::function<int()> error)
      : channel_(channel), error_(std::move(error)), thread_([this] { watch(); }) {}
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog() { stop(); }

  // From each `expect` to its `arrive`, the group's timeout runs. Any arrival restarts it.
  void expect() {
    timeout_ = channel_.timeout_seconds;
    ++expected_;
  }

  void arrive() { ++arrived_; }

  void stop() {
    {
      const std::lock_guard lock(mutex_);
      stops_ = true;
    }
    stopping_.notify_one();
    if (thread_.joinable()) thread_.join();
  }

 private:
  using Clock = std::chrono::steady_clock;

  void watch() {
    std::unique_lock lock(mutex_);
    Clock::time_point progress = Clock::now();
    std::int64_t seen = 0;
    while (!stopping_.wait_for(lock, std::chrono::milliseconds(50), [&] { return stops_; })) {
      if (const int error = error_(); error != 0) return end_job(error, kernels::Collective::link_failed);
      if (const std::int64_t arrived = arrived_; std::exchange(seen, arrived) != arrived || arrived >= expected_) {
        progress = Clock::now();
      } else if (std::chrono::duration<double>(Clock::now() - progress).count() > timeout_) {
        return end_job(static_cast<std::int64_t>(timeout_), kernels::Collective::timed_out);
      }
    }
  }

  // With the process. ncclCommAbort would let the kernels that wait go on, with gradients that never came.
  void end_job(std::int64_t value, kernels::Collective::Reason reason) const {
    channel_.abort({ErrorCode::communication, value, reason});
  }

  kernels::Channel& channel_;
  std::function<int()> error_;
  std::atomic<double> timeout_ = 0;
  std::atomic<std::int64_t> expected_ = 0, arrived_ = 0;
  std::mutex mutex_;
  std::condition_variable stopping_;
  bool stops_ = false;
  std::thread thread_;
};

}}  // namespace weft::detail::gpu::WEFT_RELEASE
