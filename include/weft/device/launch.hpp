// The one way to run a kernel. Each kind of device has an overload.
#pragma once

#include "weft/device/cpu.hpp"
#include "weft/device/host_access.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

WEFT_COLD inline bool report_fault(const char* op, DeviceState& device, const kernels::Fault& fault) {
  if (fault.code == ErrorCode::out_of_memory) {
    return fail_to_allocate(op, &device, static_cast<std::size_t>(fault.value));
  }
  if (fault.code == ErrorCode::out_of_range) {
    return fail(fault.code, op, ": index ", fault.value, " is out of range for an extent of ", fault.bound);
  }
  return fail(fault.code, op, ": an element is outside the values that the op takes");
}

// For a kernel that lists its reasons for refusing a value.
inline bool report_fault(const char* op, DeviceState& device, const kernels::Fault& fault, const char* const* reasons) {
  const bool has_reason = fault.code == ErrorCode::invalid_argument || fault.code == ErrorCode::communication;
  if (!has_reason || reasons == nullptr) return report_fault(op, device, fault);
  return fail(fault.code, op, ": ", reasons[fault.bound], fault.value);
}

// The body is found by argument-dependent lookup, so only what a program launches is compiled and linked.
template <class Kernel>
inline void run_on_cpu(const void* arguments, [[maybe_unused]] DeviceState& device, kernels::Context& context) {
  const Kernel& kernel = *static_cast<const Kernel*>(arguments);
#ifdef WEFT_PRECOMPILED
  if constexpr (Kernel::precompiled) {
    using kernels::Isa;
#if defined(__x86_64__) && !defined(WEFT_ONE_INSTRUCTION_SET)
    const Isa isa = static_cast<CpuState&>(device).isa;
    if (isa == Isa::avx2) return kernels::run_compiled<Isa::avx2>(kernel, context);
    if (isa == Isa::avx512) return kernels::run_compiled<Isa::avx512>(kernel, context);
#endif
    kernels::run_compiled<Isa::baseline>(kernel, context);
  } else
#endif
  {
    run(kernel, context);
  }
}

// False after an error that names `op`.
template <class Kernel>
bool launch(CpuState& device, const char* op, const Kernel& kernel) {
  static_assert(std::is_trivially_copyable_v<Kernel>, "a kernel's arguments are plain data");
  kernels::Context context = device.context;
#ifndef WEFT_FREESTANDING
  if (is_observed()) {
    if (!run_observed({&kernel_type<Kernel>, run_on_cpu<Kernel>, op, &kernel, &device}, context)) return false;
  } else
#endif
  {
    run_on_cpu<Kernel>(&kernel, device, context);
  }
  if (context.fault.code == ErrorCode::ok) return true;
  if constexpr (requires { Kernel::faults; }) {
    if constexpr (Kernel::checks) return report_fault(op, device, context.fault, Kernel::faults);
  }
  return report_fault(op, device, context.fault);
}

}}  // namespace weft::detail::WEFT_CONFIG
