#include "onnx/reading/call.hpp"

#include <stdexcept>

namespace weft::detail::onnx::reading {

const Operators& operators() {
  static const Operators table = [] {
    Operators all;
    for (const auto add :
         {add_elementwise_operators, add_shape_operators, add_indexing_operators, add_reduction_operators,
          add_product_operators, add_norm_operators, add_window_operators, add_resize_operators,
          add_recurrent_operators, add_control_operators, add_sequence_operators, add_host_operators,
          add_quantized_operators, add_integer_operators, add_spectrum_operators, add_warping_operators}) {
      add(all);
    }
    return all;
  }();
  return table;
}

Value Run::get(Index slot) const {
  const Slot& given = program_.slots[slot];
  if (given.parameter >= 0) return {{state.parameter(given.parameter), state.parameter_type}, given.type};
  if (given.buffer >= 0) return {{state.buffer(given.buffer), DType::float32}, given.type};
  return given.constant ? given.constant : values_[slot];
}

Values Run::run(const Block& block, const Values& inputs) {
  require(inputs.size() == block.inputs.size(), "its graph takes ", block.inputs.size(), " inputs, and gets ",
          inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) values_[block.inputs[i]] = inputs[i];
  for (const Step& step : block.steps) {
    try {
      Call call(*this, step);
      if (const Array first = step.op->run(call)) call.more.emplace(call.more.begin(), first, call.type);
      for (std::size_t i = 0; i < step.outputs.size(); ++i) {
        if (step.outputs[i] < 0) continue;
        const Value& result = call.more.at(i);
        require(result.array || result.sequence, "it gives no output ", i);
        const DType type = result.array.type == DType::boolean ? DType::boolean : result.type;
        values_[step.outputs[i]] = result.sequence ? result : cast(result.array, type);
      }
    } catch (const Error& error) {
      refuse_with(error.code(), step.describe(), ": ", error.what());
    } catch (const std::logic_error&) {  // from a list that is shorter or longer than it may be
      refuse_with(ErrorCode::shape_mismatch, step.describe(),
                  ": an attribute or an input has the wrong kind or number of values");
    }
    for (const Index slot : step.last_uses) values_[slot] = {};
  }
  Values outputs;
  for (const Index slot : block.outputs) outputs.push_back(get(slot));
  return outputs;
}

Value Call::stored(int input) const {
  Value value = any(input);
  require(value.sequence == nullptr, "input ", input, " is a sequence, and must be a tensor");
  return value;
}

// Arithmetic on uint64 is done in int64, so it is refused where that would differ.
Array Call::operator[](int input) const {
  const Value value = stored(input);
  if (quantized_of(value.array.node.get()) != nullptr) return {value.array.node, DType::float32};
  Array wide = cast(value.array, dynamic::widened(value.type));
  if (value.type == DType::uint64 && std::ranges::any_of(read_wholes(wide), [](Index each) { return each < 0; })) {
    refuse_with(ErrorCode::unsupported, "Weft does not compute with a uint64 of 2^63 or more");
  }
  return wide;
}

Wholes Call::read_wholes(const Array& x) const {
  run.has_read_values = run.has_read_values || !x.is_known;
  return dynamic::read_wholes(cast(x, DType::int64));
}

Reals Call::read_reals(const Array& x) const {
  run.has_read_values = run.has_read_values || !x.is_known;
  return dynamic::read_reals(cast(x, DType::float64));
}

const Attribute& Call::attribute(std::string_view name) const {
  const Attribute* found = step.find(name);
  if (found == nullptr) refuse_with(ErrorCode::bad_format, "it lacks the attribute ", name);
  return *found;
}

Index Call::positive(std::string_view name) const {
  if (whole(name) < 1) refuse_with(ErrorCode::bad_format, name, " is ", whole(name), ", and must be positive");
  return whole(name);
}

}  // namespace weft::detail::onnx::reading
