// Records a function of tensors once, and replays its kernels from then on without running it. docs/capture.md says
// what a recording fixes.
#pragma once

#ifndef WEFT_FREESTANDING

#include "weft/capture/turn.hpp"

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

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

}}  // namespace weft::detail::capturing::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// What `capture_unchanging` returns. It is called as its function is, and gives the same bits.
template <class Function>
class CapturedUnchanging {
 public:
  explicit CapturedUnchanging(Function function, const CaptureOptions& options = {})
      : function_(std::move(function)), options_(options) {
    detail::capturing::check_options(options);
  }

  CapturedUnchanging(CapturedUnchanging&&) noexcept = default;
  CapturedUnchanging& operator=(CapturedUnchanging&&) noexcept = default;
  ~CapturedUnchanging() = default;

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
    auto& signature = detail::capturing::start_call(plans_, options_, &detail::type_tag<void(Arguments...)>);
    [[maybe_unused]] const auto add_tensor = [&]<class X>(const X& x) {
      if constexpr (detail::is_any_tensor<X>) signature.add_word(static_cast<std::uint64_t>(detail::dtype_in(x)));
      signature.add_tensor(detail::handle_of(x),
                           static_cast<std::size_t>(detail::element_type(detail::dtype_in(x)).bytes()));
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

/// As `capture`, for a function that the caller promises is unchanging: given the same shapes and numbers, it runs the
/// same ops on the same tensors, and does nothing else. A replay does not run it, so it sees new inputs, weights,
/// learning rates and random numbers, but no other C++ value. The arguments and the result are tensors of any shape,
/// numbers, and tuples, vectors or plain structs of those.
template <class Function>
CapturedUnchanging<Function> capture_unchanging(Function function, const CaptureOptions& options = {}) {
  return CapturedUnchanging<Function>(std::move(function), options);
}

}}  // namespace weft::WEFT_CONFIG

#endif
