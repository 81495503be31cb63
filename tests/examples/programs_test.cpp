// Runs each example briefly.
#include <map>

#include "../../examples/fine_tune/resnet.hpp"
#include "program.hpp"
#include "small_vocabulary.hpp"

namespace weft::test { namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

TEST_F(Example, EachSaysHowItIsUsed) {
  for (const char* name :
       {"csv_regression", "char_gpt", "denoiser", "cart_pole", "control", "physics", "fine_tune", "fine_tune_onnx"}) {
    EXPECT_THAT(run(name, "--help", 2), StartsWith("usage: "));
  }
}

TEST_F(Example, CsvRegression) {
  const std::string throws = "'" WEFT_EXAMPLE_SOURCES "/csv_regression/throws.csv' ";
  const std::string printed = run("csv_regression", throws + "distance 30");
  EXPECT_LT(number_after("mean absolute error ", printed), number_after("deviation is ", printed) / 10);
  EXPECT_THAT(read("regressor.svg"), HasSubstr(">distance<"));
  EXPECT_THAT(run("csv_regression", throws + "height", 1), AllOf(HasSubstr("throws.csv"), HasSubstr("height")));
}

TEST_F(Example, CharGptLearnsAndResumes) {
  std::string text;
  for (int line = 0; line < 100; ++line) text += "où le métier tisse\n";
  write("text", text);
  const double early = number_after("validation loss ", run("char_gpt", "text 5"));
  const std::string printed = run("char_gpt", "text 30");
  EXPECT_LT(number_after("validation loss ", printed), early / 2);
  EXPECT_THAT(printed, HasSubstr("after step 30:\no"));
  EXPECT_THAT(read("char_gpt_run/log.csv"), AllOf(HasSubstr("\n5,loss/train"), HasSubstr("\n30,loss/train")));
}

TEST_F(Example, Denoiser) {
  const std::string printed = run("denoiser", "60");
  EXPECT_GT(number_after(" dB to ", printed), number_after("from ", printed) + 1);
  EXPECT_EQ(datasets::read_image(folder_ / "denoised.png").value().shape(), Extents({3, 3 * 64, 8 * 64}));
}

TEST_F(Example, CartPole) {
  EXPECT_GT(number_after("stands for ", run("cart_pole", "8")), 100);
  EXPECT_THAT(read("cart_pole_run/curves.svg"), HasSubstr("episode length"));
}

TEST_F(Example, Control) {
  EXPECT_LT(number_after("at most ", run("control", "")), 0.05);
  EXPECT_THAT(read("control.svg"), HasSubstr("torque"));
}

TEST_F(Example, Physics) {
  const std::string printed = run("physics", "50 400");
  EXPECT_LT(number_after("L-BFGS: loss ", printed), number_after("Adam: loss ", printed) / 2);
  EXPECT_EQ(datasets::read_image(folder_ / "burgers.png").value().shape(), Extents({3, 256, 320}));
}

void write_photos(const Cpu& dev, const std::string& folder) {
  for (const std::string name : {"/dark/", "/light/"}) {
    const std::string kind = folder + name;
    std::filesystem::create_directories(kind);
    for (Index i = 0; i < 3; ++i) {
      const auto image = 0.3 * rand(dev, {3, 40 + i, 50}) + (name == "/dark/" ? 0 : 0.7);
      datasets::write_png(kind + std::to_string(i) + ".png", image).check();
    }
  }
}

TEST_F(Example, FineTuneOnnx) {
  const Cpu dev({.seed = 1});
  const auto published = build(dev, nn::Sequential<nn::Conv2d<3, 4, 3>, nn::ReLU, nn::MaxPool2d<2>>{});
  io::save_onnx(folder_ / "given.onnx", published, zeros<Shape<dyn, 3, 8, 8>>(dev, {1, 3, 8, 8})).check();
  write_photos(dev, folder_ / "photos");
  EXPECT_THAT(run("fine_tune_onnx", "given.onnx output_0 photos 30"), HasSubstr("validation accuracy 100.0%"));
  const auto tuned = io::load_onnx(dev, folder_ / "fine_tuned.onnx").value();
  const auto dark_and_light = cat<0>(full(dev, {1, 3, 8, 8}, -1.5), full(dev, {1, 3, 8, 8}, 1.5));
  EXPECT_THAT(argmax(as_tensor<float>(tuned(dark_and_light)["scores"]), 1).to_vector(), testing::ElementsAre(0, 1));
}

TEST_F(Example, FineTune) {
  const Cpu dev;
  io::save(folder_ / "weights.safetensors", build(dev, resnet::ResNet18())).check();
  write_photos(dev, folder_ / "photos");
  EXPECT_THAT(run("fine_tune", "weights.safetensors photos 1"), HasSubstr("class 0 is dark\nclass 1 is light\n"));
  const auto weight = [&](const char* file, const char* key) {
    return io::load_tensor<float>(dev, folder_ / file + ".safetensors", key).value().to_vector();
  };
  for (const char* key : {"conv1.weight", "layer4.1.bn2.running_mean"}) {
    EXPECT_TRUE(weight("weights", key) == weight("fine_tuned", key)) << key;
  }
  EXPECT_FALSE(weight("weights", "layer4.1.bn2.bias") == weight("fine_tuned", "layer4.1.bn2.bias"));
  EXPECT_THAT(run("fine_tune", "fine_tuned.safetensors photos/dark/0.png"),
              AllOf(HasSubstr("class 0: "), HasSubstr("class 1: "), Not(HasSubstr("class 2"))));
}

// A random model of two narrow layers, laid out as the published file is.
class Gpt2 : public Example {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(WEFT_EXAMPLES "/gpt2/gpt2")) GTEST_SKIP() << "the example was not built";
    write("config.json", R"({"vocab_size": 265, "n_positions": 24, "n_embd": 8, "n_head": 2, "n_layer": 2})");
    write("tokenizer.json", small_tokenizer());
    const Cpu dev({.seed = 3});
    std::map<std::string, Tensor<AnyShape>> weights{{"wte.weight", randn(dev, {265, 8})},
                                                    {"wpe.weight", 2 * randn(dev, {24, 8})}};
    const auto add = [&](const std::string& name, const Extents& shape) {
      weights[name + ".weight"] = randn(dev, shape);
      weights[name + ".bias"] = randn(dev, {shape[shape.size() - 1]});
    };
    add("ln_f", {8});
    for (const std::string layer : {"h.0.", "h.1."}) {
      for (const char* norm : {"ln_1", "ln_2"}) add(layer + norm, {8});
      add(layer + "attn.c_attn", {8, 24});
      add(layer + "attn.c_proj", {8, 8});
      add(layer + "mlp.c_fc", {8, 32});
      add(layer + "mlp.c_proj", {32, 8});
      weights[layer + "attn.bias"] = ones(dev, {1, 1, 24, 24});
    }
    io::save(folder_ / "model.safetensors", weights).check();
  }

  std::string ids_of(const std::string& text, int status = 0) const {
    return run("gpt2", "--ids --tokens 0 . '" + text + "'", status);
  }
};

