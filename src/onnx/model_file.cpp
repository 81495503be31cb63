#include "onnx/model_file.hpp"

#include <filesystem>
#include <fstream>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "onnx/schema.hpp"
#include "weft/io/slot.hpp"

namespace weft::detail::onnx {
namespace {

namespace fs = std::filesystem;
using protozero::pbf_writer;

constexpr Index largest_message = highest<std::int32_t>;
constexpr Index smallest_external = 1024;  // a runtime may need the values of a smaller tensor to infer shapes
constexpr Index external_alignment = 4096;

files::Slot slot_of(const Initializer& each) {
  return files::node_slot(&element_type(each.tensor.type), *each.tensor.node);
}

void add_entry(pbf_writer& parent, std::uint32_t field, const std::string& key, const std::string& value) {
  pbf_writer entry(parent, field);
  entry.add_string(entry_field::key, key);
  entry.add_string(entry_field::value, value);
}

// The start of a field whose bytes are put later.
std::string field_head(std::uint32_t field, Index bytes) {
  std::string head;
  protozero::add_varint_to_buffer(&head,
                                  field << 3U | static_cast<std::uint32_t>(protozero::pbf_wire_type::length_delimited));
  protozero::add_varint_to_buffer(&head, static_cast<std::uint64_t>(bytes));
  return head;
}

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

// Bytes, each followed by the elements of a tensor or by nothing. No weight is copied before it is written.
struct Pieces {
  std::vector<std::pair<std::string, const Initializer*>> all;
  Index size = 0;

  void add(std::string bytes, const Initializer* elements = nullptr) {
    size += std::ssize(bytes) + (elements != nullptr ? slot_of(*elements).bytes() : 0);
    all.emplace_back(std::move(bytes), elements);
  }

  void write(const io::Destination& to) const {
    files::deliver(to, size, [&](files::Output& output) {
      for (const auto& [bytes, elements] : all) {
        output.put(std::string_view(bytes));
        if (elements != nullptr) files::put_elements(output, slot_of(*elements));
      }
    });
  }
};

// With a `location`, the larger tensors go to `data`.
Pieces lay_out(const ModelFile& model, const std::string& location, Pieces& data) {
  Pieces graph;
  graph.add(graph_head(model));
  for (const Initializer& each : model.initializers) {
    std::string head = tensor_head(each.name, each.tensor.type, each.tensor.node->layout.extents);
    const Index bytes = slot_of(each).bytes();
    const bool is_external = !location.empty() && bytes >= smallest_external;
    if (is_external) {
      const Index offset = round_up(data.size, external_alignment);
      data.add(std::string(static_cast<std::size_t>(offset - data.size), '\0'), &each);
      pbf_writer tensor(head);
      add_entry(tensor, tensor_field::external_data, "location", location);
      add_entry(tensor, tensor_field::external_data, "offset", std::to_string(offset));
      add_entry(tensor, tensor_field::external_data, "length", std::to_string(bytes));
      tensor.add_enum(tensor_field::data_location, 1);
    } else {
      head += field_head(tensor_field::raw_data, bytes);
    }
    graph.add(field_head(graph_field::initializer, std::ssize(head) + (is_external ? 0 : bytes)) + head,
              is_external ? nullptr : &each);
  }
  const std::string head = model_head(model) + field_head(model_field::graph, graph.size);
  graph.all[0].first.insert(0, head);
  graph.size += std::ssize(head);
  return graph;
}

// NAME.data, NAME.1.data and so on.
fs::path data_path(const fs::path& model, int number) {
  return model.string() + (number > 0 ? "." + std::to_string(number) : "") + ".data";
}

// Calls `use` with each field of this number, as a message or as text.
void for_each_field(protozero::data_view bytes, std::uint32_t field, const auto& use) {
  for (protozero::pbf_reader message(bytes); message.next(field, protozero::pbf_wire_type::length_delimited);)
    use(message.get_view());
}

// The data files that the model at this path uses, of those that have the names that Weft gives them.
std::set<fs::path> data_files_of(const fs::path& model) {
  std::set<fs::path> own;
  std::error_code error;
  const auto size = static_cast<Index>(fs::file_size(model, error));
  const bool has_any = fs::exists(data_path(model, 0), error) || fs::exists(data_path(model, 1), error);
  if (!has_any || size <= 0 || size > largest_message) return own;
  std::string bytes(static_cast<std::size_t>(size), '\0');
  std::ifstream(model, std::ios::binary).read(bytes.data(), size);
  const auto meet = [&](protozero::data_view value) {
    const std::string name(value);
    if (name.starts_with(model.filename().string() + ".") && name.ends_with(".data") &&
        fs::path(name).filename() == name)
      own.insert(model.parent_path() / name);
  };
  try {
    for_each_field(bytes, model_field::graph, [&](auto graph) {
      for_each_field(graph, graph_field::initializer, [&](auto tensor) {
        for_each_field(tensor, tensor_field::external_data,
                       [&](auto entry) { for_each_field(entry, entry_field::value, meet); });
      });
    });
  } catch (const protozero::exception&) {
    own.clear();  // it is no model
  }
  return own;
}

}  // namespace

// Two files cannot be replaced in one step. So the new data gets a name that is free, and the old goes last.
void write_model(const io::Destination& to, const ModelFile& model, bool wants_external_data) {
  Pieces data;
  Pieces whole = lay_out(model, "", data);
  const bool is_external = wants_external_data || whole.size > largest_message;
  if (!to.weft_is_file) {
    if (is_external)
      fail(ErrorCode::unsupported, "external data, which a model of over 2 GB needs, can be written only to a path");
    return whole.write(to);
  }

  std::error_code error;
  const fs::path path =
      fs::is_symlink(to.weft_path, error) ? fs::weakly_canonical(to.weft_path, error) : fs::path(to.weft_path);
  const std::set<fs::path> old_data = data_files_of(path);
  fs::path new_data;
  if (is_external) {
    for (int number = 0; fs::exists(new_data = data_path(path, number), error);) ++number;
    whole = lay_out(model, new_data.filename().string(), data);
    if (whole.size > largest_message) fail(ErrorCode::unsupported, "the graph has over 2 GB without its weights");
    if (data.size > 0) data.write(new_data);
  }
  try {
    whole.write(to);
  } catch (...) {
    if (data.size > 0) fs::remove(new_data, error);
    throw;
  }
  for (const fs::path& old : old_data) {
    if (old != new_data) fs::remove(old, error);
  }
}

}  // namespace weft::detail::onnx
