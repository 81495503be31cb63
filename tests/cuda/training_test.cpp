// Whole models on a GPU, against the same on the CPU.
#include "support.hpp"
#include "weft/weft.hpp"

namespace weft::test { namespace {

struct Residual {
  nn::Sequential<nn::Conv2d<3, 8, 3, 1, 1>, nn::BatchNorm2d<8>, nn::ReLU, nn::MaxPool2d<3, 2, 1>> stem;
  nn::Conv2d<8, 8, 3, 1, 1> conv{{.bias = false}};
  nn::GroupNorm<2, 8> norm;
  nn::Sequential<nn::AdaptiveAvgPool2d<1>, nn::Flatten, nn::Linear<8, 5>> head;
  WEFT_MODULE(Residual, stem, conv, norm, head);

  static auto forward(auto& self, const auto& x) {
    const auto y = self.stem(x);
    return self.head(relu(self.norm(self.conv(y)) + y));
  }
};

struct Decoder {
  nn::Embedding<5, 16> tokens;
  nn::LayerNorm<16> norm;
  nn::Linear<16, 48> qkv;
  WEFT_MODULE(Decoder, tokens, norm, qkv);

  static auto forward(auto& self, const auto& ids) {
    const auto x = self.tokens(ids);
    const auto parts = unbind<0>(permute<2, 0, 3, 1, 4>(unflatten<2, 3, 2, dyn>(self.qkv(self.norm(x)))));
    const auto mixed = scaled_dot_product_attention(parts[0], parts[1], parts[2], {.is_causal = true});
    const auto y = gelu(x + flatten<2>(transpose<1, 2>(mixed)), Approximate::tanh);
    return flatten<0, 1>(linear(y, self.tokens.weight));
  }
};

auto images(const auto& device) { return randn<Shape<6, 3, 8, 8>>(device); }
auto sentences(const auto& device) { return randint<Shape<2, 3>>(device, 0, 5); }

// The loss and then every gradient, from one seed. `Half` is void for full precision.
template <class Half, class D>
std::vector<std::vector<double>> gradients_on(const auto& description, const auto& make_input) {
  const D device({.seed = 3});
  const auto model = build(device, description);
  const auto x = make_input(device);
  const auto labels = randint<Shape<6>>(device, 0, 5);
  Tape tape;
  Tensor<AnyShape, float, D> loss;
  if constexpr (std::is_void_v<Half>) {
    loss = cross_entropy(model(x), labels);
  } else if constexpr (std::is_integral_v<typename decltype(x)::value_type>) {
    loss = cast<float>(cross_entropy(autocast<Half>(model).module()(x), labels));
  } else {
    loss = cross_entropy(autocast<Half>(model)(x), labels);
  }
  const Gradients gradients = tape.backward(loss);
  std::vector<std::vector<double>> all{values(loss)};
  nn::for_each_parameter(model, [&](std::string_view, const auto& each) { all.push_back(values(gradients[each])); });
  nn::for_each_buffer(model, [&](std::string_view, const auto& each) { all.push_back(values(each)); });
  return all;
}

template <class Half>
void expect_as_on_cpu(const auto& description, const auto& make_input, double tolerance) {
  const auto got = gradients_on<Half, Cuda>(description, make_input);
  const auto wanted = gradients_on<void, Cpu>(description, make_input);
  ASSERT_EQ(got.size(), wanted.size());
  for (std::size_t i = 0; i < got.size(); ++i) {
    double most = 1;
    for (const double value : wanted[i]) most = detail::larger(most, value < 0 ? -value : value);
    EXPECT_THAT(got[i], near(wanted[i], tolerance * most)) << "tensor " << i;
  }
}

TEST(CudaTraining, AConvolutionalNetworkHasTheGradientsOfTheCpu) {
  const auto input = [](const auto& device) { return images(device); };
  expect_as_on_cpu<void>(Residual{}, input, 1e-4);
  expect_as_on_cpu<bfloat16>(Residual{}, input, 4e-2);
}

TEST(CudaTraining, ATransformerHasTheGradientsOfTheCpu) {
  const auto input = [](const auto& device) { return sentences(device); };
  expect_as_on_cpu<void>(Decoder{}, input, 1e-4);
  expect_as_on_cpu<float16>(Decoder{}, input, 5e-3);
}

TEST(CudaTraining, TheDeterministicModeRepeatsItsBits) {
  const auto run = [] {
    const Cuda gpu({.seed = 5, .deterministic = true});
    const auto model = build(gpu, Residual{});
    optim::AdamW optimizer(model);
    for (int step = 0; step < 2; ++step) {
      Tape tape;
      optimizer.step(tape.backward(cross_entropy(model(images(gpu)), randint<Shape<6>>(gpu, 0, 5))));
    }
    return values(model(images(gpu)));
  };
  EXPECT_EQ(run(), run());
}

using Mlp = nn::Sequential<nn::Linear<3, 4>, nn::Tanh, nn::Linear<4, 2>>;

void take_step(const auto& model, auto& optimizer, const auto& device) {
  const auto x = tensor<Shape<2, 3>>(device, {1, -2, 3, 0.5, 0, -1});
  Tape tape;
  optimizer.step(tape.backward(mean(square(model(x)))));
}

TEST(CudaTraining, AnOptimizerGoesOnWhereItStoodAfterMovingBothWays) {
  const Cpu cpu;
  const Cuda gpu;
  const auto model = build(cpu, Mlp{});
  optim::AdamW optimizer(model, {.lr = 0.1});
  take_step(model, optimizer, cpu);
  auto [there, optimizer_there] = to(gpu, model, optimizer);
  take_step(there, optimizer_there, gpu);
  auto [back, optimizer_back] = to(cpu, there, optimizer_there);
  take_step(back, optimizer_back, cpu);
  take_step(model, optimizer, cpu);
  take_step(model, optimizer, cpu);
  nn::for_each_parameter(model, to(cpu, to(gpu, back)), [](std::string_view name, const auto& wanted, const auto& got) {
    EXPECT_THAT(values(got), near(values(wanted))) << name;
  });
}

struct SignRule {
  struct Options {
    double lr = 0.5;
  };
  static constexpr const char* state[] = {"total"};
  static void update(auto& u, const Options& /*options*/) {
    u.state[0] += u.gradient;
    u.parameter -= u.lr * u.step * sign(u.state[0]);
  }
};

template <class Optimizer>
void expect_a_fault_to_stop_updates() {
  const Cuda gpu;
  const auto table = ones(gpu, {3, 2});
  const auto twin = clone(table);
  Optimizer optimizer(table, {.lr = 0.5});
  Optimizer twin_optimizer(twin, {.lr = 0.5});
  const auto step = [&](const auto& weight, Optimizer& each, std::int64_t row) {
    Tape tape;
    each.step(tape.backward(sum(embedding(tensor<std::int64_t>(gpu, {0, row}), weight))));
  };
  step(table, optimizer, 7);
  step(table, optimizer, 1);
  EXPECT_FAILS("embedding: index 7 is out of range for an extent of 3", gpu.synchronize());
  EXPECT_THAT(values(table), testing::Each(1));
  step(table, optimizer, 2);
  step(twin, twin_optimizer, 2);
  EXPECT_EQ(values(table), values(twin));
  EXPECT_LT(table.at(2, 0), 1);
}

TEST(CudaTraining, AFaultStopsUpdatesUntilItIsRead) {
  expect_a_fault_to_stop_updates<optim::AdamW<float, Cuda>>();
  expect_a_fault_to_stop_updates<optim::Optimizer<SignRule, float, Cuda>>();
}

TEST(CudaTraining, AScalerSkipsAStepThatOverflows) {
  const Cuda gpu;
  const auto weight = ones(gpu, {2});
  optim::SGD optimizer(weight, {.lr = 0.25});
  optim::GradScaler scaler(gpu);
  for (const double wanted : {1.0, 0.75}) {
    Tape tape;
    scaler.step(optimizer, tape.backward(scaler.scale(sum(cast<float16>(weight)))));
    scaler.update();
    EXPECT_THAT(values(weight), testing::Each(wanted));
    EXPECT_EQ(scaler.get_scale(), 32768);
  }
}

TEST(CudaTraining, ARunResumesFromACheckpointOnTheSameBits) {
  std::vector<std::byte> checkpoint;
  const auto run = [&](int steps) {
    const Cuda gpu({.seed = 7, .deterministic = true});
    auto model = build(gpu, Mlp{});
    optim::AdamW optimizer(model, {.lr = 0.1});
    optim::GradScaler scaler(gpu);
    if (!checkpoint.empty()) io::load_checkpoint(checkpoint, model, optimizer, scaler, gpu).check();
    for (int step = 0; step < steps; ++step) {
      Tape tape;
      const auto loss = mean(square(autocast<float16>(model)(randn<Shape<2, 3>>(gpu)))) * 10;
      scaler.step(optimizer, tape.backward(scaler.scale(loss)));
      scaler.update();
    }
    io::save_checkpoint(checkpoint, model, optimizer, scaler, gpu).check();
  };
  run(8);
  const std::vector<std::byte> unbroken = std::exchange(checkpoint, {});
  run(5);
  run(3);
  EXPECT_TRUE(checkpoint == unbroken);
}

TEST(CudaTraining, AMixedStepWithAScalerIsReplayed) {
  const auto run = [](bool captured) {
    const Cuda gpu({.seed = 7, .deterministic = true});
    const auto model = build(gpu, Mlp{});
    optim::AdamW optimizer(model, {.lr = 0.1});
    optim::GradScaler scaler(gpu);
    const auto plain = [&](const Tensor<Shape<2, 3>, float, Cuda>& x) {
      Tape tape;
      scaler.step(optimizer, tape.backward(scaler.scale(mean(square(autocast<float16>(model)(x))) * 4)));
      scaler.update();
    };
    auto step = capture(plain);
    for (int i = 0; i < 6; ++i) captured ? step(randn<Shape<2, 3>>(gpu)) : plain(randn<Shape<2, 3>>(gpu));
    EXPECT_GE(step.stats().replays, captured ? 4 : 0);
    return values(model(ones<Shape<2, 3>>(gpu)));
  };
  EXPECT_EQ(run(true), run(false));
}

TEST(CudaTraining, ALoaderPutsItsBatchesOnTheGpu) {
  const auto rows = datasets::from_tensors(tensor<Shape<3, 2>>({1, 2, 3, 4, 5, 6}));
  datasets::DataLoader loader(Cuda(), rows, {.batch_size = 2, .num_workers = 1});
  std::vector<float> totals;
  for (const auto& [x] : loader) totals.push_back(sum(x).item());
  EXPECT_THAT(totals, testing::ElementsAre(10, 11));
}

// The host reads the figures only at the end of the epoch, by when the run has gone past the bad batch.
TEST(CudaTraining, FitLeavesTheModelAtTheLastGoodStep) {
  const auto rows = tensor<Shape<10, 1>>({1, 2, 3, 5, 4, 7, detail::not_a_number<float>, 0, 2, 6});
  const auto trained = [&](const training::FitOptions& options, const char* message) {
    const Cuda gpu;
    auto model = build(gpu, nn::Sequential<nn::BatchNorm1d<1>, nn::Linear<1, 1>>{});
    optim::Adam optimizer(model, {.lr = 0.1});
    datasets::DataLoader loader(gpu, datasets::from_tensors(rows), {.batch_size = 2});
    const auto objective = [&](const auto& x) { return mse_loss(model(x), x); };
    EXPECT_STREQ(training::fit(model, optimizer, loader, objective, options).status().message(), message);
    std::vector<std::byte> bytes;
    io::save_checkpoint(bytes, model, optimizer).check();
    return bytes;
  };
  const auto good = trained({.steps = 3, .progress = false}, "");
  for (const bool captures : {false, true}) {
    EXPECT_TRUE(trained({.capture = captures, .progress = false}, "fit: the loss is nan at step 4, in epoch 1") ==
                good);
  }
}

TEST(CudaTraining, RecomputeRepeatsItsRandomNumbers) {
  const Cuda gpu({.seed = 2});
  const auto x = ones(gpu, {64});
  Tape tape;
  tape.watch(x);
  const auto y = recompute([](const auto& each) { return dropout(each); }, x);
  EXPECT_EQ(values(tape.backward(sum(y))[x]), values(y));
  const Cpu cpu({.seed = 2});
  EXPECT_EQ(values(dropout(ones(cpu, {64}))), values(y));
  EXPECT_EQ(values(rand(cpu, {5})), values(rand(gpu, {5})));
}

}}  // namespace weft::test
