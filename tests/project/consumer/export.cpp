// Exports a model with the installed `weft::onnx`.
#include <vector>
#include <weft/weft.hpp>

// A program that links weft::onnx has this through weft.hpp.
#include <weft/onnx/save.hpp>

int main() {
  const weft::Cpu dev;
  const auto model = weft::build(dev, weft::nn::Linear<3, 2>{});
  std::vector<std::byte> file;
  return weft::io::save_onnx(file, model, weft::zeros(dev, {1, 3})).ok() && !file.empty() ? 0 : 1;
}
