#include <random>

#include "capture/effect.hpp"
#include "capture/support.hpp"

namespace weft::test { namespace {

using Samples = std::vector<float>;

// Runs one block both ways, on the same input.
void expect_block(const Effect& effect, Prepared& prepared, Index length) {
  const Floats x = randn(effect.dev, {length, 1});
  const Floats gain = randn(effect.dev, {1});
  Samples block = x.to_vector();
  ASSERT_EQ(prepared.run(block, gain.to_vector(), block), ErrorCode::ok);
  EXPECT_EQ(block, effect(x, gain).to_vector()) << length;
}

TEST(Prepare, GivesThePlainBitsAtEveryLength) {
  const Effect effect;
  Prepared prepared = prepare_effect(effect, 300);
  EXPECT_EQ(sum(abs(effect.h)).item(), 0);
  for (Index length = 1; length <= 300; ++length) expect_block(effect, prepared, length);
  std::mt19937 random(1);
  for (int i = 0; i < 100; ++i) expect_block(effect, prepared, 1 + random() % (i % 2 == 0 ? 300 : 4));

  prepared.reset();
  assign(effect.h, 0);
  assign(effect.history, 0);
  expect_block(effect, prepared, 7);
}

TEST(Prepare, FollowsLengthsThatAreNoStraightLine) {
  const Cpu dev;
  const auto model = build(dev, nn::Conv1d<2, 3, 4, 2>{});
  const auto function = [&](const Floats& x, const Floats& mask) {
    const Floats y = model(x * mask) * tensor(dev, {0.5F}) + sum(model.bias * static_cast<double>(x.size(1)));
    return std::pair(x.size(1) % 2 == 0 ? y : Floats(tanh(y)), argmax(mean(x, 1), 0));
  };
  Prepared prepared = prepare(function, up_to(zeros(dev, {2, 90}), 1, 4), up_to(zeros(dev, {90})));
  for (Index length = 4; length <= 90; ++length) {
    const Floats x = randn(dev, {2, length});
    const Floats mask = randn(dev, {length});
    const auto [y, place] = function(x, mask);
    Samples got(static_cast<std::size_t>(y.numel()));
    std::int64_t got_place[] = {-1};
    ASSERT_EQ(prepared.run(x.to_vector(), mask.to_vector(), got, got_place), ErrorCode::ok);
    EXPECT_EQ(got, y.to_vector()) << length;
    EXPECT_EQ(got_place[0], place.item());
  }
}

TEST(Prepare, GivesAStatusForWhatWasNotPrepared) {
  const Effect effect;
  Prepared prepared = prepare_effect(effect, 8);
  const Samples gain{1};
  Samples out(8);
  EXPECT_EQ(prepared.run(Samples(9), gain, Samples(9)), ErrorCode::shape_mismatch);
  EXPECT_EQ(prepared.run(Samples(7), gain, out), ErrorCode::shape_mismatch);
  EXPECT_EQ(prepared.run(Samples(8), Samples(2), out), ErrorCode::shape_mismatch);
  EXPECT_EQ(prepared.run(Samples(), gain, out), ErrorCode::shape_mismatch);
  EXPECT_EQ(prepared.run(Samples(8), out), ErrorCode::invalid_argument);
  EXPECT_EQ(prepared.run(std::vector<double>(8), gain, out), ErrorCode::invalid_argument);
  EXPECT_EQ(prepared.run(Samples(8), gain, std::as_const(out)), ErrorCode::invalid_argument);
  EXPECT_EQ(prepared.run(Samples(), gain, Samples()), ErrorCode::ok);
  EXPECT_EQ(Prepared().run(out), ErrorCode::invalid_argument);
  expect_block(effect, prepared, 8);

  const Floats table = ones(effect.dev, {3});
  Prepared lookup =
      prepare([&](const auto& at) { return index_select(table, 0, at); }, zeros<std::int64_t>(effect.dev, {8}));
  EXPECT_EQ(lookup.run(std::vector<std::int64_t>(8, 3), out), ErrorCode::out_of_range);
  EXPECT_EQ(lookup.run(std::vector<std::int64_t>(8, 2), out), ErrorCode::ok);
}

TEST(Prepare, KeepsItsWeightsUntilTheyArePublished) {
  Effect effect;
  const Effect untouched;
  effect.model.eval();
  Prepared prepared = prepare_effect(effect, 20);
  effect.model.train();
  nn::reset_parameters(effect.model);
  expect_block(untouched, prepared, 20);

  prepared.reset();
  for (const Index length : {1, 20, 2, 13}) {
    nn::reset_parameters(effect.model);
    if (length == 2) effect.model.head.weight = randn<Shape<1, 12>>(effect.dev);
    prepared.publish();
    expect_block(effect, prepared, length);
  }
  effect.model.head.weight = transpose(select(randn(effect.dev, {12, 1, 2}), 2, 0), 0, 1);
  EXPECT_FAILS("prepare it again", prepared.publish());
}

// A convolution chooses its method by its weights, and sums again what is not finite.
TEST(Prepare, GivesThePlainBitsAsMasksAndInfinitiesComeAndGo) {
  const Cpu dev({.seed = 2, .threads = 2});
  auto model = build(dev, nn::Sequential{nn::Conv2d<32, 32, 3, 1, 1>{}, nn::ReLU{}, nn::ConvTranspose2d<32, 32, 3>{}});
  const auto function = [&](const Floats& x) { return Floats(contiguous(model(x))); };
  const auto mask = [](const auto& weight) { assign(select(weight, 2, 2), 0); };
  for (const bool starts_masked : {false, true}) {
    const auto reset = [&](bool masked) {
      nn::reset_parameters(model);
      if (masked) mask(nn::get<0>(model).weight), mask(nn::get<2>(model).weight);
    };
    reset(starts_masked);
    const auto captured = capture(function);
    Prepared prepared = prepare(function, Floats(zeros(dev, {1, 32, 20, 20})));
    for (int round = 0; round < 6; ++round) {
      const Floats x = randn(dev, {1, 32, 20, 20});
      if (round / 2 == 1) assign(narrow(flatten(x), 0, 105, 1), INFINITY);
      reset(starts_masked == (round % 2 == 0));
      if (round / 2 == 2) assign(narrow(flatten(nn::get<0>(model).weight), 0, 0, 1), -INFINITY);
      prepared.publish();
      Samples block(32 * 22 * 22);
      ASSERT_EQ(prepared.run(x.to_vector(), block), ErrorCode::ok);
      Bits plain, replayed;
      add_bits(plain, function(x));
      add_bits(replayed, captured(x));
      EXPECT_TRUE(replayed == plain) << round;
      EXPECT_EQ(std::memcmp(block.data(), plain.data(), sizeof(float) * block.size()), 0) << round;
    }
    EXPECT_EQ(captured.stats().replays, 5);
  }
}

TEST(Prepare, DrawsFromAStreamOfItsOwn) {
  const Cpu dev({.seed = 4});
  const auto noise = [&] { return randn(dev, {5}); };
  Prepared prepared = prepare(noise);
  Samples got(5);
  for (int i = 0; i < 3; ++i) {
    ASSERT_EQ(prepared.run(got), ErrorCode::ok);
    EXPECT_EQ(got, noise().to_vector());
  }
}

TEST(Prepare, RefusesWhatItCannotServe) {
  const Cpu dev;
  const Floats x = ones(dev, {4});
  Floats h = zeros(dev, {4});
  const auto same = [](const auto& first, const auto&...) { return first; };
  EXPECT_FAILS("outlives it", prepare([&](const Floats& in) { return h = h + in; }, x));
  EXPECT_FAILS("item: capture_unchanging", prepare([](const Floats& in) { return in * sum(in).item(); }, x));
  EXPECT_FAILS("[4] and [3]", prepare([&](const Floats& in) { return x + in; }, up_to(x)));
  EXPECT_FAILS("has no axis 1", prepare(same, up_to(x, 1)));
  EXPECT_FAILS("the shortest length, 5", prepare(same, up_to(x, 0, 5)));
  EXPECT_FAILS("must be dyn", prepare(same, up_to(ones<Shape<4>>(dev))));
  EXPECT_FAILS("go up to 4 and 5", prepare(same, up_to(x), up_to(Floats(ones(dev, {5})))));
}

}}  // namespace weft::test
