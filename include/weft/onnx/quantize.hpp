// Calibrates a model on sample inputs, and writes it as a quantized ONNX file. It needs `weft::onnx`.
#pragma once

#include "weft/onnx/load.hpp"
#include "weft/onnx/save.hpp"

namespace weft::io { inline namespace WEFT_CONFIG {

struct OnnxQuantizeOptions {
  /// Layers that stay float, by the name of their node or of their weight, or by its first segments.
  std::vector<std::string> skip{};

  bool float_head = false;  ///< the last layer stays float, so that it can still be trained

  /// Weights of 7 bits, which x86 processors without VNNI run faster, and other runtimes need there for exact sums.
  bool reduce_range = false;

  OnnxOptions exporting{};  ///< for a model that was not loaded from a file
};

/// Both errors are the norm of the difference from the float model over the norm of what that has.
struct LayerError {
  std::string node;
  std::string weight;
  double weight_error = 0;
  double output_error = 0;  ///< on the samples. It includes what the layers before have lost
};

/// What `quantize_onnx` found, layer by layer.
struct QuantizationReport {
  std::vector<LayerError> layers;
  std::vector<std::pair<std::string, double>> outputs;  ///< each floating-point output of the model, and its error
};

/// A table with a line for each layer and each output.
std::string to_string(const QuantizationReport& report);

}}  // namespace weft::io::WEFT_CONFIG

namespace weft::detail::onnx { inline namespace WEFT_CONFIG {

using Samples = std::vector<std::vector<tracing::Untyped>>;

io::QuantizationReport quantize_file(const io::Destination& to, Bytes model, const Samples& samples,
                                     const io::OnnxQuantizeOptions& options);

}}  // namespace weft::detail::onnx::WEFT_CONFIG

namespace weft::io { inline namespace WEFT_CONFIG {

/// Writes `model` with whole-number layers, in the form of QuantizeLinear and DequantizeLinear. It is a loaded model,
/// or anything that `save_onnx` takes. `samples` is a range whose items are the arguments of one call each: a tensor,
/// or a tuple of tensors. They should be like the inputs to come, since values beyond their range will be clamped.
template <class Model, class Range>
Result<QuantizationReport> quantize_onnx(const Destination& to, Model&& model, const Range& samples,
                                         const OnnxQuantizeOptions& options = {}) {
  QuantizationReport report;
  const Status status = detail::files::guarded(to.weft_path, [&] {
    std::vector<std::byte> plain;
    detail::onnx::Samples all;
    for (const auto& sample : samples) {
      const auto keep = [&](const detail::Handle& node, detail::DType type, unsigned /*dyn_axes*/) {
        all.back().push_back({node, type});
      };
      all.emplace_back();
      detail::tracing::for_each_held(sample, keep);
      const auto save = [&](const auto&... examples) {
        save_onnx(plain, options.exporting, model, examples...).check();
      };
      if (all.size() > 1) continue;
      if constexpr (requires { model.weft_runner; }) {
        save_onnx(plain, model).check();
      } else if constexpr (detail::IsTuple<std::remove_cvref_t<decltype(sample)>>) {
        std::apply(save, sample);
      } else {
        save(sample);
      }
    }
    report = detail::onnx::quantize_file(to, plain, all, options);
  });
  if (!status.ok()) return status;
  return report;
}

}}  // namespace weft::io::WEFT_CONFIG
