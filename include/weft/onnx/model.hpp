// A model that came from an ONNX file.
#pragma once

#include <string>
#include <vector>

#include "weft/io/places.hpp"
#include "weft/nn/module.hpp"
#include "weft/onnx/subject.hpp"

namespace weft::io { inline namespace WEFT_CONFIG {

/// An input or an output of a model, as its file describes it.
struct OnnxPort {
  std::string name;
  std::string dtype{};              ///< as `AnyTensor::dtype`, or empty where the file does not say
  bool has_shape = false;           ///< false where the file does not even give the rank
  Extents shape{};                  ///< with dyn for a free axis
  std::vector<std::string> axes{};  ///< for each axis its name, which may be empty
};

/// "image: float32 [batch, 3, 224, 224]".
std::string to_string(const OnnxPort& port);

template <class T, class D>
class OnnxModel;

}}  // namespace weft::io::WEFT_CONFIG

namespace weft::detail::onnx { inline namespace WEFT_CONFIG {

// The compiled part of a loaded model: its program, which copies of the model share, and its own plans.
struct Runner;

// How all the steps that read a parameter use it: as a matrix with a row or a column for each output, or as filters.
enum class Use { other, rows, columns, filters };

struct Description {
  static constexpr const char* weft_name = "OnnxModel";

  static void weft_offer(const auto& self, auto& plan) {
    const std::vector<Use>& uses = facts_of(*self.weft_runner).uses;
    for (std::size_t i = 0; i < uses.size(); ++i) {
      if (uses[i] == Use::filters) plan.add_filters(self.weft_parameters[i]);
      if (uses[i] == Use::rows || uses[i] == Use::columns)
        plan.add_matrix(self.weft_parameters[i], uses[i] == Use::columns);
    }
  }
};

// What a model's file says of it.
struct Facts {
  std::vector<io::OnnxPort> inputs, outputs;
  std::vector<std::string> parameters, buffers;
  std::vector<Use> uses;  // of each parameter
  std::vector<std::pair<std::string, std::string>> metadata;
};

// What a model holds. Each callback gives the tensor of a number.
struct State {
  files::Callback<const Handle&(std::size_t)> parameter, buffer;
  DType parameter_type;
  bool training;
};

struct Named {
  std::string_view name;  // empty for an input that is given by its place
  tracing::Untyped tensor;
};

const Facts& facts_of(const Runner& runner);
std::vector<std::pair<std::string, std::string>> inner_values(const Runner& runner);  // a name and an operator
Runner* copy_runner(const Runner& runner, const dynamic::Home& home);
void destroy_runner(Runner* runner);
std::vector<tracing::Untyped> run(Runner& runner, const State& state, const std::vector<Named>& inputs);
Status write_back(const io::Destination& to, const Runner& runner, const State& state);

// The place of an output. It is an error if there is none.
std::size_t find_output(const std::vector<std::string>& names, std::string_view name);
std::size_t find_output(const std::vector<std::string>& names, Index number);

class OwnedRunner {
 public:
  OwnedRunner() = default;
  explicit OwnedRunner(Runner* runner) : runner_(runner) {}
  OwnedRunner(OwnedRunner&& other) noexcept : runner_(std::exchange(other.runner_, nullptr)) {}
  ~OwnedRunner() { destroy_runner(runner_); }

  OwnedRunner& operator=(OwnedRunner other) noexcept {
    std::swap(runner_, other.runner_);
    return *this;
  }

  Runner& operator*() const {
    if (runner_ == nullptr) fail(ErrorCode::invalid_argument, "the ONNX model is unset, or has been moved from");
    return *runner_;
  }

 private:
  Runner* runner_ = nullptr;
};

}}  // namespace weft::detail::onnx::WEFT_CONFIG

namespace weft::io { inline namespace WEFT_CONFIG {

/// The results of a loaded model, in the order of its `outputs()`.
template <class D = Cpu>
class OnnxOutputs {
 public:
  /// By place or by name. A wrong one is an error that lists the names.
  AnyTensorOn<D> operator[](Index number) const {
    return state_.tensors[detail::onnx::find_output(state_.names, number)];
  }
  AnyTensorOn<D> operator[](std::string_view name) const {
    return state_.tensors[detail::onnx::find_output(state_.names, name)];
  }

  std::size_t size() const { return state_.tensors.size(); }
  auto begin() const { return state_.tensors.begin(); }
  auto end() const { return state_.tensors.end(); }

 private:
  friend struct detail::Access;

