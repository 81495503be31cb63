#include "weft/optim/schedules.hpp"

#include <cmath>
#include <memory>

#include "support.hpp"
#include "weft/optim/plateau.hpp"
#include "weft/optim/rules.hpp"
#include "weft/optim/sequential.hpp"

namespace weft::test { namespace {

using namespace optim;

struct Descent {
  struct Options {
    double lr = 1;
  };
  static void update(auto& u, const Options& /*options*/) { u.parameter -= u.lr * u.gradient; }
};

// The expected rates are PyTorch's.
struct Schedules : testing::Test {
  Cpu dev;
  Floats parameter = zeros(dev, {1});
  SGD<> optimizer{parameter, {.lr = 1}};

  std::vector<double> rates(auto&& schedule, int count) {
    std::vector<double> all;
    for (int i = 0; i < count; ++i) {
      all.push_back(optimizer.lr());
      schedule.step();
    }
    return all;
  }
};

TEST_F(Schedules, Step) {
  EXPECT_THAT(rates(StepLR(optimizer, {.step_size = 2, .gamma = 0.5}), 5), near({1, 1, 0.5, 0.5, 0.25}));
}

TEST_F(Schedules, MultiStepCountsARepeatedMilestoneTwice) {
  EXPECT_THAT(rates(MultiStepLR(optimizer, {.milestones = {3, 1, 3}, .gamma = 0.5}), 5),
              near({1, 0.5, 0.5, 0.125, 0.125}));
}

TEST_F(Schedules, CosineRisesAgainAfterItsFloor) {
  EXPECT_THAT(rates(CosineAnnealingLR(optimizer, {.T_max = 3, .eta_min = 0.2}), 12),
              near({1, 0.8, 0.4, 0.2, 0.4, 0.8, 1, 0.8, 0.4, 0.2, 0.4, 0.8}));
}

TEST_F(Schedules, OneCycleEndsAfterItsSteps) {
  OneCycleLR schedule(optimizer, {.max_lr = 2, .total_steps = 8, .pct_start = 0.4});
  EXPECT_THAT(rates(schedule, 8),
              near({0.08, 0.9033778, 1.961113, 1.866026, 1.382686, 0.741186, 0.2066538, 8e-6}, 1e-6));
  EXPECT_FAILS("OneCycleLR: step 9 is past the last, 8", schedule.step());
}

TEST_F(Schedules, OneCycleInThreeStraightPhases) {
  const OneCycleLROptions options{
      .max_lr = 2, .total_steps = 8, .pct_start = 0.4, .anneal_strategy = AnnealStrategy::linear, .three_phase = true};
  EXPECT_THAT(rates(OneCycleLR(optimizer, options), 8),
              near({0.08, 0.9527273, 1.825455, 1.301818, 0.4290909, 0.06154031, 0.03077415, 8e-6}, 1e-6));
}

TEST_F(Schedules, OneCycleTurnsMomentumAndBetas) {
  Adam adam(zeros(dev, {1}));
  OneCycleLR first(optimizer, {.total_steps = 8, .pct_start = 0.4});
  OneCycleLR second(adam, {.total_steps = 8, .pct_start = 0.4});
  for (const double momentum : {0.95, 0.9071157, 0.8520254, 0.8566987, 0.8808658, 0.912941, 0.9396677, 0.95}) {
    EXPECT_NEAR(optimizer.options().momentum, momentum, 1e-6);
    EXPECT_NEAR(adam.options().betas[0], momentum, 1e-6);
    EXPECT_NEAR(adam.lr(), optimizer.lr() * 1e-3, 1e-12);
    first.step();
    second.step();
  }
}

TEST_F(Schedules, SequenceNestsAndResumes) {
  const auto make = [&] {
    return SequentialLR(LinearLR(optimizer, {.start_factor = 0.25, .total_iters = 3}),
                        SequentialLR(CosineAnnealingLR(optimizer, {.T_max = 3}),
                                     ExponentialLR(optimizer, {.gamma = 0.5}), {.milestone = 3}),
                        {.milestone = 3});
  };
  auto schedule = make();
  EXPECT_THAT(rates(schedule, 4), near({0.25, 0.5, 0.75, 1}));
  const SGDOptions saved = optimizer.options();
  auto resumed = make();
  optimizer.set_options(saved);
  resumed.set_state(schedule.state());
  EXPECT_THAT(rates(resumed, 5), near({0.75, 0.25, 1, 0.5, 0.25}));
}

TEST_F(Schedules, TwoOnOneOptimizerMultiplyInEveryGroup) {
  optimizer.add_group(zeros(dev, {2}), {.lr = 8});
  ExponentialLR decay(optimizer, {.gamma = 0.5});
  StepLR drop(optimizer, {.gamma = 0.25});
  decay.step();
  drop.step();
  EXPECT_EQ(optimizer.lr(0), 0.125);
  EXPECT_EQ(optimizer.lr(1), 1);
}

TEST_F(Schedules, LambdaMaySeeTheGroup) {
  optimizer.add_group(zeros(dev, {2}), {.lr = 8});
  EXPECT_THAT(rates(LambdaLR(optimizer, [](std::int64_t step) { return 1.0 / (2.0 + step); }), 2),
              near({0.5, 1.0 / 3}));
  const LambdaLR by_group(optimizer, [](std::int64_t, Index group) { return group == 0 ? 3 : 0.5; });
  EXPECT_EQ(optimizer.lr(0), 3);
  EXPECT_EQ(optimizer.lr(1), 4);
}

TEST_F(Schedules, PlateauWaitsCoolsDownAndStopsAtItsFloor) {
  const ReduceLROnPlateauOptions options{.factor = 0.5, .patience = 1, .cooldown = 1, .min_lr = 0.2};
  PlateauState state = ReduceLROnPlateau(optimizer, options).state();
  std::vector<double> seen;
  for (const double metric : std::vector<double>{3, 2, 2, 2, 2, 2, NAN, 1, 1, 1, 1, 1}) {
    ReduceLROnPlateau schedule(optimizer, options);
    schedule.set_state(state);
    seen.push_back(optimizer.lr());
    schedule.step(metric);
    state = schedule.state();
  }
  EXPECT_THAT(seen, near({1, 1, 1, 1, 0.5, 0.5, 0.5, 0.25, 0.25, 0.25, 0.2, 0.2}));
}

TEST_F(Schedules, PlateauCanWatchARisingMetric) {
  ReduceLROnPlateau schedule(
      optimizer, {.mode = PlateauMode::max, .patience = 0, .threshold = 1, .threshold_mode = ThresholdMode::abs});
  schedule.step(1);
  schedule.step(2.5);
  EXPECT_EQ(optimizer.lr(), 1);
  schedule.step(3);
  EXPECT_EQ(optimizer.lr(), 0.1);
}

TEST_F(Schedules, DriveAUsersRuleAfterTheirOwnerHasMoved) {
  struct Trainer {
    explicit Trainer(const Floats& x) : descent(x), schedule(descent, {.gamma = 0.5}) {}
    Optimizer<Descent> descent;
    ExponentialLR schedule;
  };
  auto first = std::make_unique<Trainer>(parameter);
  Trainer moved = std::move(*first);
  EXPECT_FAILS("moved from", first->schedule.step());
  first.reset();
  Gradients gradients;
  gradients.set(parameter, ones(dev, {1}));
  for (int i = 0; i < 3; ++i) {
    moved.descent.step(gradients);
    moved.schedule.step();
  }
  EXPECT_EQ(parameter.item(), -1.75);
}

TEST_F(Schedules, MayOutliveTheOptimizerAndLeakNothing) {
  const auto before = dev.memory().used_bytes;
  {
    auto adam = std::make_unique<Adam<>>(zeros(dev, {4}));
    StepLR schedule(*adam);
    adam.reset();
    schedule.step();
    EXPECT_EQ(schedule.state().last_epoch, 1);
  }
  EXPECT_EQ(dev.memory().used_bytes, before);
}

TEST_F(Schedules, BadOptionsAreErrorsThatLeaveTheRate) {
  Adagrad other(zeros(dev, {1}));
  EXPECT_FAILS("StepLR: step_size is 0", StepLR(optimizer, {.step_size = 0}));
  EXPECT_FAILS("gamma is -1", ExponentialLR(optimizer, {.gamma = -1}));
  EXPECT_FAILS("start_factor is 0", LinearLR(optimizer, {.start_factor = 0}));
  EXPECT_FAILS("T_max is 0", CosineAnnealingLR(optimizer, {}));
  EXPECT_FAILS("total_steps is 0", OneCycleLR(optimizer, {.max_lr = 1}));
  EXPECT_FAILS("cycle_momentum needs", OneCycleLR(other, {.total_steps = 5}));
  EXPECT_FAILS("factor is 1", ReduceLROnPlateau(optimizer, {.factor = 1}));
  EXPECT_FAILS("lr is -1", LambdaLR(optimizer, [](std::int64_t) { return -1; }));
  EXPECT_FAILS("the same optimizer", SequentialLR(StepLR(optimizer), StepLR(other), {}));
  EXPECT_EQ(optimizer.lr(), 1);
}

}}  // namespace weft::test
