// Runs the example's program on small files.
#include <zlib.h>

#include <random>

#include "program.hpp"

namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;

constexpr const char* train_images = "train-images-idx3-ubyte.gz";
constexpr const char* train_labels = "train-labels-idx1-ubyte.gz";
constexpr const char* test_images = "t10k-images-idx3-ubyte.gz";
constexpr const char* test_labels = "t10k-labels-idx1-ubyte.gz";
constexpr int count = 70;  // one whole batch and a short one

std::string header(std::initializer_list<std::uint32_t> numbers) {
  std::string bytes;
  for (const std::uint32_t number : numbers) {
    for (int shift = 24; shift >= 0; shift -= 8) bytes += static_cast<char>(number >> shift);
  }
  return bytes;
}

class FashionMnist : public weft::test::Example {
 protected:
  // Class 0 is bright above and class 1 below, under noise.
  FashionMnist() {
    std::mt19937 random(1);
    for (int image = 0; image < count; ++image) {
      labels_ += static_cast<char>(image % 2);
      for (int at = 0; at < 784; ++at) pixels_ += static_cast<char>(random() % 50 + (at / 392 == image % 2 ? 200 : 0));
    }
    for (const char* name : {train_images, test_images}) write(name, header({0x803, count, 28, 28}) + pixels_);
    for (const char* name : {train_labels, test_labels}) write(name, header({0x801, count}) + labels_);
  }

  void write(const std::string& name, const std::string& bytes) const {
    gzFile file = gzopen((folder_ / name).c_str(), "wb");
    gzwrite(file, bytes.data(), static_cast<unsigned>(bytes.size()));
    gzclose(file);
  }

  std::string run(const std::string& options, int wanted_status) const {
    return Example::run("fashion_mnist", "--device cpu --data '" + folder_.path() + "' " + options, wanted_status);
  }

  void expect_refused(const std::string& name, const std::string& cause) const {
    EXPECT_THAT(run("", 1), AllOf(HasSubstr(folder_ / name + ": "), HasSubstr(cause), Not(HasSubstr("epoch"))));
  }

  std::string pixels_;
  std::string labels_;
};

TEST_F(FashionMnist, LearnsAndPrintsPlainLines) {
  EXPECT_THAT(run("--epochs 8 --seed 3", 0), AllOf(HasSubstr("epoch 8/8"), HasSubstr(" images/s  took "),
                                                   Not(HasSubstr("\r")), EndsWith("\ntest accuracy 100.0%\n")));
}

#ifdef WEFT_MPIRUN
TEST_F(FashionMnist, LearnsOnTwoRanksOfWhichOnePrints) {
  const std::string output = run_command(
      WEFT_MPIRUN " '" WEFT_EXAMPLES "/fashion_mnist/fashion_mnist_distributed' --device cpu --data . --epochs 8");
  EXPECT_THAT(output, AllOf(HasSubstr("2 ranks"), Not(HasSubstr("\r")), EndsWith("\ntest accuracy 100.0%\n")));
  EXPECT_EQ(output.find("epoch 8/8"), output.rfind("epoch 8/8"));
}
#endif

TEST_F(FashionMnist, RefusesBadOptions) {
  for (const char* options : {"--epochs", "--epochs 0", "--epochs 2x", "--seed -1", "--rate 1"}) {
    EXPECT_THAT(run(options, 2), HasSubstr("usage: "));
  }
  EXPECT_THAT(run("--help", 0), HasSubstr("usage: "));
}

TEST_F(FashionMnist, NamesAMissingFile) {
  std::filesystem::remove(folder_ / test_labels);
  expect_refused(test_labels, "No such file");
}

TEST_F(FashionMnist, NamesATruncatedFile) {
  const std::string path = folder_ / train_images;
  for (const std::uintmax_t size : {std::filesystem::file_size(path) - 1, std::uintmax_t{1000}, std::uintmax_t{0}}) {
    std::filesystem::resize_file(path, size);
    expect_refused(train_images, "truncated");
  }
  write(train_images, header({0x803, 0xFFFFFF, 28, 28}) + pixels_);
  expect_refused(train_images, "truncated");
}

TEST_F(FashionMnist, NamesAFileWithAWrongChecksum) {
  std::fstream(folder_ / test_images).seekp(-8, std::ios::end) << "0000";
  expect_refused(test_images, "corrupt");
}

TEST_F(FashionMnist, NamesAFileWithWrongContents) {
  write(test_labels, header({0x801, count}) + labels_.substr(1) + "\x0A");
  expect_refused(test_labels, "the label 10");
  write(test_labels, header({0x801, count - 1}) + labels_.substr(1));
  expect_refused(test_labels, "[69], which is not a label for each of the 70 images");
  write(test_labels, header({0x801, count - 1}) + labels_);
  expect_refused(test_labels, "longer than the [69] of its header");
  write(test_labels, header({0x801, 0}));
  expect_refused(test_labels, "it holds [0]");
  write(test_images, header({0x803, count, 14, 56}) + pixels_);
  expect_refused(test_images, "not images of [1, 28, 28]");
  write(test_images, "<html>Not found</html>");
  expect_refused(test_images, "not an IDX file");
}

}  // namespace
