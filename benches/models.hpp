// The models of peers/workloads.py, but for those of resnet.hpp.
#pragma once

#include <weft/weft.hpp>

namespace weft::bench {

template <Index A, Index B, Index C, Index D>
using Mlp = nn::Sequential<nn::Linear<A, B>, nn::ReLU, nn::Linear<B, C>, nn::ReLU, nn::Linear<C, D>>;

template <Index In, Index Out>
using ConvRelu = nn::Sequential<nn::Conv2d<In, Out, 3, 1, 1>, nn::ReLU>;

using Cnn = nn::Sequential<ConvRelu<1, 32>, nn::MaxPool2d<2>, ConvRelu<32, 64>, nn::MaxPool2d<2>, nn::Flatten,
                           nn::Linear<3136, 128>, nn::ReLU, nn::Linear<128, 10>>;

struct UNet {
  ConvRelu<3, 16> down1;
  ConvRelu<16, 32> down2;
  ConvRelu<32, 64> middle;
  ConvRelu<96, 32> up2;
  ConvRelu<48, 16> up1;
  nn::Conv2d<16, 3, 1> head;
  WEFT_MODULE(UNet, down1, down2, middle, up2, up1, head);

  static auto grow(const auto& x) { return interpolate(x, {.scale_factor = 2, .mode = Interpolation::bilinear}); }

  static auto forward(auto& self, const auto& x) {
    const auto a = self.down1(x);
    const auto b = self.down2(max_pool2d(a, 2));
    const auto c = self.middle(max_pool2d(b, 2));
    const auto d = self.up2(cat<1>(grow(c), b));
    return self.head(self.up1(cat<1>(grow(d), a)));
  }
};

template <Index Width, Index Heads>
struct DecoderBlock {
  nn::LayerNorm<Width> norm1, norm2;
  nn::Linear<Width, 3 * Width> qkv;
  nn::Linear<Width, Width> out;
  nn::Linear<Width, 4 * Width> widen;
  nn::Linear<4 * Width, Width> narrow;
  WEFT_MODULE(DecoderBlock, norm1, norm2, qkv, out, widen, narrow);

  static auto forward(auto& self, const auto& x) {
    const auto parts = unbind<0>(permute<2, 0, 3, 1, 4>(unflatten<2, 3, Heads, dyn>(self.qkv(self.norm1(x)))));
    const auto mixed = scaled_dot_product_attention(parts[0], parts[1], parts[2], {.is_causal = true});
    const auto y = x + self.out(flatten<2>(transpose<1, 2>(mixed)));
    return y + self.narrow(gelu(self.widen(self.norm2(y)), Approximate::tanh));
  }
};

template <Index Vocabulary, Index Context, Index Width, Index Heads, Index Depth>
struct Gpt {
  nn::Embedding<Vocabulary, Width> tokens;
  nn::Param<Shape<Context, Width>> positions{nn::init::normal(0, 0.02)};
  nn::Repeated<DecoderBlock<Width, Heads>, Depth> blocks;
  nn::LayerNorm<Width> norm;
  WEFT_MODULE(Gpt, tokens, positions, blocks, norm);

  static void initialize(auto& self) { nn::init::apply(self.tokens.weight, nn::init::normal(0, 0.02)); }

  static auto forward(auto& self, const auto& ids) {
    return flatten<0, 1>(linear(self.norm(self.blocks(self.tokens(ids) + self.positions)), self.tokens.weight));
  }
};

struct LastStepLstm {
  nn::LSTM<32, 128> lstm{{.batch_first = true}};
  nn::Linear<128, 10> head;
  WEFT_MODULE(LastStepLstm, lstm, head);

  static auto forward(auto& self, const auto& x) { return self.head(select<1>(self.lstm(x).output, -1)); }
};

}  // namespace weft::bench
