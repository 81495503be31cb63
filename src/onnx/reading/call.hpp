// One run of a program, and one of its steps as the function of its operator sees it.
#pragma once

#include "onnx/reading/program.hpp"

namespace weft::detail::onnx::reading {

// An array or a sequence of them, and the type that the file gives it, which a weight or an item may not have.
struct Value {
  Array array{};
  DType type = DType::none;
  std::shared_ptr<const Arrays> sequence{};

  Value() = default;
  Value(Array given) : array(std::move(given)), type(array.type) {}
  Value(Array given, DType in_file) : array(std::move(given)), type(in_file) {}
};

using Values = std::vector<Value>;

class Run {
 public:
  Run(const Program& program, const State& its_state)
      : state(its_state), program_(program), values_(program.slots.size()) {}

  Values run(const Block& block, const Values& inputs);
  Value get(Index slot) const;
  std::string_view producer() const { return program_.file.fields().text(model_field::producer_name); }
  bool is_buffer(Index slot) const { return slot >= 0 && program_.slots[slot].buffer >= 0; }

  const State& state;
  bool has_read_values = false;  // on the host, so that another call at these extents may do other things

 private:
  const Program& program_;
  Values values_;
};

class Call {
 public:
  Call(Run& its_run, const Step& its_step) : run(its_run), step(its_step), type(any(0).type) {}

  int opset() const { return step.opset; }
  int count() const { return static_cast<int>(step.inputs.size()); }
  bool has(int input) const { return input < count() && step.inputs[input] >= 0; }
  bool wants(std::size_t output) const { return output < step.outputs.size() && step.outputs[output] >= 0; }

  Value any(int input) const { return has(input) ? run.get(step.inputs[input]) : Value(); }
  Value stored(int input) const;  // which must be no sequence

  // In the type that primitives compute in, and empty if it is left out.
  Array operator[](int input) const;

  // The same, but bytes stay bytes, which views and `index_select` take.
  Array viewed(int input) const {
    return stored(input).array.type == DType::uint8 ? stored(input).array : (*this)[input];
  }

  // The values of an array or an input, on the host.
  Wholes read_wholes(const Array& x) const;
  Reals read_reals(const Array& x) const;
  Index whole_input(int input, Index otherwise) const {
    return has(input) ? read_wholes((*this)[input]).at(0) : otherwise;
  }
  double real_input(int input, double otherwise) const {
    return has(input) ? read_reals((*this)[input]).at(0) : otherwise;
  }

  // Attributes. Those with no `otherwise` are needed.
  bool has(std::string_view name) const { return step.find(name) != nullptr; }
  const Attribute& attribute(std::string_view name) const;
  Index whole(std::string_view name) const { return attribute(name).wholes.at(0); }
  Index whole(std::string_view name, Index otherwise) const { return has(name) ? whole(name) : otherwise; }
  bool flag(std::string_view name, bool otherwise = false) const { return whole(name, otherwise ? 1 : 0) != 0; }
  Index positive(std::string_view name) const;
  double real(std::string_view name, double otherwise) const {
    return has(name) ? attribute(name).reals.at(0) : otherwise;
  }
  std::string_view word(std::string_view name, std::string_view otherwise) const {
    return has(name) ? attribute(name).words.at(0) : otherwise;
  }
  Wholes wholes(std::string_view name, Wholes otherwise = {}) const {
    return has(name) ? attribute(name).wholes : std::move(otherwise);
  }

  // What older opsets have as an attribute, and newer ones as an input.
  Wholes list(std::string_view name, int input) const {
    return has(input) ? read_wholes((*this)[input]) : wholes(name);
  }

  // Adds a result, to be stored as the first is or as `as`. An operator that returns an empty array adds them all.
  void add(const Array& result) { add(result, type); }
  void add(const Array& result, DType as) { more.emplace_back(result, as); }

  Run& run;
  const Step& step;
  DType type;  // of the result, unless that is bool
  Values more;
};

using Operators = std::map<std::string_view, Operator>;

void add_elementwise_operators(Operators& all);
void add_shape_operators(Operators& all);
void add_indexing_operators(Operators& all);
void add_reduction_operators(Operators& all);
void add_product_operators(Operators& all);
void add_norm_operators(Operators& all);
void add_window_operators(Operators& all);
void add_resize_operators(Operators& all);
void add_recurrent_operators(Operators& all);
void add_control_operators(Operators& all);
void add_sequence_operators(Operators& all);
void add_host_operators(Operators& all);
void add_quantized_operators(Operators& all);
void add_integer_operators(Operators& all);
void add_spectrum_operators(Operators& all);
void add_warping_operators(Operators& all);

Arrays split_by(const Array& x, Index axis, const Wholes& sizes);

// Softmax as `opset` defines it. Before 13 it takes all the axes from `axis` on as one.
Array softmax_by(dynamic::Along kind, const Array& x, Index axis, int opset);

template <class... Pieces>
void require(bool holds, const Pieces&... otherwise) {
  if (!holds) refuse_with(ErrorCode::shape_mismatch, otherwise...);
}

}  // namespace weft::detail::onnx::reading
