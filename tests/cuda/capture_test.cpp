// On a GPU a replay is a CUDA graph, which gives the plain step's bits.
#include "capture/support.hpp"

namespace weft::test { namespace {

using OnGpu = Tensor<AnyShape, float, Cuda>;
using Labels = Tensor<AnyShape, std::int64_t, Cuda>;

using Net =
    nn::Sequential<nn::Conv2d<2, 4, 3>, nn::BatchNorm2d<4>, nn::ReLU, nn::Flatten, nn::Dropout, nn::Linear<36, 3>>;

struct Signed {
  struct Options {
    double lr = 0.01;
  };

  static void update(auto& u, const Options& /*options*/) { u.parameter -= u.lr * sign(u.gradient); }
};

template <class Optimizer, class Compute>
void expect_same_training() {
  expect_same_story([](bool captured, Bits& seen) {
    const Cuda dev({.seed = 1, .deterministic = true});
    auto model = build(dev, Net{});
    Optimizer optimizer(model);
    const Either step(captured, [&](const OnGpu& x, const Labels& y) {
      Tape tape;
      OnGpu logits;
      if constexpr (std::is_same_v<Compute, float>) {
        logits = recompute(model, x);
      } else {
        logits = autocast<Compute>(model)(x);
      }
      const auto loss = cross_entropy(logits, y);
      optimizer.step(tape.backward(loss));
      return loss;
    });
    std::vector<OnGpu> losses;
    for (int i = 0; i < 7; ++i) {
      const Index rows = i == 2 || i == 4 ? 9 : 4;  // the larger plan moves the block that both share
      optimizer.set_lr(0.1 / (1 + i));
      losses.emplace_back(step(OnGpu(randn(dev, {rows, 2, 5, 5})), Labels(randint(dev, 0, 3, {rows}))));
    }
    for (const OnGpu& loss : losses) add_bits(seen, loss);
    step.expect(2, 5);

    Bits before;
    nn::for_each_parameter(model, [&](std::string_view, const auto& x) { add_bits(before, x); });
    EXPECT_FAILS("index 3 is out of range",
                 step(OnGpu(ones(dev, {4, 2, 5, 5})), Labels(full<std::int64_t>(dev, {4}, 3))).item());
    Bits after;
    nn::for_each_parameter(model, [&](std::string_view, const auto& x) { add_bits(after, x); });
    EXPECT_TRUE(after == before);
    add_state(seen, model);
  });
}

TEST(CudaCapture, TrainsAsThePlainStepDoes) { expect_same_training<optim::Adam<float, Cuda>, float>(); }

TEST(CudaCapture, TrainsInMixedPrecisionByAUsersRule) {
  expect_same_training<optim::Optimizer<Signed, float, Cuda>, bfloat16>();
}

TEST(CudaCapture, WritesItsInputsAndKeepsItsScratchSpace) {
  expect_same_story([](bool captured, Bits& seen) {
    const Cuda dev({.deterministic = true});
    const Either step(captured, [&](const OnGpu& a, const OnGpu& b) {
      a += b * tensor(dev, {2});
      return std::pair(OnGpu(sum(a) + sort(b, 0).values), OnGpu(select(a, 0, 1)));
    });
    std::vector<OnGpu> kept;
    for (int i = 0; i < 3; ++i) {
      const OnGpu x = randn(dev, {20001});
      const auto [sorted, view] = step(OnGpu(slice(x, 0, 1, 10001)), OnGpu(slice(x, 0, 10001, 20001)));
      kept.insert(kept.end(), {x, sorted, view});
      for (const Index size : {1, 100, 10000, 20000}) kept.emplace_back(ones(dev, {size}));
    }
    for (const OnGpu& x : kept) add_bits(seen, x);
    step.expect(1, 2);
  });
}

TEST(CudaCapture, ShowsAProfileEachLaunchOfAReplay) {
  const Cuda dev;
  const auto step = capture_unchanging([](const OnGpu& x) { return sum(x * x); });
  const OnGpu x = ones(dev, {100});
  step(x);
  const Profiler profiler;
  EXPECT_EQ(step(OnGpu(x * 2)).item(), 400);
  EXPECT_EQ(step.stats().replays, 1);
  Index calls = 0;
  for (const ProfileRow& row : profiler.rows()) calls += row.calls;
  EXPECT_EQ(calls, 3);
}

TEST(CudaCapture, RefusesWorkOnTheHostAndOnTwoDevices) {
  const Cuda dev;
  const OnGpu x = ones(dev, {1});
  const Floats on_cpu = ones({1});
  EXPECT_FAILS("item: capture_unchanging", capture_unchanging([&] { x.item(); })());
  EXPECT_FAILS("capture_unchanging", capture_unchanging([&] { to(dev, on_cpu); })());
  const auto both = capture_unchanging([&] {
    x += 1;
    on_cpu += 1;
  });
  both();
  EXPECT_FAILS("on the CPU or on one GPU", both());
}

}}  // namespace weft::test
