// Distributions of real numbers, element by element.
#pragma once

#include "weft/distributions/common.hpp"
#include "weft/ops/activation.hpp"
#include "weft/ops/gamma.hpp"

namespace weft::distributions { inline namespace WEFT_CONFIG {

/// `Normal(loc, scale)`, whose two tensors broadcast.
template <class S = AnyShape, class T = float, class D = Cpu>
class Normal : public detail::Reparameterized<Normal<S, T, D>, S, T, D> {
 public:
  Tensor<S, T, D> loc, scale;

  template <class A, class B>
  Normal(const Tensor<A, T, D>& centre, const Tensor<B, T, D>& spread)
      : loc(detail::broadcast_with<S>("Normal", centre, spread)),
        scale(detail::broadcast_with<S>(
            "Normal", detail::provided("Normal: the scale must be above 0", spread > 0, spread), centre)) {}

  Tensor<S, T, D> mean() const { return loc; }
  Tensor<S, T, D> variance() const { return square(scale); }
  Tensor<S, T, D> entropy() const { return log(scale) + (0.5 + detail::log_root_of_turn); }

  template <detail::IsTensor X>
  auto log_prob(const X& value) const {
    return -0.5 * square((value - loc) / scale) - (log(scale) + detail::log_root_of_turn);
  }

 private:
  friend detail::Reparameterized<Normal, S, T, D>;
  detail::Any<T, D> draw(const Extents& samples) const {
    return loc + scale * detail::noise("Normal", detail::kernels::Distribution::normal, samples, loc);
  }
};

template <detail::IsTensor A, detail::IsTensor B>
Normal(A, B) -> Normal<detail::BroadcastShape<A, B>, detail::ElementOf<A>, detail::DeviceOf<A>>;

/// KL(p || q), for each member of the broadcast batch.
template <class A, class B, class T, class D>
auto kl_divergence(const Normal<A, T, D>& p, const Normal<B, T, D>& q) {
  const auto ratio = p.scale / q.scale;
  return 0.5 * (square(ratio) + square((p.loc - q.loc) / q.scale) - 1) - log(ratio);
}

/// `auto [value, log_prob] = policy.rsample_with_log_prob()`.
template <class X>
struct SampleAndLogProb {
  X value, log_prob;
};

/// tanh of a `Normal`, as a soft actor-critic's actions are. Its entropy has no formula: average `-log_prob` of some
/// draws.
template <class S = AnyShape, class T = float, class D = Cpu>
class TanhNormal : public detail::Reparameterized<TanhNormal<S, T, D>, S, T, D> {
 public:
  Normal<S, T, D> base;

  template <class A, class B>
  TanhNormal(const Tensor<A, T, D>& loc, const Tensor<B, T, D>& scale) : base(loc, scale) {}

  /// A draw can round to 1 or -1, and such a value counts as the nearest one inside.
  template <detail::IsTensor X>
  auto log_prob(const X& value) const {
    constexpr double most = sizeof(T) == 4 ? 1 - 0x1p-24 : 1 - 0x1p-53;
    return log_prob_before(atanh(
        clamp(detail::provided("TanhNormal: a value must be from -1 to 1", abs(value) <= 1, value), -most, most)));
  }

  /// Exact, even where the draw rounds to 1 or -1.
  SampleAndLogProb<Tensor<S, T, D>> rsample_with_log_prob() const {
    const Tensor<S, T, D> x = base.rsample();
    return {tanh(x), log_prob_before(x)};
  }

 private:
  friend detail::Reparameterized<TanhNormal, S, T, D>;
  detail::Any<T, D> draw(const Extents& samples) const { return tanh(base.rsample(samples)); }
  auto log_prob_before(const auto& x) const {
    return base.log_prob(x) - 2 * (0.6931471805599453 - x + logsigmoid(2 * x));
  }
};

template <detail::IsTensor A, detail::IsTensor B>
TanhNormal(A, B) -> TanhNormal<detail::BroadcastShape<A, B>, detail::ElementOf<A>, detail::DeviceOf<A>>;

/// KL(p || q), for each member of the broadcast batch.
template <class A, class B, class T, class D>
auto kl_divergence(const TanhNormal<A, T, D>& p, const TanhNormal<B, T, D>& q) {
  return kl_divergence(p.base, q.base);
}

/// `Uniform(low, high)`, from `low` up to `high`.
template <class S = AnyShape, class T = float, class D = Cpu>
class Uniform : public detail::Reparameterized<Uniform<S, T, D>, S, T, D> {
 public:
  Tensor<S, T, D> low, high;

  template <class A, class B>
  Uniform(const Tensor<A, T, D>& from, const Tensor<B, T, D>& to)
      : low(detail::broadcast_with<S>("Uniform", from, to)),
        high(detail::broadcast_with<S>("Uniform", detail::provided("Uniform: low must be below high", from < to, to),
                                       from)) {}

