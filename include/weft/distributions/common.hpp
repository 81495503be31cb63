// What the distributions share. As in PyTorch, they check their parameters and their values.
#pragma once

#include "weft/ops/math.hpp"
#include "weft/ops/require.hpp"
#include "weft/tensor/random.hpp"

namespace weft::distributions { inline namespace WEFT_CONFIG {

/// Says that a distribution's argument is logits, and not probabilities.
inline constexpr struct FromLogits {
} from_logits;

}}  // namespace weft::distributions::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

template <class A, class B>
using BroadcastShape = typename BroadcastRule<A, B>::Result;

// A parameter at the extents of both. It is invalid after an error.
template <class S, class Own, class Other, class T, class D>
Tensor<S, T, D> broadcast_with(const char* op, const Tensor<Own, T, D>& own, const Tensor<Other, T, D>& other) {
  static_assert(is_real<T>, "a distribution takes float or double: use cast<float>(x)");
  const Verdict verdict = broadcast_rule(shape_of(own), shape_of(other));
  if (!accepted(op, verdict, own, " and ", other)) return {};
  return shaped<S>(expand_any(erased(own), verdict.extents));
}

// `x`, or after an error nothing.
template <IsTensor X>
X provided(const char* rule, const auto& holds, const X& x) {
  return require_all(rule, holds) ? x : X();
}

// Standard numbers, [samples..., the extents of `like`...].
template <class S, class T, class D>
Any<T, D> noise(const char* op, kernels::Distribution kind, const Extents& samples, const Tensor<S, T, D>& like) {
  return usable(op, like) ? draw<T>(op, like.device(), joined(samples, shape_of(like)), kind, 0, 1) : Any<T, D>();
}

inline constexpr double log_root_of_turn = 0.9189385332046728;

// `Self` has `draw(samples)`. S is the shape of one sample.
template <class Self, class S, class T, class D>
class Reparameterized {
 public:
  /// A draw that gradients pass through, to the parameters.
  Tensor<S, T, D> rsample() const { return shaped<S>(rsample({})); }

  /// [samples..., the shape of one...].
  Any<T, D> rsample(const Extents& samples) const { return static_cast<const Self&>(*this).draw(samples); }

  /// A draw that is a constant.
  Tensor<S, T, D> sample() const { return shaped<S>(sample({})); }

  Any<T, D> sample(const Extents& samples) const {
    const NoGrad pause;
    return rsample(samples);
  }

 private:
  friend Self;
  Reparameterized() = default;
};

}}  // namespace weft::detail::WEFT_CONFIG
