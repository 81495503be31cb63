// Measures a step of the workload `tiny`. The linker holds it to its RAM and flash.
#include "expect.hpp"

using namespace weft;

using Tiny = nn::Sequential<nn::Linear<16, 64>, nn::ReLU, nn::Linear<64, 64>, nn::ReLU, nn::Linear<64, 4>>;

alignas(8) static std::byte memory[122'000];

int main() {
  const Cpu dev({.seed = 1, .arena = memory});
  auto model = build(dev, Tiny{});
  optim::AdamW optimizer(model, {.lr = 1e-3});
  const auto x = randn<Shape<32, 16>>(dev);
  const auto y = randn<Shape<32, 4>>(dev);

  std::size_t instructions = 0;
  float losses[20];
  for (float& loss : losses) {
    const std::uint64_t before = board::instructions();
    {
      Tape tape;
      const auto error = mse_loss(model(x), y);
      optimizer.step(tape.backward(error));
      loss = error.item();
    }
    instructions = detail::larger<std::size_t>(instructions, board::instructions() - before);
  }

  const board::Usage usage = board::usage();
  const std::size_t arena = dev.memory().needed_bytes;
  board::print("instructions ", instructions, ", flash ", usage.flash_bytes, ", arena ", arena, ", stack ",
               usage.stack_bytes, ", RAM ", arena + usage.stack_bytes + usage.static_bytes - sizeof memory);
  expect(losses[19] < 0.8F * losses[0], "it learns");
  expect(instructions > 483'328 && instructions <= 1'200'000, "a step takes at most 1.2 million instructions");
  expect(usage.stack_bytes <= 5000, "a step takes the stack that the manual states");
  return outcome();
}
