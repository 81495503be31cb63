// The operators that normalize.
#include "onnx/operators/common.hpp"
#include "weft/ops/batch_norm.hpp"
#include "weft/ops/pad.hpp"

namespace weft::detail::onnx::reading {
namespace {

Array mean_over(In x, const Extents& axes) { return reduce(Reducing::mean, x, axes, true); }

Array batch_normalization(Call& call) {
  const Array x = call[0].rank() == 1 ? unsqueeze(call[0], 1) : call[0];
  const auto operand = [&](int input) { return cast(call[input], x.type); };
  const double eps = call.real("epsilon", 1e-5);
  const double momentum = call.real("momentum", 0.9);
  const bool trains = call.run.state.training;
  const bool is_measured = trains || call.flag("training_mode");
  const bool moves = trains && x.type == DType::float32 && call.run.is_buffer(call.step.inputs[3]) &&
                     call.run.is_buffer(call.step.inputs[4]);
  if (call.step.outputs.size() > 1) {
    require(call.flag("training_mode"), "it has the outputs of training, and no training_mode");
    const Extents others = without(row_major_order(x.rank()), 1);
    const Array mean = mean_over(x, others);
    const Array measured[] = {mean, mean_over(map(Function::Square, x - mean), others)};
    for (const int i : {0, 1})
      call.add(operand(3 + i) * momentum + flatten(measured[i]) * (1 - momentum), call.stored(3 + i).type);
  }
  const bool has_statistics = moves || !is_measured;
  const Array y = batch_norm(x, has_statistics ? operand(3) : Array(), has_statistics ? operand(4) : Array(),
                             operand(1), operand(2), {is_measured, 1 - momentum, eps});
  return call[0].rank() == 1 ? flatten(y) : y;
}

// Before opset 21 there is a weight and a bias for each group.
Array group_normalization(Call& call) {
  const Array x = call[0];
  const Index groups = call.positive("num_groups");
  const auto for_channels = [&](In list) {
    return list.count() == x.size(1) ? list : flatten(expand(unsqueeze(list, 1), {groups, x.size(1) / groups}));
  };
  return group_norm(x, groups, for_channels(call[1]), for_channels(call[2]), call.real("epsilon", 1e-5));
}

// A weight or a bias that only broadcasts to the normalized shape is applied afterwards.
Array row_normalization(const Call& call, bool centered) {
  const Array x = call[0];
  Extents last;
  for (int axis = x.axis(call.whole("axis", -1)); axis < x.rank(); ++axis) last.push_back(x.size(axis));
  const Array weight = cast(call[1], x.type);
  const Array bias = cast(call[2], x.type);
  const double eps = call.real("epsilon", 1e-5);
  if ((!weight || weight.shape() == last) && (!bias || bias.shape() == last))
    return row_norm(x, last, weight, bias, eps, centered);
  return plus_any(times_any(row_norm(x, last, {}, {}, eps, centered), weight), bias);
}

Array layer_normalization(Call& call) {
  if (call.step.outputs.size() > 1) {
    const Array x = call[0];
    const Extents axes = axes_from(x.axis(call.whole("axis", -1)), x.rank());
    const Array mean = mean_over(x, axes);
    const DType stashed = type_of_code(call.whole("stash_type", 1));
    call.add(mean, stashed);
    call.add(1 / map(Function::Sqrt, mean_over(map(Function::Square, x - mean), axes) + call.real("epsilon", 1e-5)),
             stashed);
  }
  return row_normalization(call, true);
}

Array lp_normalization(Call& call) {
  const bool squares = call.whole("p", 2) == 2;
  const Array total =
      reduce(Reducing::sum, map(squares ? Function::Square : Function::Abs, call[0]), call.whole("axis", -1), true);
  const Array safe = where(equal(total, 0), 1, total);
  return call[0] / (squares ? map(Function::Sqrt, safe) : safe);
}

Array mean_variance_normalization(Call& call) {
  const Extents axes = extents_from(call.wholes("axes", {0, 2, 3}));
  const Array deviation = call[0] - mean_over(call[0], axes);
  return deviation / (map(Function::Sqrt, mean_over(map(Function::Square, deviation), axes)) + 1e-9);
}

Array local_response_normalization(Call& call) {
  const Array x = call[0];
  const Index size = call.positive("size");
  const Index channels = x.size(1);
  Wholes amounts(2 * static_cast<std::size_t>(x.rank()));
  amounts[1] = smaller((size - 1) / 2, channels);
  amounts[x.rank() + 1] = smaller(size / 2, channels);
  const Array squares = pad(map(Function::Square, x), amounts, PadMode::constant);
  Array total;
  for (Index first = 0; first + channels <= squares.size(1); ++first)
    total = plus_any(slice(squares, 1, first, first + channels), total);
  return x / map(Function::Pow, total * (call.real("alpha", 1e-4) / static_cast<double>(size)) + call.real("bias", 1),
                 call.real("beta", 0.75));
}

}  // namespace

void add_norm_operators(Operators& all) {
  all["BatchNormalization"] = {batch_normalization, "epsilon momentum spatial=1 training_mode", "dwwss", 3};
  all["InstanceNormalization"] = {
      [](Call& call) { return group_norm(call[0], call[0].size(1), call[1], call[2], call.real("epsilon", 1e-5)); },
      "epsilon", "dww"};
  all["GroupNormalization"] = {group_normalization, "epsilon num_groups stash_type", "dww"};
  all["LayerNormalization"] = {layer_normalization, "axis epsilon stash_type", "dw?w", 3};
  all["RMSNormalization"] = {[](Call& call) { return call.type = call.stored(1).type, row_normalization(call, false); },
                             "axis epsilon stash_type", "dw"};
  all["LpNormalization"] = {lp_normalization, "axis p=1|2"};
  all["MeanVarianceNormalization"] = {mean_variance_normalization, "axes"};
  all["LRN"] = {local_response_normalization, "alpha beta bias size"};
  all[" LayerNormalization"] = {layer_normalization};
}

}  // namespace weft::detail::onnx::reading