  struct State {
    std::vector<AnyTensorOn<D>> tensors;
    std::vector<std::string> names;
  } state_;
};

/// What `load_onnx` gives: a built model, whose parameters are of type T and have the file's names.
template <class T = float, class D = Cpu>
class OnnxModel : public detail::twin::Module<detail::onnx::Description, OnnxModel<T, D>, T, D> {
 public:
  /// An input with its name.
  struct Input {
    std::string_view name;
    AnyTensorOn<D> tensor;
  };

  /// Runs the model on a tensor or an `AnyTensor` for each of `inputs()`. In eval mode, many threads may call at once.
  template <class... Tensors>
    requires(std::is_convertible_v<const Tensors&, AnyTensorOn<D>> && ...)
  OnnxOutputs<D> operator()(const Tensors&... tensors) const {
    return (*this)(std::vector<Input>{Input{{}, tensors}...});
  }

  /// The same by name, in any order: `model({{"input_ids", ids}, {"attention_mask", mask}})`.
  OnnxOutputs<D> operator()(std::initializer_list<Input> named) const { return (*this)(std::vector<Input>(named)); }

  OnnxOutputs<D> operator()(const std::vector<Input>& named) const {
    detail::ModuleScope scope;
    scope.enter(&this->weft_training, detail::onnx::Description::weft_name);
    std::vector<detail::onnx::Named> given;
    for (const auto& [name, tensor] : named)
      given.push_back({name, {detail::handle_of(tensor), detail::dtype_in(tensor)}});
    OnnxOutputs<D> results;
    auto& [tensors, names] = detail::Access::state(results);
    for (auto& [node, type] : weft_with_state([&](const auto& state) { return run(*weft_runner, state, given); })) {
      tensors.push_back(detail::any_from<D>(std::move(node), type));
    }
    for (const OnnxPort& output : outputs()) names.push_back(output.name);
    return results;
  }

  const std::vector<OnnxPort>& inputs() const { return facts_of(*weft_runner).inputs; }
  const std::vector<OnnxPort>& outputs() const { return facts_of(*weft_runner).outputs; }

  /// The file's pairs of a key and a value.
  const std::vector<std::pair<std::string, std::string>>& metadata() const { return facts_of(*weft_runner).metadata; }

  D device() const { return detail::Access::make<D>(weft_device); }

  auto weft_with_state(const auto& use) const {
    const auto parameter = [&](std::size_t at) -> const detail::Handle& {
      return detail::handle_of(weft_parameters[at]);
    };
    const auto buffer = [&](std::size_t at) -> const detail::Handle& { return detail::handle_of(weft_buffers[at]); };
    return use(detail::onnx::State{parameter, buffer, detail::dtype_of<T>, this->training()});
  }

  detail::DeviceRef weft_device;
  std::vector<detail::Any<T, D>> weft_parameters;
  std::vector<detail::Any<float, D>> weft_buffers;
  detail::onnx::OwnedRunner weft_runner;
};

}}  // namespace weft::io::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

template <>
struct Field<onnx::Description> {
  static constexpr bool is_plain = false;

  template <class T, class D>
  using Built = io::OnnxModel<T, D>;

  template <class T, class D>
  static Built<T, D> make(const auto& source, auto& maker) {
    Built<T, D> model;
    model.weft_device = maker.device != nullptr ? DeviceRef(maker.device) : source.weft_device;
    model.weft_runner =
        onnx::OwnedRunner(copy_runner(*source.weft_runner, dynamic::Home::of<D>(model.weft_device.get())));
    for (const auto& x : source.weft_parameters)
      model.weft_parameters.push_back(Field<nn::Param<>>::make<T, D>(x, maker));
    for (const auto& x : source.weft_buffers)
      model.weft_buffers.push_back(Field<nn::Buffer<>>::make<float, D>(x, maker));
    maker.finish(source, model);
    return model;
  }

  static void visit(auto& visitor, const Path* path, auto& first, auto&... others) {
    const onnx::Facts& facts = facts_of(*first.weft_runner);
    if (((facts_of(*others.weft_runner).parameters != facts.parameters ||
          facts_of(*others.weft_runner).buffers != facts.buffers) ||
         ...)) {
      return static_cast<void>(fail_on_structure(visitor.op, path));
    }
    for (std::size_t i = 0; i < facts.parameters.size(); ++i) {
      const Path child{path, facts.parameters[i].c_str(), 0};
      visitor.template tensor<Role::parameter>(&child, first.weft_parameters[i], others.weft_parameters[i]...);
    }
    for (std::size_t i = 0; i < facts.buffers.size(); ++i) {
      const Path child{path, facts.buffers[i].c_str(), 0};
      visitor.template tensor<Role::buffer>(&child, first.weft_buffers[i], others.weft_buffers[i]...);
    }
    visitor.module(path, first, others...);
  }
};

}}  // namespace weft::detail::WEFT_CONFIG
