// What launch.hpp has for the CPU, for a GPU.
#pragma once

#include "weft/device/cuda_fallback.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// False after an error, if the kernel would touch the memory of another GPU.
WEFT_NOINLINE inline bool check_one_gpu(const CudaState& device, const char* op, const KernelType& type,
                                        const void* kernel) {
  struct Finder final : kernels::BufferVisitor {
    const gpu::Runtime* runtime = nullptr;
    int other = -1;

    void visit(const void* field, Index /*bytes*/, bool /*writes*/) override {
      const void* pointer = nullptr;
      WEFT_LIBC(memcpy)(&pointer, field, sizeof pointer);
      if (pointer != nullptr && other < 0) other = gpu::other_holder(*runtime, pointer);
    }
  } finder;
  finder.runtime = &device.runtime;
  type.buffers(kernel, finder);
  return finder.other < 0 || fail(ErrorCode::invalid_argument, op, ": the tensors are on GPU ", device.options.index,
                                  " and GPU ", finder.other, ": use to(device, x)");
}

template <class Kernel>
void run_on_cuda(const void* /*kernel*/, DeviceState& device, kernels::Context& context) {
  auto& call = static_cast<CudaCall&>(context);
  call.launch.run = [](const void* kernel, gpu::Context& on_gpu) {
    return gpu::run_compiled(*static_cast<const Kernel*>(kernel), on_gpu);
  };
  if (call.is_for_graph) return;
  call.outcome = gpu::dispatch(CudaState::runtime_of(device), call.launch, call.scratch_bytes);
  call.fault.code = call.outcome.code;
}

WEFT_NOINLINE inline bool launch_on_cuda(CudaState& device, const LaunchCall& launch) {
  if (gpu::has_several_gpus() && !check_one_gpu(device, launch.op, *launch.type, launch.kernel)) return false;
  CudaCall call = CudaState::call_for(launch);
  if (!is_observed()) {
    launch.run(launch.kernel, device, call);
  } else if (!run_observed(launch, call)) {
    return false;
  }
  return device.accept(launch.op, call.outcome);
}

// Queues the kernel. False after an error that names `op`; what the kernel itself finds is reported at the next read.
template <class Kernel>
bool launch(CudaState& device, const char* op, const Kernel& kernel) {
  if constexpr (gpu::has_kernel<Kernel>) {
    return launch_on_cuda(device, {&kernel_type<Kernel>, run_on_cuda<Kernel>, op, &kernel, &device});
  } else {
    return launch_on_cuda(device, {&kernel_type_by_host<Kernel>, run_by_host<Kernel>, op, &kernel, &device});
  }
}

}}  // namespace weft::detail::WEFT_CONFIG
