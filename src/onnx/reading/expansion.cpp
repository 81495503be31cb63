// Writes each operator that takes and gives bytes as DequantizeLinear, a plain operator and QuantizeLinear, so that
// one form is left to lower.
#include "onnx/reading/program.hpp"

namespace weft::detail::onnx::reading {
namespace {

constexpr std::string_view runtime_prefix = "com.microsoft.Q";

class Expander {
 public:
  explicit Expander(Program& program) : program_(program) {}

  void expand(Block& block) {
    std::vector<Step> outer = std::exchange(made_, {});
    for (Step& step : block.steps) {
      for (const Attribute& attribute : step.attributes) {
        if (attribute.graph) expand(*attribute.graph);
      }
      step_ = &step;
      const bool is_layer = step.type == "QLinearConv" || step.type == "QLinearMatMul";
      if (step.type == "com.microsoft.QGemm" ||
          (is_layer && &block == &program_.main && program_.slots[step.inputs[3]].constant &&
           is_single(step.inputs[1]) &&
           (step.type == "QLinearConv" || program_.slots[step.inputs[3]].constant.rank() == 2))) {
        expand_layer();
      } else if (step.type.starts_with(runtime_prefix)) {
        expand_other();
      } else {
        made_.push_back(std::move(step));
      }
    }
    block.steps = std::exchange(made_, std::move(outer));
  }

 private:
  bool is_single(Index slot) const {
    const Array& scale = program_.slots[slot].constant;
    return scale && scale.count() == 1 && scale.type == DType::float32;
  }

  Index add(std::string_view type, Wholes inputs, std::vector<Attribute> attributes = {}, Index output = -1) {
    if (output < 0) output = program_.add_slot();
    made_.push_back(made_step(type, step_->name, std::move(inputs), {output}, std::move(attributes)));
    return output;
  }

  // The bytes, their scale and their zero point stand in a row.
  Index dequantized(std::size_t first, Index axis = 1) {
    return add("DequantizeLinear", {step_->input(first), step_->input(first + 1), step_->input(first + 2)},
               {{"axis", {axis}}});
  }

  void finish(Index result, std::size_t scale) {
    const bool gives_bytes = step_->input(scale) >= 0;
    add(gives_bytes ? "QuantizeLinear" : "Identity",
        gives_bytes ? Wholes{result, step_->input(scale), step_->input(scale + 1)} : Wholes{result}, {},
        step_->outputs.at(0));
  }

  void expand_layer() {
    const bool is_gemm = step_->type.ends_with("QGemm");
    const bool is_conv = step_->type == "QLinearConv";
    Wholes inputs{dequantized(0), dequantized(3, is_conv || step_->whole("transB", 0) != 0 ? 0 : 1)};
    if (const Index bias = step_->input(is_gemm ? 6 : 8); bias >= 0)
      inputs.push_back(
          add("DequantizeLinear", {bias, add("Mul", {step_->inputs[1], step_->inputs[4]})}, {{"axis", {-1}}}));
    std::vector<Attribute> attributes = step_->attributes;
    if (is_gemm) attributes.push_back({"beta", {}, {step_->real("alpha", 1)}});
    finish(add(is_gemm ? "Gemm" : is_conv ? "Conv" : "MatMul", inputs, attributes), is_gemm ? 7 : 6);
  }

  void expand_other() {
    const std::string_view type = step_->type.substr(runtime_prefix.size() + std::string_view("Linear").size());
    const bool is_concat = type == "Concat";
    Wholes inputs;
    if (type == "Where") inputs.push_back(step_->inputs[0]);
    const std::size_t end = step_->inputs.size() - (is_concat ? 0 : 2);
    for (std::size_t first = is_concat ? 2 : inputs.size(); first < end; first += 3)
      inputs.push_back(dequantized(first));
    const Index result = add(type, inputs, step_->attributes);
    made_.back().opset = static_cast<int>(step_->whole("opset", last_opset));
    if (type == "Softmax" && step_->find("axis") == nullptr) made_.back().attributes.push_back({"axis", {-1}});
    finish(result, is_concat ? 0 : end);
  }

  Program& program_;
  const Step* step_ = nullptr;
  std::vector<Step> made_;
};

}  // namespace

void expand_quantized_operators(Program& program) { Expander(program).expand(program.main); }

}  // namespace weft::detail::onnx::reading
