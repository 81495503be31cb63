// The one way to run a kernel, and the only code that knows one kind of device from another.
#pragma once

#include "weft/device/cpu.hpp"

namespace weft::detail::inline WEFT_CONFIG {

WEFT_COLD inline bool report_fault(const char* op, DeviceState& device, const kernels::Fault& fault) {
  if (fault.code == ErrorCode::out_of_memory) {
    return fail_to_allocate(op, &device, static_cast<std::size_t>(fault.value));
  }
  if (fault.code == ErrorCode::out_of_range) {
    return fail(fault.code, op, ": index ", fault.value, " is out of range for an extent of ", fault.bound);
  }
  return fail(fault.code, op, ": an element is outside the values that the op takes");
}

// False after an error that names `op`. The body is found by argument-dependent lookup, so only what a
// program launches is compiled and linked.
template <class Kernel>
bool launch(CpuState& device, const char* op, const Kernel& kernel) {
  static_assert(std::is_trivially_copyable_v<Kernel>, "a kernel's arguments are plain data");
  kernels::Context context = device.context;
#ifdef WEFT_PRECOMPILED
  if constexpr (Kernel::precompiled) {
    using kernels::Isa;
    auto* entry = kernels::run_compiled<Isa::baseline, Kernel>;
#ifdef __x86_64__
    if (device.isa == Isa::avx2) entry = kernels::run_compiled<Isa::avx2, Kernel>;
    if (device.isa == Isa::avx512) entry = kernels::run_compiled<Isa::avx512, Kernel>;
#endif
    entry(kernel, context);
  } else
#endif
  {
    run(kernel, context);
  }
  if constexpr (requires { Kernel::faults; }) {
    const kernels::Fault& fault = context.fault;
    if (fault.code == ErrorCode::invalid_argument)
      return fail(fault.code, op, ": ", Kernel::faults[fault.bound], fault.value);
  }
  return context.fault.code == ErrorCode::ok || report_fault(op, device, context.fault);
}

// Calls `reader(elements)` with `bytes` of the device's elements where the host can read them.
template <class T, class Reader>
bool read_on_host(CpuState& /*device*/, const T* elements, std::size_t /*bytes*/, Reader reader) {
  reader(elements);
  return true;
}

// Calls `writer(elements)` with host memory whose `bytes`, all of which it must set, become the device's.
template <class T, class Writer>
bool write_from_host(CpuState& /*device*/, T* elements, std::size_t /*bytes*/, Writer writer) {
  writer(elements);
  return true;
}

inline RandomStream read_stream(const CpuState& device) { return device.stream; }

inline void write_stream(CpuState& device, const RandomStream& stream) { device.stream = stream; }

}  // namespace weft::detail::inline WEFT_CONFIG
