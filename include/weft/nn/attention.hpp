// Multi-head attention.
#pragma once

#include "weft/nn/linear.hpp"
#include "weft/ops/attention.hpp"

namespace weft::nn { inline namespace WEFT_CONFIG {

/// An optional mask among a layer's call options. It converts from a tensor: a bool one is true where attention is
/// NOT allowed, and one of the model's element type is added to the scores.
class AttentionMask {
 public:
  AttentionMask() = default;

  template <class S, class T, class D>
  AttentionMask(const Tensor<S, T, D>& mask) : state_{detail::handle_of(mask), detail::dtype_of<T>} {
    static_assert(detail::is_floating<T> || std::is_same_v<T, bool>,
                  "an attention mask is bool or floating-point: for 0 and 1, write mask == 0");
  }

 private:
  friend struct detail::Access;

  struct State {
    detail::Handle node = detail::Handle::absent();
    detail::DType type = detail::DType::none;
  };
  State state_;
};

struct MultiheadAttentionOptions {
  double dropout = 0;  ///< of the attention weights
  bool bias = true;
  std::optional<Index> kdim = {};  ///< the key's features, if they are not the query's
  std::optional<Index> vdim = {};  ///< the value's, likewise
  bool batch_first = false;
};

struct MultiheadAttentionCallOptions {
  AttentionMask key_padding_mask = {};  ///< [N, S]
  bool need_weights = false;
  AttentionMask attn_mask = {};  ///< [L, S] or [N * heads, L, S]
  bool average_attn_weights = true;
  bool is_causal = false;  ///< needs no `attn_mask`, and applies on top of one
};

/// `auto [output, weights] = attention(query, key, value)`. The weights are valid only with `need_weights`.
template <class Output>
struct AttentionResult {
  Output output;
  Tensor<AnyShape, typename Output::value_type, typename Output::device_type> weights;
};

}}  // namespace weft::nn::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

template <class X, Index Features>
inline constexpr bool fits_features = ShapeOf<X>::rank <= 0 || agree(extents_of<ShapeOf<X>>.back(), Features);

// The mask as what is added to the scores, or absent.
template <class T, class D>
WEFT_NOINLINE Any<T, D> additive_mask(const char* op, const char* name, const nn::AttentionMask& mask) {
  const auto& [node, type] = Access::state(mask);
  if (node.is_absent()) return absent<T, D>();
  if (node && node->device->shares_host_memory() != shares_host_memory<D>)
    return fail(ErrorCode::invalid_argument, op, ": ", name, " is on another kind of device");
  if (type == dtype_of<T>) return from_handle<T, D>(node);
  if (type == DType::boolean)
    return cast<T>(map_any<kernels::Where, Wide<T>, D>({from_handle<bool, D>(node), -infinity<Wide<T>>, {}}));
  return fail(ErrorCode::invalid_argument, op, ": ", name, " is ", element_type(type).name, ", and must be bool or ",
              dtype_name<T>());
}

// Both masks as one, which broadcasts to `scores`, [N, heads, L, S]. Absent if neither is given.
template <class T, class D>
WEFT_NOINLINE Any<T, D> merge_masks(const char* op, const nn::MultiheadAttentionCallOptions& options,
                                    const Extents& scores, bool batched) {
  Any<T, D> mask = additive_mask<T, D>(op, "attn_mask", options.attn_mask);
  const Any<T, D> padding = additive_mask<T, D>(op, "key_padding_mask", options.key_padding_mask);
  if (!usable_or_absent(op, mask, padding)) return {};
  const Extents shared = part(scores, 2);
  if (mask.valid() && shape_of(mask) != shared) {
    const Extents each = joined(scores[0] * scores[1], shared);
    if (shape_of(mask) != each) {
      return fail(ErrorCode::shape_mismatch, op, ": attn_mask is ", shape_of(mask), ", and must be ", shared, " or ",
                  each);
    }
    mask = reshaped(op, mask, scores);
  }
  if (!padding.valid()) return mask;
  const Extents wanted = batched ? Extents{scores[0], scores[3]} : Extents(scores[3]);
  if (shape_of(padding) != wanted) {
    return fail(ErrorCode::shape_mismatch, op, ": key_padding_mask is ", shape_of(padding), ", and must be ", wanted);
  }
  const Any<T, D> rows = reshaped(op, padding, {scores[0], 1, 1, scores[3]});
  return handle_of(mask).is_absent() ? rows : mask + rows;
}

