// The hooks by which a capture and a profile see what a thread does. A freestanding build has none.
#pragma once

#include "weft/core/padding.hpp"
#include "weft/device/buffer_visitor.hpp"
#include "weft/device/context.hpp"
#include "weft/device/holder.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

#ifdef WEFT_FREESTANDING

constexpr bool is_observed() { return false; }
constexpr bool is_capturing() { return false; }
constexpr bool has_no_elements() { return false; }
constexpr bool may_write(const char* /*op*/, const Node& /*node*/) { return true; }
constexpr bool run_held() { return true; }
constexpr bool check_not_capturing(const char* /*op*/, const char* /*advice*/ = nullptr) { return true; }

struct ModuleScope {
  void enter(const void* /*address*/, const char* /*type*/) {}
};

struct Uncaptured {
  Uncaptured() {}  // NOLINT(modernize-use-equals-default): with a defaulted one, a variable counts as unused
};

#else

struct ModeCell;

// A kernel's struct, with its type erased. It is the same for every kind of device.
struct KernelType {
  const char* name;
  std::size_t size;
  const void* identity;       // its `type_tag`
  bool checks;                // it can refuse its values, so it must run even if nobody reads its results
  const char* const* faults;  // null if it lists none
  void (*buffers)(const void* kernel, kernels::BufferVisitor& visit);
  Index (*operations)(const void* kernel);
  bool stays_on_caller = false;                   // a replay must not run it on another thread
  void (*clear_padding)(void* kernel) = nullptr;  // so that equal launches have equal bytes

  // Where it `checks` one operand alone: that operand, and whether it would accept what the host finds there now.
  const void* (*checked_values)(const void* kernel) = nullptr;
  bool (*accepts)(const void* kernel) = nullptr;

  // Each is null unless the kernel has the member of that name. `keep_weights` is given zeroed bytes.
  kernels::Fusing (*fusing)(const void* kernel) = nullptr;
  void (*keep_weights)(const void* kernel, void* to) = nullptr;
  const char* (*label)(const void* kernel) = nullptr;  // in a profile, in place of its name

  bool uses_heap = false;  // so a real-time thread must not run it
  bool by_host = false;    // the device lacks it, and has the CPU run it on copies
};

template <class X>
inline char type_tag = 0;

template <class Kernel>
constexpr KernelType describe_kernel() {
  KernelType type{
      Kernel::name,
      sizeof(Kernel),
      &type_tag<Kernel>,
      false,
      nullptr,
      [](const void* kernel, kernels::BufferVisitor& visit) { static_cast<const Kernel*>(kernel)->buffers(visit); },
      [](const void* kernel) { return static_cast<const Kernel*>(kernel)->operations(); }};
  if constexpr (requires { typename Kernel::Family; }) {  // its only field, which many kernels share

    type.clear_padding = clear_padding<typename Kernel::Family>;
  } else {
    type.clear_padding = clear_padding<Kernel>;
  }
  if constexpr (requires { Kernel::checks; }) type.checks = Kernel::checks;
  if constexpr (requires { &Kernel::accepts; }) {
    type.checked_values = [](const void* kernel) { return static_cast<const Kernel*>(kernel)->checked_values(); };
    type.accepts = [](const void* kernel) { return static_cast<const Kernel*>(kernel)->accepts(); };
  }
  if constexpr (requires { &Kernel::fusing; })
    type.fusing = [](const void* kernel) { return static_cast<const Kernel*>(kernel)->fusing(); };
  if constexpr (requires { &Kernel::keep_weights; })
    type.keep_weights = [](const void* kernel, void* to) {
      static_cast<const Kernel*>(kernel)->keep_weights(*static_cast<Kernel*>(to));
    };
  if constexpr (requires { &Kernel::label; })
    type.label = [](const void* kernel) { return static_cast<const Kernel*>(kernel)->label(); };
  if constexpr (requires { Kernel::uses_heap; }) type.uses_heap = Kernel::uses_heap;
  if constexpr (requires { Kernel::faults; }) type.faults = Kernel::faults;
  if constexpr (requires { Kernel::stays_on_caller; }) type.stays_on_caller = Kernel::stays_on_caller;
  return type;
}

