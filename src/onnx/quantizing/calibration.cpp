// Runs a model on its samples: to find the span of its values, and then to see what quantizing them has lost.
#include <cmath>
#include <cstdio>

#include "onnx/quantizing/rewriting.hpp"
#include "weft/io/slot.hpp"

namespace weft::detail::onnx {
namespace {

using namespace quantizing;
using dynamic::Function;
using dynamic::Reducing;
using Model = io::OnnxModel<>;

constexpr Index first_opset_with_axes = 13;

Model loaded(Bytes bytes, const Names& outputs = {}) {
  return io::load_onnx(default_device(), bytes, {outputs}).value();
}

// A copy on the host.
AnyTensor fetched(const tracing::Untyped& x) {
  const Array copy = dynamic::known_array(x.type, x.node->layout.extents);
  auto* next = static_cast<std::byte*>(copy.node->data);
  const auto keep = [&](Bytes piece) { return next = std::ranges::copy(piece, next).out, true; };
  files::Output output{keep};
  files::put_elements(output, files::node_slot(&element_type(x.type), *x.node));
  return any_from<Cpu>(copy.node, x.type);
}

dynamic::Arrays results_of(const Model& model, const std::vector<tracing::Untyped>& sample) {
  std::vector<Model::Input> inputs;
  for (const tracing::Untyped& x : sample) inputs.push_back({{}, fetched(x)});
  dynamic::Arrays results;
  for (const AnyTensor& y : model(inputs)) results.push_back({handle_of(y), dtype_in(y), true});
  return results;
}

double reduced(Reducing how, const Array& x) {
  return x.count() == 0 ? 0 : dynamic::read_reals(cast(dynamic::reduce(how, x, {}, false), DType::float64))[0];
}

// Older opsets have no scale for each filter. So the model is traced, and written as Weft exports any other.
std::vector<std::byte> modernized(Bytes bytes, const std::vector<tracing::Untyped>& sample) {
  const Model model = loaded(bytes);
  results_of(model, sample);
  io::OnnxOptions options{.metadata = model.metadata()};
  std::vector<AnyTensor> examples;
  for (const io::OnnxPort& port : model.inputs()) {
    const Index input = std::ssize(examples);
    examples.push_back(fetched(sample[examples.size()]));
    options.input_names.push_back(port.name);
    for (int axis = 0; axis < port.shape.size(); ++axis) {
      const bool is_fixed = port.shape[axis] != dyn;
      options.axes.push_back(
          {.input = input, .axis = axis, .name = is_fixed ? "" : port.axes[axis], .fixed = is_fixed});
    }
  }
  for (const io::OnnxPort& port : model.outputs()) options.output_names.push_back(port.name);
  options.names_from = model;
  const auto call = [&](const std::vector<AnyTensor>& tensors) {
    std::vector<Model::Input> inputs;
    for (const AnyTensor& x : tensors) inputs.push_back({{}, x});
    return model(inputs);
  };
  std::vector<std::byte> written;
  io::save_onnx(written, options, call, examples).check();
  return written;
}

// Each includes 0, so that padding is exact.
std::map<std::string, Span> spans_of(Bytes bytes, const Names& values, const Samples& samples) {
  const Model model = loaded(bytes, values);
  std::map<std::string, Span> spans;
  for (const auto& sample : samples) {
    const dynamic::Arrays results = results_of(model, sample);
    for (std::size_t at = 0; at < values.size(); ++at) {
      const double least = reduced(Reducing::amin, results[at]), most = reduced(Reducing::amax, results[at]);
      if (!(most - least < 1e18))
        refuse_with(ErrorCode::invalid_argument, "on sample ", &sample - samples.data(), ", the value ",
                    files::in_quotes(values[at]), " is not finite, or is too large");
      Span& span = spans[values[at]];
      span = {smaller(span.least, least), larger(span.most, most)};
    }
  }
  return spans;
}

// NaN for a value that is not floating-point, or whose shape the rounding changes.
std::vector<double> errors_between(const Model& plain, const Model& small, const Samples& samples) {
  std::vector<double> errors(plain.outputs().size()), sizes(errors.size());
  for (const auto& sample : samples) {
    const dynamic::Arrays wanted = results_of(plain, sample), got = results_of(small, sample);
    for (std::size_t at = 0; at < errors.size(); ++at) {
      const Array exact = cast(wanted[at], DType::float64);
      const bool compares = wanted[at].is_floating() && got[at].shape() == exact.shape();
      errors[at] += compares ? reduced(Reducing::sum, map(Function::Square, cast(got[at], DType::float64) - exact))
                             : not_a_number<double>;
      sizes[at] += reduced(Reducing::sum, map(Function::Square, exact));
    }
  }
  for (std::size_t at = 0; at < errors.size(); ++at) errors[at] = std::sqrt(errors[at] / larger(sizes[at], 1e-300));
  return errors;
}

}  // namespace

inline namespace WEFT_CONFIG {

io::QuantizationReport quantize_file(const io::Destination& to, Bytes model, const Samples& samples,
                                     const io::OnnxQuantizeOptions& options) {
  if (samples.empty()) refuse_with(ErrorCode::invalid_argument, "there are no samples to calibrate on");
  files::check_extension(to.weft_path, files::onnx_format);
  const NoGrad pause;
  const Cpu device = default_device();
  const dynamic::Home home = dynamic::Home::of<Cpu>(state_of(device));
  const dynamic::AtHome at_home(home);
  FileGraph graph(model);
  if (graph.opset() < first_opset_with_axes) return quantize_file(to, modernized(model, samples[0]), samples, options);

  Rewriting rewriting(graph, options);
  rewriting.apply(spans_of(model, rewriting.measured(), samples));
  std::vector<std::byte> small;
  graph.write(small);

  Names before, after;
  for (const auto& [plain, rewritten] : rewriting.results()) before.push_back(plain), after.push_back(rewritten);
  for (const Model whole = loaded(model); const io::OnnxPort& port : whole.outputs())
    before.push_back(port.name), after.push_back(port.name);
  const std::vector<double> errors = errors_between(loaded(model, before), loaded(small, after), samples);
  io::QuantizationReport report{rewriting.errors, {}};
  for (std::size_t at = 0; at < errors.size(); ++at) {
    if (at < report.layers.size()) {
      report.layers[at].output_error = errors[at];
    } else if (!is_nan(errors[at])) {
      report.outputs.emplace_back(before[at], errors[at]);
    }
  }
  graph.write(to);
  return report;
}

}  // namespace WEFT_CONFIG
}  // namespace weft::detail::onnx

namespace weft::io { inline namespace WEFT_CONFIG {

std::string to_string(const QuantizationReport& report) {
  const auto percent = [](double error) {
    char text[32];
    std::snprintf(text, sizeof text, "%7.2f%%", 100 * std::min(error, 1e9));
    return std::string(text);
  };
  using detail::files::in_quotes;
  std::string text = " weights   result  layer";
  for (const LayerError& layer : report.layers)
    detail::append(text, {"\n", percent(layer.weight_error), " ", percent(layer.output_error), "  ",
                          in_quotes(layer.node), ", with ", in_quotes(layer.weight)});
  for (const auto& [name, error] : report.outputs)
    detail::append(text, {"\n         ", percent(error), "  the output ", in_quotes(name)});
  return text;
}

}}  // namespace weft::io::WEFT_CONFIG
