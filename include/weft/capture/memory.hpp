// The memory that a replay runs in.
#pragma once

#include "weft/capture/graph.hpp"

namespace weft::detail { inline namespace WEFT_RELEASE {

// In `weft::weft`. A hint for host memory that has not been touched yet, which saves misses in the page tables' cache.
void prefer_huge_pages(void* block, std::size_t bytes) noexcept;

}}  // namespace weft::detail::WEFT_RELEASE

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

enum class Pages : bool { ordinary, huge };

// Some of a device's memory for elements.
class Block {
 public:
  Block() = default;
  explicit Block(DeviceState* device, Pages pages = Pages::huge) : device_(device), pages_(pages) {}
  Block(Block&& other) noexcept { swap(other); }
  ~Block() { release(); }

  Block& operator=(Block other) noexcept {
    swap(other);
    return *this;
  }

  // Growing loses the contents. False if there is no room.
  bool try_reserve(std::size_t bytes) {
    if (bytes <= bytes_) return true;
    release();
    data_ = static_cast<std::byte*>(device_->kind.allocate_elements(*device(), bytes));
    bytes_ = data_ != nullptr ? bytes : 0;
#ifdef WEFT_PRECOMPILED
    if (pages_ == Pages::huge && device_->shares_host_memory()) prefer_huge_pages(data_, bytes_);
#endif
    return data_ != nullptr;
  }

  // False after an error that names `op`.
  bool reserve(const char* op, std::size_t bytes) {
    return try_reserve(bytes) || fail_to_allocate_elements(op, *device(), bytes);
  }

  std::byte* data() const { return data_; }
  std::size_t bytes() const { return bytes_; }
  DeviceState* device() const { return device_.get(); }

 private:
  void release() {
    if (data_ != nullptr) device_->kind.release_elements(*device(), std::exchange(data_, nullptr), bytes_);
  }

  void swap(Block& other) noexcept {
    std::swap(device_, other.device_);
    std::swap(data_, other.data_);
    std::swap(bytes_, other.bytes_);
    std::swap(pages_, other.pages_);
  }

  DeviceRef device_;
  std::byte* data_ = nullptr;
  std::size_t bytes_ = 0;
  Pages pages_ = Pages::huge;
};

// While it lives, a context's scratch space comes from `Self::take` and goes back to `Self::give`.
template <class Self>
class ScratchSource {
 public:
  ScratchSource(const ScratchSource&) = delete;
  ScratchSource& operator=(const ScratchSource&) = delete;

 protected:
  explicit ScratchSource(kernels::Context& context)
      : context_(context), allocate_(context.allocate), release_(context.release), owner_(context.owner) {
    context.owner = this;
    context.allocate = [](void* owner, std::size_t bytes) { return self(owner).take(bytes); };
    context.release = [](void* owner, void* block, std::size_t bytes) { self(owner).give(block, bytes); };
  }

  ~ScratchSource() {
    context_.allocate = allocate_;
    context_.release = release_;
    context_.owner = owner_;
  }

  // From the source that it stands in for, if there was one.
  void* take_outside(std::size_t bytes) const { return allocate_ != nullptr ? allocate_(owner_, bytes) : nullptr; }
  void give_outside(void* block, std::size_t bytes) const { release_(owner_, block, bytes); }

 private:
  static Self& self(void* owner) { return static_cast<Self&>(*static_cast<ScratchSource*>(owner)); }

  kernels::Context& context_;
  decltype(kernels::Context::allocate) allocate_;
  decltype(kernels::Context::release) release_;
  void* owner_;
};

// Finds how large a ScratchRoom the kernels would need.
class ScratchMeter : public ScratchSource<ScratchMeter> {
 public:
  explicit ScratchMeter(kernels::Context& context) : ScratchSource(context) {}

  std::size_t peak() const { return peak_; }

  // By the launch that was given `context`. A device with a queue finds its own scratch space, and counts it.
  std::size_t used_on(const DeviceState& device, const kernels::Context& context) const {
    return device.queues_work() ? device.kind.queue->scratch_used(context) : peak_;
  }

  void* take(std::size_t bytes) {
    void* block = take_outside(bytes);
    if (block != nullptr) peak_ = larger(peak_, used_ += aligned(bytes));
    return block;
  }

  void give(void* block, std::size_t bytes) {
    used_ -= aligned(bytes);
    give_outside(block, bytes);
  }

 private:
  std::size_t used_ = 0;
  std::size_t peak_ = 0;
};

// Runs or queues one launch, and tells the scratch space that it needs. False after an error.
inline bool run_alone(const LaunchCall& call, std::size_t& scratch_bytes) {
  DeviceState& device = *call.device;
  if (device.queues_work()) return device.kind.queue->run(call, scratch_bytes);
  kernels::Context context = static_cast<CpuState&>(device).context;
  const ScratchMeter meter(context);
  run_profiled(call, context);
  scratch_bytes = meter.peak();
  return context.fault.code == ErrorCode::ok || report_fault(call.op, device, context.fault);
}

// A stack in planned memory.
class ScratchRoom : public ScratchSource<ScratchRoom> {
 public:
  explicit ScratchRoom(kernels::Context& context) : ScratchSource(context) {}

  void move_to(std::byte* first, std::size_t bytes) {
    first_ = first;
    bytes_ = bytes;
    used_ = 0;
  }

  void* take(std::size_t bytes) {
    if (aligned(bytes) > bytes_ - used_) return take_outside(bytes);
    return first_ + std::exchange(used_, used_ + aligned(bytes));
  }

  void give(void* block, std::size_t bytes) {
    const std::size_t offset = address_of(block) - address_of(first_);
    if (offset >= bytes_) return give_outside(block, bytes);
    if (offset + aligned(bytes) == used_) used_ = offset;
  }

 private:
  std::byte* first_ = nullptr;
  std::size_t bytes_ = 0;
  std::size_t used_ = 0;
};

}}  // namespace weft::detail::capturing::WEFT_CONFIG
