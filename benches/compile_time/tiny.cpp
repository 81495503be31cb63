// A whole program that trains the `tiny` workload. `measure` times its compilation.
#include <cstdio>
#include <weft/weft.hpp>

using namespace weft;

using Tiny = nn::Sequential<nn::Linear<16, 64>, nn::ReLU, nn::Linear<64, 64>, nn::ReLU, nn::Linear<64, 4>>;

int main() {
  const Cpu dev;
  auto model = build(dev, Tiny{});
  optim::AdamW optimizer(model, {.lr = 1e-3});
  const auto x = randn<Shape<32, 16>>(dev);
  const auto y = randn<Shape<32, 4>>(dev);
  for (int step = 0; step < 1000; ++step) {
    Tape tape;
    const auto loss = mse_loss(model(x), y);
    optimizer.step(tape.backward(loss));
    if (step % 100 == 0) std::printf("loss %.4f\n", loss.item());
  }
}
