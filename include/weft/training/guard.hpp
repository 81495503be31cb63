// Keeps a step that is not finite out of the models.
#pragma once

#include <vector>

#include "weft/io/optimizer_state.hpp"
#include "weft/nn/parameters.hpp"
#include "weft/ops/math.hpp"
#include "weft/ops/reduction.hpp"
#include "weft/training/figures.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

struct TrainedParameters {
  // Calls `action(key, parameter, precision)` for each. An optimizer of another type is taken to train the model.
  template <class Optimizer, class Model>
  static void for_each(const Optimizer& optimizer, const Model& model, const auto& action) {
    if constexpr (files::IsOptimizer<Optimizer>) {
      for (const auto& member : optimizer.members_) action(member.key, member.parameter, member.precision);
    } else {
      for_each_variable("fit", model, [&](const Path* path, const Handle& node, const Precision* precision) {
        action(key_of(path), node, precision);
      });
    }
  }

  template <class Model, class Rule, class T, class D>
  static Any<T, D> type(const optim::Optimizer<Rule, T, D>* optimizer);
  template <class Model>
  static Any<ElementOf<Model>, DeviceOf<Model>> type(const void* optimizer);
};

template <class Action>
struct BuffersVisitor : Visitor {
  const Action& action;

  template <Role Kind>
  void tensor([[maybe_unused]] const Path* path, [[maybe_unused]] const auto& x) const {
    if constexpr (Kind == Role::buffer) {
      if (x.valid()) action(path, erased(x));
    }
  }
};

// A step makes a vector of sums, one each for the loss, the loss scale, each buffer that the step wrote, and each
// gradient. Once one of them is not finite, the optimizer skips this step and all later ones, and the buffers get their
// values back. So the models stay at the last good step, however late the host reads the sums.
//
// T and D are those of the parameters, and `Models` is a tuple of references.
template <class T, class D, class Models>
class StepGuard {
 public:
  using Sums = Any<Wide<T>, D>;

  explicit StepGuard(const Models& models) : models_(models) {}

  // Before the first step. A buffer that starts with infinities, as a running minimum does, may keep them.
  void start(const Handle& parameter) {
    zero_ = filled<Wide<T>>(op, from_handle<T, D>(parameter), {}, 0);
    for_each_buffer([&]<class X>(Kept& kept, const Path*, [[maybe_unused]] const X& buffer) {
      if constexpr (is_floating<ElementOf<X>>) kept.is_unbounded = !is_finite(sum_of(buffer, false).item());
    });
  }

  bool has_started() const { return zero_.valid(); }

  // Before the forward pass.
  void back_up() {
    const NoGrad pause;
    const ErrorWatch errors;
    for_each_buffer([&](Kept& kept, const Path*, const auto& buffer) { copy(kept, buffer); });
    is_in_step_ = !errors.failed();
  }

  // A rank with no samples has a loss that is NaN, and sends no gradient.
  template <class Optimizer, class Loss>
  Sums measure(const Optimizer& optimizer, const Loss& loss, const Gradients& gradients, bool has_samples) {
    const NoGrad pause;
    const GradientTable& table = Access::state(gradients);
    Index slot = first_gradient();
    for_each_trained(optimizer, [&](std::string_view, const Handle&, const Precision*) { ++slot; });
    const Sums sums = filled<Wide<T>>(op, zero_, {slot}, 0);
    if (!sums.valid() || table.failed) return {};
    if (has_samples) put(sums, loss_slot, erased(loss));

    slot = first_buffer;
    for_each_buffer([&]<class X>(Kept& kept, const Path*, const X& buffer) {
      kept.is_written = !is_as_kept(kept, *node_of(buffer));
      kept.runs = kept.runs || kept.is_written;
      if constexpr (is_floating<ElementOf<X>>) {
        if (kept.is_written && has_samples && slot < first_gradient())
          put(sums, slot, sum_of(buffer, kept.is_unbounded));
      }
      ++slot;
    });

    slot = first_gradient();
    for_each_trained(optimizer, [&](std::string_view, const Handle& parameter, const Precision* precision) {
      if (const Gradient* gradient = table.find(parameter.get()))
        put_squares(sums, slot, as_working<Wide<T>, D>(precision, gradient->value));
      ++slot;
    });
    return sums;
  }

