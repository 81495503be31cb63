// Models with weights in blocks: their answers and gradients, their copies and their files.
#include <map>
#include <weft/weft.hpp>

#include "support.hpp"
#include "temporary_folder.hpp"

namespace weft::test { namespace {

using testing::HasSubstr;

double distance(const auto& got, const auto& want) {
  return (vector_norm(cast<float>(got - want)) / vector_norm(cast<float>(want))).item();
}

// Answers and gradients must be those of the weights that the blocks stand for.
template <class Description>
void check_layer(const Description& description, const Extents& input, const auto& call) {
  const Cpu dev({.seed = 1});
  const auto plain = build(dev, description);
  const Floats x = randn(dev, input);
  for (const int bits : {8, 4}) {
    const auto small = quantize(plain, {.bits = bits});
    EXPECT_THAT(to_string(small), HasSubstr(std::to_string(bits) + "-bit"));
    const auto run = [&](const auto& model) {
      Tape tape;
      tape.watch(x);
      const Floats y = call(model, x);
      return std::pair<Floats, Floats>(y, tape.backward(sum(sin(y)))[x]);
    };
    const auto [y, gradient] = run(small);
    const auto [wanted, wanted_gradient] = run(dequantize(small));
    EXPECT_LT(distance(y, wanted), 1e-5);
    EXPECT_LT(distance(gradient, wanted_gradient), 1e-5);
    EXPECT_LT(distance(y, call(plain, x)), bits == 8 ? 0.02 : 0.2);
  }
}

constexpr auto called = [](const auto& model, const Floats& x) -> Floats { return model(x); };
constexpr auto output = [](const auto& model, const Floats& x) -> Floats { return model(x).output; };

TEST(Quantize, LinearAndConvolutionLayers) {
  check_layer(nn::Linear(70, 33), {70}, called);
  check_layer(nn::Linear(70, 33), {2, 9, 70}, called);
  check_layer(nn::Conv2d(6, 20, 3, {.stride = 2, .padding = 1}), {2, 6, 7, 8}, called);
  check_layer(nn::Conv2d(32, 32, 3, {.padding = 1, .groups = 32, .padding_mode = PadMode::reflect}), {32, 5, 5},
              called);
  check_layer(nn::Conv2d(300, 200, 3), {1, 300, 4, 3}, called);  // several panels
  check_layer(nn::ConvTranspose2d(200, 300, 3, {.stride = 2}), {1, 200, 2, 2}, called);
}

TEST(Quantize, RecurrentLayersAndAttention) {
  for (const Index steps : {2, 5}) {
    check_layer(nn::LSTM(24, 32, {.num_layers = 2, .bidirectional = true}), {steps, 3, 24}, output);
    check_layer(nn::GRU(1, 32), {steps, 1}, output);
  }
  check_layer(nn::RNNCell(24, 32), {3, 24},
              [](const auto& cell, const Floats& x) -> Floats { return cell(x, cell(x)); });
  check_layer(nn::MultiheadAttention(32, 4), {5, 2, 32}, [](const auto& attention, const Floats& x) -> Floats {
    const Floats memory = cos(x);
    return attention(attention(x, x, x).output, memory, memory).output;
  });
}

struct Tied {
  nn::Embedding<50, 64> tokens;
  nn::LoRA<64, 64> body{{.r = 2}};
  nn::Linear<64, 50> head;
  nn::Linear<50, 1> thin;
  WEFT_MODULE(Tied, tokens, body, head, thin);

