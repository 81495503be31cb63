// Writes two models as ONNX, with inputs and their answers, for `generate_headers`.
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
  const std::map<std::string, AnyTensor> samples{
      {"x", x}, {"h", h}, {"c", c}, {"action", policy(x, h, c)}, {"image", image}, {"scores", cnn(image)}};
  io::save("samples.safetensors", samples).check();
}
