#include <memory>
#include <thread>

#include "support.hpp"
#include "weft/nn/parameters.hpp"
#include "weft/ops/math.hpp"
#include "weft/tensor/wrap.hpp"

namespace {

using namespace weft;
using namespace weft::test;
using testing::ElementsAre;

class TapeTest : public testing::Test {
 protected:
  Cpu dev;
  Floats x = tensor(dev, {1, 2, 3});
  Floats w = tensor(dev, {4, 5, 6});
};

TEST_F(TapeTest, GivesGradientsOnlyForWhatItFollows) {
  Tape tape;
  tape.watch(x);
  const Tensor<Shape<3>> same = x;
  const Gradients gradients = tape.backward(sum(same * w));
  EXPECT_THAT(values(gradients[x]), ElementsAre(4, 5, 6));
  EXPECT_EQ(gradients.size(), 1);
  EXPECT_FAILS("[3] has no gradient", gradients[w]);
  EXPECT_FAILS("backward has ended this tape", tape.backward(sum(x)));
}

TEST_F(TapeTest, RefusesAResultThatItDidNotRecordOrThatIsNotOneElement) {
  const auto early = sum(x * x);
  Tape tape;
  tape.watch(x);
  EXPECT_FAILS("the tape did not record this result", tape.gradients(early));
  EXPECT_FAILS("the result [3] must have one element", tape.gradients(x * 2));
  EXPECT_FAILS("[2] is not [3]", tape.gradients(x * 2, ones(dev, {2})));
  EXPECT_THAT(values(tape.backward(x * x, w)[x]), ElementsAre(8, 20, 36));
  EXPECT_THAT(values(w), ElementsAre(4, 5, 6));
}

TEST_F(TapeTest, WrtNamesLeavesAndIntermediates) {
  Tape tape;
  tape.watch(x, w);
  const auto between = x * 2;
  const auto y = sum(between * w);
  const Gradients some = tape.gradients(y, wrt(between, x));
  EXPECT_THAT(values(some[between]), ElementsAre(4, 5, 6));
  EXPECT_THAT(values(some[x]), ElementsAre(8, 10, 12));
  EXPECT_FALSE(some.contains(w));
  EXPECT_THAT(values(tape.backward(y)[w]), ElementsAre(2, 4, 6));
}

TEST_F(TapeTest, GradientsShareNoElementsAndAccumulate) {
  Gradients total;
  for (int batch = 0; batch < 2; ++batch) {
    Tape tape;
    tape.watch(x, w);
    const Gradients gradients = tape.backward(sum(x + w));
    gradients[x] *= 3;
    total += gradients;
    EXPECT_THAT(values(gradients[w]), ElementsAre(1, 1, 1));
  }
  total /= 2;
  EXPECT_THAT(values(total[x]), ElementsAre(3, 3, 3));
  EXPECT_THAT(values(total[w]), ElementsAre(1, 1, 1));
}

TEST_F(TapeTest, NoGradAndDetachMakeConstants) {
  Tape outer;
  outer.watch(x);
  Floats constant;
  {
    const NoGrad pause;
    Tape inner;
    inner.watch(x);
    constant = inner.backward(sum(x * x))[x];
  }
  EXPECT_THAT(values(outer.backward(sum(x * constant + detach(x) * x))[x]), ElementsAre(3, 6, 9));
}

TEST_F(TapeTest, WhatAnEarlierPassWentThroughIsAConstant) {
  nn::unfreeze(w);
  const Floats rollout = w * w;
  Floats state;
  Floats next;
  {
    Tape first;
    const Floats hidden = w * w;
    state = reshape(hidden, {3});  // no pass touches this op, or the next
    next = hidden * w;
    first.backward(sum(hidden));
  }
  Tape second;
  EXPECT_THAT(values(second.backward(sum((rollout + state + next) * w))[w]), ElementsAre(96, 175, 288));
}

TEST_F(TapeTest, RefusesAValueWhoseGradientAnEarlierTapeKept) {
  nn::unfreeze(w);
  const Floats other = tensor(dev, {1, 1, 1});
  nn::unfreeze(other);
  const auto use = [&](const Floats& value) {
    Tape tape;
    EXPECT_THAT(values(tape.gradients(sum(detach(value) + w))[w]), ElementsAre(1, 1, 1));
    EXPECT_EQ(tape.gradients(sum(value * other), wrt(other))[other].to_vector(), value.to_vector());
    EXPECT_FAILS("compute it again, or detach it", tape.gradients(sum(value * 2 + w)));
    EXPECT_FAILS("compute it again, or detach it", tape.gradients(sum(value + w), wrt(w)));
  };
  Floats value;
  {
    const Tape without_a_pass;
    value = w * w;
  }
  use(value);
  {
    Tape beside;
    value = w * w;
    beside.backward(sum(w * detach(value)));
  }
  use(value);
  {
    Tape by_the_input;
    by_the_input.watch(x);
    value = x * w;
    by_the_input.backward(sum(value), wrt(x));
  }
  use(value);
  Tape still_alive;
  value = w * w;
  still_alive.gradients(sum(other));
  use(value);
}

TEST_F(TapeTest, AnEarlierValueOfAWatchedTensorMattersOnlyWhereThatIsWatched) {
  Floats value;
  {
    Tape first;
    first.watch(x);
    value = x * x;
  }
  Tape second;
  second.watch(w);
  EXPECT_THAT(values(second.gradients(sum(value * w))[w]), ElementsAre(1, 4, 9));
  second.watch(x);
  EXPECT_FAILS("an earlier tape", second.backward(sum(value + x)));
}

Floats on_another_thread(const auto& function) {
  Floats made;
  std::thread([&] { made = function(); }).join();
  return made;
}

TEST_F(TapeTest, RefusesWhatAnotherThreadComputedDuringItsLife) {
  nn::unfreeze(w);
  const Floats earlier = on_another_thread([&] { return w * w; });
  Tape tape;
  tape.watch(x);
  const Floats hidden = x * 2;
  const auto slope = [&](const auto& function) {
    return values(tape.gradients(sum(on_another_thread(function) * 2 + x + w))[x]);
  };
  EXPECT_FAILS("another thread", slope([&] { return exp(w) + 1; }));
  EXPECT_FAILS("another thread", slope([&] { return reshape(x, {3}); }));
  EXPECT_FAILS("another thread", slope([&] { return hidden * earlier; }));
  EXPECT_FAILS("another thread", slope([&] {
                 const Tape own;
                 return w * w;
               }));
  EXPECT_FAILS("another thread", tape.gradients(on_another_thread([&] { return sum(w); })));

  const Floats rows = zeros(dev, {2, 3});
  const Floats row = on_another_thread([&] { return assign(select(rows, 0, 1), w * 2), rows; });
  EXPECT_FAILS("another thread", tape.gradients(sum(row * x)));
  EXPECT_THAT(values(tape.gradients(sum(select(detach(rows), 0, 1) * x))[x]), ElementsAre(8, 10, 12));

  EXPECT_THAT(slope([&] { return earlier * 3; }), ElementsAre(1, 1, 1));
  EXPECT_THAT(slope([&] { return detach(w * x); }), ElementsAre(1, 1, 1));
  EXPECT_THAT(slope([&] { return Tape().backward(sum(w * w))[w]; }), ElementsAre(1, 1, 1));
  EXPECT_THAT(slope([&] {
                const NoGrad pause;
                return w * x;
              }),
              ElementsAre(1, 1, 1));
}

TEST_F(TapeTest, NoticesThatConstMemoryWasRefilledAndDoesNotCopyIt) {
  std::vector<float> memory(3 << 12, 1);
  const Floats all = wrap(dev, std::as_const(memory), {1 << 12, 3});
  const Floats column = select(all, 1, 1);
  const Floats scale = ones(dev, {1});
  const std::size_t before = dev.memory().used_bytes;
  Tape tape;
  tape.watch(scale);
  const auto whole = sum(all * scale);
  const auto part = sum(column * scale);
  EXPECT_LT(dev.memory().used_bytes - before, sizeof(float) << 12);
  EXPECT_EQ(tape.gradients(whole)[scale].item(), 3 << 12);
  memory[300] = -1;
  EXPECT_FAILS("wrap memory that you refill without const", tape.gradients(whole));
  EXPECT_EQ(tape.gradients(part)[scale].item(), 1 << 12);
  memory[301] = -1;
  EXPECT_FAILS("changed in place", tape.gradients(part));
}

TEST_F(TapeTest, NestedTapesGiveHigherDerivativesAndMayEndInAnyOrder) {
  auto outer = std::make_unique<Tape>();
  outer->watch(x);
  Tape inner;
  inner.watch(x);
  const auto y = sum(x * x * x);
  const auto slope = inner.gradients(y)[x];
  EXPECT_THAT(values(outer->backward(sum(slope))[x]), ElementsAre(6, 12, 18));
  outer.reset();
  EXPECT_FAILS("use an outer Tape", inner.gradients(y + sum(slope * slope), wrt(x)));
  EXPECT_THAT(values(inner.backward(y + sum(detach(slope) * x))[x]), ElementsAre(6, 24, 54));
}

TEST_F(TapeTest, RefusesWritesToAndFromWhatItFollows) {
  Tape tape;
  tape.watch(x);
  EXPECT_FAILS("x = x + y", x += 1);
  EXPECT_FAILS("NoGrad", assign(w, x * 2));
  EXPECT_FAILS("a tape follows", assign(select(x, 0, 0), 0));
  EXPECT_FAILS("a tape follows", x.copy_from(std::vector<float>(3)));
  EXPECT_FAILS("a tape follows", x.mutable_data());
  EXPECT_THAT(values(x), ElementsAre(1, 2, 3));
}

TEST_F(TapeTest, NoticesAChangeToWhatItSavedAndOnlyThat) {
  Tape tape;
  tape.watch(x);
  const auto product = sum(x * w);
  const auto total = sum(x + w);
  assign(select(w, 0, 1), 0);
  EXPECT_THAT(values(tape.gradients(total)[x]), ElementsAre(1, 1, 1));
  EXPECT_FAILS("mul: the tensor [3] that it saved", tape.backward(product));
}

TEST_F(TapeTest, CopiesMemoryThatCanChangeUnseen) {
  float memory[3] = {1, 2, 3};
  const auto wrapped = wrap(dev, memory);
  Tape outer;
  Tape inner;
  outer.watch(wrapped);
  inner.watch(wrapped);
  const auto y = sum(wrapped * wrapped * wrapped);
  memory[0] = 100;
  const auto slope = inner.backward(y)[wrapped];
  EXPECT_THAT(values(slope), ElementsAre(3, 12, 27));
  EXPECT_THAT(values(outer.backward(sum(slope))[wrapped]), ElementsAre(6, 12, 18));
}

TEST_F(TapeTest, SavesOnlyWhatItNeedsAndFreesItAll) {
  const auto large = ones(dev, {1 << 16});
  const std::size_t before = dev.memory().used_bytes;
  {
    Tape tape;
    tape.watch(large);
    auto y = large;
    for (int i = 0; i < 20; ++i) y = y * 0.5 + 1;
    EXPECT_LT(dev.memory().used_bytes - before, 2 * sizeof(float) << 16);
  }
  EXPECT_EQ(dev.memory().used_bytes, before);
}

TEST_F(TapeTest, ThreadsHaveTapesOfTheirOwnOverOneParameter) {
  nn::unfreeze(w);
  std::vector<float> firsts(3);
  {
    std::vector<std::jthread> threads;
    threads.reserve(firsts.size());
    for (std::size_t i = 0; i < firsts.size(); ++i) {
      threads.emplace_back([&, i] {
        const auto scale = full(Cpu({.threads = 1}), {3}, i);
        for (int turn = 0; turn < 200; ++turn) firsts[i] += Tape().backward(sum(scale * w))[w].at(0);
      });
    }
  }
  EXPECT_THAT(firsts, ElementsAre(0, 200, 400));
}

TEST_F(TapeTest, FlowsThroughSixteenBitFloats) {
  Tape tape;
  tape.watch(x);
  const auto half = cast<bfloat16>(x);
  EXPECT_THAT(values(tape.backward(sum(half * half) + select(half, 0, 0) + select(half, 0, 0))[x]),
              ElementsAre(4, 4, 6));
}

TEST_F(TapeTest, AParameterHasNoGradientFromItsUsesWhileFrozenUnlessItIsWatched) {
  const auto slope = [&](bool watched) {
    nn::unfreeze(w);
    Tape tape;
    if (watched) tape.watch(w);
    auto y = sum(w * 1);
    nn::freeze(w);
    y = y + sum(w * 10);
    nn::unfreeze(w);
    return tape.backward(y + sum(w * 100))[w].at(0);
  };
  EXPECT_EQ(slope(false), 101);
  EXPECT_EQ(slope(true), 111);
}

}  // namespace
