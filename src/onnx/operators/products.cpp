// Matrix products, and attention.
#include "onnx/operators/common.hpp"
#include "weft/ops/attention.hpp"
#include "weft/ops/pad.hpp"

namespace weft::detail::onnx::reading {
namespace {

// x times a matrix or its transpose, plus anything that broadcasts.
Array product_plus(In x, In given, bool flips, In bias) {
  const bool is_layer =
      x.is_floating() && given.rank() == 2 && bias && bias.rank() == 1 && bias.size(0) == given.size(flips ? 0 : 1);
  if (const Quantized* weight = quantized_of(given.node.get())) {
    require(x.type == DType::float32 && weight->is_transposed != flips, "its weight was quantized for another use");
    const Handle offsets = is_layer ? dynamic::at_home(bias).node : Handle::absent();
    return plus_any({weight->ops->linear(dynamic::at_home(x).node, *given.node, offsets), x.type},
                    is_layer ? Array() : bias);
  }
  const auto oriented = [&](bool turns) { return turns ? transpose(given, 0, 1) : given; };
  return is_layer ? linear(x, oriented(!flips), bias) : plus_any(matmul(x, oriented(flips)), bias);
}

Array gemm(Call& call) {
  require(call[0].rank() == 2 && call[1].rank() == 2, call[0].shape(), " and ", call[1].shape(), " must be matrices");
  const Array a = call.flag("transA") ? transpose(call[0], 0, 1) : call[0];
  const double alpha = call.real("alpha", 1);
  const double beta = call.real("beta", 1);
  require(a.is_floating() || (alpha == std::trunc(alpha) && beta == std::trunc(beta)),
          "integers take only whole factors");
  const Array bias = !call.has(2) || beta == 0 ? Array() : beta == 1 ? call[2] : call[2] * beta;
  const Array y = product_plus(a, call[1], call.flag("transB"), alpha == 1 ? bias : Array());
  return alpha == 1 ? y : plus_any(y * alpha, bias);
}

Array einsum(Call& call) {
  Arrays operands;
  for (int i = 0; i < call.count(); ++i) operands.push_back(call[i]);
  return dynamic::einsum(call.attribute("equation").words.at(0), operands);
}

// The pieces that `fuse` found. Its keys are transposed.
Array fused_attention(Call& call) {
  const Array query = call[0];
  const Array keys = call[1];
  const Array mask = call[3];
  const double scale = call.real("scale", 1);
  const Index axis = call.whole("axis");
  const int rank = query.rank();
  if (rank >= 2 && keys.rank() == rank && call[2].rank() == rank && (axis == -1 || axis == rank - 1)) {
    const Extents scores = joined(broadcast(part(query.shape(), 0, rank - 2), part(keys.shape(), 0, rank - 2)),
                                  {query.size(-2), keys.size(-1)});
    if (!mask || broadcast_to_rule(mask.shape(), scores).problem == nullptr)
      return attention(query, transpose(keys, -1, -2), call[2], mask, {.scale = scale});
  }
  const Array weights = softmax_by(Along::softmax, plus_any(matmul(query, keys) * scale, mask), axis, call.opset());
  return matmul(call.flag("cleans") ? where(map(Function::IsNan, weights), 0, weights) : weights, call[2]);
}

// [batch, length, heads * depth] to [batch, heads, length, depth]
Array in_heads(const Call& call, In x, const char* count) {
  return x.rank() == 3 ? transpose(reshape(x, {x.size(0), x.size(1), call.positive(count), -1}), 1, 2) : x;
}

Array heads_joined(In x) { return reshape(transpose(x, 1, 2), {x.size(0), x.size(2), x.size(1) * x.size(3)}); }

// All that is added to the scores.
Array attention_bias(const Call& call, In query, Index keys, Index past) {
  const auto hiding = [&](In is_seen) { return where(is_seen, number(0, query.type), -infinity<double>); };
  Array bias = call[3].type == DType::boolean ? hiding(call[3]) : cast(call[3], query.type);
  if (bias && bias.size(-1) < keys && call.opset() >= 24) {
    Wholes amounts(2 * static_cast<std::size_t>(bias.rank()));
    amounts.back() = keys - bias.size(-1);
    bias = pad(bias, amounts, PadMode::constant, -infinity<double>);
  }
  if (call.flag("is_causal"))
    bias = plus_any(hiding(count_up(keys) <= unsqueeze(count_up(query.size(2)), 1) + static_cast<double>(past)), bias);
  return call.has(6) ? plus_any(hiding(count_up(keys) < laid_along(call[6], 0, 4)), bias) : bias;
}

Array attention_operator(Call& call) {
  const Array query = in_heads(call, call[0], "q_num_heads");
  Array pair[2];
  for (const int i : {0, 1}) {
    Array x = in_heads(call, call[1 + i], "kv_num_heads");
    if (call.has(4 + i)) x = cat({call[4 + i], x}, 2);
    call.add(x, call.stored(1 + i).type);
    require(query.rank() == 4 && x.rank() == 4 && x.size(1) > 0 && query.size(1) % x.size(1) == 0, "the heads of ",
            x.shape(), " do not fit ", query.shape());
    const Extents shared = inserted(x.shape(), 2, query.size(1) / x.size(1));
    pair[i] = reshape(expand(unsqueeze(cast(x, query.type), 2), shared), replaced(x.shape(), 1, query.size(1)));
  }
  const double scale = call.real("scale", 1 / std::sqrt(static_cast<double>(query.size(3))));
  const double cap = call.real("softcap", 0);
  const Array bias = attention_bias(call, query, pair[0].size(2), call.has(4) ? call[4].size(2) : 0);
  Array mixed;
  if (cap == 0 && !call.wants(3)) {
    mixed = attention(query, pair[0], pair[1], bias, {.scale = scale});
  } else {
    Arrays stages{matmul(query, transpose(pair[0], 2, 3)) * scale};
    // The cap comes first. After the mask, as ONNX had it up to 1.21, it would give weight to what is masked.
    stages.push_back(cap != 0 ? map(Function::Tanh, stages.back() / cap) * cap : stages.back());
    stages.push_back(plus_any(stages.back(), bias));
    stages.push_back(along_axis(Along::softmax, stages.back(), -1));
    call.add(stages.at(static_cast<std::size_t>(call.whole("qk_matmul_output_mode", 0))));
    mixed = matmul(stages.back(), pair[1]);
  }
  return call[0].rank() == 3 ? heads_joined(mixed) : mixed;
}

Array rotary_embedding(Call& call) {
  const Array x = in_heads(call, call[0], "num_heads");
  const Index turned = call.whole("rotary_embedding_dim", 0) > 0 ? call.whole("rotary_embedding_dim") : x.size(3);
  const auto by_position = [&](In cache) {
    const Array rows = call.has(3)
                           ? reshape(index_select(cache, 0, flatten(call[3])), joined(call[3].shape(), cache.size(-1)))
                           : cache;
    return unsqueeze(slice(rows, 2, 0, turned / 2), 1);
  };
  const Array cosine = by_position(call[1]);
  const Array sine = by_position(call[2]);
  const bool alternates = call.flag("interleaved");
  const Array a = alternates ? slice_by(x, 3, 0, turned, 2) : slice(x, 3, 0, turned / 2);
  const Array b = alternates ? slice_by(x, 3, 1, turned, 2) : slice(x, 3, turned / 2, turned);
  const int between = alternates ? 4 : 3;
  const Array pairs =
      cat({unsqueeze(a * cosine - b * sine, between), unsqueeze(a * sine + b * cosine, between)}, between);
  const Array y = cat({reshape(pairs, replaced(x.shape(), 3, turned)), slice(x, 3, turned)}, 3);
  return call[0].rank() == 3 ? heads_joined(y) : y;
}

}  // namespace

void add_product_operators(Operators& all) {
  all["MatMul"] = {[](Call& call) { return product_plus(call[0], call[1], false, {}); }, "", "ww"};
  all["Gemm"] = {gemm, "alpha beta transA transB", "ww?w"};
  all["Det"] = {[](Call& call) { return dynamic::determinant(call[0]); }};
  all["Einsum"] = {einsum, "equation", "d*"};
  all["Attention"] = {
      attention_operator,
      "is_causal kv_num_heads q_num_heads qk_matmul_output_mode=0|1|2|3 scale softcap softmax_precision", "ddd?-dd-",
      4};
  all["RotaryEmbedding"] = {rotary_embedding, "interleaved num_heads rotary_embedding_dim", "d--?-"};
  all[" Linear"] = {[](Call& call) { return product_plus(call[0], call[1], call.flag("transB"), call[2]); }};
  all[" Attention"] = {fused_attention};
}

}  // namespace weft::detail::onnx::reading
