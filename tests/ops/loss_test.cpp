#include "weft/nn/loss.hpp"

#include <cmath>
#include <random>

#include "support.hpp"

namespace weft::test { namespace {

using Labels = Tensor<AnyShape, std::int64_t>;

// The expected numbers are PyTorch's.
struct Loss : testing::Test {
  Cpu dev{{.seed = 1}};
  Doubles x = tensor<Shape<2, 3>, double>(dev, {0.5, -1, 2, 1.5, 0, -0.5});
  Doubles t = tensor<Shape<2, 3>, double>(dev, {0, 0.25, 1, 0.5, 1, 0});
  Doubles w = tensor<double>(dev, {0.5, 2, 3});
  Labels labels = tensor<std::int64_t>(dev, {2, 1});
};

TEST_F(Loss, WithoutOptionsIsAScalarOfTheInputsType) {
  const auto a = cast<bfloat16>(ones<Shape<300, 2>>(dev));
  const Tensor<Shape<>, bfloat16> loss = mse_loss(a, a * 3);
  EXPECT_EQ(static_cast<float>(loss.item()), 4);
  static_assert(std::is_same_v<decltype(mse_loss(x, t)), Tensor<Shape<>, double>>);
  static_assert(std::is_same_v<decltype(cross_entropy(x, labels)), Tensor<Shape<>, double>>);
  static_assert(std::is_same_v<decltype(cosine_similarity<0>(a, a)), Tensor<Shape<2>, bfloat16>>);
}

TEST_F(Loss, ReductionsAndLayers) {
  EXPECT_THAT(values(l1_loss(x, t, {.reduction = Reduction::none})), near({0.5, 1.25, 1, 1, 1, 0.5}));
  EXPECT_DOUBLE_EQ(nn::L1Loss({.reduction = Reduction::sum})(x, t).item(), 5.25);
  EXPECT_DOUBLE_EQ(build<double>(dev, nn::MSELoss{})(x, t).item(), 5.0625 / 6);
  EXPECT_DOUBLE_EQ(nn::HuberLoss({.delta = 2})(x, t).item(), 5.0625 / 12);
  EXPECT_DOUBLE_EQ(nn::SmoothL1Loss({.beta = 0})(x, t).item(), 5.25 / 6);
  EXPECT_DOUBLE_EQ(nn::NLLLoss()(x, labels, w).item(), -6.0 / 5);
  EXPECT_THAT(values(nn::CosineSimilarity()(x, w)), near({0.50956705, -0.13031167}));
}

TEST_F(Loss, WeightsAndTargetKinds) {
  EXPECT_NEAR(binary_cross_entropy_with_logits(x, t, {}, w).item(), 0.8346449050823107, 1e-12);
  EXPECT_NEAR(nn::BCEWithLogitsLoss()(x, t, w, w).item(), 1.342982410715999, 1e-12);
  EXPECT_NEAR(binary_cross_entropy_with_logits(x, t, w, {.reduction = Reduction::mean}).item(), 0.8797629754845, 1e-12);
  EXPECT_NEAR(nn::BCELoss()(sigmoid(x), t, w).item(), 0.8797629754845, 1e-12);
  EXPECT_NEAR(nn::KLDivLoss({.reduction = Reduction::batchmean, .log_target = true})(x, t).item(), -0.02184474992,
              1e-9);
  EXPECT_NEAR(cross_entropy(x, t, w, {.label_smoothing = 0.2}).item(), 3.038961574622074, 1e-12);
  EXPECT_NEAR(nn::CrossEntropyLoss({.label_smoothing = 0.2})(x, labels, w).item(), 0.9440254976270913, 1e-12);
  EXPECT_NEAR(cross_entropy(select(x, 0, 0), ones<Shape<>, int>(dev)).item(), 3.241311296657157, 1e-12);
}

TEST_F(Loss, ElementwiseDerivatives) {
  const Doubles a = scattered(normal(dev, {2, 3}));
  const Doubles b = normal(dev, {2, 3});
  EXPECT_GRADIENTS(2, [&] { return mse_loss(a, b) * l1_loss(a, b); }, a, b);
  EXPECT_GRADIENTS(2, [&] { return huber_loss(a, b, {.delta = 0.8}) * smooth_l1_loss(a, b, {.beta = 1.5}); }, a, b);
  EXPECT_GRADIENTS(2, [&] { return binary_cross_entropy(sigmoid(a), sigmoid(b), w); }, a, b, w);
  EXPECT_GRADIENTS(3, [&] { return binary_cross_entropy_with_logits(x, b, {}, w); }, x, b, w);
  EXPECT_GRADIENTS(2, [&] { return kl_div(a, exp(b)) + kl_div(a, b, {.log_target = true}); }, a, b);
  EXPECT_GRADIENTS(2, [&] { return cosine_similarity(a, w); }, a, w);
  EXPECT_GRADIENTS(2, [&] { return cross_entropy(a, b, w, {.label_smoothing = 0.1}); }, a, b, w);
}

TEST_F(Loss, ClassDerivatives) {
  const Doubles image = normal(dev, {2, 3, 2});
  const Labels pixels = scattered(tensor<Shape<2, 2>, std::int64_t>(dev, {0, -100, 2, 1}));
  const Doubles row = normal(dev, {3});
  for (const Reduction reduction : {Reduction::mean, Reduction::sum, Reduction::none}) {
    const CrossEntropyOptions options{.reduction = reduction, .label_smoothing = 0.1};
    EXPECT_GRADIENTS(3, [&] { return square(cross_entropy(image, pixels, w, options)); }, image);
    EXPECT_GRADIENTS(2, [&] { return cross_entropy(row, select(labels, 0, 0), options); }, row);
    EXPECT_GRADIENTS(2, [&] { return square(nll_loss(image, pixels, w, {.reduction = reduction})); }, image);
  }
}

// The loss, and then its gradient.
std::vector<double> with_gradient(const Floats& logits, auto loss) {
  Tape tape;
  tape.watch(logits);
  const auto y = loss();
  std::vector<double> all = values(tape.backward(y)[logits]);
  all.insert(all.begin(), y.item());
  return all;
}

TEST_F(Loss, FusedKernelMatchesOpsAndNoSplitChangesABit) {
  const Cpu threaded({.seed = 2, .threads = 3});
  std::mt19937 random(3);
  for (int trial = 0; trial < 20; ++trial) {
    const Index rows = 8 + static_cast<Index>(random() % 40);
    const Index classes = 1 + static_cast<Index>(random() % 70);
    const Floats drawn = normal<float>(threaded, {rows, classes}) * 3;
    const Floats logits = trial % 2 == 0 ? drawn : scattered(drawn);
    const Labels targets = zeros<std::int64_t>(threaded, {rows});
    const Floats hot = zeros_like(drawn);
    for (Index row = 0; std::int64_t& target : targets.mutable_elements()) {
      target = static_cast<Index>(random() % static_cast<unsigned>(classes));
      assign(select(select(hot, 0, row++), 0, target), 1);
    }
    const CrossEntropyOptions options{.label_smoothing = trial % 3 * 0.1};
    const auto fused = [&] { return cross_entropy(logits, targets, options); };
    const std::vector<double> serial = with_gradient(logits, fused);
    EXPECT_THAT(serial, near(with_gradient(logits, [&] { return cross_entropy(logits, hot, options); })));
    for (const Index cap : {1, 2, 3, 7}) {
      const ForcedGates forced(detail::Forced::parallel);
      detail::tuning.caps[static_cast<int>(detail::Cap::softmax_rows)] = cap;
      EXPECT_EQ(with_gradient(logits, fused), serial);
      EXPECT_GT(detail::tuning.forced_tasks, 2);
    }
  }
}

TEST_F(Loss, GradientHasNoSubnormals) {
  const Floats logits = zeros(dev, {1000, 40});
  for (Index i = 1; i < 40; ++i) assign(select(logits, 1, i), -70 - i);
  const Labels first = zeros<std::int64_t>(dev, {1000});
  const auto all = with_gradient(logits, [&] { return cross_entropy(logits, first); });
  for (const double slope : all) ASSERT_NE(std::fpclassify(static_cast<float>(slope)), FP_SUBNORMAL);
  EXPECT_GT(all[2], 0);
}

TEST_F(Loss, IgnoredMaskedAndEmptyRows) {
  const Floats logits = tensor<Shape<2, 2>>(dev, {0, -INFINITY, 1, 1});
  const Labels some = tensor<std::int64_t>(dev, {0, 1});
  EXPECT_THAT(with_gradient(logits, [&] { return cross_entropy(logits, some, {.ignore_index = 1}); }),
              near({0, 0, 0, 0, 0}));
  EXPECT_THAT(with_gradient(logits, [&] { return cross_entropy(logits, full_like(some, -100)); }),
              near({NAN, 0, 0, 0, 0}));
  const Floats none = zeros(dev, {0, 3});
  EXPECT_THAT(with_gradient(none, [&] { return cross_entropy(none, zeros<std::int64_t>(dev, {0})); }), near({NAN}));
  EXPECT_EQ(mse_loss(none, none, {.reduction = Reduction::sum}).item(), 0);
}

TEST_F(Loss, BadInputIsAnError) {
  EXPECT_FAILS("mse_loss: the input [2, 3] and the target [3]", mse_loss(x, w));
  EXPECT_FAILS("l1_loss: the reduction must be", l1_loss(x, t, {.reduction = Reduction::batchmean}));
  EXPECT_FAILS("delta is 0", huber_loss(x, t, {.delta = 0}));
  EXPECT_FAILS("beta is -1", smooth_l1_loss(x, t, {.beta = -1}));
  EXPECT_FAILS("the input must be from 0 to 1", binary_cross_entropy(x, t));
  EXPECT_FAILS("the target must be from 0 to 1", binary_cross_entropy(t, x));
  EXPECT_FAILS("the weight [2, 3] for [3]", binary_cross_entropy_with_logits(w, w, x));
  EXPECT_FAILS("cross_entropy: index 3 is out of range for an extent of 3", cross_entropy(x, labels + 1));
  EXPECT_FAILS("nll_loss: index -1 is out of range", nll_loss(x, labels - 2));
  EXPECT_FAILS("the class indices [2]", cross_entropy(w, labels));
  EXPECT_FAILS("one for each class", cross_entropy(x, labels, t));
  EXPECT_FAILS("holds nothing", cross_entropy(x, labels, Doubles()));
  EXPECT_FAILS("label_smoothing is 2", cross_entropy(x, labels, {.label_smoothing = 2}));
  EXPECT_FAILS("ignore_index needs class indices", cross_entropy(x, t, {.ignore_index = 0}));
  EXPECT_FAILS("cosine_similarity: [3] and [3] along 1", cosine_similarity(w, w));
  Tape tape;
  tape.watch(w);
  EXPECT_FAILS("the class weights have no gradient", tape.backward(cross_entropy(x, labels, w)));
}

}}  // namespace weft::test