template <class Kernel>
inline constexpr KernelType kernel_type = describe_kernel<Kernel>();

// Runs or queues a kernel on a device of the kind that it was compiled for. It reports through `context.fault`.
using RunKernel = void (*)(const void* kernel, DeviceState& device, kernels::Context& context);

// The module that a profile charges a launch to. The address is only compared, so it may outlive the module.
struct ModuleTag {
  const void* address = nullptr;  // null outside any
  const char* type = nullptr;
};

struct LaunchCall {
  const KernelType* type;
  RunKernel run;
  const char* op;
  const void* kernel;
  DeviceState* device;
  ModuleTag module{};

  const char* label() const { return type->label != nullptr ? type->label(kernel) : type->name; }
  Index operations() const { return type->operations(kernel); }

  // Read and written.
  Index bytes() const {
    struct Counter final : kernels::BufferVisitor {
      Index total = 0;

      void visit(const void* field, Index bytes, bool /*writes*/) override {
        const void* pointer = nullptr;
        WEFT_LIBC(memcpy)(&pointer, field, sizeof pointer);
        if (pointer != nullptr) total += bytes;
      }
    } counter;
    type->buffers(kernel, counter);
    return counter.total;
  }
};

struct PlacedLaunch {
  LaunchCall call;
  std::byte* scratch;
  std::size_t scratch_bytes;
};

// How a device that queues its work replays a step. Null and false come after an error.
struct DeviceQueue {
  std::size_t alignment;                                         // of the buffers of a replay
  const void* (*identity)(DeviceState& device);                  // which devices of one GPU share
  std::size_t (*scratch_used)(const kernels::Context& context);  // by the launch that was given it
  void* (*make)(DeviceState& device, const PlacedLaunch* launches, Index count);
  bool (*launch)(DeviceState& device, void* graph);
  void (*destroy)(DeviceState& device, void* graph);
  bool (*copy)(DeviceState& device, void* to, const void* from, std::size_t bytes);

  // For launches one by one, as a profile times them. `wait` leaves any error to the next read.
  bool (*run)(const LaunchCall& call, std::size_t& scratch_used);
  void (*wait)(DeviceState& device);
  const char* (*detour)();  // the slower way that this thread's last launch took, or null
};

// Null for every device that has none.
inline const void* queue_of(DeviceState& device) {
  return device.queues_work() ? device.kind.queue->identity(device) : nullptr;
}

inline void wait_for(DeviceState& device) {
  if (device.queues_work()) device.kind.queue->wait(device);
}

// What a recording is told. capture/recorder.hpp says what it makes of it.
class CaptureHooks {
 public:
  // Notes the launch and, unless the recording is dry, runs it. False after an error.
  virtual bool launch(const LaunchCall& call, kernels::Context& context) = 0;

  // A node with elements of its own, or a view of `source`.
  virtual void made(Node& node, const Node* source) = 0;

  // A node that it `made` is dying, on any thread.
  virtual void dropped(const Node& node) = 0;

  // A kernel is about to be handed the node's elements.
  virtual void met(const Node& node, std::size_t element_size) = 0;

  // The step depends on the node being there, and on its flags. One that is `fixed` is a constant of the step's own.
  virtual void watch(const Node& node, bool fixed) = 0;

  // A tensor that holds `before` is about to hold `after`. Each may be null.
  virtual void assigned(Node* before, const Node* after) = 0;

  // The step is about to call a module, or to read or set its mode.
  virtual void watch_mode(ModeCell& cell) = 0;

  // The recording must not be replayed. Another thread may say so.
  virtual void spoil(bool by_another_thread) = 0;

  // The host is about to read or write what a kernel also does. This reports the error.
  virtual void refuse(const char* op, const char* advice) = 0;

  // An op is about to write the node's elements in place. False after an error.
  virtual bool admits_write(const char* /*op*/, const Node& /*node*/) { return true; }

  bool keeps_containers = false;  // the values of any `tensor(...)` become a constant, as a braced list's always do
  bool skips_elements = false;    // new tensors get no memory, since no kernel will run

 protected:
  ~CaptureHooks() = default;
};

// Is told of each launch on its thread, plain or replayed.
class ProfileHooks {
 public:
  virtual void started(const LaunchCall& call) = 0;
  virtual void finished(const LaunchCall& call) = 0;

