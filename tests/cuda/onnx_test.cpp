// A loaded model on `Cuda`.
#include "onnx/writing.hpp"
#include "support.hpp"
#include "weft/weft.hpp"

namespace weft::test { namespace {

TEST(CudaOnnx, RunsAndTrainsAsOnTheCpu) {
  const Cpu cpu({.seed = 1});
  const auto images = randn(cpu, {5, 1, 3, 3});
  const std::string file = onnx::small_network();
  const auto trained = [&](const auto& dev) {
    auto net = io::load_onnx(dev, onnx::as_source(file)).value();
    const auto scores = [&] { return as_tensor<float>(net(to(dev, images))[0]); };
    optim::SGD optimizer(net, {.lr = 1e-3});
    for (int step = 0; step < 3; ++step) {
      Tape tape;
      optimizer.step(tape.backward(mean(square(scores()))));
    }
    for (int call = 0; call < 3; ++call) scores();
    return values(scores());
  };
  EXPECT_THAT(trained(Cuda()), near(trained(cpu), 1e-2));
}

TEST(CudaOnnx, FollowsABranch) {
  const Cuda dev;
  const auto absolute = io::load_onnx(dev, onnx::as_source(onnx::branching())).value();
  for (const double sign : {1, -1, 1, -1}) {
    EXPECT_THAT(values(as_tensor<float>(absolute(full(dev, {2}, sign))[0])), testing::ElementsAre(1, 1));
  }
}

}}  // namespace weft::test
