#include "weft/nn/activation.hpp"

#include "support.hpp"
#include "weft/nn/containers.hpp"

namespace weft::test { namespace {

using testing::ElementsAre;

TEST(Activation, EachLayerCallsItsOp) {
  const Floats x = normal<float>(Cpu(), {4, 6}) * 4;
  const auto expect = [&](const auto& layer, const Floats& want) {
    EXPECT_EQ(values(build(layer)(x)), values(want)) << layer.weft_name;
  };
  expect(nn::ReLU{}, relu(x));
  expect(nn::ReLU6{}, relu6(x));
  expect(nn::SELU{}, selu(x));
  expect(nn::SiLU{}, silu(x));
  expect(nn::Mish{}, mish(x));
  expect(nn::Sigmoid{}, sigmoid(x));
  expect(nn::LogSigmoid{}, logsigmoid(x));
  expect(nn::Tanh{}, tanh(x));
  expect(nn::Tanhshrink{}, tanhshrink(x));
  expect(nn::Softsign{}, softsign(x));
  expect(nn::Hardsigmoid{}, hardsigmoid(x));
  expect(nn::Hardswish{}, hardswish(x));
  expect(nn::GELU{}, gelu(x));
  expect(nn::GELU{Approximate::tanh}, gelu(x, Approximate::tanh));
  expect(nn::LeakyReLU{}, leaky_relu(x));
  expect(nn::LeakyReLU{0.2}, leaky_relu(x, 0.2));
  expect(nn::ELU{}, elu(x));
  expect(nn::CELU{2}, celu(x, 2));
  expect(nn::Hardshrink{}, hardshrink(x));
  expect(nn::Softshrink{}, softshrink(x));
  expect(nn::Softmax{}, softmax(x, 1));
  expect(nn::LogSoftmax{0}, log_softmax(x, 0));
  expect(nn::GLU{}, glu(x));
  expect(nn::Hardtanh{0, 2}, hardtanh(x, 0, 2));
  expect(nn::Softplus{{.beta = 2}}, softplus(x, {.beta = 2}));
  expect(nn::Threshold{1, 9}, threshold(x, 1, 9));
  expect(nn::PReLU{}, leaky_relu(x, 0.25));
}

TEST(Activation, LayersKeepStaticShapes) {
  const auto model = build(nn::Sequential<nn::ReLU, nn::GELU, nn::PReLU, nn::Softmax>{});
  const auto y = model(ones<Shape<1, 2>>(Cpu()));
  static_assert(std::is_same_v<decltype(y), const Tensor<Shape<1, 2>>>);
  static_assert(std::is_same_v<decltype(glu(y)), Tensor<Shape<1, 1>>>);
  EXPECT_THAT(values(y), ElementsAre(0.5, 0.5));
}

TEST(Activation, PReLULearnsASlopeForEachChannel) {
  const Cpu device;
  const auto model = build<double>(device, nn::PReLU{2});
  model.weight.copy_from(std::vector{0.5, 2.0});
  EXPECT_THAT(values(model(-ones<double>(device, {1, 2, 2}))), ElementsAre(-0.5, -0.5, -2, -2));
  const Doubles x = normal(device, {2, 2, 3});
  EXPECT_GRADIENTS(2, [&] { return model(x); }, model, x);
}

TEST(Activation, GluGatesOneHalfByTheOther) {
  EXPECT_THAT(values(glu(tensor({4, 6, 0, 100}))), ElementsAre(2, 6));
  const Doubles x = normal(Cpu(), {2, 4, 2});
  EXPECT_GRADIENTS(2, [&] { return glu<1>(x); }, x);
}

TEST(Activation, WritesOverATemporaryAndNothingElse) {
  const weft::Cpu dev;
  const auto x = weft::tensor(dev, {-1, 2});
  auto temporary = clone(x);
  const float* place = temporary.data();
  EXPECT_EQ(relu(std::move(temporary)).data(), place);
  EXPECT_EQ(sum(relu(weft::Tensor<>(x)) + relu(detach(x)) + relu(slice<0>(x, 0))).item(), 6);
  EXPECT_THAT(x.to_vector(), testing::ElementsAre(-1, 2));
  EXPECT_GRADIENTS(2, [](const auto& v) { return tanh(exp(relu(v * 2))); }, weft::cast<double>(x * 0.1));
}

}}  // namespace weft::test
