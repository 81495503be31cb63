// Exports a function, checks the file's structure, and stores Weft's answers for other inputs beside it.
// Where WEFT_ONNX_FOLDER is set the files stay there, for tests/conformance/check_onnx.py to run.
#pragma once

#include <weft/weft.hpp>

#include "onnx/model_file.hpp"
#include "support.hpp"
#include "temporary_folder.hpp"

namespace weft::test {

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
  int count_ = 0;
};

}  // namespace weft::test
