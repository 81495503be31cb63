// Runs a function of tensors with its kernels held back, and replays a plan of them where they are as before.
#pragma once

#ifndef WEFT_FREESTANDING

#include "weft/capture/turn.hpp"

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

// From its making to `finish`, this thread's kernels are held back.
class Holding {
 public:
  Holding(Boxed& held, const CaptureOptions& options) : held_(&held) { start_holding(held, options); }
  Holding(const Holding&) = delete;
  Holding& operator=(const Holding&) = delete;

#if WEFT_EXCEPTIONS
  // The function has thrown, and what it did up to there stays done.
  ~Holding() {
    try {
      if (held_ != nullptr) finish();
    } catch (const std::exception&) {  // the function's own error is on its way to the caller
    }
  }
#endif

  // False after an error.
  bool finish() { return finish_holding(*std::exchange(held_, nullptr)); }

 private:
  Boxed* held_;
};

}}  // namespace weft::detail::capturing::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// What `capture` returns. It is called as its function is, and does just what the function would.
template <class Function>
class Captured {
 public:
  explicit Captured(Function function, const CaptureOptions& options = {})
      : function_(std::move(function)), options_(options) {
    detail::capturing::check_options(options);
  }

  Captured(Captured&&) noexcept = default;
  Captured& operator=(Captured&&) noexcept = default;
  ~Captured() = default;

  template <class... Arguments>
  auto operator()(Arguments&&... arguments) const {
    using Value = std::decay_t<decltype(function_(arguments...))>;
    const detail::capturing::Turn turn(busy_);
    if (!turn) return static_cast<Value>(function_(arguments...));
    detail::capturing::Holding holding(held_, options_);
    if constexpr (std::is_void_v<Value>) {
      function_(arguments...);
      holding.finish();
    } else {
      Value value = function_(arguments...);
      [[maybe_unused]] const bool has_run = holding.finish();
      if constexpr (!WEFT_EXCEPTIONS && std::is_default_constructible_v<Value>) {
        if (!has_run) return Value{};
      }
      return value;
    }
  }

  /// What it has recorded and replayed so far.
  CaptureStats stats() const { return detail::capturing::stats_of_held(held_); }

  /// Forgets every plan, and frees its memory.
  void clear() const { detail::capturing::clear_held(held_); }

 private:
  mutable Function function_;
  CaptureOptions options_;
  mutable detail::capturing::Boxed held_;
  mutable detail::capturing::Busy busy_;
};

/// Wraps a training step or a model's forward pass: `auto step = capture([&](const auto& x, const auto& y) { ... });`.
/// Each call runs the function. Where it launches the same kernels as an earlier call, they run fused and in planned
/// memory. The results are the plain function's, bit for bit, whatever it reads or does.
template <class Function>
Captured<Function> capture(Function function, const CaptureOptions& options = {}) {
  return Captured<Function>(std::move(function), options);
}

}}  // namespace weft::WEFT_CONFIG

#endif
