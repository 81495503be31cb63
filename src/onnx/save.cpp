// From a function to a model: names, inputs and outputs.
#include <algorithm>

#include "graph/axes.hpp"
#include "onnx/model_file.hpp"
#include "onnx/schema.hpp"
#include "onnx/site.hpp"
#include "weft/io/json.hpp"

namespace weft::detail::onnx {
namespace {

using tracing::FreeAxis;
using tracing::Graph;

std::vector<std::string> port_names(std::vector<std::string> given, std::size_t count, const std::string& kind) {
  if (!given.empty() && given.size() != count) {
    fail(ErrorCode::invalid_argument, kind, "_names has ", given.size(), " names, and there are ", count, " ", kind,
         "s");
  }
  while (given.size() < count) given.push_back(kind + "_" + std::to_string(given.size()));
  return given;
}

// Keeps the nodes that the outputs need. Gives the names that those nodes and the outputs use.
std::set<std::string> drop_unused(ModelFile& model) {
  std::set<std::string> used;
  for (const Port& output : model.outputs) used.insert(output.name);
  std::vector<OnnxNode> kept;
  for (auto each = model.nodes.rbegin(); each != model.nodes.rend(); ++each) {
    if (std::ranges::none_of(each->outputs, [&](const std::string& name) { return used.contains(name); })) continue;
    used.insert(each->inputs.begin(), each->inputs.end());
    kept.push_back(std::move(*each));
  }
  model.nodes.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
  return used;
}

// The last nodes are an Identity for each output. Where a node made its input, that node gives the output itself.
void name_outputs(ModelFile& model) {
  const auto identities = model.nodes.end() - std::ssize(model.outputs);
  std::map<std::string, std::string> wanted;
  std::map<std::string, std::string> renamed;
  for (auto each = identities; each != model.nodes.end(); ++each) wanted.emplace(each->inputs[0], each->outputs[0]);
  for (auto each = model.nodes.begin(); each != model.nodes.end(); ++each) {
    for (std::string& input : each->inputs) {
      if (renamed.contains(input)) input = renamed[input];
    }
    for (std::string& output : each->outputs) {
      if (each < identities && wanted.contains(output)) output = renamed[output] = wanted[output];
    }
  }
  std::erase_if(model.nodes, [](const OnnxNode& each) { return each.inputs == each.outputs; });
}

class ModelMaker {
 public:
  ModelMaker(const io::OnnxOptions& options, const tracing::Subject& subject, const std::vector<FreeAxis>& axes,
             const Graph& graph, tracing::Claims& claims)
      : subject_(subject), axes_(axes), graph_(graph), claims_(claims), builder_(options.opset) {
    model_.opset = options.opset;
    builder_.values.resize(graph.values.size());
  }

  ModelFile make(const std::vector<std::string>& input_names, const std::vector<std::string>& output_names) {
    for (const auto* names : {&input_names, &output_names}) {
      for (const std::string& name : *names) claim(name);
    }
    for (std::size_t input = 0; input < input_names.size(); ++input) add_input(input, input_names[input]);
    add_constants();
    lower(builder_, graph_, claims_, subject_.names);
    for (std::size_t output = 0; output < output_names.size(); ++output)
      add_output(graph_.outputs[output], output_names[output]);
    model_.nodes = std::move(builder_.nodes);
    name_outputs(model_);
    const std::set<std::string> used = drop_unused(model_);
    std::erase_if(model_.initializers, [&](const Initializer& each) { return !used.contains(each.name); });
    return std::move(model_);
  }

 private:
  void claim(const std::string& name) {
    if (name.empty()) fail(ErrorCode::invalid_argument, "the name of an input or an output is empty");
    if (!builder_.claim(name))
      fail(ErrorCode::invalid_argument, files::in_quotes(name), " names two of the inputs, outputs and weights");
  }

  // The free axis of an input's axis, or null.
  const FreeAxis* axis_at(Index input, int axis) const {
    const std::pair member(static_cast<std::size_t>(input), axis);
    const auto found = std::ranges::find_if(
        axes_, [&](const FreeAxis& each) { return std::ranges::count(each.members, member) != 0; });
    return found != axes_.end() ? &*found : nullptr;
  }

