// Runs and trains what `weft generate` wrote, with its weights in flash. `generate_headers` makes the headers.
#include "cnn/model.hpp"
#include "cnn/weights.hpp"
#include "expect.hpp"
#include "policy/model.hpp"
#include "policy/weights.hpp"
#include "samples.hpp"
#include "small/model.hpp"
#include "small/weights.hpp"

using namespace weft;

alignas(64) std::byte memory[100'000];

template <class... X>
auto first(const std::tuple<X...>& outputs) {
  return std::get<0>(outputs);
}
auto first(const auto& output) { return output; }

int main() {
  const Cpu dev({.arena = memory});
  const auto sample = [&](const char* key) { return io::wrap_tensor(dev, samples, key).value(); };
  const auto agrees = [&](const auto& result, const char* key) {
    return amax(abs(first(result) - sample(key))).item() <= 1e-5F * amax(abs(sample(key))).item();
  };
  const auto policy = io::wrap_model(dev, Policy{}, Policy_weights).value();
  expect(agrees(policy(sample("x"), sample("h"), sample("c")), "action"), "the policy gives the file's answer");

  auto cnn = io::wrap_model(dev, Cnn{}, Cnn_weights).value();
  cnn.eval();
  expect(agrees(cnn(sample("image")), "scores"), "the CNN gives the file's answer");

  const auto small = io::wrap_model(dev, Small{}, Small_weights).value();
  expect(agrees(small(sample("image")), "rough_scores"), "the quantized CNN gives its file's answer");

  const auto learns = [&](const auto& model) {
    nn::unfreeze(model);
    optim::SGD optimizer(model, {.lr = 0.05});
    for (int step = 0; step < 40; ++step) {
      Tape tape;
      optimizer.step(tape.backward(cross_entropy(model(sample("image")), arange(dev, 1))));
    }
    return cross_entropy(model(sample("image")), arange(dev, 1)).item() < 0.1F;
  };
  expect(learns(cnn), "the CNN learns");
  expect(learns(small), "the float head of the quantized CNN learns");
  return outcome();
}
