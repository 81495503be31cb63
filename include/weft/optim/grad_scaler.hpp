// Loss scaling, which keeps small gradients from becoming 0 in float16. Nothing here is read back from the device.
#pragma once

#ifndef WEFT_FREESTANDING

#include "weft/ops/math.hpp"
#include "weft/optim/optimizer.hpp"

namespace weft::optim { inline namespace WEFT_CONFIG {

struct GradScalerOptions {
  double init_scale = 65536;
  double growth_factor = 2;     ///< above 1
  double backoff_factor = 0.5;  ///< between 0 and 1
  Index growth_interval = 2000;
};

/// For float parameters on a device of type D:
///
///     optim::GradScaler scaler(device);
///     scaler.step(optimizer, tape.backward(scaler.scale(loss)));
///     scaler.update();
template <class D = Cpu>
class GradScaler {
  using Scalar = Tensor<Shape<>, float, D>;
  static constexpr const char* name = "GradScaler";

 public:
  static constexpr const char* part_name = "scaler";

  explicit GradScaler(const D& device, const GradScalerOptions& options = {}) : options_(options) {
    if (!(options.init_scale > 0 && options.init_scale <= detail::highest<float> && options.growth_factor > 1 &&
          options.backoff_factor > 0 && options.backoff_factor < 1 && options.growth_interval > 0)) {
      detail::fail(ErrorCode::invalid_argument, name, ": init_scale is ", options.init_scale, ", growth_factor ",
                   options.growth_factor, ", backoff_factor ", options.backoff_factor, " and growth_interval ",
                   options.growth_interval, ": all must be positive, growth above 1, and backoff below 1");
      return;
    }
    scale_ = full<Shape<>>(device, options.init_scale);
    good_steps_ = zeros<Shape<>, std::int64_t>(device);
    overflowed_ = zeros<Shape<>, bool>(device);
  }

  /// The loss times the scale, as float.
  template <class S, class T>
  Tensor<S, float, D> scale(const Tensor<S, T, D>& loss) const {
    return cast<float>(loss) * scale_;
  }

  /// Divides the gradients by the scale, unless that has been done. Call it before clipping them. If any is then not
  /// finite, an optimizer's step with them changes nothing.
  WEFT_NOINLINE void unscale(Gradients& gradients) {
    detail::GradientTable& table = detail::Access::state(gradients);
    if (table.overflowed || table.failed) return;
    for (const detail::Gradient& gradient : table.gradients) {
      if (gradient.rules == &detail::gradient_rules<float, D>()) continue;
      table.failed = true;
      detail::fail(ErrorCode::invalid_argument, name,
                   ": each gradient must be float, and on the scaler's kind of device");
      return;
    }
    const NoGrad pause;
    const detail::ErrorWatch errors;
    table.failed = true;  // until all are unscaled
    const Scalar inverse = 1 / scale_;
    Scalar total = zeros_like(scale_);
    for (detail::Gradient& gradient : table.gradients) {
      const bool in_place = gradient.value.is_spare();
      auto values = detail::from_handle<float, D>(gradient.value);
      if (in_place) {
        values *= inverse;
      } else {
        values = values * inverse;
      }
      total += sum(values);
      if (values.valid()) gradient.value = detail::handle_of(values);
    }
    const auto overflowed = ~isfinite(total);
    assign(overflowed_, overflowed_ | overflowed);
    table.overflowed = detail::handle_of(overflowed);
    table.failed = errors.failed();
  }

  /// `unscale`, and then the optimizer's step.
  template <class Rule>
  void step(Optimizer<Rule, float, D>& optimizer, Gradients& gradients) {
    unscale(gradients);
    optimizer.step(gradients);
  }

  template <class Rule>
  void step(Optimizer<Rule, float, D>& optimizer, Gradients&& gradients) {
    step(optimizer, gradients);
  }

  /// Call it once after each step's `step`s. It lowers the scale if gradients overflowed, and raises it after
  /// `growth_interval` steps in which none did.
  WEFT_NOINLINE void update() {
    const auto good_steps = where(overflowed_, 0, good_steps_ + 1);
    const auto grows = good_steps >= options_.growth_interval;
    const Scalar grown = scale_ * options_.growth_factor;
    assign(scale_, where(overflowed_, scale_ * options_.backoff_factor, where(grows & isfinite(grown), grown, scale_)));
    assign(good_steps_, where(grows, 0, good_steps));
    assign(overflowed_, false);
  }

  /// Reads the scale, which waits for a GPU.
  double get_scale() const { return scale_.item(); }

  /// For checkpoints.
  template <class Visitor>
  void visit_state(Visitor& visit) {
    visit("scale", scale_);
    visit("growth_tracker", good_steps_);
  }

 private:
  GradScalerOptions options_;
  Scalar scale_;
  Tensor<Shape<>, std::int64_t, D> good_steps_;
  Tensor<Shape<>, bool, D> overflowed_;  // since the last update
};

}}  // namespace weft::optim::WEFT_CONFIG

#endif
