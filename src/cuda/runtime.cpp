// A GPU's stream, memory and fault flag. A runtime is never destroyed: when a process ends, CUDA and its libraries
// may go before a static tensor does.
#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <mutex>
#include <string_view>

#include "cuda/allocator.hpp"
#include "cuda/staging.hpp"
#include "weft/device/cuda_calls.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

// Pinned memory for what a read brings back, so that a small one and the fault flag cost one wait together.
struct Landing {
  Fault fault;
  std::byte values[4096];
};

struct Runtime : Context {
  Runtime(int gpu, bool caches) : allocator(gpu, caches) { index = gpu; }

  // A call that fails can be repeated.
  Outcome start() {
    WEFT_TRY(make_current());
    WEFT_TRY(checked(cudaGetDeviceProperties(&properties, index), "cudaGetDeviceProperties"));
    multiprocessors = properties.multiProcessorCount;
    architecture = 10 * properties.major + properties.minor;
    shared_memory_bytes = properties.sharedMemPerBlockOptin;
    if (stream == nullptr) {
      WEFT_TRY(checked(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags"));
    }
    void* memory = nullptr;
    if (landing == nullptr) {
      WEFT_TRY(checked(cudaMallocHost(&memory, sizeof(Landing)), "cudaMallocHost"));
      landing = static_cast<Landing*>(memory);
    }
    if (faults.flag == nullptr) {
      WEFT_TRY(checked(cudaMalloc(&memory, sizeof(Fault)), "cudaMalloc"));
      faults.flag = static_cast<Fault*>(memory);
    }
    facts = {index, properties.name, properties.totalGlobalMem, stream, faults.flag};
    return {};
  }

  // The program, or another device, may have changed the thread's GPU.
  Outcome make_current() const { return checked(cudaSetDevice(index), "cudaSetDevice"); }

  Outcome clear_fault() const {
    return checked(cudaMemsetAsync(faults.flag, 0, sizeof(Fault), stream), "cudaMemsetAsync");
  }

  Outcome fetch(void* to, const void* from, std::size_t bytes) const {
    if (bytes == 0) return {};
    return checked(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream), "cudaMemcpyAsync");
  }

  // Runs a kernel's host code, which queues its work.
  Outcome queue(const Launch& launch) {
    deterministic = launch.deterministic;
    tf32 = launch.tf32;
    faults.op = launch.op;
    faults.messages = launch.messages;
    scratch_used = scratch_peak = 0;
    detour = nullptr;
    WEFT_TRY(launch.run(launch.kernel, *this));
    return checked(cudaGetLastError(), "a kernel's launch");
  }

  // A graph keeps its addresses, so its launches stack their scratch space in memory that is planned for them.
  void* take_scratch(std::size_t bytes) {
    const std::size_t end = scratch_used + rounded(bytes);
    void* block = in_graph == nullptr              ? allocator.allocate(bytes)
                  : end <= in_graph->scratch_bytes ? in_graph->scratch + scratch_used
                                                   : nullptr;
    if (block != nullptr) scratch_peak = std::max(scratch_peak, scratch_used = end);
    return block;
  }

  void give_scratch(void* block, std::size_t bytes) {
    if (in_graph == nullptr) allocator.release(block);
    if (in_graph == nullptr || block == in_graph->scratch + scratch_used - rounded(bytes))
      scratch_used -= rounded(bytes);
  }

  static std::size_t rounded(std::size_t bytes) { return (bytes + 511) / 512 * 512; }

  const Launch* in_graph = nullptr;
  std::size_t scratch_used = 0;
  std::size_t scratch_peak = 0;

  std::mutex mutex;
  Allocator allocator;
  Staging staging;
  Landing* landing = nullptr;
  std::map<const void*, void*> attachments;
  cudaDeviceProp properties{};
  Facts facts{};
  int users = 0;
};

struct Graph {
  cudaGraphExec_t runnable = nullptr;
  std::vector<HostPart> host_parts;
};

namespace {

thread_local const char* detour_taken = nullptr;

constexpr Outcome no_host_memory{ErrorCode::out_of_memory, nullptr, "the host is out of memory"};

struct Registry {
  std::mutex mutex;
  std::map<int, Runtime> runtimes;
};

Registry& registry() {
  alignas(Registry) static std::byte room[sizeof(Registry)];
  static auto* const only = new (room) Registry;
  return *only;
}

std::atomic<bool> several_gpus = false;

// Calls `action` with the runtime locked and its GPU current.
template <class Action>
Outcome on_gpu(Runtime& runtime, Action action) noexcept {
  const std::lock_guard lock(runtime.mutex);
  WEFT_TRY(runtime.make_current());
  try {
    return action();
  } catch (const std::bad_alloc&) {
    return no_host_memory;
  }
}

}  // namespace

Outcome checked(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return {};
  // The runtime keeps the error too, and the next launch would be blamed for it.
  static_cast<void>(cudaGetLastError());
  return {status == cudaErrorMemoryAllocation ? ErrorCode::out_of_memory : ErrorCode::device, call,
          cudaGetErrorString(status)};
}

void* Context::find_attachment(const void* key, void* (*make)()) {
  void*& attached = static_cast<Runtime*>(this)->attachments[key];
  if (attached == nullptr) attached = make();
  return attached;
}

Scratch::Scratch(Context& context, std::size_t bytes)
    : context_(context),
      bytes_(bytes),
      block_(bytes != 0 ? static_cast<Runtime&>(context).take_scratch(bytes) : nullptr) {}

Scratch::~Scratch() {
  if (block_ != nullptr) static_cast<Runtime&>(context_).give_scratch(block_, bytes_);
}

Outcome count_gpus(int& count) noexcept { return checked(cudaGetDeviceCount(&count), "cudaGetDeviceCount"); }

Outcome open(int index, Runtime*& runtime) noexcept {
  const char* cache = std::getenv("WEFT_CUDA_CACHE");  // NOLINT(concurrency-mt-unsafe)
  if (cache != nullptr && std::string_view(cache) != "0" && std::string_view(cache) != "1") {
    return {ErrorCode::invalid_argument, nullptr, "WEFT_CUDA_CACHE must be 0 or 1"};
  }
  try {
    const std::lock_guard lock(registry().mutex);
    runtime = &registry().runtimes.try_emplace(index, index, cache == nullptr || *cache == '1').first->second;
    several_gpus = registry().runtimes.size() > 1;
  } catch (const std::bad_alloc&) {
    return no_host_memory;
  }
  return on_gpu(*runtime, [&] {
    if (runtime->facts.name == nullptr) WEFT_TRY(runtime->start());
    if (runtime->users == 0) WEFT_TRY(runtime->clear_fault());
    ++runtime->users;
    return Outcome{};
  });
}

void close(Runtime& runtime) noexcept {
  const std::lock_guard lock(runtime.mutex);
  if (--runtime.users != 0) return;
  runtime.allocator.release_cache();
  runtime.allocator.stats().peak_bytes = runtime.allocator.stats().used_bytes;
}

const Facts& facts(const Runtime& runtime) noexcept { return runtime.facts; }

void* allocate(Runtime& runtime, std::size_t bytes) noexcept {
  const std::lock_guard lock(runtime.mutex);
  try {
    return runtime.allocator.allocate(bytes);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

void release(Runtime& runtime, void* block) noexcept {
  const std::lock_guard lock(runtime.mutex);
  runtime.allocator.release(block);
}

Outcome allocation_failure(Runtime& runtime) noexcept {
  const std::lock_guard lock(runtime.mutex);
  return runtime.allocator.failure();
}

MemoryStats memory(Runtime& runtime) noexcept {
  const std::lock_guard lock(runtime.mutex);
  return runtime.allocator.stats();
}

void reset_peak_memory(Runtime& runtime) noexcept {
  const std::lock_guard lock(runtime.mutex);
  runtime.allocator.stats().peak_bytes = runtime.allocator.stats().used_bytes;
}

void release_cache(Runtime& runtime) noexcept {
  const std::lock_guard lock(runtime.mutex);
  runtime.allocator.release_cache();
}

bool has_several_gpus() noexcept { return several_gpus.load(std::memory_order_relaxed); }

int other_holder(const Runtime& runtime, const void* address) noexcept {
  const std::lock_guard lock(registry().mutex);
  for (auto& [index, other] : registry().runtimes) {
    if (&other == &runtime) continue;
    const std::lock_guard other_lock(other.mutex);
    if (!other.allocator.block_around(address).empty()) return index;
  }
  return -1;
}

std::span<std::byte> block_around(Runtime& runtime, const void* address) noexcept {
  const std::lock_guard lock(runtime.mutex);
  return runtime.allocator.block_around(address);
}

Outcome dispatch(Runtime& runtime, const Launch& launch, std::size_t& scratch_bytes) noexcept {
  return on_gpu(runtime, [&] {
    const Outcome queued = runtime.queue(launch);
    scratch_bytes = runtime.scratch_peak;
    detour_taken = runtime.detour;
    return queued;
  });
}

const char* last_detour() noexcept { return detour_taken; }

// The lock keeps other threads' work off the stream while it is captured.
Outcome make_graph(Runtime& runtime, const Launch* launches, std::size_t count, Graph*& graph,
                   const char*& failed) noexcept {
  return on_gpu(runtime, [&] {
    auto made = std::make_unique<Graph>();
    WEFT_TRY(
        checked(cudaStreamBeginCapture(runtime.stream, cudaStreamCaptureModeThreadLocal), "cudaStreamBeginCapture"));
    runtime.host_parts = &made->host_parts;
    Outcome queued;
    for (std::size_t i = 0; i < count && queued.ok(); ++i) {
      runtime.in_graph = &launches[i];
      try {
        queued = runtime.queue(launches[i]);
      } catch (const std::bad_alloc&) {
        queued = no_host_memory;
      }
      if (!queued.ok()) failed = launches[i].op;
    }
    runtime.in_graph = nullptr;
    runtime.host_parts = nullptr;

    cudaGraph_t captured = nullptr;
    const Outcome ended = checked(cudaStreamEndCapture(runtime.stream, &captured), "cudaStreamEndCapture");
    const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> owner(captured, cudaGraphDestroy);
    WEFT_TRY(queued);
    WEFT_TRY(ended);
    WEFT_TRY(checked(cudaGraphInstantiate(&made->runnable, captured, 0), "cudaGraphInstantiate"));
    graph = made.release();
    return Outcome{};
  });
}

Outcome launch_graph(Runtime& runtime, Graph* graph) noexcept {
  return on_gpu(runtime, [&] {
    for (const HostPart& part : graph->host_parts) WEFT_TRY(part.before());
    const Outcome queued = checked(cudaGraphLaunch(graph->runnable, runtime.stream), "cudaGraphLaunch");
    for (const HostPart& part : graph->host_parts) part.after();
    return queued;
  });
}

// CUDA frees a graph that is still queued once it has run. A failure here leaves nothing to do.
void destroy_graph(Runtime& runtime, Graph* graph) noexcept {
  const std::unique_ptr<Graph> owner(graph);
  static_cast<void>(
      on_gpu(runtime, [&] { return checked(cudaGraphExecDestroy(graph->runnable), "cudaGraphExecDestroy"); }));
}

void wait(Runtime& runtime) noexcept {
  static_cast<void>(
      on_gpu(runtime, [&] { return checked(cudaStreamSynchronize(runtime.stream), "cudaStreamSynchronize"); }));
}

Outcome copy(Runtime& runtime, void* to, const void* from, std::size_t bytes) noexcept {
  return on_gpu(runtime, [&] {
    return checked(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, runtime.stream), "cudaMemcpyAsync");
  });
}

Outcome upload(Runtime& runtime, void* to, const void* from, std::size_t bytes) noexcept {
  return on_gpu(runtime, [&] { return runtime.staging.upload(runtime.stream, to, from, bytes); });
}

Outcome download(Runtime& runtime, void* to, const void* from, std::size_t bytes, Fault& fault) noexcept {
  return on_gpu(runtime, [&] {
    Landing& landing = *runtime.landing;
    const bool lands = bytes != 0 && bytes <= sizeof landing.values;
    WEFT_TRY(runtime.fetch(&landing.fault, runtime.faults.flag, sizeof(Fault)));
    WEFT_TRY(runtime.fetch(lands ? landing.values : to, from, bytes));
    WEFT_TRY(checked(cudaStreamSynchronize(runtime.stream), "cudaStreamSynchronize"));
    if (lands) std::memcpy(to, landing.values, bytes);
    fault = landing.fault;
    return fault.code != 0 ? runtime.clear_fault() : Outcome{};
  });
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE
