// Exchanges of a GPU's tensors, on NCCL. They run on a stream of their own, beside the kernels that follow.
#include "weft/kernels/collective.hpp"

#include "cuda/context.hpp"

#ifdef WEFT_HAS_NCCL
#include <nccl.h>

#include <memory>
#include <set>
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

// A group's use of one GPU. Like the GPU's runtime, it lasts as long as the process.
class Link {
 public:
  Outcome connect(kernels::Channel& channel, int index) {
    channel_ = channel.for_gpu;
    index_ = index;
    if (!channel_->has_thread) {
      return {ErrorCode::unsupported, nullptr, "a GPU's tensors need MPI_Init_thread with MPI_THREAD_MULTIPLE"};
    }
    ncclUniqueId id{};
    if (channel.rank == 0) WEFT_TRY(checked_nccl(ncclGetUniqueId(&id), "ncclGetUniqueId"));
    channel.start({1, Exchange::Operation::broadcast, reinterpret_cast<std::byte*>(&id), sizeof id});
    if (channel.finish().code != ErrorCode::ok) {
      return {ErrorCode::communication, nullptr, "another rank has failed, or is making another call"};
    }
    WEFT_TRY(checked_nccl(ncclCommInitRank(&communicator_, channel.size, id, channel.rank), "ncclCommInitRank"));
    WEFT_TRY(checked(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "cudaStreamCreateWithFlags"));
    return checked(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "cudaEventCreateWithFlags");
  }

  Outcome start(const Exchange& exchange, const Context& context) {
    if (context.index != index_) return {ErrorCode::invalid_argument, nullptr, "a rank's tensors must be on one GPU"};
    WEFT_TRY(follow(stream_, context.stream));
    is_busy_ = true;
    // A graph keeps the pointer, so there is one for each signature, for good.
    const Check& check = *checks_.emplace(exchange.signature, channel_).first;
    WEFT_TRY(checked(cudaLaunchHostFunc(stream_, compare, const_cast<Check*>(&check)), "cudaLaunchHostFunc"));
    if (exchange.data == nullptr) return {};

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

  Outcome finish(const Context& context) {
    return std::exchange(is_busy_, false) ? follow(context.stream, stream_) : Outcome{};
  }

  // A graph's exchanges are not on `stream_`. At the program's end CUDA may have gone, and then nothing is queued.
  static void wait(void* link) {
    int before = 0;
    if (cudaGetDevice(&before) != cudaSuccess) return;
    if (cudaSetDevice(static_cast<Link*>(link)->index_) == cudaSuccess) cudaDeviceSynchronize();
    cudaSetDevice(before);
  }

 private:
  using Check = std::pair<std::uint64_t, kernels::Channel*>;

  // NCCL would wait for ever for a rank that is elsewhere. This runs on the stream, so in each replay of a graph too.
  static void compare(void* state) {
    const auto& [signature, channel] = *static_cast<const Check*>(state);
    channel->start({signature});
    if (const kernels::Fault fault = channel->finish(); fault.code != ErrorCode::ok) channel->abort(fault);
  }

  Outcome follow(cudaStream_t later, cudaStream_t earlier) {
    WEFT_TRY(checked(cudaEventRecord(event_, earlier), "cudaEventRecord"));
    return checked(cudaStreamWaitEvent(later, event_, 0), "cudaStreamWaitEvent");
  }

  kernels::Channel* channel_ = nullptr;
  int index_ = 0;
  ncclComm_t communicator_ = nullptr;
  cudaStream_t stream_ = nullptr;
  cudaEvent_t event_ = nullptr;
  bool is_busy_ = false;
  std::set<Check> checks_;
};

}  // namespace

template <>
Outcome run_compiled(const Collective& kernel, Context& context) {
  kernels::Channel& channel = *kernel.channel;
  if (channel.gpu_state == nullptr) {
    auto link = std::make_unique<Link>();
    WEFT_TRY(link->connect(channel, context.index));
    channel.gpu_state = link.release();
    channel.wait_for_gpu = Link::wait;
  }
  Link& link = *static_cast<Link*>(channel.gpu_state);
  return kernel.phase == Collective::Phase::start ? link.start(kernel.exchange, context) : link.finish(context);
}

#else

template <>
Outcome run_compiled(const Collective& /*kernel*/, Context& /*context*/) {
  return {ErrorCode::unsupported, nullptr, "a GPU's tensors need NCCL, and this Weft was built without it"};
}

#endif

}}  // namespace weft::detail::gpu::WEFT_RELEASE
