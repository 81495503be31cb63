// Fits a small model to a line.
#include <weft/weft.hpp>

using namespace weft;

int main() {
  Cpu dev({.seed = 1});
  auto model = build(dev, nn::Linear<2, 1>{});
  optim::SGD optimizer(model, {.lr = 0.2});
  const auto x = tensor<Shape<4, 2>>(dev, {0, 0, 0, 1, 1, 0, 1, 1});
  const auto y = tensor<Shape<4, 1>>(dev, {1, 4, -1, 2});
  for (int step = 0; step < 200; ++step) {
    Tape tape;
    optimizer.step(tape.backward(mse_loss(model(x), y)));
  }
  return mse_loss(model(x), y).item() < 1e-4F ? 0 : 1;
}
