// Writes a model, or any function of tensors, as an ONNX file. It needs `weft::onnx`.
#pragma once

#include "weft/io/places.hpp"
#include "weft/onnx/subject.hpp"

namespace weft::io { inline namespace WEFT_CONFIG {

/// Says more about one axis of one input: `{.input = 0, .axis = 1, .name = "time", .max = 512}`.
struct OnnxAxis {
  Index input = 0;     ///< among the tensors of the examples
  Index axis = 0;      ///< a negative one counts from the end
  std::string name{};  ///< in the file. Axes of one name are tied: they always have one extent
  Index min = 1;
  Index max = dyn;     ///< where `forward` reads the extent, 4096 by default, or 4 times the example's if that is more
  bool fixed = false;  ///< it keeps the example's extent
};

struct OnnxOptions {
  std::vector<std::string> input_names{};   ///< one for each tensor; input_0, input_1 and so on by default
  std::vector<std::string> output_names{};  ///< likewise output_0 and so on
  int opset = 17;                           ///< from 17 to 26
  std::vector<OnnxAxis> axes{};
  detail::tracing::Names names_from{};  ///< a model that the function calls, whose keys name the weights
  bool external_data = false;           ///< puts the weights in a second file even where they are under 2 GB
  std::vector<std::pair<std::string, std::string>> metadata{};
};

}}  // namespace weft::io::WEFT_CONFIG

namespace weft::detail::onnx { inline namespace WEFT_CONFIG {

Status save(const io::Destination& to, const io::OnnxOptions& options, const tracing::Subject& subject);

}}  // namespace weft::detail::onnx::WEFT_CONFIG

namespace weft::io { inline namespace WEFT_CONFIG {

/// Writes what `function(examples...)` computes, where `function` is a built model or anything else that can be
/// called. The examples and the result are tensors, or tuples, vectors and plain structs of tensors and numbers.
/// An axis that is dyn in an example's type is free in the file, unless the function takes it at one extent only.
/// What a file cannot repeat is an error that names the op and the module, and nothing is written.
template <class Function, class... Examples>
Status save_onnx(const Destination& to, const OnnxOptions& options, Function&& function, const Examples&... examples) {
  const auto save = [&](const detail::tracing::Subject& subject) { return detail::onnx::save(to, options, subject); };
  if constexpr (detail::IsBuilt<std::remove_cvref_t<Function>>) {
    if (options.names_from.tensors.empty()) return detail::tracing::with_subject(function, save, function, examples...);
  }
  return detail::tracing::with_subject(options.names_from, save, function, examples...);
}

template <class Function, class... Examples>
  requires(!std::is_same_v<std::remove_cvref_t<Function>, OnnxOptions> && sizeof...(Examples) > 0)
Status save_onnx(const Destination& to, Function&& function, const Examples&... examples) {
  return save_onnx(to, OnnxOptions{}, function, examples...);
}

}}  // namespace weft::io::WEFT_CONFIG
