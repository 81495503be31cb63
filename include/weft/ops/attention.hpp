// Scaled dot-product attention.
#pragma once

#include <optional>

#include "weft/kernels/attention.hpp"
#include "weft/ops/dropout.hpp"
#include "weft/ops/matmul.hpp"
#include "weft/ops/ranges.hpp"
#include "weft/ops/softmax.hpp"

namespace weft { inline namespace WEFT_CONFIG {

struct AttentionOptions {
  double dropout_p = 0;              ///< applied whenever it is not 0, in any mode
  bool is_causal = false;            ///< query i sees the keys up to i, of those that the mask allows
  std::optional<double> scale = {};  ///< 1 / sqrt(E) by default

  /// The query has a multiple of the key's and the value's heads, on the third axis from the end.
  bool enable_gqa = false;

  /// As `is_causal`, but the last query sees the last key. So queries that follow a cache see all of it.
  bool is_causal_lower_right = false;
};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

template <class X>
concept HoldsFloats = is_floating<ElementOf<X>>;

// A mask is added to the scores, or says which keys a query may see. At most one of the two is not absent.
template <class T, class D>
struct AttentionInputs {
  Any<T, D> query, key, value, bias;
  Any<bool, D> allowed;
};

constexpr Verdict attention_rule(const Extents& query, const Extents& key, const Extents& value, const Extents& mask) {
  const int least = smaller(query.size(), smaller(key.size(), value.size()));
  if (least < 2) return {"the query, the key and the value each need two axes", least, 2};
  if (!agree(query.back(), key.back()))
    return {"the query's and the key's last extents differ", query.back(), key.back()};
  const auto rows = [](const Extents& x) { return x[x.size() - 2]; };
  const auto batch = [](const Extents& x) { return part(x, 0, x.size() - 2); };
  if (!agree(rows(key), rows(value))) return {"there must be one value for each key", rows(value), rows(key)};
  Verdict verdict = broadcast_rule(batch(query), batch(key));
  if (verdict.problem == nullptr) verdict = broadcast_rule(verdict.extents, batch(value));
  if (verdict.problem != nullptr) return verdict;
  const Verdict fit = broadcast_to_rule(mask, joined(verdict.extents, {rows(query), rows(key)}));
  if (fit.problem != nullptr) return {"the mask does not broadcast to [..., queries, keys]", fit.got, fit.want};
  return joined(verdict.extents, {rows(query), value.back()});
}

// As a key or a value counts with `enable_gqa`.
constexpr Extents with_heads_of(const Extents& query, const Extents& x) {
  if (query.size() < 3 || x.size() < 3) return x;
  const Index heads = query[query.size() - 3], own = x[x.size() - 3];
  return own > 0 && (heads == dyn || heads % own == 0)
             ? replaced(x, x.size() - 3, heads > own || heads == dyn ? heads : own)
             : x;
}

// The compiler does not know the options.
constexpr Verdict static_attention_rule(const Extents& query, const Extents& key, const Extents& value,
                                        const Extents& mask) {
  return attention_rule(query, with_heads_of(query, key), with_heads_of(query, value), mask);
}

inline double attention_scale(const AttentionOptions& options, Index depth) {
  return options.scale ? *options.scale : 1 / WEFT_LIBC(sqrt)(static_cast<double>(larger<Index>(depth, 1)));
}

// All the weights, [..., queries, keys], before dropout. They are made of ops, and have every derivative.
template <class T, class D>
WEFT_NOINLINE Any<T, D> attention_weights(const char* op, const AttentionInputs<T, D>& in,
                                          const AttentionOptions& options) {
  if (!usable(op, in.query, in.key)) return {};
  const auto scale = static_cast<Wide<T>>(attention_scale(options, shape_of(in.query).back()));
  Any<T, D> scores = matrix_product(op, in.query * scale, in.key, {false, true});
  if (in.bias.valid()) scores = scores + in.bias;
  if (in.allowed.valid()) scores = where(in.allowed, scores, -infinity<Wide<T>>);
  if (options.is_causal) {
    const auto places = [&](const Any<T, D>& x) {
      return cumsum(full_any<Wide<T>>(op, x.device(), shape_of(x)[x.rank() - 2], 1), 0);
    };
    scores = where(unsqueeze(places(in.query), 1) < places(in.key), -infinity<Wide<T>>, scores);
  }
  const Any<bool, D> blind = sum(cast<T>(scores != -infinity<Wide<T>>), -1, true) == 0;
  return where(blind, 0, softmax(where(blind, 0, scores), -1));
}

// [batch..., rows, columns] with contiguous rows, and its other axes in the order in which those of `like` lie.
template <class T, class D>
WEFT_NOINLINE Any<T, D> allocate_heads(const char* op, const Any<T, D>& like, const Extents& extents) {
  const Layout lines{part(extents, 0, extents.size() - 1), broadcast_strides(layout_of(like), extents)};
  return allocate<T>(op, like, extents, joined(memory_order(lines), extents.size() - 1));
}

template <class U, class T, class D>
kernels::Heads<U> heads_of(const Any<T, D>& x, int rank) {
  return {data_of(x), x.valid() ? broadcast_strides(layout_of(x), repeated(rank, 1)) : Extents()};
}

template <class T, class D>
WEFT_NOINLINE kernels::Attention<T> attention_kernel(const AttentionInputs<T, D>& in, const AttentionOptions& options,
                                                     const Any<std::int64_t, D>& seed, const Any<T, D>& out,
                                                     const Any<Wide<T>, D>& statistics) {
  const int rank = out.rank();
  return {.batch = part(shape_of(out), 0, rank - 2),
          .queries = in.query.size(-2),
          .keys = in.key.size(-2),
          .depth = in.key.size(-1),
          .value_depth = in.value.size(-1),
          .query = heads_of<const T>(in.query, rank),
          .key = heads_of<const T>(in.key, rank),
          .value = heads_of<const T>(in.value, rank),
          .bias = heads_of<const T>(in.bias, rank),
          .allowed = heads_of<const bool>(in.allowed, rank),
          .causal = options.is_causal,
          .scale = static_cast<Wide<T>>(attention_scale(options, in.key.size(-1))),
          .dropout = static_cast<Wide<T>>(options.dropout_p),
          .seed = data_of(seed),
          .out = heads_of<T>(out, rank),
          .statistics = data_of(statistics)};
}

template <class T, class D>
WEFT_NOINLINE void attention_backward_by_ops(const char* op, const AttentionInputs<T, D>& in,
                                             const AttentionOptions& options, const Pass<T, D>& pass) {
  const Any<T, D> g = pass.gradient();
  AttentionInputs<T, D> whole = in;
  whole.query = expand(in.query, replaced(shape_of(g), g.rank() - 1, in.query.size(-1)));
  const Any<T, D> weights = attention_weights(op, whole, options);
  const Any<T, D> for_weights = matrix_product(op, g, in.value, {false, true});
  const Any<T, D> slopes = weights * (for_weights - sum(weights * for_weights, -1, true));
  const Any<T, D> scaled = slopes * static_cast<Wide<T>>(attention_scale(options, in.key.size(-1)));
  if (pass.wants(0)) pass.give(0, sum_to(op, matrix_product(op, scaled, in.key, {}), shape_of(in.query)));
  if (pass.wants(1)) pass.give(1, sum_to(op, matrix_product(op, scaled, in.query, {true, false}), shape_of(in.key)));
  if (pass.wants(2)) pass.give(2, sum_to(op, matrix_product(op, weights, g, {true, false}), shape_of(in.value)));
  if (pass.wants(3)) pass.give(3, sum_to(op, slopes, shape_of(in.bias)));
}

struct AttentionOp {
  static constexpr const char* name = "attention";
  static constexpr const char* operands[] = {"query", "key", "value", "added mask", "bool mask"};
  static constexpr int required = 3;
  double dropout_p, scale;
  bool is_causal, has_scale;

