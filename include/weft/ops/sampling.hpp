// Random choices. Each call takes one draw from its device's stream, and none has a gradient.
#pragma once

#include "weft/kernels/sampling.hpp"
#include "weft/ops/math.hpp"
#include "weft/ops/require.hpp"
#include "weft/ops/sort.hpp"
#include "weft/tensor/random.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// The order of random keys, which are too long for ties to matter.
template <class D>
Places<D> randperm_any(const D& device, Index count) {
  const auto keys =
      draw<std::int64_t>("randperm", device, count, kernels::Distribution::uniform, 0, highest<std::int64_t>);
  return apply("randperm", OrderOp{0, 0, true, false}, keys);
}

template <class T, class D>
Any<T, D> bernoulli_any(const D& device, const Extents& extents, double p) {
  if (!check_probability("bernoulli", "p", p)) return {};
  using W = std::conditional_t<is_real<T>, T, float>;
  return cast<T>(draw<W>("bernoulli", device, extents, kernels::Distribution::bernoulli, static_cast<W>(p), 1));
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> bernoulli_any(const Any<T, D>& p) {
  static_assert(is_floating<T>, "bernoulli: the probabilities must be floating-point");
  const char* op = "bernoulli";
  const Any<T, D> dense = row_major(op, p);
  if (!usable(op, dense)) return {};
  Any<T, D> y = draw<T>(op, p.device(), shape_of(p), kernels::Distribution::uniform, 0, 1);
  return launch(y, op, kernels::Bernoulli<T>{data_of(dense), data_of(y), y.numel()}) ? y : Any<T, D>();
}

constexpr Verdict multinomial_rule(const Extents& weights, const Extents& samples) {
  if (weights.empty() || weights.size() > 2) return {"the weights must have one or two axes", weights.size(), 2};
  return replaced(weights, weights.size() - 1, samples[0]);
}

template <class T, class D>
WEFT_NOINLINE Places<D> multinomial_any(const Any<T, D>& weights, Index samples, bool replacement) {
  static_assert(is_floating<T>, "multinomial: the weights must be floating-point");
  const char* op = "multinomial";
  const Any<T, D> dense = row_major(op, weights);
  const Verdict verdict = multinomial_rule(shape_of(weights), samples);
  if (!accepted(op, verdict, dense)) return {};
  const Index categories = shape_of(weights).back();
  if (samples <= 0 || categories == 0 || (!replacement && samples > categories)) {
    return fail(ErrorCode::invalid_argument, op, ": ", samples, " samples cannot be drawn from ", categories,
                " categories", replacement ? "" : " without replacement");
  }
  const Any<T, D> uniform = draw<T>(op, weights.device(), verdict.extents, kernels::Distribution::uniform, 0, 1);
  Places<D> y = allocate<std::int64_t>(op, uniform, verdict.extents);
  const kernels::Multinomial<T> kernel{data_of(dense), data_of(uniform), data_of(y), y.numel() / samples,
                                       categories,     samples,          replacement};
  return launch(y, op, kernel) ? y : Places<D>();
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

struct MultinomialOptions {
  bool replacement = false;
};

/// [count]: 0 to count - 1 in a random order, as int64.
template <class S = Shape<dyn>, detail::Device D>
Tensor<S, std::int64_t, D> randperm(const D& device, Index count) {
  return detail::checked<S>("randperm", detail::randperm_any(device, count));
}

template <class S = Shape<dyn>>
Tensor<S, std::int64_t> randperm(Index count) {
  return randperm<S>(default_device(), count);
}

/// 1 with each element's probability, which must be from 0 to 1, and otherwise 0. The shape and type stay.
template <detail::IsTensor X>
X bernoulli(const X& probabilities) {
  return detail::result<detail::ShapeOf<X>, X>(detail::bernoulli_any(detail::operand<X>(probabilities)));
}

/// `bernoulli<bool>(dev, {n, 3}, 0.1)`: one probability for all. The forms are those of `full`.
WEFT_CREATION(bernoulli, float, (detail::bernoulli_any<T>(device, extents, p)), (), (, double p))

/// Uniform in [low, high), with bounds in int64 tensors that a plan reads anew in each replay, such as how full a
/// buffer is. One of the two may be a number. They broadcast to `extents`, and may differ by up to 2^40.
template <class Low, class High>
  requires detail::Operands<Low, High>
auto randint(const Low& low, const High& high, const Extents& extents) {
  using D = detail::DeviceOf<detail::FirstTensor<Low, High>>;
  const detail::Places<D> span = high - low;
  if (!detail::accepted("randint", detail::broadcast_to_rule(detail::shape_of(span), extents), span, " to ", extents) ||
      !detail::require_all("randint: high must be above low, by at most 2^40",
                           (span > 0) & (span <= std::int64_t{1} << 40)))
    return detail::Places<D>();
  return detail::Places<D>(
      low +
      remainder(detail::randint_any<std::int64_t>(span.device(), extents, 0, detail::highest<std::int64_t>), span));
}

/// Draws categories in proportion to their weights: [categories] or [rows, categories] give [num_samples] or
/// [rows, num_samples], as int64. The weights must be finite and not negative. A weight of 0 is never drawn, so a row
/// needs a positive one, and without replacement one for each sample.
template <detail::IsTensor X>
auto multinomial(const X& weights, Index num_samples, const MultinomialOptions& options = {}) {
  using Rule = detail::ShapeRule<detail::multinomial_rule, detail::ShapeOf<X>, detail::Integers<dyn>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "multinomial: the weights must have one or two axes");
  return detail::shaped<typename Rule::Result>(
      detail::multinomial_any(detail::operand<X>(weights), num_samples, options.replacement));
}

}}  // namespace weft::WEFT_CONFIG
