// The tape: a scope in which ops are recorded, and the gradients that come of it.
#pragma once

#include "weft/autodiff/backward.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// A null `seed` stands for 1.
template <class T, class D>
WEFT_NOINLINE Gradients run_pass(Recording& tape, const Any<T, D>& y, const Any<T, D>* seed, const Selection* variables,
                                 bool keep) {
  static_assert(is_floating<T>, "backward: only floating-point tensors have gradients");
  const char* op = keep ? "gradients" : "backward";
  Gradient start{{}, &gradient_rules<T, D>()};
  if (seed != nullptr) {
    start.value = with_extents(op, handle_of(*seed), y.shape());
  } else if (y.numel() == 1) {
    start.value = handle_of(filled<T>(op, y, y.shape(), 1));
  } else if (y.valid()) {
    fail(ErrorCode::shape_mismatch, op, ": the result ", y.shape(),
         " must have one element: reduce it with sum or mean, or give a seed");
  }
  Gradients gradients;
  GradientTable& table = Access::state(gradients);
  if (!BackwardPass(tape, keep).run(op, node_of(y), std::move(start), variables, table)) {
    table = {};
    table.failed = true;
  }
  return gradients;
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// Names the variables whose gradients a pass should give: tensors, the parameters of built modules, and
/// containers of either. The pass does only the work that these need.
template <detail::HoldsTensors... Holders>
detail::Selection wrt(const Holders&... holders) {
  detail::Selection selection;
  const auto add = [&](const detail::Path*, detail::Role role, const detail::Handle& node) {
    if (role != detail::Role::buffer) selection.add(node);
  };
  (detail::visit_nodes(holders, add), ...);
  return selection;
}

/// While it lives, it records this thread's ops on trainable parameters and on the tensors that it watches.
/// Tapes nest: an outer one records an inner one's backward pass, which gives second derivatives.
class Tape {
 public:
  /// Follows tensors from now on, and gives their gradients. A module's parameters are followed even if frozen.
  template <detail::HoldsTensors... Holders>
  void watch(const Holders&... holders) {
    static_assert((detail::is_floating<detail::ElementOf<detail::FirstHolder<Holders>>> && ...),
                  "watch: only floating-point tensors have gradients");
    const auto follow = [&](const detail::Path*, detail::Role role, const detail::Handle& node) {
      if (role != detail::Role::buffer) watch_node(node.get());
    };
    (detail::visit_nodes(holders, follow), ...);
  }

  /// The gradients of `y`, which has one element. This ends the recording and frees what it saved.
  template <detail::IsTensor Y>
  Gradients backward(const Y& y) {
    return pass(y, nullptr, false);
  }

  /// `backward(y, wrt(x, model))`.
  template <detail::IsTensor Y>
  Gradients backward(const Y& y, const detail::Selection& variables) {
    return pass(y, &variables, false);
  }

  /// The gradients of `sum(y * seed)` for a fixed `seed`, which has the shape of `y`.
  template <detail::IsTensor Y>
  Gradients backward(const Y& y, const std::type_identity_t<Y>& seed) {
    return pass(y, seed, nullptr, false);
  }

  template <detail::IsTensor Y>
  Gradients backward(const Y& y, const std::type_identity_t<Y>& seed, const detail::Selection& variables) {
    return pass(y, seed, &variables, false);
  }

  /// As `backward`, but the tape goes on recording, and can make another pass.
  template <detail::IsTensor Y>
  Gradients gradients(const Y& y) {
    return pass(y, nullptr, true);
  }

  template <detail::IsTensor Y>
  Gradients gradients(const Y& y, const detail::Selection& variables) {
    return pass(y, &variables, true);
  }

  template <detail::IsTensor Y>
  Gradients gradients(const Y& y, const std::type_identity_t<Y>& seed) {
    return pass(y, seed, nullptr, true);
  }

  template <detail::IsTensor Y>
  Gradients gradients(const Y& y, const std::type_identity_t<Y>& seed, const detail::Selection& variables) {
    return pass(y, seed, &variables, true);
  }

 private:
  friend struct detail::Access;

  void watch_node(detail::Node* node) {
    if (node == nullptr) {
      detail::fail_on_invalid("watch");
    } else if (state_.stopped) {
      detail::fail(ErrorCode::autodiff, "watch: backward has ended this tape");
    } else if (const Index slot = state_.enrol("watch", *node); slot >= 0) {
      state_.slots[slot].asked_for = state_.slots[slot].watched = true;
      state_.watched.add(detail::Dependence::on(node->id.get(), false));
#ifndef WEFT_FREESTANDING
      node->origin.watched.set(true);
#endif
    }
  }

  template <class S, class T, class D>
  Gradients pass(const Tensor<S, T, D>& y, const detail::Selection* variables, bool keep) {
    constexpr Index count = detail::known_product(detail::extents_of<S>);
    static_assert(detail::same_extent<detail::known(count, 1), 1>,
                  "backward: the result must have one element; reduce it with sum or mean, or give a seed");
    return detail::run_pass<T, D>(state_, detail::erased(y), nullptr, variables, keep);
  }

  template <class Y>
  Gradients pass(const Y& y, const Y& seed, const detail::Selection* variables, bool keep) {
    return detail::run_pass(state_, detail::erased(y), &detail::erased(seed), variables, keep);
  }

  detail::Recording state_;
};

}}  // namespace weft::WEFT_CONFIG
