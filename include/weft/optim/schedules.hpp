// PyTorch's learning-rate schedules, with its options and defaults.
#pragma once

#include "weft/optim/schedule.hpp"

namespace weft::optim { inline namespace WEFT_CONFIG {

struct StepLROptions {
  Index step_size = 1;
  double gamma = 0.1;
};

#ifdef WEFT_FREESTANDING
using Milestones = Extents;
#else
/// One step, a braced list of them, or a container.
struct Milestones : std::vector<Index> {
  Milestones() = default;
  Milestones(std::initializer_list<detail::Integer> steps) {
    for (const detail::Integer step : steps) push_back(step.value);
  }
  Milestones(std::integral auto step) : Milestones({step}) {}

  template <class List>
    requires requires(const List& list) { detail::Integer(*std::begin(list)); }
  Milestones(const List& steps) {
    for (const auto step : steps) push_back(detail::Integer(step).value);
  }
};
#endif

struct MultiStepLROptions {
  Milestones milestones{};  ///< at most 8 with WEFT_FREESTANDING
  double gamma = 0.1;
};

struct ExponentialLROptions {
  double gamma = 1;
};

struct LinearLROptions {
  double start_factor = 1.0 / 3;
  double end_factor = 1;
  Index total_iters = 5;
};

struct CosineAnnealingLROptions {
  // NOLINTNEXTLINE(readability-identifier-naming): the name in PyTorch
  Index T_max = 0;  ///< must be given
  double eta_min = 0;
};

/// The curve that each phase of `OneCycleLR` follows.
enum class AnnealStrategy { cos, linear };

struct OneCycleLROptions {
  double max_lr = 0;      ///< at 0, each group peaks at its own rate
  Index total_steps = 0;  ///< must be given
  double pct_start = 0.3;
  AnnealStrategy anneal_strategy = AnnealStrategy::cos;
  bool cycle_momentum = true;
  double base_momentum = 0.85;
  double max_momentum = 0.95;
  double div_factor = 25;
  double final_div_factor = 1e4;
  bool three_phase = false;
};

}}  // namespace weft::optim::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

// From 1 at 0 down to 0 at 1.
inline double half_cosine(double progress) { return (1 + WEFT_LIBC(cos)(3.14159265358979323846 * progress)) / 2; }

inline bool check_fraction(const char* op, const char* name, double value) {
  return (value >= 0 && value <= 1) ||
         fail(ErrorCode::invalid_argument, op, ": ", name, " is ", value, ", and must be from 0 to 1");
}

inline bool check_above_zero(const char* op, const char* name, double value) {
  return value > 0 || fail(ErrorCode::invalid_argument, op, ": ", name, " is ", value, ", and must be above 0");
}

struct StepFormula {
  using Options = optim::StepLROptions;
  static constexpr const char* name = "StepLR";
  Options o;

  bool check(const AnyGroups& /*groups*/) const {
    return check_step_count(name, "step_size", o.step_size) && check_option(name, "gamma", o.gamma);
  }

  void turn(Dials& dials, std::int64_t epoch, Index /*group*/) const {
    if (epoch > 0 && epoch % o.step_size == 0) dials.lr *= o.gamma;
  }
};

struct MultiStepFormula {
  using Options = optim::MultiStepLROptions;
  static constexpr const char* name = "MultiStepLR";
  Options o;

  bool check(const AnyGroups& /*groups*/) const {
#ifdef WEFT_FREESTANDING
    if (o.milestones.overflowed()) return fail(ErrorCode::invalid_argument, name, ": it takes at most 8 milestones");
#endif
    for (const Index milestone : o.milestones) {
      if (!check_step_count(name, "a milestone", milestone, 0)) return false;
    }
    return check_option(name, "gamma", o.gamma);
  }

  void turn(Dials& dials, std::int64_t epoch, Index /*group*/) const {
    for (const Index milestone : o.milestones) dials.lr *= milestone == epoch ? o.gamma : 1;
  }
};

struct ExponentialFormula {
  using Options = optim::ExponentialLROptions;
  static constexpr const char* name = "ExponentialLR";
  Options o;

  bool check(const AnyGroups& /*groups*/) const { return check_option(name, "gamma", o.gamma); }

  void turn(Dials& dials, std::int64_t epoch, Index /*group*/) const {
    if (epoch > 0) dials.lr *= o.gamma;
  }
};

struct LinearFormula {
  using Options = optim::LinearLROptions;
  static constexpr const char* name = "LinearLR";
  Options o;

  bool check(const AnyGroups& /*groups*/) const {
    return check_above_zero(name, "start_factor", o.start_factor) &&
           check_fraction(name, "start_factor", o.start_factor) && check_fraction(name, "end_factor", o.end_factor) &&
           check_step_count(name, "total_iters", o.total_iters, 0);
  }

  void turn(Dials& dials, std::int64_t epoch, Index /*group*/) const {
    if (epoch == 0) {
      dials.lr *= o.start_factor;
    } else if (epoch <= o.total_iters) {
      dials.lr *= factor(epoch) / factor(epoch - 1);
    }
  }

  double factor(std::int64_t epoch) const {
    const double progress = static_cast<double>(epoch) / static_cast<double>(o.total_iters);
    return o.start_factor * (1 - progress) + o.end_factor * progress;
  }
};

struct CosineFormula {
  using Options = optim::CosineAnnealingLROptions;
  static constexpr const char* name = "CosineAnnealingLR";
  Options o;

