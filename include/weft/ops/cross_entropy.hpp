// The losses over classes. The classes are axis 1 of [N, C] or [N, C, d...], or the only axis of [C].
#pragma once

#include "weft/ops/loss.hpp"
#include "weft/ops/softmax.hpp"

namespace weft { inline namespace WEFT_CONFIG {

struct NLLLossOptions {
  std::int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;
};

struct CrossEntropyOptions {
  std::int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;
  double label_smoothing = 0;
};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

constexpr int class_axis(int rank) { return rank > 1 ? 1 : 0; }

// The result has one loss for each sample. `soft` is one integer: whether the target is probabilities.
constexpr Verdict class_target_rule(const Extents& x, const Extents& target, const Extents& soft) {
  if (x.empty()) return {"the input needs an axis of classes", 0, 1};
  const Extents samples = without(x, class_axis(x.size()));
  const Verdict verdict = same_shape_rule(soft[0] != 0 ? x : samples, target);
  return verdict.problem != nullptr ? verdict : samples;
}

constexpr Verdict class_weight_rule(const Extents& x, const Extents& weight) {
  const Verdict verdict = same_shape_rule(weight, x[class_axis(x.size())]);
  return verdict.problem == nullptr ? verdict : Verdict("there must be one for each class", verdict.got, verdict.want);
}

WEFT_NOINLINE bool check_class_loss(const char* op, const auto& x, const auto& target, const auto& weight,
                                    const CrossEntropyOptions& options) {
  constexpr bool soft = is_floating<ElementOf<std::remove_cvref_t<decltype(target)>>>;
  const char* kind = soft ? " and the probabilities " : " and the class indices ";
  if (!accepted(op, class_target_rule(shape_of(x), shape_of(target), soft), "the input ", x, kind, target))
    return false;
  if (!handle_of(weight).is_absent() &&
      !accepted(op, class_weight_rule(shape_of(x), shape_of(weight)), "the weight ", weight, " for ", x))
    return false;
  if (!check_probability(op, "label_smoothing", options.label_smoothing)) return false;
  if (soft && options.ignore_index >= 0) {
    return fail(ErrorCode::invalid_argument, op, ": ignore_index needs class indices, not probabilities");
  }
  return check_loss_reduction(op, options.reduction);
}

// A loss on class indices. All but the scores and their gradient are of type Wide<T>.
template <class T>
struct ClassLossOp {
  using W = Wide<T>;
  static constexpr const char* name = "class_loss";
  static constexpr int required = 2;
  std::int64_t ignored;
  double smoothing;
  Reduction reduction;
  bool logits;

  Verdict rule(const Extents& /*x*/, const Extents& target, const Extents& /*weight*/) const {
    return reduction == Reduction::none ? target : Extents();
  }

  // The classes lie fastest, which is how a convolution leaves them.
  static Extents order(const Extents& x) { return channels_last_order(x.size(), class_axis(x.size())); }

  // Replaces the tensors by ones that lie as the kernels take them. The scores are absent in nll_loss's backward pass.
  template <class D>
  bool arrange(const char* op, const Extents& x, Any<T, D>& scores, Any<std::int64_t, D>& targets, Any<W, D>& weights,
               kernels::ClassProblem<T>& problem) const {
    scores = in_order(op, scores, order(x));
    targets = row_major(op, targets);
    weights = row_major(op, weights);
    problem = {data_of(scores),         data_of(targets), data_of(weights),          targets.numel(),
               x[class_axis(x.size())], ignored,          static_cast<W>(smoothing), logits};
    return usable_or_absent(op, scores, targets, weights);
  }

  template <class D>
  Any<W, D> forward(Call& call, const Any<T, D>& x, const Any<std::int64_t, D>& target, const Any<W, D>& weight) const {
    auto scores = x;
    auto targets = target;
    auto weights = weight;
    const auto statistics = allocate<W>(call.op, x, kernels::class_statistics_size(target.numel(), logits));
    auto y = call.allocate<W>(statistics);
    kernels::ClassLoss<T> kernel{
        {}, data_of(statistics), data_of(y), reduction != Reduction::none, reduction == Reduction::mean};
    if (!arrange(call.op, x.shape(), scores, targets, weights, kernel.problem) || !launch(y, call.op, kernel))
      return {};
    return saving(call, y, {logits ? Save(x) : Save(), target, weight, statistics});
  }

  void backward(auto& pass) const {
    if (!pass.wants(2)) return pass.give(0, pass.recorded() ? with_ops(pass) : with_kernel(pass, pass.gradient()));
    pass.give(2, decltype(pass.gradient())(
                     fail(ErrorCode::autodiff, pass.op(), ": the class weights have no gradient: detach them")));
  }

  template <class D>
  Any<T, D> with_kernel(const Pass<W, D>& pass, const Any<W, D>& gradient) const {
    const char* op = pass.op();
    auto scores = saved_as<T>(pass, 0);
    auto targets = saved_as<std::int64_t>(pass, 1);
    auto weights = pass.saved(2);
    const Any<W, D> rows = row_major(op, gradient);
    Any<T, D> out = allocate<T>(op, rows, pass.shape(0), order(pass.shape(0)));
    kernels::ClassLossBackward<T> kernel{
        {}, data_of(pass.saved(3)), data_of(rows), rows.rank() == 0 ? 0 : 1, data_of(out)};
    if (!arrange(op, pass.shape(0), scores, targets, weights, kernel.problem)) return {};
    return launch(out, op, kernel) ? out : Any<T, D>();
  }