TEST_F(Gpt2, SplitsAndMerges) {
  EXPECT_EQ(ids_of("the the    the"), "116 257 258 259 32 258 \n");
  EXPECT_EQ(ids_of("aaaaaaa é<|endoftext|>"), "261 260 97 32 195 169 262 \n");
  EXPECT_EQ(run("gpt2", "--tokens 0 . 'ça  🙂'"), "ça  🙂\n");
  EXPECT_THAT(ids_of("caf\xE9", 1), HasSubstr("UTF-8"));
  EXPECT_THAT(ids_of(std::string(24, 'b'), 1), HasSubstr("24 tokens"));
}

TEST_F(Gpt2, TheCacheChangesNothing) {
  const std::string cached = run("gpt2", "--ids --temperature 3 . 'he the'");
  EXPECT_EQ(std::count(cached.begin(), cached.end(), ' '), 25);  // to the end of the context
  EXPECT_EQ(run("gpt2", "--ids --temperature 3 --no-cache . 'he the'"), cached);
  write("typed", "he the\r\n");
  EXPECT_EQ(run("gpt2", "--ids --temperature 3 . <typed"), cached);
}

TEST_F(Gpt2, ReadsFilesAsEditorsSaveThemAndNamesBadOnes) {
  write("tokenizer.json", "\uFEFF\r\n" + small_tokenizer() + "\r\n");
  EXPECT_EQ(ids_of("aaaa the"), "261 258 \n");
  write("tokenizer.json", small_tokenizer(R"({"type": "Metaspace"})"));
  EXPECT_THAT(ids_of("a", 1), HasSubstr("tokenizer.json: the pre_tokenizer must be ByteLevel"));
  write("tokenizer.json", small_tokenizer().substr(0, 100));
  EXPECT_THAT(ids_of("a", 1), HasSubstr("tokenizer.json: "));
  write("config.json", R"({"vocab_size": 265, "n_positions": 24, "n_embd": 8, "n_head": 3, "n_layer": 2})");
  EXPECT_THAT(ids_of("a", 1), HasSubstr("config.json: n_head"));
}

