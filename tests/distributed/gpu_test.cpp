// NCCL's path, on one rank with a GPU, and on two with the simulator.
#include "support.hpp"
#include "weft/weft.hpp"

namespace weft::test { namespace {

using namespace distributed;

TEST(OnGpus, Collectives) {
  const ProcessGroup group({.timeout_seconds = std::getenv("FAILURE") != nullptr ? 2.0 : 600.0});
  const Cuda dev({.index = group.local_rank()});
  const double n = group.size();
  const auto x = full(dev, {3}, group.rank() + 1);
  EXPECT_THAT(values(sum<1>(all_gather(group, x))), near(values(3 * (arange<float>(Cpu(), group.size()) + 1))));
  all_reduce(group, x);
  EXPECT_THAT(values(x), testing::Each(n * (n + 1) / 2));
  const auto ranks = full<std::int64_t>(dev, {2}, group.rank());
  broadcast(group, ranks, group.size() - 1);
  EXPECT_THAT(values(ranks), testing::Each(n - 1));
}

// The first layer's weights after six steps, on rows of data that depend on the rank.
template <class D>
std::vector<double> trained(const ProcessGroup& group, const D& dev, bool captures) {
  auto model = build(dev, nn::Sequential<nn::Linear<3, 8>, nn::Tanh, nn::Linear<8, 3>>{});
  DataParallel parallel(group, model, {.bucket_bytes = 128});
  optim::SGD optimizer(model, {.lr = 0.1});
  const auto plain = [&](const auto& x) {
    Tape tape;
    optimizer.step(parallel.backward(tape, mse_loss(model(x), x), x.size(0)));
  };
  auto captured = capture(plain);
  for (int step = 0; step < 6; ++step) {
    const auto x = randn(dev, {2 + group.rank() * (step % 2), 3});
    captures ? captured(x) : plain(x);
  }
  EXPECT_EQ(captured.stats().replays > 0, captures);
  return values(get<0>(model).weight);
}

TEST(OnGpus, TrainingMatchesTheCpu) {
  const ProcessGroup group;
  const auto seed = static_cast<std::uint64_t>(group.rank());
  const std::vector<double> expected = trained(group, Cpu({.seed = seed}), false);
  for (const bool captures : {false, true}) {
    EXPECT_THAT(trained(group, Cuda({.seed = seed, .index = group.local_rank()}), captures), near(expected));
  }
}

}}  // namespace weft::test