 protected:
  ~ProfileHooks() = default;
};

struct ThreadObservers {
  CaptureHooks* recorder;
  ProfileHooks* profiler;
  ModuleTag module;  // kept up only while something observes
};

WEFT_SHARED inline thread_local ThreadObservers thread_observers{};

// On all threads. It is read first, since in a shared library a thread's own variable costs a call.
WEFT_SHARED inline Shared<int> observer_count;

inline bool is_observed() { return WEFT_UNLIKELY(observer_count.get() != 0); }

inline CaptureHooks* current_recorder() { return is_observed() ? thread_observers.recorder : nullptr; }

inline bool is_capturing() { return current_recorder() != nullptr; }

inline bool has_no_elements() { return is_capturing() && thread_observers.recorder->skips_elements; }

inline bool may_write(const char* op, const Node& node) {
  return !is_capturing() || thread_observers.recorder->admits_write(op, node);
}

inline Holder* current_holder() { return is_observed() ? thread_holder : nullptr; }

// Runs the kernels that a captured call on this thread has held back so far. False after an error.
inline bool run_held() {
  Holder* holder = current_holder();
  return holder == nullptr || holder->run_held();
}

inline ModuleTag current_module() { return is_observed() ? thread_observers.module : ModuleTag{}; }

// From `enter` to its end, launches belong to a module.
class ModuleScope {
 public:
  ModuleScope() = default;
  ModuleScope(const ModuleScope&) = delete;
  ModuleScope& operator=(const ModuleScope&) = delete;

  ~ModuleScope() {
    if (entered_) thread_observers.module = outer_;
  }

  void enter(const void* address, const char* type) {
    entered_ = is_observed();
    if (entered_) outer_ = std::exchange(thread_observers.module, {address, type});
  }

 private:
  ModuleTag outer_;
  bool entered_ = false;
};

// Puts hooks in one of `thread_observers` while it lives.
template <class Hooks>
class Observing {
 public:
  Observing(Hooks*& place, Hooks& hooks) : place_(place), before_(std::exchange(place, &hooks)) {
    observer_count.increment();
  }
  Observing(const Observing&) = delete;
  Observing& operator=(const Observing&) = delete;

  ~Observing() {
    place_ = before_;
    observer_count.decrement();
  }

 private:
  Hooks*& place_;
  Hooks* before_;
};

// While it lives, work is done once, now, and is no part of the step that is being recorded.
class Uncaptured {
 public:
  Uncaptured() : paused_(is_observed() ? std::exchange(thread_observers.recorder, nullptr) : nullptr) {}
  Uncaptured(const Uncaptured&) = delete;
  Uncaptured& operator=(const Uncaptured&) = delete;

  ~Uncaptured() {
    if (paused_ != nullptr) thread_observers.recorder = paused_;
  }

 private:
  CaptureHooks* paused_;
  Unheld unheld_;
};

WEFT_COLD inline Failure refuse_in_capture(const char* op, const char* advice) {
  thread_observers.recorder->refuse(op, advice);
  return {};
}

// Call this before the host reads or writes what a kernel also does. False after an error that names `op`.
inline bool check_not_capturing(const char* op, const char* advice = nullptr) {
  return is_capturing() ? refuse_in_capture(op, advice) : run_held();
}

inline void run_profiled(const LaunchCall& call, kernels::Context& context) {
  ProfileHooks* profiler = thread_observers.profiler;
  if (profiler != nullptr) profiler->started(call);
  call.run(call.kernel, *call.device, context);
  if (profiler != nullptr) profiler->finished(call);
}

// What `launch` does in place of running the kernel while anything observes. False after an error.
WEFT_NOINLINE inline bool run_observed(LaunchCall call, kernels::Context& context) {
  call.module = thread_observers.module;
  if (thread_observers.recorder != nullptr) return thread_observers.recorder->launch(call, context);
  const Holder::Answer answer = thread_holder != nullptr ? thread_holder->hold(call) : Holder::Answer::run_it_now;
  if (answer != Holder::Answer::run_it_now) return answer == Holder::Answer::held;
  run_profiled(call, context);
  return true;
}

#endif

}}  // namespace weft::detail::WEFT_CONFIG
