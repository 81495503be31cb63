// A Llama, with the keys of its published weight file, adapters, and a cache of keys and values.
#pragma once

#include <optional>
#include <vector>
#include <weft/weft.hpp>

#include "config.hpp"

namespace llama {

using namespace weft;

// What attention has seen: [layers, keys and values, heads, capacity, width of a head].
template <class T, class D>
struct Cache {
  Cache(const D& dev, const Config& config, Index capacity)
      : seen(empty<T>(dev, {config.layers, 2, config.key_heads, capacity, config.head_width})) {}

  Tensor<AnyShape, T, D> seen;
  Index length = 0;
};

// What every layer needs to know of a call.
template <class T, class D>
struct Place {
  Tensor<AnyShape, float, D> cosine, sine;
  Cache<T, D>* cache;
  Index layer = 0;
};

inline nn::LoRA<> projection(const char* name, Index in, Index out, const Adapters& adapters) {
  return {
      in, out, {.r = adapters.layers.contains(name) ? adapters.rank : 0, .lora_alpha = adapters.alpha, .bias = false}};
}

struct Attention {
  nn::LoRA<> q_proj, k_proj, v_proj, o_proj;
  Index head_width;
  WEFT_MODULE(Attention, q_proj, k_proj, v_proj, o_proj, head_width);

  Attention(const Config& c, const Adapters& adapters)
      : q_proj(projection("q_proj", c.width, c.heads * c.head_width, adapters)),
        k_proj(projection("k_proj", c.width, c.key_heads * c.head_width, adapters)),
        v_proj(projection("v_proj", c.width, c.key_heads * c.head_width, adapters)),
        o_proj(projection("o_proj", c.heads * c.head_width, c.width, adapters)),
        head_width(c.head_width) {}

  // [length, width] to the same.
  template <class X>
  static X forward(auto& self, const X& x, const auto& place) {
    const auto heads = [&](const X& y) -> X { return transpose(unflatten(y, 1, {-1, self.head_width}), 0, 1); };
    const X query = rotary_embedding(heads(self.q_proj(x)), place.cosine, place.sine);
    X pair[] = {rotary_embedding(heads(self.k_proj(x)), place.cosine, place.sine), heads(self.v_proj(x))};
    for (Index side = 0; place.cache != nullptr && side < 2; ++side) {
      const X seen = select(select(place.cache->seen, 0, place.layer), 0, side);
      assign(narrow(seen, 1, place.cache->length, x.size(0)), pair[side]);
      pair[side] = narrow(seen, 1, 0, place.cache->length + x.size(0));
    }
    const X mixed =
        scaled_dot_product_attention(query, pair[0], pair[1], {.enable_gqa = true, .is_causal_lower_right = true});
    return self.o_proj(X(flatten(transpose(mixed, 0, 1), 1)));
  }
};

struct Mlp {
  nn::LoRA<> gate_proj, up_proj, down_proj;
  WEFT_MODULE(Mlp, gate_proj, up_proj, down_proj);

  Mlp(const Config& c, const Adapters& adapters)
      : gate_proj(projection("gate_proj", c.width, c.inner_width, adapters)),
        up_proj(projection("up_proj", c.width, c.inner_width, adapters)),
        down_proj(projection("down_proj", c.inner_width, c.width, adapters)) {}

  static auto forward(auto& self, const auto& x) { return self.down_proj(silu(self.gate_proj(x)) * self.up_proj(x)); }
};

struct Layer {
  nn::RMSNorm<> input_layernorm, post_attention_layernorm;
  Attention self_attn;
  Mlp mlp;
  WEFT_MODULE(Layer, input_layernorm, post_attention_layernorm, self_attn, mlp);

  Layer(const Config& c, const Adapters& adapters)
      : input_layernorm(c.width, {.eps = c.epsilon}),
        post_attention_layernorm(input_layernorm),
        self_attn(c, adapters),
        mlp(c, adapters) {}

  static auto forward(auto& self, const auto& x, const auto& place) {
    const auto y = x + self.self_attn(self.input_layernorm(x), place);
    return y + self.mlp(self.post_attention_layernorm(y));
  }
};

struct Decoder {
  nn::Embedding<> embed_tokens;
  std::vector<Layer> layers;
  nn::RMSNorm<> norm;
  WEFT_MODULE(Decoder, embed_tokens, layers, norm);
};

struct Model {
  Decoder model;
  std::optional<nn::Linear<>> lm_head;
  Config config;
  WEFT_MODULE(Model, model, lm_head, config);

  explicit Model(const Config& c = {}, const Adapters& adapters = {})
      : model{{c.vocabulary, c.width}, std::vector(c.layers, Layer(c, adapters)), {c.width, {.eps = c.epsilon}}},
        config(c) {
    if (!c.is_tied) lm_head = nn::Linear(c.width, c.vocabulary, {.bias = false});
  }

  // Ids [length] to features [length, width]. With a cache, they follow the tokens that it holds.
  template <class Self, class T = typename Self::value_type, class D = typename Self::device_type>
  static auto forward(const Self& self, const Tensor<AnyShape, std::int64_t, typename Self::device_type>& ids,
                      Cache<T, D>* cache = nullptr) {
    const Index past = cache != nullptr ? cache->length : 0;
    const auto angles =
        rotary_angles(arange(ids.device(), past, past + ids.size(0)), self.config.head_width, self.config.rotary_base);
    Place<T, D> place{cos(angles), sin(angles), cache};
    Tensor<AnyShape, T, D> x = self.model.embed_tokens(ids);
    for (const auto& layer : self.model.layers) {
      x = layer(x, place);
      ++place.layer;
    }
    if (cache != nullptr) cache->length += ids.size(0);
    return self.model.norm(x);
  }

  // Features [..., width] to a score for each next token, [..., vocabulary].
  static auto scores(const auto& self, const auto& features) {
    return cast<float>(linear(features, self.lm_head ? self.lm_head->weight : self.model.embed_tokens.weight));
  }
};

// The adapters start as nothing. With 8 or 4 `bits`, the weights are quantized as they are read.
template <class T, class D>
Built<Model, T, D> load(const D& dev, const std::string& folder, const Adapters& adapters = {}, int bits = 0) {
  const Model description(read_config(folder), adapters);
  io::LoadOptions options{.skip = {"**.lora_A", "**.lora_B", "**.rotary_emb"}, .convert_dtype = true};
  if (description.config.is_tied) options.skip.emplace_back("lm_head");
  const std::string path = folder + "/model.safetensors";
  auto loaded =
      [&] {
        if constexpr (std::is_same_v<T, float>) {
          if (bits != 0) return io::load_model(dev, description, path, options, {.bits = bits});
        }
        return io::load_model<T>(dev, description, path, options);
      }()
          .value();
  loaded.eval();
  return loaded;
}

}  // namespace llama
