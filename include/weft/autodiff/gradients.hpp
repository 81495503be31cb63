// What a backward pass returns.
#pragma once

#include "weft/tensor/apply.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// Arithmetic on the gradients of one element type and device. It comes with the op that gives a gradient, so
// that the tape needs to know neither ops nor types.
struct GradientRules {
  Handle (*add)(Handle a, Handle b);
  Handle (*scale)(const Handle& a, double factor);
  Handle (*own)(Handle a);  // with elements that have no gaps and that nothing else shares
  Handle (*zeros)(const Node& like);
};

struct Gradient {
  static constexpr bool moves_as_bytes = true;

  Handle value;
  const GradientRules* rules = nullptr;
};

struct GradientTable {
  KeyIndex ids;
  List<Gradient> gradients;
  bool failed = false;
#ifndef WEFT_FREESTANDING
  Handle overflowed;  // once a GradScaler has unscaled them: one bool, which tells an optimizer to change nothing
#endif

  Gradient* find(const Node* node) const {
    const Index at = node != nullptr ? ids.find(node->id.get()) : -1;
    return at >= 0 ? &gradients[at] : nullptr;
  }

  // Sets the gradient of a variable, or adds to it.
  WEFT_NOINLINE bool put(const char* op, std::uint64_t id, Gradient gradient, bool accumulate) {
    const Index at = ids.find(id);
    if (at >= 0 && accumulate) gradient.value = gradient.rules->add(gradients[at].value, std::move(gradient.value));
    if (gradient.value) gradient.value = gradient.rules->own(std::move(gradient.value));
    DeviceState* device = gradient.value ? gradient.value->device : nullptr;
    if (device == nullptr || (at < 0 && !(ids.make_room(op, device) && gradients.make_room(op, device)))) {
      failed = true;
    } else if (at >= 0) {
      gradients[at] = std::move(gradient);
    } else {
      ids.add(id);
      gradients.push(std::move(gradient));
    }
    return !failed;
  }

  WEFT_NOINLINE Handle get(const Node* node) const {
    if (node == nullptr || failed) return fail_on_invalid("Gradients");
    if (const Gradient* gradient = find(node)) return gradient->value;
    return fail(ErrorCode::autodiff, "Gradients: the tensor ", node->layout.extents, " has no gradient: it is frozen, ",
                "not watched or not in wrt(...), or the result does not depend on it");
  }
};

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// A gradient for each of some variables. No two of them share elements. It is empty when first made, so that
/// `total += tape.backward(loss)` accumulates over batches.
class Gradients {
 public:
  /// False, without exceptions, if the pass failed. An optimizer's step then changes nothing.
  bool valid() const { return !state_.failed; }

  /// How many variables have a gradient.
  Index size() const { return state_.ids.size(); }

  /// Whether `x` has a gradient.
  template <detail::IsTensor X>
  bool contains(const X& x) const {
    return state_.find(detail::node_of(x)) != nullptr;
  }

  /// The gradient for `x`, with its shape. It is an error if there is none.
  template <class S, class T, class D>
  Tensor<S, T, D> operator[](const Tensor<S, T, D>& x) const {
    return detail::from_handle<T, D, S>(state_.get(detail::node_of(x)));
  }

  /// Gives `x` a copy of `gradient`, in place of any that it had.
  template <class S, class T, class D>
  void set(const Tensor<S, T, D>& x, const std::type_identity_t<Tensor<AnyShape, T, D>>& gradient) {
    const char* op = "Gradients::set";
    if (!detail::usable(op, x, gradient)) return;
    detail::Handle value = detail::with_extents(op, detail::handle_of(gradient), x.shape());
    state_.put(op, detail::identify(*detail::node_of(x)), {std::move(value), &detail::gradient_rules<T, D>()}, false);
  }

  /// Adds the gradients of `other`, and takes on those of variables that had none.
  Gradients& operator+=(const Gradients& other) {
    state_.failed = state_.failed || other.state_.failed;
#ifndef WEFT_FREESTANDING
    if (state_.overflowed || other.state_.overflowed) {
      state_.failed = true;
      detail::fail(ErrorCode::autodiff, "Gradients: add them up before a GradScaler unscales them");
    }
#endif
    for (Index i = 0; i < other.size() && valid(); ++i) {
      state_.put("Gradients", other.state_.ids.key(i), other.state_.gradients[i], true);
    }
    return *this;
  }

  /// Scales every gradient.
  Gradients& operator*=(double factor) {
    for (detail::Gradient& gradient : state_.gradients) {
      gradient.value = gradient.rules->scale(gradient.value, factor);
      state_.failed = state_.failed || !gradient.value;
    }
    return *this;
  }

  Gradients& operator/=(double divisor) { return *this *= 1 / divisor; }

 private:
  friend struct detail::Access;
  detail::GradientTable state_;
};

}}  // namespace weft::WEFT_CONFIG
