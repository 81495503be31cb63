#include "weft/nn/pooling.hpp"

#include "support.hpp"
#include "weft/nn/containers.hpp"
#include "weft/nn/upsample.hpp"

namespace weft::test { namespace {

TEST(PoolingLayers, StaticAndRunTimeFormsAgreeWithTheOps) {
  const Cpu device;
  const auto x = randn<Shape<2, 3, 9, 8>>(device);
  const auto fixed = build(
      device, nn::Sequential{nn::MaxPool2d<3, 2, 1>{}, nn::Upsample<2>{{.mode = Interpolation::bilinear}},
                             nn::AvgPool2d<3, 1, 1>{{.count_include_pad = false}}, nn::AdaptiveMaxPool2d<4, 3>{}});
  const auto free =
      build(device, nn::Sequential{nn::MaxPool2d(3, {.stride = 2, .padding = 1}),
                                   nn::Upsample({.scale_factor = 2, .mode = Interpolation::bilinear}),
                                   nn::AvgPool2d({3, 3}, {.stride = 1, .padding = 1, .count_include_pad = false}),
                                   nn::AdaptiveMaxPool2d({4, 3})});
  static_assert(std::is_same_v<decltype(fixed(x)), Tensor<Shape<2, 3, 4, 3>>>);
  static_assert(std::is_same_v<decltype(free(x)), Tensor<Shape<2, 3, dyn, dyn>>>);
  static_assert(std::is_same_v<decltype(nn::MaxPool2d({2, 3})), nn::MaxPool2d<>>);

  Floats y = interpolate<2>(max_pool2d<3, 2, 1>(x), {.mode = Interpolation::bilinear});
  y = adaptive_max_pool2d(avg_pool2d<3, 1, 1>(y, {.count_include_pad = false}), {4, 3});
  EXPECT_EQ(values(fixed(x)), values(y));
  EXPECT_EQ(values(free(x)), values(y));
}

TEST(PoolingLayers, GlobalPoolsDropTheSpatialAxes) {
  const Cpu device;
  const auto x = tensor<Shape<1, 2, 2>>(device, {1, 3, 8, 4});
  static_assert(std::is_same_v<decltype(build(device, nn::GlobalAvgPool{})(x)), Tensor<Shape<1, 2>>>);
  EXPECT_THAT(values(build(device, nn::GlobalAvgPool{})(x)), near({2, 6}));
  EXPECT_THAT(values(build(device, nn::GlobalMaxPool{})(x)), near({3, 8}));
}

}}  // namespace weft::test
