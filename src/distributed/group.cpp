// Starts and ends MPI, and keeps each group's channels until its farewell is over.
#include "weft/distributed/group.hpp"

#include <algorithm>
#include <cstdlib>
#include <list>

#include "channel.hpp"

#ifdef __linux__
#include <sched.h>
#endif

namespace weft::detail { inline namespace WEFT_RELEASE {
namespace {

// The cores that this process may run on, if every process on the machine is to have its own.
int share_of_cores(int processes) {
  int share = static_cast<int>(std::thread::hardware_concurrency()) / processes;
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) share = std::min(share, CPU_COUNT(&allowed));
#endif
  return std::max(share, 1);
}

struct Group {
  Group(MPI_Comm communicator, double timeout) : channel(communicator, timeout), for_gpu(communicator, timeout) {
    channel.for_gpu = &for_gpu;
    membership.channel = &channel;
    MPI_Comm machine = MPI_COMM_NULL;
    MPI_Comm_split_type(communicator, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &membership.local_rank);
    MPI_Comm_size(machine, &membership.local_size);
    MPI_Comm_free(&machine);
    membership.cores = share_of_cores(membership.local_size);
  }

  void leave() {
    channel.leave();
    if (channel.gpu_state != nullptr) {
      std::exchange(channel.wait_for_gpu, nullptr)(channel.gpu_state);
      channel.close_gpu(std::exchange(channel.gpu_state, nullptr));
    }
    for_gpu.leave();
  }

  bool has_left() {
    const bool first = channel.has_left();
    return for_gpu.has_left() && first;
  }

  MpiChannel channel, for_gpu;
  Membership membership;
  bool is_held = true;  // by a ProcessGroup, which may outlive MPI
};

struct Groups {
  std::mutex mutex;
  std::list<Group> all;
  Group* whole_job = nullptr;
  bool is_watching = false;
};

// Never destroyed, since MPI may end after the program's static objects.
Groups& groups() {
  static Groups& the = *new Groups;
  return the;
}

// MPI_Finalize calls this first. It waits for the others to answer on both channels, and so keeps this rank from MPI's
// last barrier while they fail on one. Open MPI 4.1's mpirun can hang if a job fails with a rank at that barrier.
int leave_all(MPI_Comm /*self*/, int /*key*/, void* /*value*/, void* /*state*/) {
  const std::lock_guard lock(groups().mutex);
  for (Group& group : groups().all) group.leave();
  wait_until([] {
    bool all_have = true;
    for (Group& group : groups().all) all_have = group.has_left() && all_have;
    return all_have;
  });
  return MPI_SUCCESS;
}

void end_mpi() {
  int has_ended = 0;
  MPI_Finalized(&has_ended);
  if (has_ended == 0) MPI_Finalize();
}

void start_mpi() {
  int level = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level);
#ifdef __GLIBC__
  // MPI_Finalize waits for the others. Without it mpirun ends them at once, whatever they are doing.
  on_exit([](int status, void* /*state*/) { status == 0 ? end_mpi() : void(); }, nullptr);
#else
  std::atexit(end_mpi);
#endif
}

}  // namespace

Membership join_group(const MPI_Comm* communicator, double timeout_seconds) noexcept {
  Groups& known = groups();
  const std::lock_guard lock(known.mutex);
  int has_started = 0;
  int has_ended = 0;
  MPI_Initialized(&has_started);
  MPI_Finalized(&has_ended);
  if (has_ended != 0) return {nullptr, "MPI has ended"};
  if (communicator != nullptr) {
    if (has_started == 0) return {nullptr, "call MPI_Init before adopting a communicator"};
    if (*communicator == MPI_COMM_NULL) return {nullptr, "the communicator is MPI_COMM_NULL"};
    int joins_two = 0;
    MPI_Comm_test_inter(*communicator, &joins_two);
    if (joins_two != 0) return {nullptr, "an intercommunicator is two groups: merge it first"};
  }
  if (has_started == 0) start_mpi();
  if (!std::exchange(known.is_watching, true)) {
    int key = 0;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, leave_all, &key, nullptr);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
    MPI_Comm_free_keyval(&key);
  }
  known.all.remove_if([](Group& group) { return !group.is_held && group.has_left(); });

  if (communicator == nullptr && known.whole_job == nullptr) {
    known.whole_job = &known.all.emplace_back(MPI_COMM_WORLD, timeout_seconds);
  }
  Group& group = communicator == nullptr ? *known.whole_job : known.all.emplace_back(*communicator, timeout_seconds);
  group.channel.timeout_seconds = group.for_gpu.timeout_seconds = timeout_seconds;
  return group.membership;
}

void leave_group(kernels::Channel& channel) noexcept {
  const std::lock_guard lock(groups().mutex);
  for (Group& group : groups().all) {
    if (&group.channel != &channel || &group == groups().whole_job) continue;
    group.leave();
    group.is_held = false;
  }
}

}}  // namespace weft::detail::WEFT_RELEASE
