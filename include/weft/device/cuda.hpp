// An NVIDIA GPU as a device. It needs `weft::cuda`, and no CUDA header or compiler.
#pragma once

#include "weft/device/cuda_calls.hpp"
#include "weft/device/launch.hpp"
#include "weft/device/list.hpp"

#ifndef WEFT_HAS_CUDA
#error "Cuda needs the CMake target weft::cuda"
#endif

namespace weft { inline namespace WEFT_CONFIG {

struct CudaOptions {
  /// Starts the device's random stream, which is that of a `Cpu` with this seed.
  std::uint64_t seed = 0;

  /// Which GPU, from 0 to `Cuda::device_count() - 1`.
  int index = 0;

  /// Lets float32 matrix products and convolutions round their operands to 10 bits of fraction, for the tensor cores.
  bool tf32 = false;

  /// The same bits from run to run, on one kind of GPU with the same libraries.
  bool deterministic = false;
};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

WEFT_COLD inline bool report(const char* op, gpu::Runtime* runtime, const gpu::Outcome& outcome) {
  if (outcome.code == ErrorCode::out_of_memory && outcome.bytes != 0 && runtime != nullptr) {
    const MemoryStats stats = gpu::memory(*runtime);
    const gpu::Facts& facts = gpu::facts(*runtime);
    return fail(outcome.code, op, ": out of memory on GPU ", facts.index, ": asked for ", outcome.bytes, " bytes with ",
                stats.used_bytes, " in use and ", stats.cached_bytes, " cached, of ", facts.total_bytes);
  }
  const bool named = outcome.call != nullptr;
  return fail(outcome.code, op, ": ", named ? outcome.call : "", named ? ": " : "",
              outcome.reason != nullptr ? outcome.reason : "the call failed");
}

// What a GPU's `RunKernel` is handed. It fills in `launch`, and dispatches it unless that is left to a graph.
struct CudaCall : kernels::Context {
  gpu::Launch launch;
  bool is_for_graph = false;
  gpu::Outcome outcome{};
  std::size_t scratch_bytes = 0;
};

struct CudaState : DeviceState {
  static constexpr bool computes_halves = true;

  CudaState(gpu::Runtime& opened, const CudaOptions& chosen)
      : DeviceState(cuda_kind, Index{-1}), runtime(opened), options(chosen) {
    seed = chosen.seed;
  }

  // Null after an error.
  WEFT_COLD static CudaState* make(const CudaOptions& options) {
    int count = 0;
    if (const gpu::Outcome counted = gpu::count_gpus(count); !counted.ok()) {
      return fail(ErrorCode::device, "Cuda: there is no GPU to use: ", counted.reason);
    }
    if (options.index < 0 || options.index >= count) {
      return fail(ErrorCode::device, "Cuda: there is no GPU ", options.index, " among ", count);
    }
    gpu::Runtime* runtime = nullptr;
    if (const gpu::Outcome opened = gpu::open(options.index, runtime); !opened.ok()) {
      report("Cuda", nullptr, opened);
      return nullptr;
    }
    auto* state = new (std::nothrow) CudaState(*runtime, options);
    if (state != nullptr) return state;
    gpu::close(*runtime);
    return fail(ErrorCode::out_of_memory, "Cuda: out of memory");
  }

  static void destroy(DeviceState& device) {
    auto* state = static_cast<CudaState*>(&device);
    if (state->random != nullptr) gpu::release(state->runtime, state->random);
    gpu::close(state->runtime);
    delete state;
  }

  static gpu::Runtime& runtime_of(DeviceState& device) { return static_cast<CudaState&>(device).runtime; }

  static void explain(const char* op, DeviceState& device, std::size_t bytes) {
    gpu::Outcome outcome = gpu::allocation_failure(runtime_of(device));
    outcome.bytes = bytes;
    report(op, &runtime_of(device), outcome);
  }

  static bool accept_for_capture(DeviceState& device, const gpu::Outcome& outcome) {
    return static_cast<CudaState&>(device).accept("capture", outcome);
  }

  static CudaCall call_for(const LaunchCall& call) {
    const CudaOptions& chosen = static_cast<CudaState*>(call.device)->options;
    return {{}, {call.kernel, nullptr, call.op, call.type->faults, chosen.deterministic, chosen.tf32}};
  }

  static bool run_alone(const LaunchCall& launch, std::size_t& scratch_used) {
    CudaCall call = call_for(launch);
    run_profiled(launch, call);
    scratch_used = call.scratch_bytes;
    return static_cast<CudaState*>(launch.device)->accept(launch.op, call.outcome);
  }

  WEFT_COLD static void* make_graph(DeviceState& device, const PlacedLaunch* launches, Index count) {
    const char* op = "capture";
    List<gpu::Launch> all;
    if (!all.make_room(op, &device, count)) return nullptr;
    for (const PlacedLaunch& placed : std::span(launches, launches + count)) {
      CudaCall call = call_for(placed.call);
      call.is_for_graph = true;
      call.launch.scratch = placed.scratch;
      call.launch.scratch_bytes = placed.scratch_bytes;
      placed.call.run(placed.call.kernel, device, call);
      all.push(call.launch);
    }
    gpu::Graph* graph = nullptr;
    const gpu::Outcome made =
        gpu::make_graph(runtime_of(device), all.begin(), static_cast<std::size_t>(count), graph, op);
    return static_cast<CudaState&>(device).accept(op, made) ? graph : nullptr;
  }

