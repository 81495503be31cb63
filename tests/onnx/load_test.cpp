// What files load, and how the others are refused.
#include <fstream>
#include <weft/weft.hpp>

#include "io/status.hpp"
#include "onnx/writing.hpp"
#include "support.hpp"
#include "system.hpp"

namespace weft::test::onnx { namespace {

using testing::ElementsAre;

io::OnnxModel<> loaded(const std::string& file) { return io::load_onnx(default_device(), as_source(file)).value(); }
Status status_of(const std::string& file) { return io::load_onnx(default_device(), as_source(file)).status(); }
Status status_of_graph(const std::string& nodes) { return status_of(model(input("x", {2}) + nodes + output("y"))); }
auto floats(const AnyTensor& x) { return values(as_tensor<float>(x)); }
auto given(const std::vector<float>& list) { return tensor(default_device(), list, {std::ssize(list)}); }

TEST(OnnxLoad, FollowsABranchOnEveryCall) {
  const auto absolute = loaded(branching());
  for (int call = 0; call < 4; ++call) {
    EXPECT_THAT(floats(absolute(given({3, -1}))[0]), ElementsAre(3, -1));
    EXPECT_THAT(floats(absolute(given({-3, 1}))[0]), ElementsAre(3, -1));
  }
}

TEST(OnnxLoad, RunsALoopWithASequence) {
  const auto halving = loaded(halving_loop());
  for (const Index count : {2, 2, 2, 3}) {
    const auto results = halving(given({8, 16}), sum(ones<std::int64_t>({count})));
    EXPECT_EQ(floats(results["last"])[0], 8 >> count);
    EXPECT_EQ(results["pile"].shape(), Extents({count, 2}));
    EXPECT_EQ(floats(results["joined"]), floats(results["pile"]));
  }
}

TEST(OnnxLoad, GivesOutputsWhoseSizeDependsOnValues) {
  const auto places = loaded(model(input("x", {3}) + node("NonZero", {"x"}, {"y"}) + output("y")));
  for (int call = 0; call < 4; ++call) {
    EXPECT_THAT(values(as_tensor<std::int64_t>(places(given({0, 5, 7}))[0])), ElementsAre(1, 2));
    EXPECT_THAT(values(as_tensor<std::int64_t>(places(given({1, 0, 0}))[0])), ElementsAre(0));
  }
}

TEST(OnnxLoad, AlignsCornersAsTheFilesWriterDoes) {
  const std::string options = word("mode", "linear") + word("coordinate_transformation_mode", "align_corners");
  const std::string file = model(input("x", {5}) + stored(reals("scales", {1}, {0.5F})) +
                                 node("Resize", {"x", "", "scales"}, {"y"}, options) + output("y"));
  EXPECT_THAT(floats(loaded(file + field(2, "pytorch"))(given({1, 2, 3, 4, 5}))[0]), ElementsAre(1, 5));
  EXPECT_FAILS("runtimes disagree", loaded(file)(given({1, 2, 3, 4, 5})));
}

TEST(OnnxLoad, GivesNoWeightToWhatCappedAttentionMasks) {
  const std::string attend = node("Attention", {"x", "x", "x"}, {"y"}, whole("is_causal", 1) + real("softcap", 0.5F));
  const auto causal = loaded(model(input("x", {1, 1, 2, 1}) + attend + output("y"), 23));
  EXPECT_EQ(floats(causal(reshape(given({1, 1000}), {1, 1, 2, 1}))[0])[0], 1);
}

TEST(OnnxLoad, OrdersNodes) {
  const auto twice =
      loaded(model(input("x", {1}) + node("Neg", {"t"}, {"y"}) + node("Add", {"x", "x"}, {"t"}) + output("y")));
  EXPECT_THAT(floats(twice(given({2}))[0]), ElementsAre(-4));
}

TEST(OnnxLoad, NamesTheNodeThatIsWrong) {
  EXPECT_REFUSED("part of a cycle", status_of_graph(node("Neg", {"t"}, {"y"}) + node("Neg", {"y"}, {"t"})));
  EXPECT_REFUSED("node \"y\" (Neg): nothing in the graph gives \"z\"", status_of_graph(node("Neg", {"z"}, {"y"})));
  EXPECT_REFUSED("node \"y\" (Add): it needs 2 inputs", status_of_graph(node("Add", {"x"}, {"y"})));
  EXPECT_REFUSED("node \"y\" (Neg): Weft does not know its attribute \"loud\"",
                 status_of_graph(node("Neg", {"x"}, {"y"}, whole("loud", 1))));
  EXPECT_REFUSED("node \"y\" (Gelu): approximate is \"fast\"",
                 status_of_graph(node("Gelu", {"x"}, {"y"}, word("approximate", "fast"))));
  EXPECT_REFUSED("two values are named \"y\"", status_of_graph(node("Neg", {"x"}, {"y"}) + node("Abs", {"x"}, {"y"})));
  EXPECT_REFUSED("Blur (first in \"t\"), own.Sharpen (first in \"y\")",
                 status_of_graph(node("Blur", {"x"}, {"t"}) + node("Sharpen", {"t"}, {"y"}, own_domain())));
  EXPECT_REFUSED("its opset is 27", status_of(model(input("x", {2}) + output("x"), 27)));
  const auto product = loaded(
      model(input("x", {2}) + stored(reals("w", {3}, {1, 2, 3})) + node("MatMul", {"x", "w"}, {"y"}) + output("y")));
  EXPECT_FAILS("node \"y\" (MatMul)", product(given({1, 2})));
  const auto confused = loaded(
      model(input("x", {2}) + node("SequenceConstruct", {"x"}, {"s"}) + node("Clip", {"x", "s"}, {"y"}) + output("y")));
  EXPECT_FAILS("input 1 is a sequence", confused(given({1, 2})));
}

TEST(OnnxLoad, RefusesSizesThatDisagreeWithTheData) {
  for (const Numbers& shape : {Numbers{3}, Numbers{1}, Numbers{-2}, Numbers{1LL << 40}, Numbers{1LL << 62, 4, 2}}) {
    EXPECT_REFUSED("\"w\"", status_of_graph(stored(reals("w", shape, {1, 2})) + node("Add", {"x", "w"}, {"y"})));
  }
}

TEST(OnnxLoad, RefusesAFileThatIsCutAnywhere) {
  const std::string file = field(8, field(2, 18)) + field(7, input("x", {2}) + stored(reals("w", {2}, {1, 2})) +
                                                                 node("Add", {"x", "w"}, {"y"}) + output("y"));
  EXPECT_OK(status_of(file));
  for (std::size_t size = 0; size < file.size(); ++size) EXPECT_FALSE(status_of(file.substr(0, size)).ok()) << size;
}

TEST(OnnxLoad, LimitsNestingAndNodes) {
  const std::string calling = model(input("x", {2}) + node("F0", {"x"}, {"y"}, own_domain()) + output("y"));
  EXPECT_REFUSED("more than 32 deep",
                 status_of(calling + function("F0", {"a"}, {"b"}, {bare_node("F0", {"a"}, {"b"}, own_domain())})));

  std::string doubling = calling + function("F30", {"a"}, {"b"}, {bare_node("Neg", {"a"}, {"b"})});
  for (int level = 0; level < 30; ++level) {
    const std::string next = "F" + std::to_string(level + 1);
    doubling += function("F" + std::to_string(level), {"a"}, {"b"},
                         {bare_node(next, {"a"}, {"t"}, own_domain()), bare_node(next, {"t"}, {"b"}, own_domain())});
  }
  EXPECT_REFUSED("more than 1048576 nodes", status_of(doubling));

  std::string graph = output("x");
  for (int level = 0; level < 1000; ++level) graph = node("If", {"x"}, {"y"}, body("then_branch", graph)) + output("y");
  EXPECT_REFUSED("32 deep", status_of(model(input("x", {}, boolean) + graph)));
}

// A model that adds the weights in the file at `location` to its input.
std::string adding(const std::string& location, std::int64_t count = 2) {
  return model(input("x", {2}) + stored(external("w", {count}, location)) + node("Add", {"x", "w"}, {"y"}) +
               output("y"));
}

TEST(OnnxLoad, ReadsExternalDataOnlyFromTheModelsFolder) {
  const TemporaryFolder folder;
  std::filesystem::create_directory(folder / "model");
  for (const char* name : {"model/data", "private"})
    std::ofstream(folder / name, std::ios::binary) << bytes_of<float>({1, 2});
  const auto load = [&](const std::string& bytes) {
    std::ofstream(folder / "model/model.onnx", std::ios::binary) << bytes;
    return io::load_onnx(default_device(), folder / "model/model.onnx");
  };
  EXPECT_THAT(floats(load(adding("data")).value()(given({10, 20}))[0]), ElementsAre(11, 22));
  for (const std::string& location : Names{"../private", "..\\private", folder / "private", "absent"}) {
    EXPECT_REFUSED("\"w\"", load(adding(location)).status()) << location;
  }
  EXPECT_REFUSED("\"w\"", load(adding("data", 3)).status());
  EXPECT_REFUSED("\"w\"", status_of(adding("data")));
}

TEST(OnnxLoad, FollowsLinksOnlyIntoTheFolderOfTheModelsRealFile) {
  NEEDS_LINKS();
  namespace fs = std::filesystem;
  const TemporaryFolder folder;
  for (const char* name : {"blobs", "snapshot"}) fs::create_directory(folder / name);
  for (const char* name : {"blobs/data", "private"})
    std::ofstream(folder / name, std::ios::binary) << bytes_of<float>({1, 2});
  fs::create_symlink("../blobs/model", folder / "snapshot/model.onnx");
  fs::create_symlink("../blobs/data", folder / "snapshot/cached");
  fs::create_symlink("../private", folder / "snapshot/outside");
  const auto load = [&](const std::string& bytes) {
    std::ofstream(folder / "blobs/model", std::ios::binary) << bytes;
    return io::load_onnx(default_device(), folder / "snapshot/model.onnx");
  };
  EXPECT_THAT(floats(load(adding("cached")).value()(given({10, 20}))[0]), ElementsAre(11, 22));
  for (const std::string& location : Names{"outside", "../private", folder / "private", "absent"}) {
    EXPECT_REFUSED("\"w\"", load(adding(location)).status()) << location;
  }
  EXPECT_REFUSED("\"w\"", load(adding("cached", 3)).status());
}

}}  // namespace weft::test::onnx