  Tensor<S, T, D> mean() const { return (low + high) / 2; }
  Tensor<S, T, D> variance() const { return square(high - low) / 12; }
  Tensor<S, T, D> entropy() const { return log(high - low); }

  /// -inf outside.
  template <detail::IsTensor X>
  auto log_prob(const X& value) const {
    return where((value >= low) & (value < high), -entropy(), -detail::infinity<double>);
  }

 private:
  friend detail::Reparameterized<Uniform, S, T, D>;

  // A draw that rounds up to `high` would have no chance.
  detail::Any<T, D> draw(const Extents& samples) const {
    const detail::Any<T, D> x =
        low + (high - low) * detail::noise("Uniform", detail::kernels::Distribution::uniform, samples, low);
    return where(x < high, x, low);
  }
};

template <detail::IsTensor A, detail::IsTensor B>
Uniform(A, B) -> Uniform<detail::BroadcastShape<A, B>, detail::ElementOf<A>, detail::DeviceOf<A>>;

/// KL(p || q), for each member of the broadcast batch.
template <class A, class B, class T, class D>
auto kl_divergence(const Uniform<A, T, D>& p, const Uniform<B, T, D>& q) {
  return where((q.low > p.low) | (q.high < p.high), detail::infinity<double>, q.entropy() - p.entropy());
}

/// `Beta(concentration1, concentration0)`, between 0 and 1.
template <class S = AnyShape, class T = float, class D = Cpu>
class Beta : public detail::Reparameterized<Beta<S, T, D>, S, T, D> {
 public:
  Tensor<S, T, D> concentration1, concentration0;

  template <class A, class B>
  Beta(const Tensor<A, T, D>& alpha, const Tensor<B, T, D>& beta)
      : concentration1(detail::broadcast_with<S>("Beta", positive(alpha), beta)),
        concentration0(detail::broadcast_with<S>("Beta", positive(beta), alpha)) {}

  Tensor<S, T, D> mean() const { return concentration1 / total(); }
  Tensor<S, T, D> variance() const { return concentration1 * concentration0 / (square(total()) * (total() + 1)); }
  Tensor<S, T, D> entropy() const { return cross_entropy_to(*this); }

  template <detail::IsTensor X>
  auto log_prob(const X& value) const {
    const X x = detail::provided("Beta: a value must be from 0 to 1", (value >= 0) & (value <= 1), value);
    const auto a = concentration1 - 1, b = concentration0 - 1;
    return a * log(where((a == 0) & (x == 0), 1, x)) + b * log1p(where((b == 0) & (x == 1), 0, -x)) - log_normalizer();
  }

  /// The mean, under this distribution, of minus the other's `log_prob`.
  template <class Other>
  auto cross_entropy_to(const Beta<Other, T, D>& q) const {
    const auto slope = [](const Tensor<S, T, D>& x) {
      return detail::shaped<S>(detail::log_gamma_slope(detail::erased(x)));
    };
    const Tensor<S, T, D> whole = slope(total());
    return q.log_normalizer() - (q.concentration1 - 1) * (slope(concentration1) - whole) -
           (q.concentration0 - 1) * (slope(concentration0) - whole);
  }

  /// The log of the beta function of the concentrations.
  Tensor<S, T, D> log_normalizer() const {
    return detail::shaped<S>(detail::log_gamma(detail::erased(concentration1)) +
                             detail::log_gamma(detail::erased(concentration0)) -
                             detail::log_gamma(detail::erased(total())));
  }

 private:
  friend detail::Reparameterized<Beta, S, T, D>;

  template <class X>
  static X positive(const X& x) {
    return detail::provided("Beta: a concentration must be above 0, and finite", (x > 0) & isfinite(x), x);
  }

  Tensor<S, T, D> total() const { return concentration1 + concentration0; }

  // It stays off 0 and 1, where `log_prob` can be infinite.
  detail::Any<T, D> draw(const Extents& samples) const {
    const auto log_draw = [&](const Tensor<S, T, D>& x) {
      return detail::apply("Beta", detail::GammaDrawOp{},
                           detail::expand_any(detail::erased(x), detail::joined(samples, detail::shape_of(x))));
    };
    const detail::Any<T, D> first = log_draw(concentration1);
    return clamp(sigmoid(first - log_draw(concentration0)), sizeof(T) == 4 ? 0x1p-126 : 0x1p-1022,
                 sizeof(T) == 4 ? 1 - 0x1p-24 : 1 - 0x1p-53);
  }
};

template <detail::IsTensor A, detail::IsTensor B>
Beta(A, B) -> Beta<detail::BroadcastShape<A, B>, detail::ElementOf<A>, detail::DeviceOf<A>>;

/// KL(p || q), for each member of the broadcast batch.
template <class A, class B, class T, class D>
auto kl_divergence(const Beta<A, T, D>& p, const Beta<B, T, D>& q) {
  return p.cross_entropy_to(q) - p.entropy();
}

}}  // namespace weft::distributions::WEFT_CONFIG
