// Models and tensors that stay in a file's bytes, and the tool that writes those bytes as a header.
#include <fstream>
#include <map>
#include <sstream>
#include <weft/weft.hpp>

#include "support.hpp"
#include "system.hpp"

namespace {

using namespace weft;
using namespace weft::test;
using testing::HasSubstr;

using File = std::vector<std::byte>;
using Body =
    nn::Sequential<nn::Conv1d<2, 3, 1>, nn::BatchNorm1d<3>, nn::Flatten, nn::Linear<3, 4000>, nn::Linear<4000, 4>>;

struct Net {
  Body body;
  nn::Linear<4, 2> head;
  WEFT_MODULE(Net, body, head);

  static auto forward(auto& self, const auto& x) { return self.head(self.body(x)); }
};

struct Tied {
  nn::Embedding<3000, 8> tokens{{.padding_idx = 0}};
  nn::Linear<8, 3000> head{{.bias = false}};
  WEFT_MODULE(Tied, tokens, head);

  static void initialize(auto& self) { nn::tie(self.head.weight, self.tokens.weight); }
};

File saved(const auto& weights, const io::SaveOptions& options = {}) {
  File file;
  io::save(file, weights, options).check();
  return file;
}

bool lies_in(const File& file, const auto& x) {
  const auto* first = reinterpret_cast<const std::byte*>(x.data());
  return first >= file.data() && first < file.data() + file.size();
}

TEST(WrapModel, RunsAndTrainsItsHeadInLessMemoryThanItsWeightsTake) {
  auto original = build(Net{});
  const Floats x = randn({1, 2, 1});
  original(randn({5, 2, 1}));
  original.eval();
  const File file = saved(original);
  const File before = file;

  std::vector<std::byte> arena(40'000);
  const Cpu dev({.threads = 1, .arena = arena});
  auto model = io::wrap_model(dev, Net{}, file).value();
  model.eval();
  EXPECT_LT(dev.memory().peak_bytes, 16'000U);
  nn::for_each_parameter(model, [&](std::string_view key, const auto& parameter) {
    EXPECT_TRUE(lies_in(file, parameter) && !nn::is_trainable(parameter)) << key;
  });
  EXPECT_EQ(saved(model), file);
  EXPECT_FAILS("const memory", assign(model.head.bias, 0));

  optim::SGD optimizer(model, {.lr = 0.1});
  nn::unfreeze(model.head);
  nn::freeze(original.body);
  optim::SGD original_optimizer(original, {.lr = 0.1});
  const auto step = [&](auto& net, auto& its_optimizer) {
    Tape tape;
    its_optimizer.step(tape.backward(sum(square(net(x)))));
  };
  step(model, optimizer);
  step(original, original_optimizer);
  EXPECT_THAT(values(model.head.weight), near(values(original.head.weight)));
  EXPECT_NE(saved(model), file);
  EXPECT_EQ(file, before);

  File checkpoint;
  io::save_checkpoint(checkpoint, model, optimizer).check();
  io::load_checkpoint(checkpoint, model, optimizer).check();
  EXPECT_EQ(saved(io::wrap_model(dev, Net{}, checkpoint, {.prefix = "model"}).value()), saved(model));
}

TEST(WrapModel, KeepsATieUnderEitherKeyWithNoCopy) {
  const auto original = build(Tied{});
  assign(original.tokens.weight, 1);  // the padding row too, which `initialize` must not clear
  for (const char* dropped : {"tokens", "head", "neither"}) {
    const File file = saved(original, {.skip = {dropped}});
    const Cpu dev;
    const auto model = io::wrap_model(dev, Tied{}, file).value();
    EXPECT_TRUE(lies_in(file, model.head.weight) && model.head.weight.data() == model.tokens.weight.data());
    EXPECT_EQ(values(model.tokens.weight), values(original.tokens.weight));
    EXPECT_LT(dev.memory().peak_bytes, 16'000U);
  }
}

TEST(WrapModel, TakesTheOptionsOfLoad) {
  const Cpu dev;
  const auto original = build(Net{});
  const File turned = saved(original, {.prefix = "net", .rename = {{"last", "head"}}, .transpose = {"head"}});
  const auto model =
      io::wrap_model(dev, Net{}, turned, {.prefix = "net", .rename = {{"last", "head"}}, .transpose = {"head"}})
          .value();
  EXPECT_TRUE(lies_in(turned, model.head.weight));
  nn::unfreeze(model.head);
  EXPECT_FALSE(lies_in(turned, model.head.weight));
  EXPECT_EQ(saved(model), saved(original));

  const File headless = saved(original, {.skip = {"head"}});
  for (const io::LoadOptions& options : {io::LoadOptions{.strict = false}, io::LoadOptions{.skip = {"head"}}}) {
    const auto fresh = io::wrap_model(dev, Net{}, headless, options).value();
    EXPECT_TRUE(nn::is_trainable(fresh.head.weight) && !nn::is_trainable(nn::get<0>(fresh.body).weight));
    EXPECT_GT(stddev(fresh.head.weight).item(), 0);
  }

  const File wide = saved(cast<double>(original));
  EXPECT_EQ(saved(io::wrap_model(dev, Net{}, wide, {.convert_dtype = true}).value()), saved(original));
}

TEST(WrapModel, RunsLayersThatSetTheirOwnValues) {
  const auto check = [](const auto& description) {
    const File file = saved(build(description));
    EXPECT_EQ(saved(io::wrap_model(default_device(), description, file).value()), file);
  };
  using Layer = nn::TransformerEncoderLayer<4, 2>;
  check(nn::TransformerEncoder<Layer, 2>(Layer({.dim_feedforward = 8})));
  check(nn::LSTM<3, 2>{{.num_layers = 2}});
  check(nn::Sequential{nn::Conv2d(1, 2, 3, {.padding = "same"}), nn::MaxPool2d(2), nn::Upsample<2>{}, nn::ZeroPad2d(1),
                       nn::PReLU{}, nn::Unflatten(1, {1, 2}), [](const auto& x) { return x; }});
}

TEST(WrapModel, NamesWhatIsWrongAndLeaksNothing) {
  const Cpu dev;
  const auto problem = [&](const auto& file) {
    return std::string(io::wrap_model(dev, Net{}, file).status().message());
  };
  const auto original = build(Net{});
  EXPECT_THAT(problem(saved(original, {.skip = {"head.bias"}})), HasSubstr("missing keys: \"head.bias\""));
  EXPECT_THAT(problem(saved(original, {.transpose = {"head"}})), HasSubstr("is [4, 2] in the file"));
  EXPECT_THAT(problem(saved(cast<double>(original))), HasSubstr("float64"));
  File file = saved(original);
  EXPECT_THAT(problem(std::span(file).first(file.size() - 1)), HasSubstr("cut short"));
  EXPECT_THAT(problem(File()), HasSubstr("too few"));
  file.insert(file.begin(), std::byte{0});
  EXPECT_THAT(problem(std::span(file).subspan(1)), HasSubstr("not aligned"));
  EXPECT_EQ(dev.memory().used_bytes, 0U);
}

TEST(WrapTensor, IsReadOnlyAndLiesInTheFile) {
  const Cpu dev;
  const File file =
      saved(std::map<std::string, Floats>{{"x", tensor<Shape<2, 2>>({1, 2, 3, 4})}, {"none", zeros({0})}});
  const Floats x = io::wrap_tensor(dev, file, "x").value();
  EXPECT_TRUE(lies_in(file, x) && x.shape() == Extents({2, 2}));
  EXPECT_THAT(values(x), near({1, 2, 3, 4}));
  EXPECT_FAILS("const memory", assign(x, 0));
  EXPECT_EQ(io::wrap_tensor(dev, file, "none").value().numel(), 0);
  EXPECT_FAILS("no key \"y\"", io::wrap_tensor(dev, file, "y").value());
  EXPECT_FAILS("should be int32", io::wrap_tensor<int>(dev, file, "x").value());
}

class WeightsToHeader : public testing::Test {
 protected:
  const TemporaryFolder folder;
  const std::string weights = folder / "weights", header = folder / "weights.hpp";

  bool run(const std::string& arguments) const {
    return test::run_in(folder, WEFT_WEIGHTS_TO_HEADER, arguments).status == 0;
  }

  std::string text() const { return (std::ostringstream() << std::ifstream(header).rdbuf()).str(); }

  File array() const {
    std::istringstream numbers(text().substr(text().find("[] = {") + 6));
    File bytes;
    for (int number = 0; numbers >> number; numbers.ignore()) bytes.push_back(static_cast<std::byte>(number));
    return bytes;
  }
};

TEST_F(WeightsToHeader, ConvertsFloatsAndKeepsAKeyInItsComment) {
  const std::string key = "a\n#error \\";
  io::save(weights, std::tuple(io::named(key, tensor<float16>({1.5, -2})), io::named("count", 7))).check();
  ASSERT_TRUE(run("--float32 " + weights + " " + header + " tiny"));
  EXPECT_THAT(text(), HasSubstr("\n//   a?#error \\: float32 [2]\n"));
  EXPECT_THAT(text(), HasSubstr("alignas(8) inline constexpr unsigned char tiny[]"));
  const File file = array();
  EXPECT_THAT(values(io::wrap_tensor(default_device(), file, key).value()), near({1.5, -2}));
  EXPECT_EQ(io::wrap_tensor<std::int64_t>(default_device(), file, "count").value().item(), 7);
}

TEST_F(WeightsToHeader, KeepsACheckpoint) {
  const auto model = build(nn::Linear<2, 3>{});
  File checkpoint;
  io::save_checkpoint(checkpoint, model, default_device()).check();
  io::save_checkpoint(weights, model, default_device()).check();
  ASSERT_TRUE(run(weights + " " + header + " state"));
  EXPECT_EQ(array(), checkpoint);
}

TEST_F(WeightsToHeader, RefusesBadArgumentsAndLosesNothing) {
  io::save(weights, ones({2})).check();
  EXPECT_FALSE(run(weights + " " + header + " 2fast"));
  EXPECT_FALSE(run(weights + " " + weights + " name"));
  EXPECT_FALSE(run(weights + " " + header));
  ASSERT_TRUE(run(weights + " " + header + " name"));
  const std::string good = text();
  std::ofstream(weights) << "these are no weights";
  EXPECT_FALSE(run(weights + " " + header + " name"));
  EXPECT_EQ(text(), good);
}

}  // namespace
