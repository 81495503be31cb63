// Whichever allocation of a training step fails, the error is out_of_memory, the parameters and the optimizer are
// as they were, and nothing leaks. With a heap, each allocation is refused in turn. With none, the arena takes
// every size.
#include <array>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <weft/weft.hpp>

using namespace weft;

namespace {

struct Net {
  nn::Sequential<nn::Conv2d<1, 2, 2>, nn::BatchNorm2d<2>, nn::ReLU, nn::Flatten> body;
  nn::Sequential<nn::Linear<8, 4>, nn::Dropout, nn::Tanh> block;
  nn::Linear<2, 2> head;
  WEFT_MODULE(Net, body, block, head);

  static auto forward(auto& self, const auto& x) {
    const auto features = recompute(self.block, self.body(x));
    const auto halves = chunk<1>(features, 2);
    Tape inner;
    inner.watch(features);
    const auto slope = inner.backward(sum(features * features * features))[features];
    return self.head(halves[0] * halves[1]) + mean(slope);
  }
};

using Weights = std::array<float, 56>;

struct Trainer {
  Cpu dev;
  Built<Net> model = build(dev, Net{});
  optim::Adam<> optimizer{model, {.lr = 0.1}};
  Tensor<Shape<2, 1, 3, 3>> x = randn<Shape<2, 1, 3, 3>>(dev);
  Tensor<Shape<2>, std::int64_t> labels = tensor<Shape<2>, std::int64_t>(dev, {0, 1});

  void step() {
    dev.manual_seed(2);
    Tape tape;
    optimizer.step(tape.backward(cross_entropy(model(x), labels)));
  }

  Weights weights() const {
    Weights all{};
    std::size_t count = 0;
    nn::for_each_parameter(model, [&](std::string_view, const auto& parameter) {
      for (const float value : parameter) all.at(count++) = value;
    });
    return all;
  }
};

template <class Action>
ErrorCode outcome(const Action& action) {
#if WEFT_EXCEPTIONS
  try {
    action();
  } catch (const Error& error) {
    return error.code();
  }
#else
  action();
#endif
  return take_error().code();
}

long turn = 0;

void expect(bool holds, const char* claim) {
  if (holds) return;
  std::printf("failed in turn %ld: %s\n", turn, claim);
  std::exit(1);
}

#ifdef WEFT_FREESTANDING

alignas(64) std::byte memory[1 << 16];

Cpu make_device(std::size_t bytes = sizeof memory) { return Cpu({.seed = 1, .arena = std::span(memory, bytes)}); }

// Leaves a little more of the arena free with each turn.
ErrorCode starved(const Cpu& dev, const auto& action) {
  const auto spare = static_cast<Index>(dev.memory().cached_bytes) - 16 * turn;
  Tensor<AnyShape, std::uint8_t> ballast;
  for (Index bytes = spare; !ballast.valid() && bytes > 0; bytes -= 16) {
    outcome([&] { ballast = empty<std::uint8_t>(dev, {bytes}); });
  }
  return outcome(action);
}

#else

long until_refusal = -1;
int refusals_left = 0;

Cpu make_device() { return Cpu({.seed = 1, .threads = 1, .cache_limit_bytes = 0}); }

// Refuses one allocation, a later one with each turn. The allocator asks twice before it gives up.
ErrorCode starved(const Cpu& /*dev*/, const auto& action) {
  until_refusal = turn;
  refusals_left = 2;
  const ErrorCode code = outcome(action);
  expect((code == ErrorCode::ok) == (refusals_left == 2), "a refusal is reported");
  refusals_left = 0;
  return code;
}

#endif

}  // namespace

#ifndef WEFT_FREESTANDING
void* operator new(std::size_t bytes, std::align_val_t alignment, const std::nothrow_t& /*tag*/) noexcept {
  if (refusals_left == 0 || until_refusal-- > 0) return ::operator new(bytes, alignment);
  --refusals_left;
  return nullptr;
}
#endif

int main() {
  Weights stepped{};
  {
    Trainer trainer{make_device()};
    trainer.step();
    stepped = trainer.weights();
    expect(take_error().ok(), "a step fits");
  }

  ErrorCode code = ErrorCode::out_of_memory;
  for (turn = 0; code != ErrorCode::ok; ++turn) {
    const Cpu dev = make_device();
    code = starved(dev, [&] { const Trainer trainer{dev}; });
    expect(code == ErrorCode::ok || code == ErrorCode::out_of_memory, "a failed setup is out_of_memory");
    expect(dev.memory().used_bytes == 0, "a setup leaks nothing");
  }
  expect(turn > 20, "many setups failed");

  Trainer trainer{make_device()};
  const Weights first = trainer.weights();
  const std::size_t used = trainer.dev.memory().used_bytes;
  for (turn = 0; (code = starved(trainer.dev, [&] { trainer.step(); })) != ErrorCode::ok; ++turn) {
    expect(code == ErrorCode::out_of_memory, "a failed step is out_of_memory");
    expect(trainer.weights() == first, "a failed step leaves the parameters");
    expect(trainer.dev.memory().used_bytes == used, "a failed step leaks nothing");
  }
  expect(turn > 100, "many steps failed");
  expect(trainer.weights() == stepped, "failed steps leave the optimizer");
  std::printf("%ld failed steps\n", turn);
}
