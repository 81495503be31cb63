// Fails each allocation of a training step in turn, and then checks that a long run does not fragment the arena.

// The device gets an arena that can refuse on demand, in place of the one that it would have.
#define Arena WorkingArena
#include <weft/device/arena.hpp>
#undef Arena

namespace weft::detail { inline namespace WEFT_CONFIG {

inline long until_refusal = -1;

struct Arena : WorkingArena {
  using WorkingArena::WorkingArena;
  void* allocate(std::size_t bytes) {
    return until_refusal >= 0 && until_refusal-- == 0 ? nullptr : WorkingArena::allocate(bytes);
  }
};

}}  // namespace weft::detail::WEFT_CONFIG

#include "expect.hpp"

using namespace weft;

namespace {

alignas(8) std::byte memory[1 << 15];

using Net = nn::Sequential<nn::Conv2d<1, 2, 2>, nn::MaxPool2d<2>, nn::ReLU, nn::Flatten, nn::Linear<8, 4>,
                           nn::LayerNorm<4>, nn::Dropout, nn::Linear<4, 2>>;

using Weights = std::array<float, 64>;

struct Trainer {
  Cpu dev{{.seed = 1, .arena = memory}};
  Built<Net> model = build(dev, Net{});
  optim::Adam<> optimizer{model, {.lr = 0.1}};

  void step() {
    dev.manual_seed(2);
    Tape tape;
    Gradients gradients =
        tape.backward(cross_entropy(model(randn<Shape<2, 1, 5, 5>>(dev)), randint<Shape<2>>(dev, 0, 2)));
    optimizer.step(gradients);
  }

  Weights weights() const {
    Weights all{};
    std::size_t count = 0;
    nn::for_each_parameter(model, [&](std::string_view, const auto& parameter) {
      for (const float value : parameter) all[count++] = value;
    });
    return all;
  }
};

// Adam's next step depends on all its state, so equal weights after it show that a failure left that state alone.
void fail_each_allocation() {
  Weights before, after;
  {
    Trainer undisturbed;
    undisturbed.step();
    before = undisturbed.weights();
    undisturbed.step();
    after = undisturbed.weights();
    expect(before != after, "a step moves the weights");
  }
  for (long turn = 0; failures == 0; ++turn) {
    Trainer trainer;
    trainer.step();
    const std::size_t used = trainer.dev.memory().used_bytes;
    detail::until_refusal = turn;
    trainer.step();
    if (std::exchange(detail::until_refusal, -1) >= 0) {
      board::print("each of ", static_cast<std::size_t>(turn), " allocations failed in turn");
      expect(turn > 50, "a step has many allocations");
      return;
    }
    expect(take_error().code() == ErrorCode::out_of_memory, "a failed step is out_of_memory");
    expect(trainer.weights() == before, "a failed step leaves the parameters");
    expect(trainer.dev.memory().used_bytes == used, "a failed step leaks nothing");
    trainer.step();
    expect_ok(take_error());
    expect(trainer.weights() == after, "the next step is as if none had failed");
  }
}

// Returns the arena that it needed. The batch's size varies, and each step's loss lives on into the next.
std::size_t run_long(std::span<std::byte> arena, int steps) {
  const Cpu dev({.seed = 1, .arena = arena});
  auto model = build(dev, nn::Sequential<nn::Linear<2, 3>, nn::ReLU, nn::Linear<3, 1>>{});
  optim::SGD optimizer(model, {.lr = 0.01, .momentum = 0.9});
  Tensor<AnyShape> loss;
  MemoryStats early;
  for (int step = 0; step < steps; ++step) {
    if (step == 10) early = dev.memory();
    Tape tape;
    loss = mse_loss(model(rand(dev, {1 + step % 3, 2})), ones(dev, {1 + step % 3, 1}));
    optimizer.step(tape.backward(loss));
  }
  expect(dev.memory().peak_bytes == early.peak_bytes, "the peak is that of the first ten steps");
  expect(dev.memory().needed_bytes == early.needed_bytes, "so is the arena that is needed");
  return dev.memory().needed_bytes;
}

}  // namespace

int main() {
  fail_each_allocation();

  const std::size_t needed = run_long(memory, 20);
  expect(run_long({memory, needed}, 100'000) == needed, "an arena of needed_bytes serves");
  expect_ok(take_error());
  board::print("100000 steps ran in an arena of ", needed, " bytes");
  run_long({memory, needed - 1}, 20);
  expect(take_error().code() == ErrorCode::out_of_memory, "one byte less does not");
  return outcome();
}
