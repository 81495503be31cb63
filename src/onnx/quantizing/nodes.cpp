#include "onnx/quantizing/nodes.hpp"

#include "onnx/builder.hpp"

namespace weft::detail::onnx::quantizing {
namespace {

using reading::Fields;

Names names_of(const std::vector<std::string_view>& texts) { return {texts.begin(), texts.end()}; }

// A message without the fields of text that `drops(field, text)` picks.
std::string without(const std::string& message, const auto& drops) {
  std::string kept;
  for (protozero::pbf_reader reader(message); reader.length() > 0;) {
    const char* const start = reader.data().data();
    reader.next();
    const std::uint32_t field = reader.tag();
    bool is_dropped = false;
    if (reader.wire_type() == protozero::pbf_wire_type::length_delimited) {
      const protozero::data_view text = reader.get_view();
      is_dropped = drops(field, std::string_view(text.data(), text.size()));
    } else {
      reader.skip();
    }
    if (!is_dropped) kept.append(start, reader.data().data());
  }
  return kept;
}

void add_inner_names(const Proto& proto, std::set<std::string>& names) {
  for (const Proto& inner : proto.inner) {
    const Fields fields = inner.fields();
    if (inner.kind == Proto::Kind::node) {
      for (const std::uint32_t field : {node_field::input, node_field::output}) {
        for (const std::string_view name : fields.texts(field)) names.emplace(name);
      }
    } else if (inner.kind == Proto::Kind::graph) {
      for (const std::string_view value : fields.texts(graph_field::output))
        names.emplace(Fields(value).text(value_field::name));
    }
    add_inner_names(inner, names);
  }
}

const Proto* attribute_of(const FileNode& node, std::string_view name) {
  const auto found = std::ranges::find(node.message.inner, name,
                                       [](const Proto& each) { return each.fields().text(attribute_field::name); });
  return found != node.message.inner.end() ? &*found : nullptr;
}

}  // namespace

Index FileNode::whole(std::string_view attribute, Index otherwise) const {
  const Proto* found = attribute_of(*this, attribute);
  return found != nullptr ? found->fields().number(attribute_field::i) : otherwise;
}

double FileNode::real(std::string_view attribute, double otherwise) const {
  const Proto* found = attribute_of(*this, attribute);
  const std::vector<double> values =
      found != nullptr ? found->fields().floats(attribute_field::f) : std::vector{otherwise};
  return values.empty() ? 0 : values.back();
}

std::vector<std::int64_t> FileNode::wholes(std::string_view attribute) const {
  const Proto* found = attribute_of(*this, attribute);
  return found != nullptr ? found->fields().numbers(attribute_field::ints) : std::vector<std::int64_t>();
}

FileGraph::FileGraph(Bytes bytes) : file_(reading::read_model(bytes)) {
  Proto& graph = *file_.all(model_field::graph).back();
  for (const std::uint32_t field : {graph_field::input, graph_field::output}) {
    for (const std::string_view value : graph.fields().texts(field)) {
      const std::string name(Fields(value).text(value_field::name));
      names_.insert(name);
      if (field == graph_field::output) outputs_.insert(name);
    }
  }
  for (const Proto* tensor : graph.all(graph_field::initializer))
    constants_[*names_.emplace(tensor->fields().text(tensor_field::name)).first] = tensor->elements;
  for (const Proto* message : graph.all(graph_field::node)) {
    const Fields fields = message->fields();
    const bool is_standard = fields.text(node_field::domain).empty() || fields.text(node_field::domain) == "ai.onnx";
    FileNode& node = nodes.emplace_back(FileNode{
        is_standard ? std::string(fields.text(node_field::op_type)) : "", std::string(fields.text(node_field::name)),
        names_of(fields.texts(node_field::input)), names_of(fields.texts(node_field::output)), *message});
    if (node.outputs.empty()) node.outputs.emplace_back();
    names_.insert(node.outputs.begin(), node.outputs.end());
    names_.insert(node.name);
    if (node.name.empty()) node.name = node.outputs[0];
    add_inner_names(*message, hidden_reads_);

    const Proto* value = node.type == "Constant" ? attribute_of(node, "value") : nullptr;
    if (value != nullptr && !value->inner.empty()) constants_[node.outputs[0]] = value->inner[0].elements;
    const Array source = constant(node.input(0));
    if (source && node.type == "Identity") constants_[node.outputs[0]] = source;
    if (source && node.type == "Transpose" && source.rank() == 2 &&
        node.wholes("perm") != std::vector<std::int64_t>{0, 1})
      constants_[node.outputs[0]] = transpose(source, 0, 1);
  }
  names_.insert(hidden_reads_.begin(), hidden_reads_.end());
  std::erase_if(graph.inner, [](const Proto& each) { return each.field == graph_field::node; });
  count_readers();
}

Index FileGraph::opset() const {
  for (const std::string_view each : file_.fields().texts(model_field::opset_import)) {
    const std::string_view domain = Fields(each).text(opset_field::domain);
    if (domain.empty() || domain == "ai.onnx") return Fields(each).number(opset_field::version);
  }
  return 0;
}

Array FileGraph::constant(const std::string& name) const {
  const auto found = constants_.find(name);
  return found != constants_.end() && found->second.type == DType::float32 ? found->second : Array();
}

FileNode* FileGraph::sole_reader(const std::string& name) const {
  const auto found = readers_.find(name);
  return found != readers_.end() && found->second.size() == 1 && !is_output(name) && !hidden_reads_.contains(name)
             ? found->second[0]
             : nullptr;
}

void FileGraph::count_readers() {
  readers_.clear();
  for (FileNode& node : nodes) {
    for (const std::string& input : node.inputs) readers_[input].push_back(&node);
  }
}

std::string FileGraph::new_name(const std::string& stem) {
  std::string name = stem;
  for (Index count = 1; !names_.insert(name).second; ++count) name = stem + "_" + std::to_string(count);
  return name;
}

std::string FileGraph::add_constant(const std::string& stem, const Array& values) {
  std::string name = new_name(stem);
  Proto tensor{Proto::Kind::tensor, graph_field::initializer};
  protozero::pbf_writer(tensor.own).add_string(tensor_field::name, name);
  tensor.elements = constants_[name] = values;
  file_.all(model_field::graph).back()->inner.push_back(std::move(tensor));
  return name;
}

FileNode FileGraph::new_node(const std::string& type, Names inputs, const std::string& output, Index axis) {
  FileNode node{type, new_name(output + "_" + type), std::move(inputs), {output}};
  protozero::pbf_writer writer(node.message.own);
  writer.add_string(node_field::name, node.name);
  writer.add_string(node_field::op_type, type);
  if (axis >= 0) writer.add_message(node_field::attribute, Attribute("axis", axis).bytes);
  return node;
}

void FileGraph::write(const io::Destination& to) const {
  Proto file = file_;
  Proto& graph = *file.all(model_field::graph).back();
  std::set<std::string> read = hidden_reads_;
  read.insert(outputs_.begin(), outputs_.end());
  std::vector<Proto> kept;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (constants_.contains(node->outputs[0]) && !read.contains(node->outputs[0])) continue;
    read.insert(node->inputs.begin(), node->inputs.end());
    Proto& message = kept.emplace_back(node->message);
    message.own = without(message.own, [](std::uint32_t field, std::string_view) {
      return field == node_field::input || field == node_field::output;
    });
    protozero::pbf_writer writer(message.own);
    for (const std::string& input : node->inputs) writer.add_string(node_field::input, input);
    for (const std::string& output : node->outputs) writer.add_string(node_field::output, output);
  }
  const auto is_gone = [&](std::string_view name) {
    return constants_.contains(std::string(name)) && !read.contains(std::string(name));
  };
  std::erase_if(graph.inner, [&](const Proto& each) {
    return each.field == graph_field::initializer && is_gone(each.fields().text(tensor_field::name));
  });
  graph.own = without(graph.own, [&](std::uint32_t field, std::string_view value) {
    return field == graph_field::input && is_gone(Fields(value).text(value_field::name));
  });
  graph.inner.insert(graph.inner.begin(), kept.rbegin(), kept.rend());
  write_tree(to, file, {{}, {}, DType::float32, false});
}

}  // namespace weft::detail::onnx::quantizing
