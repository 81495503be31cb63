#include "weft/nn/transformer.hpp"

#include "support.hpp"

namespace weft { namespace {

using test::Doubles;
using test::near;
using test::normal;
using test::values;
using Flags = Tensor<AnyShape, bool>;

// [2, 5], with the second sequence three long.
Flags padding(const Cpu& cpu) {
  const Flags mask = zeros<bool>(cpu, {2, 5});
  assign(slice(select(mask, 0, 1), 0, 3), true);
  return mask;
}

std::string keys_of(const auto& model) {
  std::string keys;
  nn::for_each_parameter(model, [&](std::string_view key, const auto&) { (keys += key) += " "; });
  return keys;
}

TEST(MultiheadAttention, PaddedKeysCountForNothing) {
  const Cpu cpu({.seed = 1});
  const auto model = build<double>(cpu, nn::MultiheadAttention(6, 2, {.kdim = 3, .vdim = 4}));
  EXPECT_EQ(keys_of(model), "q_proj_weight k_proj_weight v_proj_weight in_proj_bias out_proj.weight out_proj.bias ");
  EXPECT_THAT(values(model.out_proj.bias), testing::Each(0));
  const Doubles q = normal(cpu, {4, 2, 6}), k = normal(cpu, {5, 2, 3}), v = normal(cpu, {5, 2, 4});
  const auto [output, weights] = model(q, k, v, {.key_padding_mask = padding(cpu)});
  EXPECT_FALSE(weights.valid());
  const auto second = [](const Doubles& x, Index length) { return narrow(select(x, 1, 1), 0, 0, length); };
  EXPECT_THAT(values(second(output, 4)), near(values(model(second(q, 4), second(k, 3), second(v, 3)).output), 1e-12));
}

TEST(MultiheadAttention, ShowsItsWeightsOnRequest) {
  const Cpu cpu({.seed = 2});
  const auto model = build<double>(cpu, nn::MultiheadAttention<6, 3>{{.batch_first = true}});
  const Doubles x = normal(cpu, {2, 5, 6});
  const Doubles bias = normal(cpu, {6, 5, 5});
  nn::MultiheadAttentionCallOptions options{.key_padding_mask = padding(cpu), .attn_mask = bias, .is_causal = true};
  const Doubles fused = model(x, clone(x), clone(x), options).output;
  const auto attend = [&] { return model(x, x, x, options).output; };
  EXPECT_GRADIENTS(1, attend, x, bias, model);
  options.need_weights = true;
  const auto [output, weights] = model(x, x, x, options);
  EXPECT_THAT(values(output), near(values(fused), 1e-12));
  EXPECT_THAT(values(sum(weights, -1)), near(std::vector<double>(10, 1)));
  EXPECT_EQ(weights.at(0, 1, 2), 0);
  EXPECT_EQ(weights.at(1, 4, 3), 0);
  options.average_attn_weights = false;
  EXPECT_EQ(model(x, x, x, options).weights.shape(), (Extents{2, 3, 5, 5}));
}

TEST(MultiheadAttention, RefusesBadInput) {
  const Cpu cpu;
  const auto model = build<double>(cpu, nn::MultiheadAttention(6, 2));
  const Doubles x = normal(cpu, {5, 2, 6});
  EXPECT_FAILS("multiple of num_heads 4", nn::MultiheadAttention(6, 4));
  EXPECT_FAILS("key [5, 1, 6]", model(x, normal(cpu, {5, 1, 6}), normal(cpu, {5, 1, 6})));
  EXPECT_FAILS("must have 6 features", model(x, x, normal(cpu, {5, 2, 4})));
  EXPECT_FAILS("attn_mask is [2, 5]", model(x, x, x, {.attn_mask = padding(cpu)}));
  EXPECT_FAILS("key_padding_mask is [5, 2]", model(x, x, x, {.key_padding_mask = transpose(padding(cpu))}));
  EXPECT_FAILS("must be bool or float64", model(x, x, x, {.attn_mask = normal<float>(cpu, {5, 5})}));
}

TEST(Transformer, ACausalEncoderIgnoresTheFuture) {
  const Cpu cpu({.seed = 3});
  auto model = build<double>(
      cpu, nn::TransformerEncoder(nn::TransformerEncoderLayer(4, 2, {.dim_feedforward = 8}), 2, nn::LayerNorm(4)));
  EXPECT_THAT(keys_of(model),
              testing::StartsWith("layers.0.self_attn.in_proj_weight layers.0.self_attn.in_proj_bias "));
  EXPECT_THAT(keys_of(model), testing::EndsWith("layers.1.norm2.bias norm.weight norm.bias "));
  EXPECT_EQ(values(model.layers.layers[1].linear1.weight), values(model.layers.layers[0].linear1.weight));
  const Doubles x = normal(cpu, {5, 2, 4});
  EXPECT_NE(values(model(x)), values(model(x)));
  model.eval();
  const Doubles front = narrow(model(x, {.is_causal = true}), 0, 0, 3);
  const Flags future = zeros<bool>(cpu, {3, 3});
  for (Index i = 0; i < 3; ++i) assign(slice(select(future, 0, i), 0, i + 1), true);
  EXPECT_THAT(values(model(narrow(x, 0, 0, 3), {.mask = future})), near(values(front), 1e-12));
}

TEST(Transformer, ADecoderIgnoresPaddedMemory) {
  const Cpu cpu({.seed = 4});
  using Layer = nn::TransformerDecoderLayer<4, 2>;
  const auto model =
      build<double>(cpu, nn::TransformerDecoder<Layer, 2>(Layer({.dim_feedforward = 3,
                                                                 .dropout = 0,
                                                                 .activation = nn::TransformerActivation::gelu,
                                                                 .batch_first = true,
                                                                 .norm_first = true,
                                                                 .bias = false})));
  const Doubles target = normal(cpu, {2, 3, 4}), memory = normal(cpu, {2, 5, 4});
  const auto decode = [&] {
    return model(target, memory, {.memory_key_padding_mask = padding(cpu), .tgt_is_causal = true});
  };
  const Doubles alone = model(select(target, 0, 1), narrow(select(memory, 0, 1), 0, 0, 3), {.tgt_is_causal = true});
  EXPECT_THAT(values(select(decode(), 0, 1)), near(values(alone), 1e-12));
  EXPECT_GRADIENTS(1, decode, target, memory);
}

}}  // namespace weft
