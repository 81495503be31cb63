// The schedule that watches a metric.
#pragma once

#include "weft/optim/schedule.hpp"

namespace weft::optim { inline namespace WEFT_CONFIG {

/// Whether a lower or a higher metric is the better.
enum class PlateauMode { min, max };

/// Whether `threshold` is a share of the best metric so far, or a difference from it.
enum class ThresholdMode { rel, abs };

struct ReduceLROnPlateauOptions {
  PlateauMode mode = PlateauMode::min;
  double factor = 0.1;
  Index patience = 10;
  double threshold = 1e-4;
  ThresholdMode threshold_mode = ThresholdMode::rel;
  Index cooldown = 0;
  double min_lr = 0;
  double eps = 1e-8;  ///< a smaller change of rate is not made
};

/// Where a `ReduceLROnPlateau` stands.
struct PlateauState {
  std::int64_t last_epoch = 0;
  double best = 0;
  std::int64_t num_bad_epochs = 0;
  std::int64_t cooldown_counter = 0;
};

/// Multiplies the rate by `factor` once a metric has not improved for more than `patience` steps:
/// `ReduceLROnPlateau schedule(optimizer, {.patience = 3})`, then `schedule.step(validation_loss)`.
class ReduceLROnPlateau {
 public:
  template <class Rule, class T, class D>
  explicit ReduceLROnPlateau(Optimizer<Rule, T, D>& optimizer, const ReduceLROnPlateauOptions& options = {})
      : options_(options), progress_{.best = direction() * detail::infinity<double>} {
    const detail::GroupsRef& groups = detail::Access::state(optimizer);
    if (detail::check_bound(name, groups) && check_options()) groups_ = groups;
  }

  /// NaN counts as no improvement.
  void step(double metric) {
    if (!detail::check_bound(name, groups_)) return;
    ++progress_.last_epoch;
    ++progress_.num_bad_epochs;
    if (improves(metric)) {
      progress_.best = metric;
      progress_.num_bad_epochs = 0;
    }
    if (progress_.cooldown_counter > 0) {
      --progress_.cooldown_counter;
      progress_.num_bad_epochs = 0;
    }
    if (progress_.num_bad_epochs <= options_.patience) return;
    progress_.cooldown_counter = options_.cooldown;
    progress_.num_bad_epochs = 0;
    detail::change_dials(name, groups_, [&](detail::Dials& dials, Index) {
      const double reduced = detail::larger(dials.lr * options_.factor, options_.min_lr);
      if (dials.lr - reduced > options_.eps) dials.lr = reduced;
    });
  }

  PlateauMode mode() const { return options_.mode; }

  /// Where it stands.
  PlateauState state() const { return progress_; }

  /// Changes no rate: restore the optimizer's options too.
  void set_state(const PlateauState& saved) { progress_ = saved; }

 private:
  static constexpr const char* name = "ReduceLROnPlateau";

  // The sign of a change for the worse.
  double direction() const { return options_.mode == PlateauMode::min ? 1 : -1; }

  bool improves(double metric) const {
    const double margin = direction() * options_.threshold;
    const bool relative = options_.threshold_mode == ThresholdMode::rel;
    return direction() * metric < direction() * (relative ? progress_.best * (1 - margin) : progress_.best - margin);
  }

  bool check_options() const {
    return detail::check_option(name, "factor", options_.factor, true) &&
           detail::check_step_count(name, "patience", options_.patience, 0) &&
           detail::check_option(name, "threshold", options_.threshold) &&
           detail::check_step_count(name, "cooldown", options_.cooldown, 0) &&
           detail::check_option(name, "min_lr", options_.min_lr) && detail::check_option(name, "eps", options_.eps);
  }

  detail::GroupsRef groups_;
  ReduceLROnPlateauOptions options_;
  PlateauState progress_;
};

}}  // namespace weft::optim::WEFT_CONFIG
