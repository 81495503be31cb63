// What launch.hpp has for the CPU, for a GPU.
#pragma once

#include "weft/core/dtype.hpp"
#include "weft/device/cuda.hpp"

namespace weft::detail::inline WEFT_CONFIG {

// False for an element type that src/cuda has no kernels for.
template <class T>
inline constexpr bool suits_cuda =
    !std::is_integral_v<T> || std::is_same_v<T, std::int64_t> || std::is_same_v<T, std::int32_t> ||
    std::is_same_v<T, std::uint8_t> || std::is_same_v<T, bool>;

template <template <class...> class Kernel, class... T>
inline constexpr bool suits_cuda<Kernel<T...>> = (suits_cuda<T> && ...);

template <template <class, bool> class Kernel, class T, bool Choice>
inline constexpr bool suits_cuda<Kernel<T, Choice>> = suits_cuda<T>;

// Queues the kernel. False after an error that names `op`; what the kernel itself finds is reported at the next read.
template <class Kernel>
bool launch(CudaState& device, const char* op, const Kernel& kernel) {
  static_assert(suits_cuda<Kernel>, "on Cuda, integers are int64_t, int32_t or uint8_t: cast the tensor on the CPU");
  gpu::Launch call{&kernel,
                   [](const void* arguments, gpu::Context& context) {
                     return gpu::run_compiled(*static_cast<const Kernel*>(arguments), context);
                   },
                   op,
                   nullptr,
                   device.options.deterministic,
                   device.options.tf32};
  if constexpr (requires { Kernel::faults; }) call.messages = Kernel::faults;
  if (!device.accept(op, gpu::dispatch(device.runtime, call))) return false;
  if constexpr (requires { kernel.stream->draws; }) device.draws.increment();
  return true;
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

inline RandomStream read_stream(const CudaState& device) { return {device.options.seed, device.draws.get()}; }

// Destructors call this. It fails only where the GPU is lost, which the next op reports.
inline void write_stream(CudaState& device, const RandomStream& stream) { static_cast<void>(device.restart(stream)); }

// In the GPU's memory. It is not 0 from a kernel's fault until the next read.
inline const std::int32_t* fault_flag(const CudaState& device) { return &gpu::facts(device.runtime).fault->code; }

}  // namespace weft::detail::inline WEFT_CONFIG
