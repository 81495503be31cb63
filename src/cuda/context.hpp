// What a GPU lends to a kernel. A kernel's body is an overload of `Outcome run(const Kernel&, Context&)`, which is
// called with the GPU current and the device's lock held. It queues work, and does not wait for it.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <vector>

#include "weft/device/cuda_entry.hpp"

// Leaves the function with an Outcome that is not ok.
#define WEFT_TRY(...)                                                                        \
  do {                                                                                       \
    if (const ::weft::detail::gpu::Outcome tried = (__VA_ARGS__); !tried.ok()) return tried; \
  } while (false)

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

// The outcome of the CUDA runtime's function `call`.
Outcome checked(cudaError_t status, const char* call);

// Passed by value to a kernel that can meet bad input. The thread that changes `flag->code` from 0 calls `describe`.
struct FaultSink {
  Fault* flag;  // in the GPU's memory
  const char* op;
  const char* const* messages;

  WEFT_INLINE void describe(std::int64_t value, std::int64_t bound) const {
    flag->op = op;
    flag->messages = messages;
    flag->value = value;
    flag->bound = bound;
  }
};

// The host's part of a launch in a graph, which is done at each replay: before the graph is queued, and after.
struct HostPart {
  std::function<Outcome()> before;
  std::function<void()> after;
};

struct Context {
  cudaStream_t stream = nullptr;
  int index = 0;
  int multiprocessors = 0;
  int architecture = 0;                 // 90 for compute capability 9.0
  std::size_t shared_memory_bytes = 0;  // the most that a block can opt in to
  bool deterministic = false;           // the same bits from run to run
  bool tf32 = false;                    // products of floats may round their operands to TF32
  FaultSink faults{};
  const char* detour = nullptr;                 // a launch that does without a library says so here, for the profiler
  std::vector<HostPart>* host_parts = nullptr;  // of the graph that is being made, if one is

  // This GPU's one T, for library handles and plans. It is made at the first call, and lasts as long as the process.
  // Devices with different options share it.
  template <class T>
  T& attachment() {
    static char key;
    return *static_cast<T*>(find_attachment(&key, []() -> void* { return new T(); }));
  }

 private:
  void* find_attachment(const void* key, void* (*make)());
};

// Uninitialized memory, aligned to 512 bytes, for the work that is queued on the stream while this lives.
class Scratch {
 public:
  Scratch(Context& context, std::size_t bytes);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  // Asking for no bytes always succeeds, and gives a null pointer.
  explicit operator bool() const { return block_ != nullptr || bytes_ == 0; }
  Outcome failure() const { return {ErrorCode::out_of_memory, nullptr, nullptr, bytes_}; }

  template <class T>
  T* as() const {
    return static_cast<T*>(block_);
  }

 private:
  Context& context_;
  std::size_t bytes_;
  void* block_ = nullptr;
};

}}  // namespace weft::detail::gpu::WEFT_RELEASE
