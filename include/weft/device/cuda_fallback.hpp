// Runs a kernel that `Cuda` lacks on the CPU, on copies of the blocks of memory that its pointers lie in.
#pragma once

#include "weft/device/cuda.hpp"
#include "weft/device/default_device.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

template <class Kernel>
inline constexpr KernelType kernel_type_by_host = [] {
  KernelType type = kernel_type<Kernel>;
  type.by_host = true;
  return type;
}();

// Points a kernel's fields at copies. It is false after an error.
class HostCopies final : public kernels::BufferVisitor {
 public:
  HostCopies(const char* op, DeviceState& device) : op_(op), device_(device) {}

  explicit operator bool() const { return ok_; }

  void visit(const void* field, Index /*bytes*/, bool writes) override {
    std::byte*& pointer = *static_cast<std::byte**>(const_cast<void*>(field));
    if (pointer == nullptr || !ok_) return;
    const std::span<std::byte> block = gpu::block_around(CudaState::runtime_of(device_), pointer);
    Copy* copy = copies_.begin();
    while (copy != copies_.end() && copy->block.data() != block.data()) ++copy;
    if (copy == copies_.end() && (copy = add(block)) == nullptr) return;
    if (writes && copy->before.begin() == nullptr) {
      ok_ = copy->before.make_room(op_, &device_, std::ssize(block));
      if (ok_) WEFT_LIBC(memcpy)(copy->before.begin(), copy->now.begin(), block.size());
    }
    pointer = copy->now.begin() + (pointer - block.data());
  }

  // Only the stretch of a block that has changed goes back, since other threads may be using the rest.
  bool store() const {
    for (const Copy& copy : copies_) {
      if (copy.before.begin() == nullptr) continue;
      Index first = 0;
      Index end = std::ssize(copy.block);
      while (first < end && copy.now[first] == copy.before[first]) ++first;
      while (first < end && copy.now[end - 1] == copy.before[end - 1]) --end;
      if (first < end && !CudaState::upload(op_, device_, copy.block.data() + first, &copy.now[first],
                                            static_cast<std::size_t>(end - first)))
        return false;
    }
    return true;
  }

 private:
  struct Copy {
    std::span<std::byte> block;
    List<std::byte> now{};
    List<std::byte> before{};  // of one that the kernel may write
  };

  Copy* add(std::span<std::byte> block) {
    Copy copy{block};
    ok_ =
        (!block.empty() || fail(ErrorCode::unsupported, op_, ": the CPU must run it, and its memory is no tensor's")) &&
        copies_.make_room(op_, &device_) && copy.now.make_room(op_, &device_, std::ssize(block)) &&
        CudaState::download(op_, device_, copy.now.begin(), block.data(), block.size());
    return ok_ ? &copies_.push(std::move(copy)) : nullptr;
  }

  const char* op_;
  DeviceState& device_;
  List<Copy> copies_;
  bool ok_ = true;
};

// It waits for the GPU, and reports an error at once.
WEFT_NOINLINE inline void run_on_copies(const KernelType& type, RunKernel run, void* kernel, DeviceState& device,
                                        CudaCall& call) {
  const char* op = call.launch.op;
  HostCopies copies(op, device);
  type.buffers(kernel, copies);
  const Cpu host = default_device();
  if (copies && state_of(host) != nullptr) {
    kernels::Context context = static_cast<CpuState*>(state_of(host))->context;
    run(kernel, *state_of(host), context);
    const bool has_run =
        context.fault.code == ErrorCode::ok || report_fault(op, *state_of(host), context.fault, type.faults);
    if (has_run && copies.store()) return;
  }
  call.fault.code = call.outcome.code = ErrorCode::device;
}

template <class Kernel>
void run_by_host(const void* kernel, DeviceState& device, kernels::Context& context) {
  Kernel copy = *static_cast<const Kernel*>(kernel);
  run_on_copies(kernel_type<Kernel>, run_on_cpu<Kernel>, &copy, device, static_cast<CudaCall&>(context));
}

}}  // namespace weft::detail::WEFT_CONFIG
