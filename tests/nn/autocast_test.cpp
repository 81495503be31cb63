// Mixed precision, loss scaling, and moving what trains from one device to another.
#include "weft/nn/autocast.hpp"

#include "support.hpp"
#include "weft/weft.hpp"

namespace weft::test { namespace {

struct Tied {
  nn::Linear<4, 4> first, second;
  nn::BatchNorm1d<4> norm;
  WEFT_MODULE(Tied, first, second, norm);

  static void initialize(auto& self) { nn::tie(self.second.weight, self.first.weight); }
  static auto forward(auto& self, const auto& x) { return self.second(self.norm(self.first(x))); }
};

TEST(Autocast, CastsEachParameterOnceAndSendsTheGradientsHome) {
  const Cpu device({.seed = 1});
  const auto model = build(device, Tied{});
  const auto plain = clone(model);
  const auto x = randn<Shape<16, 4>>(device);
  Tape tape;
  const auto mixed = autocast<bfloat16>(model);
  EXPECT_EQ(mixed.module().first.weight.data(), mixed.module().second.weight.data());
  const Tensor<Shape<16, 4>, float> y = mixed(x);
  EXPECT_EQ(values(y), values(cast<bfloat16>(y)));
  const Gradients gradients = tape.backward(mean(square(y)) + mean(square(plain(x))));
  EXPECT_THAT(values(gradients[model.first.weight]), near(values(gradients[plain.first.weight]), 1e-2));
  EXPECT_THAT(values(model.norm.running_mean), near(values(plain.norm.running_mean), 1e-3));
  EXPECT_FAILS("a 16-bit copy that autocast made", assign(mixed.module().first.bias, 0));
}

struct Counting {
  struct Options {
    double lr = 1;
  };
  static void update(auto& u, const Options& /*options*/) { u.parameter -= u.step * u.gradient; }
};

template <class Optimizer>
std::vector<double> path_of(const optim::GradScalerOptions& options, std::vector<double>& scales) {
  const Cpu device;
  const auto weight = zeros(device, {1});
  Optimizer optimizer(weight, {.lr = 1});
  optim::GradScaler scaler(device, options);
  std::vector<double> path;
  for (int step = 0; step < 5; ++step) {
    Tape tape;
    scaler.step(optimizer, tape.backward(scaler.scale(sum(cast<float16>(weight)))));
    scaler.update();
    path.push_back(weight.item());
    scales.push_back(scaler.get_scale());
  }
  return path;
}

TEST(GradScaler, SkipsOverflowsAndGrowsAfterGoodSteps) {
  std::vector<double> scales;
  EXPECT_THAT(path_of<optim::SGD<>>({.growth_interval = 2}, scales), near({0, -1, -2, -2, -3}));
  EXPECT_THAT(scales, near({32768, 32768, 65536, 32768, 32768}));
  EXPECT_THAT(path_of<optim::Optimizer<Counting>>({.growth_interval = 2}, scales), near({0, -1, -3, -3, -6}));
}

TEST(GradScaler, KeepsSmallGradientsAndUnscalesOnce) {
  const Cpu device;
  const auto weight = zeros(device, {1});
  optim::SGD optimizer(weight, {.lr = 1});
  optim::GradScaler scaler(device);
  Tape tape;
  Gradients gradients = tape.backward(scaler.scale(cast<float>(sum(cast<float16>(weight))) * 0x1p-30));
  scaler.unscale(gradients);
  scaler.step(optimizer, gradients);
  EXPECT_EQ(weight.item(), -0x1p-30F);
  EXPECT_FAILS("add them up before", gradients += Gradients());
  EXPECT_FAILS("growth_factor 1,", optim::GradScaler(device, {.growth_factor = 1}));
}

TEST(To, MovesAnOptimizerWithItsParameters) {
  const Cpu here;
  const Cpu there;
  const auto weight = transpose<0, 1>(tensor<Shape<2, 2>>(here, {1, 2, 3, 4}));
  optim::Adam optimizer(weight, {.lr = 0.5});
  const auto step = [](const auto& x, auto& each) {
    Tape tape;
    each.step(tape.backward(sum(square(x))));
  };
  step(weight, optimizer);
  auto [moved, moved_optimizer] = to(there, weight, optimizer);
  EXPECT_TRUE(moved.device() == there);
  step(weight, optimizer);
  step(moved, moved_optimizer);
  EXPECT_EQ(values(moved), values(weight));
  EXPECT_FAILS("that is not the model's", to(there, clone(weight), optimizer));
}

TEST(WithDevice, FallsBackToTheCpuOnlyWhenAskedTo) {
  const auto threads = [](auto device) { return device.threads(); };
  EXPECT_EQ(with_best_device(threads, {.threads = 1}), 1);
  EXPECT_FAILS("needs a program that is linked to weft::cuda", with_device("cuda:1", threads));
  EXPECT_FAILS("\"cuda:\" is not cpu, cuda, cuda:N or auto", with_device("cuda:", threads));
}

}}  // namespace weft::test
