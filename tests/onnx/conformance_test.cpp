// Each op and layer of the conformance table exports, but for those that the manual lists.
#include <gmock/gmock.h>

#include "conformance/safetensors.hpp"
#include "onnx/model_file.hpp"
#include "system.hpp"

namespace weft::detail { namespace {

using testing::HasSubstr;
using Cause = testing::Matcher<const std::string&>;

Cause listed_cause() {
  std::vector<Cause> causes{HasSubstr("a volume needs opset 20")};
  for (const std::string op : {"solve", "solve_triangular", "inv", "slogdet", "cholesky", "MultivariateNormal", "qr",
                               "svd", "eigh", "pinv", "lstsq", "matrix_exp", "ctc_loss"})
    causes.emplace_back(HasSubstr(op + ": the op has no ONNX form"));
  return testing::AnyOfArray(causes);
}

TEST(OnnxConformance, EveryCaseExportsOrIsListed) {
  const test::TemporaryFolder folder;
  const auto recorded = read_file(WEFT_RECORDED "/questions.safetensors").value();
  Safetensors questions = parse_safetensors(recorded, "questions").value();
  const std::vector<MetadataEntry> cases = questions.metadata;
  questions.metadata.push_back({"dtype", "float32"});
  write_safetensors(folder / "in", questions).check();
  const test::Outcome outcome = test::run_in(folder, WEFT_CONFORMANCE, "--onnx . in out");
  ASSERT_EQ(outcome.status, 0) << outcome.printed;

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
      EXPECT_THAT(error->value, moves_statistics                   ? Cause(HasSubstr("eval mode"))
                                : name.starts_with("derivatives.") ? Cause(HasSubstr("a backward pass"))
                                                                   : listed_cause())
          << line;
    } else {
      EXPECT_THAT(test::OnnxFile(folder / (name + ".onnx")).faults, testing::IsEmpty()) << line;
      ++exported;
    }
  }
  EXPECT_GT(exported, 550);
}

}}  // namespace weft::detail
