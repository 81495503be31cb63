#include "cuda/libraries/cudnn.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

namespace {

constexpr int most_timed_plans = 10;

// Timing a shape costs some hundred of its runs, which a program whose shapes keep changing never earns back.
constexpr int most_timed_graphs = 512;

Outcome checked_cudnn(cudnnStatus_t status, const char* call) {
  return status == CUDNN_STATUS_SUCCESS ? Outcome{} : Outcome{ErrorCode::device, call, cudnnGetErrorString(status)};
}

class Event {
 public:
  Event() = default;
  Event(const Event&) = delete;
  ~Event() {
    if (raw != nullptr) cudaEventDestroy(raw);
  }

  Outcome record(cudaStream_t stream) {
    WEFT_TRY(checked(cudaEventCreateWithFlags(&raw, cudaEventDefault), "cudaEventCreateWithFlags"));
    return checked(cudaEventRecord(raw, stream), "cudaEventRecord");
  }

  cudaEvent_t raw = nullptr;
};

struct Planned {
  CudnnGraph graph;
  std::optional<GraphPlan> plan;  // none if cuDNN declined
  bool captured = false;          // a CUDA graph may hold the plan's compiled code
};

// Like the GPU's stream, the handle lasts as long as the process.
class Cudnn {
 public:
  Outcome run(Context& context, const PlanKey& key, const void* const* pointers,
              const std::function<GraphRequest()>& describe) {
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    WEFT_TRY(checked(cudaStreamIsCapturing(context.stream, &capture), "cudaStreamIsCapturing"));
    const bool capturing = capture != cudaStreamCaptureStatusNone;
    if (handle_ == nullptr) WEFT_TRY(checked_cudnn(cudnnCreate(&handle_), "cudnnCreate"));
    if (stream_ != context.stream) WEFT_TRY(checked_cudnn(cudnnSetStream(handle_, context.stream), "cudnnSetStream"));
    stream_ = context.stream;

    if (const auto found = plans_.find(key.bytes()); found != plans_.end()) {
      found->second.captured |= capturing;
      return execute(context, found->second, pointers);
    }
    if (plans_.size() >= context.attachment<LibraryLimits>().most_plans && !capturing) {
      WEFT_TRY(checked(cudaStreamSynchronize(stream_), "cudaStreamSynchronize"));
      std::erase_if(plans_, [](const auto& entry) { return !entry.second.captured; });
    }
    GraphRequest request = describe();
    const bool times =
        request.worth_timing && !capturing && !context.deterministic && timed_graphs_ < most_timed_graphs;
    timed_graphs_ += times ? 1 : 0;
    Planned fresh{std::move(request.graph), {}, capturing};
    PlanTarget target{handle_};
    if (request.family) {
      const std::string family(request.family->bytes());
      target.kernels = &kernels_.try_emplace(family, CUDNN_BACKEND_KERNEL_CACHE_DESCRIPTOR).first->second;
    }
    WEFT_TRY(choose(context, target, request.rules, times, pointers, fresh));
    const Planned& planned = plans_.emplace(key.bytes(), std::move(fresh)).first->second;
    return times || !planned.plan ? execute(context, planned, pointers) : Outcome{};
  }

 private:
  Outcome execute(Context& context, const Planned& planned, const void* const* pointers) const {
    if (!planned.plan) return declined;
    const Scratch workspace(context, static_cast<std::size_t>(planned.plan->workspace));
    if (!workspace) return workspace.failure();
    return checked_cudnn(planned.graph.execute(handle_, *planned.plan, pointers, workspace.as<void>()),
                         "cudnnBackendExecute");
  }

  // Keeps the first plan that runs, or the fastest. Having none is a failure only if it was not for want of support.
  Outcome choose(Context& context, const PlanTarget& target, const EngineRules& rules, bool times,
                 const void* const* pointers, Planned& planned) const {
    if (const cudnnStatus_t status = planned.graph.finish(target); status != CUDNN_STATUS_SUCCESS) {
      return is_refusal(status) ? Outcome{} : checked_cudnn(status, "cudnnBackendFinalize");
    }
    Outcome failure;
    float best = infinity<float>;
    int timed = 0;
    const cudnnStatus_t error = planned.graph.offer_plans(target, rules, [&](GraphPlan& plan) {
      const Scratch workspace(context, static_cast<std::size_t>(plan.workspace));
      if (!workspace) {
        failure = workspace.failure();
        return true;
      }
      const auto run_once = [&] { return planned.graph.execute(handle_, plan, pointers, workspace.as<void>()); };
      if (const cudnnStatus_t status = run_once(); status != CUDNN_STATUS_SUCCESS) {
        if (!is_refusal(status)) failure = checked_cudnn(status, "cudnnBackendExecute");
        cudaGetLastError();  // a launch that was refused must not be blamed on the plan that does run
        return true;
      }
      float milliseconds = 0;
      if (times) failure = time(run_once, milliseconds);
      if (times && !failure.ok()) return false;
      if (milliseconds < best) {
        best = milliseconds;
        planned.plan.emplace(std::move(plan));
      }
      return times && ++timed < most_timed_plans;
    });
    if (planned.plan) return {};
    return failure.ok() ? checked_cudnn(error, "cudnnBackendFinalize") : failure;
  }

  template <class Run>
  Outcome time(const Run& run_once, float& milliseconds) const {
    Event start;
    Event end;
    WEFT_TRY(start.record(stream_));
    for (int turn = 0; turn < 3; ++turn) WEFT_TRY(checked_cudnn(run_once(), "cudnnBackendExecute"));
    WEFT_TRY(end.record(stream_));
    WEFT_TRY(checked(cudaEventSynchronize(end.raw), "cudaEventSynchronize"));
    return checked(cudaEventElapsedTime(&milliseconds, start.raw, end.raw), "cudaEventElapsedTime");
  }

  cudnnHandle_t handle_ = nullptr;
  cudaStream_t stream_ = nullptr;
  PlanCache<Descriptor> kernels_;
  PlanCache<Planned> plans_;
  int timed_graphs_ = 0;
};

}  // namespace

Outcome run_graph(Context& context, LibraryJob job, PlanKey key, const void* const* pointers,
                  const std::function<GraphRequest()>& describe) {
  key.add(job, context.deterministic, context.tf32);
  return counted(context, job, context.attachment<Cudnn>().run(context, key, pointers, describe));
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE
