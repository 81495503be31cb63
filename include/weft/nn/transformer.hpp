// Transformer layers, and stacks of them. A sequence is [L, N, E], or with `batch_first` [N, L, E], or [L, E].
#pragma once

#include "weft/nn/attention.hpp"
#include "weft/nn/containers.hpp"
#include "weft/nn/normalization.hpp"
#include "weft/nn/state.hpp"
#include "weft/ops/activation.hpp"

namespace weft::nn { inline namespace WEFT_CONFIG {

/// The activation inside the feed-forward network.
enum class TransformerActivation { relu, gelu };

struct TransformerLayerOptions {
  Index dim_feedforward = 2048;
  double dropout = 0.1;
  TransformerActivation activation = TransformerActivation::relu;
  double layer_norm_eps = 1e-5;
  bool batch_first = false;
  bool norm_first = false;
  bool bias = true;
};

/// The masks here and below are those of `MultiheadAttention`.
struct TransformerEncoderLayerCallOptions {
  AttentionMask src_mask = {};
  AttentionMask src_key_padding_mask = {};
  bool is_causal = false;
};

struct TransformerEncoderCallOptions {
  AttentionMask mask = {};
  AttentionMask src_key_padding_mask = {};
  bool is_causal = false;
};

struct TransformerDecoderCallOptions {
  AttentionMask tgt_mask = {};
  AttentionMask memory_mask = {};
  AttentionMask tgt_key_padding_mask = {};
  AttentionMask memory_key_padding_mask = {};
  bool tgt_is_causal = false;
  bool memory_is_causal = false;
};

}}  // namespace weft::nn::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

inline nn::MultiheadAttention<> transformer_attention(Index width, Index heads,
                                                      const nn::TransformerLayerOptions& options) {
  return {width, heads, {.dropout = options.dropout, .bias = options.bias, .batch_first = options.batch_first}};
}

inline nn::LayerNorm<> transformer_norm(Index width, const nn::TransformerLayerOptions& options) {
  return {Extents(width), {.eps = options.layer_norm_eps, .bias = options.bias}};
}

// A residual connection around `body`, with the norm before or after it.
template <class X>
X add_sublayer(const auto& self, const auto& norm, const X& x, const auto& body) {
  const bool before = self.options.norm_first;
  const X y = x + weft::dropout(X(body(before ? X(norm(x)) : x)), self.options.dropout, self.training());
  return before ? y : X(norm(y));
}

template <class X>
X add_attention(const auto& self, const auto& attention, const auto& norm, const X& x, const X* memory,
                const nn::MultiheadAttentionCallOptions& options) {
  return add_sublayer(self, norm, x, [&](const X& query) {
    const X& source = memory != nullptr ? *memory : query;
    return attention(query, source, source, options).output;
  });
}

template <class X>
X add_feed_forward(const auto& self, const auto& norm, const X& x) {
  return add_sublayer(self, norm, x, [&](const X& input) {
    X hidden = self.linear1(input);
    hidden = self.options.activation == nn::TransformerActivation::gelu ? gelu(hidden) : relu(std::move(hidden));
    return self.linear2(weft::dropout(hidden, self.options.dropout, self.training()));
  });
}

// As in PyTorch, the layers of a stack start as copies of one.
void copy_first_layer(auto& layers) {
  for (std::size_t i = 1; i < layers.size(); ++i) nn::copy_state(layers[i], layers[0]);
}

}}  // namespace weft::detail::WEFT_CONFIG

#define WEFT_TRANSFORMER_CONSTRUCTORS(Name)                                         \
  Name() : Name(TransformerLayerOptions{}) {}                                       \
  explicit Name(const TransformerLayerOptions& given) : Name(Width, Heads, given) { \
    static_assert(Width > 0 && Heads > 0 && Width % Heads == 0,                     \
                  #Name ": give d_model, and a number of heads that divides it");   \
  }                                                                                 \
  static_assert(true)

#define WEFT_TRANSFORMER_STACK_CONSTRUCTORS(Name)                                              \
  explicit Name(const Layer& layer = {}, const std::optional<LayerNorm<>>& last_norm = {})     \
    requires(Count != dyn)                                                                     \
      : layers(layer), norm(last_norm) {}                                                      \
  Name(const Layer& layer, Index num_layers, const std::optional<LayerNorm<>>& last_norm = {}) \
    requires(Count == dyn)                                                                     \
      : layers(layer, num_layers), norm(last_norm) {}                                          \
  static_assert(true)

namespace weft::nn { inline namespace WEFT_CONFIG {

/// Self-attention and a feed-forward network: `TransformerEncoderLayer<512, 8>`, or
/// `TransformerEncoderLayer(d_model, nhead, {...})`. `layer(src, {.is_causal = true})` has the shape of `src`.
template <Index Width = dyn, Index Heads = dyn>
struct TransformerEncoderLayer {
  using CallOptions = TransformerEncoderLayerCallOptions;

  MultiheadAttention<> self_attn;
  Linear<> linear1, linear2;
  LayerNorm<> norm1, norm2;
  TransformerLayerOptions options;
  WEFT_MODULE(TransformerEncoderLayer, self_attn, linear1, linear2, norm1, norm2, options);
  WEFT_TRANSFORMER_CONSTRUCTORS(TransformerEncoderLayer);

  TransformerEncoderLayer(Index d_model, Index nhead, const TransformerLayerOptions& given = {})
      : self_attn(detail::transformer_attention(d_model, nhead, given)),
        linear1(d_model, given.dim_feedforward, {given.bias}),
        linear2(given.dim_feedforward, d_model, {given.bias}),
        norm1(detail::transformer_norm(d_model, given)),
        norm2(norm1),
        options(given) {}

  template <detail::IsTensor X>
  static X forward(auto& self, const X& src, const CallOptions& call) {
    static_assert(detail::fits_features<X, Width>, "TransformerEncoderLayer: the input's last extent must be d_model");
    auto x = detail::erased(src);
    x = detail::add_attention<decltype(x)>(
        self, self.self_attn, self.norm1, x, nullptr,
        {.key_padding_mask = call.src_key_padding_mask, .attn_mask = call.src_mask, .is_causal = call.is_causal});
    return detail::add_feed_forward(self, self.norm2, x);
  }
};

/// As `TransformerEncoderLayer`, with attention to a second sequence: `layer(tgt, memory, {.tgt_is_causal = true})`.
template <Index Width = dyn, Index Heads = dyn>
struct TransformerDecoderLayer {
  using CallOptions = TransformerDecoderCallOptions;

  MultiheadAttention<> self_attn, multihead_attn;
  Linear<> linear1, linear2;
  LayerNorm<> norm1, norm2, norm3;
  TransformerLayerOptions options;
  WEFT_MODULE(TransformerDecoderLayer, self_attn, multihead_attn, linear1, linear2, norm1, norm2, norm3, options);
  WEFT_TRANSFORMER_CONSTRUCTORS(TransformerDecoderLayer);

  TransformerDecoderLayer(Index d_model, Index nhead, const TransformerLayerOptions& given = {})
      : self_attn(detail::transformer_attention(d_model, nhead, given)),
        multihead_attn(self_attn),
        linear1(d_model, given.dim_feedforward, {given.bias}),
        linear2(given.dim_feedforward, d_model, {given.bias}),
        norm1(detail::transformer_norm(d_model, given)),
        norm2(norm1),
        norm3(norm1),
        options(given) {}

  template <detail::IsTensor X>
  static X forward(auto& self, const X& tgt, const auto& memory, const CallOptions& call) {
    static_assert(detail::fits_features<X, Width>, "TransformerDecoderLayer: the input's last extent must be d_model");
    auto x = detail::erased(tgt);
    x = detail::add_attention<decltype(x)>(
        self, self.self_attn, self.norm1, x, nullptr,
        {.key_padding_mask = call.tgt_key_padding_mask, .attn_mask = call.tgt_mask, .is_causal = call.tgt_is_causal});
    x = detail::add_attention(self, self.multihead_attn, self.norm2, x, &detail::erased(memory),
                              {.key_padding_mask = call.memory_key_padding_mask,
                               .attn_mask = call.memory_mask,
                               .is_causal = call.memory_is_causal});
    return detail::add_feed_forward(self, self.norm3, x);
  }
};

/// Encoder layers in turn, and then a norm if one is given: `TransformerEncoder<TransformerEncoderLayer<512, 8>, 6>`,
/// or `TransformerEncoder(layer, num_layers, LayerNorm(512))`, which needs a heap.
template <class Layer, Index Count = dyn>
struct TransformerEncoder {
  using CallOptions = TransformerEncoderCallOptions;

  Repeated<Layer, Count> layers;
  std::optional<LayerNorm<>> norm;
  WEFT_MODULE(TransformerEncoder, layers, norm);
  WEFT_TRANSFORMER_STACK_CONSTRUCTORS(TransformerEncoder);

  static void initialize(auto& self) { detail::copy_first_layer(self.layers.layers); }

  template <detail::IsTensor X>
  static X forward(auto& self, const X& src, const CallOptions& call) {
    const X y =
        self.layers(src, TransformerEncoderLayerCallOptions{call.mask, call.src_key_padding_mask, call.is_causal});
    return self.norm ? X((*self.norm)(y)) : y;
  }
};

/// As `TransformerEncoder`, of decoder layers: `decoder(tgt, memory, {...})`.
template <class Layer, Index Count = dyn>
struct TransformerDecoder {
  using CallOptions = TransformerDecoderCallOptions;

  Repeated<Layer, Count> layers;
  std::optional<LayerNorm<>> norm;
  WEFT_MODULE(TransformerDecoder, layers, norm);
  WEFT_TRANSFORMER_STACK_CONSTRUCTORS(TransformerDecoder);

  static void initialize(auto& self) { detail::copy_first_layer(self.layers.layers); }

  template <detail::IsTensor X>
  static X forward(auto& self, const X& tgt, const auto& memory, const CallOptions& call) {
    const X y = self.layers(tgt, memory, call);
    return self.norm ? X((*self.norm)(y)) : y;
  }
};

}}  // namespace weft::nn::WEFT_CONFIG

#undef WEFT_TRANSFORMER_CONSTRUCTORS
#undef WEFT_TRANSFORMER_STACK_CONSTRUCTORS
