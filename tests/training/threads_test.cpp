// A whole training run gives the same bits on any number of threads.
#include <gtest/gtest.h>

#include <bit>
#include <vector>
#include <weft/weft.hpp>

#include "support.hpp"

namespace weft { namespace {

using Cnn = nn::Sequential<nn::Conv2d<1, 16, 3, 1, 1>, nn::ReLU, nn::MaxPool2d<2>, nn::Conv2d<16, 24, 3, 1, 1>,
                           nn::BatchNorm2d<24>, nn::ReLU, nn::MaxPool2d<2>, nn::Flatten, nn::Dropout,
                           nn::Linear<24 * 7 * 7, 64>, nn::ReLU, nn::Linear<64, 10>>;

// The bits of every loss, and then of every parameter and buffer.
std::vector<std::uint32_t> train(int threads) {
  const Cpu dev({.seed = 7, .threads = threads});
  auto model = build(dev, Cnn{});
  optim::AdamW optimizer(model, {.lr = 2e-3});
  const auto images = randn<Shape<dyn, 1, 28, 28>>(dev, {37, 1, 28, 28});
  const auto labels = randint(dev, 0, 10, {37});
  std::vector<float> numbers;
  for (int step = 0; step < 8; ++step) {
    Tape tape;
    const auto loss = cross_entropy(model(images), labels);
    optimizer.step(tape.backward(loss));
    numbers.push_back(loss.item());
  }
  EXPECT_LT(numbers.back(), numbers.front());
  const auto keep = [&](std::string_view /*name*/, const auto& x) {
    for (const auto value : x) numbers.push_back(static_cast<float>(value));
  };
  nn::for_each_parameter(model, keep);
  nn::for_each_buffer(model, keep);

  std::vector<std::uint32_t> bits;
  for (const float number : numbers) bits.push_back(std::bit_cast<std::uint32_t>(number));
  return bits;
}

TEST(Training, GivesTheSameBitsOnAnyNumberOfThreads) {
  const std::vector<std::uint32_t> serial = train(1);
  for (const int threads : {2, 7}) {
    EXPECT_TRUE(train(threads) == serial) << threads << " threads";
    const test::ForcedGates everywhere(detail::Forced::parallel);
    EXPECT_TRUE(train(threads) == serial) << threads << " threads, with every kernel split";
    EXPECT_GT(detail::tuning.forced_tasks, 0);
  }
}

}}  // namespace weft
