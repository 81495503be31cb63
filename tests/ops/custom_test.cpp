#include "weft/ops/custom.hpp"

#include <functional>
#include <tuple>

#include "support.hpp"
#include "weft/nn/containers.hpp"
#include "weft/nn/dropout.hpp"
#include "weft/nn/linear.hpp"
#include "weft/nn/parameters.hpp"
#include "weft/ops/recompute.hpp"
#include "weft/tensor/wrap.hpp"

namespace {

using namespace weft;
using namespace weft::test;
using testing::ElementsAre;

// x * x * scale, computed by hand.
Doubles scaled_square(const Doubles& x, const Doubles& scale) {
  const auto forward = [](const Doubles& a, const Doubles& b) {
    Doubles y = clone(a);
    for (double& value : y.mutable_elements()) value *= value * b.item();
    return y;
  };
  const auto backward = [](const Doubles& g, const Doubles& y, const Doubles& a, const Doubles& b) {
    return std::tuple(2 * g * a * b, sum(g * y) / b);
  };
  return custom_op("scaled_square", forward, backward, x, scale);
}

TEST(CustomOp, HasDerivativesOfAnyOrderIfItsBackwardUsesOps) {
  const Cpu dev;
  EXPECT_GRADIENTS(3, scaled_square, normal(dev, {2, 2}), Doubles(full<Shape<>, double>(dev, 1.5)));
}

TEST(CustomOp, SaysWhenItHasNoSecondDerivative) {
  const Doubles x = normal(Cpu(), 3);
  const auto by_hand = [](const Doubles& g, const Doubles&, const Doubles& a) { return detach(2 * g * a); };
  Tape outer;
  Tape inner;
  outer.watch(x);
  inner.watch(x);
  const auto slope = inner.backward(sum(custom_op("mine", [](const Doubles& a) { return a * a; }, by_hand, x)))[x];
  EXPECT_FAILS("mine: the op has no second derivative", outer.backward(sum(slope * x)));
}

TEST(CustomOp, HasNoSecondDerivativeWhereItsBackwardGoesRoundTheTape) {
  const Cpu dev;
  const Doubles x = full<double>(dev, {1}, 3);
  const Doubles two = full<double>(dev, {1}, 2);
  Doubles kept;
  using Backward = std::function<Doubles(const Doubles&, const Doubles&, const Doubles&)>;
  const auto curvature = [&](const Backward& backward) {  // of x * x * x
    Tape outer;
    Tape inner;
    outer.watch(x);
    inner.watch(x);
    const auto cube = [&](const Doubles& a) { return (kept = a * 1) * a * a; };
    const Doubles slope = inner.backward(sum(custom_op("cube", cube, backward, x)))[x];
    EXPECT_EQ(slope.item(), 27);
    return outer.backward(sum(slope))[x].item();
  };
  const char* advice = "cube: the op has no second derivative: write all of its backward function with ops";
  EXPECT_FAILS(advice, curvature([](auto& g, auto&, auto& a) { return 3 * g * a * a.item(); }));
  EXPECT_FAILS(advice, curvature([](auto& g, auto&, auto& a) { return 3 * g * a * *a.data(); }));
  EXPECT_FAILS(advice, curvature([](auto& g, auto&, auto& a) { return g * a * (3 * detach(a)).to_vector()[0]; }));
  EXPECT_FAILS(advice, curvature([&](auto& g, auto&, auto& a) { return 3 * g * a * kept; }));
  EXPECT_EQ(curvature([&](auto& g, auto&, auto& a) { return (two.item() + 1) * g * a * a; }), 18);
  EXPECT_EQ(curvature([&](auto& g, auto&, auto& a) { return g * scaled_square(a, sum(two) + 1); }), 18);
}

TEST(CustomOp, LosesNoGradientInSilence) {
  const Cpu dev;
  const Doubles x = normal(dev, 3);
  const Doubles w = normal(dev, 3);
  const auto same = [](const Doubles& g) { return g; };
  const auto product = [](const Doubles& a, const Doubles& b) { return a * b; };
  Tape tape;
  tape.watch(x, w);
  EXPECT_FAILS("pass it as an input", custom_op("mine", [&](const Doubles& a) { return a * w; }, same, x));
  const auto by_host = [&](const Doubles& a) { return a * w.at(0); };
  EXPECT_FAILS("pass it as an input", custom_op("mine", by_host, same, x));
  EXPECT_FAILS("no gradient for input 1", tape.gradients(sum(custom_op("mine", product, same, x, w))));
  EXPECT_FAILS("the gradient for input 0 is [], not [3]",
               tape.gradients(custom_op("mine", [](const Doubles& a) { return sum(a); }, same, x)));
  EXPECT_THAT(values(tape.backward(sum(custom_op("mine", product, same, x, detach(w))))[x]), ElementsAre(1, 1, 1));
}

TEST(Gradcheck, NamesAWrongElementAndRestoresItsInput) {
  const Doubles x = tensor<double>(Cpu(), {0.5, 3});
  const auto wrong = [](const Doubles& input) {
    return custom_op("mine", [](const Doubles& a) { return a * a; }, [](const Doubles& g) { return g; }, input);
  };
  EXPECT_THAT(gradcheck(wrong, x).message(), testing::HasSubstr("derivative 1 for element 1 of input 0 [2]"));
  const auto first_only = [](const Doubles& a) { return 2 * a * detach(a) - detach(a * a); };
  EXPECT_TRUE(gradcheck(first_only, x).ok());
  EXPECT_THAT(gradcheck({.order = 2}, first_only, x).message(), testing::HasSubstr("derivative 2"));
  EXPECT_THAT(values(x), ElementsAre(0.5, 3));
}

struct Counted {
  nn::Linear<8, 8> inner;
  nn::Dropout drop;
  nn::Buffer<Shape<>> calls;
  WEFT_MODULE(Counted, inner, drop, calls);

