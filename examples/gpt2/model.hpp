// GPT-2, with the keys of its published weight file, and a cache of keys and values.
#pragma once

#include <string>
#include <vector>
#include <weft/weft.hpp>

namespace gpt2 {

using namespace weft;

// The defaults are the smallest published model's.
struct Sizes {
  Index vocabulary = 50257, context = 1024, width = 768, heads = 12, layers = 12;
  double epsilon = 1e-5;
};

// What attention has seen: [layers, keys and values, heads, context, width of a head].
template <class D>
struct Cache {
  Cache(const D& dev, const Sizes& sizes)
      : seen(empty(dev, {sizes.layers, 2, sizes.heads, sizes.context, sizes.width / sizes.heads})) {}

  Tensor<Shape<dyn, 2, dyn, dyn, dyn>, float, D> seen;
  Index length = 0;
};

struct Attention {
  nn::Linear<> c_attn, c_proj;
  Index heads;
  WEFT_MODULE(Attention, c_attn, c_proj, heads);

  // [length, width] to the same. With a cache, `x` follows the tokens that it holds.
  static auto forward(auto& self, const auto& x, auto* cache, Index layer) {
    const Index length = x.size(0);
    const auto parts = permute<1, 2, 0, 3>(reshape(self.c_attn(x), {length, 3, self.heads, -1}));
    auto keys_and_values = slice<0>(parts, 1, 3);
    const Index past = cache != nullptr ? cache->length : 0;
    if (cache != nullptr) {
      const auto seen = select<0>(cache->seen, layer);
      assign(narrow<2>(seen, past, length), keys_and_values);
      keys_and_values = narrow<2>(seen, 0, past + length);
    }
    const auto mixed = scaled_dot_product_attention(select<0>(parts, 0), select<0>(keys_and_values, 0),
                                                    select<0>(keys_and_values, 1), {.is_causal_lower_right = true});
    return self.c_proj(flatten<1>(transpose<0, 1>(mixed)));
  }
};

struct Mlp {
  nn::Linear<> c_fc, c_proj;
  WEFT_MODULE(Mlp, c_fc, c_proj);

  static auto forward(auto& self, const auto& x) { return self.c_proj(gelu(self.c_fc(x), Approximate::tanh)); }
};

struct Block {
  nn::LayerNorm<> ln_1, ln_2;
  Attention attn;
  Mlp mlp;
  WEFT_MODULE(Block, ln_1, ln_2, attn, mlp);

  explicit Block(const Sizes& s)
      : ln_1(s.width, {.eps = s.epsilon}),
        ln_2(ln_1),
        attn{{s.width, 3 * s.width}, {s.width, s.width}, s.heads},
        mlp{{s.width, 4 * s.width}, {4 * s.width, s.width}} {}

  static auto forward(auto& self, const auto& x, auto* cache, Index layer) {
    const auto y = x + self.attn(self.ln_1(x), cache, layer);
    return y + self.mlp(self.ln_2(y));
  }
};

struct Model {
  nn::Embedding<> wte, wpe;
  std::vector<Block> h;
  nn::LayerNorm<> ln_f;
  WEFT_MODULE(Model, wte, wpe, h, ln_f);

  explicit Model(const Sizes& s = {})
      : wte(s.vocabulary, s.width), wpe(s.context, s.width), h(s.layers, Block(s)), ln_f(s.width, {.eps = s.epsilon}) {}

  // Ids [length] to features [length, width].
  template <class S, class D>
  static auto forward(auto& self, const Tensor<S, std::int64_t, D>& ids, Cache<D>* cache = nullptr) {
    const Index past = cache != nullptr ? cache->length : 0;
    Tensor<Shape<dyn, dyn>, float, D> x = self.wte(ids) + self.wpe(arange(ids.device(), past, past + ids.size(0)));
    Index layer = 0;
    for (const auto& block : self.h) x = block(x, cache, layer++);
    if (cache != nullptr) cache->length += ids.size(0);
    return self.ln_f(x);
  }

  // Features [..., width] to a score for each next token, [..., vocabulary].
  static auto scores(const auto& self, const auto& features) { return linear(features, self.wte.weight); }
};

// From the folder's config.json.
Sizes read_sizes(const std::string& folder);

// The file keeps each linear layer as [in, out], and a causal mask that is not a weight. A file that was saved with
// the language model's head has a prefix on its keys.
template <class D>
auto load(const D& dev, const std::string& folder, const Sizes& sizes, int bits = 32) {
  const std::string path = folder + "/model.safetensors";
  io::LoadOptions options{.transpose = {"h.*.attn.*.weight", "h.*.mlp.*.weight"},
                          .skip = {"h.*.attn.bias", "h.*.attn.masked_bias"},
                          .convert_dtype = true};
  for (const io::Contents contents = io::inspect(path).value(); const io::TensorInfo& each : contents.tensors) {
    if (each.key.starts_with("transformer.")) options.prefix = "transformer";
  }

  // A token reads one row of the table of positions, so making that smaller would save no time.
  auto model = (bits == 32 ? io::load_model(dev, Model(sizes), path, options)
                           : io::load_model(dev, Model(sizes), path, options, {.bits = bits, .skip = {"wpe"}}))
                   .value();
  model.eval();
  return model;
}

}  // namespace gpt2
