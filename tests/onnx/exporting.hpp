// Exports a function, checks the file's structure, loads it again, and stores Weft's answers for other inputs beside
// it. Where WEFT_ONNX_FOLDER is set the files stay there, for tests/conformance/check_onnx.py to run.
#pragma once

#include <weft/weft.hpp>

#include "onnx/model_file.hpp"
#include "support.hpp"
#include "temporary_folder.hpp"

namespace weft::test {

inline std::vector<double> numbers(const AnyTensor& x) {
  std::vector<std::byte> file;
  io::save(file, std::map<std::string, AnyTensor>{{"x", x}}).check();
  return values(io::load_tensor<double>(default_device(), file, "x", {.convert_dtype = true}).value());
}

class Exporting : public testing::Test {
 protected:
  // `inputs(size)` gives a tuple of tensors. The first of `sizes` makes the example.
  OnnxFile exported(const io::OnnxOptions& options, const auto& function, const auto& inputs,
                    const std::vector<Index>& sizes) {
    const char* kept = std::getenv("WEFT_ONNX_FOLDER");
    const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
    const std::string stem = (kept != nullptr ? kept : folder.path()) + "/" + test.test_suite_name() + "." +
                             test.name() + "." + std::to_string(count_++);
    std::apply([&](const auto&... examples) { io::save_onnx(stem + ".onnx", options, function, examples...).check(); },
               inputs(sizes[0]));

    const auto loaded = io::load_onnx(dev, stem + ".onnx").value();
    std::map<std::string, AnyTensor> samples;
    for (const Index size : sizes) {
      const auto add = [&](const char* kind, const auto& value) {
        int number = 0;
        detail::capturing::for_each_tensor(
            value, [&](const auto& x) { samples[std::to_string(size) + kind + std::to_string(number++)] = clone(x); });
      };
      const auto given = inputs(size);
      add("/in", given);
      add("/out", std::apply(function, given));
      expect_answers(loaded, samples, std::to_string(size));
    }
    io::save(stem + ".safetensors", samples).check();

    OnnxFile file(stem + ".onnx");
    EXPECT_THAT(file.faults, testing::IsEmpty());
    return file;
  }

  // The message of an export that must fail, and leave no file.
  std::string refusal(const io::OnnxOptions& options, const auto& function, const auto&... examples) {
    const Status status = io::save_onnx(folder / "refused.onnx", options, function, examples...);
    EXPECT_FALSE(std::filesystem::exists(folder / "refused.onnx"));
    return status.ok() ? "no error" : status.message();
  }

  auto evaluating(const auto& description) const {
    auto model = build(dev, description);
    model.eval();
    return model;
  }

  template <class S>
  Tensor<S> drawn(const Extents& extents) const {
    return randn<S>(dev, extents);
  }

  Cpu dev{{.seed = 1}};
  TemporaryFolder folder;

 private:
  // The later calls replay a plan.
  static void expect_answers(const io::OnnxModel<>& model, const std::map<std::string, AnyTensor>& samples,
                             const std::string& size) {
    std::vector<io::OnnxModel<>::Input> inputs;
    while (inputs.size() < model.inputs().size())
      inputs.push_back({{}, samples.at(size + "/in" + std::to_string(inputs.size()))});
    for (int call = 0; call < 3; ++call) {
      int number = 0;
      for (const AnyTensor& result : model(inputs)) {
        const AnyTensor& expected = samples.at(size + "/out" + std::to_string(number++));
        EXPECT_EQ(result.shape(), expected.shape());
        EXPECT_EQ(result.dtype(), expected.dtype());
        EXPECT_THAT(numbers(result), near(numbers(expected), 1e-4)) << "at size " << size;
      }
    }
  }

  int count_ = 0;
};

}  // namespace weft::test
