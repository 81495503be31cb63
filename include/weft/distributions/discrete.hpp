// Distributions of choices. No gradient passes through their draws.
#pragma once

#include "weft/distributions/common.hpp"
#include "weft/ops/activation.hpp"
#include "weft/ops/indexing.hpp"
#include "weft/ops/reduction.hpp"
#include "weft/ops/sampling.hpp"
#include "weft/ops/softmax.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// p * (log_p - log_q), which is 0 where p is, and has finite gradients there.
template <class P, class Q>
auto weighted_log_ratio(const P& log_p, const Q& log_q) {
  const auto is_possible = log_p != -infinity<double>;
  return where(is_possible & (log_q == -infinity<double>), infinity<double>,
               exp(log_p) * where(is_possible & (log_q != -infinity<double>), log_p - log_q, 0));
}

// The log of 0 is -inf, with a gradient of 0.
template <IsTensor X>
X log_of_chance(const X& p) {
  return where(p > 0, log(where(p > 0, p, 1)), -infinity<double>);
}

constexpr Verdict choice_rule(const Extents& x) {
  return x.empty() ? Verdict("the last axis must count the categories", 0, 1) : part(x, 0, x.size() - 1);
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft::distributions { inline namespace WEFT_CONFIG {

/// `Categorical(probs)` or `Categorical(logits, from_logits)`, over the last axis. The probabilities need not sum to 1.
template <class S = AnyShape, class T = float, class D = Cpu>
class Categorical {
  using Batch = typename detail::ShapeRule<detail::choice_rule, S>::Result;

 public:
  Tensor<S, T, D> logits;  ///< the logs of the probabilities

  Categorical(const Tensor<S, T, D>& scores, FromLogits /*tag*/) : logits(log_softmax(scores, -1)) {
    logits = detail::provided("Categorical: each row needs a possible category, and no NaN", logits <= 0, logits);
  }

  explicit Categorical(const Tensor<S, T, D>& probabilities)
      : Categorical(detail::log_of_chance(detail::provided("Categorical: a probability must be at least 0",
                                                           probabilities >= 0, probabilities)),
                    from_logits) {}

  Tensor<S, T, D> probs() const { return exp(logits); }
  Tensor<Batch, T, D> entropy() const {
    return -sum(detail::erased(probs() * where(logits != -detail::infinity<double>, logits, 0)), -1);
  }

  Tensor<Batch, std::int64_t, D> sample() const { return detail::shaped<Batch>(sample({})); }

  /// [samples..., batch...], as int64.
  detail::Places<D> sample(const Extents& samples) const {
    if (!detail::usable("Categorical", logits)) return {};
    const Extents batch = detail::part(detail::shape_of(logits), 0, logits.rank() - 1);
    const auto rows = detail::reshaped("Categorical", exp(detach(detail::erased(logits))),
                                       {detail::product(batch), detail::shape_of(logits).back()});
    return detail::reshaped("Categorical",
                            transpose(detail::multinomial_any(rows, detail::product(samples), true), 0, 1),
                            detail::joined(samples, batch));
  }

  /// `value` has int64 categories, and broadcasts with the batch.
  template <class V>
  auto log_prob(const Tensor<V, std::int64_t, D>& value) const {
    using Result = Tensor<detail::BroadcastShape<Tensor<Batch>, Tensor<V>>, T, D>;
    const detail::Verdict both =
        detail::broadcast_rule(detail::part(detail::shape_of(logits), 0, logits.rank() - 1), detail::shape_of(value));
    if (!detail::accepted("Categorical", both, logits, " and ", value)) return Result();
    const auto all =
        detail::expand_any(detail::erased(logits), detail::joined(both.extents, detail::shape_of(logits).back()));
    return Result(
        select(gather(all, -1, unsqueeze(detail::expand_any(detail::erased(value), both.extents), -1)), -1, 0));
  }
};

/// KL(p || q), for each member of the broadcast batch.
template <class A, class B, class T, class D>
auto kl_divergence(const Categorical<A, T, D>& p, const Categorical<B, T, D>& q) {
  return sum<-1>(detail::weighted_log_ratio(p.logits, q.logits));
}

/// `Bernoulli(probs)` or `Bernoulli(logits, from_logits)`: 1 or 0, in the parameter's element type.
template <class S = AnyShape, class T = float, class D = Cpu>
class Bernoulli {
 public:
  Tensor<S, T, D> log_one, log_zero;  ///< the logs of the two chances

  Bernoulli(const Tensor<S, T, D>& scores, FromLogits /*tag*/)
      : log_one(logsigmoid(detail::provided("Bernoulli: a logit must not be NaN", ~isnan(scores), scores))),
        log_zero(logsigmoid(-scores)) {}

  explicit Bernoulli(const Tensor<S, T, D>& chances)
      : log_one(detail::log_of_chance(detail::provided("Bernoulli: a probability must be from 0 to 1",
                                                       (chances >= 0) & (chances <= 1), chances))),
        log_zero(detail::log_of_chance(1 - chances)) {}

  Tensor<S, T, D> probs() const { return exp(log_one); }
  Tensor<S, T, D> logits() const { return log_one - log_zero; }
  Tensor<S, T, D> mean() const { return probs(); }
  Tensor<S, T, D> variance() const { return exp(log_one + log_zero); }

  Tensor<S, T, D> entropy() const {
    const auto term = [](const Tensor<S, T, D>& logs) {
      return exp(logs) * where(logs != -detail::infinity<double>, logs, 0);
    };
    return -(term(log_one) + term(log_zero));
  }

  Tensor<S, T, D> sample() const { return detail::shaped<S>(sample({})); }

  /// [samples..., the shape of one...].
  detail::Any<T, D> sample(const Extents& samples) const {
    return cast<T>(detail::noise("Bernoulli", detail::kernels::Distribution::uniform, samples, log_one) <
                   exp(detach(log_one)));
  }

  template <detail::IsTensor X>
  auto log_prob(const X& value) const {
    return where(detail::provided("Bernoulli: a value must be 0 or 1", (value == 0) | (value == 1), value) == 1,
                 log_one, log_zero);
  }
};

/// KL(p || q), for each member of the broadcast batch.
template <class A, class B, class T, class D>
auto kl_divergence(const Bernoulli<A, T, D>& p, const Bernoulli<B, T, D>& q) {
  return detail::weighted_log_ratio(p.log_one, q.log_one) + detail::weighted_log_ratio(p.log_zero, q.log_zero);
}

}}  // namespace weft::distributions::WEFT_CONFIG
