#include "train.hpp"

namespace weft::bench {
namespace {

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

template <class D, class Compute, Index Batch, Index Vocabulary, Index Context, Index Width, Index Heads, Index Depth>
void next_token(benchmark::State& state) {
  train<D, Compute>(state, Gpt<Vocabulary, Context, Width, Heads, Depth>{}, [](const D& dev) {
    return std::pair(randint<Shape<Batch, Context>>(dev, 0, Vocabulary),
                     randint<Shape<Batch * Context>>(dev, 0, Vocabulary));
  });
}

template <class D>
void gpt(benchmark::State& state) {
  next_token<D, float, 12, 65, 64, 128, 4, 4>(state);
}

template <class D>
void gpt2(benchmark::State& state) {
  next_token<D, bfloat16, 16, 50304, 1024, 768, 12, 12>(state);
}

template <class D>
void lstm(benchmark::State& state) {
  classify<D, Shape<32, 64, 32>, 32>(state, LastStepLstm{}, 10);
}

WEFT_WORKLOAD("gpt", gpt);
WEFT_WORKLOAD("lstm", lstm);
WEFT_GPU_WORKLOAD("gpt2", gpt2);

}  // namespace
}  // namespace weft::bench
