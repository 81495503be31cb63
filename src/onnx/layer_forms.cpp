// The ONNX forms of matrix products, norms, attention and the recurrent layers.
#include "onnx/site.hpp"
#include "weft/ops/attention.hpp"
#include "weft/ops/batch_norm.hpp"
#include "weft/ops/fake_quantize.hpp"
#include "weft/ops/layer_norm.hpp"
#include "weft/ops/recurrent.hpp"

namespace weft::detail::onnx {
namespace {

Term plus_any(const Term& x, const Term& bias) { return bias ? x + bias : x; }
Term times_any(const Term& x, const Term& weight) { return weight ? x * weight : x; }

// An operand or, where it is absent, one value.
Term or_filled(const Site& op, int input, double value, const Sizes& extents) {
  return op.has(input) ? op[input] : expand(op.builder.number(value, Site::widened(op.result_type())), extents);
}

Term product_of(const Site& op, bool flip_a, bool flip_b) {
  const Term a = op[0];
  const Term b = op[1];
  if (op.rank(0) == 2 && op.rank(1) == 2 && a.is_floating()) {
    return node("Gemm", {a, b, op[2]}, {{"transA", flip_a ? 1 : 0}, {"transB", flip_b ? 1 : 0}});
  }
  return plus_any(
      node("MatMul", {flip_a ? swap_last_axes(a, op.rank(0)) : a, flip_b ? swap_last_axes(b, op.rank(1)) : b}), op[2]);
}

Term normalized(const Term& x, const Wholes& axes, double eps) {
  return x / node("Sqrt", {reduce("ReduceMean", x * x, axes, true) + eps});
}

Term row_norm_form(Site& op) {
  const auto& norm = op.options<RowNormOp>();
  const Sizes last = op.sizes(norm.last);
  const int first = op.rank(0) - norm.last.size();
  const Attributes attributes{{"axis", first - op.rank(0)}, Attribute::real("epsilon", norm.eps)};
  if (norm.centered) return node("LayerNormalization", {op[0], or_filled(op, 1, 1, last), op[2]}, attributes);
  if (op.builder.opset >= 23) return node("RMSNormalization", {op[0], or_filled(op, 1, 1, last)}, attributes);
  return times_any(normalized(op[0], axes_from(first, op.rank(0)), norm.eps), op[1]);
}

Term channel_norm_form(Site& op) {
  const auto& norm = op.options<ChannelNormOp>();
  const Term x = op[0];
  const Attributes attributes{Attribute::real("epsilon", norm.eps)};
  if (!norm.measured || (norm.per_image && !norm.grouped)) {
    const Sizes channels{op.extent(0, 1)};
    const char* type = norm.measured ? "InstanceNormalization" : "BatchNormalization";
    return node(type, {x, or_filled(op, 1, 1, channels), or_filled(op, 2, 0, channels), op[3], op[4]}, attributes);
  }
  Term y;
  if (norm.grouped) {
    const Size groups = op.size(norm.groups);
    const auto each = [&](double value) { return expand(op.builder.number(value, x.type), {groups}); };
    y = reshape_as(node("InstanceNormalization", {reshape(x, {0, groups, -1}), each(1), each(0)}, attributes), x);
  } else {
    const Wholes others = axes_in(axes_mask({}, op.rank(0)) - 2);
    y = normalized(x - reduce("ReduceMean", x, others, true), others, norm.eps);
  }
  const auto along_channels = [&](int input) {
    return op.has(input) ? unsqueeze(op[input], axes_from(1, op.rank(0) - 1)) : Term();
  };
  y = times_any(y, along_channels(1));
  return plus_any(y, along_channels(2));
}

Term attention_form(Site& op) {
  const auto& attention = op.options<AttentionOp>();
  Builder& builder = op.builder;
  const Term query = op[0];
  const Quantity scale = attention.has_scale ? op.quantity(&attention.scale, DType::float64)
                                             : Quantity{most(op.extent(0, -1), 1), Quantity::Curve::inverse_root};
  Term scores = node("MatMul", {query, swap_last_axes(op[1], op.rank(1))});
  scores = scores * builder.number(scale, query.type);
  scores = plus_any(scores, op[3]);

  const Term hidden = builder.number(-infinity<double>, query.type);
  if (op.has(4)) scores = where(op[4], scores, hidden);
  if (attention.is_causal)
    scores = scores + node("Trilu", {expand(hidden, {op.extent(0, -2), op.extent(1, -2)}), builder.whole(1)});
  Term weights = node("Softmax", {scores}, {{"axis", -1}});
  if (op.has(3) || op.has(4)) weights = where(equal(reduce("ReduceMax", scores, {-1}, true), hidden), 0, weights);
  return node("MatMul", {weights, op[2]});
}

// The weights keep PyTorch's order of gates under their names. The nodes that reorder them are folded when a runtime
// loads the file.
Term recurrent_form(Site& op) {
  const auto& layer = op.options<RecurrentOp>();
  const std::int64_t hidden = op.fixed(op.extent(2, 1), "the hidden size");
  const bool is_lstm = layer.kind == CellKind::lstm;
  const bool is_gru = layer.kind == CellKind::gru;
  const auto reordered = [&](int input) {
    const Term whole = or_filled(op, input, 0, {kernels::gate_count(layer.kind) * hidden});
    std::vector<Term> gates;
    for (const std::int64_t gate : is_lstm ? Wholes{0, 3, 1, 2} : is_gru ? Wholes{1, 0, 2} : Wholes{}) {
      gates.push_back(slice(whole, 0, gate * hidden, (gate + 1) * hidden));
    }
    return unsqueeze(gates.empty() ? whole : node("Concat", gates, {{"axis", std::int64_t{0}}}), {0});
  };
  const auto state = [&](int input) { return op.has(input) ? unsqueeze(op[input], {0}) : Term(); };
  const Term bias = op.has(3) || op.has(4) ? node("Concat", {reordered(3), reordered(4)}, {{"axis", 1}}) : Term();
  Attributes attributes{{"hidden_size", hidden}, {"direction", layer.reverse ? "reverse" : "forward"}};
  if (is_gru) attributes.emplace_back("linear_before_reset", 1);
  if (layer.kind == CellKind::relu) attributes.push_back(Attribute::texts("activations", "Relu"));
  const std::vector<Term> results = op.builder.add_many(
      recurrent_name(layer.kind), {op[0], reordered(1), reordered(2), bias, {}, state(5), is_lstm ? state(6) : Term()},
      is_lstm ? 3 : 2, attributes);
  for (std::size_t i = 1; i < results.size(); ++i) op.more_results.push_back(squeeze(results[i], {0}));
  return squeeze(results[0], {1});
}

Term fake_quantize_form(Site& op) {
  const auto& how = op.options<FakeQuantizeOp>();
  const DType type = how.least >= 0 ? DType::uint8 : DType::int8;
  const Index least = type == DType::int8 ? -128 : 0;
  if (how.least < least || how.most > least + 255 || op[0].type != DType::float32)
    op.refuse("QuantizeLinear takes only float32, to a range within uint8 or int8");
  const auto shaped = [&](const Term& given) { return how.axis < 0 ? reshape(given, {}) : reshape(given, {-1}); };
  const Term scale = op.rank(1) == (how.axis < 0 ? 0 : 1) ? op[1] : shaped(op[1]);
  const Term zero = cast(op.rank(2) == (how.axis < 0 ? 0 : 1) ? op[2] : shaped(op[2]), type);
  const Attributes along = how.axis < 0 ? Attributes() : Attributes{{"axis", how.axis}};
  Term bytes = node("QuantizeLinear", {op[0], scale, zero}, along, type);
  const auto bound = [&](Index value) { return op.builder.number(static_cast<double>(value), type); };
  if (how.most - how.least < 255) bytes = node("Clip", {bytes, bound(how.least), bound(how.most)});
  return node("DequantizeLinear", {bytes, scale, zero}, along, DType::float32);
}

}  // namespace

void add_layer_forms(Forms& forms) {
  forms["matmul"] = [](Site& op) { return node("MatMul", {op[0], op[1]}); };
  forms["linear"] = [](Site& op) { return product_of(op, false, true); };
  forms["product"] = [](Site& op) {
    return product_of(op, op.options<ProductOp>().flip_a, op.options<ProductOp>().flip_b);
  };
  forms["row_norm"] = row_norm_form;
  forms["channel_norm"] = channel_norm_form;
  forms["attention"] = attention_form;
  forms["fake_quantize"] = fake_quantize_form;
  forms["recurrent"] = recurrent_form;
}

}  // namespace weft::detail::onnx
