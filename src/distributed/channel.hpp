// A channel on an MPI communicator.
//
// The ranks gather each other's signatures before each exchange. So a rank that makes another call, or that leaves,
// is an error on all the others, where MPI alone would hang or mix up the data.
#pragma once

#include <mpi.h>

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "weft/kernels/collective.hpp"

namespace weft::detail { inline namespace WEFT_RELEASE {

// Passes time until `done()`: first awake, since most waits are short, and then asleep, to leave the core to others.
template <class Done>
void wait_until(const Done& done) {
  const auto start = std::chrono::steady_clock::now();
  while (!done()) {
    if (std::chrono::steady_clock::now() - start < std::chrono::milliseconds(20)) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }
}

class MpiChannel final : public kernels::Channel {
 public:
  // Works on a duplicate, which every rank of `communicator` must make.
  MpiChannel(MPI_Comm communicator, double timeout);
  MpiChannel(const MpiChannel&) = delete;
  MpiChannel& operator=(const MpiChannel&) = delete;

  void start(const kernels::Exchange& exchange) noexcept override;
  void poll() noexcept override;
  kernels::Fault finish() noexcept override;
  void abort(const kernels::Fault& fault) noexcept override;

  // Queues the farewell, once. Later exchanges fail.
  void leave();

  // Moves the farewell on. Once it is over, this frees what MPI holds and returns true.
  bool has_left();

 private:
  enum class Stage { waiting, comparing, moving };

  template <class Done>
  void wait_or_abort(const Done& done);

  bool advance();
  bool ranks_agree();
  void move_data(const kernels::Exchange& exchange);
  void work();

  MPI_Comm communicator_;
  std::mutex mutex_;
  std::deque<kernels::Exchange> queue_;
  Stage stage_ = Stage::waiting;  // of the queue's first
  MPI_Request request_ = MPI_REQUEST_NULL;
  std::vector<std::uint64_t> signatures_;
  kernels::Fault fault_{};
  int departed_ = -1;  // a rank that has left
  bool is_leaving_ = false;

  std::thread thread_;
  std::condition_variable has_work_;
};

}}  // namespace weft::detail::WEFT_RELEASE