// A random model of one narrow layer, laid out as the published file is.
class Llama : public Example {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(WEFT_EXAMPLES "/llama/llama")) GTEST_SKIP() << "the example was not built";
    write("config.json",
          R"({"vocab_size": 265, "max_position_embeddings": 200, "hidden_size": 32, "intermediate_size": 48,
      "num_hidden_layers": 1, "num_attention_heads": 4, "num_key_value_heads": 2, "eos_token_id": 264})");
    write(
        "tokenizer.json",
        small_tokenizer(
            R"({"type": "Sequence", "pretokenizers": [{"type": "Digits", "individual_digits": true}, {"type": "ByteLevel"}]})"));
    const Cpu dev({.seed = 3});
    std::map<std::string, Tensor<AnyShape, bfloat16>> weights;
    const auto add = [&](const std::string& name, const Extents& shape) {
      weights[name + ".weight"] = randn<bfloat16>(dev, shape) * (shape.size() == 1 ? 1 : 0.3);
    };
    const std::string layer = "model.layers.0.";
    for (const std::string& name :
         {std::string("model.norm"), layer + "input_layernorm", layer + "post_attention_layernorm"})
      add(name, {32});
    for (const char* name : {"model.embed_tokens", "lm_head"}) add(name, {265, 32});
    for (const char* name : {"self_attn.q_proj", "self_attn.o_proj"}) add(layer + name, {32, 32});
    for (const char* name : {"self_attn.k_proj", "self_attn.v_proj"}) add(layer + name, {16, 32});
    for (const char* name : {"mlp.gate_proj", "mlp.up_proj"}) add(layer + name, {48, 32});
    add(layer + "mlp.down_proj", {32, 48});
    io::save(folder_ / "model.safetensors", weights).check();
  }
};

TEST_F(Llama, SplitsDigitsAndRefusesWhatItCannotTake) {
  const std::string ids = run("llama", "--raw --ids --tokens 1 . 'the  12'");
  EXPECT_THAT(ids, testing::StartsWith("116 257 259 49 50 "));
  EXPECT_EQ(run("llama", "--raw --ids --tokens 1 --type float16 . 'the  12'"), ids);
  EXPECT_THAT(run("llama", "--tokens 3 . '" + std::string(200, 'b') + "'", 1), HasSubstr("needs from 1 to 199"));
  EXPECT_THAT(run("llama", "--type 3bit . a", 2), HasSubstr("usage"));
}

TEST_F(Llama, AdaptersLearnATextInEachType) {
  write("text", "xyzzy plugh");
  for (const std::string type : {"bfloat16", "4bit"}) {
    const std::string options = "--type " + type + " --adapter " + type;
    const std::string printed = run("llama", options + " --train text --steps 400 .");
    const double first = number_after("step 10: loss ", printed), last = number_after("step 400: loss ", printed);
    EXPECT_LT(last, first / 3);
    EXPECT_NEAR(number_after("step 1: loss ", run("llama", options + " --train text --steps 1 .")), last, 0.05);
    EXPECT_NE(run("llama", options + " --raw --tokens 10 . x"),
              run("llama", "--type " + type + " --raw --tokens 10 . x"));
  }
}

}}  // namespace weft::test
