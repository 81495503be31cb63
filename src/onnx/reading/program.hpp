// A model as lists of steps over numbered slots. Nothing in it changes once it is loaded.
#pragma once

#include <map>
#include <memory>

#include "onnx/reading/proto.hpp"
#include "weft/onnx/load.hpp"

namespace weft::detail::onnx::reading {

using dynamic::Arrays;
using dynamic::Reals;
using dynamic::Wholes;

class Call;
struct Block;
struct IntegerStep;

struct Operator {
  Array (*run)(Call& call);  // gives its first result

  // Those that it takes. A name may go on with the values that it allows: "axis mode=constant|edge".
  const char* attributes = "";

  // A letter for each input, of which the last repeats. A floating-point constant there is a weight (w), or one if it
  // has several elements (d), or a running statistic (s), or none of those (-), or what the result is (=).
  // Inputs from a ? on may be left out. No more may follow, unless the text ends in *.
  const char* inputs = "d";

  int most_outputs = 1;
};

// By name. Those that only Weft's own rewriting makes start with a space.
const std::map<std::string_view, Operator>& operators();

struct Attribute {
  std::string name;
  Wholes wholes{};
  Reals reals{};
  std::vector<std::string> words{};
  Array tensor{};
  std::shared_ptr<Block> graph{};
};

struct Step {
  const Operator* op = nullptr;  // null for one that has been dropped
  std::string_view type;
  std::string name;
  int opset = 0;
  Wholes inputs{}, outputs{};  // slots, or -1 for one that is left out
  std::vector<Attribute> attributes{};
  Wholes last_uses{};                      // the slots that nothing reads after it
  std::shared_ptr<IntegerStep> integer{};  // for the operators of integer.cpp

  const Attribute* find(std::string_view wanted) const {
    const auto found = std::ranges::find(attributes, wanted, &Attribute::name);
    return found != attributes.end() ? &*found : nullptr;
  }

  // -1 for one that is left out.
  Index input(std::size_t at) const { return at < inputs.size() ? inputs[at] : -1; }

  Index whole(std::string_view wanted, Index otherwise) const {
    const Attribute* found = find(wanted);
    return found != nullptr && !found->wholes.empty() ? found->wholes[0] : otherwise;
  }

  double real(std::string_view wanted, double otherwise) const {
    const Attribute* found = find(wanted);
    return found != nullptr && !found->reals.empty() ? found->reals[0] : otherwise;
  }

  // node "conv1" (Conv)
  std::string describe() const {
    return "node " + in_quotes(name) + " (" + std::string(type.substr(type.starts_with(' ') ? 1 : 0)) + ")";
  }
};

struct Block {
  Wholes inputs, outputs;
  std::vector<Step> steps;
  std::vector<std::pair<DType, Extents>> described;  // what the file says of the outputs of a node's graph
};

// What the file gives a slot. One that a step or an input fills has only its name.
struct Slot {
  std::string name;
  Array constant{};
  DType type = DType::none;  // in the file
  Proto* source = nullptr;
  Index parameter = -1;
  Index buffer = -1;
};

struct Program {
  Proto file{Proto::Kind::model};
  Block main;
  std::vector<Slot> slots;
  std::vector<DType> input_types;
  Facts facts;

  // For a value that the file does not name.
  Index add_slot(const Array& constant = {}) {
    slots.push_back({{}, constant, constant.type});
    return std::ssize(slots) - 1;
  }
};

// A step that Weft's own rewriting makes.
inline Step made_step(std::string_view type, const std::string& name, Wholes inputs, Wholes outputs,
                      std::vector<Attribute> attributes = {}) {
  const auto found = operators().find(type);
  return {&found->second, found->first, name, last_opset, std::move(inputs), std::move(outputs), std::move(attributes)};
}

// Calls `use(slot)` for all that a step reads, in its graphs too.
void for_each_read(const Step& step, files::Callback<void(Index)> use);

// The stages of loading, in their order.
void separate_shared_weights(Proto& graph);
void compile(Program& program, const std::vector<std::string>& outputs);
void drop_unused_steps(Program& program);
void expand_quantized_operators(Program& program);
void lower_to_integers(Program& program);
void take_weights(Program& program, Loaded& loaded, DType parameter_type);
void fuse(Program& program);
void find_layer_weights(Program& program, const Loaded& loaded);
void mark_last_uses(Program& program);

// Checks that Weft has the step's operator, with these attributes and as many inputs and outputs, and sets `op`.
void bind_operator(Step& step);

bool is_tensor(const Fields& value);  // as far as the file says
io::OnnxPort port_of(const Fields& value, DType& type);

}  // namespace weft::detail::onnx::reading