  static constexpr DeviceQueue cuda_queue{
      512,
      [](DeviceState& device) -> const void* { return &runtime_of(device); },
      [](const kernels::Context& context) { return static_cast<const CudaCall&>(context).scratch_bytes; },
      make_graph,
      [](DeviceState& device, void* graph) {
        return accept_for_capture(device, gpu::launch_graph(runtime_of(device), static_cast<gpu::Graph*>(graph)));
      },
      [](DeviceState& device, void* graph) { gpu::destroy_graph(runtime_of(device), static_cast<gpu::Graph*>(graph)); },
      [](DeviceState& device, void* to, const void* from, std::size_t bytes) {
        return accept_for_capture(device, gpu::copy(runtime_of(device), to, from, bytes));
      },
      run_alone,
      [](DeviceState& device) { gpu::wait(runtime_of(device)); },
      gpu::last_detour};

  // Waits for the GPU. False after an error, which may be that of an earlier op.
  WEFT_NOINLINE static bool download(const char* op, DeviceState& device, void* to, const void* from,
                                     std::size_t bytes) {
    gpu::Fault fault{};
    if (!static_cast<CudaState&>(device).accept(op, gpu::download(runtime_of(device), to, from, bytes, fault)))
      return false;
    const auto code = static_cast<ErrorCode>(fault.code);
    return code == ErrorCode::ok || report_fault(fault.op, device, {code, fault.value, fault.bound}, fault.messages);
  }

  static bool upload(const char* op, DeviceState& device, void* to, const void* from, std::size_t bytes) {
    return static_cast<CudaState&>(device).accept(op, gpu::upload(runtime_of(device), to, from, bytes));
  }

  // In the GPU's memory. It is not 0 from a kernel's fault until the next read.
  static const std::int32_t* fault_flag(DeviceState& device) { return &gpu::facts(runtime_of(device)).fault->code; }

  static constexpr Kind cuda_kind{
      [](DeviceState& device, std::size_t bytes) { return gpu::allocate(runtime_of(device), bytes); },
      [](DeviceState& device, void* block, std::size_t /*bytes*/) { gpu::release(runtime_of(device), block); },
      destroy,
      explain,
      download,
      upload,
      &cuda_queue};

  // False after an error that names `op`.
  bool accept(const char* op, const gpu::Outcome& outcome) const {
    return outcome.ok() || report(op, &runtime, outcome);
  }

  gpu::Runtime& runtime;
  CudaOptions options;
};

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// A handle. Its copies share one random stream and the options, and its tensors keep it alive. Ops are queued, and
/// the program waits only when it reads a value. All devices on one GPU share its queue and its allocator.
class Cuda {
 public:
  using WeftState = detail::CudaState;

  /// It is an error if there is no such GPU.
  Cuda() : Cuda(CudaOptions{}) {}

  WEFT_COLD explicit Cuda(const CudaOptions& options) : state_(WeftState::make(options)) {
    if (state() == nullptr) return;
    state_->random = static_cast<detail::RandomStream*>(detail::gpu::allocate(runtime(), sizeof(detail::RandomStream)));
    if (state_->random == nullptr) {
      const detail::DeviceRef failed = std::move(state_);
      WeftState::explain("Cuda", *failed.get(), sizeof(detail::RandomStream));
    }
    manual_seed(options.seed);
  }

  // A move would leave a device that holds nothing, so there is only the copy.
  Cuda(const Cuda&) = default;
  Cuda& operator=(const Cuda&) = default;
  ~Cuda() = default;

  /// How many GPUs the process can use. 0 where there is no driver.
  static int device_count() {
    int count = 0;
    return detail::gpu::count_gpus(count).ok() ? count : 0;
  }

  int index() const { return state() != nullptr ? state()->options.index : -1; }

  /// The card's name, such as "NVIDIA H100 80GB HBM3".
  const char* name() const { return state() != nullptr ? detail::gpu::facts(runtime()).name : ""; }

  /// The `cudaStream_t` that all work on this GPU is queued on, for a program's own kernels.
  CUstream_st* stream() const { return state() != nullptr ? detail::gpu::facts(runtime()).stream : nullptr; }

  /// Waits for all the queued work, and reports an error that it met.
  void synchronize() const {
    if (state() != nullptr) detail::download("synchronize", *state(), nullptr, nullptr, 0);
  }

  /// What Weft holds of the GPU's memory.
  MemoryStats memory() const { return state() != nullptr ? detail::gpu::memory(runtime()) : MemoryStats{}; }

  /// Lowers `memory().peak_bytes` to what is in use now.
  void reset_peak_memory() const {
    if (state() != nullptr) detail::gpu::reset_peak_memory(runtime());
  }

  /// Gives the cached memory back to the driver.
  void release_cache() const {
    if (state() == nullptr) return;
    detail::gpu::release_cache(runtime());
    state_->host.release_cache();
  }

  /// Starts the random stream again.
  void manual_seed(std::uint64_t seed) const {
    const detail::RandomStream start{seed, 0};
    if (state() == nullptr || !detail::note_seed(*state(), seed)) return;
    detail::upload("manual_seed", *state(), state_->random, &start, sizeof start);
  }

  /// Whether both are handles to one device.
  friend bool operator==(const Cuda& a, const Cuda& b) { return a.state_.get() == b.state_.get(); }

 private:
  friend struct detail::Access;
  explicit Cuda(detail::DeviceState* shared) : state_(shared) {}

  WeftState* state() const { return static_cast<WeftState*>(state_.get()); }
  detail::gpu::Runtime& runtime() const { return state()->runtime; }

  detail::DeviceRef state_;
};

}}  // namespace weft::WEFT_CONFIG
