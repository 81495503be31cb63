// Writes models as ONNX, with inputs and their answers, for `generate_headers`.
#include <fstream>
#include <map>
#include <weft/weft.hpp>

using namespace weft;

struct Policy {
  nn::LSTM<48, 32> memory;
  nn::Sequential<nn::Linear<32, 12>, nn::Tanh> head;
  WEFT_MODULE(Policy, memory, head);

  static auto forward(const auto& self, const auto& x, const auto& h, const auto& c) {
    const auto [y, next] = self.memory(x, nn::LSTMState{h, c});
    return self.head(y);
  }
};

using Cnn = nn::Sequential<nn::Conv2d<1, 4, 3>, nn::BatchNorm2d<4>, nn::ReLU, nn::MaxPool2d<2>, nn::Conv2d<4, 8, 3>,
                           nn::GELU, nn::Flatten, nn::Linear<200, 10>>;

// The DS-CNN of MLPerf Tiny.
using Separable = nn::Sequential<nn::Conv2d<64, 64, 3, 1, 1, 1, 64>, nn::BatchNorm2d<64>, nn::ReLU,
                                 nn::Conv2d<64, 64, 1>, nn::BatchNorm2d<64>, nn::ReLU>;

struct Keywords {
  nn::Conv2d<> first{1, 64, {10, 4}, {.stride = 2, .padding = {5, 1}}};
  nn::Sequential<nn::BatchNorm2d<64>, nn::ReLU, Separable, Separable, Separable, Separable> body;
  nn::Linear<64, 12> head;
  WEFT_MODULE(Keywords, first, body, head);

  static auto forward(const auto& self, const auto& x) {
    return self.head(flatten<1>(adaptive_avg_pool2d(self.body(self.first(x)), 1)));
  }
};

// Gives the quantized model's answer to `x`.
AnyTensor quantized(const char* path, const auto& model, const auto& x, bool float_head) {
  io::quantize_onnx(path, model, std::vector{x, 2 * randn_like(x)}, {.float_head = float_head}).value();
  return io::load_onnx(x.device(), path).value()(x)[0];
}

int main() {
  const Cpu dev({.seed = 1});
  auto policy = build(dev, Policy{});
  auto cnn = build(dev, Cnn{});
  cnn(randn<Shape<8, 1, 16, 16>>(dev));
  cnn.eval();
  const auto x = randn<Shape<1, 1, 48>>(dev);
  const auto h = randn<Shape<1, 1, 32>>(dev);
  const auto c = randn<Shape<1, 1, 32>>(dev);
  const auto image = randn<Shape<1, 1, 16, 16>>(dev);

  // The generated source must keep these as text.
  const io::OnnxOptions names{.input_names = {"\n#error", "*/ class \\", "self"}, .output_names = {"\"); \?\?/"}};
  io::save_onnx("policy.onnx", names, policy, x, h, c).check();
  io::save_onnx("cnn.onnx", cnn, image).check();
  const std::map<std::string, AnyTensor> samples{{"x", x},
                                                 {"h", h},
                                                 {"c", c},
                                                 {"action", policy(x, h, c)},
                                                 {"image", image},
                                                 {"scores", cnn(image)},
                                                 {"rough_scores", quantized("small.onnx", cnn, image, true)}};
  io::save("samples.safetensors", samples).check();

  auto keywords = build(dev, Keywords{});
  for (int batch = 0; batch < 30; ++batch) keywords(randn<Shape<4, 1, 49, 10>>(dev));
  keywords.eval();
  const auto sound = randn<Shape<1, 1, 49, 10>>(dev);
  std::ofstream spoken("spoken.hpp");
  const auto write = [&](const char* name, const auto& tensor) {
    spoken << "inline constexpr float " << name << "[] = {" << std::hexfloat;
    for (const float value : tensor.to_vector()) spoken << value << "F,";
    spoken << "};\n";
  };
  write("spoken", sound);
  write("heard", as_tensor<float>(quantized("keywords.onnx", keywords, sound, false)));
}
