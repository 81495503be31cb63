// Tensors whose element type is known at run time, and files of them.
#include <map>

#include "io/status.hpp"
#include "support.hpp"
#include "temporary_folder.hpp"
#include "weft/weft.hpp"

namespace weft::test { namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;
using Weights = std::map<std::string, AnyTensor>;

TEST(AnyTensor, IsTheTensorThatItHolds) {
  const Doubles x = full<double>(Cpu(), {2, 3}, 4);
  const AnyTensor any = x;
  EXPECT_EQ(any.dtype(), "float64");
  EXPECT_EQ(any.shape(), Extents({2, 3}));
  EXPECT_TRUE(any.holds<double>() && !any.holds<std::int64_t>());
  EXPECT_EQ(as_tensor<double>(any).data(), x.data());
  Tape tape;
  tape.watch(x);
  EXPECT_EQ(tape.backward(sum(square(as_tensor<double>(any))))[x].at(1, 2), 8);
  EXPECT_FAILS("is float64, not float32", as_tensor<float>(any));
  EXPECT_FAILS("holds nothing", as_tensor<float>(AnyTensor()));
}

Weights mixed() {
  const Cpu dev;
  return {{"a.half", cast<float16>(tensor(dev, {1.5, -2.0}))},
          {"a.ids", transpose(reshape(arange(dev, 6), {2, 3}))},
          {"b", tensor<bool>(dev, {true, false})},
          {"empty", zeros<std::uint16_t>(dev, {0, 2})}};
}

TEST(AnyTensor, AnEmptyMapTakesAWholeFile) {
  const TemporaryFolder folder;
  for (const char* name : {"w.safetensors", "w.safetensors.index.json", "w.npz"}) {
    if (std::string_view(name).ends_with(".npz")) {
      NEEDS("LIBZIP");
    }
    io::save(folder / name, mixed()).check();
    Weights loaded;
    io::load(folder / name, loaded).check();
    ASSERT_THAT(loaded, ElementsAre(Key("a.half"), Key("a.ids"), Key("b"), Key("empty"))) << name;
    EXPECT_THAT(values(as_tensor<float16>(loaded["a.half"])), ElementsAre(1.5, -2));
    EXPECT_THAT(values(as_tensor<std::int64_t>(loaded["a.ids"])), ElementsAre(0, 3, 1, 4, 2, 5));
    EXPECT_THAT(values(as_tensor<bool>(loaded["b"])), ElementsAre(1, 0));
    EXPECT_EQ(as_tensor<std::uint16_t>(loaded["empty"]).shape(), Extents({0, 2}));
  }
}

TEST(AnyTensor, LoadingFollowsTheOptionsAndFailsWhole) {
  std::vector<std::byte> file;
  io::save(file, mixed()).check();
  Weights part;
  io::load(file, part, {.prefix = "a", .skip = {"half"}}).check();
  EXPECT_THAT(part, ElementsAre(Key("ids")));

  const auto kept = zeros<std::int64_t>(Cpu(), {3, 2});
  Weights filled{{"ids", kept}, {"half", {}}};
  io::load(file, filled, {.prefix = "a"}).check();
  EXPECT_EQ(kept.at(2, 1), 5);
  EXPECT_EQ(filled["half"].dtype(), "float16");

  Weights none;
  EXPECT_THAT(io::load(file, none, {.prefix = "c"}).message(), HasSubstr("no key under"));
  file.pop_back();
  EXPECT_FALSE(io::load(file, none).ok());
  EXPECT_TRUE(none.empty());
}

}}  // namespace weft::test
