// Whether a call of a captured function may use its plans.
#pragma once

#include "weft/capture/entries.hpp"
#include "weft/tensor/listener.hpp"

#if !WEFT_CALLS_COMPILED
#include "weft/capture/entry_bodies.hpp"
#endif

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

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
      : busy_(is_recording() || is_recomputing() || is_capturing() || current_holder() != nullptr ||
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

inline void check_options(const CaptureOptions& options) {
  if (options.max_plans >= 1) return;
  fail(ErrorCode::invalid_argument, "capture: max_plans is ", options.max_plans, ", and must be at least 1");
}

}}  // namespace weft::detail::capturing::WEFT_CONFIG