  bool check(const AnyGroups& /*groups*/) const {
    return check_step_count(name, "T_max", o.T_max) && check_option(name, "eta_min", o.eta_min);
  }

  void turn(Dials& dials, std::int64_t epoch, Index /*group*/) const {
    if (epoch == 0) return;
    const double before = height(epoch - 1);
    if (before == 0) {  // the floor, from which no factor can lift the rate
      dials.lr += (dials.initial_lr - o.eta_min) * height(epoch);
    } else {
      dials.lr = o.eta_min + (dials.lr - o.eta_min) * height(epoch) / before;
    }
  }

  double height(std::int64_t epoch) const {
    return half_cosine(static_cast<double>(epoch) / static_cast<double>(o.T_max));
  }
};

struct OneCycleFormula {
  using Options = optim::OneCycleLROptions;
  static constexpr const char* name = "OneCycleLR";
  Options o;

  bool check(const AnyGroups& groups) const {
    if (o.cycle_momentum && !groups.kind.has_momentum) {
      return fail(ErrorCode::invalid_argument, name, ": cycle_momentum needs an optimizer with a momentum or betas");
    }
    return check_option(name, "max_lr", o.max_lr) && check_step_count(name, "total_steps", o.total_steps) &&
           check_fraction(name, "pct_start", o.pct_start) &&
           check_option(name, "base_momentum", o.base_momentum, true) &&
           check_option(name, "max_momentum", o.max_momentum, true) &&
           check_above_zero(name, "div_factor", o.div_factor) &&
           check_above_zero(name, "final_div_factor", o.final_div_factor);
  }

  // A loop calls `step` once more after its last update. No update uses that rate, so it stays at the end's.
  std::int64_t last_epoch() const { return o.total_steps; }

  void turn(Dials& dials, std::int64_t epoch, Index /*group*/) const {
    struct Point {
      double step, lr, momentum;
    };
    const auto total = static_cast<double>(o.total_steps);
    const double peak = o.max_lr > 0 ? o.max_lr : dials.initial_lr;
    const Point start{0, peak / o.div_factor, o.max_momentum};
    const Point top{o.pct_start * total - 1, peak, o.base_momentum};
    const Point back{2 * top.step, start.lr, start.momentum};
    const Point end{total - 1, start.lr / o.final_div_factor, start.momentum};
    const double step = smaller(static_cast<double>(epoch), end.step);
    const bool rising = step <= top.step;
    const bool returning = o.three_phase && step <= back.step;
    const Point& from = rising ? start : returning || !o.three_phase ? top : back;
    const Point& to = rising ? top : returning ? back : end;
    const double progress = to.step > from.step ? (step - from.step) / (to.step - from.step) : 1;
    const double left = o.anneal_strategy == optim::AnnealStrategy::cos ? half_cosine(progress) : 1 - progress;
    dials.lr = to.lr + (from.lr - to.lr) * left;
    if (o.cycle_momentum) dials.momentum = to.momentum + (from.momentum - to.momentum) * left;
  }
};

template <class Function>
struct LambdaFormula {
  using Options = Function;
  static constexpr const char* name = "LambdaLR";
  Function factor;

  static bool check(const AnyGroups& /*groups*/) { return true; }

  void turn(Dials& dials, std::int64_t epoch, [[maybe_unused]] Index group) {
    if constexpr (std::is_invocable_v<Function&, std::int64_t>) {
      dials.lr = dials.initial_lr * factor(epoch);
    } else {
      dials.lr = dials.initial_lr * factor(epoch, group);
    }
  }
};

}}  // namespace weft::detail::WEFT_CONFIG

#define WEFT_SCHEDULE(Name, Formula)                      \
  class Name : public detail::Schedule<detail::Formula> { \
   public:                                                \
    using Schedule::Schedule;                             \
  }

namespace weft::optim { inline namespace WEFT_CONFIG {

/// Multiplies the rate by `gamma` every `step_size` steps:
/// `StepLR schedule(optimizer, {.step_size = 4, .gamma = 0.5})`, then `schedule.step()`.
WEFT_SCHEDULE(StepLR, StepFormula);

/// Multiplies the rate by `gamma` at each of the `milestones`.
WEFT_SCHEDULE(MultiStepLR, MultiStepFormula);

/// Multiplies the rate by `gamma` at every step.
WEFT_SCHEDULE(ExponentialLR, ExponentialFormula);

/// Scales the rate by a factor that goes in a straight line from `start_factor` to `end_factor`.
WEFT_SCHEDULE(LinearLR, LinearFormula);

/// Takes the rate down half a cosine wave, to `eta_min` after `T_max` steps.
WEFT_SCHEDULE(CosineAnnealingLR, CosineFormula);

/// Takes the rate up to `max_lr` and far down again, and the option `momentum` or `betas[0]` the other way.
/// Stepping more than `total_steps` times is an error.
WEFT_SCHEDULE(OneCycleLR, OneCycleFormula);

/// Each group's first rate times `factor(step)` or `factor(step, group)`:
/// `LambdaLR schedule(optimizer, [](std::int64_t step) { return 1.0 / (1 + step); })`.
template <class Function>
class LambdaLR : public detail::Schedule<detail::LambdaFormula<Function>> {
 public:
  template <class Rule, class T, class D>
  LambdaLR(Optimizer<Rule, T, D>& optimizer, Function factor)
      : detail::Schedule<detail::LambdaFormula<Function>>(optimizer, factor) {}
};

}}  // namespace weft::optim::WEFT_CONFIG

#undef WEFT_SCHEDULE