// The query, the key and the value after their projections.
template <class Model, class T, class D>
std::array<Any<T, D>, 3> project_for_attention(const char* op, const Model& self, const Any<T, D>* const (&inputs)[3]) {
  const bool joint = !handle_of(self.in_proj_weight).is_absent();
  const bool biased = !handle_of(self.in_proj_bias).is_absent();
  const Index width = self.embed_dim;
  const Any<T, D> apart[] = {self.q_proj_weight, self.k_proj_weight, self.v_proj_weight};
  std::array<Any<T, D>, 3> projected;
  for (int first = 0, count = 1; first < 3; first += count) {
    // Neighbours that are one tensor share one product.
    for (count = 1; joint && first + count < 3 && node_of(*inputs[first + count]) == node_of(*inputs[first]);) ++count;
    // A quantized weight has no views, so all its rows are applied.
    const bool is_whole = count == 3 || quantized_of(node_of(self.in_proj_weight)) != nullptr;
    const auto rows = [&](const Any<T, D>& all) {
      return is_whole ? all : narrow(all, 0, first * width, count * width);
    };
    const Any<T, D> weight = joint ? rows(self.in_proj_weight) : apart[first];
    if (!usable(op, weight)) return {};
    if (weight.size(-1) != inputs[first]->size(-1)) {
      return fail(ErrorCode::shape_mismatch, op, ": the ",
                  first == 0   ? "query"
                  : first == 1 ? "key"
                               : "value",
                  " is ", inputs[first]->shape(), ", and must have ", weight.size(-1), " features");
    }
    const Any<T, D> y = linear(*inputs[first], weight, biased ? rows(self.in_proj_bias) : absent<T, D>());
    for (int i = 0; i < count; ++i)
      projected[as_size(first + i)] =
          count == 1 && !is_whole ? y : narrow(y, -1, ((is_whole ? first : 0) + i) * width, width);
  }
  return projected;
}

