#include <filesystem>
#include <weft/weft.hpp>

#include "support.hpp"
#include "temporary_folder.hpp"

namespace weft::test { namespace {

struct Net {
  nn::Embedding<300, 70> tokens;
  nn::BatchNorm1d<70> norm;
  nn::Linear<70, 300> head;
  nn::Param<Shape<>, double> gain{nn::init::normal()};
  WEFT_MODULE(Net, tokens, norm, head, gain);

  static void initialize(auto& self) {
    nn::init::apply(self.tokens.weight, nn::init::normal(0, 0.02));
    nn::tie(self.head.weight, self.tokens.weight);
    nn::freeze(self.norm);
  }
};

struct LoadModel : testing::Test {
  LoadModel() { io::save(path, source, {.skip = {"head.weight"}}).check(); }

  static bool are_equal(const auto& model, const auto& other) {
    std::vector<std::byte> first, second;
    io::save(first, model).check();
    io::save(second, other).check();
    return first == second && to_string(model) == to_string(other);
  }

  Cpu dev{{.seed = 1}};
  Built<Net> source = build(Cpu({.seed = 2}), Net{});
  TemporaryFolder folder;
  std::string path = folder / "net.safetensors";
};

TEST_F(LoadModel, IsBuildAndLoadWithNoDraws) {
  EXPECT_TRUE(are_equal(io::load_model(dev, Net{}, path).value(), source));
  EXPECT_EQ(values(randn(dev, {2})), values(randn(Cpu({.seed = 1}), {2})));
  EXPECT_NE(values(io::load_model(dev, Net{}, path, {.skip = {"head.bias"}}).value().head.bias),
            values(source.head.bias));
  EXPECT_THAT(io::load_model(dev, nn::Linear<2, 2>{}, path).status().message(), testing::HasSubstr("missing keys"));
  EXPECT_THAT(io::load_model(dev, Net{}, folder / "none").status().message(), testing::HasSubstr("none: cannot open"));
  EXPECT_THAT(io::load_model<bfloat16>(dev, Net{}, path).status().message(), testing::HasSubstr("convert_dtype"));
}

TEST_F(LoadModel, ConvertsAndTransposes) {
  const io::LoadOptions options{.transpose = {"tokens", "head"}, .convert_dtype = true};
  const auto brain = cast<bfloat16>(source);
  EXPECT_TRUE(are_equal(io::load_model<bfloat16>(dev, Net{}, path, {.convert_dtype = true}).value(), brain));
  io::save(path, brain, {.transpose = options.transpose}).check();
  EXPECT_TRUE(are_equal(io::load_model<bfloat16>(dev, Net{}, path, options).value(), brain));
  EXPECT_TRUE(are_equal(io::load_model<float16>(dev, Net{}, path, options).value(), cast<float16>(brain)));
  EXPECT_TRUE(are_equal(io::load_model(dev, Net{}, path, options).value(), cast<float>(brain)));
}

#ifndef _WIN32
TEST_F(LoadModel, MapsOnlyAFileThatNobodyMayWrite) {
  const auto bytes_held = [&] {
    const auto model = io::load_model(dev, Net{}, path).value();
    return dev.memory().used_bytes;
  };
  EXPECT_GT(bytes_held(), 84'000U);
  std::filesystem::permissions(path, std::filesystem::perms::owner_read);
  EXPECT_LT(bytes_held(), 10'000U);

  const auto weight = io::load_model(dev, Net{}, path).value().tokens.weight;
  assign(weight, 1);
  const auto again = io::load_model(dev, Net{}, path).value();
  std::filesystem::remove(path);
  EXPECT_TRUE(are_equal(again, source));
  EXPECT_EQ(sum(weight).item(), 21'000);
}
#endif

}}  // namespace weft::test
