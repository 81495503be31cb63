// What the page calls: a network that learns two spirals, and any ONNX file.
#include <emscripten/bind.h>

#include <chrono>
#include <sstream>
#include <weft/weft.hpp>

namespace {

using namespace weft;
using Network = nn::Sequential<nn::Linear<2, 64>, nn::Tanh, nn::Linear<64, 64>, nn::Tanh, nn::Linear<64, 2>>;

class Learner {
 public:
  // Takes some steps, each on fresh points, and gives the last loss.
  float train(int steps) {
    float last = 0;
    for (int step = 0; step < steps; ++step) {
      const auto arm = randint(dev_, 0, 2, {128});
      const auto radius = rand(dev_, {128}) * 0.9 + 0.1;
      const auto angle = 7 * radius + 3.14159 * cast<float>(arm);
      const auto points = stack<1>(radius * cos(angle), radius * sin(angle)) + 0.02 * randn(dev_, {128, 2});
      Tape tape;
      const auto loss = cross_entropy(model_(3 * points), arm);
      optimizer_.step(tape.backward(loss));
      last = loss.item();
    }
    return last;
  }

  // The chance of the second arm at each of side x side points, as a Float32Array that lasts until the next call.
  emscripten::val chances(int side) {
    const auto line = linspace(dev_, -1, 1, side);
    const auto [y, x] = meshgrid(line, line);
    chances_ = select<1>(softmax<1>(model_(3 * stack<1>(flatten(x), flatten(y)))), 1).to_vector();
    return emscripten::val(emscripten::typed_memory_view(chances_.size(), chances_.data()));
  }

 private:
  Cpu dev_{{.seed = 1}};
  Built<Network> model_ = build(dev_, Network{});
  optim::Adam<> optimizer_{model_, {.lr = 5e-3}};
  std::vector<float> chances_;
};

// Ones of the input's type, with a length of 1 on each free axis.
AnyTensor ones_for(const io::OnnxPort& port) {
  Extents shape = port.shape;
  for (int axis = 0; axis < shape.size(); ++axis) shape[axis] = shape[axis] == dyn ? 1 : shape[axis];
  if (port.dtype == "int64") return ones<std::int64_t>(shape);
  if (port.dtype == "int32") return ones<std::int32_t>(shape);
  if (port.dtype == "uint8") return ones<std::uint8_t>(shape);
  if (port.dtype == "bool") return ones<bool>(shape);
  return ones(shape);
}

// Runs a file on inputs of ones, and tells what came of it.
std::string run_onnx(const std::string& file) {
  std::ostringstream report;
  try {
    const auto net = io::load_onnx(default_device(), std::as_bytes(std::span(file))).value();
    std::vector<io::OnnxModel<>::Input> inputs;
    for (const io::OnnxPort& port : net.inputs()) {
      report << "input " << to_string(port) << "\n";
      inputs.push_back({port.name, ones_for(port)});
    }
    const auto start = std::chrono::steady_clock::now();
    const auto outputs = net(inputs);
    const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
    for (int i = 0; i < std::ssize(net.outputs()); ++i) {
      report << "output " << to_string(net.outputs()[i]) << "\n";
      if (outputs[i].holds<float>()) report << as_tensor<float>(outputs[i]) << "\n";
    }
    report << "The call took " << taken.count() << " ms.";
  } catch (const Error& error) {
    report << error.what();
  }
  return report.str();
}

}  // namespace

EMSCRIPTEN_BINDINGS(model) {
  emscripten::class_<Learner>("Learner")
      .constructor<>()
      .function("train", &Learner::train)
      .function("chances", &Learner::chances);
  emscripten::function("runOnnx", &run_onnx);
}
