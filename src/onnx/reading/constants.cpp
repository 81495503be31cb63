#include "onnx/reading/constants.hpp"

namespace weft::detail::onnx::reading {
namespace {

constexpr int longest_way = 8;

bool is_bytes(DType type) { return type == DType::uint8 || type == DType::int8; }

// Both scales of a product must leave a normal float.
bool is_scale(double value) { return value >= 1e-18 && value <= 1e18; }

}  // namespace

Constants::Constants(const Program& program, const std::vector<Step>& steps)
    : program_(program), makers_(program.slots.size()), run_(program, no_state_) {
  for (const Step& step : steps) {
    if (step.outputs.size() == 1) makers_[step.outputs[0]] = &step;
  }
}

Array Constants::of(Index slot, int depth) {
  if (slot < 0 || program_.slots[slot].constant) return slot < 0 ? Array() : program_.slots[slot].constant;
  const Step* step = maker(slot);
  if (step == nullptr || depth > longest_way) return {};
  if (const auto found = known_.find(slot); found != known_.end()) return found->second;
  Block block{{}, {slot}, {*step}, {}};
  Values inputs;
  for (const Index input : step->inputs) {
    if (input < 0) continue;
    block.inputs.push_back(input);
    if (!inputs.emplace_back(of(input, depth + 1)).array) return known_[slot] = {};
  }
  const bool varies =
      step->type.starts_with("Random") || step->type == "Bernoulli" || step->type == "Dropout" ||
      step->type == "Multinomial" ||
      std::ranges::any_of(step->attributes, [](const Attribute& each) { return each.graph != nullptr; });
  const Array result = varies ? Array() : run_.run(block, inputs)[0].array;
  return known_[slot] = result.is_known ? result : Array();
}

Reals Constants::reals(Index slot) {
  const Array x = of(slot);
  return x ? dynamic::read_reals(cast(x, DType::float64)) : Reals();
}

std::optional<FileCoding> Constants::coding_of(const Step& step) {
  const Array scale = of(step.input(1)), zero = of(step.input(2));
  if (!scale || scale.count() != 1 || scale.type != DType::float32 || step.whole("block_size", 0) != 0 ||
      step.whole("output_dtype", 0) != 0 || step.whole("precision", 0) != 0)
    return {};
  if (step.input(2) >= 0 && (!zero || zero.count() != 1 || !is_bytes(zero.type))) return {};
  const double step_size = reals(step.input(1))[0];
  if (!is_scale(step_size)) return {};
  const auto shift = static_cast<std::int32_t>(zero ? reals(step.input(2))[0] : 0);
  return FileCoding{{static_cast<float>(step_size), shift + (zero.type == DType::int8 ? 128 : 0)}, zero.type};
}

std::optional<WholeWeights> Constants::whole_weights(Index slot, Index zero, int axis) {
  Array values = of(slot);
  if (!values || !is_bytes(values.type) || values.rank() < 2 || values.rank() > 5 || values.count() == 0 ||
      (axis == 1 && values.rank() != 2))
    return {};
  if (axis == 1) {
    const Layout& layout = values.node->layout;
    const dynamic::Aside aside;
    values.node = view_node("a weight", *values.node,
                            {{layout.extents[1], layout.extents[0]}, {layout.strides[1], layout.strides[0]}}, 0);
  }
  const auto filters = static_cast<std::size_t>(values.size(0));
  const Reals zeros = zero >= 0 ? reals(zero) : Reals{0};
  if (values.count() / values.size(0) > kernels::most_integer_depth || (zeros.size() != 1 && zeros.size() != filters) ||
      (zero >= 0 && of(zero).type != values.type))
    return {};
  WholeWeights weights{values, Wholes(filters), Reals(filters, 1), Reals(filters)};
  for (std::size_t at = 0; at < filters; ++at) weights.zeros[at] = static_cast<Index>(zeros[at % zeros.size()]);
  return weights;
}

std::optional<WholeWeights> Constants::dequantized_weights(Index slot, int axis) {
  const Step* step = maker(slot);
  const bool is_turned = step != nullptr && step->type == "Transpose" &&
                         (step->find("perm") == nullptr || step->find("perm")->wholes == Wholes{1, 0});
  if (is_turned) step = maker(step->inputs[0]), axis = 1 - axis;
  if (step == nullptr || step->type != "DequantizeLinear" || step->whole("block_size", 0) != 0 ||
      step->whole("output_dtype", 0) != 0)
    return {};
  std::optional<WholeWeights> weights = whole_weights(step->inputs[0], step->input(2), axis);
  if (!weights || of(step->inputs[1]).type != DType::float32 || (is_turned && weights->values.rank() != 2)) return {};
  const Reals scales = reals(step->inputs[1]);
  const bool is_per_filter =
      scales.size() == weights->scales.size() && wrap_axis(step->whole("axis", 1), weights->values.rank()) == axis;
  if ((scales.size() != 1 && !is_per_filter) || !std::ranges::all_of(scales, is_scale)) return {};
  for (std::size_t at = 0; at < weights->scales.size(); ++at) weights->scales[at] = scales[at % scales.size()];
  return weights;
}

Reals Constants::for_filters(Index slot, Index filters, int rank, int after) {
  const Array x = of(slot);
  if (!x || x.type != DType::float32 || x.rank() > rank) return {};
  if (x.count() == 1) return Reals(static_cast<std::size_t>(filters), reals(slot)[0]);
  return x.count() == filters && x.rank() > after && x.size(-1 - after) == filters ? reals(slot) : Reals();
}

}  // namespace weft::detail::onnx::reading