  static void initialize(auto& self) { nn::tie(self.head.weight, self.tokens.weight); }
  static auto forward(auto& self, const auto& ids) { return self.head(tanh(self.body(self.tokens(ids)))); }
};

struct Quantized : testing::Test {
  Cpu dev{{.seed = 1}};
  Built<Tied> plain = build(dev, Tied{});
  Built<Tied> small = quantize(plain);
  Tensor<Shape<dyn>, std::int64_t> ids = tensor<std::int64_t>(dev, {3, 49, 0, 3});
  TemporaryFolder folder;
};

TEST_F(Quantized, KeepsTiesAndAdaptersAndWhatWouldNotShrink) {
  EXPECT_THAT(to_string(small), HasSubstr("head.weight: [50, 64] 8-bit tied"));
  EXPECT_THAT(to_string(small), HasSubstr("thin.weight: [1, 50] frozen"));
  EXPECT_THAT(to_string(quantize(plain, {.skip = {"head"}})), HasSubstr("tokens.weight: [50, 64] frozen"));
  EXPECT_TRUE(nn::is_trainable(small.body.lora_A.weight));
  EXPECT_EQ(nn::parameter_count(small), nn::parameter_count(plain));
  EXPECT_EQ(values(small.tokens(ids)), values(embedding(ids, dequantize(small.tokens.weight))));
}

TEST_F(Quantized, RefusesWhatItCannotDo) {
  EXPECT_FAILS("8 or 4", quantize(plain, {.bits = 3}));
  EXPECT_FAILS("starts with \"haed\"", quantize(plain, {.skip = {"haed"}}));
  EXPECT_FAILS("has no linear", quantize(build(dev, nn::LayerNorm<4>{})));
  EXPECT_FAILS("8 bits already", quantize(small, {.bits = 4}));
  EXPECT_FAILS("index 50", small(ids + 1));
  EXPECT_FAILS("[64, 64]", small.body(zeros(dev, {2, 63})));
  const auto& weight = small.body.weight;
  EXPECT_FAILS("is quantized", sum(weight));
  EXPECT_FAILS("is quantized", weight.to_vector());
  EXPECT_FAILS("is quantized", assign(weight, 0));
  EXPECT_FAILS("is quantized", nn::unfreeze(small));
  EXPECT_FAILS("is quantized", nn::merge_adapters(small));
  EXPECT_FAILS("is quantized", nn::copy_state(plain, small));
  EXPECT_FALSE(nn::is_trainable(small.head.bias));
  assign(select(plain.body.weight, 0, 17), 1.0 / 0.0);
  EXPECT_FAILS("in row 17", quantize(plain));
}

TEST_F(Quantized, CopiesCapturesAndPrepares) {
  EXPECT_EQ(values(clone(small)(ids)), values(small(ids)));
  EXPECT_LT(distance(cast<float>(cast<bfloat16>(small)(ids)), small(ids)), 0.02);
  const auto call = [&](const Tensor<Shape<dyn>, std::int64_t>& x) { return small(x); };
  auto checked = capture(call);
  auto unchanging = capture_unchanging(call);
  const auto other = quantize(build(dev, Tied{}));
  for (int round = 0; round < 9; ++round) {
    if (round == 3) nn::copy_state(small, other);
    if (round == 6) small.body.weight = quantize(plain).body.weight;
    EXPECT_EQ(values(checked(ids)), values(small(ids)));
    EXPECT_EQ(values(unchanging(ids)), values(small(ids)));
  }
  const auto x = randn<Shape<5, 64>>(dev);
  auto prepared = prepare([&](const Tensor<Shape<5, 64>>& y) { return relu(small.head(y)); }, x);
  std::vector<float> result(5 * 50);
  const std::vector<float> given = x.to_vector();
  EXPECT_EQ(prepared.run(given, result), ErrorCode::ok);
  EXPECT_EQ(result, relu(small.head(x)).to_vector());
}

TEST_F(Quantized, ComesFromItsOwnFileOrFromFloats) {
  std::vector<std::byte> blocks, floats;
  io::save(blocks, small).check();
  io::save(floats, cast<float>(plain), {.transpose = {"body.weight"}}).check();
  const auto answers = [&](const Built<Tied>& model) {
    return values(model(ids)) == values(small(ids)) && to_string(model) == to_string(small);
  };
  EXPECT_TRUE(answers(io::load_model(dev, Tied{}, blocks, {}, {.bits = 8}).value()));
  EXPECT_TRUE(answers(io::load_model(dev, Tied{}, floats, {.transpose = {"body.weight"}}, {.bits = 8}).value()));
  const std::size_t before = dev.memory().used_bytes;
  const auto wrapped = io::wrap_model(dev, Tied{}, blocks, {}, {.bits = 8}).value();
  EXPECT_LT(dev.memory().used_bytes - before, 7000U);
  EXPECT_EQ(values(wrapped(ids)), values(small(ids)));

  EXPECT_THAT(io::load(blocks, plain).message(), HasSubstr("tokens.weight.q8_50x64"));
  EXPECT_THAT(io::load(blocks, quantize(plain, {.bits = 4})).message(), HasSubstr("q4_50x64"));
  EXPECT_THAT(io::load(floats, small).message(), HasSubstr("convert_dtype"));
  assign(plain.body.weight, 1.0 / 0.0);
  assign(plain.tokens.weight, 0);
  io::save(floats, plain).check();
  EXPECT_THAT(io::load(floats, small, {.convert_dtype = true}).message(), HasSubstr("not finite"));
  EXPECT_EQ(values(wrapped(ids)), values(small(ids)));
}

// As in GPT-2's table of tokens.
TEST_F(Quantized, KeepsAColumnThatBarelyVariesAndMeetsHugeInputs) {
  const nn::Linear description(300, 1100, {.bias = false});
  const auto layer = build(dev, description);
  assign(select(layer.weight, 1, 7), 0.001 * select(layer.weight, 1, 7) - 0.04);
  std::vector<std::byte> file;
  io::save(file, layer).check();
  const auto rough = quantize(layer, {.bits = 4});
  EXPECT_EQ(values(dequantize(rough.weight)),
            values(dequantize(io::load_model(dev, description, file, {}, {.bits = 4}).value().weight)));
  for (const Index rows : {1, 9}) {
    const auto x = randn(dev, {rows, 300});
    assign(select(x, 1, 7), 1000);
    EXPECT_THAT(values(rough(x)), near(values(linear(x, dequantize(rough.weight))), 1e-4));
    EXPECT_LT(amax(abs(rough(x) - layer(x))).item(), 0.2F);
  }
}

TEST_F(Quantized, TakesAnAdapterOfRankZero) {
  const auto layer = build(dev, nn::LoRA(64, 32, {.r = 0, .bias = false}));
  const auto x = randn(dev, {3, 64});
  EXPECT_THAT(values(quantize(layer)(x)), near(values(layer(x)), 0.02));
}

TEST_F(Quantized, TrainsAdaptersAndLeavesTheRestOutOfCheckpoints) {
  const auto data = datasets::from_tensors(ids, flip(ids, 0));
  const auto train = [&](Built<Tied>& model, Index epochs) {
    optim::Adam optimizer(model, {.lr = 0.02});
    datasets::DataLoader loader(dev, data, {.batch_size = 4});
    const auto objective = [&](const auto& x, const auto& y) { return cross_entropy(model(x), y); };
    training::fit(model, optimizer, loader, objective,
                  {.epochs = epochs,
                   .folder = folder / "run",
                   .resume = true,
                   .restore_best = true,
                   .progress = false,
                   .save_frozen = false})
        .value();
    return objective(ids, flip(ids, 0)).item();
  };
  const float first = train(small, 5);
  for (const auto saved = io::inspect(folder / "run/latest.safetensors").value();
       const io::TensorInfo& each : saved.tensors)
    EXPECT_THAT(each.key, testing::Not(HasSubstr("tokens")));
  auto again = quantize(plain);
  EXPECT_LT(train(again, 30), 0.5F * first);
}

TEST(LoRA, StartsAsItsLayerAndMergesIntoIt) {
  const Cpu dev({.seed = 1});
  const auto layer = build(dev, nn::LoRA(6, 5, {.r = 2, .lora_alpha = 6}));
  const auto x = randn(dev, {3, 6});
  EXPECT_EQ(values(layer(x)), values(linear(x, layer.weight, layer.bias)));
  EXPECT_FALSE(nn::is_trainable(layer.weight));
  nn::init::apply(layer.lora_B.weight, nn::init::normal());
  const auto wanted =
      values(linear(x, layer.weight + 3 * matmul(layer.lora_B.weight, layer.lora_A.weight), layer.bias));
  EXPECT_THAT(values(layer(x)), near(wanted));
  nn::merge_adapters(layer);
  EXPECT_THAT(values(layer(x)), near(wanted));
  EXPECT_THAT(values(linear(x, layer.weight, layer.bias)), near(wanted));
}

}}  // namespace weft::test
