// Calls every op, layer, initializer, optimizer and schedule, forward and backward, under the ban on the heap.
// It does so at two sizes, and counts the software double arithmetic: none of that may grow with the tensors.
#include "expect.hpp"

using namespace weft;

namespace {

std::size_t double_operations = 0;

}  // namespace

#ifdef __arm__
#define COUNT_CALLS(name)                                                    \
  extern "C" std::uint64_t __real_##name(std::uint64_t, std::uint64_t);      \
  extern "C" std::uint64_t __wrap_##name(std::uint64_t a, std::uint64_t b) { \
    ++double_operations;                                                     \
    return __real_##name(a, b);                                              \
  }
COUNT_CALLS(__aeabi_dadd)
COUNT_CALLS(__aeabi_dsub)
COUNT_CALLS(__aeabi_dmul)
COUNT_CALLS(__aeabi_ddiv)
COUNT_CALLS(__aeabi_f2d)
COUNT_CALLS(__aeabi_d2f)
#endif

namespace {

using X = Tensor<AnyShape>;
using Indices = Tensor<AnyShape, std::int64_t>;

alignas(8) std::byte memory[1 << 20];

// Between 0.1 and 0.9. The last extent of each is the size.
struct Inputs {
  X matrix, sequence, image, volume;  // [4, n], [2, 4, n], [2, 4, 4, n] and [2, 4, 3, 3, n]
  Indices places, labels;             // [4, n] and [n], below 4
  Index n;

  explicit Inputs(Index size) : n(size) {
    const auto values = [](const Extents& extents) -> X { return rand(extents) * 0.8 + 0.1; };
    matrix = values({4, n});
    sequence = values({2, 4, n});
    image = values({2, 4, 4, n});
    volume = values({2, 4, 3, 3, n});
    places = randint(0, 4, {4, n});
    labels = randint(0, 4, {n});
  }
};

// Runs `body` on a tape, at two sizes.
void check_any(const char* name, const void* body, X (*call)(const void*, const Inputs&)) {
  std::size_t counts[2];
  for (const Index size : {4, 16}) {
    const Inputs in(size);
    const std::size_t before = double_operations;
    Tape tape;
    tape.watch(in.matrix, in.sequence, in.image, in.volume);
    const X total = sum(call(body, in)) + sum(in.matrix);
    static_cast<void>(tape.backward(total));
    counts[size / 16] = double_operations - before;
    if (!expect_ok(take_error()) || !expect(__builtin_isfinite(total.item()), "the result is finite")) {
      board::print("  in ", name);
    }
  }
  if (!expect(counts[0] == counts[1], "double arithmetic does not grow with the size")) board::print("  in ", name);
}

template <class Body>
void check(const char* name, const Body& body) {
  check_any(name, &body, [](const void* erased, const Inputs& in) -> X {
    return cast<float>((*static_cast<const Body*>(erased))(in));
  });
}

#define CHECK(...)                                                                     \
  check(#__VA_ARGS__, [&](const Inputs& in) {                                          \
    [[maybe_unused]] const auto& [x, sequence, image, volume, places, labels, n] = in; \
    return __VA_ARGS__;                                                                \
  })
#define UNARY(op) CHECK(op(x)),
#define BINARY(op) CHECK(op(x, 1.5 - x)),
#define ALONG(op) CHECK(op(x, 1)),
#define CHECK_EACH(form, ...) static_cast<void>((WEFT_EACH(APPLY, form, __VA_ARGS__) 0))
#define APPLY(form, op) form(op)
#define LAYER(input, ...) CHECK(build(__VA_ARGS__)(input))
#define SAME_SHAPE(Layer) LAYER(x, nn::Layer{}),
#define LOSS(Layer) CHECK(nn::Layer{}(x, detach(1 - x))),