  // The loss is linear in the logarithms of the probabilities, so the kernel can give its slopes as constants.
  template <class D>
  WEFT_COLD Any<T, D> with_ops(const Pass<W, D>& pass) const {
    const int axis = class_axis(pass.shape(0).size());
    const ClassLossOp linear{ignored, smoothing, reduction, false};
    const Any<T, D> g = cast<T>(pass.gradient());
    const Any<T, D> slopes = linear.with_kernel(pass, filled<W>(pass.op(), g, {}, 1)) *
                             (reduction != Reduction::none ? g : unsqueeze(g, axis));
    return logits ? slopes - softmax(saved_as<T>(pass, 0), axis) * sum(slopes, axis, true) : slopes;
  }
};

template <class T, class D>
WEFT_NOINLINE Any<Wide<T>, D> class_loss_any(const Any<T, D>& x, const Any<std::int64_t, D>& target,
                                             const Any<Wide<T>, D>& weight, const CrossEntropyOptions& options,
                                             bool logits) {
  const char* op = logits ? "cross_entropy" : "nll_loss";
  const ClassLossOp<T> loss{options.ignore_index, options.label_smoothing, options.reduction, logits};
  return check_class_loss(op, x, target, weight, options) ? apply(op, loss, x, target, weight) : Any<Wide<T>, D>();
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> soft_cross_entropy_any(const Any<T, D>& x, const Any<T, D>& target, const Any<T, D>& weight,
                                               const CrossEntropyOptions& options) {
  const char* op = "cross_entropy";
  if (!check_class_loss(op, x, target, weight, options)) return {};
  const int axis = class_axis(x.rank());
  const auto smoothing = static_cast<T>(options.label_smoothing);
  Any<T, D> shares = smoothing == 0 ? target : target * (1 - smoothing) + smoothing / static_cast<T>(x.size(axis));
  if (weight.valid()) shares = shares * spread(op, weight, axes_mask({}, x.rank()) - (1U << axis), shape_of(x));
  return reduce_loss(op, -sum(shares * log_softmax(x, axis), axis), options.reduction);
}

template <class X, class Y, class W>
auto class_loss(const X& x, const Y& target, const W& weight, const CrossEntropyOptions& options, bool logits) {
  constexpr bool soft = is_floating<ElementOf<Y>>;
  using Rule = ShapeRule<class_target_rule, ShapeOf<X>, ShapeOf<Y>, Integers<soft>>;
  using WeightRule = ShapeRule<class_weight_rule, ShapeOf<X>, ShapeOr<W, AnyShape>>;
  static_assert(is_floating<ElementOf<X>>, "cross_entropy, nll_loss: the input must be floating-point");
  static_assert(same_extent<Rule::got, Rule::want>,
                "cross_entropy, nll_loss: an input [N, C, d...] takes indices [N, d...] or probabilities [N, C, d...]");
  static_assert(same_extent<WeightRule::got, WeightRule::want>,
                "cross_entropy, nll_loss: there must be one weight for each class");
  if constexpr (soft) {
    return result<AnyShape, X>(soft_cross_entropy_any(operand<X>(x), operand<X>(target), operand<X>(weight), options));
  } else {
    const auto classes = operand<Any<std::int64_t, DeviceOf<X>>>(cast<std::int64_t>(target));
    return result<AnyShape, X>(class_loss_any(operand<Native<X>>(x), classes, operand<X>(weight), options, logits));
  }
}

WEFT_PRECOMPILE_APART(class_loss_any)

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// `cross_entropy(input, target)` takes logits [N, C, d...] and either integer classes [N, d...] or probabilities
/// [N, C, d...] to shape []. Without N, they are [C] and []. The optional `weight` is [C], and comes before the
/// options. With `Reduction::none` the result is [N, d...].
template <detail::IsTensor X, detail::IsTensor Y, detail::MaybeTensor W>
auto cross_entropy(const X& input, const Y& target, const W& weight, const CrossEntropyOptions& options = {}) {
  return detail::class_loss(input, target, weight, options, true);
}
WEFT_UNWEIGHTED_LOSS(cross_entropy, CrossEntropyOptions)

/// As `cross_entropy` on integer classes, for an input that is already `log_softmax` of the logits.
template <detail::IsTensor X, detail::IsTensor Y, detail::MaybeTensor W>
auto nll_loss(const X& input, const Y& target, const W& weight, const NLLLossOptions& options = {}) {
  static_assert(std::is_integral_v<detail::ElementOf<Y>>, "nll_loss: the target must be integer classes");
  return detail::class_loss(input, target, weight, {options.ignore_index, options.reduction}, false);
}
WEFT_UNWEIGHTED_LOSS(nll_loss, NLLLossOptions)

}}  // namespace weft::WEFT_CONFIG

#undef WEFT_UNWEIGHTED_LOSS
