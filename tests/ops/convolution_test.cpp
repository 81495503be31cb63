#include "weft/ops/convolution.hpp"

#include <string>
#include <vector>

#include "support.hpp"

namespace weft::test { namespace {

Doubles counting(const Cpu& cpu, const Extents& extents) {
  Doubles x = zeros<double>(cpu, extents);
  double next = 0;
  for (double& value : x.mutable_elements()) value = ++next;
  return x;
}

TEST(Convolution, GivesKnownValues) {
  const Cpu cpu;
  const Doubles x = counting(cpu, {1, 1, 3, 3});
  const Doubles w = counting(cpu, {1, 1, 2, 2});
  EXPECT_THAT(values(conv2d(x, w)), near({37, 47, 67, 77}));
  EXPECT_THAT(values(conv2d(x, w, counting(cpu, {1}), {.stride = 2, .padding = {1, 0}})), near({12, 68}));
  EXPECT_THAT(values(conv2d(x, w, {.dilation = 2})), near({64}));
  EXPECT_THAT(values(conv_transpose2d(w, w)), near({1, 4, 4, 6, 20, 16, 9, 24, 16}));
  EXPECT_THAT(values(conv_transpose1d(counting(cpu, {1, 2}), counting(cpu, {1, 1, 2}), counting(cpu, {1}),
                                      {.stride = 3, .output_padding = 1})),
              near({2, 3, 1, 3, 5, 1}));
}

TEST(Convolution, SamePutsTheOddZeroLast) {
  const Cpu cpu;
  const Doubles x = counting(cpu, {1, 4});
  const Doubles w = counting(cpu, {1, 1, 2});
  EXPECT_THAT(values(conv1d(x, w, {.padding = "same"})), near({5, 8, 11, 4}));
  EXPECT_THAT(values(conv1d(x, w, {.padding = std::string("valid")})), near({5, 8, 11}));
  EXPECT_THAT(values(conv1d(x, w, {.padding = std::vector{1}})), near({2, 5, 8, 11, 4}));
}

TEST(Convolution, KeepsWhatIsStatic) {
  const Cpu cpu;
  const auto x = zeros<Shape<dyn, 3, 9, 8>>(cpu, {2, 3, 9, 8});
  const auto w = zeros<Shape<5, 3, 3, 3>>(cpu);
  const auto b = zeros<Shape<5>>(cpu);
  static_assert(std::is_same_v<decltype(conv2d(x, w)), Tensor<Shape<dyn, 5, 7, 6>>>);
  static_assert(std::is_same_v<decltype(conv2d<2, 1>(x, w, b)), Tensor<Shape<dyn, 5, 5, 4>>>);
  static_assert(std::is_same_v<decltype(conv2d(x, w, b, {.stride = 2})), Tensor<Shape<dyn, 5, dyn, dyn>>>);
  static_assert(std::is_same_v<decltype(conv_transpose2d<2, 1, 1>(conv2d(x, w), w)), Tensor<Shape<dyn, 3, 14, 12>>>);
  EXPECT_EQ((conv2d<2, 1>(x, w, b).shape()), Extents({2, 5, 5, 4}));
}

TEST(Convolution, LeavesItsResultChannelsLast) {
  const Cpu cpu;
  const Doubles w = normal(cpu, {5, 3, 2, 2});
  EXPECT_EQ(conv2d(normal(cpu, {2, 3, 4, 5}), w).strides(), Extents({60, 1, 20, 5}));
  EXPECT_EQ(conv2d(normal(cpu, {3, 4, 5}), w).strides(), Extents({1, 20, 5}));
}

TEST(Convolution, HasDerivativesOfEveryOrder) {
  const Cpu cpu;
  const auto cubed = [](const Doubles& y) { return y * y * y; };
  const auto grouped = [&](const Doubles& x, const Doubles& w, const Doubles& b) {
    return cubed(conv2d(x, w, b, {.stride = {2, 1}, .padding = {1, 0}, .dilation = {1, 2}, .groups = 2}));
  };
  EXPECT_GRADIENTS(2, grouped, normal(cpu, {2, 2, 3, 4}), normal(cpu, {4, 1, 2, 2}), normal(cpu, {4}));
  const auto transposed = [&](const Doubles& x, const Doubles& w, const Doubles& b) {
    return cubed(conv_transpose2d(x, w, b, {.stride = 2, .padding = {0, 1}, .output_padding = {1, 0}}));
  };
  EXPECT_GRADIENTS(2, transposed, normal(cpu, {1, 2, 2, 3}), normal(cpu, {2, 3, 2, 2}), normal(cpu, {3}));
  const auto unbatched = [&](const Doubles& x, const Doubles& w, const Doubles& b) {
    return cubed(conv1d(x, w, b, {.padding = "same"}));
  };
  EXPECT_GRADIENTS(3, unbatched, normal(cpu, {2, 4}), normal(cpu, {2, 2, 2}), normal(cpu, {2}));
  const auto volumes = [](const Doubles& x, const Doubles& w) { return conv_transpose3d(conv3d(x, w), w); };
  EXPECT_GRADIENTS(2, volumes, normal(cpu, {1, 2, 3, 2, 2}), normal(cpu, {1, 2, 2, 1, 2}));
}

TEST(Convolution, GivesABiasItsGradientWhenTheWeightWantsNone) {
  const Cpu cpu;
  const Doubles b = normal(cpu, {3});
  Tape tape;
  tape.watch(b);
  EXPECT_THAT(values(tape.backward(sum(conv1d(normal(cpu, {2, 2, 6}), normal(cpu, {3, 2, 2}), b)))[b]),
              near({10, 10, 10}));
}

TEST(Convolution, ReadsViewsAsTheirCopies) {
  const Cpu cpu;
  const Doubles x = scattered(normal(cpu, {2, 3, 6, 5}));
  const Doubles b = scattered(normal(cpu, {3}));
  const Doubles at_an_offset = slice(normal(cpu, {5, 3, 3, 3}), 0, 2, 5);
  const Doubles transposed = transpose(normal(cpu, {3, 3, 3, 3}), 0, 1);
  const Doubles broadcast = expand(normal(cpu, {3, 1, 3, 1}), {3, 3, 3, 3});
  const auto outcome = [](const Doubles& input, const Doubles& w, const Doubles& bias) {
    Tape tape;
    tape.watch(input, w, bias);
    const Doubles y = conv_transpose2d(conv2d(input, w, bias), w, bias);
    const Gradients gradients = tape.backward(sum(y * y));
    return std::vector{values(y), values(gradients[input]), values(gradients[w]), values(gradients[bias])};
  };
  for (const Doubles& w : {at_an_offset, transposed, broadcast}) {
    EXPECT_EQ(outcome(x, w, b), outcome(contiguous(x), clone(contiguous(w)), contiguous(b)));
  }
}

TEST(Convolution, TakesAnEmptyBatch) {
  const Cpu cpu;
  const Doubles w = normal(cpu, {2, 1, 1, 2});
  const Doubles b = normal(cpu, {2});
  Tape tape;
  tape.watch(w, b);
  const Doubles y = conv2d(normal(cpu, {0, 1, 3, 3}), w, b);
  EXPECT_EQ(y.shape(), Extents({0, 2, 3, 2}));
  const Gradients gradients = tape.backward(sum(y));
  EXPECT_THAT(values(gradients[w]), near({0, 0, 0, 0}));
  EXPECT_THAT(values(gradients[b]), near({0, 0}));
}

TEST(Convolution, SumsHalvesInFloat) {
  const Cpu cpu;
  const auto x = ones<float16>(cpu, {1, 64, 64});
  EXPECT_THAT(values(conv1d(x, x)), near({4096}));
}

TEST(Convolution, TakesHugeStridesAndDilationsThatFit) {
  const Cpu cpu;
  constexpr Index huge = Index{1} << 29;
  const auto strided = [](const Doubles& x, const Doubles& w) { return conv2d(x, w, {.stride = huge}); };
  EXPECT_GRADIENTS(1, strided, normal(cpu, {1, 2, 3, 3}), normal(cpu, {2, 2, 2, 2}));
  EXPECT_THAT(values(conv2d(counting(cpu, {1, 1, 2}), counting(cpu, {1, 1, 1, 1}), {.dilation = huge})), near({1, 2}));
}

TEST(Convolution, RefusesBadInput) {
  const Cpu cpu;
  const Doubles x = normal(cpu, {1, 4, 5, 5});
  const Doubles w = normal(cpu, {6, 4, 3, 3});
  const Doubles up = normal(cpu, {4, 2, 3, 3});
  constexpr Index most = std::numeric_limits<Index>::max();
  EXPECT_FAILS("conv2d: input [1, 4, 5, 5], weight [4, 2, 3, 3], bias none", conv2d(x, up));
  EXPECT_FAILS("channels differ", conv2d(x, up));
  EXPECT_FAILS("the input has the wrong rank", conv1d(x, w));
  EXPECT_FAILS("the weight has the wrong rank", conv3d(x, w));
  EXPECT_FAILS("the bias's extent", conv2d(x, w, normal(cpu, {4})));
  EXPECT_FAILS("the bias must have one axis", conv2d(x, w, normal(cpu, {6, 1})));
  EXPECT_FAILS("groups must divide", conv2d(x, normal(cpu, {6, 1, 3, 3}), {.groups = 4}));
  EXPECT_FAILS("groups -1", conv2d(x, w, {.groups = -1}));
  EXPECT_FAILS("at least 1", conv2d(x, w, {.stride = {1, 0}}));
  EXPECT_FAILS("at least 1", conv2d(x, w, {.dilation = 0}));
  EXPECT_FAILS("negative", conv2d(x, w, {.padding = -1}));
  EXPECT_FAILS("one for each spatial axis", conv2d(x, w, {.stride = {1, 1, 1}}));
  EXPECT_FAILS("larger than the padded input", conv2d(x, w, {.dilation = 3}));
  EXPECT_FAILS("the kernel is empty", conv2d(x, normal(cpu, {6, 4, 0, 3})));
  EXPECT_FAILS("input is empty", conv2d(normal(cpu, {1, 4, 0, 5}), w, {.padding = 2}));
  EXPECT_FAILS("padding is \"full\"", conv2d(x, w, {.padding = "full"}));
  EXPECT_FAILS("a stride of 1", conv2d(x, w, {.stride = 2, .padding = "same"}));
  EXPECT_FAILS("too large", conv2d(x, w, {.padding = most}));
  EXPECT_FAILS("overflow", conv2d(x, w, {.padding = most / 8}));
  EXPECT_FAILS("overflow", conv2d(x, w, {.dilation = most / 8}));
  EXPECT_FAILS("out of memory", conv2d(x, w, {.padding = "same", .dilation = most / 32}));
  EXPECT_FAILS("overflow", conv_transpose2d(x, up, {.stride = most / 8}));
  EXPECT_FAILS("output_padding [2]", conv_transpose2d(x, up, {.stride = 2, .output_padding = 2}));
  EXPECT_FAILS("leaves no result", conv_transpose2d(x, up, {.padding = 4}));
  EXPECT_FAILS("holds nothing", conv2d(x, w, Doubles()));
}

}}  // namespace weft::test
