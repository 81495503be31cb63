// Limits on the size of gradients. Nothing here is read back from the device.
#pragma once

#include "weft/nn/parameters.hpp"
#include "weft/ops/reduction.hpp"

namespace weft::optim { inline namespace WEFT_CONFIG {

struct ClipGradNormOptions {
  double norm_type = 2;  ///< above 0; infinity takes the largest element
};

}}  // namespace weft::optim::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

// The gradients for some parameters, each once.
template <class T, class D>
class ChosenGradients {
 public:
  using Values = Any<Wide<T>, D>;

  template <HoldsTensors Holder>
  ChosenGradients(const char* op, const Holder& parameters, Gradients& gradients)
      : op_(op), table_(Access::state(gradients)) {
    static_assert(is_floating<T> && holds_only<Holder, T, D>(),
                  "clipping: the parameters must have one floating-point element type, and one kind of device");
    for_each_variable(op, parameters, [&](const Path*, const Handle& node, const Precision* precision) {
      if (!first_.valid()) handle_of(first_) = node;
      Gradient* gradient = table_.find(node.get());
      if (gradient != nullptr && node->layout.count() > 0 && chosen_.make_room(op, node->device))
        chosen_.push({gradient, precision});
    });
  }

  WEFT_NOINLINE Values clip_norm(double max_norm, double order) {
    if (!check_limit("max_norm", max_norm)) return {};
    if (!(order > 0)) return fail(ErrorCode::invalid_argument, op_, ": norm_type is ", order, ", and must be above 0");
    const bool largest = is_infinite(order);
    Values total = filled<Wide<T>>(op_, first_, {}, 0);
    for (const auto& [gradient, precision] : chosen_) {
      const Values x = as_working<Wide<T>, D>(precision, gradient->value);
      total = largest ? maximum(total, amax(abs(x))) : total + sum(order == 2 ? square(x) : pow(abs(x), order));
    }
    Values norm = largest ? total : root_of(total, order);
    const Values factor = clamp_max(max_norm / (norm + 1e-6), 1);
    if (factor.valid()) apply<kernels::Mul>(factor);
    return norm;
  }

  WEFT_NOINLINE void clip_value(double limit) {
    if (check_limit("clip_value", limit)) apply<kernels::Clamp>(convert<Wide<T>>(-limit), convert<Wide<T>>(limit));
  }

  ~ChosenGradients() { table_.failed = table_.failed || errors_.failed(); }  // so that no step takes them unclipped

 private:
  struct Chosen {
    Gradient* gradient;
    const Precision* precision;
  };

  bool check_limit(const char* name, double limit) const {
    if (table_.failed) return fail(ErrorCode::invalid_argument, op_, ": the backward pass failed");
    if (!first_.valid()) return fail(ErrorCode::invalid_argument, op_, ": there are no parameters");
    return limit >= 0 || fail(ErrorCode::invalid_argument, op_, ": ", name, " is ", limit, ", and must be at least 0");
  }

  // In place where nobody could tell.
  template <class F>
  void apply(const auto&... operands) {
    for (const auto& [gradient, precision] : chosen_) {
      const bool in_place = precision == nullptr && !is_recording() && gradient->value.is_spare();
      const Values x = as_working<Wide<T>, D>(precision, gradient->value);
      if (in_place) {
        launch_map<F, Wide<T>, D>(op_, inputs_of<Wide<T>, D>(x, operands...), gradient->value);
      } else if (Handle changed = as_own(precision, map_any<F, Wide<T>, D>({x, operands...}))) {
        gradient->value = std::move(changed);
      }
    }
  }

  const char* op_;
  GradientTable& table_;
  ErrorWatch errors_;
  Any<T, D> first_;
  List<Chosen> chosen_;
};

template <class Holder>
using GradientsFor = ChosenGradients<ElementOf<FirstHolder<Holder>>, DeviceOf<FirstHolder<Holder>>>;

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft::optim { inline namespace WEFT_CONFIG {

/// Scales the gradients for `parameters`, a model or whatever else an optimizer takes, so that their norm as one
/// vector is at most `max_norm`. Returns the norm that they had, with shape [], and as float for 16-bit parameters.
template <detail::HoldsTensors Holder>
auto clip_grad_norm(const Holder& parameters, Gradients& gradients, double max_norm,
                    const ClipGradNormOptions& options = {}) {
  detail::GradientsFor<Holder> chosen("clip_grad_norm", parameters, gradients);
  return detail::shaped<Shape<>>(chosen.clip_norm(max_norm, options.norm_type));
}

/// Clamps each element of the gradients for `parameters` to within `clip_value` of 0.
template <detail::HoldsTensors Holder>
void clip_grad_value(const Holder& parameters, Gradients& gradients, double clip_value) {
  detail::GradientsFor<Holder>("clip_grad_value", parameters, gradients).clip_value(clip_value);
}

}}  // namespace weft::optim::WEFT_CONFIG
