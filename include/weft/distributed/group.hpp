// The processes of a job that train together.
#pragma once

#ifndef WEFT_HAS_DISTRIBUTED
#error "weft::distributed needs the CMake target of that name"
#endif

#include <mpi.h>

#include "weft/datasets/batcher.hpp"
#include "weft/kernels/collective.hpp"

namespace weft::detail { inline namespace WEFT_RELEASE {

struct Membership {
  kernels::Channel* channel = nullptr;  // null on failure
  const char* problem = nullptr;
  int local_rank = 0;
  int local_size = 1;
  int cores = 1;
};

// A null `communicator` is the whole job, for which this starts MPI if nobody has.
Membership join_group(const MPI_Comm* communicator, double timeout_seconds) noexcept;

// Tells the other ranks, and does not wait for them. The whole job's channel stays until MPI ends.
void leave_group(kernels::Channel& channel) noexcept;

}}  // namespace weft::detail::WEFT_RELEASE

namespace weft::detail { inline namespace WEFT_CONFIG {

struct GroupState final : loading::Counted, Membership {
  explicit GroupState(const Membership& joined) : Membership(joined) {}
  ~GroupState() override {
    if (channel != nullptr) leave_group(*channel);
  }
};

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft::distributed { inline namespace WEFT_CONFIG {

struct ProcessGroupOptions {
  /// A rank that has waited so long for the others ends the whole job, with a message.
  double timeout_seconds = 1800;
};

/// A handle to some of the processes that `mpirun` started. Every one of them must make it, and then make the same
/// calls on it in the same order, from one thread at a time.
class ProcessGroup {
 public:
  /// All the processes; with no `mpirun`, just this one. If the program has not started MPI, this does, and MPI ends
  /// with the program.
  explicit ProcessGroup(const ProcessGroupOptions& options = {}) : state_(join(nullptr, options)) {}

  /// The processes of the application's own communicator. It works on a duplicate, so their messages never meet.
  ProcessGroup(MPI_Comm communicator, const ProcessGroupOptions& options) : state_(join(&communicator, options)) {}
  explicit ProcessGroup(std::same_as<MPI_Comm> auto communicator) : ProcessGroup(communicator, {}) {}

  /// False, without exceptions, if it could not be made.
  bool valid() const { return state_ && state_->channel != nullptr; }

  /// This process's number, from 0 to `size() - 1`.
  int rank() const { return valid() ? state_->channel->rank : 0; }
  int size() const { return valid() ? state_->channel->size : 1; }

  /// Likewise among the group's processes on this machine, as in `Cuda({.index = group.local_rank()})`.
  int local_rank() const { return valid() ? state_->local_rank : 0; }
  int local_size() const { return valid() ? state_->local_size : 1; }

  /// This process's share of the machine's cores, as in `Cpu({.threads = group.threads()})`.
  int threads() const { return valid() ? state_->cores : 1; }

  /// The options for a loader that gives this rank its slice of each batch.
  datasets::DataLoaderOptions shard(datasets::DataLoaderOptions options) const {
    options.rank = rank();
    options.world_size = size();
    return options;
  }

 private:
  friend struct detail::Access;

  static detail::GroupState* join(const MPI_Comm* communicator, const ProcessGroupOptions& options) {
    if (!(options.timeout_seconds > 0)) {
      return detail::fail(ErrorCode::invalid_argument, "ProcessGroup: timeout_seconds is ", options.timeout_seconds,
                          ", and must be above 0");
    }
    const detail::Membership joined = detail::join_group(communicator, options.timeout_seconds);
    if (joined.channel == nullptr) return detail::fail(ErrorCode::communication, "ProcessGroup: ", joined.problem);
    return new detail::GroupState(joined);
  }

  detail::Ref<detail::GroupState> state_;
};

}}  // namespace weft::distributed::WEFT_CONFIG
