// What launch.hpp has for the CPU, for a GPU.
#pragma once

#include "weft/core/dtype.hpp"
#include "weft/device/cuda.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// False for an element type that src/cuda has no kernels for.
template <class T>
inline constexpr bool suits_cuda =
    !std::is_integral_v<T> || std::is_same_v<T, std::int64_t> || std::is_same_v<T, std::int32_t> ||
    std::is_same_v<T, std::uint8_t> || std::is_same_v<T, bool>;

template <template <class...> class Kernel, class... T>
inline constexpr bool suits_cuda<Kernel<T...>> = (suits_cuda<T> && ...);

template <template <class, bool> class Kernel, class T, bool Choice>
inline constexpr bool suits_cuda<Kernel<T, Choice>> = suits_cuda<T>;

// False after an error, if the kernel would touch the memory of another GPU.
WEFT_NOINLINE inline bool check_one_gpu(const CudaState& device, const char* op, const KernelType& type,
                                        const void* kernel) {
  struct Finder final : kernels::BufferVisitor {
    const gpu::Runtime* runtime = nullptr;
    int other = -1;

    void visit(const void* field, Index /*bytes*/, bool /*writes*/) override {
      const void* pointer = nullptr;
      __builtin_memcpy(&pointer, field, sizeof pointer);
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
  static_assert(suits_cuda<Kernel>, "on Cuda, integers are int64_t, int32_t or uint8_t: cast the tensor on the CPU");
  return launch_on_cuda(device, {&kernel_type<Kernel>, run_on_cuda<Kernel>, op, &kernel, &device});
}

// Host memory for the length of a copy.
class HostBuffer {
 public:
  HostBuffer(const char* op, DeviceState& device, std::size_t bytes)
      : device_(device), bytes_(bytes), block_(allocate_host(op, &device, bytes)) {}
  HostBuffer(const HostBuffer&) = delete;
  HostBuffer& operator=(const HostBuffer&) = delete;
  ~HostBuffer() {
    if (block_ != nullptr) device_.host.release(block_, bytes_);
  }

  // Null after an error.
  void* get() const { return block_; }

 private:
  DeviceState& device_;
  std::size_t bytes_;
  void* block_;
};

template <class T, class Reader>
bool read_on_host(CudaState& device, const T* elements, std::size_t bytes, Reader reader) {
  const char* op = "a copy from the GPU";
  const HostBuffer buffer(op, device, bytes);
  if (buffer.get() == nullptr || !device.download(op, buffer.get(), elements, bytes)) return false;
  reader(static_cast<const T*>(buffer.get()));
  return true;
}

template <class T, class Writer>
bool write_from_host(CudaState& device, T* elements, std::size_t bytes, Writer writer) {
  const char* op = "a copy to the GPU";
  const HostBuffer buffer(op, device, bytes);
  if (buffer.get() == nullptr) return false;
  writer(static_cast<T*>(buffer.get()));
  return device.upload(op, elements, buffer.get(), bytes);
}

inline RandomStream read_stream(CudaState& device) {
  RandomStream stream{};
  CudaState::move_stream(device, stream, false);
  return stream;
}

inline void write_stream(CudaState& device, RandomStream stream) { CudaState::move_stream(device, stream, true); }

// In the GPU's memory. It is not 0 from a kernel's fault until the next read.
inline const std::int32_t* fault_flag(const CudaState& device) { return &gpu::facts(device.runtime).fault->code; }

}}  // namespace weft::detail::WEFT_CONFIG
