// Records a function of tensors once, and replays its kernels from then on. docs/capture.md says what a recording
// fixes.
#pragma once

#ifndef WEFT_FREESTANDING

#include "weft/capture/plan_cache.hpp"

namespace weft::detail::capturing::inline WEFT_CONFIG {

// Whether a call is using the plans. A second call meanwhile, from another thread or from inside, runs plain.
struct Busy {
  Busy() = default;
  Busy(Busy&& /*other*/) noexcept {}
  Busy& operator=(Busy&& /*other*/) noexcept { return *this; }
  ~Busy() = default;

  std::atomic<bool> flag{false};
};

class Turn {
 public:
  // A tape must see each op, and an outer capture each launch.
  explicit Turn(Busy& busy)
      : busy_(is_recording() || is_recomputing() || is_capturing() ||
                      busy.flag.exchange(true, std::memory_order_acquire)
                  ? nullptr
                  : &busy) {}
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  ~Turn() {
    if (busy_ != nullptr) busy_->flag.store(false, std::memory_order_release);
  }

  explicit operator bool() const { return busy_ != nullptr; }

 private:
  Busy* busy_;
};

// The arguments are copies, which get the stand-ins, and are gone when the result is looked at.
template <class Function, class... Arguments>
auto call_recorded(Recorder& recorder, Row<Handle> stand_ins, Function& function, Arguments... arguments) {
  Index next = 0;
  [[maybe_unused]] const auto replace = [&](auto& tensor) {
    if (tensor.valid()) handle_of(tensor) = std::move(stand_ins[next]);
    ++next;
  };
  (for_each_tensor(arguments, replace), ...);
  const Observing<CaptureHooks> observing(thread_observers.recorder, recorder);
  return call_for_value(function, arguments...);
}

}  // namespace weft::detail::capturing::inline WEFT_CONFIG

namespace weft::inline WEFT_CONFIG {

/// What `capture` returns. It is called as its function is, and gives the same bits.
template <class Function>
class Captured {
 public:
  explicit Captured(Function function, const CaptureOptions& options = {})
      : function_(std::move(function)), cache_(detail::larger<Index>(options.max_plans, 1)) {
    if (options.max_plans >= 1) return;
    detail::fail(ErrorCode::invalid_argument, "capture: max_plans is ", options.max_plans, ", and must be at least 1");
  }

  Captured(Captured&&) noexcept = default;
  Captured& operator=(Captured&&) noexcept = default;
  ~Captured() = default;

  /// The first call with these shapes, numbers and modes runs the function and records it. Later ones replay.
  template <class... Arguments>
  auto operator()(const Arguments&... arguments) const {
    if constexpr (std::is_void_v<decltype(function_(arguments...))>) {
      call(arguments...);
    } else {
      return call(arguments...);
    }
  }

  CaptureStats stats() const { return cache_.stats(); }

  /// Forgets every plan and frees its memory. Call it when something that a recording fixes has changed.
  void clear() const { cache_.clear(); }

 private:
  using Way = detail::capturing::PlanCache::Way;

  template <class... Arguments>
  auto call(const Arguments&... arguments) const {
    using Value = decltype(detail::capturing::call_for_value(function_, arguments...));
    const detail::capturing::Turn turn(busy_);
    const Way way = turn ? choose(arguments...) : Way::plain;
    if (way == Way::plain) return detail::capturing::call_for_value(function_, arguments...);
    if (way == Way::record) return record<Value>(arguments...);
    const detail::capturing::Boxed* pattern = way == Way::replay ? cache_.replay() : nullptr;
    if (pattern == nullptr) return Value{};
    Value value = *pattern->get<Value>();
    Index next = 0;
    detail::capturing::for_each_tensor(
        value, [&](auto& tensor) { detail::handle_of(tensor) = std::move(cache_.results[next++]); });
    return value;
  }

  template <class... Arguments>
  Way choose(const Arguments&... arguments) const {
    detail::capturing::Signature& signature = cache_.signature;
    signature.start(&detail::family_tag<void(Arguments...)>);
    [[maybe_unused]] const auto add_tensor = [&]<class X>(const X& x) {
      signature.add_tensor(detail::handle_of(x), sizeof(detail::ElementOf<X>));
    };
    [[maybe_unused]] const auto add_word = [&](std::uint64_t word) { signature.add_word(word); };
    (detail::capturing::for_each_part(arguments, add_tensor, add_word), ...);
    return cache_.choose();
  }

  template <class Value, class... Arguments>
  WEFT_NOINLINE Value record(const Arguments&... arguments) const {
    detail::capturing::Recorder recorder(detail::capturing::Run::real);
    detail::capturing::Row<detail::Handle> stand_ins;
    if (!recorder.add_inputs("capture", cache_.signature, stand_ins)) return Value{};
    Value value = detail::capturing::call_recorded(recorder, std::move(stand_ins), function_, arguments...);
    detail::capturing::Row<const detail::Handle*> results;
    detail::capturing::for_each_tensor(value, [&](auto& tensor) { results.push_back(&detail::handle_of(tensor)); });
    detail::capturing::RecordedStep step = recorder.finish(results);
    detail::capturing::Boxed pattern(new Value(value));
    detail::capturing::for_each_tensor(*pattern.get<Value>(), [](auto& tensor) { detail::handle_of(tensor) = {}; });
    cache_.add(std::move(step), std::move(pattern));
    return value;
  }

  mutable Function function_;
  mutable detail::capturing::PlanCache cache_;
  mutable detail::capturing::Busy busy_;
};

/// Wraps a training step or a model's forward pass: `auto step = capture([&](const auto& x, const auto& y) { ... });`.
/// The arguments and the result are tensors of any shape, numbers, and tuples, vectors or plain structs of those.
/// A replay builds no tape, checks no shapes and asks the system for no memory. It sees new inputs, weights, learning
/// rates and random numbers, but not a C++ variable that the function reads.
template <class Function>
Captured<Function> capture(Function function, const CaptureOptions& options = {}) {
  return Captured<Function>(std::move(function), options);
}

}  // namespace weft::inline WEFT_CONFIG

#endif
