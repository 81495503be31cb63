// Chooses the layers and the values of a graph that become bytes, and rewrites it so.
#pragma once

#include "onnx/quantizing/nodes.hpp"
#include "weft/onnx/quantize.hpp"

namespace weft::detail::onnx::quantizing {

struct Span {
  double least = 0, most = 0;
};

class Rewriting {
 public:
  // It folds each batch norm into the layer before it. No value that is left changes its name.
  Rewriting(FileGraph& graph, const io::OnnxQuantizeOptions& options);

  // The values whose spans `apply` needs.
  Names measured() const;

  void apply(const std::map<std::string, Span>& spans);

  // Each layer's result: its name in the plain graph, and in the rewritten one.
  std::vector<std::pair<std::string, std::string>> results() const;

  std::vector<io::LayerError> errors;  // with no output_error yet

 private:
  struct Layer {
    std::size_t node;
    std::string result;  // after its bias and its activation
  };

  // The names of a value's scale and zero point, and of the value once it has been through bytes.
  struct Coded {
    float scale;
    std::string scale_name, zero_name, rounded{};
  };

  bool is_layer(const FileNode& node) const;
  void fold_batch_norms();
  void choose_layers();
  void choose_values();
  std::string after_activation(std::string value, bool takes_bias) const;
  Coded& coded(const std::string& value, const std::map<std::string, Span>& spans);
  void quantize_weights(FileNode& node, float input_scale, io::LayerError& error, std::vector<FileNode>& made);

  FileGraph& graph_;
  const io::OnnxQuantizeOptions& options_;
  std::vector<Layer> layers_;
  std::set<std::size_t> on_bytes_;  // nodes

  // The values that go through bytes, each with the one whose span it takes.
  std::map<std::string, std::string> sources_;
  std::set<std::string> made_as_bytes_;  // all readers get the rounded value, so that its node need give no floats
  std::map<std::string, Coded> coded_;
};

}  // namespace weft::detail::onnx::quantizing
