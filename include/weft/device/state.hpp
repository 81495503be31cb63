// The part of a device that tensors, tapes and optimizers share, whatever its kind.
#pragma once

#include "weft/core/error.hpp"
#include "weft/core/philox.hpp"
#include "weft/core/sync.hpp"
#include "weft/device/arena.hpp"
#include "weft/device/ref.hpp"

#ifndef WEFT_FREESTANDING
#include "weft/device/caching_allocator.hpp"
#endif

namespace weft::detail { inline namespace WEFT_CONFIG {

// Memory that the host can read: an arena if the program gave one, and the system's otherwise.
class HostMemory {
 public:
  explicit HostMemory(const Arena& arena) : arena_(arena) {}

#ifdef WEFT_FREESTANDING
  void* allocate(std::size_t bytes) { return arena_.allocate(bytes); }
  void release(void* block, std::size_t bytes) { arena_.release(block, bytes); }
  void release_cache() {}
#else
  explicit HostMemory(Index cache_limit) : has_arena_(false), cache_(cache_limit) {}

  WEFT_NOINLINE void* allocate(std::size_t bytes) {
    const Lock lock(mutex_);
    return has_arena_ ? arena_.allocate(bytes) : cache_.allocate(bytes);
  }

  WEFT_NOINLINE void release(void* block, std::size_t bytes) {
    const Lock lock(mutex_);
    has_arena_ ? arena_.release(block, bytes) : cache_.release(block);
  }

  void release_cache() {
    const Lock lock(mutex_);
    cache_.trim(0);
  }
#endif

  bool is_arena() const { return has_arena_; }

  MemoryStats stats() {
    const Lock lock(mutex_);
    return counters();
  }

  void reset_peak() {
    const Lock lock(mutex_);
    counters().peak_bytes = counters().used_bytes;
  }

 private:
  InnermostMutex mutex_;
  Arena arena_;
#ifdef WEFT_FREESTANDING
  MemoryStats& counters() { return arena_.stats(); }
  static constexpr bool has_arena_ = true;
#else
  MemoryStats& counters() { return has_arena_ ? arena_.stats() : cache_.stats(); }
  bool has_arena_ = true;
  CachingAllocator cache_;
#endif
};

struct DeviceQueue;
class Holder;
struct HolderLink;

#ifndef WEFT_FREESTANDING
// It ticks when a tape is made. A plug-in that does not share the program's symbols has its own.
alignas(64) WEFT_SHARED inline Shared<std::uint64_t> tape_clock;

WEFT_SHARED inline Shared<std::uint64_t> devices_made;
#endif

// Headers, tapes and tables live in `host`. Elements live wherever the kind of device keeps them.
struct DeviceState {
  struct Kind {
    void* (*allocate_elements)(DeviceState& device, std::size_t bytes);
    void (*release_elements)(DeviceState& device, void* block, std::size_t bytes);
    void (*destroy)(DeviceState& device);
#ifndef WEFT_FREESTANDING
    // The rest is null where the elements are in `host`. The first says why there are none.
    void (*fail_to_allocate)(const char* op, DeviceState& device, std::size_t bytes) = nullptr;
    bool (*download)(const char* op, DeviceState& device, void* to, const void* from, std::size_t bytes) = nullptr;
    bool (*upload)(const char* op, DeviceState& device, void* to, const void* from, std::size_t bytes) = nullptr;

    const DeviceQueue* queue = nullptr;  // null where a kernel has run when its launch returns
#endif
  };

  template <class Memory>
  DeviceState(const Kind& own_kind, const Memory& source) : kind(own_kind), host(source) {}

  WEFT_NOINLINE static void drop(DeviceState& state) {
    if (state.references.decrement() == 0) state.kind.destroy(state);
  }

#ifdef WEFT_FREESTANDING
  static constexpr bool shares_host_memory() { return true; }
#else
  bool shares_host_memory() const { return kind.download == nullptr; }
  bool queues_work() const { return kind.queue != nullptr; }
#endif

  const Kind& kind;
  HostMemory host;
  Shared<Index> references;
  RandomStream* random = nullptr;  // where kernels can reach it
#ifndef WEFT_FREESTANDING
  std::uint64_t seed = 0;  // the last that the program gave it
  std::uint64_t serial = devices_made.increment();
  Shared<std::uint64_t>* clock = &tape_clock;  // of the program or plug-in that made it

  // The captured calls that hold back kernels on its memory, and the one of them that has draws among those.
  Mutex holders_mutex;
  HolderLink* holders = nullptr;
  Shared<Holder*> drawer;
  bool outlasts_calls = true;  // false where it may borrow threads that a captured call ends before its kernels run
#endif
};

#ifndef WEFT_FREESTANDING
// No earlier than the birth of any tape here or where the device was made, and earlier than that of any later one.
inline std::uint64_t tape_time(const DeviceState& device) {
  if (device.clock != &tape_clock) {
    tape_clock.raise_to(device.clock->get());
    device.clock->raise_to(tape_clock.get());
  }
  return tape_clock.get();
}
#endif

// Keeps a device alive.
using DeviceRef = Ref<DeviceState>;

WEFT_COLD inline Failure fail_to_allocate(const char* op, DeviceState* device, std::size_t bytes) {
  if (device == nullptr) return fail(ErrorCode::out_of_memory, op, ": the device has no memory: give it an arena");
  const MemoryStats stats = device->host.stats();
  return fail(ErrorCode::out_of_memory, op, ": out of memory: asked for ", bytes, " bytes with ", stats.used_bytes,
              " in use");
}

WEFT_COLD inline Failure fail_to_allocate_elements(const char* op, DeviceState& device, std::size_t bytes) {
#ifndef WEFT_FREESTANDING
  if (device.kind.fail_to_allocate != nullptr) return device.kind.fail_to_allocate(op, device, bytes), Failure{};
#endif
  return fail_to_allocate(op, &device, bytes);
}

// Host memory, or null after an error that names `op`.
inline void* allocate_host(const char* op, DeviceState* device, std::size_t bytes) {
  void* block = device != nullptr ? device->host.allocate(bytes) : nullptr;
  if (block == nullptr) fail_to_allocate(op, device, bytes);
  return block;
}

// Reaches what the public classes keep private.
struct Access {
  template <class Owner>
  static auto& state(Owner& owner) {
    return owner.state_;
  }

  template <class Owner, class... Arguments>
  static Owner make(Arguments&&... arguments) {
    return Owner(std::forward<Arguments>(arguments)...);
  }
};

template <class D>
concept Device = requires { typename D::WeftState; };

// Whether the device's commonest kernels take 16-bit floats as they are.
template <class D>
inline constexpr bool computes_halves = requires { D::WeftState::computes_halves; };

template <class D>
inline constexpr bool shares_host_memory = !requires { D::WeftState::download; };

// Whether it leaves kernels in a queue, so that a read waits, and a kernel's refusal is reported only then.
template <class D>
inline constexpr bool queues_work = requires { D::WeftState::fault_flag; };

template <Device D>
DeviceState* state_of(const D& device) {
  return Access::state(device).get();
}

}}  // namespace weft::detail::WEFT_CONFIG