  AttentionOptions options() const { return {dropout_p, is_causal, has_scale ? std::optional(scale) : std::nullopt}; }

  static Verdict rule(const Extents& query, const Extents& key, const Extents& value, const Extents& bias,
                      const Extents& allowed) {
    return attention_rule(query, key, value, bias != left_out ? bias : allowed != left_out ? allowed : Extents());
  }

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& query, const Any<T, D>& key, const Any<T, D>& value,
                    const Any<T, D>& bias, const Any<bool, D>& allowed) const {
    const char* op = call.op;
    if (!check_probability(op, "dropout_p", dropout_p)) return {};
    Any<T, D> out = allocate_heads(op, query, call.extents);
    const auto statistics = will_record(query, key, value, bias)
                                ? allocate<Wide<T>>(op, out, replaced(call.extents, call.extents.size() - 1, 2))
                                : absent<Wide<T>, D>();
    const auto seed = dropout_p > 0 ? randint_any<std::int64_t>(query.device(), {}, 0, highest<std::int64_t>)
                                    : absent<std::int64_t, D>();
    if (!usable(op, out) || !usable_or_absent(op, statistics, seed)) return {};
    const auto kernel = attention_kernel<T, D>({query, key, value, bias, allowed}, options(), seed, out, statistics);
    if (!(out.numel() == 0 || kernel.keys == 0 ? fill_elements(op, out, 0) : launch(out, op, kernel))) return {};
    return saving(call, out, {query, key, value, bias, allowed, seed, out, statistics});
  }

