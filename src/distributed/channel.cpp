#include "channel.hpp"

#include <algorithm>
#include <bit>
#include <cstdio>

namespace weft::detail { inline namespace WEFT_RELEASE {
namespace {

using kernels::Collective;
using kernels::Exchange;

MPI_Datatype type_of(const Exchange& exchange) {
  const MPI_Datatype with_sign[] = {MPI_INT8_T, MPI_INT16_T, MPI_INT32_T, MPI_INT64_T};
  const MPI_Datatype without[] = {MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T};
  if (exchange.type == DType::float32) return MPI_FLOAT;
  if (exchange.type == DType::float64) return MPI_DOUBLE;
  const int width = std::countr_zero(static_cast<unsigned>(exchange.element_size()));
  return element_type(exchange.type).kind == 'i' ? with_sign[width] : without[width];
}

MPI_Op reduction_of(const Exchange& exchange) {
  switch (exchange.operation) {
    case Exchange::Operation::product: return MPI_PROD;
    case Exchange::Operation::min: return MPI_MIN;
    case Exchange::Operation::max: return MPI_MAX;
    default: return MPI_SUM;
  }
}

}  // namespace

template <class Done>
void MpiChannel::wait_or_abort(const Done& done) {
  const auto start = std::chrono::steady_clock::now();
  wait_until([&] {
    if (done()) return true;
    if (std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() > timeout_seconds) {
      abort({ErrorCode::communication, static_cast<std::int64_t>(timeout_seconds), Collective::timed_out});
    }
    return false;
  });
}

MpiChannel::MpiChannel(MPI_Comm communicator, double timeout) : communicator_(communicator) {
  timeout_seconds = timeout;
  MPI_Comm_rank(communicator, &rank);
  MPI_Comm_size(communicator, &size);
  // MPI_Comm_dup would wait for good for a rank that never comes.
  MPI_Ibarrier(communicator, &request_);
  wait_or_abort([&] {
    int is_done = 0;
    MPI_Test(&request_, &is_done, MPI_STATUS_IGNORE);
    return is_done != 0;
  });
  MPI_Comm_dup(communicator, &communicator_);
  // Nothing can be done after MPI itself has failed, and this way it says why.
  MPI_Comm_set_errhandler(communicator_, MPI_ERRORS_ARE_FATAL);
  int level = 0;
  MPI_Query_thread(&level);
  has_thread = level == MPI_THREAD_MULTIPLE;
  signatures_.resize(static_cast<std::size_t>(size));
}

void MpiChannel::start(const Exchange& exchange) noexcept {
  const std::lock_guard lock(mutex_);
  if (fault_.code != ErrorCode::ok) return;
  if (departed_ >= 0 || is_leaving_) {
    fault_ = {ErrorCode::communication, is_leaving_ ? rank : departed_, Collective::ended};
    return;
  }
  queue_.push_back(exchange);
  advance();
  // Little data is over too soon to be worth waking a thread for.
  if (!has_thread || std::int64_t{exchange.count} * exchange.element_size() < 1 << 16) return;
  if (!thread_.joinable()) thread_ = std::thread(&MpiChannel::work, this);
  has_work_.notify_one();
}

void MpiChannel::poll() noexcept {
  const std::lock_guard lock(mutex_);
  advance();
}

kernels::Fault MpiChannel::finish() noexcept {
  const std::lock_guard lock(mutex_);
  wait_or_abort([&] { return is_leaving_ || advance(); });
  return std::exchange(fault_, {});
}

void MpiChannel::abort(const kernels::Fault& fault) noexcept {
  std::fprintf(stderr, "weft::distributed, on rank %d: %s%lld\n", rank, Collective::faults[fault.bound],
               static_cast<long long>(fault.value));
  MPI_Abort(communicator_, 1);
}

void MpiChannel::leave() {
  {
    const std::lock_guard lock(mutex_);
    if (std::exchange(is_leaving_, true)) return;
    if (departed_ < 0) queue_.emplace_back();
    advance();
  }
  has_work_.notify_one();
  if (thread_.joinable()) thread_.join();
}

bool MpiChannel::has_left() {
  const std::lock_guard lock(mutex_);
  if (!is_leaving_ || !advance()) return false;
  if (communicator_ != MPI_COMM_NULL) MPI_Comm_free(&communicator_);
  return true;
}

// Does what it can without waiting. True once the queue is empty.
bool MpiChannel::advance() {
  while (!queue_.empty()) {
    const Exchange& exchange = queue_.front();
    if (stage_ == Stage::waiting) {
      MPI_Iallgather(&exchange.signature, 1, MPI_UINT64_T, signatures_.data(), 1, MPI_UINT64_T, communicator_,
                     &request_);
      stage_ = Stage::comparing;
    }
    int is_done = 0;
    MPI_Test(&request_, &is_done, MPI_STATUS_IGNORE);
    if (is_done == 0) return false;
    if (stage_ == Stage::comparing && !ranks_agree()) {
      queue_.clear();
      if (is_leaving_ && departed_ < 0) queue_.emplace_back();
    } else if (stage_ == Stage::comparing && exchange.data != nullptr) {
      move_data(exchange);
      stage_ = Stage::moving;
      continue;
    } else {
      queue_.pop_front();
    }
    stage_ = Stage::waiting;
  }
  return true;
}

// Every rank comes to the same answer.
bool MpiChannel::ranks_agree() {
  const auto first = signatures_.begin();
  if (const auto gone = std::find(first, signatures_.end(), 0U); gone != signatures_.end()) {
    departed_ = static_cast<int>(gone - first);
    fault_ = {ErrorCode::communication, departed_, Collective::ended};
    return false;
  }
  const auto other = std::find_if(first, signatures_.end(), [&](std::uint64_t each) { return each != *first; });
  if (other == signatures_.end()) return true;
  fault_ = {ErrorCode::communication, other - first, Collective::disagreement};
  return false;
}

void MpiChannel::move_data(const Exchange& exchange) {
  MPI_Datatype type = type_of(exchange);
  if (exchange.operation == Exchange::Operation::broadcast) {
    MPI_Ibcast(exchange.data, exchange.count, type, exchange.root, communicator_, &request_);
  } else if (exchange.operation == Exchange::Operation::gather) {
    MPI_Iallgather(MPI_IN_PLACE, 0, type, exchange.data, exchange.count, type, communicator_, &request_);
  } else {
    MPI_Iallreduce(MPI_IN_PLACE, exchange.data, exchange.count, type, reduction_of(exchange), communicator_, &request_);
  }
}

// MPI moves data only while somebody calls it. This does so between naps, since it shares a core with the kernels.
void MpiChannel::work() {
  std::unique_lock lock(mutex_);
  while (!is_leaving_) {
    if (advance()) {
      has_work_.wait(lock);
    } else {
      has_work_.wait_for(lock, std::chrono::microseconds(200));
    }
  }
}

}}  // namespace weft::detail::WEFT_RELEASE
