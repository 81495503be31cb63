// Each op and layer of the conformance table exports, but for those that the manual lists.
#include <gmock/gmock.h>

#include "conformance/safetensors.hpp"
#include "onnx/model_file.hpp"
#include "temporary_folder.hpp"

namespace weft::detail { namespace {

TEST(OnnxConformance, EveryCaseExportsOrIsListed) {
  const test::TemporaryFolder folder;
  const auto recorded = read_file(WEFT_RECORDED "/questions.safetensors").value();
  Safetensors questions = parse_safetensors(recorded, "questions").value();
  const std::vector<MetadataEntry> cases = questions.metadata;
  questions.metadata.push_back({"dtype", "float32"});
  write_safetensors(folder / "in", questions).check();
  const std::string command =
      "'" WEFT_CONFORMANCE "' --onnx '" + folder.path() + "' '" + folder / "in" + "' '" + folder / "out" + "'";
  ASSERT_EQ(std::system(command.c_str()), 0);

  const auto output = read_file(folder / "out").value();
  const Safetensors errors = parse_safetensors(output, "out").value();
  const auto stored = read_file(WEFT_RECORDED "/answers.safetensors").value();
  const Safetensors answers = parse_safetensors(stored, "answers").value();
  int exported = 0;
  for (const auto& [name, line] : cases) {
    if (name.starts_with("optim.") || find_named(answers.tensors, name + "/out") == nullptr) continue;
    if (const MetadataEntry* error = find_named(errors.metadata, name)) {
      const bool moves_statistics =
          line.find("Norm") != std::string::npos && line.find("training=0") == std::string::npos;
      const char* cause =
          moves_statistics ? "eval mode"
          : name.starts_with("derivatives.")
              ? "a backward pass"
              : "a volume needs opset 20|(solve|solve_triangular|inv|slogdet|cholesky|MultivariateNormal|qr|svd|"
                "eigh|pinv|lstsq|matrix_exp|ctc_loss): the op has no ONNX form";
      EXPECT_THAT(error->value, testing::ContainsRegex(cause)) << line;
    } else {
      EXPECT_THAT(test::OnnxFile(folder / (name + ".onnx")).faults, testing::IsEmpty()) << line;
      ++exported;
    }
  }
  EXPECT_GT(exported, 550);
}

}}  // namespace weft::detail
