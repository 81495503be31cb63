// Compares a step with what its operator takes, and reads the description of an input or an output.
#include <cstring>

#include "onnx/reading/program.hpp"

namespace weft::detail::onnx::reading {
namespace {

// Larger ones stand only for "to the end", so arithmetic on the rest cannot overflow.
constexpr Index largest_attribute = highest<std::int32_t>;

// The words of `text` between separators.
std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> words;
  for (std::size_t at = 0; at < text.size(); at += words.back().size() + 1)
    words.push_back(text.substr(at, text.find(separator, at) - at));
  return words;
}

void check_attribute(const Attribute& attribute, std::string_view allowed) {
  for (const std::string_view entry : split(allowed, ' ')) {
    const std::string_view name = entry.substr(0, entry.find('='));
    if (name != attribute.name) continue;
    const bool may_be_large = name == "starts" || name == "ends" || name == "ignore_index" || name == "seed";
    for (const Index value : attribute.wholes) {
      if (!may_be_large && (value > largest_attribute || value < -largest_attribute))
        refuse_with(ErrorCode::bad_format, name, " is ", value, ", which is too large");
    }
    if (name.size() == entry.size()) return;
    std::vector<std::string> values = attribute.words;
    for (const Index value : attribute.wholes) values.push_back(std::to_string(value));
    const std::string_view choices = entry.substr(name.size() + 1);
    for (const std::string& value : values) {
      if (std::ranges::count(split(choices, '|'), value) == 0)
        refuse_with(ErrorCode::unsupported, name, " is ", in_quotes(value), ", and Weft takes ", choices);
    }
    return;
  }
  refuse_with(ErrorCode::unsupported, "Weft does not know its attribute ", in_quotes(attribute.name));
}

}  // namespace

void bind_operator(Step& step) {
  const auto found = operators().find(step.type);
  if (found == operators().end()) refuse_with(ErrorCode::bad_format, "it must have one value, and one output");
  const Operator& op = found->second;
  step.op = &op;
  step.type = found->first;

  // An operator that has not changed since may stand in an older file. What has changed since has other attributes.
  const bool is_unchanged = step.type != "Upsample" && step.type != "PRelu" && step.type != "BatchNormalization" &&
                            step.type != "Dropout" && step.type != "Tile" && step.type != "Concat" &&
                            step.type != "GRU" && step.type != "LSTM" && step.type != "RNN";
  if (step.opset < first_read_opset && (!is_unchanged || step.opset < 1)) {
    refuse_with(ErrorCode::unsupported, "its opset is ", step.opset, ", and Weft reads ", first_read_opset, " to ",
                last_opset);
  }
  for (const Attribute& attribute : step.attributes) check_attribute(attribute, op.attributes);
  if (const Attribute* to = step.find("to")) type_of_code(to->wholes.empty() ? 0 : to->wholes[0]);

  const std::string_view letters = op.inputs;
  const std::size_t needed = smaller(letters.find_first_of("?*"), letters.size());
  const auto most = letters.size() - static_cast<std::size_t>(std::ranges::count(letters, '?'));
  while (!step.inputs.empty() && step.inputs.back() < 0) step.inputs.pop_back();
  while (!step.outputs.empty() && step.outputs.back() < 0) step.outputs.pop_back();
  for (std::size_t i = 0; i < needed; ++i) {
    if (i >= step.inputs.size() || step.inputs[i] < 0)
      refuse_with(ErrorCode::bad_format, "it needs ", needed, " inputs, and input ", i, " is left out");
  }
  if (!letters.ends_with('*') && step.inputs.size() > most)
    refuse_with(ErrorCode::bad_format, "it has ", step.inputs.size(), " inputs, and takes ", most);
  if (std::ssize(step.outputs) > op.most_outputs)
    refuse_with(ErrorCode::unsupported, "it has ", step.outputs.size(), " outputs, and Weft gives ", op.most_outputs);
}

bool is_tensor(const Fields& value) {
  return value.text(value_field::type).empty() ||
         !value.message(value_field::type).texts(value_field::tensor_type).empty();
}

io::OnnxPort port_of(const Fields& value, DType& type) {
  io::OnnxPort port{std::string(value.text(value_field::name))};
  const Fields tensor = value.message(value_field::type).message(value_field::tensor_type);
  const Status status = files::guarded(in_quotes(port.name), [&] {
    if (!is_tensor(value)) {
      refuse_with(ErrorCode::unsupported, "it is a sequence, a map or an optional, and Weft takes only tensors");
    }
    const std::int64_t code = tensor.number(value_field::elem_type);
    type = code != 0 ? type_of_code(code) : DType::none;
    if (code != 0) port.dtype = element_type(type).name;
    port.has_shape = !tensor.texts(value_field::shape).empty();
    for (const std::string_view each : tensor.message(value_field::shape).texts(value_field::dim)) {
      const std::string_view name = Fields(each).text(value_field::dim_param);
      port.shape.push_back(larger<Index>(Fields(each).number(value_field::dim_value, dyn), dyn));
      port.axes.emplace_back(name == "?" || name == "-1" ? "" : name);
    }
    if (port.shape.overflowed()) refuse_with(ErrorCode::unsupported, "a tensor has at most 8 axes");
  });
  status.check();
  return port;
}

}  // namespace weft::detail::onnx::reading

namespace weft::io { inline namespace WEFT_CONFIG {

std::string to_string(const OnnxPort& port) {
  std::string text = port.name + ": " + (port.dtype.empty() ? "any type" : port.dtype);
  for (int axis = 0; axis < port.shape.size(); ++axis) {
    const auto at = static_cast<std::size_t>(axis);
    const std::string free = at < port.axes.size() && !port.axes[at].empty() ? port.axes[at] : "?";
    text += (axis == 0 ? " [" : ", ") + (port.shape[axis] != dyn ? std::to_string(port.shape[axis]) : free);
  }
  return text + (!port.has_shape ? "" : port.shape.empty() ? " []" : "]");
}

}}  // namespace weft::io::WEFT_CONFIG
