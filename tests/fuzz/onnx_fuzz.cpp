// ONNX models: reading one, writing it back, and running it in a small arena.
// Fuzz with: src/onnx/reading/*.cpp src/onnx/operators/*.cpp build/src/onnx/libweft_onnx.a -DWEFT_HAS_ONNX
#include <cstdlib>

#include "fuzz.hpp"
#include "onnx/writing.hpp"
#include "weft/weft.hpp"

namespace fuzz {

using namespace weft;

std::vector<Input> seeds() {
  std::vector<Input> files;
  for (const std::string& file : {test::onnx::small_network(), test::onnx::branching(), test::onnx::halving_loop()}) {
    files.emplace_back(test::onnx::as_source(file).begin(), test::onnx::as_source(file).end());
  }
  return files;
}

void run(std::span<const std::byte> input) {
  static std::vector<std::byte> memory(1 << 22);
  const Cpu dev({.arena = memory});
  const auto model = io::load_onnx(dev, input);
  if (!model.ok()) return;
  std::vector<unsigned char> again;
  if (!io::save_onnx(again, model.value()).ok() || !io::load_onnx(dev, again).ok()) std::abort();

  // A valid model may loop for ever.
  if (std::string_view(reinterpret_cast<const char*>(input.data()), input.size()).find("Loop") !=
      std::string_view::npos)
    return;
  try {
    std::vector<io::OnnxModel<>::Input> inputs;
    for (const io::OnnxPort& port : model.value().inputs()) {
      Extents shape;
      for (const Index extent : port.shape) shape.push_back(extent == dyn ? 2 : extent);
      inputs.push_back({{}, ones(dev, shape)});
    }
    model.value()(inputs);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::ok) std::abort();
  }
}

}  // namespace fuzz
