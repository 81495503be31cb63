// The compiled entry points of `weft::cuda`. They report by value and never throw, and need no CUDA header.
#pragma once

#include "weft/core/error_code.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

// How a call ended. The texts live as long as the program.
struct [[nodiscard]] Outcome {
  ErrorCode code = ErrorCode::ok;
  const char* call = nullptr;    // the CUDA, cuBLAS or cuDNN function that failed, if one did
  const char* reason = nullptr;  // in that library's words
  std::size_t bytes = 0;         // what was asked for, when the GPU's memory ran out

  bool ok() const { return code == ErrorCode::ok; }
};

// What a kernel found wrong, kept in the GPU's memory until the next read. Only the first is kept.
struct Fault {
  int code;                     // an ErrorCode
  const char* op;               // the host's pointers
  const char* const* messages;  // the kernel's `faults`, or null
  std::int64_t value;           // as in the CPU's Fault
  std::int64_t bound;
};

struct Context;

// kernels/cuda.hpp defines this. A unit that lacks that list then fails to compile, and does not fall back on the CPU.
template <class Kernel>
struct Listed;
template <class Kernel>
inline constexpr bool has_kernel = Listed<Kernel>::value;

// Queues a kernel on the context's stream. src/cuda instantiates it.
template <class Kernel>
Outcome run_compiled(const Kernel& kernel, Context& context);

}}  // namespace weft::detail::gpu::WEFT_RELEASE
