// Finds the parameters that `quantize` can keep in blocks: those that only layers read, and all in one way.
#include <optional>

#include "onnx/reading/program.hpp"

namespace weft::detail::onnx::reading {
namespace {

Use use_in(const Step& step, std::size_t input, int rank) {
  if (input == 1 && (step.type == "Conv" || step.type == "ConvTranspose")) return rank > 2 ? Use::filters : Use::other;
  if (rank != 2) return Use::other;
  if (step.type == "Gather") return input == 0 && step.whole("axis", 0) == 0 ? Use::rows : Use::other;
  if (input != 1 || (step.type != "Gemm" && step.type != "MatMul" && step.type != " Linear")) return Use::other;
  return step.whole("transB", 0) != 0 ? Use::rows : Use::columns;
}

}  // namespace

void find_layer_weights(Program& program, const Loaded& loaded) {
  const auto rank_of = [&](Index slot) {
    const Slot& given = program.slots[slot];
    return given.parameter >= 0 && given.type != DType::float64 ? loaded.parameters[given.parameter]->layout.rank()
                                                                : -1;
  };

  // A product reads a transposed parameter itself.
  std::map<Index, Index> turned;
  for (Step& step : program.main.steps) {
    const Attribute* order = step.find("perm");
    if (step.type == "Transpose" && rank_of(step.inputs[0]) == 2 && (order == nullptr || order->wholes == Wholes{1, 0}))
      turned[step.outputs[0]] = step.inputs[0];
    if ((step.type == "MatMul" || step.type == " Linear") && turned.contains(step.inputs[1]))
      step = made_step(" Linear", step.name, {step.inputs[0], turned[step.inputs[1]], step.input(2)}, step.outputs,
                       {{"transB", {1}}});
  }
  drop_unused_steps(program);

  std::vector<std::optional<Use>> uses(loaded.parameters.size());
  const auto note = [&](Index slot, Use use) {
    if (const Index at = program.slots[slot].parameter; at >= 0)
      uses[at] = uses[at].value_or(use) == use ? use : Use::other;
  };
  for (const Index output : program.main.outputs) note(output, Use::other);
  for (const Step& step : program.main.steps) {
    const bool has_graph =
        std::ranges::any_of(step.attributes, [](const Attribute& each) { return each.graph != nullptr; });
    if (has_graph) for_each_read(step, [&](Index slot) { note(slot, Use::other); });
    for (std::size_t at = 0; at < step.inputs.size(); ++at) {
      if (step.inputs[at] >= 0) note(step.inputs[at], use_in(step, at, rank_of(step.inputs[at])));
    }
  }
  for (const std::optional<Use>& use : uses) program.facts.uses.push_back(use.value_or(Use::other));
}

}  // namespace weft::detail::onnx::reading