void check_elementwise() {
  CHECK_EACH(UNARY, neg, abs, sign, square, floor, ceil, round, trunc, sqrt, rsqrt, reciprocal, exp, expm1, log, log2,
             log10, log1p, erf, ndtr, sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh, atanh, isnan, isinf,
             isfinite, nan_to_num, logical_not, clone, contiguous, detach);
  CHECK_EACH(BINARY, add, sub, mul, div, pow, remainder, fmod, maximum, minimum, atan2, logaddexp, eq, ne, lt, le, gt,
             ge, logical_and, logical_or, logical_xor, isclose);
  CHECK(acosh(x + 1) + pow(x, 2.5) + floor_divide(detach(x), 0.3) + lerp(x, 1 - x, 0.3));
  CHECK(clamp(x, 0.2, 0.7) + clamp_min(x, 0.2) + clamp_max(x, 0.7));
  CHECK(where(x > 0.5, x, 0) + masked_fill(x, x > 0.5, 0) + (allclose(x, x) ? 1 : 0));
  CHECK(cast<float>(cast<float16>(x)) + cast<float>(cast<bfloat16>(x)));
  CHECK_EACH(SAME_SHAPE, ReLU, ReLU6, SELU, SiLU, Mish, Sigmoid, LogSigmoid, Tanh, Tanhshrink, Softsign, Hardsigmoid,
             Hardswish, GELU, LeakyReLU, ELU, CELU, Hardshrink, Softshrink, Softmax, LogSoftmax, GLU, Hardtanh,
             Softplus, PReLU, Identity, Dropout);
  CHECK(gelu(x, Approximate::tanh));
  LAYER(x, nn::Threshold{0.5, 2});
}

void check_creation() {
  CHECK(zeros({4, n}) + ones({4, n}) + full({4, n}, 2) + randn({4, n}) + eye(4, n));
  CHECK(zeros_like(x) + ones_like(x) + full_like(x, 2) + rand_like(x) + randn_like(x) + bernoulli(detach(x)));
  CHECK(arange(n) + randperm(n) + randint(0, 9, {n}));
  CHECK(arange(0.0F, static_cast<float>(n)) + linspace(0, 1, n));
  CHECK(multinomial(detach(x), 2));
  static constexpr float constants[] = {1, 2};
  CHECK(wrap(constants) + tensor({1, 2}) + to(default_device(), tensor(constants)));
  check("writes", [](const Inputs& in) {
    X y = empty(in.matrix.shape());
    assign(y, detach(in.matrix));
    y += 1;
    y -= y / 2;
    y *= 2;
    y /= 3;
    return y;
  });
}

void check_reductions() {
  CHECK_EACH(ALONG, sum, mean, prod, amax, amin, argmax, argmin, any, all, var, stddev, logsumexp, cumsum, argsort,
             softmax, log_softmax);
  CHECK(max(x) + min(x) + vector_norm(x) + sum(normalize(x)));
  CHECK(max(x, 1).values + min(x, 1).values);
  CHECK(sum(sort(x).values) + sum(topk(x, 2).values));
}

void check_shapes() {
  CHECK(squeeze(unsqueeze(unflatten(flatten(reshape(x, {2, -1}), 0), 0, {4, -1}), 0), 0));
  CHECK(expand(transpose(permute(x, {1, 0}), 0, 1), {2, 4, n}));
  CHECK(select(x, 0, 1) + narrow(x, 0, 1, 1) + slice(x, 0, 2, 3));
  CHECK(split(x, 2, 0)[1] + chunk(x, 2, 0)[0] + unbind(x, 0)[3]);
  CHECK(sum(diagonal(x, 0)) + sum(diag(x)) + tril(x) + triu(x));
  CHECK(sum(cat({x, x}, 0)) + sum(stack({x, x}, 0)));
  CHECK(sum(repeat(x, {2, 1})) + sum(repeat_interleave(x, 2, 0)) + roll(x, 1, 1) + flip(x, 1));
  CHECK(gather(x, 0, places) + scatter(x, 0, places, x) + scatter_add(x, 0, places, x));
  CHECK(index_add(x, 1, labels, index_select(x, 1, labels)));
  CHECK(one_hot(labels, 4));
  LAYER(image, nn::Sequential{nn::PixelShuffle(2), nn::PixelUnshuffle(2), nn::Flatten{}, nn::Unflatten(1, {2, -1})});
  LAYER(sequence, nn::Sequential{nn::ZeroPad1d(1), nn::ConstantPad1d(1, 2), nn::ReflectionPad1d(1),
                                 nn::ReplicationPad1d(1), nn::CircularPad1d(1), nn::Dropout1d()});
  LAYER(image, nn::Sequential{nn::ZeroPad2d(1), nn::ConstantPad2d(1, 2), nn::ReflectionPad2d(1),
                              nn::ReplicationPad2d(1), nn::CircularPad2d(1), nn::Dropout2d()});
  LAYER(volume, nn::Sequential{nn::ReflectionPad3d(1), nn::Dropout3d()});
  LAYER(volume, nn::Sequential{nn::ZeroPad3d({1, 0, 0, 0, 0, 0}), nn::ConstantPad3d({1, 0, 0, 0, 0, 0}, 2),
                               nn::ReplicationPad3d({1, 0, 0, 0, 0, 0}), nn::CircularPad3d({1, 0, 0, 0, 0, 0})});
}

