// Prints the median time of a training step of the `mlp` workload. `measure` runs it in a browser.
#include <algorithm>
#include <chrono>
#include <cstdio>

#include "../models.hpp"

using namespace weft;

int main() {
  const Cpu dev({.seed = 1});
  auto model = build(dev, bench::Mlp<784, 512, 256, 10>{});
  optim::AdamW optimizer(model);
  const auto x = randn<Shape<128, 784>>(dev);
  const auto labels = randint(dev, 0, 10, {128});
  std::array<double, 61> times{};
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    Tape tape;
    optimizer.step(tape.backward(cross_entropy(model(x), labels)));
    time = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(times);
  std::printf("%.2f ms a step\n", times[times.size() / 2]);
}
