#include "onnx/quantizing/rewriting.hpp"

#include <cmath>

namespace weft::detail::onnx::quantizing {
namespace {

using dynamic::Function;
using dynamic::Reducing;

bool is_one_of(const FileNode& node, std::initializer_list<std::string_view> types) {
  return std::ranges::count(types, node.type) > 0;
}

int filter_axis(const FileNode& node) { return node.type == "Conv" || node.whole("transB", 0) != 0 ? 0 : 1; }

double norm_of(const Array& x) {
  return std::sqrt(dynamic::read_reals(
      dynamic::reduce(Reducing::sum, map(Function::Square, cast(x, DType::float64)), {}, false))[0]);
}

bool starts_with_segments(std::string_view name, std::string_view start) {
  return !start.empty() && name.starts_with(start) &&
         (name.size() == start.size() || name[start.size()] == '.' || name[start.size()] == '/');
}

}  // namespace

Rewriting::Rewriting(FileGraph& graph, const io::OnnxQuantizeOptions& options) : graph_(graph), options_(options) {
  choose_layers();
  fold_batch_norms();
  choose_values();
}

bool Rewriting::is_layer(const FileNode& node) const {
  const Array weight = is_one_of(node, {"Conv", "Gemm", "MatMul"}) ? graph_.constant(node.input(1)) : Array();
  if (!weight || weight.count() == 0 || (node.type == "Conv" ? weight.rank() < 3 : weight.rank() != 2) ||
      graph_.constant(node.input(0)))
    return false;
  const Array bias = graph_.constant(node.input(2));
  const bool has_plain_bias = node.input(2).empty() || (bias && bias.rank() > 0 && bias.count() == bias.size(-1) &&
                                                        bias.count() == weight.size(filter_axis(node)));
  return has_plain_bias && node.whole("transA", 0) == 0 && node.real("alpha", 1) == 1 && node.real("beta", 1) == 1;
}

void Rewriting::choose_layers() {
  std::map<std::string, std::string> origins;  // of weights that a node passes on
  std::set<std::string> unused(options_.skip.begin(), options_.skip.end());
  std::size_t last = 0;
  for (std::size_t at = 0; at < graph_.nodes.size(); ++at) {
    const FileNode& node = graph_.nodes[at];
    if (node.type == "Transpose") origins[node.outputs[0]] = node.input(0);
    if (!is_layer(node)) continue;
    const std::string weight = origins.contains(node.inputs[1]) ? origins[node.inputs[1]] : node.inputs[1];
    bool is_skipped = false;
    for (const std::string& start : options_.skip) {
      if (starts_with_segments(node.name, start) || starts_with_segments(weight, start))
        is_skipped = true, unused.erase(start);
    }
    last = at;
    if (is_skipped) continue;
    layers_.push_back({at, {}});
    errors.push_back({node.name, weight});
  }
  if (!unused.empty())
    refuse_with(ErrorCode::invalid_argument, "no layer or weight is named ", files::in_quotes(*unused.begin()));
  if (options_.float_head && !layers_.empty() && layers_.back().node == last) layers_.pop_back(), errors.pop_back();
  if (layers_.empty())
    refuse_with(ErrorCode::invalid_argument,
                "there is no convolution or linear layer with float32 weights left to quantize");
}

void Rewriting::fold_batch_norms() {
  for (const Layer& layer : layers_) {
    FileNode& node = graph_.nodes[layer.node];
    FileNode* norm = node.type != "MatMul" ? graph_.sole_reader(node.outputs[0]) : nullptr;
    if (norm == nullptr || norm->type != "BatchNormalization" || norm->outputs.size() != 1 ||
        norm->whole("training_mode", 0) != 0)
      continue;
    const Array weight = graph_.constant(node.inputs[1]), bias = graph_.constant(node.input(2));
    dynamic::Arrays given;
    for (std::size_t at = 1; at < 5; ++at) given.push_back(graph_.constant(norm->input(at)));
    if (std::ranges::any_of(given,
                            [&](const Array& x) { return !x || x.shape() != Extents(weight.size(filter_axis(node))); }))
      continue;
    const Array factor = given[0] / map(Function::Sqrt, given[3] + norm->real("epsilon", 1e-5));
    const Array shift = (bias ? flatten(bias) - given[2] : 0.0 - given[2]) * factor + given[1];
    node.inputs = {
        node.inputs[0],
        graph_.add_constant(node.inputs[1] + "_folded", weight * laid_along(factor, filter_axis(node), weight.rank())),
        graph_.add_constant(node.inputs[1] + "_bias", shift)};
    node.outputs = std::exchange(norm->outputs, {});
    norm->inputs.clear();
  }
}

std::string Rewriting::after_activation(std::string value, bool takes_bias) const {
  const FileNode* next = graph_.sole_reader(value);
  if (takes_bias && next != nullptr && next->type == "Add" &&
      (graph_.constant(next->input(0)) || graph_.constant(next->input(1))))
    next = graph_.sole_reader(value = next->outputs[0]);
  return next != nullptr && is_one_of(*next, {"Relu", "Clip"}) && next->input(0) == value ? next->outputs[0] : value;
}

// Every layer reads bytes. A convolution gives them too, and so does what can work on bytes alone after it. The results
// of matrix products stay float unless a layer reads them, since those of transformers have outliers.
void Rewriting::choose_values() {
  graph_.count_readers();
  const auto make = [&](const std::string& value, const std::string& source) {
    if (graph_.is_output(value)) return;
    sources_[value] = source;
    made_as_bytes_.insert(value);
  };
  auto layer = layers_.begin();
  for (std::size_t at = 0; at < graph_.nodes.size(); ++at) {
    const FileNode& node = graph_.nodes[at];
    if (layer != layers_.end() && layer->node == at) {
      sources_.try_emplace(node.inputs[0], node.inputs[0]);
      layer->result = after_activation(node.outputs[0], node.type == "MatMul");
      if (node.type == "Conv") make(layer->result, layer->result);
      on_bytes_.insert(layer++->node);
    } else if (node.outputs.size() != 1 || !made_as_bytes_.contains(node.input(0))) {
      continue;
    } else if (is_one_of(node, {"MaxPool", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"})) {
      make(node.outputs[0], sources_[node.inputs[0]]);
    } else if (is_one_of(node, {"AveragePool", "GlobalAveragePool", "ReduceMean"}) ||
               (node.type == "Add" && made_as_bytes_.contains(node.input(1)))) {
      const std::string result = after_activation(node.outputs[0], false);
      make(result, result);
    }
  }
}

Names Rewriting::measured() const {
  Names names;
  for (const auto& [value, source] : sources_) {
    if (value == source) names.push_back(value);
  }
  return names;
}

Rewriting::Coded& Rewriting::coded(const std::string& value, const std::map<std::string, Span>& spans) {
  if (const auto found = coded_.find(value); found != coded_.end()) return found->second;
  if (const std::string& source = sources_.at(value); source != value) {
    const Coded& shared = coded(source, spans);
    return coded_[value] = {shared.scale, shared.scale_name, shared.zero_name};
  }
  const auto [least, most] = spans.at(value);
  const auto scale = static_cast<float>(most - least >= 1e-12 ? (most - least) / 255 : 1);
  const Array zero = cast(dynamic::number(std::round(-least / scale), DType::int64), DType::uint8);
  return coded_[value] = {scale, graph_.add_constant(value + "_scale", dynamic::number(scale, DType::float32)),
                          graph_.add_constant(value + "_zero_point", zero)};
}

// Each filter has its own scale, which must also leave room for its bias among the int32.
void Rewriting::quantize_weights(FileNode& node, float input_scale, io::LayerError& error,
                                 std::vector<FileNode>& made) {
  const Array weight = graph_.constant(node.inputs[1]);
  const Array bias = node.input(2).empty() ? Array() : flatten(graph_.constant(node.inputs[2]));
  if (!is_finite(norm_of(weight) + (bias ? norm_of(bias) : 0)))
    refuse_with(ErrorCode::invalid_argument, "the weights of ", files::in_quotes(node.name), " are not finite");
  const int axis = filter_axis(node);
  const Array largest =
      dynamic::reduce(Reducing::amax, map(Function::Abs, weight), without(row_major_order(weight.rank()), axis), false);
  Array scales = map(Function::Maximum, largest / (options_.reduce_range ? 64.0 : 127.0), 1e-12);
  if (bias) scales = map(Function::Maximum, scales, map(Function::Abs, bias) / (input_scale * 0x1p23));
  const Array steps = laid_along(scales, axis, weight.rank());
  const Array wholes = map(Function::Round, weight / steps);
  error.weight_error = norm_of(wholes * steps - weight) / larger(norm_of(weight), 1e-300);

  const auto dequantized = [&](const std::string& stem, const Array& values, const Array& its_scales, Index its_axis) {
    const Names inputs{
        graph_.add_constant(stem + "_quantized", values), graph_.add_constant(stem + "_scale", its_scales),
        graph_.add_constant(stem + "_zero_point",
                            cast(dynamic::copy(dynamic::filled(scales.shape(), 0, DType::int64)), values.type))};
    return made
        .emplace_back(graph_.new_node("DequantizeLinear", inputs, graph_.new_name(stem + "_dequantized"), its_axis))
        .outputs[0];
  };
  node.inputs[1] = dequantized(error.weight, cast(wholes, DType::int8), scales, axis);
  if (!bias) return;
  const Array of_sums = scales * input_scale;
  node.inputs[2] = dequantized(node.inputs[2], cast(map(Function::Round, bias / of_sums), DType::int32), of_sums, 0);
}

void Rewriting::apply(const std::map<std::string, Span>& spans) {
  std::vector<FileNode> made;
  const auto rounded = [&](const std::string& value) {
    Coded& own = coded(value, spans);
    if (!own.rounded.empty()) return own.rounded;
    const std::string bytes = graph_.new_name(value + "_quantized");
    made.push_back(graph_.new_node("QuantizeLinear", {value, own.scale_name, own.zero_name}, bytes));
    made.push_back(graph_.new_node("DequantizeLinear", {bytes, own.scale_name, own.zero_name},
                                   own.rounded = graph_.new_name(value + "_dequantized")));
    return own.rounded;
  };
  auto error = errors.begin();
  for (std::size_t at = 0; at < graph_.nodes.size(); ++at) {
    FileNode node = graph_.nodes[at];
    if (node.outputs.empty()) continue;
    const bool is_chosen = on_bytes_.contains(at);
    if (is_chosen) quantize_weights(node, coded(node.inputs[0], spans).scale, *error++, made);
    for (std::string& input : node.inputs) {
      if (made_as_bytes_.contains(input) || (is_chosen && &input == node.inputs.data())) input = rounded(input);
    }
    made.push_back(std::move(node));
  }
  graph_.nodes = std::move(made);
}

std::vector<std::pair<std::string, std::string>> Rewriting::results() const {
  std::vector<std::pair<std::string, std::string>> all;
  for (const Layer& layer : layers_) {
    const auto found = coded_.find(layer.result);
    all.emplace_back(layer.result,
                     found != coded_.end() && !found->second.rounded.empty() ? found->second.rounded : layer.result);
  }
  return all;
}

}  // namespace weft::detail::onnx::quantizing