  // Gradients that overflow are a scaler's to skip, until its scale is so small that it can never unscale again.
  template <class Scaler>
  void excuse_overflow(const Sums& sums, const Scaler& scaler, const Gradients& gradients) const {
    if (!sums.valid()) return;
    const NoGrad pause;
    const Sums squares = part_of(sums, first_gradient(), sums.numel() - first_gradient());
    assign(squares, where(from_handle<bool, D>(Access::state(gradients).overflowed), 0, squares));
    put(sums, scale_slot, 1 / scaler.scale(zero_ + 1));
  }

  // Before the optimizer's step, with the sums of all ranks: whether to take it.
  bool decide_on_host(const Sums& sums, const Gradients& gradients, bool has_samples) {
    has_halted_ = has_halted_ || !sums.valid() || first_bad(sums) < sums.numel();
    if (has_halted_ || !has_samples) roll_back();
    is_in_step_ = false;
    const Handle& overflowed = Access::state(gradients).overflowed;
    return !has_halted_ && !(overflowed && from_handle<bool, D>(overflowed).item());
  }

  // The same with no read. It marks the gradients as a scaler does, and the optimizer's kernels skip the step.
  void decide_on_device(const Sums& sums, Gradients& gradients, bool has_samples) {
    GradientTable& table = Access::state(gradients);
    if (!sums.valid()) return static_cast<void>(table.failed = true);
    const NoGrad pause;
    const ErrorWatch errors;
    if (!halted_.valid()) {
      const Uncaptured once;
      halted_ = clone(zero_);
    }
    halted_ += sum(sums * 0);
    const Any<bool, D> skip = isnan(halted_);
    table.overflowed = handle_of(table.overflowed ? skip | from_handle<bool, D>(table.overflowed) : skip);
    if (!has_samples) return roll_back();
    for_each_buffer([&](const Kept& kept, const Path*, const auto& buffer) {
      if (kept.is_written) put_back(kept, buffer, skip);
    });
    table.failed = table.failed || errors.failed();
    is_in_step_ = table.failed;
  }

  // After a step that an error ended halfway. That error may be the work of a NaN that a buffer has already taken.
  void roll_back() {
    if (!std::exchange(is_in_step_, false)) return;
    const NoGrad pause;
    for_each_buffer([&](const Kept& kept, const Path*, const auto& buffer) {
      if (!is_as_kept(kept, *node_of(buffer))) put_back(kept, buffer, {});
    });
  }

  // What was not finite in a step, or nothing. Clipping spreads one gradient's NaN over all.
  template <class Optimizer>
  Text explain(const Optimizer& optimizer, const Sums& sums, bool clips) {
    if (!halted_.valid() && !has_halted_) return {};  // the host has read them already
    const Index bad = first_bad(sums);
    if (bad == sums.numel()) return {};
    if (bad == loss_slot) return "the loss is not finite";
    if (bad == scale_slot) return "the gradients are not finite at any loss scale";
    Text cause;
    Index slot = first_buffer;
    for_each_buffer([&](const Kept&, const Path* path, const auto&) {
      if (slot++ == bad) append(cause, {"the buffer \"", key_of(path), "\" is not finite"});
    });
    for_each_trained(optimizer, [&](std::string_view key, const Handle&, const Precision*) {
      if (slot++ == bad && !clips) append(cause, {"the gradient of \"", key, "\" is not finite, or its square is not"});
    });
    return cause.empty() ? "a gradient is not finite" : cause;
  }

  // What a callback, a validation or an optimizer's own rule has left that is not finite, or nothing. It reads.
  Text inspect() {
    Text cause;
    const auto look = [&](std::string_view key, const auto& x) {
      if (cause.empty() && quantized_of(node_of(x)) == nullptr && !all(isfinite(erased(x))).item())
        append(cause, {"the parameter \"", key, "\""});
    };
    std::apply([&](const auto&... models) { (nn::for_each_parameter(models, look), ...); }, models_);
    for_each_buffer([&]<class X>(const Kept& kept, [[maybe_unused]] const Path* path, const X& buffer) {
      if constexpr (is_floating<ElementOf<X>>) {
        if (!cause.empty() || is_finite(sum_of(buffer, kept.is_unbounded || !kept.runs).item())) return;
        append(cause, {"the buffer \"", key_of(path), "\""});
      }
    });
    return cause;
  }

 private:
  static constexpr const char* op = "fit";
  static constexpr Index loss_slot = 0;
  static constexpr Index scale_slot = 1;
  static constexpr Index first_buffer = 2;

  struct Kept {
    Handle buffer;  // the one that `copy` was made of
    Handle copy;
    std::uint32_t version = 0;
    bool is_unbounded = false;
    bool is_written = false;  // by this step
    bool runs = false;        // some step has written it, so it is no constant such as a mask
  };

