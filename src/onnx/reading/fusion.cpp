// Finds the pieces of a linear layer, a layer norm, a GELU or attention, and puts one step in place of the last of
// them. The other pieces go if nothing else needs them.
#include <cmath>
#include <numbers>
#include <optional>

#include "onnx/reading/program.hpp"

namespace weft::detail::onnx::reading {
namespace {

class Fuser {
 public:
  explicit Fuser(Program& program) : program_(program), makers_(program.slots.size()), readers_(program.slots.size()) {
    for (const Index output : program.main.outputs) ++readers_[output];
    for (const Step& step : program.main.steps) {
      for_each_read(step, [&](Index slot) { ++readers_[slot]; });
    }
  }

  void fuse(Block& block) {
    for (Step& step : block.steps) {
      if (step.type == "Add" && !fuse_norm_operand(step, 2)) fuse_linear(step);
      if (step.type == "Div") fuse_layer_norm(step);
      if (step.type == "Mul" && !fuse_norm_operand(step, 1)) fuse_gelu(step);
      if (step.type == "MatMul") fuse_attention(step);
      if (step.outputs.size() == 1) makers_[step.outputs[0]] = &step;
      for (const Attribute& attribute : step.attributes) {
        if (attribute.graph) fuse(*attribute.graph);
      }
    }
  }

 private:
  const Step* maker(Index slot, std::string_view type) const {
    return slot >= 0 && makers_[slot] != nullptr && makers_[slot]->type == type ? makers_[slot] : nullptr;
  }

  // Where a heavy step would otherwise run twice.
  const Step* sole_maker(Index slot, std::string_view type) const {
    return slot >= 0 && readers_[slot] == 1 ? maker(slot, type) : nullptr;
  }

  // Of a constant of one element that adds no axis worth the name.
  std::optional<double> number(Index slot) const {
    const Array& x = program_.slots[slot].constant;
    if (!x || x.rank() > 1 || x.count() != 1) return {};
    return dynamic::read_reals(cast(x, DType::float64))[0];
  }

  bool is(Index slot, double wanted) const {
    return std::abs(number(slot).value_or(0) - wanted) <= 1e-6 * std::abs(wanted);
  }

  // The operand beside one that passes `test`, or -1.
  static Index beside(const Step* step, const auto& test) {
    return step == nullptr         ? -1
           : test(step->inputs[1]) ? step->inputs[0]
           : test(step->inputs[0]) ? step->inputs[1]
                                   : -1;
  }

  Index without_number(Index slot, std::string_view type, double value) const {
    return beside(maker(slot, type), [&](Index other) { return is(other, value); });
  }

  static void replace(Step& step, std::string_view type, Wholes inputs, std::vector<Attribute> attributes = {}) {
    step = made_step(type, step.name, std::move(inputs), step.outputs, std::move(attributes));
  }

  void fuse_linear(Step& add) const {
    for (const int side : {0, 1}) {
      const Step* product = sole_maker(add.inputs[side], "MatMul");
      const Index bias = add.inputs[1 - side];
      if (product != nullptr && program_.slots[bias].source != nullptr)
        return replace(add, " Linear", {product->inputs[0], product->inputs[1], bias});
    }
  }

  // What a mean over the last axis is of, or -1.
  Index averaged(Index slot) const {
    const Step* mean = maker(slot, "ReduceMean");
    if (mean == nullptr) return -1;
    const Attribute* axes = mean->find("axes");
    const Attribute* keeps = mean->find("keepdims");
    const bool is_last =
        axes != nullptr ? axes->wholes == Wholes{-1} : mean->inputs.size() == 2 && is(mean->inputs[1], -1);
    return is_last && (keeps == nullptr || keeps->wholes == Wholes{1}) ? mean->inputs[0] : -1;
  }

  bool is_power(Index slot, Index base, double exponent) const {
    if (const Step* power = maker(slot, "Pow")) return power->inputs[0] == base && is(power->inputs[1], exponent);
    const Index rest = beside(maker(slot, "Mul"), [&](Index other) { return other == base; });
    return rest >= 0 && (exponent == 2 ? rest == base : is_power(rest, base, exponent - 1));
  }

  // (x - mean(x)) / sqrt(mean((x - mean(x))^2) + eps)
  void fuse_layer_norm(Step& quotient) const {
    const Step* centered = maker(quotient.inputs[0], "Sub");
    const Step* root = maker(quotient.inputs[1], "Sqrt");
    const Step* sum = root != nullptr ? maker(root->inputs[0], "Add") : nullptr;
    if (centered == nullptr || sum == nullptr || averaged(centered->inputs[1]) != centered->inputs[0]) return;
    const Index variance = beside(sum, [&](Index other) { return number(other) >= 0; });
    if (variance < 0 || !is_power(averaged(variance), quotient.inputs[0], 2)) return;
    const double eps = number(sum->inputs[0] + sum->inputs[1] - variance).value_or(0);
    replace(quotient, " LayerNormalization", {centered->inputs[0]}, {{"epsilon", {}, {eps}}});
  }