  void add_input(std::size_t input, const std::string& name) {
    const tracing::Value& value = graph_.values[input];
    builder_.values[input] = {&builder_, name, value.type};
    Port& port = model_.inputs.emplace_back(Port{name, value.type});
    for (int axis = 0; axis < value.extents.size(); ++axis) {
      const FreeAxis* free = axis_at(static_cast<Index>(input), axis);
      port.axes.emplace_back(free != nullptr ? dyn : value.extents[axis], free != nullptr ? free->name : "");
    }
  }

  // A tied weight goes by its first key.
  void add_constants() {
    std::map<const Node*, std::string> keys;
    for (const auto& [tensor, key] : subject_.names.tensors) keys.emplace(tensor.get(), key);
    for (const bool is_named : {true, false}) {
      for (std::size_t at = 0; at < graph_.values.size(); ++at) {
        const tracing::Value& value = graph_.values[at];
        const auto key = keys.find(value.constant.get());
        if (!value.constant || is_named != (key != keys.end() && !key->second.empty())) continue;
        if (is_named) claim(key->second);
        builder_.values[at] = {&builder_, is_named ? key->second : builder_.new_name("constant"), value.type};
        model_.initializers.push_back({builder_.values[at].name, {value.constant, value.type}});
      }
    }
  }

  void add_output(Index number, const std::string& name) {
    const tracing::Value& value = graph_.value(number);
    builder_.nodes.push_back({"Identity", {builder_.values[static_cast<std::size_t>(number)].name}, {name}, {}});
    Port& port = model_.outputs.emplace_back(Port{name, value.type});
    for (int axis = 0; axis < value.extents.size(); ++axis) {
      const Size size = claims_.extent(number, axis);
      const FreeAxis* free = size.kind() == Size::Kind::extent ? axis_at(size.value(), size.axis()) : nullptr;
      port.axes.emplace_back(static_cast<Index>(size.constant().value_or(dyn)),
                             free != nullptr ? free->name : name + "_axis_" + std::to_string(axis));
    }
  }

  const tracing::Subject& subject_;
  const std::vector<FreeAxis>& axes_;
  const Graph& graph_;
  tracing::Claims& claims_;
  Builder builder_;
  ModelFile model_;
};

void add_metadata(ModelFile& model, const io::OnnxOptions& options, const std::vector<FreeAxis>& axes) {
  model.metadata = options.metadata;
  for (const FreeAxis& axis : axes) {
    if (axis.members.empty() || (!axis.is_read && axis.max == dyn && axis.min <= 1)) continue;
    const std::string most = axis.is_read      ? std::to_string(axis.most_taken)
                             : axis.max != dyn ? std::to_string(axis.max)
                                               : "";
    model.metadata.emplace_back("weft.range." + axis.name,
                                std::to_string(axis.is_read ? axis.least_taken : axis.min) + ".." + most);
  }
  std::set<std::string> keys;
  for (const auto& entry : model.metadata) {
    if (!keys.insert(entry.first).second)
      fail(ErrorCode::invalid_argument, "the metadata has the key ", files::in_quotes(entry.first), " twice");
  }
}

}  // namespace

inline namespace WEFT_CONFIG {

Status save(const io::Destination& to, const io::OnnxOptions& options, const tracing::Subject& subject) {
  return files::guarded(to.weft_path, [&] {
    if (options.opset < first_opset || options.opset > last_opset) {
      fail(ErrorCode::invalid_argument, "the opset is ", options.opset, ", and must be from ", first_opset, " to ",
           last_opset);
    }
    if (!check_not_capturing("save_onnx") || !files::check_extension(to.weft_path, files::onnx_format)) return;
    const std::vector<std::string> input_names = port_names(options.input_names, subject.examples.size(), "input");
    tracing::FreeAxes axes(subject, options.axes, input_names);
    ModelFile model;
    axes.settle([&](const std::vector<Graph>& traces, tracing::Claims& claims) {
      const Graph& graph = traces[0];
      if (graph.outputs.empty()) fail(ErrorCode::invalid_argument, "the function gives no tensor");
      model = ModelMaker(options, subject, axes.all(), graph, claims)
                  .make(input_names, port_names(options.output_names, graph.outputs.size(), "output"));
    });
    add_metadata(model, options, axes.all());
    write_model(to, model, options.external_data);
  });
}

}  // namespace WEFT_CONFIG
}  // namespace weft::detail::onnx
