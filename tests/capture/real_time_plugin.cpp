// A plug-in whose host calls it on threads that it has never seen.
#include <span>

#include "capture/effect.hpp"

namespace {

using namespace weft;

struct Training {
  Tensor<AnyShape> operator()(const Tensor<AnyShape>& x) {
    Tape tape;
    const auto loss = mean(model(x));
    optimizer.step(tape.backward(loss));
    return loss;
  }

  using Net = nn::Sequential<nn::Conv1d<2, 8, 3>, nn::ReLU, nn::Dropout, nn::Linear<30, 4>>;
  Built<Net> model;
  optim::Adam<> optimizer{model};
};

struct Instance {
  explicit Instance(Index longest) : prepared(test::prepare_effect(effect, longest)) {}

  test::Effect effect;
  Prepared prepared;
  Tensor<AnyShape> batch = randn(effect.dev, {16, 2, 32});
  Tensor<AnyShape> loss;
  CapturedUnchanging<Training> step{Training{build(effect.dev, Training::Net{})}};
};

}  // namespace

extern "C" {

[[gnu::visibility("default")]] void* create(int longest) { return new Instance(longest); }
[[gnu::visibility("default")]] void destroy(void* instance) { delete static_cast<Instance*>(instance); }
[[gnu::visibility("default")]] void publish(void* instance) { static_cast<Instance*>(instance)->prepared.publish(); }
[[gnu::visibility("default")]] void reset(void* instance) { static_cast<Instance*>(instance)->prepared.reset(); }

[[gnu::visibility("default")]] bool process(void* instance, float* samples, int length) {
  const std::span<float> block(samples, static_cast<std::size_t>(length));
  const float gain[] = {0.5F};
  return static_cast<Instance*>(instance)->prepared.run(block, gain, block) == ErrorCode::ok;
}

[[gnu::visibility("default")]] void train(void* instance) {
  auto& self = *static_cast<Instance*>(instance);
  self.loss = self.step(self.batch);
}
}
