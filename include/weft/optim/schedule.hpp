// What all learning-rate schedules share.
#pragma once

#include "weft/optim/optimizer.hpp"

namespace weft::optim { inline namespace WEFT_CONFIG {

/// Where a schedule stands. As in PyTorch, the rates themselves are part of the optimizer's options.
struct ScheduleState {
  std::int64_t last_epoch = 0;  ///< how many times `step` has been called
};

}}  // namespace weft::optim::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

inline bool check_step_count(const char* op, const char* name, std::int64_t value, int least = 1) {
  return value >= least ||
         fail(ErrorCode::invalid_argument, op, ": ", name, " is ", value, ", and must be at least ", least);
}

inline bool check_bound(const char* op, const GroupsRef& groups) {
  if (groups) return true;
  return fail(ErrorCode::invalid_argument, op, ": the schedule or its optimizer could not be made, or was moved from");
}

// Calls `change(dials, group)` for each group, and stores what it leaves. False after an error.
template <class Change>
bool change_dials(const char* op, const GroupsRef& groups, Change change) {
  if (!check_bound(op, groups)) return false;
  for (Index group = 0; group < groups->count(); ++group) {
    Dials dials = groups->read(group);
    if (dials.initial_lr < 0) dials.initial_lr = dials.lr;
    change(dials, group);
    if (!groups->write(group, dials)) return false;
  }
  return true;
}

// A formula has a `name`, `check(groups)` and `turn(dials, epoch, group)`, and may have a `last_epoch()`. As in
// PyTorch, most work from the present rate, so that two schedules on one optimizer multiply.
template <class Formula>
class Schedule {
 public:
  /// Sets the first rates. The schedule stays bound to the optimizer when either is moved.
  template <class Rule, class T, class D>
  explicit Schedule(optim::Optimizer<Rule, T, D>& optimizer, const typename Formula::Options& options = {})
      : formula_{options} {
    const GroupsRef& groups = Access::state(optimizer);
    if (groups && !formula_.check(*groups.get())) return;
    state_ = groups;
    move_to(0);
  }

  /// Moves every group of the optimizer to its next rate.
  void step() { move_to(last_epoch_ + 1); }

  /// Goes back to the start, from the rates that the groups had before any schedule.
  void restart() {
    if (change_dials(Formula::name, state_, [](Dials& dials, Index) { dials.lr = dials.initial_lr; })) move_to(0);
  }

  /// Where it stands.
  optim::ScheduleState state() const { return {last_epoch_}; }

  /// Changes no rate: restore the optimizer's options too.
  void set_state(const optim::ScheduleState& saved) {
    if (check_step_count(Formula::name, "last_epoch", saved.last_epoch, 0)) last_epoch_ = saved.last_epoch;
  }

 private:
  friend struct detail::Access;

  void move_to(std::int64_t epoch) {
    if constexpr (requires { formula_.last_epoch(); }) {
      if (state_ && epoch > formula_.last_epoch()) {
        fail(ErrorCode::out_of_range, Formula::name, ": step ", epoch, " is past the last, ", formula_.last_epoch());
        return;
      }
    }
    const auto turn = [&](Dials& dials, Index group) { formula_.turn(dials, epoch, group); };
    if (change_dials(Formula::name, state_, turn)) last_epoch_ = epoch;
  }

  GroupsRef state_;
  Formula formula_;
  std::int64_t last_epoch_ = 0;
};

}}  // namespace weft::detail::WEFT_CONFIG
