#include "onnx/pieces.hpp"

#include <fstream>
#include <protozero/pbf_reader.hpp>
#include <set>

#include "onnx/schema.hpp"
#include "paths.hpp"
#include "weft/io/slot.hpp"

namespace weft::detail::onnx {
namespace {

constexpr Index largest_message = highest<std::int32_t>;
constexpr Index smallest_external = 1024;  // a runtime may need the values of a smaller tensor to infer shapes
constexpr Index external_alignment = 4096;

files::Slot slot_of(const tracing::Untyped& tensor) {
  return files::node_slot(&element_type(tensor.type), *tensor.node);
}

// The start of a field whose bytes are put later.
std::string field_head(std::uint32_t field, Index bytes) {
  std::string head;
  protozero::add_varint_to_buffer(&head,
                                  field << 3U | static_cast<std::uint32_t>(protozero::pbf_wire_type::length_delimited));
  protozero::add_varint_to_buffer(&head, static_cast<std::uint64_t>(bytes));
  return head;
}

// NAME.data, NAME.1.data and so on.
fs::path data_path(const fs::path& model, int number) {
  return as_path(as_text(model) + (number > 0 ? "." + std::to_string(number) : "") + ".data");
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
    if (name.starts_with(as_text(model.filename()) + ".") && name.ends_with(".data") &&
        as_text(as_path(name).filename()) == name)
      own.insert(model.parent_path() / as_path(name));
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

void Pieces::add(std::string_view bytes, const tracing::Untyped& elements) {
  size += std::ssize(bytes) + (elements.node ? slot_of(elements).bytes() : 0);
  if (all.empty() || all.back().second.node) all.emplace_back();
  all.back().first += bytes;
  all.back().second = elements;
}

void Pieces::add_field(std::uint32_t field, const Pieces& message) {
  add(field_head(field, message.size));
  for (const auto& [bytes, elements] : message.all) add(bytes, elements);
}

void Pieces::write(const io::Destination& to) const {
  files::deliver(to, size, [&](files::Output& output) {
    for (const auto& [bytes, elements] : all) {
      output.put(std::string_view(bytes));
      if (elements.node) files::put_elements(output, slot_of(elements));
    }
  });
}

std::string tensor_head(const std::string& name, DType type, const Extents& extents) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const Index extent : extents) writer.add_int64(tensor_field::dims, extent);
  writer.add_int32(tensor_field::data_type, code_of(type));
  if (!name.empty()) writer.add_string(tensor_field::name, name);
  return bytes;
}

Pieces DataFile::tensor(const std::string& name, const tracing::Untyped& elements) {
  std::string head = tensor_head(name, elements.type, elements.node->layout.extents);
  const Index bytes = slot_of(elements).bytes();
  Pieces message;
  if (location.empty() || bytes < smallest_external) {
    message.add(head + field_head(tensor_field::raw_data, bytes), elements);
    return message;
  }
  const Index offset = round_up(pieces.size, external_alignment);
  pieces.add(std::string(static_cast<std::size_t>(offset - pieces.size), '\0'), elements);
  protozero::pbf_writer writer(head);
  add_entry(writer, tensor_field::external_data, "location", location);
  add_entry(writer, tensor_field::external_data, "offset", std::to_string(offset));
  add_entry(writer, tensor_field::external_data, "length", std::to_string(bytes));
  writer.add_enum(tensor_field::data_location, 1);
  message.add(head);
  return message;
}

// Two files cannot be replaced in one step. So the new data gets a name that is free, and the old goes last.
void write_files(const io::Destination& to, bool wants_external_data, files::Callback<Pieces(DataFile&)> lay_out) {
  DataFile file;
  const Pieces& data = file.pieces;
  Pieces whole = lay_out(file);
  const bool is_external = wants_external_data || whole.size > largest_message;
  if (!to.weft_is_file) {
    if (is_external)
      fail(ErrorCode::unsupported, "external data, which a model of over 2 GB needs, can be written only to a path");
    return whole.write(to);
  }

  std::error_code error;
  const fs::path given = as_path(to.weft_path);
  const fs::path path = fs::is_symlink(given, error) ? fs::weakly_canonical(given, error) : given;
  const std::set<fs::path> old_data = data_files_of(path);
  fs::path new_data;
  if (is_external) {
    for (int number = 0; fs::exists(new_data = data_path(path, number), error);) ++number;
    file.location = as_text(new_data.filename());
    whole = lay_out(file);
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
