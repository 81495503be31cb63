// Finds out whether holding a function's kernels back pays. For very short kernels it can cost more than a replay
// saves.
#pragma once

#include "weft/core/dtype.hpp"

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

// The last calls of each period are timed, held and plain in turns, and the next period goes the faster way. Both ways
// give the same bits, so the clock decides nothing but speed.
class Trial {
 public:
  static constexpr Index period = 1024;

  bool is_timed() const { return call_ >= period - timed_calls; }
  bool holds() const { return is_timed() ? (call_ - (period - timed_calls)) / turn % 2 == 0 : !runs_plain_; }

  // `nanoseconds` counts only for a call that `is_timed`, and `cpu_launches` only for one that it `holds`.
  void finish_call(std::int64_t nanoseconds, Index cpu_launches) {
    if (is_timed()) {
      std::int64_t& best = holds() ? best_held_ : best_plain_;
      best = smaller(best, nanoseconds);
      // The end of a first turn, by when the plan is warm. With no plain call timed, the kernels stay held.
      if (call_ == period - timed_calls + turn - 1 && best_held_ > cpu_launches * long_launch) call_ = period - 1;
    }
    if (++call_ < period) return;
    runs_plain_ = best_plain_ < best_held_;
    best_held_ = best_plain_ = highest<std::int64_t>;
    call_ = 0;
  }

 private:
  static constexpr Index timed_calls = 24;
  static constexpr Index turn = 4;
  static constexpr std::int64_t long_launch = 20'000;  // nanoseconds, a hundred times what holding one back takes

  Index call_ = period * 3 / 4;  // the first period is short, in case holding does not pay
  bool runs_plain_ = false;
  std::int64_t best_held_ = highest<std::int64_t>;
  std::int64_t best_plain_ = highest<std::int64_t>;
};

}}  // namespace weft::detail::capturing::WEFT_CONFIG
