// Safetensors with its JSON, and checkpoints. A load that fails must change nothing.
// Fuzz with: src/io/entries.cpp -lzip
#include <cstdlib>
#include <cstring>
#include <map>

#include "fuzz.hpp"
#include "weft/io/checkpoint.hpp"
#include "weft/io/weights.hpp"
#include "weft/optim/rules.hpp"
#include "weft/optim/schedules.hpp"
#include "weft/tensor/creation.hpp"

namespace fuzz {
namespace {

using namespace weft;

struct State {
  Tensor<AnyShape> weight = ones({2, 2});
  optim::SGD<> optimizer{weight, {.momentum = 0.5}};
  optim::StepLR schedule{optimizer};
  Tensor<AnyShape, bool> flags = ones<bool>({3});
  std::vector<short> numbers{1, -2};

  template <class Visitor>
  void visit_state(Visitor& visit) {
    visit("w", weight);
    visit("tied", weight);
    visit("o", optimizer);
    visit("s", schedule);
    visit("f", flags);
    visit("n", numbers);
  }
};

Input saved(const State& state) {
  Input image;
  io::save_checkpoint(image, state).check();
  return image;
}

// A checksum that is right lets a changed checkpoint reach the code behind it.
Input sealed(std::span<const std::byte> input) {
  Input image(input.begin(), input.end());
  if (image.size() < 4) return image;
  detail::files::Crc32<> checksum;
  checksum.add(input.first(input.size() - 4));
  std::memcpy(&image[image.size() - 4], &checksum.value, 4);
  return image;
}

}  // namespace

std::vector<Input> seeds() {
  std::vector<Input> all{saved(State()), {}, {}};
  const std::map<std::string, Tensor<AnyShape, float16>> halves{{"a.é\n", ones<float16>({2, 1, 3})},
                                                                {"b", ones<float16>({0, 2})}};
  io::save(all[1], halves, {.metadata = {{"\"k\\", "😀\t"}}}).check();
  const std::string json =
      R"({ "__metadata__": null, "\ud83d\ude00\/": {"shape": [], "dtype": "I8", "data_offsets": [0, 1]}})";
  for (const char letter : static_cast<char>(json.size()) + std::string(7, '\0') + json + "x") {
    all[2].push_back(static_cast<std::byte>(letter));
  }
  return all;
}

void run(std::span<const std::byte> input) {
  const Input image = sealed(input);
  const auto contents = io::inspect(input);
  if (!contents.ok()) return;
  for (std::size_t i = 0; i < contents.value().tensors.size() && i < 3; ++i) {
    const io::TensorInfo& info = contents.value().tensors[i];
    const auto x = io::load_tensor(default_device(), input, info.key, {.transpose = {"**.é\n"}, .convert_dtype = true});
    if (x.ok() && x.value().rank() != info.shape.size()) std::abort();
  }
  static const Input before = saved(State());
  State state;
  const bool loaded = io::load_checkpoint(image, state).ok();
  if (saved(state) != before && !loaded) std::abort();
}

}  // namespace fuzz
