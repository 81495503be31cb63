// Loads a model, checks the inputs of a call, and runs it plain or from a plan.
#include "onnx/reading/runner.hpp"

#include "weft/capture/unchanging.hpp"

namespace weft::detail::onnx {
namespace {

using namespace reading;
using tracing::Untyped;

constexpr std::size_t most_remembered_sizes = 1024;

// A capture only holds these, so the kind of device in their type does not matter.
using Tensors = std::vector<AnyTensor>;

std::string listed(const std::vector<io::OnnxPort>& ports) {
  std::string text;
  for (const io::OnnxPort& port : ports) append(text, {text.empty() ? "" : "; ", to_string(port)});
  return text.empty() ? "nothing" : text;
}

Arrays matched(const Program& program, const std::vector<Named>& given) {
  const std::vector<io::OnnxPort>& ports = program.facts.inputs;
  const auto refuse = [&](ErrorCode code, const auto&... cause) {
    refuse_with(code, cause..., ". The model takes ", listed(ports));
  };
  Arrays inputs(ports.size());
  for (std::size_t i = 0; i < given.size(); ++i) {
    const auto& [name, tensor] = given[i];
    const auto at = name.empty()
                        ? i
                        : static_cast<std::size_t>(std::ranges::find(ports, name, &io::OnnxPort::name) - ports.begin());
    if (at >= ports.size() && name.empty()) refuse(ErrorCode::invalid_argument, "there are ", given.size(), " inputs");
    if (at >= ports.size()) refuse(ErrorCode::invalid_argument, "there is no input ", in_quotes(name));
    const io::OnnxPort& port = ports[at];
    if (inputs[at] || !tensor.node)
      refuse(ErrorCode::invalid_argument, "the input ", in_quotes(port.name),
             inputs[at] ? " is given twice" : " holds nothing");
    const Extents& extents = tensor.node->layout.extents;
    const bool has_type = program.input_types[at] == tensor.type || program.input_types[at] == DType::none;
    if (!has_type || (port.has_shape && same_shape_rule(port.shape, extents).problem != nullptr)) {
      refuse(has_type ? ErrorCode::shape_mismatch : ErrorCode::invalid_argument, "the input ", in_quotes(port.name),
             " is ", element_type(tensor.type).name, " ", extents);
    }
    inputs[at] = {tensor.node, tensor.type};
  }
  for (std::size_t at = 0; at < ports.size(); ++at) {
    if (!inputs[at]) refuse(ErrorCode::invalid_argument, "the input ", in_quotes(ports[at].name), " is missing");
  }
  return inputs;
}

// A file that Weft exported says up to which extents it was checked.
void check_ranges(const Program& program, const Arrays& inputs) {
  for (const auto& [key, range] : program.facts.metadata) {
    if (!key.starts_with("weft.range.")) continue;
    long long least = 0;
    long long most = highest<Index>;
    std::sscanf(range.c_str(), "%18lld..%18lld", &least, &most);
    for (std::size_t at = 0; at < inputs.size(); ++at) {
      const io::OnnxPort& port = program.facts.inputs[at];
      for (int axis = 0; axis < port.shape.size(); ++axis) {
        if (port.axes[axis] != key.substr(key.find('.', 5) + 1)) continue;
        const Index extent = inputs[at].size(axis);
        require(extent >= least && extent <= most, "axis ", axis, " of ", in_quotes(port.name), " is ", extent,
                ", and the file holds only for ", range);
      }
    }
  }
}

// No output may share its elements with the model.
Arrays run_plain(const Runner& runner, const State& state, const Arrays& inputs, bool& has_read_values) {
  const dynamic::AtHome at_home(runner.home);
  Run run(*runner.program, state);
  Arrays outputs;
  for (const Value& value : run.run(runner.program->main, {inputs.begin(), inputs.end()})) {
    if (!value.array) refuse_with(ErrorCode::unsupported, "an output is a sequence, and Weft gives only tensors");
    const Node& owner = *value.array.node->owner;
    bool is_shared = value.array.is_known || owner.trainable || owner.frozen;
    for (std::size_t i = 0; i < runner.program->facts.buffers.size(); ++i)
      is_shared = is_shared || state.buffer(i).get() == &owner;
    const Array own =
        is_shared ? dynamic::copy(dynamic::at_home(cast(value.array, dynamic::widened(value.type)))) : value.array;
    outputs.push_back(cast(own, value.type));
  }
  has_read_values = run.has_read_values;
  return outputs;
}

Tensors tensors_of(const Arrays& arrays) {
  Tensors tensors;
  for (const Array& x : arrays) tensors.push_back(any_from<Cpu>(x.node, x.type));
  return tensors;
}

Arrays arrays_of(const Tensors& tensors) {
  Arrays arrays;
  for (const AnyTensor& each : tensors) arrays.push_back({handle_of(each), dtype_in(each)});
  return arrays;
}

}  // namespace

inline namespace WEFT_CONFIG {

struct Replayer {
  struct Function {
    const Replayer* self;

    Tensors operator()(const Tensors& inputs) const {
      bool has_read_values = false;
      return tensors_of(run_plain(*self->runner, *self->state, arrays_of(inputs), has_read_values));
    }
  };

  const Runner* runner = nullptr;
  const State* state = nullptr;
  CapturedUnchanging<Function> plans{Function{this}};
};

Runner::Runner(std::shared_ptr<const Program> its_program, const dynamic::Home& its_home)
    : program(std::move(its_program)), home(its_home), host(home.host) {}

Runner::~Runner() = default;

const Facts& facts_of(const Runner& runner) { return runner.program->facts; }
Runner* copy_runner(const Runner& runner, const dynamic::Home& home) { return new Runner(runner.program, home); }
void destroy_runner(Runner* runner) { delete runner; }

std::vector<std::pair<std::string, std::string>> inner_values(const Runner& runner) {
  std::vector<std::pair<std::string, std::string>> values;
  for (const Step& step : runner.program->main.steps) {
    for (const Index slot : step.outputs) {
      if (slot >= 0 && !runner.program->slots[slot].name.empty())
        values.emplace_back(runner.program->slots[slot].name, step.type.substr(step.type.starts_with(' ') ? 1 : 0));
    }
  }
  return values;
}

// A size runs plain the first time. That shows whether the host reads values, and a size that never returns costs no
// plan.
std::vector<Untyped> run(Runner& runner, const State& state, const std::vector<Named>& given) {
  const Arrays inputs = matched(*runner.program, given);
  check_ranges(*runner.program, inputs);
  const bool is_watched = state.training || is_recording() || is_capturing() || current_holder() != nullptr ||
                          runner.home.device->host.is_arena();
  Wholes size;
  std::unique_ptr<Replayer> replayer;
  if (!is_watched) {
    for (const Array& input : inputs) {
      size.insert(size.end(), {static_cast<Index>(input.type), input.rank()});
      size.insert(size.end(), input.node->layout.extents.begin(), input.node->layout.extents.end());
    }
    const std::lock_guard lock(runner.mutex);
    if (const auto seen = runner.may_replay.find(size); seen != runner.may_replay.end() && seen->second) {
      if (runner.idle.empty()) runner.idle.push_back(std::make_unique<Replayer>());
      replayer = std::move(runner.idle.back());
      runner.idle.pop_back();
    }
  }

  Arrays outputs;
  bool may_replay = true;
  if (replayer) {
    replayer->runner = &runner;
    replayer->state = &state;
    // What cannot be recorded runs plain from now on. A fault of the inputs' shows again there, with its node.
    may_replay = files::guarded({}, [&] { outputs = arrays_of(replayer->plans(tensors_of(inputs))); }).ok();
  }
  if (outputs.empty()) {
    bool has_read_values = false;
    outputs = run_plain(runner, state, inputs, has_read_values);
    may_replay = may_replay && !has_read_values;
  }
  if (!is_watched) {
    const std::lock_guard lock(runner.mutex);
    if (replayer) runner.idle.push_back(std::move(replayer));
    if (runner.may_replay.size() > most_remembered_sizes) runner.may_replay.clear();
    bool& known = runner.may_replay.try_emplace(size, true).first->second;
    known = known && may_replay;
  }
  std::vector<Untyped> results;
  for (Array& output : outputs) results.push_back({std::move(output.node), output.type});
  return results;
}

std::size_t find_output(const std::vector<std::string>& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<std::size_t>(found - names.begin());
  std::string all;
  for (const std::string& each : names) append(all, {all.empty() ? "" : ", ", in_quotes(each)});
  refuse_with(ErrorCode::out_of_range, "there is no output ", in_quotes(name), ". The model gives ", all);
}

std::size_t find_output(const std::vector<std::string>& names, Index number) {
  if (number < 0 || number >= std::ssize(names))
    refuse_with(ErrorCode::out_of_range, "there is no output ", number, " among ", names.size());
  return static_cast<std::size_t>(number);
}

Loaded load(const io::Source& from, const io::OnnxLoadOptions& options, DeviceState* cpu, bool in_double) {
  const dynamic::Home home = dynamic::Home::of<Cpu>(cpu);
  const dynamic::AtHome at_home(home);
  const auto program = std::make_shared<Program>();
  Loaded loaded;
  try {
    program->file = read_model(from);
    if (program->file.all(model_field::graph).empty())
      refuse_with(ErrorCode::bad_format, "it is no ONNX model, or it is cut short: it has no graph");
    separate_shared_weights(*program->file.all(model_field::graph).back());
    compile(*program, options.outputs);
  } catch (const protozero::exception& error) {
    refuse_with(ErrorCode::bad_format, "it is no ONNX model, or it is damaged or cut short (", error.what(), ")");
  }
  drop_unused_steps(*program);
  expand_quantized_operators(*program);
  lower_to_integers(*program);
  take_weights(*program, loaded, in_double ? DType::float64 : DType::float32);
  fuse(*program);
  find_layer_weights(*program, loaded);
  mark_last_uses(*program);
  loaded.runner = OwnedRunner(new Runner(program, home));
  return loaded;
}

}  // namespace WEFT_CONFIG
}  // namespace weft::detail::onnx
