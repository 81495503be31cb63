// An exchange between processes as a kernel, so that a capture replays it and a GPU queues it in its turn.
// src/distributed has the channel, on MPI, and src/cuda the GPU's body, on NCCL.
#pragma once

#include "weft/kernels/context.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

// All work in place.
struct Exchange {
  enum class Operation { none, sum, product, min, max, broadcast, gather };

  // Of all that the ranks must agree on. They compare it before any data moves. 0 is a rank's farewell.
  std::uint64_t signature = 0;
  Operation operation = Operation::none;
  std::byte* data = nullptr;  // a gather has `count` elements for each rank
  int count = 0;
  DType type = DType::uint8;
  int root = 0;

  constexpr Index element_size() const { return element_type(type).bytes(); }
};

// One rank's end of a series of exchanges, which run in order. A fault's bound is a place in `Collective::faults`.
class Channel {
 public:
  virtual void start(const Exchange& exchange) noexcept = 0;

  // Moves the started exchanges on without waiting, which a channel that `has_thread` does by itself.
  virtual void poll() noexcept = 0;

  // Waits for all that were started. After the first fault, the rest are dropped.
  virtual Fault finish() noexcept = 0;

  // Prints the fault, and ends every rank. It is for where nobody can be told.
  virtual void abort(const Fault& fault) noexcept = 0;

  int rank = 0;
  int size = 1;
  double timeout_seconds = 0;
  bool has_thread = false;     // and so any thread may call
  Channel* for_gpu = nullptr;  // compares a GPU's exchanges, which NCCL carries

  // What src/cuda keeps for the channel, how to wait for the exchanges that it has queued, and how to end it.
  void* gpu_state = nullptr;
  void (*wait_for_gpu)(void* state) = nullptr;
  void (*close_gpu)(void* state) = nullptr;

 protected:
  ~Channel() = default;
};

struct Collective {
  static constexpr const char* name = "collective";
  static constexpr bool precompiled = false;
  static constexpr bool checks = true;
  static constexpr bool stays_on_caller = true;  // the application's MPI may allow no other thread

  enum Reason { disagreement, ended, timed_out, link_failed };
  static constexpr const char* faults[] = {
      "the ranks are not making the same call, with the same shapes and options: rank 0 differs from rank ",
      "the job cannot go on, since another rank has failed or left the group: rank ",
      "another rank is stuck: this one has waited for the group's timeout, which in seconds is ",
      "NCCL has failed, and its exchanges would never end: its error is number "};

  enum class Phase { start, poll, finish };

  Channel* channel;
  Phase phase;
  Exchange exchange;  // `finish` has one too, so that a capture sees that its data changes until then

  constexpr Index operations() const { return 0; }

  void buffers(BufferVisitor& visit) const {
    const Index parts = exchange.operation == Exchange::Operation::gather ? channel->size : 1;
    visit(exchange.data, parts * exchange.count * exchange.element_size());
  }
};

inline void run(const Collective& kernel, Context& context) {
  switch (kernel.phase) {
    case Collective::Phase::start: return kernel.channel->start(kernel.exchange);
    case Collective::Phase::poll: return kernel.channel->poll();
    case Collective::Phase::finish: context.fault = kernel.channel->finish();
  }
}

}}  // namespace weft::detail::kernels::WEFT_RELEASE