template <class Model, class T, class D>
WEFT_NOINLINE nn::AttentionResult<Any<T, D>> multihead_attention(const Model& self, const Any<T, D>& query,
                                                                 const Any<T, D>& key, const Any<T, D>& value,
                                                                 const nn::MultiheadAttentionCallOptions& options) {
  const char* op = "MultiheadAttention";
  if (!usable(op, query, key, value)) return {};
  const int rank = query.rank();
  const bool batched = rank == 3;
  const int batch_axis = self.batch_first ? 0 : 1;
  if ((rank != 2 && !batched) || key.rank() != rank ||
      part(shape_of(key), 0, rank - 1) != part(shape_of(value), 0, value.rank() - 1) ||
      (batched && shape_of(key)[batch_axis] != shape_of(query)[batch_axis])) {
    return fail(ErrorCode::shape_mismatch, op, ": query ", shape_of(query), ", key ", shape_of(key), ", value ",
                shape_of(value), ": they must be ",
                self.batch_first ? "[N, L, E] and [N, S, E]" : "[L, N, E] and [S, N, E]", ", or all lack N");
  }

  const auto split_heads = [&](const Any<T, D>& x) -> Any<T, D> {
    const Any<T, D> parts = unflatten(batched ? x : unsqueeze(x, batch_axis), 2, {self.num_heads, -1});
    return permute(parts, {batch_axis, 2, 1 - batch_axis, 3});
  };
  const auto projected = project_for_attention<Model, T, D>(op, self, {&query, &key, &value});
  AttentionInputs<T, D> in{
      split_heads(projected[0]), split_heads(projected[1]), split_heads(projected[2]), {}, absent<bool, D>()};
  if (!usable(op, in.query, in.key, in.value)) return {};
  in.bias = merge_masks<T, D>(op, options, replaced(shape_of(in.query), 3, shape_of(in.key)[2]), batched);
  if (!usable_or_absent(op, in.bias)) return {};

  const AttentionOptions how{.dropout_p = self.training() ? self.dropout : 0, .is_causal = options.is_causal};
  Any<T, D> shown;
  Any<T, D> mixed;
  if (options.need_weights) {
    const auto whole = cast<Wide<T>>(attention_weights(op, in, how));
    const auto weights = dropout_any(op, whole, how.dropout_p, true, max_rank);
    mixed = matrix_product(op, cast<T>(weights), in.value, {});
    shown = cast<T>(options.average_attn_weights ? mean(weights, 1) : weights);
    if (!batched) shown = select(shown, 0, 0);
  } else {
    mixed = attention_any(op, in, how);
  }
  const Extents back = self.batch_first ? Extents{0, 2, 1, 3} : Extents{2, 0, 1, 3};
  return {self.out_proj(reshaped(op, permute(mixed, back), shape_of(query))), shown};
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft::nn { inline namespace WEFT_CONFIG {

/// `MultiheadAttention<512, 8>`, or `MultiheadAttention(embed_dim, num_heads, {...})`. The query and the output are
/// [L, N, E], the key [S, N, kdim] and the value [S, N, vdim]. N comes first with `batch_first`, and may be left out.
/// The weights are [N, L, S], or without `average_attn_weights` [N, heads, L, S].
template <Index Embed = dyn, Index Heads = dyn>
struct MultiheadAttention {
  using CallOptions = MultiheadAttentionCallOptions;

  Param<Shape<dyn, dyn>> in_proj_weight;  ///< absent if kdim or vdim differs from embed_dim; the next three are if not
  Param<Shape<dyn, dyn>> q_proj_weight, k_proj_weight, v_proj_weight;
  Param<Shape<dyn>> in_proj_bias;
  Linear<> out_proj;
  Index embed_dim, num_heads;
  double dropout;
  bool batch_first;
  WEFT_MODULE(MultiheadAttention, in_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight, in_proj_bias, out_proj,
              embed_dim, num_heads, dropout, batch_first);

  MultiheadAttention() : MultiheadAttention(MultiheadAttentionOptions{}) {}

  explicit MultiheadAttention(const MultiheadAttentionOptions& options) : MultiheadAttention(Embed, Heads, options) {
    static_assert(Embed > 0 && Heads > 0 && Embed % Heads == 0,
                  "MultiheadAttention: give embed_dim, and a number of heads that divides it");
  }

  MultiheadAttention(Index embed, Index heads, const MultiheadAttentionOptions& options = {})
      : MultiheadAttention(checked_width(embed, heads, options.dropout), heads, options.kdim.value_or(embed),
                           options.vdim.value_or(embed), options) {}

  template <class Q>
  static AttentionResult<Q> forward(auto& self, const Q& query, const auto& key, const auto& value,
                                    const CallOptions& options) {
    static_assert(detail::same_kind<std::remove_cvref_t<decltype(self)>, Q>);
    static_assert(detail::fits_features<Q, Embed>, "MultiheadAttention: the query's last extent must be embed_dim");
    auto [output, weights] =
        detail::multihead_attention(self, detail::erased(query), detail::erased(key), detail::erased(value), options);
    return {detail::shaped<detail::ShapeOf<Q>>(std::move(output)), std::move(weights)};
  }

  static void weft_offer(auto& self, auto& plan) {
    for (const auto* weight : {&self.in_proj_weight, &self.q_proj_weight, &self.k_proj_weight, &self.v_proj_weight})
      plan.add_matrix(*weight);
  }

 private:
  MultiheadAttention(Index embed, Index heads, Index kdim, Index vdim, const MultiheadAttentionOptions& options)
      : in_proj_weight({3 * embed, embed}, init::xavier_uniform(), kdim == embed && vdim == embed),
        q_proj_weight({embed, embed}, init::xavier_uniform(), !in_proj_weight.present),
        k_proj_weight({embed, kdim}, init::xavier_uniform(), !in_proj_weight.present),
        v_proj_weight({embed, vdim}, init::xavier_uniform(), !in_proj_weight.present),
        in_proj_bias(3 * embed, init::zeros(), options.bias),
        out_proj(embed, embed, {options.bias}),
        embed_dim(embed),
        num_heads(heads),
        dropout(options.dropout),
        batch_first(options.batch_first) {
    out_proj.bias.initializer = init::zeros();
  }

  // After an error, a width that `build` refuses.
  static Index checked_width(Index embed, Index heads, double probability) {
    if (embed > 0 && embed < detail::highest<Index> / 3 && heads > 0 && embed % heads == 0)
      return detail::check_probability("MultiheadAttention", "dropout", probability) ? embed : dyn;
    detail::fail(ErrorCode::invalid_argument, "MultiheadAttention: embed_dim ", embed,
                 " must be a positive multiple of num_heads ", heads);
    return dyn;
  }
};

}}  // namespace weft::nn::WEFT_CONFIG
