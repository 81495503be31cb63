// A small GPT. The size of its vocabulary is chosen at run time.
#pragma once

#include <weft/weft.hpp>

using namespace weft;

struct Block {
  static constexpr Index width = 128, heads = 4;

  nn::LayerNorm<width> norm1, norm2;
  nn::Linear<width, 3 * width> qkv;
  nn::Linear<width, width> out;
  nn::Linear<width, 4 * width> widen;
  nn::Linear<4 * width, width> narrow;
  WEFT_MODULE(Block, norm1, norm2, qkv, out, widen, narrow);

  // [n, length, width] to the same
  static auto forward(auto& self, const auto& x) {
    const auto parts = unbind<0>(permute<2, 0, 3, 1, 4>(unflatten<2, 3, heads, dyn>(self.qkv(self.norm1(x)))));
    const auto mixed = scaled_dot_product_attention(parts[0], parts[1], parts[2], {.is_causal = true});
    const auto y = x + self.out(flatten<2>(transpose<1, 2>(mixed)));
    return y + self.narrow(gelu(self.widen(self.norm2(y)), Approximate::tanh));
  }
};

struct Gpt {
  static constexpr Index context = 64;

  nn::Embedding<> tokens;
  nn::Param<Shape<context, Block::width>> positions{nn::init::normal(0, 0.02)};
  nn::Repeated<Block, 4> blocks = {};
  nn::LayerNorm<Block::width> norm = {};
  WEFT_MODULE(Gpt, tokens, positions, blocks, norm);

  static void initialize(auto& self) { nn::init::apply(self.tokens.weight, nn::init::normal(0, 0.02)); }

  // Ids [n, length] to scores for each next token, [n, length, vocabulary]. The embedding serves as the last layer too.
  static auto forward(auto& self, const auto& ids) {
    const auto x = self.tokens(ids) + slice<0>(self.positions, 0, ids.size(1));
    return linear(self.norm(self.blocks(x)), self.tokens.weight);
  }
};