  // The first slot that is not finite, or their number.
  static Index first_bad(const Sums& sums) {
    const std::vector<Wide<T>> values = sums.to_vector();
    Index bad = 0;
    while (bad < std::ssize(values) && is_finite(values[static_cast<std::size_t>(bad)])) ++bad;
    return bad;
  }

  Index first_gradient() const { return first_buffer + std::ssize(kept_); }

  void for_each_trained(const auto& optimizer, const auto& action) const {
    TrainedParameters::for_each(optimizer, std::get<0>(models_), action);
  }

  void for_each_buffer(const auto& action) {
    std::size_t next = 0;
    const auto each = [&](const Path* path, const auto& buffer) {
      if (next == kept_.size()) kept_.emplace_back();
      action(kept_[next++], path, buffer);
    };
    const BuffersVisitor<decltype(each)> visitor{{op}, each};
    std::apply([&](const auto&... models) { (visit_modules(visitor, nullptr, models), ...); }, models_);
  }

  static bool is_as_kept(const Kept& kept, const Node& buffer) {
    return kept.buffer.get() == &buffer && kept.version == buffer.owner->version.get();
  }

  // A constant is copied only once.
  template <class U, class E>
  WEFT_NOINLINE static void copy(Kept& kept, const Any<U, E>& buffer) {
    if (is_as_kept(kept, *node_of(buffer))) return;
    if (!kept.copy || kept.copy->layout.extents != buffer.shape()) {
      const Uncaptured once;
      kept.copy = handle_of(allocate<U>(op, buffer, buffer.shape()));
    }
    if (!copy_elements(op, from_handle<U, E>(kept.copy), buffer)) return;
    kept.buffer = handle_of(buffer);
    kept.version = node_of(buffer)->owner->version.get();
  }

  // If `skip` is true or unset. A buffer that the step rebound may share its elements, so it is rebound again.
  template <class U, class E>
  WEFT_NOINLINE static void put_back(const Kept& kept, const Any<U, E>& buffer, const Any<bool, D>& skip) {
    if (!kept.copy || kept.copy->layout.extents != buffer.shape()) return;
    const auto before = from_handle<U, E>(kept.copy);
    const Any<U, E> chosen = skip.valid() ? where(beside(buffer, skip), before, buffer) : clone(before);
    if (kept.buffer.get() == node_of(buffer)) return assign(buffer, chosen);
    if (chosen.valid()) const_cast<Any<U, E>&>(buffer) = chosen;
  }

  template <IsTensor X, IsTensor Y>
  static auto beside([[maybe_unused]] const X& other, const Y& x) {
    if constexpr (std::is_same_v<DeviceOf<X>, DeviceOf<Y>>) {
      return x;
    } else {
      return to(other.device(), x);
    }
  }

  template <class U, class E>
  static Any<Wide<U>, E> sum_of(const Any<U, E>& x, bool is_unbounded) {
    const auto wide = cast<Wide<U>>(x);
    return erased(sum(is_unbounded ? clamp(wide, -1, 1) : wide));
  }

  static Sums part_of(const Sums& sums, Index first, Index count) {
    return raw_view(op, sums, {Extents{count}, Extents{1}}, first);
  }

  template <class U, class E>
  static void put(const Sums& sums, Index slot, const Any<U, E>& number) {
    copy_elements(op, part_of(sums, slot, 1), beside(sums, raw_view(op, number, {})));
  }

  // Squares, since a gradient whose square overflows would leave an infinity in Adam's state.
  WEFT_NOINLINE void put_squares(const Sums& sums, Index slot, const Sums& x) const {
    if (!x.valid() || x.numel() == 0) return;
    const Layout& layout = layout_of(x);
    const kernels::Reduction over =
        is_dense(layout) ? kernels::Reduction{{Extents{1}, Extents{0}}, Extents{0}, {Extents{x.numel()}, Extents{1}}}
                         : plan_over(layout, axes_mask({}, x.rank()));
    launch(sums, op, kernels::SquaredDeviation<Wide<T>>{data_of(x), data_of(zero_), data_of(sums) + slot, over, 1});
  }

  Models models_;
  std::vector<Kept> kept_;
  Sums zero_;
  Sums halted_;              // where the device decides: 0, and NaN from the first bad step on
  bool has_halted_ = false;  // the same, where the host decides
  bool is_in_step_ = false;
};

}}  // namespace weft::detail::WEFT_CONFIG
