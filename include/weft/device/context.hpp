// What a device lends to a CPU kernel, and the entry points of the precompiled kernels.
#pragma once

#include "weft/core/error_code.hpp"
#include "weft/core/executor.hpp"
#include "weft/device/tuning.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

// Why a kernel stopped: out_of_memory with the bytes asked for, or out_of_range with an index and its bound.
struct Fault {
  ErrorCode code;
  std::int64_t value;
  std::int64_t bound;
};

struct Blas;
struct Fusion;

// What the processor has beyond the instruction set that the kernels were compiled for.
struct Extensions {
  bool byte_quads;    // VNNI
  bool bfloat_pairs;  // AVX-512 BF16, where it is faster than float
};

struct Context {
  Executor* executor;  // null where threads is 1
  int threads;
  Tuning* tuning;
  const Blas* blas;  // the user's choice of matrix product, or null for the register tile

  // Scratch memory, for the caller's thread only. Null where there is none.
  void* (*allocate)(void* owner, std::size_t bytes);
  void (*release)(void* owner, void* block, std::size_t bytes);
  void* owner;

  Fault fault;

#ifndef WEFT_FREESTANDING
  Fusion* fusion = nullptr;  // what a replay asks of the kernel besides its own work
  Extensions extensions{};
#endif
};

enum class Isa { baseline, avx2, avx512 };

// `run` as src/cpu compiled it for one instruction set. It exists for each kernel whose `precompiled` is true.
template <Isa Set, class Kernel>
void run_compiled(const Kernel& kernel, Context& context);

}}  // namespace weft::detail::kernels::WEFT_RELEASE