  static auto forward(auto& self, const auto& x) {
    self.calls += 1;
    auto y = self.drop(self.inner(x));
    for (int i = 0; i < 8; ++i) y = y / (1 + y * y);
    return y;
  }
};

TEST(Recompute, GivesThePlainBitsWithLessMemoryAndUpdatesBuffersOnce) {
  const auto run = [](bool again) {
    const Cpu dev({.seed = 1});
    const auto model = build<double>(dev, nn::Repeated<Counted, 6>{});
    Doubles y = normal(dev, {512, 8});
    Tape tape;
    for (const auto& block : model.layers) y = again ? recompute(block, y) : block(y);
    const Gradients gradients = tape.backward(sum(y));
    EXPECT_EQ(model.layers[2].calls.item(), 1);
    return std::tuple(values(gradients[model.layers[0].inner.weight]), rand(dev, {2}).to_vector(),
                      dev.memory().peak_bytes);
  };
  const auto [plain, plain_next, plain_peak] = run(false);
  const auto [recomputed, next, peak] = run(true);
  EXPECT_EQ(recomputed, plain);
  EXPECT_EQ(next, plain_next);
  EXPECT_LT(peak, plain_peak / 3);
}

TEST(Recompute, FindsWhatTheBlockCapturesAndNests) {
  const Cpu dev;
  const auto function = [](const Doubles& x, const Doubles& w) {
    const Doubles captured = w * w;
    const auto inner = [captured](const Doubles& a) { return dropout(a * a) * captured; };
    return recompute([inner](const Doubles& a) { return recompute(inner, a + 1) * a; }, x) +
           recompute([](const Doubles& a) { return a; }, w);
  };
  EXPECT_GRADIENTS(2, function, normal(dev, 4), normal(dev, 4));
}

TEST(Recompute, RefusesAChangedWeightAndAValueThatLeaked) {
  const Cpu dev;
  const Doubles x = normal(dev, 2);
  const Doubles w = normal(dev, 2);
  Tape tape;
  tape.watch(x, w);
  Doubles leaked;
  const auto y = sum(recompute([&](const Doubles& a) { return (leaked = a * w) * a; }, x));
  EXPECT_FAILS("only the result has a gradient", tape.gradients(sum(leaked)));
  detach(w) += 1;
  EXPECT_FAILS("has since been changed", tape.backward(y));
}

TEST(Recompute, RefusesABlockThatReadsAnythingThatHasChanged) {
  const Cpu dev;
  Doubles factor;
  Tensor<AnyShape, std::int64_t> places;
  double number = 0;
  double memory[2];
  Index turn = 0;
  const Doubles wrapped = wrap(dev, memory);
  auto drop = build<double>(dev, nn::Dropout(0.25));
  const auto slope = [&](const Doubles& x, const std::function<void()>& change) {
    factor = full<double>(dev, {2}, 2);
    places = tensor<std::int64_t>(dev, {1, 0});
    number = memory[0] = memory[1] = 3;
    turn = 0;
    drop.train();
    const auto block = [&](const Doubles& a) {
      const Doubles mask = cast<double>(places > 0);
      return drop(a * (factor + mask) * number * wrapped) + a * tensor<double>(dev, {static_cast<double>(turn), 1.0});
    };
    Tape tape;
    tape.watch(x);
    const auto y = sum(recompute(block, x));
    change();
    return values(tape.backward(y)[x]);
  };
  // At 0 the block's result is the same whatever has changed.
  for (const double at : {0, 1}) {
    const Doubles x = full<double>(dev, {2}, at);
    EXPECT_EQ(slope(x, [] {}).size(), 2U);
    EXPECT_FAILS("has changed", slope(x, [&] { factor += 1; }));
    EXPECT_FAILS("has changed", slope(x, [&] { factor = factor + 1; }));
    EXPECT_FAILS("has changed", slope(x, [&] { assign(places, 1); }));
    EXPECT_FAILS("has changed", slope(x, [&] { number = 4; }));
    EXPECT_FAILS("has changed", slope(x, [&] { drop.eval(); }));
    EXPECT_FAILS("has changed", slope(x, [&] { memory[0] = memory[1] = 4; }));
    EXPECT_FAILS("has changed", slope(x, [&] { turn = 1; }));
  }
}

TEST(Recompute, TakesAnInputThatIsRefilledAndATableThatItsFirstRunMakes) {
  const Cpu dev;
  const Doubles w = ones<double>(dev, {2});
  double memory[] = {1, 2};
  Doubles table;
  const auto block = [&](const Doubles& a) {
    if (!table.valid()) table = full<double>(dev, {2}, 3) * 2;
    return a * table * w;
  };
  Tape tape;
  tape.watch(w);
  const auto y = sum(recompute(block, Doubles(wrap(dev, memory))));
  memory[0] = 100;
  EXPECT_THAT(values(tape.backward(y)[w]), ElementsAre(6, 12));
}

TEST(Recompute, RefusesAChangedFrozenWeightAndADrawThatItCannotRepeat) {
  const Cpu dev;
  const Doubles x = normal(dev, 2);
  const Doubles w = normal(dev, 2);
  nn::freeze(w);
  Tape tape;
  tape.watch(x);
  const auto noisy = recompute([](const Doubles& a) { return a * randn<double>({2}); }, x);
  EXPECT_FAILS("randn: recompute can repeat random numbers only", tape.gradients(sum(noisy)));
  const auto y = sum(recompute([&](const Doubles& a) { return a * w; }, x));
  w += 1;
  EXPECT_FAILS("has since been changed", tape.backward(y));
}

}  // namespace
