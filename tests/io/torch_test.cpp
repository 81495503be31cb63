// The files of torch.save. torch_save/make.py wrote them.
#include <fstream>
#include <weft/weft.hpp>

#include "io/status.hpp"
#include "read_file.hpp"
#include "support.hpp"

namespace weft { namespace {

using test::values;
using testing::ElementsAre;
using Net = nn::Sequential<nn::Linear<3, 2>, nn::BatchNorm1d<2>>;

std::string path_of(const std::string& name) { return WEFT_TORCH_SAVE "/" + name; }

std::vector<double> numbers(const std::string& file, const char* key) {
  return values(io::load_tensor(default_device(), path_of(file), key, {.convert_dtype = true}).value());
}

TEST(TorchSave, LoadsAStateDictBareOrNested) {
  NEEDS("LIBZIP");
  for (const auto& [file, prefix] : {std::pair{"plain.pt", ""}, {"nested.pth", "model"}, {"before_1.6.bin", "model"}}) {
    auto net = build(default_device(), Net{});
    net.eval();
    EXPECT_OK(io::load(path_of(file), net, {.prefix = prefix}));
    EXPECT_THAT(values(net(ones({1, 3}))), test::near({2, 13}, 1e-4)) << file;
  }
}

TEST(TorchSave, ReadsViewsTypesAndNumbers) {
  NEEDS("LIBZIP");
  for (const char* file : {"nested.pth", "before_1.6.bin"}) {
    EXPECT_THAT(numbers(file, "views.transposed"), ElementsAre(0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11));
    EXPECT_THAT(numbers(file, "views.column"), ElementsAre(6, 10));
    EXPECT_THAT(numbers(file, "views.expanded"), ElementsAre(0, 1, 0, 1));
    EXPECT_THAT(numbers(file, "views.empty"), ElementsAre());
    EXPECT_THAT(numbers(file, "parameter"), ElementsAre(8, 9, 10, 11));
    for (const char* key : {"types.0", "types.1", "types.2"}) EXPECT_THAT(numbers(file, key), ElementsAre(1, 0, 3));
    EXPECT_THAT(numbers(file, "types.3"), ElementsAre(1, 0, 1));
    EXPECT_THAT(numbers(file, "epoch"), ElementsAre(3));
    EXPECT_THAT(numbers(file, "rate"), ElementsAre(0.5));
  }
}

TEST(TorchSave, RunsNothingThatAFileNames) {
  EXPECT_REFUSED("\"trap\"", io::load_tensor(default_device(), path_of("before_1.6.bin"), "trap").status());
  EXPECT_FALSE(std::ifstream("trap_was_run").is_open());
  NEEDS("LIBZIP");
  EXPECT_REFUSED("state_dict()", io::inspect(path_of("module.pt")).status());
}

TEST(TorchSave, RefusesAFileThatIsCutAnywhere) {
  const std::vector<std::byte> file = detail::read_file(path_of("before_1.6.bin")).value();
  EXPECT_OK(io::inspect(file).status());
  for (std::size_t size = 0; size < file.size(); ++size)
    EXPECT_FALSE(io::inspect(std::span(file).first(size)).ok()) << size;
}

}}  // namespace weft
