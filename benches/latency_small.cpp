// Small models on one input, where the cost of a call counts as much as its arithmetic.
#include "latency.hpp"
#include "models.hpp"

namespace weft::bench { namespace {

template <Mode How, class Description, class Input>
void infer(benchmark::State& state) {
  auto model = build(default_device(), Description());
  model.eval();
  time_step<How>(state, [&](const auto& x) { return model(x); }, randn<Input>());
}

template <Mode How>
void tiny(benchmark::State& state) {
  infer<How, Mlp<16, 64, 64, 4>, Shape<1, 16>>(state);
}

template <Mode How>
void cnn(benchmark::State& state) {
  infer<How, Cnn, Shape<1, 1, 28, 28>>(state);
}

template <Mode How>
void lstm_step(benchmark::State& state) {
  const auto cell = build(default_device(), nn::LSTMCell<32, 128>());
  const auto step = [&](const auto& x, const auto& h, const auto& c) { return cell(x, nn::LSTMState{h, c}); };
  time_step<How>(state, step, randn<Shape<1, 32>>(), randn<Shape<1, 128>>(), randn<Shape<1, 128>>());
}

WEFT_LATENCY("tiny/eager", tiny<Mode::eager>);
WEFT_LATENCY("tiny/checked", tiny<Mode::checked>);
WEFT_LATENCY("tiny/captured", tiny<Mode::captured>);
WEFT_LATENCY("cnn/eager", cnn<Mode::eager>);
WEFT_LATENCY("cnn/checked", cnn<Mode::checked>);
WEFT_LATENCY("cnn/captured", cnn<Mode::captured>);
WEFT_LATENCY("lstm_step/eager", lstm_step<Mode::eager>);
WEFT_LATENCY("lstm_step/checked", lstm_step<Mode::checked>);
WEFT_LATENCY("lstm_step/captured", lstm_step<Mode::captured>);

}}  // namespace weft::bench
