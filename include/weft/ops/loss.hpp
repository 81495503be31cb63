// The losses that compare element with element. The input and the target must have the same shape: PyTorch
// broadcasts them with a warning, which turns [n, 1] against [n] into a wrong loss.
#pragma once

#include "weft/kernels/functors/loss.hpp"
#include "weft/kernels/loss.hpp"
#include "weft/ops/math.hpp"

namespace weft { inline namespace WEFT_CONFIG {

/// How a loss joins its terms. `batchmean`, the sum over the first extent, is for `kl_div` alone.
enum class Reduction { mean, sum, none, batchmean };

struct LossOptions {
  Reduction reduction = Reduction::mean;
};

struct HuberLossOptions {
  Reduction reduction = Reduction::mean;
  double delta = 1;
};

struct SmoothL1LossOptions {
  Reduction reduction = Reduction::mean;
  double beta = 1;
};

struct KLDivOptions {
  Reduction reduction = Reduction::mean;
  bool log_target = false;
};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

inline bool check_loss_reduction(const char* op, Reduction reduction) {
  return reduction == Reduction::mean || reduction == Reduction::sum || reduction == Reduction::none ||
         fail(ErrorCode::invalid_argument, op, ": the reduction must be mean, sum or none");
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> reduce_loss(const char* op, Any<T, D> terms, Reduction reduction) {
  if (!check_loss_reduction(op, reduction) || !terms.valid()) return {};
  if (reduction == Reduction::none) return terms;
  const unsigned all = axes_mask({}, terms.rank());
  return sum_over(op, terms, {all, 0, reduction == Reduction::mean ? all : 0});
}

bool check_target(const char* op, const auto& x, const auto& target) {
  return accepted(op, same_shape_rule(shape_of(x), shape_of(target)), "the input ", x, " and the target ", target);
}

template <class F, class T, class D>
Any<T, D> loss_terms(const Any<T, D>& x, const Any<T, D>& target, const auto&... option) {
  static_assert(is_floating<T>, "a loss takes floating-point tensors: use cast<float>(x)");
  if (!check_target(F::name, x, target)) return {};
  return map_any<F, T, D>({x, target, option...});
}

template <class F, class T, class D>
WEFT_NOINLINE Any<T, D> plain_loss_any(const Any<T, D>& x, const Any<T, D>& target, const LossOptions& options) {
  return reduce_loss(F::name, loss_terms<F>(x, target), options.reduction);
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> huber_loss_any(const Any<T, D>& x, const Any<T, D>& target, const HuberLossOptions& options) {
  const auto delta = static_cast<T>(options.delta);
  if (!check_option("huber_loss", "delta", options.delta, delta > 0, "above 0")) return {};
  return reduce_loss("huber_loss", loss_terms<kernels::HuberError>(x, target, delta), options.reduction);
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> smooth_l1_loss_any(const Any<T, D>& x, const Any<T, D>& target,
                                           const SmoothL1LossOptions& options) {
  const char* op = "smooth_l1_loss";
  const auto beta = static_cast<T>(options.beta);
  if (!check_option(op, "beta", options.beta, beta >= 0, "at least 0") || !check_target(op, x, target)) return {};
  if (beta == 0) return reduce_loss(op, loss_terms<kernels::AbsoluteError>(x, target), options.reduction);
  return reduce_loss(op, loss_terms<kernels::SmoothAbsoluteError>(x, target, beta), options.reduction);
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> kl_div_any(const Any<T, D>& x, const Any<T, D>& target, const KLDivOptions& options) {
  const char* op = "kl_div";
  if (!check_target(op, x, target)) return {};
  const Any<T, D> terms =
      options.log_target ? exp(target) * (target - x) : loss_terms<kernels::KlDivergence>(x, target);
  if (options.reduction != Reduction::batchmean) return reduce_loss(op, terms, options.reduction);
  return sum_over(op, terms, {axes_mask({}, x.rank()), 0, x.rank() == 0 ? 0U : 1U});
}

// An absent weight passes.
bool check_term_weight(const char* op, const auto& weight, const auto& x) {
  return handle_of(weight).is_absent() ||
         accepted(op, broadcast_to_rule(shape_of(weight), shape_of(x)), "the weight ", weight, " for ", x);
}

// Gives its operand back if all of that is from 0 to 1.
struct ProbabilitiesOp {
  static constexpr const char* name = "check";

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& x) const {
    const Any<T, D> dense = in_order(call.op, x, memory_order(layout_of(x)));
    return launch(dense, call.op, kernels::CheckProbabilities<T>{data_of(dense), dense.numel()}) ? x : Any<T, D>();
  }
};

template <class T, class D>
WEFT_NOINLINE Any<T, D> binary_cross_entropy_any(const Any<T, D>& x, const Any<T, D>& target, const Any<T, D>& weight,
                                                 const LossOptions& options) {
  const char* op = "binary_cross_entropy";
  if (!check_target(op, x, target) || !check_term_weight(op, weight, x) ||
      !apply("binary_cross_entropy: the input must be from 0 to 1", ProbabilitiesOp{}, x).valid() ||
      !apply("binary_cross_entropy: the target must be from 0 to 1", ProbabilitiesOp{}, target).valid()) {
    return {};
  }
  const Any<T, D> terms = loss_terms<kernels::BinaryCrossEntropy>(x, target);
  return reduce_loss(op, weight.valid() ? terms * weight : terms, options.reduction);
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> logistic_loss_any(const Any<T, D>& x, const Any<T, D>& target, const Any<T, D>& weight,
                                          const Any<T, D>& pos_weight, const LossOptions& options) {
  using F = kernels::BinaryCrossEntropyWithLogits;
  if (!check_term_weight(F::name, weight, x) || !check_term_weight(F::name, pos_weight, x)) return {};
  const Any<T, D> terms = pos_weight.valid() ? loss_terms<F>(x, target, pos_weight) : loss_terms<F>(x, target, T{1});
  return reduce_loss(F::name, weight.valid() ? terms * weight : terms, options.reduction);
}

template <class X, class Y>
using TargetRule = ShapeRule<same_shape_rule, ShapeOf<X>, ShapeOf<Y>>;

WEFT_PRECOMPILE_APART(plain_loss_any, kernels::SquaredError)
WEFT_PRECOMPILE_APART(plain_loss_any, kernels::AbsoluteError)

}}  // namespace weft::detail::WEFT_CONFIG

#define WEFT_CHECK_TARGET(name)                                                                     \
  static_assert(detail::same_extent<detail::TargetRule<X, Y>::got, detail::TargetRule<X, Y>::want>, \
                #name ": the input and the target must have the same shape")

// Declares `name(input, target, options)`, whose shape the options decide, and `name(input, target)`, a scalar.
#define WEFT_LOSS(name, Options, erased_op)                                                                        \
  template <detail::IsTensor X, detail::IsTensor Y>                                                                \
  auto name(const X& input, const Y& target, const Options& options) {                                             \
    WEFT_CHECK_TARGET(name);                                                                                       \
    return detail::result<AnyShape, X>(erased_op(detail::operand<X>(input), detail::operand<X>(target), options)); \
  }                                                                                                                \
  template <detail::IsTensor X, detail::IsTensor Y>                                                                \
  auto name(const X& input, const Y& target) {                                                                     \
    return detail::shaped<Shape<>>(weft::name(input, target, Options{}));                                          \
  }

// Declares the two forms of `WEFT_LOSS` for a loss that has `name(input, target, weight, options)`.
#define WEFT_UNWEIGHTED_LOSS(name, Options)                                               \
  template <detail::IsTensor X, detail::IsTensor Y>                                       \
  auto name(const X& input, const Y& target, const Options& options) {                    \
    return weft::name(input, target, detail::None{}, options);                            \
  }                                                                                       \
  template <detail::IsTensor X, detail::IsTensor Y>                                       \
  auto name(const X& input, const Y& target) {                                            \
    return detail::shaped<Shape<>>(weft::name(input, target, detail::None{}, Options{})); \
  }

namespace weft { inline namespace WEFT_CONFIG {

/// `mse_loss(input, target)` is the mean of (input - target)^2, with shape []. With options, as in
/// `mse_loss(input, target, {.reduction = Reduction::none})`, the result of every loss is an `AnyShape`.
WEFT_LOSS(mse_loss, LossOptions, detail::plain_loss_any<detail::kernels::SquaredError>)

/// The mean of |input - target|.
WEFT_LOSS(l1_loss, LossOptions, detail::plain_loss_any<detail::kernels::AbsoluteError>)

/// Half the squared error up to `delta`, and a straight line beyond.
WEFT_LOSS(huber_loss, HuberLossOptions, detail::huber_loss_any)

/// `huber_loss` divided by its `delta`, here called `beta`. At 0 it is `l1_loss`.
WEFT_LOSS(smooth_l1_loss, SmoothL1LossOptions, detail::smooth_l1_loss_any)

/// target * (log(target) - input), where the input is a logarithm of probabilities. The Kullback-Leibler
/// divergence of a batch is `{.reduction = Reduction::batchmean}`.
WEFT_LOSS(kl_div, KLDivOptions, detail::kl_div_any)

/// The input and the target are probabilities, and anything outside 0 to 1 is an error. `weight` broadcasts to them.
template <detail::IsTensor X, detail::IsTensor Y, detail::MaybeTensor W>
auto binary_cross_entropy(const X& input, const Y& target, const W& weight, const LossOptions& options = {}) {
  WEFT_CHECK_TARGET(binary_cross_entropy);
  return detail::result<AnyShape, X>(detail::binary_cross_entropy_any(
      detail::operand<X>(input), detail::operand<X>(target), detail::operand<X>(weight), options));
}

/// `binary_cross_entropy` of `sigmoid(input)`, without its loss of precision. `pos_weight` weighs the positive
/// class. Both weights broadcast to the input, and `weight` may be {}.
template <detail::IsTensor X, detail::IsTensor Y, detail::MaybeTensor W = detail::None, detail::MaybeTensor P>
auto binary_cross_entropy_with_logits(const X& input, const Y& target, const W& weight, const P& pos_weight,
                                      const LossOptions& options = {}) {
  WEFT_CHECK_TARGET(binary_cross_entropy_with_logits);
  return detail::result<AnyShape, X>(detail::logistic_loss_any(detail::operand<X>(input), detail::operand<X>(target),
                                                               detail::operand<X>(weight),
                                                               detail::operand<X>(pos_weight), options));
}

template <detail::IsTensor X, detail::IsTensor Y, detail::MaybeTensor W>
auto binary_cross_entropy_with_logits(const X& input, const Y& target, const W& weight,
                                      const LossOptions& options = {}) {
  return binary_cross_entropy_with_logits(input, target, weight, detail::None{}, options);
}

WEFT_UNWEIGHTED_LOSS(binary_cross_entropy, LossOptions)
WEFT_UNWEIGHTED_LOSS(binary_cross_entropy_with_logits, LossOptions)

}}  // namespace weft::WEFT_CONFIG

#undef WEFT_LOSS
#undef WEFT_CHECK_TARGET