  template <class T, class D>
  WEFT_NOINLINE void backward(Pass<T, D>& pass) const {
    const char* op = pass.op();
    const AttentionInputs<T, D> in{pass.saved(0), pass.saved(1), pass.saved(2), pass.saved(3), saved_as<bool>(pass, 4)};
    if (pass.recorded() && dropout_p == 0) return attention_backward_by_ops(op, in, options(), pass);

    const Any<T, D> out = pass.saved(6);
    const Any<T, D> given = pass.gradient();
    const auto first =
        attention_kernel(in, options(), saved_as<std::int64_t>(pass, 5), out, saved_as<Wide<T>>(pass, 7));
    const bool is_empty = out.numel() == 0 || first.keys == 0;
    Any<T, D> gradients[4];
    kernels::Heads<T> heads[4] = {};
    for (int i = 0; i < 4; ++i) {
      if (!pass.wants(i)) continue;
      const Any<T, D> x = pass.saved(i);
      gradients[i] = i == 3 ? allocate<T>(op, x, joined(first.batch, {first.queries, first.keys}))
                            : allocate_heads(op, x, joined(first.batch, part(x.shape(), x.rank() - 2)));
      if (!gradients[i].valid() || ((i == 3 || is_empty) && !fill_elements(op, gradients[i], 0))) return;
      heads[i] = heads_of<T>(gradients[i], out.rank());
    }
    const kernels::AttentionGradient<T> kernel{
        first, heads_of<const T>(given, out.rank()), heads[0], heads[1], heads[2], heads[3]};
    if (!is_empty && !launch(out, op, kernel)) return;
    for (int i = 0; i < 4; ++i) {
      if (pass.wants(i)) pass.give_raw(i, sum_to(op, std::move(gradients[i]), pass.shape(i)));
    }
  }
};

template <class T, class D>
WEFT_NOINLINE Any<T, D> attention_any(const char* op, const AttentionInputs<T, D>& in, const AttentionOptions& how) {
  static_assert(is_floating<T>, "scaled_dot_product_attention: the elements must be floating-point");
  if constexpr (!freestanding) {
    if (how.dropout_p != 0 && is_nested()) {  // even weights on an identity matrix reveal the kernel's mask
      const Verdict verdict = attention_rule(shape_of(in.query), shape_of(in.key), shape_of(in.value),
                                             in.bias.valid() ? shape_of(in.bias) : shape_of(in.allowed));
      if (!accepted(op, verdict, "query ", in.query, ", key ", in.key, ", value ", in.value)) return {};
      AttentionInputs<T, D> whole = in;
      whole.query = expand(in.query, replaced(verdict.extents, verdict.extents.size() - 1, shape_of(in.query).back()));
      const Index keys = shape_of(in.key)[in.key.rank() - 2];
      const auto blank = [&](const Any<T, D>& x) {
        return filled<T>(op, x, replaced(shape_of(x), x.rank() - 1, 1), 0);
      };
      const Any<T, D> kept = apply(op, AttentionOp{how.dropout_p, 0, false, false}, blank(whole.query), blank(in.key),
                                   erased(eye<T>(in.key.device(), keys)), absent<T, D>(), absent<bool, D>());
      const Any<T, D> weights = attention_weights(op, whole, how) * (how.dropout_p < 1 ? 1 / (1 - how.dropout_p) : 0);
      return matrix_product(op, where(kept > 0, weights, 0), in.value, {});
    }
  }
  const AttentionOp attention{how.dropout_p, how.scale.value_or(0), how.is_causal, how.scale.has_value()};
  return apply(op, attention, in.query, in.key, in.value, in.bias, in.allowed);
}

// Turns `is_causal_lower_right` into a mask, or into less. A graph needs the same ops at every length.
template <class T, class D>
void mask_lower_right(AttentionInputs<T, D>& in, AttentionOptions& how) {
  const Index queries = shape_of(in.query)[in.query.rank() - 2], keys = shape_of(in.key)[in.key.rank() - 2];
  if (thread_tapes.tracer == nullptr && (queries == 1 || queries == keys)) {
    how.is_causal = queries > 1;
    return;
  }
  const D device = in.query.device();
  const Any<bool, D> seen = erased(arange(device, keys) <= unsqueeze(arange(device, keys - queries, keys), 1));
  if (in.bias.valid()) {
    in.bias = where(seen, in.bias, -infinity<Wide<T>>);
  } else {
    in.allowed = in.allowed.valid() ? in.allowed & seen : seen;
  }
}

// The heads of the query that share a key get an axis of their own, along which the key and the value broadcast.
template <class T, class D>
Any<T, D> attend_in_groups(const char* op, AttentionInputs<T, D> in, const AttentionOptions& how, Index groups) {
  const auto split = [&](auto& x) {
    const int axis = x.rank() - 3;
    if (!x.valid() || axis < 0) return;
    const Index heads = shape_of(x)[axis], outer = heads == 1 ? 1 : groups;
    x = reshaped(op, x, inserted(replaced(shape_of(x), axis, heads / outer), axis, outer));
  };
  split(in.query), split(in.key), split(in.value), split(in.bias), split(in.allowed);
  const Any<T, D> y = attention_any(op, in, how);
  return y.valid() ? flatten(y, -4, -3) : y;
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> attend(const char* op, AttentionInputs<T, D> in, AttentionOptions how) {
  if (!how.enable_gqa && !how.is_causal_lower_right) return attention_any(op, in, how);
  if (!usable(op, in.query, in.key, in.value) || !usable_or_absent(op, in.bias, in.allowed)) return {};
  if (how.is_causal && how.is_causal_lower_right)
    return fail(ErrorCode::invalid_argument, op, ": set is_causal or is_causal_lower_right, but not both");
  const Extents query = shape_of(in.query), key = shape_of(in.key), value = shape_of(in.value);
  const Verdict verdict = (how.enable_gqa ? static_attention_rule : attention_rule)(
      query, key, value, in.bias.valid() ? shape_of(in.bias) : shape_of(in.allowed));
  if (!accepted(op, verdict, "query ", query, ", key ", key, ", value ", value)) return {};
  if (how.is_causal_lower_right) mask_lower_right(in, how);
  const auto heads = [](const Extents& x) { return x.size() >= 3 ? x[x.size() - 3] : 1; };
  const Index groups = larger(heads(key), heads(value));
  if (!how.enable_gqa || groups >= heads(query)) return attention_any(op, in, how);
  if (heads(key) != heads(value))
    return fail(ErrorCode::shape_mismatch, op, ": the key ", key, " and the value ", value, " need as many heads");
  return attend_in_groups(op, in, how, groups);
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// softmax(scale * query x key^T + mask) x value: [..., L, E], [..., S, E] and [..., S, V] give [..., L, V], and the
/// leading axes broadcast. The mask broadcasts to [..., L, S]. It is added to the scores or, if it is bool, is true
/// where a query may see a key. A query that sees no key gets zeros.
template <detail::IsTensor Q, detail::IsTensor K, detail::IsTensor V, detail::MaybeTensor M>
auto scaled_dot_product_attention(const Q& query, const K& key, const V& value, const M& attn_mask,
                                  const AttentionOptions& options = {}) {
  using Rule = detail::ShapeRule<detail::static_attention_rule, detail::ShapeOf<Q>, detail::ShapeOf<K>,
                                 detail::ShapeOf<V>, detail::ShapeOr<M, Shape<>>>;
  static_assert(
      detail::same_extent<Rule::got, Rule::want>,
      "scaled_dot_product_attention: the shapes must be [..., L, E], [..., S, E], [..., S, V] and [..., L, S]");
  using D = detail::DeviceOf<Q>;
  using First = detail::AsStored<Q>;
  detail::AttentionInputs<typename First::Operand, D> in{
      detail::operand<First>(query), detail::operand<First>(key), detail::operand<First>(value),
      detail::operand<First>(detail::None{}), detail::absent<bool, D>()};
  if constexpr (detail::IsMask<M>) {
    in.allowed = detail::operand<detail::Any<bool, D>>(attn_mask);
  } else if constexpr (detail::IsTensor<M> && !detail::HoldsFloats<M>) {
    static_assert(!detail::IsTensor<M>, "an attention mask is bool or floating-point: for 0 and 1, write mask != 0");
  } else {
    in.bias = detail::operand<First>(attn_mask);
  }
  return detail::result<typename Rule::Result, Q>(detail::attend("scaled_dot_product_attention", in, options));
}

/// With no mask: `scaled_dot_product_attention(q, k, v, {.is_causal = true})`.
template <detail::IsTensor Q, detail::IsTensor K, detail::IsTensor V>
auto scaled_dot_product_attention(const Q& query, const K& key, const V& value, const AttentionOptions& options = {}) {
  return scaled_dot_product_attention(query, key, value, detail::None{}, options);
}

}}  // namespace weft::WEFT_CONFIG
