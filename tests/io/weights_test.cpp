#include "weft/io/weights.hpp"

#include <fstream>
#include <iomanip>
#include <map>
#include <random>
#include <tuple>

#include "foreign_locale.hpp"
#include "io/numpy_samples.hpp"
#include "io/status.hpp"
#include "read_file.hpp"
#include "support.hpp"
#include "temporary_folder.hpp"
#include "weft/io/checkpoint.hpp"
#include "weft/nn/containers.hpp"
#include "weft/nn/linear.hpp"
#include "weft/nn/normalization.hpp"
#include "weft/nn/recurrent.hpp"
#include "weft/nn/state.hpp"

namespace weft { namespace {

using io::named;
using test::Floats;
using test::npy;
using test::TemporaryFolder;
using test::values;
using testing::ElementsAre;
using Image = std::vector<std::byte>;
using Tensors = std::map<std::string, Floats>;

Image saved(const auto& weights, const io::SaveOptions& options = {}) {
  Image image;
  io::save(image, weights, options).check();
  return image;
}

std::vector<std::string> keys_of(const io::Source& source) {
  const io::Contents contents = io::inspect(source).value();
  std::vector<std::string> keys;
  for (const io::TensorInfo& info : contents.tensors) keys.push_back(info.key);
  return keys;
}

struct Tied {
  nn::Linear<2, 3> tokens{{.bias = false}};
  nn::Linear<2, 3> head;
  WEFT_MODULE(Tied, tokens, head);

