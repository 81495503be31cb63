// A schedule made of two others.
#pragma once

#include "weft/optim/schedule.hpp"

namespace weft::optim { inline namespace WEFT_CONFIG {

struct SequentialLROptions {
  Index milestone = 1;  ///< the step at which the second schedule starts
};

/// One schedule, then another from its own start. Either may itself be a SequentialLR.
///
///     SequentialLR schedule(LinearLR(optimizer, {.start_factor = 0.01, .total_iters = 100}),
///                           CosineAnnealingLR(optimizer, {.T_max = 900}), {.milestone = 100});
template <class First, class Second>
class SequentialLR {
 public:
  SequentialLR(First first, Second second, const SequentialLROptions& options)
      : first_(std::move(first)), second_(std::move(second)), milestone_(options.milestone) {
    if (detail::Access::state(first_).get() != detail::Access::state(second_).get()) {
      detail::fail(ErrorCode::invalid_argument, name, ": the two schedules must have the same optimizer");
    } else if (detail::check_step_count(name, "milestone", milestone_)) {
      state_ = detail::Access::state(first_);
      restart();
    }
  }

  /// This and the members after it are those of the other schedules, such as `StepLR`.
  void step() {
    if (!usable()) return;
    const detail::ErrorWatch errors;
    if (last_epoch_ + 1 < milestone_) {
      first_.step();
    } else if (last_epoch_ + 1 == milestone_) {
      second_.restart();
    } else {
      second_.step();
    }
    if (!errors.failed()) ++last_epoch_;
  }

  void restart() {
    if (!usable()) return;
    first_.restart();
    last_epoch_ = 0;
  }

  ScheduleState state() const { return {last_epoch_}; }

  void set_state(const ScheduleState& saved) {
    if (!detail::check_step_count(name, "last_epoch", saved.last_epoch, 0) || !usable()) return;
    last_epoch_ = saved.last_epoch;
    last_epoch_ < milestone_ ? first_.set_state(saved) : second_.set_state({last_epoch_ - milestone_});
  }

 private:
  friend struct detail::Access;
  static constexpr const char* name = "SequentialLR";

  bool usable() const { return detail::check_bound(name, state_); }

  detail::GroupsRef state_;
  First first_;
  Second second_;
  std::int64_t milestone_;
  std::int64_t last_epoch_ = 0;
};

}}  // namespace weft::optim::WEFT_CONFIG
