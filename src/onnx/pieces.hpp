// A model on its way to a file, with its weights inside or in a second one. No weight is copied before it is written.
#pragma once

#include "weft/io/places.hpp"
#include "weft/onnx/subject.hpp"

namespace weft::detail::onnx {

// Bytes, each followed by the elements of a tensor or by nothing.
struct Pieces {
  std::vector<std::pair<std::string, tracing::Untyped>> all;
  Index size = 0;

  void add(std::string_view bytes, const tracing::Untyped& elements = {});
  void add_field(std::uint32_t field, const Pieces& message);
  void write(const io::Destination& to) const;
};

struct DataFile {
  std::string location;  // empty if the model keeps all its tensors itself
  Pieces pieces{};

  // The message of a tensor, which holds its elements or says where they lie in this file.
  Pieces tensor(const std::string& name, const tracing::Untyped& elements);
};

// The fields of a tensor's message that come before its elements.
std::string tensor_head(const std::string& name, DType type, const Extents& extents);

// `lay_out` gives the model's message. What was there stays whole, with its data, until all of the new model is.
void write_files(const io::Destination& to, bool wants_external_data, files::Callback<Pieces(DataFile&)> lay_out);

}  // namespace weft::detail::onnx
