// Exchanges of a GPU's tensors, on NCCL. They run on a stream of their own, beside the kernels that follow.
#include "weft/kernels/collective.hpp"

#include "cuda/context.hpp"

#ifdef WEFT_HAS_NCCL
#include <nccl.h>

#include <memory>

#include "cuda/watchdog.hpp"
#endif

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

using kernels::Collective;

#ifdef WEFT_HAS_NCCL

namespace {

using kernels::Exchange;

Outcome checked_nccl(ncclResult_t result, const char* call) {
  return result == ncclSuccess ? Outcome{} : Outcome{ErrorCode::communication, call, ncclGetErrorString(result)};
}

ncclDataType_t type_of(const Exchange& exchange) {
  switch (exchange.type) {
    case DType::float32: return ncclFloat32;
    case DType::float64: return ncclFloat64;
    case DType::int32: return ncclInt32;
    case DType::int64: return ncclInt64;
    default: return ncclUint8;
  }
}

ncclRedOp_t reduction_of(const Exchange& exchange) {
  switch (exchange.operation) {
    case Exchange::Operation::product: return ncclProd;
    case Exchange::Operation::min: return ncclMin;
    case Exchange::Operation::max: return ncclMax;
    default: return ncclSum;
  }
}

// A group's use of one GPU. The group holds it, and so does each graph with an exchange, since NCCL would wait for
// those graphs before it destroyed the communicator.
class Link : public std::enable_shared_from_this<Link> {
 public:
  Link(kernels::Channel& channel, int index)
      : channel_(channel.for_gpu), index_(index), watchdog_(*channel_, [this] { return asynchronous_error(); }) {}
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  ~Link() {
    const bool has_cuda = wait();
    watchdog_.stop();
    if (!has_cuda) return;
    if (communicator_ != nullptr) ncclCommDestroy(communicator_);
    if (event_ != nullptr) cudaEventDestroy(event_);
    if (stream_ != nullptr) cudaStreamDestroy(stream_);
  }

  Outcome connect(kernels::Channel& channel) {
    if (!channel_->has_thread) {
      return {ErrorCode::unsupported, nullptr, "a GPU's tensors need MPI_Init_thread with MPI_THREAD_MULTIPLE"};
    }
    ncclUniqueId id{};
    if (channel.rank == 0) WEFT_TRY(checked_nccl(ncclGetUniqueId(&id), "ncclGetUniqueId"));
    channel.start({1, Exchange::Operation::broadcast, reinterpret_cast<std::byte*>(&id), sizeof id});
    if (channel.finish().code != ErrorCode::ok) {
      return {ErrorCode::communication, nullptr, "another rank has failed, or is making another call"};
    }
    ncclComm_t made = nullptr;
    watchdog_.expect();
    const ncclResult_t result = ncclCommInitRank(&made, channel.size, id, channel.rank);
    watchdog_.arrive();
    WEFT_TRY(checked_nccl(result, "ncclCommInitRank"));
    communicator_ = made;
    WEFT_TRY(checked(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "cudaStreamCreateWithFlags"));
    return checked(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "cudaEventCreateWithFlags");
  }

  // NCCL would wait for ever for a rank that is elsewhere, so the hosts compare each exchange first. A replay is queued
  // before its answers come, since a rank that runs the same step op by op may wait for its GPU in between.
  Outcome start(const Exchange& exchange, const Context& context) {
    if (context.index != index_) return {ErrorCode::invalid_argument, nullptr, "a rank's tensors must be on one GPU"};
    if (context.host_parts != nullptr) {
      context.host_parts->push_back(
          {[self = shared_from_this(), exchange] { return self->propose(exchange); }, [this] { agree(); }});
    } else {
      WEFT_TRY(propose(exchange));
      agree();
    }
    if (exchange.data == nullptr) return {};
    WEFT_TRY(follow(stream_, context.stream));
    is_busy_ = true;
    WEFT_TRY(move_data(exchange));
    // A host function may make no CUDA call, and so no call of MPI's either.
    const auto arrive = [](void* watchdog) { static_cast<Watchdog*>(watchdog)->arrive(); };
    return checked(cudaLaunchHostFunc(stream_, arrive, &watchdog_), "cudaLaunchHostFunc");
  }

