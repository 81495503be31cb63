#include <cmath>

#include "support.hpp"
#include "weft/nn/linear.hpp"
#include "weft/optim/clipping.hpp"
#include "weft/optim/rules.hpp"

namespace weft::test { namespace {

using namespace optim;

struct Tied {
  nn::Linear<1, 1> first{{.bias = false}};
  nn::Linear<1, 1> second{{.bias = false}};
  WEFT_MODULE(Tied, first, second);

  static void initialize(auto& self) { nn::tie(self.second.weight, self.first.weight); }
  static auto forward(auto& self, const auto& x) { return self.second(self.first(x)); }
};

// Moves by the mean of the gradients so far, and fails on a parameter of two elements if it is asked to.
struct Averaging {
  struct Options {
    double lr = 1;
    bool fails = false;
  };
  static constexpr const char* state[] = {"total"};

  static void update(auto& u, const Options& options) {
    u.state[0] += u.gradient;
    u.parameter -= u.lr * u.state[0] / u.step;
    if (options.fails && u.parameter.numel() == 2) u.parameter = sum(u.parameter);
  }
};

struct Optimizers : testing::Test {
  Cpu dev{{.seed = 1}};
  Floats a = ones(dev, {1});
  Floats b = ones(dev, {2});
  std::vector<Floats> both{a, b};

