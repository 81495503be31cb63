#include "weft/nn/convolution.hpp"

#include <algorithm>
#include <cmath>

#include "support.hpp"
#include "weft/nn/activation.hpp"
#include "weft/nn/containers.hpp"
#include "weft/nn/flatten.hpp"
#include "weft/nn/linear.hpp"
#include "weft/nn/normalization.hpp"
#include "weft/nn/parameters.hpp"

namespace weft { namespace {

template <class X, class S>
constexpr bool has_shape = std::is_same_v<typename std::remove_cvref_t<X>::shape_type, S>;

TEST(ConvLayers, KeepStaticShapes) {
  const Cpu cpu;
  const auto x = randn<Shape<dyn, 4, 9, 8>>(cpu, {2, 4, 9, 8});
  const auto conv = build(cpu, nn::Conv2d<4, 6, 3, 2, 1, 1, 2>{});
  static_assert(has_shape<decltype(conv.weight), Shape<6, 2, 3, 3>>);
  static_assert(has_shape<decltype(conv(x)), Shape<dyn, 6, 5, 4>>);
  EXPECT_EQ(conv(x).to_vector(),
            conv2d(x, conv.weight, conv.bias, {.stride = 2, .padding = 1, .groups = 2}).to_vector());

  const auto up = build(cpu, nn::ConvTranspose2d<4, 6, 3, 2, 1, 1, 2>{});
  static_assert(has_shape<decltype(up.weight), Shape<4, 3, 3, 3>>);
  static_assert(has_shape<decltype(up(x)), Shape<dyn, 6, 18, 16>>);
  EXPECT_EQ(up(x).to_vector(),
            conv_transpose2d(x, up.weight, up.bias, {.stride = 2, .padding = 1, .output_padding = 1, .groups = 2})
                .to_vector());
}

TEST(ConvLayers, StayStaticInASequential) {
  using namespace nn;
  const auto model = build(Cpu(), Sequential<Conv2d<1, 8, 3>, BatchNorm2d<8>, ReLU, Flatten, Linear<5408, 10>>{});
  const auto y = model(ones<Shape<2, 1, 28, 28>>());
  static_assert(has_shape<decltype(y), Shape<2, 10>>);
  EXPECT_EQ(y.shape(), Extents({2, 10}));
  // Unqualified, the options of a layer and of its op must not clash.
  EXPECT_EQ(BatchNormLayerOptions{}.eps, BatchNormOptions{}.eps);
}

TEST(ConvLayers, ComeInEveryRank) {
  const Cpu cpu;
  EXPECT_EQ(build(cpu, nn::Conv1d<2, 3, 4>{})(randn(cpu, {5, 2, 9})).shape(), Extents({5, 3, 6}));
  EXPECT_EQ(build(cpu, nn::Conv3d(2, 3, {1, 2, 3}))(randn(cpu, {2, 4, 4, 4})).shape(), Extents({3, 4, 3, 2}));
  EXPECT_EQ(build(cpu, nn::ConvTranspose1d(2, 3, 4, {.stride = 2}))(randn(cpu, {2, 9})).shape(), Extents({3, 20}));
  EXPECT_EQ(build(cpu, nn::ConvTranspose3d<2, 3, 2, 2>{})(randn(cpu, {1, 2, 1, 2, 3})).shape(),
            Extents({1, 3, 2, 4, 6}));
}

TEST(ConvLayers, TakeTheirSizesAtRunTime) {
  const Cpu cpu;
  const auto description = nn::Conv2d(4, 6, {3, 2}, {.padding = "same", .dilation = {2, 1}, .groups = 2});
  static_assert(std::is_same_v<decltype(description), const nn::Conv2d<>>);
  const auto conv = build(cpu, description);
  EXPECT_EQ(conv.weight.shape(), Extents({6, 2, 3, 2}));
  EXPECT_EQ(conv(randn(cpu, {1, 4, 7, 5})).shape(), Extents({1, 6, 7, 5}));
}

TEST(ConvLayers, CanGoWithoutABias) {
  const Cpu cpu;
  const auto conv = build(cpu, nn::Conv2d<1, 64, 4>{{.bias = false}});
  EXPECT_EQ(nn::parameter_count(conv), 64 * 16);
  EXPECT_EQ(conv(zeros(cpu, {1, 4, 4})).to_vector(), std::vector<float>(64));
  EXPECT_EQ(nn::parameter_count(build(cpu, nn::ConvTranspose1d(2, 3, 4, {.bias = false}))), 24);
}

TEST(ConvLayers, PadInEveryMode) {
  const Cpu cpu;
  const auto x = randn<Shape<2, 3, 5, 6>>(cpu);
  for (const PadMode mode : {PadMode::constant, PadMode::reflect, PadMode::replicate, PadMode::circular}) {
    const auto even = build(cpu, nn::Conv2d<3, 4, 3, 2, 1>{{.padding_mode = mode}});
    static_assert(has_shape<decltype(even(x)), Shape<2, 4, 3, 3>>);
    EXPECT_EQ(even(x).to_vector(), conv2d<2>(pad(x, {1, 1, 1, 1}, {mode}), even.weight, even.bias).to_vector());
    const auto same = build(cpu, nn::Conv2d(3, 4, {2, 4}, {.padding = "same", .bias = false, .padding_mode = mode}));
    EXPECT_EQ(same(x).to_vector(), conv2d(pad(x, {1, 2, 0, 1}, {mode}), same.weight).to_vector());
    EXPECT_FAILS("channels differ", same(randn(cpu, {1, 2, 5, 6})));
  }
}

TEST(ConvLayers, StartWithinPyTorchsBounds) {
  const Cpu cpu;
  const auto expect_bound = [](const auto& tensor, double fan_in) {
    float most = 0;
    for (const float value : tensor) most = std::max(most, std::abs(value));
    EXPECT_LE(most, 1.0001 / std::sqrt(fan_in));
    EXPECT_GT(most, 0.9 / std::sqrt(fan_in));
  };
  const auto conv = build(cpu, nn::Conv2d(8, 100, 3, {.groups = 2}));
  expect_bound(conv.weight, 4 * 9);
  expect_bound(conv.bias, 4 * 9);
  // PyTorch takes the fan from the weight's second extent, which here counts outputs.
  const auto up = build(cpu, nn::ConvTranspose2d(8, 100, 3, {.groups = 2}));
  expect_bound(up.weight, 50 * 9);
  expect_bound(up.bias, 50 * 9);
}

TEST(ConvLayers, RefuseBadSizes) {
  EXPECT_FAILS("from 3 to 4 channels", nn::Conv2d(3, 4, 3, {.groups = 2}));
  EXPECT_FAILS("groups must be at least 1", nn::Conv2d(4, 4, 3, {.groups = 0}));
  EXPECT_FAILS("one for each spatial axis", nn::Conv2d(3, 4, {3, 3, 3}));
  EXPECT_FAILS("at least 1", nn::Conv1d(3, -1, 3));
  EXPECT_FAILS("a stride of 1", nn::Conv1d(3, 4, 3, {.stride = 2, .padding = "same"}));
}

}}  // namespace weft
