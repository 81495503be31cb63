// The ONNX forms of the ops that reduce axes, or work along one.
#include "onnx/site.hpp"
#include "weft/ops/cross_entropy.hpp"
#include "weft/ops/reduction.hpp"
#include "weft/ops/sort.hpp"

namespace weft::detail::onnx {
namespace {

// ONNX compares and adds no bool.
Term as_number(const Term& x) { return x.type == DType::boolean ? cast(x, DType::int32) : x; }

unsigned mask_of(const Site& op) { return axes_mask(op.options<OverAxes>().axes, op.rank(0)); }

Term reduced(const char* type, const Site& op, const Term& x) {
  return reduce(type, x, axes_in(mask_of(op)), op.options<OverAxes>().keep != 0);
}

Term count_of(const Site& op, unsigned mask) {
  Size count = 1;
  for (const std::int64_t axis : axes_in(mask)) count = count * op.extent(0, static_cast<int>(axis));
  return op.builder.number(Quantity{count}, Site::widened(op.result_type()));
}

Term sum_form(Site& op) {
  const auto& sum = op.options<SumOp>();
  const Term x = cast(op[0], Site::widened(op.result_type()));
  const bool is_mean = sum.averaged == sum.mask;
  const Term total = reduce(is_mean ? "ReduceMean" : "ReduceSum", x, axes_in(sum.mask), sum.kept != 0);
  const Term shaped = sum.kept != 0 ? squeeze(total, axes_in(sum.mask & ~sum.kept)) : total;
  return is_mean || sum.averaged == 0 ? shaped : shaped / count_of(op, sum.averaged);
}

Term position_form(const char* type, const Site& op) {
  const auto& over = op.options<OverAxes>();
  const Term x = as_number(op[0]);
  if (!over.axes.empty() && op.rank(0) > 0)
    return node(type, {x}, {{"axis", over.axes[0]}, {"keepdims", over.keep}}, DType::int64);
  return reshape(node(type, {reshape(x, {-1})}, {}, DType::int64),
                 Sizes(static_cast<std::size_t>(op.result_rank()), 1));
}

Term variance_form(Site& op) {
  const Term x = op[0];
  const Term deviation = x - reduce("ReduceMean", x, axes_in(mask_of(op)), true);
  const Term divisor = count_of(op, mask_of(op)) - op.number(&op.options<VarianceOp>().correction, x.type);
  return reduced("ReduceSum", op, deviation * deviation) / maximum(divisor, 0);
}

// Gives `form(x, axis)`, where a tensor of rank 0 counts as one of a single element.
Term along(const Site& op, Index axis, const auto& form) {
  return op.rank(0) > 0 ? form(op[0], std::int64_t{axis}) : squeeze(form(unsqueeze(op[0], {0}), std::int64_t{0}), {0});
}

Term softmax_form(const char* type, const Site& op) {
  return along(op, op.options<AlongAxis>().axis,
               [&](const Term& x, std::int64_t axis) { return node(type, {x}, {{"axis", axis}}); });
}

Term cumsum_form(Site& op) {
  const auto& running = op.options<CumsumOp>();
  return along(op, running.axis, [&](const Term& x, std::int64_t axis) {
    return node("CumSum", {cast(x, Site::widened(op.result_type())), op.builder.whole(axis)},
                {{"reverse", running.reversed}});
  });
}

Term order_form(Site& op) {
  const auto& order = op.options<OrderOp>();
  const Size count = op.rank(0) == 0 ? 1 : order.all ? op.extent(0, static_cast<int>(order.axis)) : op.size(order.kept);
  return along(op, order.axis, [&](const Term& x, std::int64_t axis) {
    return op.builder.add_many("TopK", {as_number(x), op.builder.list({count})}, 2,
                               {{"axis", axis}, {"largest", order.descending ? 1 : 0}}, DType::int64)[1];
  });
}

Term class_loss_form(Site& op) {
  const auto& loss = op.options<ClassLossOp<float>>();
  const int axis = class_axis(op.rank(0));
  const Term logarithms = loss.logits ? node("LogSoftmax", {op[0]}, {{"axis", axis}}) : op[0];
  const Term is_ignored = equal(op[1], op.builder.whole(loss.ignored));
  const Term target = where(is_ignored, 0, op[1]);
  const Term weights =
      where(is_ignored, 0, op.has(2) ? node("Gather", {op[2], target}) : op.builder.number(1, logarithms.type));
  Term terms =
      squeeze(node("GatherElements", {logarithms, unsqueeze(target, {axis})}, {{"axis", axis}}), {axis}) * weights;
  if (loss.smoothing != 0) {
    const Term weighted = op.has(2) ? logarithms * unsqueeze(op[2], axes_from(1, op.rank(0) - axis)) : logarithms;
    terms = terms * (1 - loss.smoothing) + reduce("ReduceMean", weighted, {axis}, false) * loss.smoothing;
  }
  terms = where(is_ignored, 0, node("Neg", {terms}));
  if (loss.reduction == Reduction::none) return terms;
  const auto total = [&](const Term& x) { return reduce("ReduceSum", x, axes_from(0, op.rank(1)), false); };
  return loss.reduction == Reduction::mean ? total(terms) / total(weights) : total(terms);
}

}  // namespace

void add_reduction_forms(Forms& forms) {
  forms["sum"] = sum_form;
  forms["amax"] = [](Site& op) { return reduced("ReduceMax", op, as_number(op[0])); };
  forms["amin"] = [](Site& op) { return reduced("ReduceMin", op, as_number(op[0])); };
  forms["argmax"] = [](Site& op) { return position_form("ArgMax", op); };
  forms["argmin"] = [](Site& op) { return position_form("ArgMin", op); };
  forms["prod"] = [](Site& op) { return reduced("ReduceProd", op, cast(op[0], Site::widened(op.result_type()))); };
  forms["logsumexp"] = [](Site& op) { return reduced("ReduceLogSumExp", op, op[0]); };
  forms["var"] = variance_form;
  forms["softmax"] = [](Site& op) { return softmax_form("Softmax", op); };
  forms["log_softmax"] = [](Site& op) { return softmax_form("LogSoftmax", op); };
  forms["cumsum"] = cumsum_form;
  forms["order"] = order_form;
  forms["class_loss"] = class_loss_form;
}

}  // namespace weft::detail::onnx
