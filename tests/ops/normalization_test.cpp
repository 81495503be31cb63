#include "support.hpp"
#include "weft/ops/batch_norm.hpp"
#include "weft/ops/layer_norm.hpp"

namespace weft::test { namespace {

using In = const Doubles&;

TEST(Norms, Values) {
  const Cpu device;
  const Doubles x = tensor<double>(device, {1, 3, 5, 9}, {2, 2});
  const Doubles weight = tensor<double>(device, {2, 3});
  EXPECT_THAT(values(layer_norm(x, 2, weight, weight, {.eps = 0})), near({0, 6, 0, 6}));
  EXPECT_THAT(values(rms_norm(x, {2, 2}, {}, {.eps = 71})), near({0.1, 0.3, 0.5, 0.9}));
  EXPECT_THAT(values(group_norm(x, 1, {}, weight, {.eps = 0})), near({1, 4, 1, 4}));
  EXPECT_THAT(values(instance_norm(unsqueeze(x, 0))), near({-1, 1, -1, 1}));
  EXPECT_THAT(values(batch_norm(x, {}, {}, weight, {}, {.training = true})), near({-2, -3, 2, 3}));
  EXPECT_THAT(values(batch_norm(x, weight, weight * weight)), near({-0.5, 0, 1.5, 2}));
}

TEST(Norms, RunningStatisticsMayBeStridedAndStayFloatBesideHalves) {
  const Cpu device;
  const Floats mean = scattered(zeros(device, {2}));
  const Floats variance = scattered(ones(device, {2}));
  const auto x = cast<bfloat16>(tensor<float>(device, {1, 3, 5, 9}, {2, 2}));
  EXPECT_THAT(values(batch_norm(x, mean, variance, {}, {}, {.training = true, .momentum = 0.5})), near({-1, -1, 1, 1}));
  EXPECT_THAT(values(mean), near({1.5, 3}));
  EXPECT_THAT(values(variance), near({4.5, 9.5}));
}

TEST(Norms, GradientsOfTheFirstAndSecondOrder) {
  const Cpu device;
  const Doubles x = scattered(normal(device, {2, 4, 3}));
  const Doubles gain = scattered(normal(device, 4));
  const Doubles shift = normal(device, 4);
  const Doubles mean = normal(device, 4);
  const Doubles variance = mean * mean + 0.5;
  EXPECT_GRADIENTS(
      2, [](In a, In w, In b) { return layer_norm(a, {4, 3}, w, b); }, x, normal(device, {4, 3}),
      normal(device, {4, 3}));
  EXPECT_GRADIENTS(2, [](In a, In w) { return rms_norm(a, 3, w); }, x, normal(device, 3));
  EXPECT_GRADIENTS(2, [](In a, In w, In b) { return group_norm(a, 2, w, b); }, x, gain, shift);
  EXPECT_GRADIENTS(2, [](In a, In w, In b) { return instance_norm(a, {}, {}, w, b); }, x, gain, shift);
  EXPECT_GRADIENTS(2, [](In a, In w, In b) { return batch_norm(a, {}, {}, w, b, {.training = true}); }, x, gain, shift);
  EXPECT_GRADIENTS(2, [&](In a, In w, In b) { return batch_norm(a, mean, variance, w, b); }, x, gain, shift);
}

TEST(Norms, GradientsOfSomeInputsOnly) {
  const Cpu device;
  const Doubles x = normal(device, {2, 4, 3});
  const Doubles gain = normal(device, 4);
  const Doubles variance = gain * gain + 0.5;
  EXPECT_GRADIENTS(2, [](In a) { return layer_norm(a, 3); }, x);
  EXPECT_GRADIENTS(2, [&](In a) { return batch_norm(a, gain, variance, gain) * a; }, x);
  EXPECT_GRADIENTS(2, [&](In w) { return group_norm(x, 2, w) * sum(w); }, gain);
  EXPECT_GRADIENTS(2, [&](In b) { return layer_norm(x, 3, {}, b) * b; }, normal(device, 3));
  EXPECT_GRADIENTS(1, [&](In b) { return batch_norm(x, gain, variance, {}, b); }, normal(device, 4));
}

// The backward kernel writes over the gradient that it is given only where nothing else holds that.
TEST(Norms, ASharedGradientIsLeftAlone) {
  const auto residual = [](In a) { return (a + layer_norm(a, 3) + rms_norm(a, 3)) * a; };
  EXPECT_GRADIENTS(1, residual, normal(Cpu(), {2, 3}));
}

TEST(Norms, AnEmptyBatchHasZeroGradients) {
  const Cpu device;
  const Doubles x = normal(device, {0, 2, 2});
  const Doubles gain = normal(device, 2);
  Tape tape;
  tape.watch(x, gain);
  const Doubles y = batch_norm(group_norm(layer_norm(x, 2, gain), 2, gain), {}, {}, gain, gain, {.training = true});
  EXPECT_THAT(values(tape.backward(sum(y))[gain]), near({0, 0}));
}

TEST(Norms, BadInput) {
  const Cpu device;
  const Doubles x = normal(device, {2, 4, 3});
  const Doubles three = normal(device, 3);
  const Doubles four = normal(device, 4);
  EXPECT_FAILS("layer_norm: input [2, 4, 3]", layer_norm(x, 4));
  EXPECT_FAILS("weight [4]", layer_norm(x, 3, four));
  EXPECT_FAILS("normalized shape []", rms_norm(x, {}));
  EXPECT_FAILS("eps is -1", layer_norm(x, 3, {}, {}, {.eps = -1}));
  EXPECT_FAILS("into 3 groups", group_norm(x, 3));
  EXPECT_FAILS("into 0 groups", group_norm(x, 0));
  EXPECT_FAILS("must be [C]", group_norm(x, 2, three));
  EXPECT_FAILS("running_var [3]", batch_norm(x, four, three));
  EXPECT_FAILS("[N, C, ...]", batch_norm(four, four, four));
  EXPECT_FAILS("both running statistics", batch_norm(x, {}, {}));
  EXPECT_FAILS("both running statistics", batch_norm(x, four, {}, {}, {}, {.training = true}));
  EXPECT_FAILS("momentum is 2", batch_norm(x, four, four, {}, {}, {.momentum = 2}));
  EXPECT_FAILS("more than one value", batch_norm(normal(device, {1, 4}), {}, {}, {}, {}, {.training = true}));
  EXPECT_FAILS("more than one value", instance_norm(normal(device, {2, 4, 1})));
  Tape tape;
  tape.watch(four);
  EXPECT_FAILS("have no gradient", batch_norm(x, four, four));
}

}}  // namespace weft::test
