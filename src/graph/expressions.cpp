#include "graph/expressions.hpp"
#include "weft/ops/integer.hpp"

#include <algorithm>
#include <charconv>
#include <map>

#include "weft/io/slot.hpp"
#include "weft/ops/attention.hpp"
#include "weft/ops/batch_norm.hpp"
#include "weft/ops/cat.hpp"
#include "weft/ops/convolution.hpp"
#include "weft/ops/fft.hpp"
#include "weft/ops/interpolate.hpp"
#include "weft/ops/layer_norm.hpp"
#include "weft/ops/matrix.hpp"
#include "weft/ops/pad.hpp"
#include "weft/ops/rearrange.hpp"
#include "weft/ops/recurrent.hpp"
#include "weft/ops/reduction.hpp"
#include "weft/ops/scan.hpp"
#include "weft/ops/sort.hpp"
#include "weft/ops/unfold.hpp"
#include "weft/ops/warping.hpp"

namespace weft::detail::tracing {
namespace {

using std::to_string;
using Words = std::vector<std::string>;

std::string joined_words(const Words& words) {
  std::string text;
  for (const std::string& word : words) text += (text.empty() ? "" : ", ") + word;
  return text;
}

std::string braced(const Extents& values) { return "{" + listed(values) + "}"; }
std::string truth(bool value) { return value ? "true" : "false"; }

// The shortest text that gives the number back.
template <class T>
std::string real(T value) {
  if (is_nan(value)) return "std::numeric_limits<float>::quiet_NaN()";
  if (is_infinite(value)) return std::string(value < 0 ? "-" : "") + "std::numeric_limits<float>::infinity()";
  char digits[32];
  const std::string text(digits, std::to_chars(digits, std::end(digits), value).ptr);
  return text + (text.find_first_of(".e") == std::string::npos ? ".0" : "") + (std::is_same_v<T, float> ? "F" : "");
}

std::string literal(Scalar value, DType type) {
  if (type == DType::float32 || type == DType::float64)
    return type == DType::float32 ? real(value.as<float>()) : real(value.as<double>());
  if (type == DType::boolean) return truth(value.as<bool>());
  const auto whole = value.as<std::int64_t>();
  return whole == lowest<std::int64_t> ? "std::numeric_limits<std::int64_t>::min()" : to_string(whole);
}

struct Site {
  const Graph& graph;
  const Op& op;
  Words x;

  template <class Options>
  const Options& options() const {
    return *reinterpret_cast<const Options*>(op.options.data());
  }

