// Writes an exported model as protocol buffers.
#pragma once

#include "onnx/builder.hpp"
#include "weft/io/places.hpp"

namespace weft::detail::onnx {

// An input or an output. Each axis has an extent or, where that is dyn, a name.
struct Port {
  std::string name;
  DType type;
  std::vector<std::pair<Index, std::string>> axes{};
};

struct Initializer {
  std::string name;
  tracing::Untyped tensor;
};

struct ModelFile {
  int opset = 0;
  std::vector<OnnxNode> nodes;
  std::vector<Initializer> initializers;
  std::vector<Port> inputs, outputs;
  std::vector<std::pair<std::string, std::string>> metadata;
};

void write_model(const io::Destination& to, const ModelFile& model, bool wants_external_data);

}  // namespace weft::detail::onnx
