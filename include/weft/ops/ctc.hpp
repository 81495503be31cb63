// The loss for transcripts that are not aligned with their input.
#pragma once

#include "weft/kernels/ctc.hpp"
#include "weft/ops/lookup.hpp"
#include "weft/ops/loss.hpp"

namespace weft { inline namespace WEFT_CONFIG {

struct CtcLossOptions {
  Index blank = 0;
  Reduction reduction = Reduction::mean;  ///< `mean` first divides each loss by its target's length
  bool zero_infinity = false;             ///< a target that its input is too short for gives 0, and no gradient
};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

struct CtcOp {
  static constexpr const char* name = "ctc_loss";
  static constexpr const char* operands[] = {"log_probs", "targets", "input_lengths", "target_lengths"};
  Index blank;
  bool zeroes_infinity;

  Verdict rule(const Extents& x, const Extents& targets, const Extents& steps, const Extents& lengths) const {
    if (x.size() != 3) return {"the log-probabilities must be [steps, batch, classes]", x.size(), 3};
    if (targets.size() != 1 && (targets.size() != 2 || targets[0] != x[1]))
      return {"the targets must be [batch, longest], or end to end", 0, 1};
    if (steps != Extents(x[1]) || lengths != steps) return {"the lengths must be [batch]", 0, 1};
    return blank >= 0 && blank < x[2] ? steps : Verdict("the blank is no class", blank, x[2], ErrorCode::out_of_range);
  }

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& x, const Places<D>& targets, const Places<D>& steps,
                    const Places<D>& lengths) const {
    static_assert(is_real<T>, "ctc_loss: the log-probabilities must be floating-point");
    const char* op = call.op;
    const Any<T, D> dense = row_major(op, x),
                    slopes = will_record(x) ? allocate<T>(op, x, shape_of(x)) : absent<T, D>();
    const Places<D> lists[] = {row_major(op, targets), row_major(op, steps), row_major(op, lengths)};
    Any<T, D> y = call.allocate<T>(dense);
    if (!usable(op, lists[0], lists[1], lists[2]) || !usable_or_absent(op, slopes)) return {};
    const Extents& extents = shape_of(x);
    const kernels::Ctc<T> kernel{
        data_of(dense),           data_of(lists[0]),   data_of(lists[1]), data_of(lists[2]), data_of(y),
        data_of(slopes),          extents[0],          extents[1],        extents[2],        blank,
        shape_of(targets).back(), targets.rank() == 1, zeroes_infinity};
    return launch(y, op, kernel) ? saving(call, y, {slopes}) : Any<T, D>();
  }

  void backward(auto& pass) const { pass.give_raw(0, pass.saved(0) * unsqueeze(pass.gradient(), 1)); }
};

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// `log_probs` is [steps, batch, classes]. The targets are int64, padded as [batch, longest] or end to end, and the
/// lengths are [batch].
template <detail::IsTensor X, detail::IsTensor Targets, detail::IsTensor Steps, detail::IsTensor Lengths>
auto ctc_loss(const X& log_probs, const Targets& targets, const Steps& input_lengths, const Lengths& target_lengths,
              const CtcLossOptions& options = {}) {
  const auto lengths = detail::places_of<X>(target_lengths);
  auto losses =
      detail::apply("ctc_loss", detail::CtcOp{options.blank, options.zero_infinity}, detail::operand<X>(log_probs),
                    detail::places_of<X>(targets), detail::places_of<X>(input_lengths), lengths);
  if (options.reduction == Reduction::mean)
    losses = losses / cast<detail::Wide<detail::ElementOf<X>>>(maximum(lengths, 1));
  return detail::result<AnyShape, X>(detail::reduce_loss("ctc_loss", losses, options.reduction));
}

}}  // namespace weft::WEFT_CONFIG
