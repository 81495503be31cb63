#include "weft/ops/pooling.hpp"

#include "support.hpp"
#include "weft/ops/interpolate.hpp"

namespace weft::test { namespace {

using enum Interpolation;

constexpr double inf = detail::infinity<double>;
constexpr double nan = detail::not_a_number<double>;

Doubles row(const Cpu& device, const std::vector<double>& elements) { return tensor(device, elements, {1, 1, -1}); }

template <class Function>
std::vector<double> gradient_of_sum(const Doubles& x, Function function) {
  Tape tape;
  tape.watch(x);
  return values(tape.backward(sum(function(x)))[x]);
}

// Squaring makes the second derivative of a linear map depend on the gradient of its gradient.
Doubles squared(const Doubles& y) { return y * y; }

TEST(Pooling, ValuesAtTheEdges) {
  const Doubles x = row(Cpu(), {1, 2, 3, 4, 5});
  EXPECT_THAT(values(max_pool1d(x, 2)), near({2, 4}));
  EXPECT_THAT(values(max_pool1d(x, 2, {.padding = 1, .ceil_mode = true})), near({1, 3, 5}));
  EXPECT_THAT(values(max_pool1d(x, 2, {.stride = 1, .dilation = 3})), near({4, 5}));
  EXPECT_THAT(values(avg_pool1d(x, 2, {.ceil_mode = true})), near({1.5, 3.5, 5}));
  EXPECT_THAT(values(avg_pool1d(x, 2, {.padding = 1})), near({0.5, 2.5, 4.5}));
  EXPECT_THAT(values(avg_pool1d(x, 2, {.padding = 1, .count_include_pad = false})), near({1, 2.5, 4.5}));
  EXPECT_THAT(values(avg_pool1d(x, 2, {.divisor_override = 1})), near({3, 7}));
  EXPECT_FAILS("divisor_override must not be 0", avg_pool1d(x, 2, {.divisor_override = 0}));
  EXPECT_THAT(values(adaptive_avg_pool1d(x, 3)), near({1.5, 3, 4.5}));
  EXPECT_THAT(values(adaptive_max_pool1d(x, 3)), near({2, 4, 5}));
  EXPECT_THAT(values(global_avg_pool(x)), near({3}));
  EXPECT_THAT(values(global_max_pool(x)), near({5}));
}

TEST(Pooling, TiesNanAndWindowsOfMinusInfinity) {
  const Doubles x = row(Cpu(), {3, 3, 9, nan, -inf, -inf});
  EXPECT_THAT(values(max_pool1d(x, 2)), near({3, nan, -inf}));
  EXPECT_THAT(gradient_of_sum(x, [](const Doubles& a) { return max_pool1d(a, 2); }), near({1, 0, 0, 1, 1, 0}));
  const auto padded = [](const Doubles& a) { return max_pool1d(a, 3, {.padding = 1}); };
  EXPECT_THAT(gradient_of_sum(row(Cpu(), {-inf, -inf}), padded), near({1, 0}));
}

TEST(Pooling, ShapesStayStatic) {
  const auto x = zeros<Shape<dyn, 3, 8, 6>>(Cpu(), {2, 3, 8, 6});
  static_assert(std::is_same_v<decltype(max_pool2d<3, 2, 1>(x)), Tensor<Shape<dyn, 3, 4, 3>>>);
  static_assert(std::is_same_v<decltype(avg_pool2d(x, 2)), Tensor<Shape<dyn, 3, dyn, dyn>>>);
  static_assert(std::is_same_v<decltype(adaptive_avg_pool2d<5, 1>(x)), Tensor<Shape<dyn, 3, 5, 1>>>);
  static_assert(std::is_same_v<decltype(global_max_pool(x)), Tensor<Shape<dyn, 3>>>);
  static_assert(std::is_same_v<decltype(interpolate<2>(x)), Tensor<Shape<dyn, 3, 16, 12>>>);
  EXPECT_EQ((max_pool2d<3, 2, 1>(x).shape()), (Extents{2, 3, 4, 3}));
  EXPECT_EQ(interpolate<2>(x).shape(), (Extents{2, 3, 16, 12}));
  EXPECT_FAILS("max_pool2d: [2, 3, 3, 2] is not", max_pool2d<3>(x, {.ceil_mode = true}));
  EXPECT_FAILS("template arguments too", max_pool2d<3>(x, {.stride = 1}));
}

TEST(Pooling, TakesAnyLayoutAnUnbatchedImageAndAnEmptyBatch) {
  const Cpu device;
  const Doubles x = normal(device, {2, 5, 6, 7});
  const Doubles y = max_pool2d(x, {2, 3});
  EXPECT_EQ(y.strides()[1], 1);
  EXPECT_EQ(values(max_pool2d(scattered(x), {2, 3})), values(y));
  EXPECT_EQ(values(max_pool2d(select(x, 0, 1), {2, 3})), values(select(y, 0, 1)));
  EXPECT_THAT(values(avg_pool2d(cast<float16>(x), 2)), near(values(avg_pool2d(x, 2)), 2e-3));
  EXPECT_THAT(gradient_of_sum(normal(device, {0, 2, 4}), [](const Doubles& a) { return max_pool1d(a, 2); }), near({}));
  EXPECT_THAT(gradient_of_sum(row(device, {1, 2}), [](const Doubles& a) { return adaptive_avg_pool1d(a, 0); }),
              near({0, 0}));
}

TEST(Pooling, AGlobalAverageKeepsItsDigits) {
  const Floats x = full(Cpu(), {1, 1, 700, 700}, 0.1);
  EXPECT_THAT(values(global_avg_pool(x)), near({0.1}, 2e-6));
}

TEST(Pooling, Gradients) {
  const Cpu device;
  const Doubles x = scattered(normal(device, {1, 2, 5, 4}));
  EXPECT_GRADIENTS(2, [](const Doubles& a) { return squared(max_pool2d(a, 2)); }, x);
  EXPECT_GRADIENTS(
      2, [](const Doubles& a) { return squared(max_pool2d(a, 2, {.stride = 1, .padding = 1, .dilation = 2})); }, x);
  EXPECT_GRADIENTS(
      2, [](const Doubles& a) { return squared(avg_pool3d(a, {1, 3, 2}, {.stride = 2, .ceil_mode = true})); }, x);
  EXPECT_GRADIENTS(2, [](const Doubles& a) { return squared(adaptive_max_pool2d(a, 3)); }, x);
  EXPECT_GRADIENTS(2, [](const Doubles& a) { return squared(adaptive_avg_pool2d(a, {2, 6})); }, x);
  EXPECT_GRADIENTS(2, [](const Doubles& a) { return squared(global_avg_pool(a)); }, x);
}

TEST(Pooling, BadInput) {
  const Cpu device;
  const Doubles x = normal(device, {1, 2, 4, 4});
  EXPECT_FAILS("max_pool1d: input [1, 2, 4, 4]", max_pool1d(x, 2));
  EXPECT_FAILS("larger than the padded input", max_pool2d(x, 5));
  EXPECT_FAILS("half the kernel", max_pool2d(x, 2, {.padding = 2}));
  EXPECT_FAILS("half the kernel", avg_pool2d(x, 2, {.padding = -1}));
  EXPECT_FAILS("must be positive", max_pool2d(x, 0));
  EXPECT_FAILS("must be positive", avg_pool2d(x, 2, {.stride = 0}));
  EXPECT_FAILS("too large", max_pool2d(x, 3, {.dilation = detail::highest<Index>}));
  EXPECT_FAILS("one for each spatial axis", max_pool2d(x, {2, 2, 2}));
  EXPECT_FAILS("only the batch may be empty", max_pool2d(normal(device, {1, 2, 0, 4}), 2, {.padding = 1}));
  EXPECT_FAILS("too small", adaptive_avg_pool2d(x, -1));
  EXPECT_FAILS("too large", adaptive_max_pool2d(x, detail::highest<Index>));
  EXPECT_FAILS("global_avg_pool: [2, 2]", global_avg_pool(normal(device, {2, 2})));
  EXPECT_FAILS("holds nothing", max_pool2d(Doubles(), 2));
}

TEST(Interpolate, NearestTakesPyTorchsSourcesBothWays) {
  const Doubles x = row(Cpu(), {0, 1, 2, 3});
  const auto grow = [](const Doubles& a) { return interpolate(a, {.scale_factor = 1.6}); };
  EXPECT_THAT(values(grow(x)), near({0, 0, 1, 1, 2, 3}));
  EXPECT_THAT(gradient_of_sum(x, grow), near({2, 2, 1, 1}));
  EXPECT_THAT(values(interpolate(x, {.scale_factor = 1.6, .recompute_scale_factor = true})), near({0, 0, 1, 2, 2, 3}));
  EXPECT_THAT(values(interpolate(x, {.scale_factor = 1.2, .mode = nearest_exact})), near({0, 1, 2, 2}));
}

TEST(Interpolate, BlendingModes) {
  const Doubles x = row(Cpu(), {0, 1, 2, 3});
  EXPECT_THAT(values(interpolate<2>(x, {.mode = Interpolation::linear})),
              near({0, 0.25, 0.75, 1.25, 1.75, 2.25, 2.75, 3}));
  EXPECT_THAT(values(interpolate(x, {.size = 3, .mode = Interpolation::linear, .align_corners = true})),
              near({0, 1.5, 3}));
  EXPECT_THAT(values(interpolate(x, {.size = 2, .mode = area})), near({0.5, 2.5}));
  EXPECT_THAT(values(interpolate(unsqueeze(x, 2), {.scale_factor = {1, 1.2}, .mode = bicubic})),
              near({-0.0525174, 0.6679688, 1.5630794, 2.5128770}));
}

TEST(Interpolate, ReadsSomeChannelsOfAWiderImageInPlace) {
  const Doubles wide = permute(normal(Cpu(), {2, 3, 4, 9}), {0, 3, 1, 2});
  const Doubles some = slice(wide, 1, 2, 7);
  EXPECT_EQ(detail::pixel_pitch(detail::layout_of(some)), 9);
  EXPECT_EQ(values(interpolate<2>(some, {.mode = bilinear})),
            values(interpolate<2>(scattered(some), {.mode = bilinear})));
}

TEST(Interpolate, Gradients) {
  const Cpu device;
  for (const Interpolation mode : {nearest, nearest_exact, bilinear, bicubic, area}) {
    const auto resize = [mode](const Doubles& a) { return squared(interpolate(a, {.size = {5, 2}, .mode = mode})); };
    EXPECT_GRADIENTS(2, resize, normal(device, {1, 2, 3, 5}));
  }
  const auto grow = [](const Doubles& a) {
    return interpolate(a, {.scale_factor = 1.5, .mode = trilinear, .align_corners = true});
  };
  EXPECT_GRADIENTS(1, grow, normal(device, {1, 1, 2, 3, 2}));
}

TEST(Interpolate, BadInput) {
  const Cpu device;
  const Doubles x = normal(device, {1, 2, 4, 4});
  EXPECT_FAILS("either size or scale_factor", interpolate(x));
  EXPECT_FAILS("either size or scale_factor", interpolate(x, {.size = 2, .scale_factor = 2}));
  EXPECT_FAILS("the mode is for 3 spatial axes", interpolate(x, {.size = 2, .mode = trilinear}));
  EXPECT_FAILS("align_corners", interpolate(x, {.size = 2, .align_corners = true}));
  EXPECT_FAILS("3 scale factors", interpolate(x, {.scale_factor = {1, 2, 3}}));
  EXPECT_FAILS("must be positive", interpolate(x, {.scale_factor = nan}));
  EXPECT_FAILS("too small", interpolate(x, {.scale_factor = 0.1}));
  EXPECT_FAILS("too large", interpolate(x, {.scale_factor = inf}));
  EXPECT_FAILS("already 2", interpolate<2>(x, {.scale_factor = 3}));
  EXPECT_FAILS("interpolate: [4, 4]", interpolate(normal(device, {4, 4}), {.size = 2}));
}

}}  // namespace weft::test
