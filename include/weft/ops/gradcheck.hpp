// Compares a function's derivatives with finite differences.
#pragma once

#include "weft/ops/primitives.hpp"

namespace weft { inline namespace WEFT_CONFIG {

struct GradcheckOptions {
  double eps = 1e-6;  ///< the step of the central differences
  double atol = 1e-5;
  double rtol = 1e-3;
  int order = 1;  ///< checks the derivatives up to this one
};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

// The function's result is folded into one number with fixed random weights, and so is each gradient to make the
// next order's function. Each element of each input is then moved in turn.
template <class D>
class GradientCheck {
 public:
  using Values = Any<double, D>;
  using Function = Values (*)(const void* state);

  GradientCheck(const GradcheckOptions& options, Function function, const void* state)
      : options_(options), function_(function), state_(state) {}

  void add_input(const Handle& node) {
    if (seen_.insert("gradcheck", node) && inputs_.make_room("gradcheck", node->device)) {
      inputs_.push(from_handle<double, D>(node));
    }
  }

  WEFT_NOINLINE Status run() {
    const NoGrad pause;
    if (inputs_.size() == 0 || options_.order < 1 || !(options_.eps > 0)) {
      return failure(ErrorCode::invalid_argument, "gradcheck: it needs an input, an order from 1, and a positive eps");
    }
    stream_ = read_stream(*node_of(inputs_[0])->device);
    for (int order = 1; order <= options_.order; ++order) {
      Tape tape;
      tape.watch(inputs_);
      const Values y = folded(order - 1);
      if (!y.valid()) return failure(ErrorCode::invalid_argument, "gradcheck: the function failed");
      const Gradients gradients = will_record(y) ? tape.backward(y) : Gradients();
      const NoGrad unrecorded;
      for (Index i = 0; i < inputs_.size(); ++i) {
        const Values claimed = gradients.contains(inputs_[i]) ? gradients[inputs_[i]] : zeros_like(inputs_[i]);
        if (Status status = compare(order, i, claimed); !status.ok()) return status;
      }
    }
    return {};
  }

 private:
  static Values weighted_sum(const Values& x, std::uint32_t salt) {
    const Values weights = allocate<double>("gradcheck", x, x.shape());
    if (!weights.valid()) return {};
    const auto bytes = static_cast<std::size_t>(x.numel()) * sizeof(double);
    write_from_host(*node_of(x)->device, data_of(weights), bytes, [&](double* values) {
      for (Index i = 0; i < x.numel(); ++i) {
        std::uint32_t words[4][1] = {{static_cast<std::uint32_t>(i)}, {salt}, {}, {}};
        philox(0, words);
        values[i] = (words[1][0] % 2 == 0 ? 1 : -1) * (0.5 + words[0][0] * 0x1p-32);
      }
    });
    return sum(x * weights);
  }

  // The function's derivative of this order, as one number. Every call sees the same random numbers.
  Values folded(int order) const {
    if (order == 0) {
      write_stream(*node_of(inputs_[0])->device, stream_);
      return weighted_sum(function_(state_), 0);
    }
    Gradients gradients;
    {
      Tape tape;
      tape.watch(inputs_);
      if (const Values y = folded(order - 1); will_record(y)) gradients = tape.backward(y);
    }
    Values total = filled<double>("gradcheck", inputs_[0], {}, 0);
    for (Index i = 0; i < inputs_.size(); ++i) {
      const auto salt = static_cast<std::uint32_t>(order + 16 * i);
      if (gradients.contains(inputs_[i])) total = total + weighted_sum(gradients[inputs_[i]], salt);
    }
    return total;
  }

  // Puts an element back, also when the function throws.
  struct Nudge {
    Values element;
    double original = element.item();

    ~Nudge() { fill_elements("gradcheck", element, original); }
  };

  Status compare(int order, Index input, const Values& claimed) const {
    const Values& x = inputs_[input];
    if (!check_writable("gradcheck", *node_of(x)))
      return failure(ErrorCode::invalid_argument, "gradcheck: an input cannot be written");
    for (Index at = 0; at < x.numel(); ++at) {
      const Nudge nudge{raw_view("gradcheck", x, {}, layout_of(x).offset_of(at))};
      assign(nudge.element, nudge.original + options_.eps);
      const double above = folded(order - 1).item();
      assign(nudge.element, nudge.original - options_.eps);
      const double measured = (above - folded(order - 1).item()) / (2 * options_.eps);
      const double got = raw_view("gradcheck", claimed, {}, layout_of(claimed).offset_of(at)).item();
      if (WEFT_LIBC(fabs)(got - measured) <= options_.atol + options_.rtol * WEFT_LIBC(fabs)(measured)) continue;
      return failure(ErrorCode::autodiff, "gradcheck: derivative ", order, " for element ", at, " of input ", input,
                     " ", x.shape(), " is ", got, ", and finite differences give ", measured);
    }
    return {};
  }

  GradcheckOptions options_;
  Function function_;
  const void* state_;
  NodeSet seen_;
  List<Values> inputs_;
  RandomStream stream_{};
};

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// Checks the derivatives of `function(inputs...)`, or of `function()`, with respect to the inputs: tensors and
/// built models of double. They are changed in place during the check, and restored. A failure names the first
/// wrong element. It calls the function twice for each element, so keep the inputs small. Parameters that are
/// quantized, or pin another type, count as constants.
template <class Function, detail::HoldsTensors First, detail::HoldsTensors... Rest>
Status gradcheck(const GradcheckOptions& options, const Function& function, const First& first, const Rest&... rest) {
  using D = detail::DeviceOf<detail::FirstHolder<First>>;
  static_assert(detail::holds_only<First, double, D>() && (detail::holds_only<Rest, double, D>() && ...),
                "gradcheck: the inputs must be double, since float is too coarse for finite differences");
  const auto call = [&]() -> detail::Any<double, D> {
    if constexpr (requires { function(); }) {
      return function();
    } else {
      return function(first, rest...);
    }
  };
  detail::GradientCheck<D> check(
      options, [](const void* state) { return (*static_cast<decltype(&call)>(state))(); }, &call);
  const auto add = [&](const detail::Path*, detail::Role role, const detail::Handle& node,
                       const detail::Precision* precision) {
    if (role != detail::Role::buffer && precision == nullptr && detail::quantized_of(node.get()) == nullptr)
      check.add_input(node);
  };
  detail::visit_nodes(first, add);
  (detail::visit_nodes(rest, add), ...);
  return check.run();
}

template <class Function, detail::HoldsTensors... Inputs>
Status gradcheck(const Function& function, const Inputs&... inputs) {
  return gradcheck(GradcheckOptions{}, function, inputs...);
}

}}  // namespace weft::WEFT_CONFIG