void check_products_and_losses() {
  CHECK(matmul(x, transpose(x, 0, 1)) + mm(x, transpose(x, 0, 1)) + sum(bmm(sequence, transpose(sequence, 1, 2))));
  CHECK(outer(select(x, 0, 0), select(x, 0, 1)) + dot(select(x, 0, 0), select(x, 0, 1)));
  LAYER(transpose(x, 0, 1), nn::Residual<nn::Repeated<nn::Linear<4, 4>, 2>>{});
  LAYER(places, nn::Embedding<4, 3>{});
  CHECK_EACH(LOSS, MSELoss, L1Loss, HuberLoss, SmoothL1Loss, KLDivLoss, BCELoss, BCEWithLogitsLoss, CrossEntropyLoss,
             CosineSimilarity);
  CHECK(cross_entropy(transpose(x, 0, 1), labels, {.label_smoothing = 0.1}) +
        nn::NLLLoss{}(transpose(x, 0, 1), labels));
}

void check_images() {
  LAYER(sequence, nn::Sequential<nn::Conv1d<4, 3, 2>, nn::ConvTranspose1d<3, 4, 2>, nn::BatchNorm1d<4>,
                                 nn::InstanceNorm1d<4>, nn::MaxPool1d<2, 1>, nn::AvgPool1d<2, 1>,
                                 nn::AdaptiveMaxPool1d<3>, nn::AdaptiveAvgPool1d<2>, nn::GlobalMaxPool>{});
  LAYER(image, nn::Sequential<nn::Conv2d<4, 3, 2>, nn::ConvTranspose2d<3, 4, 2>, nn::BatchNorm2d<4>,
                              nn::InstanceNorm2d<4>, nn::GroupNorm<2, 4>, nn::MaxPool2d<2, 1>, nn::AvgPool2d<2, 1>,
                              nn::AdaptiveMaxPool2d<3>, nn::AdaptiveAvgPool2d<2>, nn::GlobalAvgPool>{});
  LAYER(volume,
        nn::Sequential<nn::Conv3d<4, 3, 2>, nn::ConvTranspose3d<3, 4, 2>, nn::BatchNorm3d<4>, nn::InstanceNorm3d<4>,
                       nn::MaxPool3d<2, 1>, nn::AvgPool3d<2, 1>, nn::AdaptiveMaxPool3d<3>, nn::AdaptiveAvgPool3d<2>>{});
  for (const auto mode : {Interpolation::nearest, Interpolation::bilinear, Interpolation::bicubic}) {
    LAYER(image, nn::Upsample<2>{{.mode = mode}});
  }
  LAYER(transpose(x, 0, 1), nn::Sequential<nn::LayerNorm<4>, nn::RMSNorm<4>>{});
}

void check_sequences() {
  const auto steps = [](const X& sequence) { return permute(sequence, {2, 0, 1}); };
  CHECK(build(nn::RNN<4, 3>{})(steps(sequence)).output);
  CHECK(build(nn::GRU<4, 3>{})(steps(sequence)).output);
  CHECK(build(nn::LSTM<4, 3>{{.num_layers = 2, .bidirectional = true}})(steps(sequence)).output);
  LAYER(transpose(x, 0, 1), nn::RNNCell<4, 3>{});
  LAYER(transpose(x, 0, 1), nn::GRUCell<4, 3>{});
  CHECK(build(nn::LSTMCell<4, 3>{})(transpose(x, 0, 1)).h);
  CHECK(scaled_dot_product_attention(sequence, sequence, sequence, {.is_causal = true}));
  CHECK(build(nn::MultiheadAttention<4, 2>{})(steps(sequence), steps(sequence), steps(sequence)).output);
  using Encoding = nn::TransformerEncoderLayer<4, 2>;
  using Decoding = nn::TransformerDecoderLayer<4, 2>;
  LAYER(steps(sequence), nn::TransformerEncoder<Encoding, 2>(Encoding({.dim_feedforward = 8})));
  CHECK(build(nn::TransformerDecoder<Decoding, 2>(Decoding({.dim_feedforward = 8})))(steps(sequence), steps(sequence)));
}