  const Value& input(std::size_t i) const { return graph.value(op.inputs[i]); }
  const Value& result() const { return graph.value(op.results[0]); }
  std::string or_none(std::size_t i) const { return x[i].empty() ? "{}" : x[i]; }
};

std::string call(const std::string& name, const Words& arguments) { return name + "(" + joined_words(arguments) + ")"; }

std::string map_form(const Site& at) {
  static const std::map<std::string_view, const char*> symbols{
      {"add", " + "}, {"sub", " - "}, {"mul", " * "}, {"div", " / "}, {"eq", " == "}, {"lt", " < "}, {"le", " <= "}};
  const auto& map = at.options<MapOp<float, Cpu>>();
  const std::string name = at.op.place.function;
  const DType type = name == "where" ? at.result().type : at.input(at.x[0].empty() ? 1 : 0).type;
  Words x;
  for (int i = 0; i < map.functor->arity; ++i) x.push_back(at.x[i].empty() ? literal(map.scalars[i], type) : at.x[i]);
  if (symbols.contains(name)) return x[0] + symbols.at(name) + x[1];
  if (name == "gelu_tanh") return call("gelu", {x[0], "weft::Approximate::tanh"});
  if (name == "softplus") return call(name, {x[0], "{" + x[1] + ", " + x[2] + "}"});
  if (name == "leaky_relu" && !at.x[1].empty()) return call("where", {x[0] + " > 0", x[0], x[0] + " * " + x[1]});
  return call(name, x);
}

std::string spread_form(const Site& at) {
  const auto& spread = at.options<SpreadOp>();
  Extents own = at.input(0).extents;
  for (int axis = 0; axis < spread.extents.size(); ++axis)
    own = (spread.added >> axis & 1U) != 0 ? inserted(own, axis, 1) : own;
  if (own.empty()) return at.x[0];
  return call("expand",
              {own == at.input(0).extents ? at.x[0] : call("reshape", {at.x[0], braced(own)}), braced(spread.extents)});
}

std::string slice_form(const Site& at) {
  const auto& slice = at.options<SliceOp>();
  const Window window = slice.window(at.input(0).extents);
  const std::string axis = "<" + to_string(slice.axis) + ">";
  if (window.drop) return call("select" + axis, {at.x[0], to_string(window.start)});
  if (window.step == 1 || window.count < 2)
    return call("narrow" + axis, {at.x[0], to_string(window.start), to_string(window.count)});
  return call("slice" + axis, {at.x[0], to_string(window.start),
                               to_string(window.start + (window.count - 1) * window.step + 1), to_string(window.step)});
}

std::string fold_form(const Site& at) {
  const auto& fold = at.options<FoldOp>();
  const char* mode = fold.border == kernels::Border::reflect     ? "reflect"
                     : fold.border == kernels::Border::replicate ? "replicate"
                                                                 : "circular";
  const Extents amounts = joined(repeated(2 * (at.result().extents.size() - 1 - static_cast<int>(fold.axis)), 0),
                                 {fold.before, fold.growth - fold.before});
  return call("pad", {at.x[0], braced(amounts), std::string("{weft::PadMode::") + mode + "}"});
}

std::string sum_form(const Site& at) {
  const auto& sum = at.options<SumOp>();
  Extents axes;
  for (int axis = 0; axis < max_rank; ++axis) axes = (sum.mask >> axis & 1U) != 0 ? joined(axes, axis) : axes;
  return call(sum.averaged != 0 ? "mean" : "sum", {at.x[0], "weft::Extents" + braced(axes), truth(sum.kept != 0)});
}

std::string reduction_form(const Site& at) {
  const auto& over = at.options<OverAxes>();
  return call(std::string(at.op.name), {at.x[0], "weft::Extents" + braced(over.axes), truth(over.keep != 0)});
}

std::string along_form(const Site& at) {
  return call(std::string(at.op.name), {at.x[0], to_string(at.options<AlongAxis>().axis)});
}

std::string convolution_form(const Site& at) {
  const ConvSettings& settings = at.options<ConvolutionOp>().settings;
  const std::string common = "{.stride = " + braced(settings.stride) + ", .padding = " + braced(settings.padding);
  const std::string dilation = ", .dilation = " + braced(settings.dilation);
  const std::string groups = ", .groups = " + to_string(settings.groups);
  const std::string rest = settings.transposed
                               ? ", .output_padding = " + braced(settings.output_padding) + groups + dilation
                               : dilation + groups;
  return call(conv_name(settings.rank, settings.transposed), {at.x[0], at.x[1], at.or_none(2), common + rest + "}"});
}

std::string pool_form(const Site& at) {
  const auto& pool = at.options<Pool>();
  const PoolWindows& windows = pool.windows;
  const std::string name = std::string(at.op.name) + to_string(pool.spatial) + "d";
  if (pool.adaptive != 0) return call("adaptive_" + name, {at.x[0], braced(windows.kernel)});
  std::string options = "{.stride = " + braced(windows.steps()) + ", .padding = " + braced(windows.padding);
  if (at.op.name == "max_pool") options += ", .dilation = " + braced(windows.dilation);
  if (windows.ceil_mode != 0) options += ", .ceil_mode = true";
  if (at.op.name == "avg_pool" && windows.counts_padding == 0) options += ", .count_include_pad = false";
  return call(name, {at.x[0], braced(windows.kernel), options + "}"});
}

std::string mode_text(Interpolation mode) {
  return std::string("weft::Interpolation::") + (mode == Interpolation::nearest    ? "nearest"
                                                 : mode == Interpolation::bilinear ? "bilinear"
                                                                                   : "bicubic");
}

std::string interpolate_form(const Site& at) {
  const auto& resize = at.options<InterpolateOp>();
  return call("interpolate", {at.x[0], "{.size = " + braced(resize.size) + ", .mode = " + mode_text(resize.mode) +
                                           ", .align_corners = " + truth(resize.align_corners) + "}"});
}

std::string row_norm_form(const Site& at) {
  const auto& norm = at.options<RowNormOp>();
  const std::string eps = "{.eps = " + real(norm.eps) + "}";
  if (!norm.centered) return call("rms_norm", {at.x[0], braced(norm.last), at.or_none(1), eps});
  return call("layer_norm", {at.x[0], braced(norm.last), at.or_none(1), at.or_none(2), eps});
}

std::string channel_norm_form(const Site& at) {
  const auto& norm = at.options<ChannelNormOp>();
  const std::string eps = ".eps = " + real(norm.eps) + "}";
  if (norm.grouped)
    return call("group_norm", {at.x[0], to_string(norm.groups), at.or_none(1), at.or_none(2), "{" + eps});
  return call("batch_norm", {at.x[0], at.or_none(3), at.or_none(4), at.or_none(1), at.or_none(2),
                             (norm.measured ? "{.training = true, " : "{") + eps});
}

std::string attention_form(const Site& at) {
  Words arguments(at.x.begin(), at.x.begin() + (at.x[3].empty() ? 3 : 4));
  arguments.push_back("{.scale = " + real(at.options<AttentionOp>().scale) + "}");
  return call("scaled_dot_product_attention", arguments);
}

std::string fourier_form(const Site& at) {
  const auto& how = at.options<FourierOp>();
  const bool inverts = how.kind == Transform::to_real;
  const std::string options =
      "{" + to_string(how.n) + ", -1, weft::FftNorm::" + ((how.roots != 0) == inverts ? "backward}" : "forward}");
  const std::string x = at.x[1].empty() ? at.x[0] : "weft::Complex{" + joined_words(at.x) + "}";
  if (inverts) return call("irfft", {x, options});
  return "[](const auto& z) { return std::pair(z.real, z.imag); }(" +
         call(at.x[1].empty() ? "rfft" : "fft", {x, options}) + ")";
}

// A loaded model cuts windows only as the frames of a signal.
std::string frames_form(const Site& at) {
  const auto& windows = at.options<WindowsOp>();
  const std::string image = call("reshape", {at.x[0], braced({-1, 1, 1, windows.size})});
  const std::string columns =
      call("unfold", {image, braced({1, windows.counts[3]}), "{.stride = " + braced({1, windows.strides[2]}) + "}"});
  return call("reshape", {call("transpose", {columns, "1", "2"}), braced(at.result().extents)});
}

std::string grid_sample_form(const Site& at) {
  const GridSampleOptions& options = at.options<GridSampleOp>().options;
  constexpr const char* paddings[] = {"zeros", "border", "reflection"};
  const std::string padding = std::string("weft::GridPadding::") + paddings[static_cast<int>(options.padding_mode)];
  return call(
      "grid_sample",
      {at.x[0], at.x[1], "{" + joined_words({mode_text(options.mode), padding, truth(options.align_corners)}) + "}"});
}

std::string roi_align_form(const Site& at) {
  const auto& align = at.options<RoiAlignOp>();
  const auto& [scale, ratio, is_aligned] = align.options;
  return call("roi_align", {at.x[0], at.x[1], braced({align.rows, align.columns}),
                            "{" + joined_words({real(scale), to_string(ratio), truth(is_aligned)}) + "}"});
}

std::string range_text(const integer::Range& range) { return braced({range.zero, range.least, range.most}); }
std::string coding_text(const integer::Coding& coding) {
  return "{" + real(coding.scale) + ", " + to_string(coding.zero) + "}";
}

std::string windows_text(const std::array<integer::Window, 3>& windows, int spatial) {
  Words words;
  for (int axis = 0; axis < spatial; ++axis) {
    const auto& [kernel, stride, before, after, dilation] = windows.at(static_cast<std::size_t>(axis));
    words.push_back(braced({kernel, stride, before, after, dilation}));
  }
  return ".windows = {{" + joined_words(words) + "}}";
}

// The integer ops take and give float, whatever the model is built as.
std::string integer_call(const Site& at, const std::string& name, const Words& arguments) {
  const bool is_float = at.result().type == DType::float32;
  const std::string text =
      call("weft::integer::" + name + "<" + (is_float ? "float" : type_name(at.result().type)) + ">", arguments);
  return is_float ? call("weft::cast<T>", {text}) : text;
}

std::string integer_layer_form(const Site& at) {
  const auto& [layer, is_linear] = at.options<IntegerLayerOp<float>>();
  Words fields{".outputs = " + to_string(layer.outputs), ".groups = " + to_string(layer.groups)};
  if (!is_linear) fields.push_back(windows_text(layer.windows, at.input(0).extents.size() - 2));
  fields.insert(fields.end(), {".input_zero = " + to_string(layer.input_zero), ".range = " + range_text(layer.range),
                               ".has_weight_zeros = " + truth(layer.has_weight_zeros),
                               ".has_small_pairs = " + truth(layer.has_small_pairs)});
  return integer_call(at, is_linear ? "linear" : "convolve", {at.x[0], at.x[1], "{" + joined_words(fields) + "}"});
}

std::string integer_pool_form(const Site& at) {
  const integer::Pooling& pooling = at.options<IntegerPoolOp<float>>().pooling;
  const Words fields{".sums = " + truth(pooling.sums), windows_text(pooling.windows, at.input(0).extents.size() - 2),
                     ".input_zero = " + to_string(pooling.input_zero), ".scale = " + real(pooling.scale),
                     ".range = " + range_text(pooling.range)};
  return integer_call(at, "pool", {at.x[0], "{" + joined_words(fields) + "}"});
}

std::string rescale_form(const Site& at) {
  const auto& [a, b, range] = at.options<RescaleOp<float>>();
  if (at.x[1].empty()) return integer_call(at, "rescale", {at.x[0], coding_text(a), range_text(range)});
  return integer_call(at, "add", {at.x[0], coding_text(a), at.x[1], coding_text(b), range_text(range)});
}

std::string quantize_form(const Site& at) {
  const auto& [scale, range] = at.options<QuantizeOp>();
  return call("weft::integer::quantize", {call("weft::cast<float>", {at.x[0]}), real(scale), range_text(range)});
}

const char* cell_name(CellKind kind) {
  return kind == CellKind::lstm   ? "lstm_cell"
         : kind == CellKind::gru  ? "gru_cell"
         : kind == CellKind::relu ? "relu_cell"
                                  : "tanh_cell";
}

std::string recurrent_form(const Site& at) {
  const auto& layer = at.options<RecurrentOp>();
  const auto or_zeros = [&](std::size_t i, const Extents& extents) {
    return at.x[i].empty() ? call("weft::zeros<T>", {"dev", braced(extents)}) : at.x[i];
  };
  const Extents width = at.input(2).extents[0];
  const Extents state = part(at.result().extents, 1);
  const std::string projected = call("linear", {at.x[0], at.x[1], or_zeros(3, width)});
  return call("recur<" + to_string(at.input(0).extents[0]) + ">",
              {cell_name(layer.kind), truth(layer.reverse), projected, at.x[2], or_zeros(4, width), or_zeros(5, state),
               or_zeros(6, state)});
}

const std::map<std::string_view, std::string (*)(const Site&)> forms{
    {"map", map_form},
    {"copy", [](const Site& at) { return call("weft::cast<" + type_name(at.result().type) + ">", at.x); }},
    {"reshape", [](const Site& at) { return call("reshape<weft::Shape<" + listed(at.result().extents) + ">>", at.x); }},
    {"permute", [](const Site& at) { return call("permute<" + listed(at.options<PermuteOp>().axes) + ">", at.x); }},
    {"spread", spread_form},
    {"slice", slice_form},
    {"join",
     [](const Site& at) { return call("cat<" + to_string(at.options<JoinOp<float, Cpu>>().axis) + ">", at.x); }},
    {"pad",
     [](const Site& at) {
       const auto& pad = at.options<PadOp>();
       return call("pad", {at.x[0], braced(pad.amounts), "{.value = " + literal(pad.value, at.result().type) + "}"});
     }},
    {"fold", fold_form},
    {"flip", [](const Site& at) { return call("flip", {at.x[0], braced(at.options<FlipOp>().axes)}); }},
    {"gather",
     [](const Site& at) {
       const Route& route = at.options<GatherOp>().route;
       return call(route.slices ? "index_select" : "gather",
                   {at.x[0], to_string(route.axis), route.slices ? call("flatten", {at.x[1]}) : at.x[1]});
     }},
    {"scatter",
     [](const Site& at) {
       const auto& scatter = at.options<ScatterOp>();
       return call(scatter.adds ? "scatter_add" : "scatter",
                   {at.x[2], to_string(scatter.route.axis), at.x[0], at.x[1]});
     }},
    {"order",
     [](const Site& at) {
       const auto& order = at.options<OrderOp>();
       return call("argsort", {at.x[0], to_string(order.axis), "{.descending = " + truth(order.descending) + "}"});
     }},
    {"sum", sum_form},
    {"amax", reduction_form},
    {"amin", reduction_form},
    {"argmax", reduction_form},
    {"argmin", reduction_form},
    {"prod", reduction_form},
    {"logsumexp", reduction_form},
    {"softmax", along_form},
    {"log_softmax", along_form},
    {"cumsum", along_form},
    {"scan", [](const Site& at) { return call("cumprod", {at.x[0], to_string(at.options<ScanOp>().axis)}); }},
    {"det", [](const Site& at) { return call("det", at.x); }},
    {"diagonal",
     [](const Site& at) { return call("diagonal", {at.x[0], listed(at.options<DiagonalOp>().arguments)}); }},
    {"fourier", fourier_form},
    {"windows", frames_form},
    {"grid_sample", grid_sample_form},
    {"roi_align", roi_align_form},
    {"matmul", [](const Site& at) { return call("matmul", at.x); }},
    {"linear", [](const Site& at) { return call("linear", {at.x[0], at.x[1], at.or_none(2)}); }},
    {"convolution", convolution_form},
    {"max_pool", pool_form},
    {"avg_pool", pool_form},
    {"interpolate", interpolate_form},
    {"row_norm", row_norm_form},
    {"channel_norm", channel_norm_form},
    {"attention", attention_form},
    {"integer_layer", integer_layer_form},
    {"integer_pool", integer_pool_form},
    {"rescale", rescale_form},
    {"quantize", quantize_form},
    {"recurrent", recurrent_form}};

constexpr const char* recurrent_helpers = R"(
  // A cell takes the input's and the state's share of its gates, and advances h and c.
  static constexpr auto lstm_cell = [](const auto& given, const auto& own, auto& h, auto& c) {
    const auto [input, forget, news, output] = chunk<1, 4>(given + own);
    c = sigmoid(forget) * c + sigmoid(input) * tanh(news);
    h = sigmoid(output) * tanh(c);
  };
  static constexpr auto gru_cell = [](const auto& given, const auto& own, auto& h, auto&) {
    const auto a = chunk<1, 3>(given), b = chunk<1, 3>(own);
    h = lerp(tanh(a[2] + sigmoid(a[0] + b[0]) * b[2]), h, sigmoid(a[1] + b[1]));
  };
  static constexpr auto tanh_cell = [](const auto& given, const auto& own, auto& h, auto&) { h = tanh(given + own); };
  static constexpr auto relu_cell = [](const auto& given, const auto& own, auto& h, auto&) { h = relu(given + own); };

