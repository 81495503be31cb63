// The program `weft`. tests/embedded builds and runs what it generates.
#include <fstream>
#include <weft/weft.hpp>

#include "onnx/model_file.hpp"
#include "onnx/writing.hpp"
#include "support.hpp"
#include "system.hpp"

namespace weft::test { namespace {

using testing::AllOf;
using testing::HasSubstr;

class Program : public testing::Test {
 protected:
  Program() { write("net.onnx", onnx::small_network()); }

  void write(const std::string& name, const std::string& bytes) const {
    std::ofstream(folder / name, std::ios::binary) << bytes;
  }

  std::string run(const std::string& arguments, int status = 0) const {
    const Outcome outcome = run_in(folder, WEFT_PROGRAM, arguments);
    EXPECT_EQ(outcome.status, status) << arguments << ": " << outcome.printed;
    return outcome.printed;
  }

  TemporaryFolder folder;
};

TEST_F(Program, QuantizesAModel) {
  io::save(folder / "samples.npy", randn({40, 1, 3, 3})).check();
  EXPECT_THAT(run("quantize net.onnx samples.npy small.onnx --float-head"),
              AllOf(HasSubstr("\"filtered\", with \"filter\""), HasSubstr("the output \"scores\"")));
  EXPECT_THAT(run("inspect small.onnx --values"), HasSubstr("IntegerLayer"));
  EXPECT_THAT(run("quantize net.onnx samples.npy net.onnx", 2), HasSubstr("would replace"));
  io::save(folder / "samples.npy", randn({40, 9})).check();
  EXPECT_THAT(run("quantize net.onnx samples.npy small.onnx", 1), HasSubstr("[16, 9]"));
}

TEST_F(Program, SaysHowItIsUsed) {
  EXPECT_THAT(run("--help"), HasSubstr("weft generate MODEL FOLDER"));
  EXPECT_THAT(run("bench net.onnx --fast", 2), HasSubstr("no option --fast"));
  EXPECT_THAT(run("generate net.onnx code", 2), HasSubstr("give --shape for image"));
}

TEST_F(Program, Inspects) {
  EXPECT_THAT(run("inspect net.onnx"), AllOf(HasSubstr("input image: float32 [?, 1, 3, 3]\n"),
                                             HasSubstr("buffer mean: "), HasSubstr("16 parameters")));
  EXPECT_THAT(run("inspect net.onnx --values"), HasSubstr("value features: Reshape\n"));
  write("odd.onnx", onnx::model(onnx::input("x", {1}) + onnx::node("Blur", {"x"}, {"t"}) +
                                onnx::node("Warp", {"t"}, {"y"}) + onnx::output("y")));
  EXPECT_THAT(run("inspect odd.onnx", 1), AllOf(HasSubstr("Blur"), HasSubstr("Warp")));
}

TEST_F(Program, RunsAndTimes) {
  io::save(folder / "in.safetensors", std::map<std::string, AnyTensor>{{"image", ones({1, 1, 3, 3})}}).check();
  run("run net.onnx in.safetensors out.safetensors");
  EXPECT_THAT(values(io::load_tensor(default_device(), folder / "out.safetensors", "scores").value()),
              near({6.75, 4.5}, 1e-4));
  EXPECT_THAT(run("inspect out.safetensors"), HasSubstr("scores: float32 [1, 2]"));
  EXPECT_THAT(run("bench net.onnx --profile"), AllOf(HasSubstr("ms a call"), HasSubstr("total")));
}

TEST_F(Program, GeneratesOnlyWhatIsRightAndReplacesOnlyItsOwn) {
  for (int count = 0; count < 2; ++count) run("generate net.onnx code --shape image=1x1x3x3");
  write("code/model.hpp", "mine");
  run("generate net.onnx code --shape image=1x1x3x3", 1);
  EXPECT_EQ(text_of_file(folder / "code/model.hpp"), "mine");
  write("branch.onnx", onnx::branching());
  run("generate branch.onnx other --shape x=2", 1);
  EXPECT_FALSE(std::filesystem::exists(folder / "other"));
}

}}  // namespace weft::test
