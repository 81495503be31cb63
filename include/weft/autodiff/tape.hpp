// The tape: a scope in which ops are recorded, and the gradients that come of it.
#pragma once

#include "weft/autodiff/backward.hpp"

namespace weft::inline WEFT_CONFIG {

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
    return pass("backward", y, unit_seed("backward", y), nullptr, false);
  }

  /// `backward(y, wrt(x, model))`.
  template <detail::IsTensor Y>
  Gradients backward(const Y& y, const detail::Selection& variables) {
    return pass("backward", y, unit_seed("backward", y), &variables, false);
  }

  /// The gradients of `sum(y * seed)` for a fixed `seed`, which has the shape of `y`.
  template <detail::IsTensor Y>
  Gradients backward(const Y& y, const std::type_identity_t<Y>& seed) {
    return pass("backward", y, given_seed("backward", y, seed), nullptr, false);
  }

  template <detail::IsTensor Y>
  Gradients backward(const Y& y, const std::type_identity_t<Y>& seed, const detail::Selection& variables) {
    return pass("backward", y, given_seed("backward", y, seed), &variables, false);
  }

  /// As `backward`, but the tape goes on recording, and can make another pass.
  template <detail::IsTensor Y>
  Gradients gradients(const Y& y) {
    return pass("gradients", y, unit_seed("gradients", y), nullptr, true);
  }

  template <detail::IsTensor Y>
  Gradients gradients(const Y& y, const detail::Selection& variables) {
    return pass("gradients", y, unit_seed("gradients", y), &variables, true);
  }

  template <detail::IsTensor Y>
  Gradients gradients(const Y& y, const std::type_identity_t<Y>& seed) {
    return pass("gradients", y, given_seed("gradients", y, seed), nullptr, true);
  }

  template <detail::IsTensor Y>
  Gradients gradients(const Y& y, const std::type_identity_t<Y>& seed, const detail::Selection& variables) {
    return pass("gradients", y, given_seed("gradients", y, seed), &variables, true);
  }

 private:
  friend struct detail::Access;

  void watch_node(detail::Node* node) {
    if (node == nullptr) {
      detail::fail_on_invalid("watch");
    } else if (state_.stopped) {
      detail::fail(ErrorCode::autodiff, "watch: backward has ended this tape");
    } else if (const Index slot = state_.enrol("watch", *node); slot >= 0) {
      state_.slots[slot].asked_for = true;
    }
  }

  template <class S, class T, class D>
  static detail::Handle unit_seed(const char* op, const Tensor<S, T, D>& y) {
    constexpr Index count = detail::known_product(detail::extents_of<S>);
    static_assert(detail::same_extent<detail::known(count, 1), 1>,
                  "backward: the result must have one element; reduce it with sum or mean, or give a seed");
    if (!y.valid()) return {};
    if (y.numel() != 1) {
      return detail::fail(ErrorCode::shape_mismatch, op, ": the result ", y.shape(),
                          " must have one element: reduce it with sum or mean, or give a seed");
    }
    return detail::handle_of(detail::filled<T>(op, y, y.shape(), 1));
  }

  template <class Y>
  static detail::Handle given_seed(const char* op, const Y& y, const Y& seed) {
    return y.valid() ? detail::with_extents(op, detail::handle_of(seed), y.shape()) : detail::Handle();
  }

  template <class S, class T, class D>
  Gradients pass(const char* op, const Tensor<S, T, D>& y, detail::Handle seed, const detail::Selection* variables,
                 bool keep) {
    static_assert(detail::is_floating<T>, "backward: only floating-point tensors have gradients");
    return run(op, detail::node_of(y), {std::move(seed), &detail::gradient_rules<T, D>()}, variables, keep);
  }

  WEFT_NOINLINE Gradients run(const char* op, detail::Node* y, detail::Gradient seed,
                              const detail::Selection* variables, bool keep) {
    Gradients gradients;
    detail::GradientTable& table = detail::Access::state(gradients);
    if (!detail::BackwardPass(state_, keep).run(op, y, std::move(seed), variables, table)) {
      table = {};
      table.failed = true;
    }
    return gradients;
  }

  detail::Recording state_;
};

}  // namespace weft::inline WEFT_CONFIG