void check_autodiff() {
  CHECK(custom_op("twice", [](const X& a) { return a * 2; }, [](const X& g) { return g * 2; }, x));
  CHECK(recompute([](const X& a) { return tanh(a); }, x));
  check("a second derivative", [](const Inputs& in) {
    Tape inner;
    inner.watch(in.matrix);
    return inner.backward(sum(sin(in.matrix)))[in.matrix];
  });
  expect_ok(gradcheck([](const auto& a) { return a * a; }, rand<double>({3})));
}

struct Descent {
  struct Options {
    double lr = 0.1;
  };
  static void update(auto& u, const Options& /*options*/) { u.parameter -= u.lr * u.gradient; }
};

// Steps an optimizer on parameters of the inputs' size.
template <class Optimizer>
void check_optimizer(const char* name) {
  check(name, [](const Inputs& in) {
    const NoGrad pause;
    const X parameter = clone(in.matrix);
    Optimizer optimizer(parameter);
    Tape tape;
    Gradients gradients = tape.backward(sum(parameter * parameter));
    optim::clip_grad_norm(parameter, gradients, 1.0);
    optim::clip_grad_value(parameter, gradients, 0.5);
    optimizer.step(gradients);
    return parameter;
  });
}

void check_training() {
  check_optimizer<optim::SGD<>>("SGD");
  check_optimizer<optim::Adam<>>("Adam");
  check_optimizer<optim::AdamW<>>("AdamW");
  check_optimizer<optim::RMSprop<>>("RMSprop");
  check_optimizer<optim::Adagrad<>>("Adagrad");
  check_optimizer<optim::Optimizer<Descent>>("a user's rule");

  auto model = build(nn::Conv1d<2, 2, 3>{});
  namespace init = nn::init;
  for (const nn::Initializer& each :
       {init::ones(), init::uniform(), init::normal(), init::trunc_normal(), init::xavier_uniform(),
        init::xavier_normal(), init::kaiming_uniform(), init::kaiming_normal(), init::orthogonal(), init::dirac()}) {
    init::apply(model.weight, each);
  }
  for (const nn::Initializer& each : {init::eye(), init::sparse(0.5)}) init::apply(empty({2, 2}), each);
  auto copy = clone(model);
  nn::reset_parameters(copy);
  nn::copy_state(copy, model);
  nn::lerp_state(copy, model, 0.5);
  nn::freeze(copy);
  nn::unfreeze(copy);
  expect(nn::parameter_count(copy) == 14, "a model is counted");

  optim::SGD optimizer(model, {.lr = 1, .momentum = 0.9});
  const auto lowers = [&](auto schedule) {
    const double first = optimizer.lr();
    for (int step = 0; step < 9; ++step) schedule.step();
    expect(optimizer.lr() < first, "a schedule lowers the rate");
  };
  lowers(optim::StepLR(optimizer, {.step_size = 4}));
  lowers(optim::MultiStepLR(optimizer, {.milestones = {2, 5}}));
  lowers(optim::ExponentialLR(optimizer, {.gamma = 0.9}));
  lowers(optim::OneCycleLR(optimizer, {.max_lr = 1, .total_steps = 10}));
  lowers(optim::LambdaLR(optimizer, [](std::int64_t step) { return 1.0 / static_cast<double>(1 + step); }));
  lowers(optim::SequentialLR(optim::LinearLR(optimizer, {.start_factor = 0.5, .total_iters = 2}),
                             optim::CosineAnnealingLR(optimizer, {.T_max = 8}), {.milestone = 2}));
  optim::ReduceLROnPlateau plateau(optimizer, {.patience = 0});
  optimizer.set_lr(1);
  plateau.step(1);
  plateau.step(2);
  expect(optimizer.lr() < 1, "a plateau lowers the rate");
}

}  // namespace

int main() {
  set_default_device(Cpu({.seed = 1, .arena = memory}));
  check_elementwise();
  check_creation();
  check_reductions();
  check_shapes();
  check_products_and_losses();
  check_images();
  check_sequences();
  check_autodiff();
  check_training();
#ifdef __arm__
  expect(double_operations > 0, "double arithmetic is counted");
#endif
  expect(default_device().memory().used_bytes == 0, "nothing leaks");
  board::print("flash ", board::usage().flash_bytes, ", stack ", board::usage().stack_bytes);
  return outcome();
}
