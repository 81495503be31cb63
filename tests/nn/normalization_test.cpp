#include "weft/nn/normalization.hpp"

#include <cmath>

#include "support.hpp"
#include "weft/nn/parameters.hpp"

namespace weft::test { namespace {

using testing::ElementsAre;

template <class Description>
std::vector<std::string> keys_of(const Description& description) {
  std::vector<std::string> keys;
  const auto note = [&](std::string_view key, const auto& /*field*/) { keys.emplace_back(key); };
  const auto layer = build(Cpu(), description);
  nn::for_each_parameter(layer, note);
  nn::for_each_buffer(layer, note);
  return keys;
}

TEST(NormLayers, HavePyTorchsKeys) {
  EXPECT_THAT(keys_of(nn::BatchNorm2d<3>{}),
              ElementsAre("weight", "bias", "running_mean", "running_var", "num_batches_tracked"));
  EXPECT_THAT(keys_of(nn::BatchNorm2d(3, {.track_running_stats = false, .bias = false})), ElementsAre("weight"));
  EXPECT_THAT(keys_of(nn::InstanceNorm2d(3)), ElementsAre());
  EXPECT_THAT(keys_of(nn::GroupNorm<2, 4>{}), ElementsAre("weight", "bias"));
  EXPECT_THAT(keys_of(nn::LayerNorm({2, 3})), ElementsAre("weight", "bias"));
  EXPECT_THAT(keys_of(nn::LayerNorm<3>{{.elementwise_affine = false}}), ElementsAre());
  EXPECT_THAT(keys_of(nn::RMSNorm(3)), ElementsAre("weight"));
  static_assert(std::is_same_v<decltype(Built<nn::BatchNorm1d<3>, float16>::running_var), Tensor<Shape<3>, float>>);
}

TEST(NormLayers, BatchNormLearnsItsStatisticsInTrainingOnly) {
  const Cpu device;
  const auto x = tensor<Shape<2, 2>>(device, {1, 3, 5, 9});
  auto layer = build(device, nn::BatchNorm1d<2>{});
  static_assert(std::is_same_v<decltype(layer(x)), Tensor<Shape<2, 2>>>);
  EXPECT_THAT(values(layer(x)), near({-1, -1, 1, 1}));

  detail::thread_tapes.recomputing = detail::state_of(device);
  EXPECT_THAT(values(layer(x)), near({-1, -1, 1, 1}));
  detail::thread_tapes.recomputing = nullptr;

  layer.eval();
  EXPECT_NEAR(layer(x).at(0, 0), 0.7 / std::sqrt(1.7), 1e-5);
  EXPECT_THAT(values(layer.running_mean), near({0.3, 0.6}));
  EXPECT_THAT(values(layer.running_var), near({1.7, 2.7}));
  EXPECT_EQ(layer.num_batches_tracked.item(), 1);
}

TEST(NormLayers, WithoutMomentumTheStatisticsAreAPlainAverage) {
  const Cpu device;
  const auto layer = build(device, nn::BatchNorm1d(1, {.momentum = std::nullopt}));
  for (const float value : {1.0F, 2.0F, 6.0F}) layer(full(device, {2, 1}, value));
  EXPECT_THAT(values(layer.running_mean), near({3}));
}

TEST(NormLayers, WithoutRunningStatisticsEvalModeMeasures) {
  const Cpu device;
  auto layer = build(device, nn::BatchNorm1d<1>{{.track_running_stats = false}});
  layer.eval();
  EXPECT_THAT(values(layer(tensor<Shape<2, 1>>(device, {4, 8}))), near({-1, 1}));
}

TEST(NormLayers, EachIsItsOp) {
  const Cpu device;
  const Floats x = normal<float>(device, {2, 4, 3});
  EXPECT_EQ(values(build(device, nn::LayerNorm<4, 3>{{.eps = 0.5}})(x)),
            values(layer_norm(x, {4, 3}, {}, {}, {.eps = 0.5})));
  EXPECT_EQ(values(build(device, nn::RMSNorm<3>{})(x)), values(rms_norm(x, 3)));
  EXPECT_EQ(values(build(device, nn::GroupNorm(2, 4))(x)), values(group_norm(x, 2)));
  EXPECT_EQ(values(build(device, nn::InstanceNorm1d(4))(x)), values(instance_norm(x)));
  EXPECT_EQ(values(build(device, nn::InstanceNorm2d(2))(x)), values(instance_norm(unsqueeze(x, 0))));
}

TEST(NormLayers, BadInput) {
  const Cpu device;
  const Floats x = normal<float>(device, {2, 4, 3});
  EXPECT_FAILS("BatchNorm2d: [2, 4, 3]", build(device, nn::BatchNorm2d(4))(x));
  EXPECT_FAILS("for 5 channels", build(device, nn::InstanceNorm1d(5))(x));
}

}}  // namespace weft::test
