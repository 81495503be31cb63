// Prints what Weft makes of ordinary and special numbers. check_fast_math compares builds of it with different flags.
#include <cstdio>
#include <weft/weft.hpp>

using namespace weft;

namespace {

using Floats = Tensor<AnyShape>;

// The flags let a compiler drop such numbers where it can see them.
float from_bits(std::uint32_t bits) {
  const volatile std::uint32_t hidden = bits;
  return std::bit_cast<float>(std::uint32_t{hidden});
}

template <class S, class T>
void show(const char* name, const Tensor<S, T>& x) {
  std::printf("%s", name);
  for (const double value : cast<double>(x).to_vector()) std::printf(" %.17g", value);
  std::printf("\n");
}

template <class Action>
void show_refusal(const char* name, Action action) {
  try {
    action();
    std::printf("%s 0\n", name);
  } catch (const Error&) {
    std::printf("%s 1\n", name);
  }
}

#define SHOW(...) show(#__VA_ARGS__ ":", __VA_ARGS__)

void show_elementwise(const Floats& x) {
  const Floats column = unsqueeze(x, 1);
  SHOW(exp(x)), SHOW(expm1(x)), SHOW(log(x)), SHOW(log1p(x)), SHOW(sin(x)), SHOW(sqrt(x)), SHOW(rsqrt(x));
  SHOW(tanh(x)), SHOW(sigmoid(x)), SHOW(silu(x)), SHOW(gelu(x)), SHOW(relu(x));
  SHOW(round(x)), SHOW(ceil(x)), SHOW(isnan(x)), SHOW(isinf(x)), SHOW(isfinite(x)), SHOW(nan_to_num(x));
  SHOW(column / x), SHOW(column <= x), SHOW(maximum(column, x)), SHOW(floor_divide(column, x)), SHOW(pow(column, x));
  SHOW(cast<std::int32_t>(x)), SHOW(cast<bool>(x)), SHOW(cast<float16>(x)), SHOW(exp(cast<double>(x)));
}

void show_reductions(const Floats& x, const Floats& infinity) {
  const Floats pairs = stack({x, flip(x, {0})}, 1);
  SHOW(amax(pairs, 1)), SHOW(argmax(pairs, 1)), SHOW(sum(pairs, 1)), SHOW(softmax(pairs, 1)), SHOW(argsort(x));
  SHOW(vector_norm(pairs, 1, false, {.ord = infinity.item()}));
}

// Only the results that read the infinity through a tap that is not 0 may have it.
void show_windows(const Cpu& dev, float infinity, float nan) {
  const Floats image = reshape(tensor(dev, {1.F, 2.F, 3.F, infinity, 5.F, 6.F, 7.F, 8.F, nan, 9.F}), {1, 1, 10});
  SHOW(conv1d(image, reshape(tensor(dev, {1.F, 0.F, -2.F}), {1, 1, 3}), {}, {.padding = 1}));
  SHOW(max_pool1d(image, 2));
}

void show_training(const Cpu& dev, float nan) {
  auto layer = build(dev, nn::Linear<1, 1>{});
  optim::SGD sgd(layer, {.lr = 0.1});
  optim::GradScaler scaler(dev);
  for (const float input : {1e37F, 2.F}) {
    Tape tape;
    auto gradients = tape.backward(scaler.scale(sum(layer(full<Shape<1, 1>>(dev, input)))));
    scaler.step(sgd, gradients);
    SHOW(layer.weight);
  }
  show_refusal("a learning rate of NaN:", [&] { optim::SGD(layer, {.lr = nan}); });
}

}  // namespace

int main() {
  const Cpu dev;
  const float infinity = from_bits(0x7F800000);
  const float nan = from_bits(0x7FC00000);
  const Floats x = tensor(dev, {from_bits(0xFF800000), -100.F, -21.F, -3.3F, -1.F, -0.5F, from_bits(0x80000000), 0.F,
                                1e-9F, 0.3F, 1.F, 2.5F, 3.F, 3.1F, 21.F, 100.F, 3e9F, nan, infinity});
  show_elementwise(x);
  show_reductions(x, full(dev, {1}, infinity));
  show_windows(dev, infinity, nan);
  show_training(dev, nan);
#if defined(__FAST_MATH__) && defined(__OPTIMIZE__)
  if ((from_bits(0x3F800000) + 1e9F) - 1e9F != 1) std::printf("the program has lost its own flags: 1\n");
#endif
}