  static Gradients constant(const std::vector<Floats>& parameters, float value) {
    Gradients gradients;
    for (const Floats& each : parameters) gradients.set(each, full_like(each, value));
    return gradients;
  }
};

TEST_F(Optimizers, GroupsOfBareTensorsHaveTheirOwnOptions) {
  SGD optimizer(a, {.lr = 0.5});
  optimizer.add_group(b, {.lr = 0.25, .weight_decay = 1});
  Tape tape;
  optimizer.step(tape.backward(sum(a * b)));
  EXPECT_THAT(values(a), near({0}));
  EXPECT_THAT(values(b), near({0.5, 0.5}));
  optimizer.set_lr(2);
  optimizer.set_lr(3, 1);
  EXPECT_EQ(optimizer.lr(0), 2);
  EXPECT_EQ(optimizer.lr(1), 3);
}

TEST_F(Optimizers, StridesChangeNoBit) {
  const Floats plain = normal<float>(dev, {5, 7});
  const std::vector<Floats> all{plain, scattered(plain), transpose(contiguous(transpose(plain, 0, 1)), 0, 1)};
  AdamW optimizer(all, {.lr = 0.1, .amsgrad = true});
  const auto before = values(plain);
  for (int step = 0; step < 3; ++step) {
    const Floats gradient = normal<float>(dev, {5, 7});
    Gradients gradients;
    for (const Floats& each : all) gradients.set(each, step == 1 ? scattered(gradient) : gradient);
    optimizer.step(gradients);
  }
  EXPECT_NE(values(plain), before);
  for (const Floats& each : all) EXPECT_EQ(values(each), values(plain));
}

TEST_F(Optimizers, HalfParametersHaveFloatState) {
  const Tensor<AnyShape, float16> half = cast<float16>(b);
  Adam optimizer(half, {.lr = 0.25});
  Gradients gradients;
  gradients.set(half, full_like(half, 1e-4));  // its square is 0 in float16
  optimizer.step(gradients);
  optimizer.step(gradients);
  EXPECT_THAT(values(half), near({0.5, 0.5}, 1e-3));
}

TEST_F(Optimizers, AccumulatedGradientsEqualOneBatch) {
  const auto model = build(dev, nn::Linear<3, 2>{});
  const Floats x = normal<float>(dev, {4, 3});
  const auto pass = [&](const Floats& rows) {
    Tape tape;
    return tape.backward(mean(square(model(rows))));
  };
  const auto expected = values(model.weight - pass(x)[model.weight]);
  Gradients total;
  total += pass(slice(x, 0, 0, 2));
  total += pass(slice(x, 0, 2, 4));
  total /= 2;
  SGD(model, {.lr = 1}).step(total);
  EXPECT_THAT(values(model.weight), near(expected));
}

TEST_F(Optimizers, AMissingGradientChangesNothingUnlessAllowed) {
  Adam optimizer(both, {.lr = 0.5});
  EXPECT_FAILS("Adam: the parameter \"1\" [2] has no gradient", optimizer.step(constant({a}, -7)));
  EXPECT_EQ(a.item(), 1);
  optimizer.allow_missing_gradients();
  optimizer.step(constant({a}, 3));
  EXPECT_THAT(values(a), near({0.5}));
  EXPECT_THAT(values(b), near({1, 1}));
  optimizer.step(constant(both, 3));
  EXPECT_THAT(values(b), near({0.5, 0.5}));  // its own first step
}

TEST_F(Optimizers, AUsersRuleThatFailsHalfwayChangesNothing) {
  Optimizer<Averaging> optimizer(both, {.fails = true});
  EXPECT_FAILS("[] is not [2]", optimizer.step(constant(both, 100)));
  EXPECT_EQ(a.item(), 1);
  optimizer.set_options({});
  optimizer.step(constant(both, 1));
  optimizer.step(constant(both, 3));
  EXPECT_EQ(a.item(), -2);
  EXPECT_THAT(values(b), near({-2, -2}));
}

TEST_F(Optimizers, AFrozenParameterDoesNotDecay) {
  nn::freeze(a);
  AdamW optimizer(both, {.lr = 0.5, .weight_decay = 1});
  optimizer.step(constant(both, 0));
  EXPECT_EQ(a.item(), 1);
  EXPECT_THAT(values(b), near({0.5, 0.5}));
  nn::unfreeze(a);
  optimizer.step(constant(both, 0));
  EXPECT_EQ(a.item(), 0.5);
}

TEST_F(Optimizers, ATiedWeightIsClippedAndUpdatedOnce) {
  const auto model = build(dev, Tied{});
  assign(model.first.weight, 3);
  SGD optimizer(model, {.lr = 1});
  Tape tape;
  Gradients gradients = tape.backward(sum(model(a)));
  EXPECT_EQ(clip_grad_norm(model, gradients, 2).item(), 6);
  optimizer.step(gradients);
  EXPECT_THAT(values(model.second.weight), near({1}));
}

TEST_F(Optimizers, ManyParametersInManyTasks) {
  const Cpu threaded({.threads = 3});
  std::vector<Floats> many;
  for (Index size = 0; size < 70; ++size) many.emplace_back(zeros(threaded, {size}));
  SGD optimizer(many, {.lr = 1, .momentum = 0.5});
  Gradients gradients;
  for (const Floats& each : many) gradients.set(each, full_like(each, each.numel()));
  optimizer.step(gradients);
  const ForcedGates forced(detail::Forced::parallel);
  detail::tuning.caps[static_cast<int>(detail::Cap::optimizer_elements)] = 7;
  optimizer.step(gradients);
  for (const Floats& each : many) EXPECT_THAT(values(each), testing::Each(-2.5 * static_cast<double>(each.numel())));
}

TEST_F(Optimizers, BadOptionsAreErrors) {
  EXPECT_FAILS("SGD: lr is -1", SGD(a, {.lr = -1}));
  EXPECT_FAILS("nesterov needs", SGD(a, {.nesterov = true}));
  EXPECT_FAILS("betas[1] is 1", Adam(a, {.betas = {0.9, 1}}));
  EXPECT_FAILS("RMSprop: eps is", RMSprop(a, {.eps = NAN}));
  EXPECT_FAILS("lr_decay is -1", Adagrad(a, {.lr_decay = -1}));
  EXPECT_FAILS("there are no parameters", SGD(std::vector<Floats>(), {}));
  EXPECT_FALSE(nn::is_trainable(a));
  SGD optimizer(a, {.lr = 1});
  EXPECT_FAILS("already in group 0", optimizer.add_group(both));
  EXPECT_FAILS("no group 1", optimizer.set_lr(1, 1));
  EXPECT_FAILS("lr is", optimizer.set_lr(INFINITY));
  EXPECT_EQ(optimizer.lr(), 1);
  EXPECT_EQ(optimizer.group_count(), 1);
}

TEST_F(Optimizers, ClippingByNorm) {
  Gradients gradients = constant({a}, -1);
  gradients.set(b, tensor(dev, {2, -2}));
  EXPECT_EQ(clip_grad_norm(both, gradients, 9).item(), 3);
  EXPECT_EQ(clip_grad_norm(both, gradients, 9, {.norm_type = 1}).item(), 5);
  EXPECT_EQ(clip_grad_norm(both, gradients, 9, {.norm_type = INFINITY}).item(), 2);
  const Floats held = gradients[a];
  clip_grad_norm(both, gradients, 1.5);
  EXPECT_THAT(values(gradients[a]), near({-0.5}));
  EXPECT_THAT(values(gradients[b]), near({1, -1}));
  EXPECT_EQ(held.item(), -1);
  Gradients none;
  EXPECT_EQ(clip_grad_norm(both, none, 1).item(), 0);
  EXPECT_FAILS("max_norm is -1", clip_grad_norm(both, gradients, -1));
  EXPECT_FAILS("norm_type is 0", clip_grad_norm(both, gradients, 1, {.norm_type = 0}));
}

TEST_F(Optimizers, ClippingTakesTheNormOfHalvesInFloat) {
  const Tensor<AnyShape, float16> half = cast<float16>(a);
  Gradients gradients;
  gradients.set(half, full_like(half, 1024));
  EXPECT_EQ(clip_grad_norm(half, gradients, 2).item(), 1024);
  EXPECT_THAT(values(gradients[half]), near({2}));
}

TEST_F(Optimizers, ClippingByValueLeavesOtherParameters) {
  Gradients gradients = constant({a}, 5);
  gradients.set(b, tensor(dev, {0.5, -3}));
  clip_grad_value(b, gradients, 1);
  EXPECT_THAT(values(gradients[b]), near({0.5, -1}));
  EXPECT_EQ(gradients[a].item(), 5);
  EXPECT_FAILS("clip_value is -1", clip_grad_value(b, gradients, -1));
}

}}  // namespace weft::test
