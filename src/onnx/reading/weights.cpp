// Tells a model's weights and running statistics from its other constants, by what its steps do with them.
#include <protozero/pbf_writer.hpp>
#include <set>
#include <unordered_map>

#include "onnx/reading/program.hpp"

namespace weft::detail::onnx::reading {
namespace {

enum Role : unsigned { as_weight = 1, as_data = 2, as_statistic = 4, as_fixed = 8 };

// An added mask holds such numbers, and no trained weight does.
constexpr double mask_value = -1e4;

char letter_for(const Step& step, std::size_t input) {
  std::string letters = step.op->inputs;
  std::erase_if(letters, [](char letter) { return letter == '?' || letter == '*'; });
  return letters[smaller(input, letters.size() - 1)];
}

class Uses {
 public:
  explicit Uses(const Program& program) : uses_(program.slots.size()), is_product_(program.slots.size()) {
    add(program.main);
  }

  unsigned of(std::size_t slot) const { return uses_[slot]; }

 private:
  void add(const Block& block) {
    for (const Step& step : block.steps) {
      if (step.type == "MatMul" && !step.outputs.empty()) is_product_[step.outputs[0]] = true;
    }
    for (const Index output : block.outputs) uses_[output] |= as_data;
    for (auto step = block.steps.rbegin(); step != block.steps.rend(); ++step) {
      unsigned of_results = 0;
      for (const Index output : step->outputs) of_results |= output >= 0 ? uses_[output] : 0;
      const bool is_bias = step->type == "Add" && (is_product_[step->inputs[0]] || is_product_[step->inputs[1]]);
      for (std::size_t i = 0; i < step->inputs.size(); ++i) {
        if (step->inputs[i] < 0) continue;
        const char letter = is_bias ? 'w' : letter_for(*step, i);
        const unsigned passed = (of_results & as_statistic) != 0 ? as_fixed : of_results;
        const bool only_fixes = of_results == as_fixed;
        uses_[step->inputs[i]] |= letter == '='                 ? passed
                                  : letter == 's'               ? as_statistic
                                  : letter == '-' || only_fixes ? as_fixed
                                  : letter == 'w'               ? as_weight
                                                                : as_data;
      }
      for (const Attribute& attribute : step->attributes) {
        if (attribute.graph) add(*attribute.graph);
      }
    }
  }

  std::vector<unsigned> uses_;
  std::vector<bool> is_product_;
};

bool looks_like_mask(const Array& x) {
  return dynamic::read_reals(
             cast(dynamic::reduce(dynamic::Reducing::amin, cast(x, dynamic::widened(x.type)), {}, false),
                  DType::float64))[0] <= mask_value;
}

bool is_weight(const Array& x, unsigned uses) {
  if ((uses & (as_weight | as_data)) == 0 || (uses & as_statistic) != 0 || x.rank() == 0 || x.count() == 0)
    return false;
  if (x.count() == 1 && uses != as_weight) return false;
  return x.rank() == 1 || ((uses & as_data) == 0 && x.rank() == 2 && x.size(0) != x.size(1)) || !looks_like_mask(x);
}

}  // namespace

// PyTorch's exporter stores tensors of equal values once, and gives the others their names with an Identity.
void separate_shared_weights(Proto& graph) {
  std::unordered_map<std::string, Array> stored;
  Index budget = 0;
  for (Proto* tensor : graph.all(graph_field::initializer)) {
    if (tensor->elements.is_floating())
      stored[std::string(tensor->fields().text(tensor_field::name))] = tensor->elements;
    budget += tensor->elements.count();
  }
  budget = larger<Index>(budget, 1 << 20);
  for (Proto* node : graph.all(graph_field::node)) {
    const Fields fields = node->fields();
    if (fields.text(node_field::op_type) != "Identity" || !fields.text(node_field::domain).empty()) continue;
    const auto source = stored.find(std::string(fields.text(node_field::input)));
    if (source == stored.end() || (budget -= source->second.count()) < 0) continue;
    const Array& x = source->second;
    Proto tensor{Proto::Kind::tensor, graph_field::initializer};
    protozero::pbf_writer(tensor.own).add_string(tensor_field::name, std::string(fields.text(node_field::output)));
    tensor.elements = cast(dynamic::copy(cast(x, dynamic::widened(x.type))), x.type);
    *node = std::move(tensor);
  }
}

void take_weights(Program& program, Loaded& loaded, DType parameter_type) {
  const Uses uses(program);
  std::set<std::string> keys;
  for (std::size_t at = 0; at < program.slots.size(); ++at) {
    Slot& slot = program.slots[at];
    if (slot.source == nullptr || !slot.constant.is_floating()) continue;
    const bool is_wide = slot.type == DType::float64;
    const bool is_buffer = uses.of(at) == as_statistic && !is_wide;
    if (!is_buffer && ((is_wide && parameter_type != DType::float64) || !is_weight(slot.constant, uses.of(at))))
      continue;

    std::string key = slot.name;
    if (!keys.insert(key).second) keys.insert(key += "#" + std::to_string(at));
    std::vector<Handle>& tensors = is_buffer ? loaded.buffers : loaded.parameters;
    (is_buffer ? slot.buffer : slot.parameter) = std::ssize(tensors);
    (is_buffer ? program.facts.buffers : program.facts.parameters).push_back(key);
    tensors.emplace_back(cast(std::exchange(slot.constant, {}), is_buffer ? DType::float32 : parameter_type).node)
        ->trainable = !is_buffer;
    slot.source->elements.node = {};
    slot.source->parameter = slot.parameter;
    slot.source->buffer = slot.buffer;
  }
}

}  // namespace weft::detail::onnx::reading
