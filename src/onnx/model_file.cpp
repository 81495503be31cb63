#include "onnx/model_file.hpp"

#include "onnx/pieces.hpp"
#include "onnx/schema.hpp"

namespace weft::detail::onnx {
namespace {

using protozero::pbf_writer;

void add_port(pbf_writer& graph, std::uint32_t field, const Port& port) {
  std::string shape;  // apart, since protozero leaves an empty message out, and that would mean an unknown rank
  pbf_writer axes(shape);
  for (const auto& [extent, name] : port.axes) {
    pbf_writer axis(axes, value_field::dim);
    extent != dyn ? axis.add_int64(value_field::dim_value, extent) : axis.add_string(value_field::dim_param, name);
  }
  pbf_writer value(graph, field);
  value.add_string(value_field::name, port.name);
  pbf_writer type(value, value_field::type);
  pbf_writer tensor(type, value_field::tensor_type);
  tensor.add_int32(value_field::elem_type, code_of(port.type));
  tensor.add_message(value_field::shape, shape);
}

// All but the initializers.
std::string graph_head(const ModelFile& model) {
  std::string bytes;
  pbf_writer graph(bytes);
  graph.add_string(graph_field::name, "weft");
  for (const OnnxNode& each : model.nodes) {
    pbf_writer message(graph, graph_field::node);
    for (const std::string& input : each.inputs) message.add_string(node_field::input, input);
    for (const std::string& output : each.outputs) message.add_string(node_field::output, output);
    message.add_string(node_field::name, each.outputs[0]);
    message.add_string(node_field::op_type, each.type);
    for (const Attribute& attribute : each.attributes) message.add_message(node_field::attribute, attribute.bytes);
  }
  for (const Port& port : model.inputs) add_port(graph, graph_field::input, port);
  for (const Port& port : model.outputs) add_port(graph, graph_field::output, port);
  return bytes;
}

// All but the graph.
std::string model_head(const ModelFile& model) {
  std::string bytes;
  pbf_writer message(bytes);
  message.add_int64(model_field::ir_version, ir_version_of(model.opset));
  message.add_string(model_field::producer_name, "Weft");
  std::string version;
  append(version, {WEFT_VERSION_MAJOR, ".", WEFT_VERSION_MINOR, ".", WEFT_VERSION_PATCH});
  message.add_string(model_field::producer_version, version);
  {
    pbf_writer opset(message, model_field::opset_import);
    opset.add_string(opset_field::domain, "");
    opset.add_int64(opset_field::version, model.opset);
  }
  for (const auto& [key, value] : model.metadata) add_entry(message, model_field::metadata_props, key, value);
  return bytes;
}

}  // namespace

void write_model(const io::Destination& to, const ModelFile& model, bool wants_external_data) {
  write_files(to, wants_external_data, [&](DataFile& data) {
    Pieces graph;
    graph.add(graph_head(model));
    for (const Initializer& each : model.initializers)
      graph.add_field(graph_field::initializer, data.tensor(each.name, each.tensor));
    Pieces whole;
    whole.add(model_head(model));
    whole.add_field(model_field::graph, graph);
    return whole;
  });
}

}  // namespace weft::detail::onnx