  static void initialize(auto& self) { nn::tie(self.head.weight, self.tokens.weight); }
};

TEST(Weights, HavePyTorchsKeysAndCanBeListed) {
  const auto model = build(nn::Sequential<nn::BatchNorm1d<2>, nn::GRU<2, 1>>{});
  const Image image = saved(model, {.metadata = {{"about", "é\n"}}});
  EXPECT_THAT(keys_of(image),
              ElementsAre("0.weight", "0.bias", "0.running_mean", "0.running_var", "0.num_batches_tracked",
                          "1.weight_ih_l0", "1.weight_hh_l0", "1.bias_ih_l0", "1.bias_hh_l0"));
  const io::Contents contents = io::inspect(image).value();
  EXPECT_TRUE(contents.tensors[4].dtype == "int64" && contents.tensors[5].shape == Extents({3, 2}));
  EXPECT_THAT(contents.metadata, ElementsAre(testing::Pair("about", "é\n"), testing::Pair("format", "pt")));
  auto other = build(nn::Sequential<nn::BatchNorm1d<2>, nn::GRU<2, 1>>{});
  EXPECT_OK(io::load(image, other));
  EXPECT_TRUE(saved(other) == saved(model));
}

TEST(Weights, AStrictLoadListsAllFaultsAndChangesNothing) {
  auto model = build(nn::Sequential<nn::Linear<2, 3>, nn::Linear<3, 1>>{});
  const Image before = saved(model);
  Tensors file{{"0.weight", ones({3, 2})}, {"0.bias", ones({4})}, {"x", ones({1})}, {"y", ones({1})}};
  EXPECT_STREQ(io::load(saved(file), model).message(),
               R"("0.bias" is [4] in the file, and should be [3]; missing keys: "1.weight", "1.bias"; )"
               R"(unexpected keys: "x", "y")");
  EXPECT_EQ(io::load(saved(file), model, {.strict = false}).code(), ErrorCode::shape_mismatch);
  EXPECT_REFUSED("none of the keys", io::load(saved(file), model, {.strict = false, .prefix = "typo"}));
  EXPECT_TRUE(saved(model) == before);

  io::LoadReport report;
  EXPECT_OK(io::load(saved(file), model, {.strict = false, .skip = {"0.bias", "y"}, .report = &report}));
  EXPECT_THAT(report.missing_keys, ElementsAre("1.weight", "1.bias"));
  EXPECT_THAT(report.unexpected_keys, ElementsAre("x"));
  EXPECT_THAT(values(io::load_tensor(Cpu(), saved(model), "0.weight").value()), testing::Each(1));
  for (int i = 0; i < 100; ++i) file["z" + std::to_string(i)] = ones({1});
  EXPECT_REFUSED(" and 52 more", io::load(saved(file), model));
}

TEST(Weights, PatternsMatchWholeSegments) {
  const Tensors model{{"h.0.attn.c_attn.bias", zeros({1})}};
  Tensors file{{"h.0.attn.c_attn.bias", ones({1})}, {"h.0.attn.bias", ones({9})}, {"h.11.attn.bias", ones({9})}};
  for (const char* pattern : {"h.*.attn.bias", "**.attn.bias", "h.**.*.attn.bias"}) {
    assign(model.begin()->second, zeros({1}));
    EXPECT_OK(io::load(saved(file), model, {.skip = {pattern}}));
    EXPECT_EQ(model.begin()->second.item(), 1) << pattern;
  }
  EXPECT_REFUSED("unexpected keys: \"h.11.attn.bias\"",
                 io::load(saved(file), model, {.skip = {"h.0.attn.bias", "h.1"}}));
  EXPECT_REFUSED("whole segment", io::load(saved(file), model, {.skip = {"*attn.bias"}}));
  EXPECT_REFUSED("as many wildcards", io::load(saved(file), model, {.rename = {{"a.*", "b"}}}));
}

TEST(Weights, RenamedAndTransposedKeysGoBothWays) {
  const Tensors model{
      {"blocks.3.up.weight", randn({2, 3})}, {"blocks.3.up.bias", randn({2})}, {"n.a.scale", ones({1})}};
  const std::vector<io::Rename> rename{{.file = "h.*.mlp.c_fc", .model = "blocks.*.up"}, {"**.gamma", "**.scale"}};
  const Image image = saved(model, {.prefix = "net.", .rename = rename, .transpose = {"h.*.mlp"}});
  EXPECT_THAT(keys_of(image), ElementsAre("net.h.3.mlp.c_fc.bias", "net.h.3.mlp.c_fc.weight", "net.n.a.gamma"));
  EXPECT_EQ(values(io::load_tensor(Cpu(), image, "net.h.3.mlp.c_fc.weight").value()),
            values(transpose(model.at("blocks.3.up.weight"), 0, 1)));
  Tensors other;
  for (const auto& [key, tensor] : model) other[key];
  EXPECT_OK(io::load(image, other, {.prefix = "net", .rename = rename, .transpose = {"blocks.*.up.weight"}}));
  EXPECT_TRUE(saved(other) == saved(model));
  EXPECT_REFUSED("occurs twice", io::save(Image(), model, {.rename = {{"x", "blocks.3.up.bias"}, {"x", "n.a.scale"}}}));
}

TEST(Weights, ATiedWeightMayStandUnderEitherName) {
  auto model = build(Tied{});
  EXPECT_THAT(keys_of(saved(model)), ElementsAre("tokens.weight", "head.weight", "head.bias"));
  for (const char* key : {"tokens.weight", "head.weight"}) {
    const Floats weight = randn({3, 2});
    EXPECT_OK(io::load(saved(Tensors{{key, weight}, {"head.bias", ones({3})}}), model));
    EXPECT_EQ(values(model.head.weight), values(weight));
    EXPECT_EQ(model.head.weight.data(), model.tokens.weight.data());
  }
  const Tensors untied{{"tokens.weight", ones({3, 2})}, {"head.weight", zeros({3, 2})}, {"head.bias", ones({3})}};
  EXPECT_REFUSED("\"head.weight\" is tied to another key, whose values differ", io::load(saved(untied), model));
}

TEST(Weights, ConvertsTypesOnlyWhenAsked) {
  const Cpu device;
  const io::LoadOptions convert{.convert_dtype = true};
  const Floats x = tensor({-1.5F, 0.25F, 384.0F});
  EXPECT_REFUSED("is float16 in the file, and should be float32 unless convert_dtype",
                 io::load(saved(cast<float16>(x)), x));
  for (const Image& image : {saved(cast<float16>(x)), saved(cast<bfloat16>(x)), saved(cast<double>(x)), saved(x)}) {
    EXPECT_EQ(values(io::load_tensor(device, image, "", convert).value()), values(x));
    EXPECT_EQ(values(io::load_tensor<bfloat16>(device, image, "", convert).value()), values(x));
    EXPECT_EQ(values(io::load_tensor<float16>(device, image, "", convert).value()), values(x));
    EXPECT_FALSE(io::load_tensor<std::int64_t>(device, image, "", convert).ok());
  }
  const auto convert_to = [&](auto target, const auto& array) { return io::load(saved(array), target, convert); };
  using Bytes = std::array<std::uint8_t, 2>;
  using Small = std::array<std::int8_t, 2>;
  using Wide = std::array<std::int64_t, 2>;
  EXPECT_EQ(values(io::load_tensor(device, saved(Small{-128, 127}), "", convert).value()), (std::vector{-128., 127.}));
  EXPECT_OK(convert_to(Small{}, Wide{-128, 127}));
  EXPECT_OK(convert_to(Bytes{}, Wide{0, 255}));
  EXPECT_REFUSED("out of range for int8", convert_to(Small{}, Wide{-129, 0}));
  EXPECT_REFUSED("out of range for int8", convert_to(Small{}, Bytes{0, 128}));
  EXPECT_REFUSED("out of range for uint8", convert_to(Bytes{}, Small{0, -1}));
  Image flags = saved(ones<bool>({2}));
  flags.back() = std::byte{2};
  EXPECT_REFUSED("out of range for bool", io::load_tensor<bool>(device, flags).status());
}

TEST(Weights, TheBytesDoNotDependOnTheLayout) {
  const Cpu device;
  std::mt19937 random(1);
  for (int round = 0; round < 40; ++round) {
    Extents shape;
    for (int axis = round % 5; axis > 0; --axis) shape.push_back(round == 3 ? 0 : 1 + random() % 12);
    const Floats x = test::normal<float>(device, shape);
    EXPECT_TRUE(saved(test::scattered(x)) == saved(x));
    const Floats view = test::scattered(zeros_like(x));
    EXPECT_OK(io::load(saved(x), view));
    EXPECT_EQ(values(view), values(x));
  }
  const Floats expanded = expand(ones({1, 2}), {3, 2});
  EXPECT_TRUE(saved(expanded) == saved(ones({3, 2})));
  EXPECT_REFUSED("share memory", io::load(saved(expanded), expanded));
  Tensor<Shape<dyn, 3>> unset;
  EXPECT_EQ(io::load(saved(expanded), unset).code(), ErrorCode::shape_mismatch);
}

TEST(Weights, LoadingAllocatesNoTensor) {
  const TemporaryFolder folder;
  const Cpu device;
  auto model = build(device, nn::Linear(300, 300));
  EXPECT_OK(io::save(folder / "half", cast<float16>(model), {.transpose = {"weight"}}));
  const Image expected = saved(cast<float>(cast<float16>(model)));
  device.reset_peak_memory();
  EXPECT_OK(io::load(folder / "half", model, {.transpose = {"weight"}, .convert_dtype = true}));
  EXPECT_LT(device.memory().peak_bytes - device.memory().used_bytes, 10000U);
  EXPECT_TRUE(saved(model) == expected);
}

TEST(Weights, RefusesOtherFilesByName) {
  const TemporaryFolder folder;
  const auto load = [&](const std::string& text) {
    std::ofstream(folder / "model.bin", std::ios::binary) << text;
    return io::load(folder / "model.bin", Tensors{});
  };
  EXPECT_REFUSED("a pickle that torch.save did not write", load("\x80\x02\x8a\nl\xfc\x9c"));
  EXPECT_REFUSED("Git LFS", load("version https://git-lfs.github.com/spec/v1\n"));
  EXPECT_REFUSED("model.bin: not safetensors", load("<!DOCTYPE html>"));
  EXPECT_REFUSED("model.bin: 0 bytes", load(""));
  EXPECT_REFUSED("Is a directory", io::load(folder.path(), Tensors{}));
  const std::string zip = "PK\3\4" + std::string(22, '\0') + std::string("\10\0\0\0", 4);
  EXPECT_REFUSED("is TorchScript", load(zip + "a/data/0" + std::string(70000, 'x') + "a/data.pkl a/constants.pkl"));
  EXPECT_REFUSED("is a Keras model", load(zip + "metadata.json model.weights.h5"));
  EXPECT_REFUSED("is ONNX", load("\x08\x09\x12\x07pytorch"));
  EXPECT_REFUSED("is GGUF", load(std::string("GGUF\3\0\0\0{", 9)));
  EXPECT_REFUSED("is TFLite", load(std::string("\x1C\0\0\0TFL3\x14", 9)));
  EXPECT_REFUSED("is HDF5", load("\x89HDF\r\n\x1A\n"));
  EXPECT_REFUSED("is HDF5", load(std::string(512, 'M') + "\x89HDF\r\n\x1A\n"));
  std::filesystem::rename(folder / "model.bin", folder / "a");
  std::ofstream(folder / "m.json") << R"({"weight_map": {"x": "a"}})";
  std::ofstream(folder / "m.ONNX") << "\x3A\x10 a graph before the version";
  EXPECT_REFUSED("the name says that it is ONNX", io::load(folder / "m.ONNX", Tensors{}));
  NEEDS("JSON");
  EXPECT_REFUSED("\"a\": it is HDF5", io::load(folder / "m.json", Tensors{}));
}

TEST(Weights, AreNeverWrittenUnderAnotherFormatsName) {
  const TemporaryFolder folder;
  const Tensors weights{{"a", ones({1})}};
  for (const char* name : {"m.pt", "m.pth.tar", "m.onnx", "m.GGUF", "m.TfLite", "m.weights.H5", "m.csv", "m.png",
                           "m.safetensors.gz", "pytorch_model.bin"}) {
    EXPECT_REFUSED("end the name in .safetensors", io::save(folder / name, weights));
    EXPECT_REFUSED("end the name in .safetensors", io::save_checkpoint(folder / name, weights));
  }
  for (const char* name : {"m.npy", "m.npz", "m.json"}) {
    EXPECT_REFUSED("writes safetensors", io::save_checkpoint(folder / name, weights));
  }
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
  for (const char* name : {"m", "m.bin", "m.ckpt", "m.onnx.SafeTensors", "loss-0.25", "onnx"}) {
    EXPECT_OK(io::save(folder / name, weights));
  }
  std::filesystem::rename(folder / "m", folder / "m.onnx");  // as version 0.1 could name it
  EXPECT_OK(io::load(folder / "m.onnx", weights));
}

TEST(Weights, OldNormFilesLoadAsInPyTorch) {
  auto model = build(nn::Sequential<nn::BatchNorm1d<2>, nn::InstanceNorm1d<2>>{
      nn::BatchNorm1d<2>{}, nn::InstanceNorm1d<2>{{.track_running_stats = true}}});
  const auto count = [&] {
    return io::load_tensor<std::int64_t>(Cpu(), saved(model), "0.num_batches_tracked").value();
  };
  Tensors old;
  for (const char* key : {"0.weight", "0.bias", "0.running_mean", "0.running_var", "1.running_mean", "1.running_var"}) {
    old[key] = full({2}, 0.5);
  }
  const auto with_count = [&](const auto& stored) {
    return saved(std::tuple(named("", old), named("0.num_batches_tracked", stored)));
  };
  EXPECT_OK(io::load(with_count(full<std::int64_t>({1}, 7)), model));
  EXPECT_TRUE(count().rank() == 0 && count().item() == 7);
  EXPECT_OK(io::load(with_count(full({1}, 9)), model));
  EXPECT_REFUSED("out of range for int64", io::load(with_count(full({1}, -1)), model));
  EXPECT_REFUSED("is [2] in the file", io::load(with_count(full<std::int64_t>({2}, 7)), model));
  io::LoadReport report;
  EXPECT_OK(io::load(saved(old), model, {.report = &report}));
  EXPECT_TRUE(report.missing_keys.empty() && count().item() == 9);
  EXPECT_EQ(io::load_tensor(Cpu(), saved(model), "1.running_mean").value().at(1), 0.5);
  old.erase("1.running_var");
  EXPECT_STREQ(io::load(saved(old), model).message(), "missing keys: \"1.running_var\"");

  Tensor<Shape<>> scalar;
  for (const float value : {3.0F, 4.0F}) {  // unset, and then set
    EXPECT_OK(io::load(saved(full({1}, value)), scalar));
    EXPECT_EQ(scalar.item(), value);
  }
}

TEST(Shards, GoBothWaysAndAgreeWithTheirIndex) {
  NEEDS("JSON");
  const TemporaryFolder folder;
  const std::string index = folder / "m.safetensors.index.json";
  const Tensors weights{{"a", randn({4})}, {"b", randn({1})}, {"c", randn({1})}};
  EXPECT_OK(io::save(index, weights, {.max_shard_size = 8}));
  EXPECT_THAT(keys_of(folder / "m-00002-of-00002.safetensors"), ElementsAre("b", "c"));
  Tensors loaded{{"a", {}}, {"b", {}}, {"c", {}}};
  EXPECT_OK(io::load(index, loaded));
  EXPECT_TRUE(saved(loaded) == saved(weights));

  const auto load = [&](const std::string& json) {
    std::ofstream(index, std::ios::binary) << json;
    return io::load(index, Tensors{{"a", zeros({4})}});
  };
  const auto map = [](const std::string& key, const std::string& shard) {
    return "{\"metadata\": {\"x\": [1.5]},\r\n\"weight_map\": {\"" + key + "\": \"" + shard + "\"}}";
  };
  const std::string first = "m-00001-of-00002.safetensors";
  EXPECT_OK(load("\xEF\xBB\xBF" + map("a", first)));
  EXPECT_REFUSED("puts \"b\" in \"" + first + "\", which lacks it", load(map("b", first)));
  EXPECT_REFUSED("\"gone\": cannot open", load(map("a", "gone")));
  EXPECT_REFUSED("not the name of a file beside the index", load(map("a", "../" + first)));
  EXPECT_REFUSED("no \"weight_map\"", load("{}"));
  EXPECT_REFUSED("line 2", load("{\n,"));
  EXPECT_REFUSED("nested more than 64", load(std::string(100000, '[')));
}

TEST(Npy, ReadsEachVersionOrderAndEndianness) {
  const auto read = [](const Image& image) { return io::load_tensor<std::int16_t>(Cpu(), image); };
  const std::string counting("\1\0\2\0\3\0\4\0\5\0\6\0", 12);
  for (const char version : {1, 2, 3}) {
    const std::string header = "{'descr': '<i2', 'fortran_order': False, 'shape': (2, 3), }" + std::string(300, ' ');
    EXPECT_THAT(values(read(npy(version, header, counting)).value()), ElementsAre(1, 2, 3, 4, 5, 6));
  }
  EXPECT_THAT(values(read(npy(1, R"({"shape":(2L,1L,3L),"fortran_order":True,"descr":">i2"})", counting)).value()),
              ElementsAre(256, 768, 1280, 512, 1024, 1536));
  const auto header = [](const std::string& type, const std::string& shape) {
    return "{'descr': " + type + ", 'fortran_order': False, 'shape': " + shape + "}";
  };
  const auto scalar = read(npy(1, header("'<i2'", "()"), "\7\1")).value();
  EXPECT_TRUE(scalar.rank() == 0 && scalar.item() == 263);
  EXPECT_REFUSED("has 12 bytes of data, but int16 [7] takes 14",
                 read(npy(1, header("'<i2'", "(7,)"), counting)).status());
  EXPECT_REFUSED("impossible shape", read(npy(1, header("'<i2'", "(4294967296, 4294967296)"), "")).status());
  EXPECT_REFUSED("more than 8 axes", read(npy(1, header("'<i2'", "(1,1,1,1,1,1,1,1,1)"), "ab")).status());
  EXPECT_REFUSED("pickled objects", read(npy(1, header("'|O'", "()"), "")).status());
  EXPECT_REFUSED("named fields", read(npy(1, header("[('x', '<f4')]", "()"), "")).status());
  EXPECT_REFUSED("not a dictionary", read(npy(1, header("'<i2'", "(-1,)"), "")).status());
  EXPECT_REFUSED("version 4", read(npy(4, header("'<i2'", "()"), "ab")).status());
}

TEST(Npy, WritesWhatNumPyWritesInAnyLocale) {
  const test::ForeignLocale locale;
  const TemporaryFolder folder;
  EXPECT_OK(io::save(folder / "x.NPY", ones<std::uint8_t>({1000})));
  std::string header = "{'descr': '|u1', 'fortran_order': False, 'shape': (1000,), }";
  header.resize(117, ' ');
  EXPECT_TRUE(detail::read_file(folder / "x.NPY").value() == npy(1, header, std::string(1000, '\1')));
  EXPECT_EQ(io::load_tensor<std::uint8_t>(Cpu(), folder / "x.NPY").value().numel(), 1000);
  EXPECT_REFUSED("NumPy lacks", io::save(folder / "x.npy", ones<bfloat16>({1})));
  EXPECT_REFUSED("one tensor, not 2", io::save(folder / "x.npy", build(nn::Linear(1, 1))));
}

TEST(Npz, ArraysThatAreNoTensorsHideNoOthers) {
  NEEDS("LIBZIP");
  const Image image = test::mixed_npz();
  const io::Contents contents = io::inspect(image).value();
  std::vector<std::string> types;
  for (const io::TensorInfo& info : contents.tensors) types.push_back(info.dtype);
  EXPECT_THAT(types, ElementsAre("str", "float32", "object", "structured", "datetime64", "complex",
                                 "array of over 8 axes", "unknown"));
  EXPECT_EQ(contents.tensors[0].shape, Extents({2}));
  EXPECT_THAT(values(io::load_tensor(Cpu(), image, "x").value()), ElementsAre(1, 2));
  EXPECT_OK(io::load(image, Tensors{{"x", zeros({2})}}, {.strict = false}));
  for (const io::TensorInfo& info : contents.tensors) {
    if (info.key == "x") continue;
    EXPECT_REFUSED("of type " + info.dtype, io::load_tensor(Cpu(), image, info.key, {.convert_dtype = true}).status());
  }
}

TEST(Npz, GoesBothWaysAndNoticesDamage) {
  NEEDS("LIBZIP");
  const TemporaryFolder folder;
  Floats a;
  Tensor<AnyShape, bool> b;
  EXPECT_OK(io::load(test::compressed_npz(), std::tuple(named("a", a), named("b", b))));
  EXPECT_TRUE(a.shape() == Extents({2, 3}) && a.at(1, 2) == 5 && b.at(0) && !b.at(1));

  const auto model = build(Tied{});
  auto other = build(Tied{});
  const Image before = saved(other);
  EXPECT_OK(io::save(folder / "m.npz", model));
  Image image = detail::read_file(folder / "m.npz").value();
  const std::string_view text(reinterpret_cast<const char*>(image.data()), image.size());
  image[text.find("PK\1\2") - 1] ^= std::byte{1};  // the last element of the last array
  EXPECT_REFUSED("\"head.bias.npy\" is damaged", io::load(image, other));
  EXPECT_REFUSED("cut short", io::load(std::span(image).first(image.size() - 1), other));
  EXPECT_TRUE(saved(other) == before);
  EXPECT_OK(io::load(folder / "m.npz", other));
  EXPECT_TRUE(saved(other) == saved(model));
  EXPECT_OK(io::save(folder / "m.npz", Tensors{}));
  EXPECT_TRUE(keys_of(folder / "m.npz").empty());
}

}}  // namespace weft
