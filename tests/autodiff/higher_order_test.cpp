// Losses that hold derivatives, as people really write them.
#include <numbers>

#include "support.hpp"
#include "weft/weft.hpp"

namespace {

using namespace weft;
using weft::test::Doubles;

// The derivative of `function`, which treats the rows of `x` apart, for each row.
Doubles slope(const auto& function, const Doubles& x) {
  Tape tape;
  tape.watch(x);
  return tape.backward(sum(function(x)), wrt(x))[x];
}

TEST(HigherOrder, AGradientPenaltyHasTheRightGradientAndTrains) {
  using Critic = nn::Sequential<nn::Conv2d<1, 2, 3, 2, 1>, nn::GELU, nn::MaxPool2d<2>, nn::Flatten, nn::Linear<2, 1>>;
  const Cpu dev({.seed = 1});
  const auto critic = build<double>(dev, Critic{});
  const Doubles x = randn<double>(dev, {3, 1, 4, 4});
  const auto penalty = [&] { return mean(square(vector_norm(slope(critic, x), {1, 2, 3}) - 1)); };
  EXPECT_GRADIENTS(1, penalty, critic);

  optim::Adam optimizer(critic, {.lr = 0.03});
  const double before = penalty().item();
  for (int step = 0; step < 100; ++step) {
    Tape tape;
    optimizer.step(tape.backward(penalty()));
  }
  EXPECT_LT(penalty().item(), before / 10);
}

// u'' = -u with u(0) = 0 and u(pi / 2) = 1, whose solution is sin.
TEST(HigherOrder, APhysicsInformedLossFindsTheSolution) {
  constexpr double end = std::numbers::pi / 2;
  const Cpu dev({.seed = 2});
  const auto u = build<double>(dev, nn::Sequential<nn::Linear<1, 8>, nn::Tanh, nn::Linear<8, 1>>{});
  const Doubles x = unsqueeze<1>(linspace<double>(dev, 0, end, 12));
  const auto edges = tensor<Shape<2, 1>, double>(dev, {0, end});
  const auto loss = [&] {
    const Doubles curvature = slope([&](const Doubles& at) { return slope(u, at); }, x);
    return mean(square(curvature + u(x))) + mse_loss(u(edges), sin(edges));
  };
  EXPECT_GRADIENTS(1, loss, u);

  optim::Adam optimizer(u, {.lr = 0.02});
  for (int step = 0; step < 600; ++step) {
    Tape tape;
    optimizer.step(tape.backward(loss()));
  }
  EXPECT_LT(amax(abs(u(x) - sin(x))).item(), 0.02);
}

TEST(HigherOrder, ADerivativeThatIsZeroEverywhereIsZeros) {
  const Cpu dev({.seed = 1});
  const auto net = build<double>(dev, nn::Sequential<nn::Linear<1, 4>, nn::ReLU, nn::Linear<4, 1>>{});
  const auto unused = build<double>(dev, nn::Linear<1, 1>{});
  const Doubles x = randn<double>(dev, {3, 1});
  const std::vector<double> none(3, 0);
  const auto first = [&](const Doubles& at) { return slope(net, at); };
  const auto second = [&](const Doubles& at) { return slope(first, at); };
  EXPECT_EQ(second(x).to_vector(), none);
  EXPECT_EQ(slope(second, x).to_vector(), none);
  EXPECT_EQ(slope([](const Doubles& at) { return slope([](const Doubles& v) { return 3 * v; }, at); }, x).to_vector(),
            none);

  Tape tape;
  static_cast<void>(unused(x));
  const Gradients gradients = tape.backward(sum(square(first(x))));
  EXPECT_EQ(gradients[nn::get<2>(net).bias].item(), 0);
  EXPECT_FALSE(gradients.contains(unused.weight));
}

TEST(Tape, TakesARecurrentLayersCarriedStateForAConstant) {
  const auto run = [](bool detaches) {
    const Cpu dev({.seed = 1});
    const auto lstm = build(dev, nn::LSTM(2, 3, {.num_layers = 2, .bidirectional = true}));
    nn::LSTMState<> state{zeros(dev, {4, 3}), zeros(dev, {4, 3})};
    optim::SGD optimizer(lstm, {.lr = 0.1});
    for (int step = 0; step < 3; ++step) {
      Tape tape;
      const auto [output, next] = lstm(test::Floats(randn(dev, {5, 2})), state);
      optimizer.step(tape.backward(sum(output)));
      const auto& [h, c] = next;
      state = {detaches ? detach(h) : h, detaches ? detach(c) : c};
    }
    return state.h.to_vector();
  };
  EXPECT_EQ(run(false), run(true));
}

TEST(Recompute, UpdatesRunningStatisticsOnce) {
  const auto run = [](bool again) {
    const Cpu dev({.seed = 3});
    const auto block = build(dev, nn::Sequential<nn::Linear<4, 4>, nn::BatchNorm1d<4>, nn::Dropout>{});
    const auto x = randn<Shape<8, 4>>(dev);
    Tape tape;
    const Gradients gradients = tape.backward(sum(square(again ? recompute(block, x) : block(x))));
    EXPECT_EQ(nn::get<1>(block).num_batches_tracked.item(), 1);
    return cat<0>(nn::get<1>(block).running_var, flatten(gradients[nn::get<0>(block).weight])).to_vector();
  };
  EXPECT_EQ(run(true), run(false));
}

}  // namespace
