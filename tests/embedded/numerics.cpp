// The features of a sound, and a Kalman filter through a Jacobian, with no heap.
#include "expect.hpp"

using namespace weft;

namespace {

alignas(8) std::byte memory[96 << 10];

// From torchaudio.transforms.MFCC(16000, 8, melkwargs=dict(n_fft=400, hop_length=160, n_mels=20)): the third frame.
constexpr float cepstrum[] = {82.31154F, -14.47833F, -2.98026F, -8.84391F, -7.54182F, -1.07939F, -1.72687F, -7.18726F};

void check_features(const Cpu& dev) {
  const auto sound = cast<float>(remainder(square(arange(dev, 800)) * 7, 101)) / 101 - 0.5;
  const auto features = mfcc(sound, {.n_mfcc = 8, .mel = {.n_fft = 400, .hop_length = 160, .n_mels = 20}});
  expect(features.size(1) == 6, "there are six frames");
  for (Index i = 0; i < 8; ++i)
    expect(abs(select<0>(select<1>(features, 2), i) - cepstrum[i]).item() < 1e-3F, "an MFCC is torchaudio's");
}

// It sees only a pendulum's angle, and finds its speed.
void check_filter(const Cpu& dev) {
  using State = Tensor<Shape<2>>;
  const auto swing = [](const State& x) -> State {
    return x + 0.05 * stack<0>(select<0>(x, 1), -sin(select<0>(x, 0)));
  };
  const auto sensor = tensor<Shape<1, 2>>(dev, {1, 0});
  State truth = tensor<Shape<2>>(dev, {0.5, 1}), estimate = zeros<Shape<2>>(dev);
  Tensor<Shape<2, 2>> doubt = eye(dev, 2);
  for (int step = 0; step < 20; ++step) {
    const auto slopes = jacobian(swing, estimate);
    truth = swing(truth), estimate = swing(estimate);
    doubt = matmul(matmul(slopes, doubt), transpose(slopes));
    const auto seen = matmul(sensor, doubt);
    const auto gain = transpose(cholesky_solve(seen, cholesky(matmul(seen, transpose(sensor)) + 1e-4)));
    estimate = estimate + matmul(gain, matmul(sensor, truth - estimate));
    doubt = doubt - matmul(gain, seen);
  }
  expect(amax(abs(estimate - truth)).item() < 1e-2F, "the filter finds the state");
  expect(amax(abs(matmul(doubt, solve(doubt, truth)) - truth)).item() < 1e-3F, "solve solves");
}

}  // namespace

int main() {
  const Cpu dev({.seed = 1, .arena = memory});
  check_features(dev);
  check_filter(dev);
  board::print("flash ", board::usage().flash_bytes, ", stack ", board::usage().stack_bytes, ", arena ",
               dev.memory().peak_bytes);
  return outcome();
}