  // The output of each step, and the last h and c.
  template <weft::Index Steps>
  static auto recur(const auto& cell, bool reverse, const auto& projected, const auto& weight, const auto& bias, auto h, auto c) {
    std::array<decltype(h), Steps> outputs;
    for (weft::Index count = 0; count < Steps; ++count) {
      const weft::Index at = reverse ? Steps - 1 - count : count;
      cell(select<0>(projected, at), linear(h, weight, bias), h, c);
      outputs[at] = h;
    }
    return std::tuple(stack<0>(outputs), h, c);
  }
)";

}  // namespace

std::string listed(const Extents& values) {
  Words words;
  for (const Index value : values) words.push_back(to_string(value));
  return joined_words(words);
}

std::string type_name(DType type) {
  const std::string name = element_type(type).name;
  if (element_type(type).kind != 'f') return type == DType::boolean ? name : "std::" + name + "_t";
  return type == DType::float32 ? "T" : type == DType::float64 ? "double" : "weft::" + name;
}

std::string expression_of(const Graph& graph, const Op& op, const Words& operands) {
  const auto form = forms.find(op.name);
  if (form == forms.end()) fail(ErrorCode::unsupported, op.place.function, " cannot be written as C++ source");
  return form->second({graph, op, operands});
}

std::string helpers_for(const Graph& graph) {
  return std::ranges::count(graph.ops, "recurrent", &Op::name) > 0 ? recurrent_helpers : "";
}

}  // namespace weft::detail::tracing