  // Makes a stored operand the weight or the bias of the layer norm that gives the other.
  bool fuse_norm_operand(Step& step, std::size_t place) const {
    for (const int side : {0, 1}) {
      const Step* norm = sole_maker(step.inputs[side], " LayerNormalization");
      if (norm == nullptr || norm->inputs.size() != place || program_.slots[step.inputs[1 - side]].source == nullptr)
        continue;
      Wholes inputs = norm->inputs;
      inputs.push_back(step.inputs[1 - side]);
      replace(step, norm->type, inputs, norm->attributes);
      return true;
    }
    return false;
  }

  // Of `1 + erf(x / sqrt(2))`, or of `1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))`.
  bool is_twice_normal(Index slot, Index x, bool by_tanh) const {
    const Step* curve = maker(without_number(slot, "Add", 1), by_tanh ? "Tanh" : "Erf");
    if (curve == nullptr) return false;
    const Index argument = curve->inputs[0];
    if (!by_tanh) {
      const Step* quotient = maker(argument, "Div");
      if (quotient != nullptr) return quotient->inputs[0] == x && is(quotient->inputs[1], std::numbers::sqrt2);
      return without_number(argument, "Mul", 1 / std::numbers::sqrt2) == x;
    }
    const Step* sum = maker(without_number(argument, "Mul", std::numbers::sqrt2 * std::numbers::inv_sqrtpi), "Add");
    return is_power(without_number(beside(sum, [&](Index other) { return other == x; }), "Mul", 0.044715), x, 3);
  }

  // The product of x, a half, and twice the normal distribution, in any order.
  void fuse_gelu(Step& product) const {
    for (const int side : {0, 1}) {
      const Step* inner = maker(product.inputs[side], "Mul");
      if (inner == nullptr) continue;
      Wholes factors{product.inputs[1 - side], inner->inputs[0], inner->inputs[1]};
      if (std::erase_if(factors, [&](Index slot) { return is(slot, 0.5); }) != 1) continue;
      for (const int way : {0, 1, 2, 3}) {
        const bool by_tanh = way >= 2;
        if (!is_twice_normal(factors[way % 2], factors[1 - way % 2], by_tanh)) continue;
        return replace(product, "Gelu", {factors[1 - way % 2]}, {{"approximate", {}, {}, {by_tanh ? "tanh" : "none"}}});
      }
    }
  }

  // Takes a constant factor off a value.
  Index unscaled(Index slot, double& scale) const {
    const Step* quotient = sole_maker(slot, "Div");
    const Step* product = sole_maker(slot, "Mul");
    const auto is_factor = [&](Index other) {
      return program_.slots[other].constant && program_.slots[other].constant.rank() == 0 && number(other) > 0;
    };
    if (quotient != nullptr && is_factor(quotient->inputs[1]))
      return scale /= number(quotient->inputs[1]).value_or(1), quotient->inputs[0];
    const Index rest = beside(product, is_factor);
    if (rest >= 0) scale *= number(product->inputs[0] + product->inputs[1] - rest).value_or(1);
    return rest >= 0 ? rest : slot;
  }

  // softmax(query x keys * scale + mask) x value. PyTorch also writes zeros in place of NaN.
  void fuse_attention(Step& mix) const {
    Index weights = mix.inputs[0];
    bool is_cleaned = false;
    if (const Step* choice = sole_maker(weights, "Where")) {
      const Step* test = maker(choice->inputs[0], "IsNaN");
      is_cleaned = test != nullptr && test->inputs[0] == choice->inputs[2] && number(choice->inputs[1]) == 0;
      if (is_cleaned) weights = choice->inputs[2];
    }
    const Step* softmax = maker(weights, "Softmax");
    if (softmax == nullptr || readers_[weights] != (is_cleaned ? 2 : 1)) return;
    const Attribute* given = softmax->find("axis");
    const Index axis = given != nullptr && given->wholes.size() == 1 ? given->wholes[0] : softmax->opset >= 13 ? -1 : 1;
    const Step* masked = sole_maker(softmax->inputs[0], "Add");
    for (const int side : {0, 1}) {
      double scale = 1;
      const Step* scores =
          sole_maker(unscaled(masked != nullptr ? masked->inputs[side] : softmax->inputs[0], scale), "MatMul");
      if (scores == nullptr) continue;
      const Index query = unscaled(scores->inputs[0], scale);
      const Index keys = unscaled(scores->inputs[1], scale);
      const int opset = softmax->opset;
      replace(mix, " Attention", {query, keys, mix.inputs[1], masked != nullptr ? masked->inputs[1 - side] : -1},
              {{"axis", {axis}}, {"scale", {}, {scale}}, {"cleans", {is_cleaned ? 1 : 0}}});
      mix.opset = opset;
      return;
    }
  }

  Program& program_;
  std::vector<const Step*> makers_;
  std::vector<Index> readers_;
};

}  // namespace

void fuse(Program& program) {
  Fuser(program).fuse(program.main);
  drop_unused_steps(program);
}

}  // namespace weft::detail::onnx::reading
