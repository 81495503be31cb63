#include "onnx/reading/proto.hpp"

namespace weft::detail::onnx::reading {
namespace {

using protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;

pbf_reader reader_of(std::string_view bytes) { return {bytes.data(), bytes.size()}; }

}  // namespace

std::vector<std::string_view> Fields::texts(std::uint32_t field) const {
  std::vector<std::string_view> found;
  for (pbf_reader reader = reader_of(bytes_); reader.next(field, Wire::length_delimited);) {
    const protozero::data_view view = reader.get_view();
    found.emplace_back(view.data(), view.size());
  }
  return found;
}

std::vector<std::int64_t> Fields::numbers(std::uint32_t field) const {
  std::vector<std::int64_t> found;
  for (pbf_reader reader = reader_of(bytes_); reader.next(field);) {
    if (reader.wire_type() == Wire::varint) {
      found.push_back(reader.get_int64());
    } else if (reader.wire_type() == Wire::length_delimited) {
      for (const std::int64_t each : reader.get_packed_int64()) found.push_back(each);
    } else {
      reader.skip();
    }
  }
  return found;
}

std::vector<double> Fields::floats(std::uint32_t field) const {
  std::vector<double> found;
  for (pbf_reader reader = reader_of(bytes_); reader.next(field);) {
    if (reader.wire_type() == Wire::fixed32) {
      found.push_back(reader.get_float());
    } else if (reader.wire_type() == Wire::length_delimited) {
      for (const float each : reader.get_packed_float()) found.push_back(each);
    } else {
      reader.skip();
    }
  }
  return found;
}

std::string_view Fields::text(std::uint32_t field) const {
  const std::vector<std::string_view> found = texts(field);
  return found.empty() ? "" : found.back();
}

std::int64_t Fields::number(std::uint32_t field, std::int64_t otherwise) const {
  const std::vector<std::int64_t> found = numbers(field);
  return found.empty() ? otherwise : found.back();
}

}  // namespace weft::detail::onnx::reading
