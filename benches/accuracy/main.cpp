// Measures what quantizing costs: the demo's accuracy, and GPT-2's perplexity on a text.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <weft/onnx/quantize.hpp>

#include "../../examples/fashion_mnist/task.hpp"
#include "../../examples/gpt2/model.hpp"
#include "../../examples/gpt2/tokenizer.hpp"

using namespace weft;

namespace {

constexpr const char* usage =
    "usage: weft_accuracy cnn CHECKPOINT DATA_FOLDER\n"
    "       weft_accuracy gpt2 MODEL_FOLDER TEXT_FILE [TOKENS]\n";

void measure_cnn(const Cpu& dev, const std::string& checkpoint, const std::string& data) {
  auto model = build(dev, fashion::Network{});
  io::load_checkpoint(checkpoint, model).check();
  datasets::DataLoader tests(dev, fashion::read_images(data, "t10k"), {.batch_size = 250});
  const auto report = [&](const char* name, const auto& scores_of) {
    double total = 0;
    for (const auto& [images, labels] : tests) total += training::accuracy(scores_of(images), labels).item();
    std::printf("%-14s %.2f%%\n", name, 100 * total / static_cast<double>(tests.size()));
  };
  report("float32", model);
  report("8 bits", quantize(model, {.bits = 8}));
  report("4 bits", quantize(model, {.bits = 4}));

  std::vector<Tensor<Shape<dyn, 1, 28, 28>, std::uint8_t>> samples;
  datasets::DataLoader known(dev, fashion::read_images(data, "train"), {.batch_size = 64});
  for (const auto& [images, labels] : known) {
    samples.emplace_back(images);
    if (samples.size() == 8) break;
  }
  std::vector<std::byte> file;
  io::quantize_onnx(file, model, samples).value();
  const auto whole = io::load_onnx(dev, file).value();
  report("whole numbers", [&](const auto& images) { return as_tensor<float>(whole(images)[0]); });
}

// Each 32 weights of a row go to the nearest of 16 steps: from their least to their most or, if `is_centred`, from
// -8 to 7 times a step that takes in the largest.
void round_plainly(const Tensor<AnyShape>& weight, bool is_centred) {
  const Tensor<AnyShape> blocks = reshape(weight, {-1, 32});
  const auto least = unsqueeze(amin(blocks, 1), 1), most = unsqueeze(amax(blocks, 1), 1);
  const auto step = is_centred ? where(most > -least, most, least) / -8 : (most - least) / 15;
  const auto start = is_centred ? -8 * step : least;
  const auto wholes = clamp(round((blocks - start) / step), 0, 15);
  assign(weight, reshape(where(step == 0, blocks, start + wholes * step), weight.shape()));
}

// The text is cut into whole contexts.
void measure_gpt2(const Cpu& dev, const std::string& folder, const std::string& text, Index most) {
  const gpt2::Sizes sizes = gpt2::read_sizes(folder);
  const std::string tokens_path = folder + "/tokenizer.json";
  const byte_pairs::Tokenizer tokenizer(datasets::read_text(tokens_path).value(), tokens_path);
  const auto ids = tensor(dev, tokenizer.encode(datasets::read_text(text).value()));
  const Index passages = std::min(ids.size(0) - 1, most) / sizes.context;
  if (passages < 1) throw std::runtime_error("there are too few tokens to fill one context");
  const auto report = [&](const char* name, const auto& model) {
    double total = 0;
    for (Index at = 0; at < passages * sizes.context; at += sizes.context) {
      const auto scores = gpt2::Model::scores(model, model(narrow<0>(ids, at, sizes.context)));
      total += cross_entropy(scores, narrow<0>(ids, at + 1, sizes.context)).item();
    }
    std::printf("%-32s %.3f\n", name, std::exp(total / static_cast<double>(passages)));
    std::fflush(stdout);
  };
  report("float32", gpt2::load(dev, folder, sizes));
  report("8 bits", gpt2::load(dev, folder, sizes, 8));
  report("4 bits", gpt2::load(dev, folder, sizes, 4));
  for (const bool is_centred : {false, true}) {
    const auto model = gpt2::load(dev, folder, sizes);
    nn::for_each_parameter(model, [&](std::string_view key, const auto& weight) {
      if (weight.rank() == 2 && !key.starts_with("wpe")) round_plainly(weight, is_centred);
    });
    report(is_centred ? "4 bits, rounded about zero" : "4 bits, rounded over the range", model);
  }
}

}  // namespace

int main(int count, char** words) try {
  const Cpu dev;
  const std::string_view task = count > 3 ? words[1] : "";
  if (task == "cnn") return measure_cnn(dev, words[2], words[3]), 0;
  if (task != "gpt2") return std::fputs(usage, stderr), 2;
  measure_gpt2(dev, words[2], words[3], count > 4 ? std::strtol(words[4], nullptr, 10) : PTRDIFF_MAX);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "weft_accuracy: %s\n", error.what());
  return 1;
}
