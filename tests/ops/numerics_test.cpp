// What the conformance table cannot say of linear algebra, spectra and derivatives: types, errors, nesting and plans.
#include "support.hpp"
#include "temporary_folder.hpp"
#include "weft/weft.hpp"

namespace weft::test { namespace {

template <class S>
constexpr bool has_shape(const Tensor<S>& /*x*/) {
  return true;
}

TEST(Numerics, ShapesStayStatic) {
  const Cpu cpu({.seed = 1});
  const auto a = randn<Shape<5, 3, 3>>(cpu);
  EXPECT_TRUE((has_shape<Shape<5, 3>>(solve(a, randn<Shape<3>>(cpu))) && has_shape<Shape<5>>(det(a)) &&
               has_shape<Shape<5, 3>>(svd(a).S)));
  EXPECT_TRUE((has_shape<Shape<5, 3, 2>>(rfft(a).real) && has_shape<Shape<5, 3, 2>>(irfft(rfft(a)))));
  EXPECT_TRUE((has_shape<Shape<5, 3, 3, 3>>(batch_jacobian([](const auto& x) { return sum<1>(x); }, a))));
}

TEST(Numerics, ASingularMatrixIsNamedByItsPlace) {
  const Cpu cpu({.seed = 1});
  const Floats a = clone(expand(eye(cpu, 3), {40, 3, 3}));
  assign(select<0>(a, 33), 0), assign(select<0>(a, 37), 0);
  EXPECT_THAT(error_of([&] { inv(a); }), testing::ContainsRegex("inv: .*singular.*33"));
  EXPECT_THAT(error_of([&] { cholesky(a); }), testing::ContainsRegex("cholesky: .*positive definite.*33"));
  Prepared prepared = prepare([](const Floats& x) { return inv(x); }, eye(cpu, 2));
  float out[4];
  EXPECT_EQ(prepared.run(std::array<float, 4>{1, 2, 2, 4}, out), ErrorCode::invalid_argument);
  EXPECT_EQ(prepared.run(std::array<float, 4>{2, 0, 0, 4}, out), ErrorCode::ok);
  EXPECT_THAT(out, testing::ElementsAre(0.5, 0, 0, 0.25));
}

TEST(Numerics, SecondDerivatives) {
  const Cpu cpu({.seed = 2});
  const Doubles x = normal(cpu, {2, 3, 3}), b = normal(cpu, {3, 2});
  const auto definite = [&] { return matmul(x, transpose(x, 1, 2)) + eye<double>(cpu, 3); };
  EXPECT_GRADIENTS(2, [&] { return solve(definite(), b); }, x, b);
  EXPECT_GRADIENTS(2, [&] { return cholesky(definite()) + inv(definite()) + matrix_exp(x); }, x);
  EXPECT_GRADIENTS(
      2, [&] { return det(x) + slogdet(definite()).logabsdet + sum(eigh(definite()).eigenvalues + svd(x).S, 1); }, x);
  EXPECT_GRADIENTS(2, [&] { return abs(stft(flatten(x), 6, hann_window<double>(cpu, 6))); }, x);
  EXPECT_GRADIENTS(2, [&] { return cumprod(x, 1) + irfft(rfft(square(x)), {.n = 3}); }, x);
  const auto attend = [&] {
    cpu.manual_seed(5);
    return scaled_dot_product_attention(x, x, x, {.dropout_p = 0.3});
  };
  EXPECT_GRADIENTS(2, attend, x);
}

// Each slice of the Jacobian is one backward pass, through ops that stack their gradients and ops that do not.
TEST(Numerics, AJacobianOfAnyModelIsItsBackwardPasses) {
  const Cpu cpu({.seed = 3});
  const auto convolution = build<double>(cpu, nn::Conv1d(2, 4, 3));
  const auto lstm = build<double>(cpu, nn::LSTM(4, 3));
  const auto function = [&](const Doubles& x) -> Doubles {
    const Doubles y = lstm(transpose(gelu(convolution(x)), 0, 1)).output;
    return matmul(layer_norm(y, {3}), transpose(y, 0, 1)) * sum(x);
  };
  const Doubles x = normal(cpu, {2, 14}), v = normal(cpu, {12, 12}), slopes = jacobian(function, x);
  EXPECT_THAT(values(einsum("ijkl,ij->kl", slopes, v)), near(values(vjp(function, x, v).product), 1e-9));
  EXPECT_THAT(values(einsum("ijkl,kl->ij", slopes, x)), near(values(jvp(function, x, x).product), 1e-9));
  EXPECT_THAT(values(jacobian([&](const Doubles& /*unused*/) { return v; }, x)), testing::Each(0));
  EXPECT_FAILS("must give one number", hessian(function, x));
}

TEST(Numerics, PlansGiveThePlainAnswers) {
  const Cpu cpu({.seed = 4});
  const auto function = [&](const Floats& x) -> Floats {
    Tape tape;
    tape.watch(x);
    const Floats a = reshape(narrow<0>(x, 0, 18), {2, 3, 3}), square = matmul(a, transpose(a, 1, 2)) + eye(cpu, 3);
    const Floats image = reshape(narrow<0>(x, 0, 64), {1, 1, 8, 8}), window = hann_window(cpu, 16);
    const auto lengths = full<std::int64_t>(cpu, {1}, 2);
    const Floats parts[] = {
        cholesky_solve(a, cholesky(square)),
        det(a),
        eigh(square).eigenvalues,
        pinv(a),
        matrix_exp(a),
        qr(a).R,
        abs(rfft(x)),
        istft(stft(x, 16, window), 16, window),
        mfcc(x, {.n_mfcc = 3, .mel = {.n_fft = 32, .n_mels = 4}}),
        resample(x, 3, 2),
        grid_sample(image, affine_grid(narrow<1>(narrow<0>(a, 0, 1), 0, 2), {1, 1, 4, 4})),
        fold(unfold(image, 3), 8, 3),
        roi_align(image, tensor(cpu, {0, 1, 1, 5, 6}, {1, 5}), 2),
        cdist(a, square),
        cumprod(a, 1),
        median(a, 2).values,
        cast<float>(searchsorted(sort(x, 0).values, a)),
        distributions::Beta(exp(a), exp(-a)).entropy(),
        ctc_loss(log_softmax(reshape(a, {6, 1, 3}), 2), ones<std::int64_t>(cpu, {1, 2}), 3 * lengths, lengths)};
    std::vector<Floats> flat;
    for (const Floats& part : parts) flat.push_back(flatten(part));
    const Floats all = cat(flat, 0);
    return cat<0>(all, tape.backward(sum(all))[x]);
  };
  Prepared prepared = prepare(function, randn(cpu, {67}));
  auto checked = capture(function);
  auto unchanging = capture_unchanging(function);
  for (int call = 0; call < 3; ++call) {
    const Floats x = randn(cpu, {67}), wanted = function(x);
    std::vector<float> out(static_cast<std::size_t>(wanted.numel()));
    EXPECT_EQ(prepared.run(x.to_vector(), out), ErrorCode::ok);
    EXPECT_EQ(out, wanted.to_vector());
    EXPECT_EQ(checked(x).to_vector(), out);
    EXPECT_EQ(unchanging(x).to_vector(), out);
  }
}

TEST(Numerics, WhatDependsOnValuesRunsPlainOrIsRefusedByName) {
  const Cpu cpu({.seed = 5});
  const auto positives = [](const Floats& x) -> Floats { return 2 * masked_select(x, x > 0); };
  auto checked = capture(positives);
  for (int call = 0; call < 4; ++call) {
    const Floats x = randn(cpu, {20});
    EXPECT_EQ(values(checked(x)), values(positives(x)));
  }
  const Floats x = randn(cpu, {4, 4});
  EXPECT_FAILS("masked_select", prepare(positives, x));
  EXPECT_FAILS("nonzero", prepare([](const Floats& y) { return nonzero(y); }, x));
  EXPECT_FAILS("nms", prepare([](const Floats& y) { return nms(y, select<0>(y, 0), 0.5); }, x));
  EXPECT_FAILS("svd takes memory", prepare([](const Floats& y) { return svd(y).S; }, randn(cpu, {40, 40})));
  optim::LBFGS optimizer(x);
  EXPECT_FAILS("LBFGS",
               prepare([&](const Floats& y) { return optimizer.step([&] { return mse_loss(x, y); }); }, clone(x)));
}

TEST(Numerics, AHostFunctionIsCalledInEachReplay) {
  const Cpu cpu;
  int calls = 0;
  const auto engine = [&calls](std::span<const float> a, std::span<const float> b, std::span<float> result) {
    ++calls;
    result[0] = a[0] * b[1];
    return a[0] >= 0;
  };
  const auto step = [&](const Floats& x) -> Floats { return host_op<Shape<1>>("engine", engine, x, x + 1) + 1; };
  Prepared prepared = prepare(step, ones(cpu, {2}));
  auto captured = capture_unchanging(step);
  calls = 0;
  for (const float first : {2.0F, 3.0F, 4.0F}) {
    float out[1];
    EXPECT_EQ(prepared.run(std::array{first, 5.0F}, out), ErrorCode::ok);
    EXPECT_EQ(out[0], first * 6 + 1);
    EXPECT_EQ(captured(full(cpu, {2}, first)).item(), first * (first + 1) + 1);
  }
  EXPECT_EQ(calls, 6);
  EXPECT_FAILS("engine", step(-ones(cpu, {2})));
  const Floats x = ones(cpu, {2});
  Tape tape;
  tape.watch(x);
  EXPECT_FAILS("has no gradient", step(x));
}

TEST(Numerics, APreparedStepHandsBackWhatItLearned) {
  const Cpu cpu({.seed = 6});
  auto model = build(cpu, nn::Linear<1, 1>{});
  optim::SGD optimizer(model, {.lr = 0.2});
  Prepared prepared = prepare(
      [&](const Tensor<Shape<1>>& x) {
        Tape tape;
        const auto loss = mse_loss(model(x), 3 * x - 1);
        optimizer.step(tape.backward(loss));
        return loss;
      },
      ones<Shape<1>>(cpu));
  const auto before = values(nn::parameters_to_vector(model));
  float loss[1];
  for (int step = 0; step < 200; ++step)
    EXPECT_EQ(prepared.run(std::array{step % 2 == 0 ? 1.0F : -1.0F}, loss), ErrorCode::ok);
  EXPECT_FALSE(prepared.collect());
  prepared.share();
  EXPECT_EQ(values(nn::parameters_to_vector(model)), before);
  EXPECT_TRUE(prepared.collect());
  EXPECT_THAT(values(nn::parameters_to_vector(model)), near({3, -1}));
  EXPECT_FALSE(prepared.collect());
}

TEST(Numerics, WeightNormStartsAsThePlainLayerAndTrainsBothParts) {
  const Cpu cpu({.seed = 7});
  const auto model = build<double>(cpu, nn::WeightNorm(nn::Conv1d(2, 3, 2)));
  std::vector<std::string> keys;
  nn::for_each_parameter(model, [&](std::string_view key, const auto& /*x*/) { keys.emplace_back(key); });
  EXPECT_THAT(keys, testing::UnorderedElementsAre("bias", "weight_g", "weight_v"));
  const Doubles x = normal(cpu, {1, 2, 5});
  EXPECT_THAT(values(model(x)), near(values(conv1d(x, model.parts.weight_v, model.layer.bias))));
  EXPECT_GRADIENTS(1, [&] { return model(x); }, model);
  nn::vector_to_parameters(ones<double>(cpu, {18}), model);
  EXPECT_THAT(values(model.parts.weight_g), testing::Each(1));
  EXPECT_FAILS("must be [18]", nn::vector_to_parameters(ones<double>(cpu, {17}), model));
}

TEST(Numerics, LbfgsResumesFromACheckpointAndSurvivesAFailure) {
  const Cpu cpu;
  const TemporaryFolder folder;
  const auto valley = [](const Doubles& x) {
    return [x] { return sum(square(1 - x)) + 100 * square(select<0>(x, 1) - square(select<0>(x, 0))); };
  };
  const Doubles first = full<double>(cpu, {2}, -1), second = zeros<double>(cpu, {2});
  optim::LBFGS one(first, {.max_iter = 5}), other(second, {.max_iter = 5});
  one.step(valley(first));
  io::save_checkpoint(folder / "state.safetensors", one).check();
  io::load_checkpoint(folder / "state.safetensors", other).check();
  assign(second, first);
  one.step(valley(first)), other.step(valley(second));
  EXPECT_EQ(values(first), values(second));
  int calls = 0;
  EXPECT_FAILS("reshape",
               one.step([&] { return ++calls < 2 ? Doubles(valley(first)()) : Doubles(reshape(first, {3})); }));
  EXPECT_EQ(values(first), values(second));
}

}}  // namespace weft::test
