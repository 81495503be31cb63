// A whole program that trains ResNet-18. `measure` times its compilation.
#include <cstdio>

#include "../resnet.hpp"

using namespace weft;

int main() {
  const Cpu dev;
  auto model = build(dev, bench::ResNet18{});
  optim::AdamW optimizer(model, {.lr = 1e-3});
  const auto images = randn<Shape<dyn, 3, 224, 224>>(dev, {4, 3, 224, 224});
  const auto labels = randint(dev, 0, 1000, {4});
  for (int step = 0; step < 5; ++step) {
    Tape tape;
    const auto loss = cross_entropy(model(images), labels);
    optimizer.step(tape.backward(loss));
    std::printf("loss %.4f\n", loss.item());
  }
}
