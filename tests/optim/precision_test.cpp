// Parameters of 16 bits, and those that pin their element type.
#include <map>
#include <weft/weft.hpp>

#include "support.hpp"

namespace weft::test { namespace {

struct Mixed {
  nn::Param<Shape<3>> own{nn::init::ones()};
  nn::Param<Shape<3>, float> single{nn::init::ones()};
  nn::Param<Shape<3>, float16> half{nn::init::ones()};
  nn::Param<Shape<3>, double> wide{nn::init::ones()};
  WEFT_MODULE(Mixed, own, single, half, wide);

  static auto forward(auto& self) {
    return sum(cast<float>(self.own) + self.single + cast<float>(self.half) + cast<float>(self.wide));
  }
};

void descend(const auto& model, auto& optimizer, int steps, double most_norm = 100) {
  for (int step = 0; step < steps; ++step) {
    Tape tape;
    Gradients gradients = tape.backward(model());
    optim::clip_grad_norm(model, gradients, most_norm);
    optimizer.step(gradients);
  }
}

struct Precision : testing::Test {
  Cpu dev{{.seed = 1}};
  Built<Mixed, bfloat16> model = build<bfloat16>(dev, Mixed{});
  optim::SGD<bfloat16> optimizer{model, {.lr = 0x1p-14}};
};

TEST_F(Precision, SmallStepsAddUpInEachType) {
  descend(model, optimizer, 256);
  for (const auto& each : {values(model.own), values(model.single), values(model.half), values(model.wide)})
    EXPECT_THAT(each, testing::Each(1 - 0x1p-6));
  optimizer.set_lr(0x1p-40);
  descend(model, optimizer, 2);
  EXPECT_EQ(model.wide.at(0), 1 - 0x1p-6 - 0x1p-39);
}

TEST_F(Precision, ClippingSeesAllTypes) {
  optimizer.set_lr(1);
  descend(model, optimizer, 1, std::sqrt(12.0) / 2);
  for (const auto& each : {values(model.own), values(model.single), values(model.half), values(model.wide)})
    EXPECT_THAT(each, near({0.5, 0.5, 0.5}));
}

TEST_F(Precision, AWriteTakesThePlaceOfWhatWasKept) {
  auto step = capture_unchanging([&] { descend(model, optimizer, 1); });
  for (int count = 0; count < 16; ++count) step();
  assign(model.own, 0);
  step();
  EXPECT_THAT(values(model.own), testing::Each(-0x1p-14));
}

TEST_F(Precision, WhatIsKeptMovesAndIsSaved) {
  descend(model, optimizer, 16);
  std::vector<std::byte> file;
  io::save_checkpoint(file, model, optimizer).check();
  auto [moved, moved_optimizer] = to(Cpu(), model, optimizer);
  auto loaded = build<bfloat16>(dev, Mixed{});
  optim::SGD loaded_optimizer(loaded);
  io::load_checkpoint(file, loaded, loaded_optimizer).check();
  descend(moved, moved_optimizer, 17);
  descend(loaded, loaded_optimizer, 17);
  EXPECT_THAT(values(moved.own), testing::Each(1 - 0x1p-8));
  EXPECT_THAT(values(loaded.own), testing::Each(1 - 0x1p-8));
}

TEST_F(Precision, ACheckpointWithNoFloatCopyGoesOnFromItsWeights) {
  descend(model, optimizer, 64);
  std::vector<std::byte> file;
  io::save_checkpoint(file, model, optimizer).check();
  std::map<std::string, AnyTensor> tensors;
  io::load(file, tensors, {.prefix = "optimizer", .skip = {"state.*.weft_master"}}).check();
  io::save_checkpoint(file, model, io::named("optimizer", tensors)).check();
  descend(model, optimizer, 30);
  io::load_checkpoint(file, model, optimizer).check();
  descend(model, optimizer, 31);
  EXPECT_THAT(values(model.own), testing::Each(1 - 0x1p-8));
  descend(model, optimizer, 33);
  EXPECT_THAT(values(model.own), testing::Each(1 - 0x1p-7));
}

TEST(Halves, ATapeKeepsNoFloatCopyOfAWeight) {
  const Cpu dev({.seed = 1});
  const auto model =
      build<bfloat16>(dev, nn::Sequential<nn::Conv1d<512, 512, 3>, nn::Flatten, nn::Linear<512, 1024>>{});
  const auto x = randn<Shape<1, 512, 3>, bfloat16>(dev);
  const std::size_t before = dev.memory().used_bytes;
  Tape tape;
  tape.watch(x);
  const auto y = model(x);
  EXPECT_LT(dev.memory().used_bytes - before, 100'000U);

  const auto plain = cast<float>(model);
  const auto wide = cast<float>(detach(x));
  tape.watch(wide);
  const Gradients gradients = tape.backward(sum(square(cast<float>(y))) + sum(square(plain(wide))));
  const auto is_near = [&](const auto& half, const auto& single) {
    return (vector_norm(cast<float>(gradients[half]) - gradients[single]) / vector_norm(gradients[single])).item() <
           0.02F;
  };
  EXPECT_TRUE(is_near(x, wide));
  nn::for_each_parameter(model, plain, [&](std::string_view key, const auto& half, const auto& single) {
    EXPECT_TRUE(is_near(half, single)) << key;
  });
}

}}  // namespace weft::test
