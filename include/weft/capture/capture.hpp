// Records a function of tensors once, and replays its kernels from then on. docs/capture.md says what a recording
// fixes.
#pragma once

#ifndef WEFT_FREESTANDING

#include "weft/capture/entries.hpp"

#if !defined(WEFT_PRECOMPILED) || !WEFT_EXCEPTIONS
#include "weft/capture/entry_bodies.hpp"
#endif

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
auto call_recorded(CaptureHooks& recorder, Row<Handle>& stand_ins, Function& function, Arguments... arguments) {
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
      : function_(std::move(function)), options_(options) {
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

  /// What it has recorded and replayed so far.
  CaptureStats stats() const { return detail::capturing::stats_of(plans_); }

  /// Forgets every plan and frees its memory. Call it when something that a recording fixes has changed.
  void clear() const { detail::capturing::clear_plans(plans_); }

 private:
  using Way = detail::capturing::Way;

  template <class... Arguments>
  auto call(const Arguments&... arguments) const {
    using Value = decltype(detail::capturing::call_for_value(function_, arguments...));
    const detail::capturing::Turn turn(busy_);
    const Way way = turn ? choose(arguments...) : Way::plain;
    if (way == Way::plain) return detail::capturing::call_for_value(function_, arguments...);
    if (way == Way::record) return record<Value>(arguments...);
    const auto [pattern, tensors] =
        way == Way::replay ? detail::capturing::replay_call(plans_) : detail::capturing::Replayed{};
    if (pattern == nullptr) return Value{};
    Value value = *static_cast<const Value*>(pattern);
    detail::Handle* next = tensors;
    detail::capturing::for_each_tensor(value, [&](auto& tensor) { detail::handle_of(tensor) = std::move(*next++); });
    return value;
  }

  template <class... Arguments>
  Way choose(const Arguments&... arguments) const {
    auto& signature = detail::capturing::start_call(plans_, options_, &detail::family_tag<void(Arguments...)>);
    [[maybe_unused]] const auto add_tensor = [&]<class X>(const X& x) {
      signature.add_tensor(detail::handle_of(x), sizeof(detail::ElementOf<X>));
    };
    [[maybe_unused]] const auto add_word = [&](std::uint64_t word) { signature.add_word(word); };
    (detail::capturing::for_each_part(arguments, add_tensor, add_word), ...);
    return detail::capturing::choose_way(plans_);
  }

  template <class Value, class... Arguments>
  WEFT_NOINLINE Value record(const Arguments&... arguments) const {
    using namespace detail::capturing;
    Boxed result;
    auto run = [&](detail::CaptureHooks& recorder, Row<detail::Handle>& stand_ins,
                   Row<const detail::Handle*>& tensors) {
      result = Boxed(new Value(call_recorded(recorder, stand_ins, function_, arguments...)));
      for_each_tensor(*result.get<Value>(), [&](auto& tensor) { tensors.push_back(&detail::handle_of(tensor)); });
      Boxed pattern(new Value(*result.get<Value>()));
      for_each_tensor(*pattern.get<Value>(), [](auto& tensor) { detail::handle_of(tensor) = {}; });
      return pattern;
    };
    const RecordedCall erased = [](void* state, detail::CaptureHooks& recorder, Row<detail::Handle>& stand_ins,
                                   Row<const detail::Handle*>& tensors) {
      return (*static_cast<decltype(run)*>(state))(recorder, stand_ins, tensors);
    };
    record_call(plans_, erased, &run);
    return result.get<Value>() != nullptr ? *result.get<Value>() : Value{};
  }

  mutable Function function_;
  CaptureOptions options_;
  mutable detail::capturing::Boxed plans_;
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