  Outcome finish(const Context& context) {
    return std::exchange(is_busy_, false) ? follow(context.stream, stream_) : Outcome{};
  }

  // A graph's exchanges are not on `stream_`. At the program's end CUDA may have gone, and then this is false.
  bool wait() const {
    int before = 0;
    if (cudaGetDevice(&before) != cudaSuccess) return false;
    const bool waited = cudaSetDevice(index_) == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess;
    cudaSetDevice(before);
    return waited;
  }

  void leave() {
    watchdog_.stop();
    channel_ = nullptr;
  }

 private:
  int asynchronous_error() const {
    ncclResult_t state = ncclSuccess;
    if (communicator_ == nullptr) return 0;
    const ncclResult_t asked = ncclCommGetAsyncError(communicator_, &state);
    return asked != ncclSuccess ? asked : state == ncclInProgress ? ncclSuccess : state;
  }

  Outcome propose(const Exchange& exchange) {
    if (channel_ == nullptr) return {ErrorCode::communication, nullptr, "this rank has left the group"};
    channel_->start({exchange.signature});
    if (exchange.data != nullptr) watchdog_.expect();
    return {};
  }

  void agree() const {
    if (const kernels::Fault fault = channel_->finish(); fault.code != ErrorCode::ok) channel_->abort(fault);
  }

  Outcome move_data(const Exchange& exchange) const {
    const auto count = static_cast<std::size_t>(exchange.count);
    const std::size_t bytes = count * static_cast<std::size_t>(exchange.element_size());
    std::byte* data = exchange.data;
    if (exchange.operation == Exchange::Operation::broadcast) {
      return checked_nccl(ncclBroadcast(data, data, bytes, ncclUint8, exchange.root, communicator_, stream_),
                          "ncclBroadcast");
    }
    if (exchange.operation == Exchange::Operation::gather) {
      const std::byte* own = data + bytes * static_cast<std::size_t>(channel_->rank);
      return checked_nccl(ncclAllGather(own, data, bytes, ncclUint8, communicator_, stream_), "ncclAllGather");
    }
    return checked_nccl(
        ncclAllReduce(data, data, count, type_of(exchange), reduction_of(exchange), communicator_, stream_),
        "ncclAllReduce");
  }

  Outcome follow(cudaStream_t later, cudaStream_t earlier) {
    WEFT_TRY(checked(cudaEventRecord(event_, earlier), "cudaEventRecord"));
    return checked(cudaStreamWaitEvent(later, event_, 0), "cudaStreamWaitEvent");
  }

  kernels::Channel* channel_;
  int index_;
  std::atomic<ncclComm_t> communicator_ = nullptr;
  cudaStream_t stream_ = nullptr;
  cudaEvent_t event_ = nullptr;
  bool is_busy_ = false;
  Watchdog watchdog_;
};

using SharedLink = std::shared_ptr<Link>;

Link& link_in(void* state) { return **static_cast<SharedLink*>(state); }

}  // namespace

template <>
Outcome run_compiled(const Collective& kernel, Context& context) {
  kernels::Channel& channel = *kernel.channel;
  if (channel.gpu_state == nullptr) {
    auto link = std::make_shared<Link>(channel, context.index);
    WEFT_TRY(link->connect(channel));
    channel.gpu_state = new SharedLink(std::move(link));
    channel.wait_for_gpu = [](void* state) { link_in(state).wait(); };
    channel.close_gpu = [](void* state) {
      link_in(state).leave();
      delete static_cast<SharedLink*>(state);
    };
  }
  Link& link = link_in(channel.gpu_state);
  return kernel.phase == Collective::Phase::start ? link.start(kernel.exchange, context) : link.finish(context);
}

#else

template <>
Outcome run_compiled(const Collective& /*kernel*/, Context& /*context*/) {
  return {ErrorCode::unsupported, nullptr, "a GPU's tensors need NCCL, and this Weft was built without it"};
}

#endif

}}  // namespace weft::detail::gpu::WEFT_RELEASE
