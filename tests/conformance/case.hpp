// One conformance case, as a row of the table sees it. README.md describes the files.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "weft/nn/parameters.hpp"
#include "weft/ops/primitives.hpp"
#include "weft/tensor/any_tensor.hpp"

namespace conformance {

// A tensor as it stands in a file.
struct Stored {
  std::string dtype;
  weft::Extents shape;
  std::vector<std::byte> bytes;
};

// The call's keyword arguments.
class Arguments {
 public:
  explicit Arguments(const std::string& line);

  const std::string& op() const { return op_; }
  // An argument of None counts as left out.
  bool has(const std::string& key) const { return !is_none(key) && values_.contains(key); }
  bool is_none(const std::string& key) const;

  // Throws for a keyword that the row never asked for, since the answer would be that of another call.
  void check_all_known() const;

  // Whether a word is `yes`. It must otherwise be `no`, or left out.
  bool is_word(const std::string& key, const std::string& yes, const std::string& no) const;

  std::string text(const std::string& key, const std::string& otherwise = "") const;
  double number(const std::string& key, double otherwise = 0) const;
  weft::Index integer(const std::string& key, weft::Index otherwise = 0) const;
  std::optional<weft::Index> optional_integer(const std::string& key) const {
    return has(key) ? std::optional(integer(key)) : std::nullopt;
  }
  bool flag(const std::string& key, bool otherwise = false) const { return integer(key, otherwise ? 1 : 0) != 0; }
  std::vector<double> numbers(const std::string& key) const;
  weft::Extents list(const std::string& key, const weft::Extents& otherwise = {}) const;

 private:
  std::string op_;
  std::map<std::string, std::string> values_;
  mutable std::set<std::string> asked_;
};

using Tensors = std::map<std::string, Stored>;

// The runner's way into the rows of one kind of device.
struct Solver {
  void (*open)();  // throws if the device cannot be made
  Tensors (*solve)(bool in_float64, const std::string& line, Tensors given, bool strided);

  // The median time of a call and its backward pass, in seconds.
  double (*time)(bool in_float64, const std::string& line, Tensors given, double budget);

  // Writes the call as an ONNX file, in float32. Null where this build cannot.
  void (*save)(const std::string& line, Tensors given, const std::string& path, int opset);
};

// By the device's name.
std::map<std::string, Solver>& solvers();

// The rows, and case.cpp, are compiled once for each kind of device.
#ifdef WEFT_HAS_CUDA
inline namespace on_cuda {
using Device = weft::Cuda;
#else
inline namespace on_cpu {
using Device = weft::Cpu;
#endif

// T is the file's floating-point type. A tape records the whole row, and watches the inputs in `grad=`.
template <class T>
class Case : public Arguments {
 public:
  template <class U>
  using Of = weft::Tensor<weft::AnyShape, U, Device>;

  Case(const std::string& line, Tensors given, bool strided);

  const Device& device() const { return device_; }

  // How many tensors the call has.
  int count() const;
  bool is_indices(int number) const { return stored(number).dtype == "I64"; }
  bool is_mask(int number) const { return stored(number).dtype == "BOOL"; }

  Of<T> in(int number) const;
  Of<std::int64_t> indices(int number) const;
  Of<bool> mask(int number) const;

  // Builds a module, loads its state strictly, and sets its mode.
  template <class Description>
  const auto& load(const Description& description) {
    using Model = decltype(weft::build<T>(device_, description));
    if (model_) return *static_cast<const Model*>(model_.get());
    model_ = std::make_shared<Model>(weft::build<T>(device_, description));
    Model& model = *static_cast<Model*>(model_.get());
    std::size_t keys = 0;
    const auto load_one = [&](std::string_view key, const auto& field) {
      load_field(std::string(key), field);
      ++keys;
    };
    weft::nn::for_each_parameter(model, load_one);
    weft::nn::for_each_buffer(model, load_one);
    expect_state_size(keys);
    model.train(flag("training", true));
    return std::as_const(model);
  }

  // Several results as one, each flattened.
  static Of<T> joined(std::vector<Of<T>> parts);

  // Gives the result, and the gradients if the case asks for them.
  void answer(const Of<T>& out);
  void answer(const Of<std::int64_t>& out);
  void answer(const Of<bool>& out);

  // The same, with a module's gradients and buffers.
  template <class Model>
  void answer(const Of<T>& out, const Model& model) {
    answer(out);
    if (is_bound_) return;
    weft::nn::for_each_parameter(
        model, [&](std::string_view key, const auto& field) { put_gradient(std::string(key), field); });
    weft::nn::for_each_buffer(model,
                              [&](std::string_view key, const auto& field) { put_state(std::string(key), field); });
  }

  // Loads a module, and answers with its result for the first input.
  template <class Description>
  void call(const Description& description) {
    const auto& model = load(description);
    answer(model(in(0)), model);
  }

  // Calls `row(x)` with the first input, which is floating-point or int64.
  void with_numbers(auto row) { is_indices(0) ? row(indices(0)) : row(in(0)); }

  // Calls `row(a, b)` with two inputs of one type, or with one and the number `key`.
  void with_pair(auto row, const std::string& key = "other") {
    if (is_indices(0)) return has(key) ? row(indices(0), integer(key)) : row(indices(0), indices(1));
    has(key) ? row(in(0), number(key)) : row(in(0), in(1));
  }

  // For an export: the call's tensors, and the row's result for others in their place.
  using Any = weft::AnyTensorOn<Device>;
  std::vector<Any> all_inputs() const;
  Any result_for(const std::vector<Any>& inputs, void (*row)(Case&));

  // Runs the row and its backward pass under a new tape, and keeps no answer.
  void repeat(void (*row)(Case&));

  Tensors answers;

 private:
  template <class U>
  Of<U> input(int number) const;
  template <class U>
  void put_result(const Of<U>& out);
  const Stored& stored(int number) const { return given_.at("in" + std::to_string(number)); }
  void load_field(const std::string& key, const Of<T>& field) const;
  void load_field(const std::string& key, const Of<std::int64_t>& field) const;
  void expect_state_size(std::size_t keys) const;
  void put_gradient(const std::string& key, const Of<T>& field);
  void put_state(const std::string& key, const Of<T>& field);
  void put_state(const std::string& key, const Of<std::int64_t>& field);

  Device device_;
  Tensors given_;
  bool strided_;
  mutable std::map<int, Any> inputs_;
  std::shared_ptr<void> model_;  // it is built once, however often the row runs
  bool is_bound_ = false;
  Any result_;
  Of<T> seed_;  // of a repeated call
  std::optional<weft::Tape> tape_{std::in_place};
  weft::Gradients gradients_;
};

extern template class Case<float>;
extern template class Case<double>;

// From a PyTorch name to a call of Weft's.
template <class T>
using Table = std::map<std::string, void (*)(Case<T>&)>;

template <class T>
Table<T>& table() {
  static Table<T> rows;
  return rows;
}

}  // namespace on_cuda or on_cpu
}  // namespace conformance

// Adds the rows of `template <class T> void function(Table<T>&)` to the runner.
#define CONFORMANCE_ROWS(function) \
  [[maybe_unused]] const bool function##_added = (function(table<float>()), function(table<double>()), true)

// A row that answers with an expression of the case `c`.
#define ANSWER(name, ...) rows[name] = [](Case<T>& c) { c.answer(__VA_ARGS__); }
