// The operators that reduce axes or work along one, and the losses over classes.
#include "onnx/operators/common.hpp"
#include "weft/ops/pad.hpp"

namespace weft::detail::onnx::reading {
namespace {

// The axes that a reduction is over. With none, each element stands alone.
struct Over {
  explicit Over(const Call& call)
      : x(call[0]), axes(extents_from(call.list("axes", 1))), keep(call.flag("keepdims", true)) {
    is_idle = axes.empty() && call.flag("noop_with_empty_axes");
  }

  Array operator()(Reducing how, In terms) const { return is_idle ? terms : reduce(how, terms, axes, keep); }

  // The largest of nothing is the lowest number.
  Array extreme(Reducing how, In terms, double of_nothing) const {
    return terms.count() == 0 ? (*this)(Reducing::sum, terms) + of_nothing : (*this)(how, terms);
  }

  Array floats() const { return x.is_floating() ? x : cast(x, DType::float64); }

  Array x;
  Extents axes;
  bool keep;
  bool is_idle;
};

template <bool Largest>
Array extreme(Call& call) {
  const Over over(call);
  const bool is_truth = over.x.type == DType::boolean;
  require(over.x.is_floating() || is_truth || over.x.count() > 0, over.x.shape(), " has no elements");
  const double of_nothing = is_truth ? (Largest ? 0 : 1) : Largest ? -infinity<double> : infinity<double>;
  return cast(over.extreme(Largest ? Reducing::amax : Reducing::amin, is_truth ? cast(over.x, DType::int64) : over.x,
                           of_nothing),
              over.x.type);
}

template <Reducing How>
Array position(Call& call) {
  const Index axis = call.whole("axis", 0);
  const bool from_end = call.flag("select_last_index");
  const Array places =
      reduce(How, from_end ? along_axis(Along::flip, call[0], axis) : call[0], axis, call.flag("keepdims", true));
  call.type = DType::int64;
  return from_end ? static_cast<double>(call[0].size(axis) - 1) - places : places;
}

// Moves the elements one place on along an axis.
Array shifted(In x, int axis, double fill) {
  Wholes amounts(2 * static_cast<std::size_t>(x.rank()));
  amounts[x.rank() + axis] = -(amounts[axis] = smaller<Index>(1, x.size(axis)));
  return pad(x, amounts, PadMode::constant, fill);
}

template <bool Multiplies>
Array running(Call& call) {
  const int axis = call[0].axis(call.whole_input(1, 0));
  const auto oriented = [&](In x) { return call.flag("reverse") ? along_axis(Along::flip, x, axis) : x; };
  Array x = oriented(call[0]);
  if (call.flag("exclusive")) x = shifted(x, axis, Multiplies ? 1 : 0);
  return oriented(along_axis(Multiplies ? Along::cumprod : Along::cumsum, x, axis));
}

Array top_k(Call& call) {
  const Array x = call[0];
  const Index axis = call.whole("axis", -1);
  const Index k = call.has(1) ? call.whole_input(1, 0) : call.whole("k");
  require(k >= 0 && k <= x.size(axis), "k is ", k, " along axis ", axis, " of ", x.shape());
  const Array places = slice(
      along_axis(call.flag("largest", true) ? Along::descending_places : Along::ascending_places, x, axis), axis, 0, k);
  call.add(places, DType::int64);
  return gather(x, axis, places);
}

Index softmax_axis(const Call& call) { return call.whole("axis", call.opset() >= 13 ? -1 : 1); }

Array as_rows(In x, Index axis) {
  return reshape(x, {product(x.shape(), 0, x.axis(axis)), product(x.shape(), x.axis(axis))});
}

Array hardmax(Call& call) {
  const bool joins = call.opset() < 13;
  const Array x = joins ? as_rows(call[0], softmax_axis(call)) : call[0];
  const int axis = joins ? 1 : x.axis(softmax_axis(call));
  const Array is_first =
      equal(reduce(Reducing::argmax, x, axis, true), laid_along(count_up(x.size(axis)), axis, x.rank()));
  return reshape(cast(is_first, x.type), call[0].shape());
}

Array class_loss(const Call& call, In logarithms) {
  const Array given = call[1];
  const Array is_ignored = equal(given, list_of({call.whole("ignore_index", lowest<Index>)}));
  const Array target = reshape(where(is_ignored, 0, given), given.shape());
  const Array chosen =
      call.has(2) ? reshape(index_select(call[2], 0, flatten(target)), given.shape()) : number(1, logarithms.type);
  const Array weights = reshape(where(is_ignored, 0, chosen), given.shape());
  const Array terms = where(is_ignored, 0, 0 - select(gather(logarithms, 1, unsqueeze(target, 1)), 1, 0) * weights);
  const std::string_view reduction = call.word("reduction", "mean");
  if (reduction == "none") return terms;
  const Array total = reduce(Reducing::sum, terms, {}, false);
  return reduction == "sum" ? total : total / reduce(Reducing::sum, weights, {}, false);
}

Array cross_entropy(Call& call) {
  const Array logarithms = along_axis(Along::log_softmax, call[0], 1);
  call.add(logarithms);
  return class_loss(call, logarithms);
}

}  // namespace

Array softmax_by(Along kind, In x, Index axis, int opset) {
  if (opset >= 13 || x.axis(axis) == x.rank() - 1) return along_axis(kind, x, axis);
  return reshape(along_axis(kind, as_rows(x, axis), 1), x.shape());
}

void add_reduction_operators(Operators& all) {
  using enum Reducing;
#define WEFT_REDUCE(name, ...)          \
  all[name] = {[](Call& call) {         \
                 const Over over(call); \
                 return __VA_ARGS__;    \
               },                       \
               "axes keepdims noop_with_empty_axes", "d?-"}
  WEFT_REDUCE("ReduceSum", over(sum, over.x));
  WEFT_REDUCE("ReduceMean", over(mean, over.floats()));
  WEFT_REDUCE("ReduceProd", over(prod, over.x));
  WEFT_REDUCE("ReduceL1", over(sum, map(Function::Abs, over.x)));
  WEFT_REDUCE("ReduceL2", map(Function::Sqrt, over(sum, map(Function::Square, over.floats()))));
  WEFT_REDUCE("ReduceSumSquare", over(sum, map(Function::Square, over.x)));
  WEFT_REDUCE("ReduceLogSum", map(Function::Log, over(sum, over.floats())));
  WEFT_REDUCE("ReduceLogSumExp", over.extreme(logsumexp, over.floats(), -infinity<double>));
#undef WEFT_REDUCE
  all["ReduceMax"] = {extreme<true>, "axes keepdims noop_with_empty_axes", "d?-"};
  all["ReduceMin"] = {extreme<false>, "axes keepdims noop_with_empty_axes", "d?-"};
  all["ArgMax"] = {position<argmax>, "axis keepdims select_last_index", "-"};
  all["ArgMin"] = {position<argmin>, "axis keepdims select_last_index", "-"};
  all["CumSum"] = {running<false>, "exclusive reverse", "d-"};
  all["CumProd"] = {running<true>, "exclusive reverse", "d-"};
  all["TopK"] = {top_k, "axis k largest sorted", "d?-", 2};
  all["Softmax"] = {[](Call& call) { return softmax_by(Along::softmax, call[0], softmax_axis(call), call.opset()); },
                    "axis"};
  all["LogSoftmax"] = {
      [](Call& call) { return softmax_by(Along::log_softmax, call[0], softmax_axis(call), call.opset()); }, "axis"};
  all["Hardmax"] = {hardmax, "axis", "-"};
  all["NegativeLogLikelihoodLoss"] = {[](Call& call) { return class_loss(call, call[0]); },
                                      "ignore_index reduction=none|sum|mean", "d-?-"};
  all["SoftmaxCrossEntropyLoss"] = {cross_entropy, "ignore_index reduction=none|sum|mean", "d-?-", 2};
}

}  // namespace weft::detail::onnx::reading
