// What `weft::cuda` does for a device, besides its kernels. These are compiled, so they report by value and never
// throw.
#pragma once

#include <span>

#include "weft/device/cuda_entry.hpp"
#include "weft/device/memory_stats.hpp"

struct CUstream_st;  // NOLINT(readability-identifier-naming): what a cudaStream_t points to

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

// One GPU's stream, allocator and fault flag. All the devices on that GPU share them, and any thread may call.
struct Runtime;

struct Facts {
  int index;
  const char* name;
  std::size_t total_bytes;
  CUstream_st* stream;
  const Fault* fault;  // in the GPU's memory
};

// A kernel with its type erased.
struct Launch {
  const void* kernel;
  Outcome (*run)(const void* kernel, Context& context);
  const char* op;
  const char* const* messages;
  bool deterministic;
  bool tf32;

  // In a graph, the memory that is planned for its scratch space.
  std::byte* scratch = nullptr;
  std::size_t scratch_bytes = 0;
};

// Launches that are queued as one.
struct Graph;

Outcome count_gpus(int& count) noexcept;

// Each `open` that succeeds needs a `close`. The last one gives the cached memory back.
Outcome open(int index, Runtime*& runtime) noexcept;
void close(Runtime& runtime) noexcept;

const Facts& facts(const Runtime& runtime) noexcept;

// Null where there is no room. The memory is for work on the runtime's stream, and is free once that has run.
void* allocate(Runtime& runtime, std::size_t bytes) noexcept;
void release(Runtime& runtime, void* block) noexcept;

// Why the last `allocate` gave null.
Outcome allocation_failure(Runtime& runtime) noexcept;

MemoryStats memory(Runtime& runtime) noexcept;
void reset_peak_memory(Runtime& runtime) noexcept;
void release_cache(Runtime& runtime) noexcept;

// Whether the process has opened more than one GPU, and if so, which other GPU holds `address`, or -1.
bool has_several_gpus() noexcept;
int other_holder(const Runtime& runtime, const void* address) noexcept;

// The block from `allocate` that `address` lies in.
std::span<std::byte> block_around(Runtime& runtime, const void* address) noexcept;

// Queues a kernel, and tells the most scratch space that it held at once.
Outcome dispatch(Runtime& runtime, const Launch& launch, std::size_t& scratch_bytes) noexcept;

// If this thread's last `dispatch` had to do without a library, words that say so. Or else null.
const char* last_detour() noexcept;

// Nothing runs until the graph is launched. Each launch must have been dispatched before, on memory that is aligned
// alike, so that the libraries have nothing left to prepare. `failed` is the op of a launch that failed.
Outcome make_graph(Runtime& runtime, const Launch* launches, std::size_t count, Graph*& graph,
                   const char*& failed) noexcept;
Outcome launch_graph(Runtime& runtime, Graph* graph) noexcept;
void destroy_graph(Runtime& runtime, Graph* graph) noexcept;

// Waits for all the queued work. It takes no fault, and a GPU that is lost says so at the next call.
void wait(Runtime& runtime) noexcept;

// Queues a copy within the GPU.
Outcome copy(Runtime& runtime, void* to, const void* from, std::size_t bytes) noexcept;

// Queues a copy to the GPU. `from` may change as soon as this returns.
Outcome upload(Runtime& runtime, void* to, const void* from, std::size_t bytes) noexcept;

// Waits for all the queued work, copies from the GPU, and takes the fault that a kernel has left.
Outcome download(Runtime& runtime, void* to, const void* from, std::size_t bytes, Fault& fault) noexcept;

}}  // namespace weft::detail::gpu::WEFT_RELEASE
