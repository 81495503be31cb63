// Reads an ONNX file as a model, and writes such a model back. It needs `weft::onnx`.
#pragma once

#include "weft/nn/state.hpp"
#include "weft/onnx/model.hpp"

namespace weft::io { inline namespace WEFT_CONFIG {

struct OnnxLoadOptions {
  /// Names of any values in the graph, which take the place of the file's outputs. What they do not need is left out.
  std::vector<std::string> outputs{};
};

}}  // namespace weft::io::WEFT_CONFIG

namespace weft::detail::onnx { inline namespace WEFT_CONFIG {

// The parameters are float64 with `in_double`, and otherwise float32.
struct Loaded {
  OwnedRunner runner;
  std::vector<Handle> parameters, buffers;
};

Loaded load(const io::Source& from, const io::OnnxLoadOptions& options, DeviceState* cpu, bool in_double);

template <class T>
io::OnnxModel<T, Cpu> load_on_cpu(const Cpu& device, const io::Source& from, const io::OnnxLoadOptions& options) {
  Loaded loaded = load(from, options, state_of(device), std::is_same_v<T, double>);
  io::OnnxModel<T, Cpu> model;
  model.weft_device = DeviceRef(state_of(device));
  model.weft_runner = std::move(loaded.runner);
  for (Handle& node : loaded.parameters) model.weft_parameters.push_back(from_handle<T, Cpu>(std::move(node)));
  for (Handle& node : loaded.buffers) model.weft_buffers.push_back(from_handle<float, Cpu>(std::move(node)));
  model.weft_training = false;
  return model;
}

}}  // namespace weft::detail::onnx::WEFT_CONFIG

namespace weft::io { inline namespace WEFT_CONFIG {

/// Reads a model from a path or from bytes, onto `device`, in eval mode. T, float or double, is the type of its
/// parameters. The model computes in the types that the file gives, whatever T is. A file that is damaged, or that
/// needs what Weft lacks, gives a status that names the node.
template <class T = float, detail::Device D>
Result<OnnxModel<T, D>> load_onnx(const D& device, const Source& from, const OnnxLoadOptions& options = {}) {
  static_assert(detail::is_real<T>, "load_onnx: the parameters are float or double; cast the model afterwards");
  OnnxModel<T, D> model;
  const Status status = detail::files::guarded(from.weft_path, [&] {
    if constexpr (std::is_same_v<D, Cpu>) {
      model = detail::onnx::load_on_cpu<T>(device, from, options);
    } else {
      model = to(device, detail::onnx::load_on_cpu<T>(default_device(), from, options));
    }
  });
  if (!status.ok()) return status;
  return model;
}

/// Writes a loaded model back, with the graph of its file and the weights that it has now.
template <class T, class D>
Status save_onnx(const Destination& to, const OnnxModel<T, D>& model) {
  return model.weft_with_state([&](const auto& state) { return write_back(to, *model.weft_runner, state); });
}

}}  // namespace weft::io::WEFT_CONFIG
