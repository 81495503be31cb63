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
  return same_shape_rule(weight, x[class_axis(x.size())]);
}

// `weight` is null if there is none.
WEFT_NOINLINE inline bool check_class_loss(const char* op, const Extents& x, const Extents& target, bool soft,
                                           const Node* weight, const CrossEntropyOptions& options) {
  if (const Verdict verdict = class_target_rule(x, target, soft); verdict.problem != nullptr) {
    return refuse(op, verdict, "the input ", x, soft ? " and the probabilities " : " and the class indices ", target);
  }
  if (weight != nullptr && class_weight_rule(x, weight->layout.extents).problem != nullptr) {
    return fail(ErrorCode::shape_mismatch, op, ": the weight ", weight->layout.extents, " for ", x,
                ": there must be one for each class");
  }
  if (!(options.label_smoothing >= 0 && options.label_smoothing <= 1)) {
    return fail(ErrorCode::invalid_argument, op, ": label_smoothing is ", options.label_smoothing,
                ", and must be from 0 to 1");
  }
  if (soft && options.ignore_index >= 0) {
    return fail(ErrorCode::invalid_argument, op, ": ignore_index needs class indices, not probabilities");
  }
  return check_loss_reduction(op, options.reduction);
}

// A loss on class indices, apart from its tensors, and its backward function. It saves the input, the target, the
// weight and the kernel's statistics.
template <class T, class D>
struct ClassLossPlan {
  using Targets = Any<std::int64_t, D>;
  using W = Wide<T>;  // of all but the scores and their gradient

  const char* op;
  Extents extents;
  std::int64_t ignored;
  W smoothing;
  bool logits;
  bool summed;

  // The tensors as the kernels take them. The classes lie fastest, which is how a convolution leaves them.
  struct Operands {
    Any<T, D> scores;  // absent in the backward pass of nll_loss
    Targets targets;
    Any<W, D> weights;
  };

  Extents order() const {
    return extents.size() > 2 ? channels_last_order(extents.size()) : row_major_order(extents.size());
  }

  bool arrange(Operands& given, kernels::ClassProblem<T>& problem) const {
    given = {in_order(op, given.scores, order()), row_major(op, given.targets), row_major(op, given.weights)};
    problem = {data_of(given.scores),
               data_of(given.targets),
               data_of(given.weights),
               given.targets.numel(),
               extents[class_axis(extents.size())],
               ignored,
               smoothing,
               logits};
    return usable_or_absent(op, given.scores, given.targets, given.weights);
  }

  Any<T, D> with_kernel(const Pass<W, D>& pass, const Any<W, D>& gradient) const {
    Operands operands{saved_as<T>(pass, 0), saved_as<std::int64_t>(pass, 1), pass.saved(2)};
    const Any<W, D> rows = row_major(op, gradient);
    Any<T, D> out = allocate<T>(op, rows, extents, order());
    kernels::ClassLossBackward<T> kernel{
        {}, data_of(pass.saved(3)), data_of(rows), rows.rank() == 0 ? 0 : 1, data_of(out)};
    if (!arrange(operands, kernel.problem) || !launch(out, op, kernel)) return {};
    return out;
  }

  // The loss is linear in the logarithms of the probabilities, so the kernel can give its slopes as constants.
  WEFT_COLD Any<T, D> with_ops(const Pass<W, D>& pass) const {
    const int axis = class_axis(extents.size());
    ClassLossPlan linear = *this;
    linear.logits = false;
    const Any<T, D> g = cast<T>(pass.gradient());
    const Any<T, D> slopes = linear.with_kernel(pass, filled<W>(op, g, {}, 1)) * (summed ? g : unsqueeze(g, axis));
    return logits ? slopes - softmax(saved_as<T>(pass, 0), axis) * sum(slopes, axis, true) : slopes;
  }

  void operator()(Pass<W, D>& pass) const {
    if (pass.wants(1)) {
      pass.give(1, Any<T, D>(fail(ErrorCode::autodiff, op, ": the class weights have no gradient: detach them")));
    } else {
      pass.give(0, pass.recorded() ? with_ops(pass) : with_kernel(pass, pass.gradient()));
    }
  }
};

template <class T, class D>
WEFT_NOINLINE Any<Wide<T>, D> class_loss_any(const Any<T, D>& x, const Any<std::int64_t, D>& target,
                                             const Any<Wide<T>, D>& weight, const CrossEntropyOptions& options,
                                             bool logits) {
  const char* op = logits ? "cross_entropy" : "nll_loss";
  if (!usable(op, x, target) || !check_class_loss(op, x.shape(), target.shape(), false, node_of(weight), options)) {
    return {};
  }
  const bool summed = options.reduction != Reduction::none;
  const ClassLossPlan<T, D> plan{op,     x.shape(), options.ignore_index, static_cast<Wide<T>>(options.label_smoothing),
                                 logits, summed};
  typename ClassLossPlan<T, D>::Operands operands{x, target, weight};
  const auto statistics = allocate<Wide<T>>(op, x, kernels::class_statistics_size(target.numel(), logits));
  auto y = allocate<Wide<T>>(op, statistics, summed ? Extents() : target.shape());
  kernels::ClassLoss<T> kernel{{}, data_of(statistics), data_of(y), summed, options.reduction == Reduction::mean};
  if (!plan.arrange(operands, kernel.problem) || !launch(y, op, kernel)) return {};
  record(op, y, {x, weight}, {logits ? Save(x) : Save(), target, weight, statistics}, plan);
  return y;
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> soft_cross_entropy_any(const Any<T, D>& x, const Any<T, D>& target, const Any<T, D>& weight,
                                               const CrossEntropyOptions& options) {
  const char* op = "cross_entropy";
  if (!usable(op, x, target) || !usable_or_absent(op, weight) ||
      !check_class_loss(op, x.shape(), target.shape(), true, node_of(weight), options)) {
    return {};
  }
  const int axis = class_axis(x.rank());
  const auto smoothing = static_cast<T>(options.label_smoothing);
  Any<T, D> shares = smoothing == 0 ? target : target * (1 - smoothing) + smoothing / static_cast<T>(x.size(axis));
  if (weight.valid()) shares = shares * spread(op, weight, ~(1U << axis), x.shape());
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
    return result<AnyShape, X>(class_loss_any(operand<Native<X>>(x),
                                              operand<Any<std::int64_t, DeviceOf<X>>>(cast<std::int64_t>(target)),
                                              operand<X>(weight), options, logits));
  }
}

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
