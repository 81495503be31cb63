// Runs weft_conformance on the questions that record.py stored, and judges its answers as check.py does.
// Where CUDA_RUNNER names a build of it, that one runs, with --device cuda.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>

#include "read_file.hpp"
#include "safetensors.hpp"
#include "system.hpp"

namespace weft::detail { namespace {

struct File {
  explicit File(const std::string& path)
      : bytes(read_file(path).value()), contents(parse_safetensors(bytes, path).value()) {}

  std::vector<std::byte> bytes;
  Safetensors contents;
};

template <class T>
std::vector<double> values_of(const StoredTensor& tensor) {
  std::vector<double> values(tensor.bytes.size() / sizeof(T));
  const std::byte* next = tensor.bytes.data();
  for (double& value : values) {
    T stored;
    std::memcpy(&stored, next, sizeof stored);
    next += sizeof stored;
    value = stored;
  }
  return values;
}

void write_questions(const std::string& path, bool in_float64) {
  File questions(WEFT_RECORDED "/questions.safetensors");
  questions.contents.metadata.push_back({"dtype", in_float64 ? "float64" : "float32"});
  std::deque<std::vector<double>> widened;
  for (StoredTensor& tensor : questions.contents.tensors) {
    if (!in_float64 || tensor.dtype != "F32") continue;
    tensor.bytes = std::as_bytes(std::span(widened.emplace_back(values_of<float>(tensor))));
    tensor.dtype = "F64";
  }
  write_safetensors(path, questions.contents).check();
}

// Says how `got` departs from `want`, or nothing.
template <class T>
std::string difference(const StoredTensor& got, const StoredTensor& want, double slack) {
  const bool floating = want.dtype == "F64";
  const std::string_view dtype = floating ? stored_dtype<T>() : want.dtype;
  std::string fault;
  if (got.dtype != dtype || got.shape != want.shape) {
    append(fault, {"is ", got.dtype, " ", got.shape, ", want ", dtype, " ", want.shape});
    return fault;
  }
  if (!floating) return std::equal(got.bytes.begin(), got.bytes.end(), want.bytes.begin()) ? "" : "differs";

  const std::vector<double> ours = values_of<T>(got);
  const std::vector<double> theirs = values_of<double>(want);
  double total = 0;
  double finite = 0;
  for (const double value : theirs) {
    if (!std::isfinite(value)) continue;
    total += std::min(std::abs(value), 1e3);
    ++finite;
  }
  const double scale = std::max(total / std::max(finite, 1.0), 0.01);
  const double tolerance = (std::is_same_v<T, float> ? 1e-4 : 1e-7) * slack;
  for (std::size_t i = 0; i < ours.size() && fault.empty(); ++i) {
    // nan_to_num answers with the type's own extremes.
    const double right = std::isfinite(theirs[i]) ? std::clamp<double>(theirs[i], lowest<T>, highest<T>) : theirs[i];
    const bool close = std::isfinite(right) ? std::abs(ours[i] - right) <= tolerance * (scale + std::abs(right))
                                            : ours[i] == right || (std::isnan(ours[i]) && std::isnan(right));
    if (!close) append(fault, {"element ", i, " is ", ours[i], ", want ", right});
  }
  return fault;
}

template <class T>
void judge(const Safetensors& output) {
  const File answers(WEFT_RECORDED "/answers.safetensors");
  std::map<std::string, const StoredTensor*> got;
  for (const StoredTensor& tensor : output.tensors) got[tensor.name] = &tensor;
  std::map<std::string, std::vector<const StoredTensor*>> wanted;
  for (const StoredTensor& tensor : answers.contents.tensors) {
    wanted[tensor.name.substr(0, tensor.name.find('/'))].push_back(&tensor);
  }

  ASSERT_GT(answers.contents.metadata.size(), 400U);
  for (const auto& [name, slack] : answers.contents.metadata) {
    const MetadataEntry* error = find_named(output.metadata, name);
    if (!wanted.contains(name)) {
      EXPECT_TRUE(error != nullptr && !error->value.starts_with("unsupported")) << name << " was not refused";
    } else if (error != nullptr) {
      ADD_FAILURE() << name << ": " << error->value;
    } else {
      for (const StoredTensor* want : wanted[name]) {
        const StoredTensor* ours = got[want->name];
        const std::string fault = ours == nullptr ? "is missing" : difference<T>(*ours, *want, std::stod(slack));
        EXPECT_TRUE(fault.empty()) << want->name << " " << fault;
      }
    }
  }
}

template <class T>
void check(const std::string& layout) {
  const test::TemporaryFolder folder;
  write_questions(folder / "in", std::is_same_v<T, double>);
  const char* on_cuda = std::getenv("CUDA_RUNNER");
  const test::Outcome outcome =
      test::run_in(folder, on_cuda != nullptr ? on_cuda : WEFT_CONFORMANCE,
                   (on_cuda != nullptr ? "--device cuda --layout " : "--layout ") + layout + " in out");
  if (on_cuda != nullptr && outcome.status == 77) GTEST_SKIP() << "there is no GPU";
  ASSERT_EQ(outcome.status, 0) << outcome.printed;
  judge<T>(File(folder / "out").contents);
}

TEST(Runner, FailsOnAKeywordThatItDoesNotKnow) {
  const test::TemporaryFolder folder;
  const std::pair<std::string, std::string> cases[] = {{"sum dim=0 keepdim=1 dtype=None", ""},
                                                       {"sum dim=0 keep_dim=1", "unsupported: keep_dim=1"},
                                                       {"relu alpha=2", "unsupported: alpha=2"},
                                                       {"gelu approximate=fast", "unsupported: approximate=fast"},
                                                       {"cumsum dim=0,1", "unsupported: dim=0,1"}};
  const float x[] = {1, 2};
  Safetensors questions{{}, {{"dtype", "float32"}}};
  for (const auto& [line, error] : cases) {
    questions.metadata.push_back({line, line});
    questions.tensors.push_back({line + "/in0", "F32", {1, 2}, std::as_bytes(std::span(x))});
  }
  write_safetensors(folder / "in", questions).check();
  ASSERT_EQ(test::run_in(folder, WEFT_CONFORMANCE, "in out").status, 0);
  const File output(folder / "out");
  for (const auto& [line, error] : cases) {
    const MetadataEntry* got = find_named(output.contents.metadata, line);
    EXPECT_EQ(got != nullptr ? got->value : "", error);
    EXPECT_EQ(find_named(output.contents.tensors, line + "/out") != nullptr, error.empty()) << line;
  }
}

TEST(Recorded, BitsDoNotDependOnTheThreads) {
  const test::TemporaryFolder folder;
  write_questions(folder / "in", false);
  const auto answers = [&](const std::string& threads, const std::string& flags) {
    test::set_variable("WEFT_NUM_THREADS", threads);
    EXPECT_EQ(test::run_in(folder, WEFT_CONFORMANCE, flags + " in out").status, 0);
    test::set_variable("WEFT_NUM_THREADS", "");
    return File(folder / "out");
  };
  const File alone = answers("1", ""), split = answers("3", "--task-size 1");
  ASSERT_EQ(alone.contents.tensors.size(), split.contents.tensors.size());
  for (std::size_t i = 0; const StoredTensor& tensor : alone.contents.tensors)
    EXPECT_TRUE(std::ranges::equal(tensor.bytes, split.contents.tensors[i++].bytes)) << tensor.name;
}

TEST(Recorded, Float32Contiguous) { check<float>("contiguous"); }
TEST(Recorded, Float32Strided) { check<float>("strided"); }
TEST(Recorded, Float64Contiguous) { check<double>("contiguous"); }
TEST(Recorded, Float64Strided) { check<double>("strided"); }

}}  // namespace weft::detail
