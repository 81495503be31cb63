#include "weft/nn/recurrent.hpp"

#include <random>

#include "support.hpp"
#include "weft/nn/state.hpp"
#include "weft/ops/activation.hpp"
#include "weft/ops/math.hpp"

namespace weft { namespace {

using detail::CellKind;
using test::Doubles;
using test::near;
using test::normal;
using test::values;
using State = nn::LSTMState<double>;
using Result = nn::RecurrentResult<Doubles, State>;

State plain_step(CellKind kind, const auto& weights, const Doubles& x, const State& state) {
  const Doubles outer = linear(x, weights.weight_ih, weights.bias_ih);
  const Doubles inner = linear(state.h, weights.weight_hh, weights.bias_hh);
  const auto gate = [&](const Doubles& all, Index number) { return split(all, state.h.size(-1), -1)[number]; };
  const Doubles both = outer + inner;
  if (kind == CellKind::lstm) {
    const Doubles c = sigmoid(gate(both, 1)) * state.c + sigmoid(gate(both, 0)) * tanh(gate(both, 2));
    return {sigmoid(gate(both, 3)) * tanh(c), c};
  }
  if (kind != CellKind::gru) return {kind == CellKind::relu ? relu(both) : tanh(both), state.c};
  const Doubles update = sigmoid(gate(both, 1));
  return {(1 - update) * tanh(gate(outer, 2) + sigmoid(gate(both, 0)) * gate(inner, 2)) + update * state.h, state.c};
}

Result plain_layers(CellKind kind, const auto& weights, Doubles x, const State& first) {
  std::vector<Doubles> last_h, last_c, halves;
  for (Index at = 0; at < weights.size(); ++at) {
    State state{select(first.h, 0, at), select(first.c, 0, at)};
    std::vector<Doubles> outputs(static_cast<std::size_t>(x.size(0)));
    for (Index turn = 0; turn < x.size(0); ++turn) {
      const Index step = halves.empty() ? turn : x.size(0) - 1 - turn;
      state = plain_step(kind, weights[at], select(x, 0, step), state);
      outputs[static_cast<std::size_t>(step)] = state.h;
    }
    last_h.push_back(state.h);
    last_c.push_back(state.c);
    halves.push_back(stack(outputs));
    if (std::ssize(halves) == weights.directions) x = cat(std::exchange(halves, {}), -1);
  }
  return {x, {stack(last_h), stack(last_c)}};
}

// Runs any of the three as if it had a cell state.
Result fused_layers(const auto& model, const Doubles& x, const State& first) {
  if constexpr (std::is_same_v<decltype(model(x).state), State>) {
    return model(x, first);
  } else {
    const auto [output, h] = model(x, first.h);
    return {output, {h, first.c}};
  }
}

// The results and every gradient, end to end.
std::vector<double> outcome(const auto& model, const Doubles& x, const State& first, const auto& function) {
  Tape tape;
  tape.watch(x, first.h, first.c);
  const auto [output, state] = function();
  const Doubles all = cat({flatten(output), flatten(state.h), flatten(state.c)});
  const Gradients gradients = tape.backward(sum(sin(all)));
  std::vector<Doubles> parts{all, flatten(gradients[x]), flatten(gradients[first.h]), flatten(gradients[first.c])};
  nn::for_each_parameter(model,
                         [&](std::string_view, const auto& weight) { parts.push_back(flatten(gradients[weight])); });
  return values(cat(parts));
}

template <class Layer, class Options>
void compare_with_plain_steps(CellKind kind, Options options) {
  const Cpu cpu({.seed = 1, .threads = 3});
  std::mt19937 random(static_cast<unsigned>(kind));
  const auto upto = [&](unsigned most) { return static_cast<Index>(random() % most) + 1; };
  for (int round = 0; round < 12; ++round) {
    const Index steps = upto(5), batch = upto(round % 2 == 0 ? 3 : 20), in = upto(9),
                hidden = upto(round == 7 ? 110 : 36);
    SCOPED_TRACE(testing::Message() << steps << " " << batch << " " << in << " " << hidden);
    options.num_layers = upto(2);
    options.bidirectional = upto(2) == 1;
    options.bias = round % 4 != 0;
    const auto model = build<double>(cpu, Layer(in, hidden, options));
    const Extents extents{model.all_weights.size(), batch, hidden};
    const Doubles x = test::scattered(normal(cpu, {steps, batch, in}));
    const State first{test::scattered(normal(cpu, extents)), normal(cpu, extents)};
    const auto fused = [&] { return outcome(model, x, first, [&] { return fused_layers(model, x, first); }); };
    const test::ForcedGates gates(detail::Forced::serial);
    const std::vector<double> serial = fused();
    EXPECT_THAT(serial,
                near(outcome(model, x, first, [&] { return plain_layers(kind, model.all_weights, x, first); }), 1e-10));

    const std::vector<double> untaped = values(fused_layers(model, x, first).output);
    EXPECT_TRUE(std::equal(untaped.begin(), untaped.end(), serial.begin()));
    detail::force_gate(detail::Gate::recurrent, detail::Forced::parallel);
    detail::tuning.caps[static_cast<int>(detail::Cap::recurrent_rows)] = upto(3);
    EXPECT_EQ(fused(), serial);
  }
}

TEST(Recurrent, AgreesWithPlainStepsAndKeepsItsBitsWhenSplit) {
  compare_with_plain_steps<nn::RNN<>>(CellKind::tanh, nn::RNNOptions{});
  compare_with_plain_steps<nn::RNN<>>(CellKind::relu, nn::RNNOptions{.nonlinearity = nn::Nonlinearity::relu});
  compare_with_plain_steps<nn::GRU<>>(CellKind::gru, nn::GRUOptions{});
  compare_with_plain_steps<nn::LSTM<>>(CellKind::lstm, nn::LSTMOptions{});
}

// In float, the kernel for few rows has its own exponential, and lays the gates out by the hidden size.
TEST(Recurrent, FloatAgreesWithDoubleOnFewRowsAtEveryHiddenSize) {
  const Cpu cpu({.seed = 5});
  const auto output_and_gradient = [](const auto& model, const auto& x) {
    Tape tape;
    tape.watch(x);
    const auto output = model(x).output;
    return values(cast<double>(cat({flatten(output), flatten(tape.backward(sum(output))[x])})));
  };
  const auto compare = [&](const auto& description) {
    const auto model = build(cpu, description);
    const Doubles x = normal(cpu, {4, 2, 3});
    EXPECT_THAT(output_and_gradient(model, cast<float>(x)), near(output_and_gradient(cast<double>(model), x)));
  };
  for (Index hidden = 1; hidden <= 65; ++hidden) {
    SCOPED_TRACE(hidden);
    compare(nn::GRU(3, hidden, {.bidirectional = true}));
    compare(nn::LSTM(3, hidden));
  }
}

TEST(Recurrent, AgreesWithFiniteDifferencesToTheSecondOrder) {
  const Cpu cpu({.seed = 2});
  const auto model = build<double>(cpu, nn::LSTM(2, 3, {.num_layers = 2, .batch_first = true}));
  const Doubles x = normal(cpu, {2, 3, 2});
  const auto last_cell = [&] { return model(x).state.c; };
  EXPECT_GRADIENTS(1, last_cell, x, model);
  EXPECT_GRADIENTS(2, last_cell, x, model);
  const auto gru = build<double>(cpu, nn::GRU(2, 3, {.bidirectional = true}));
  const auto rnn = build<double>(cpu, nn::RNN(2, 3));
  const auto outputs = [&] { return cat<2>(gru(x).output, rnn(x).output); };
  EXPECT_GRADIENTS(2, outputs, x, gru, rnn);
}

TEST(Recurrent, PiecesWithTheStateCarriedOverGiveTheWholeSequence) {
  const Cpu cpu({.seed = 3});
  const auto model = build<double>(cpu, nn::LSTM<5, 17>{{.num_layers = 2, .batch_first = true}});
  const auto x = randn<Shape<4, 9, 5>, double>(cpu);
  const auto [whole, last] = model(x);
  static_assert(std::is_same_v<decltype(whole)::shape_type, Shape<4, 9, dyn>>);
  const auto [front, between] = model(slice<1>(x, 0, 4));
  const auto [nothing, same] = model(slice<1>(x, 4, 4), between);
  const auto [back, end] = model(slice<1>(x, 4), std::pair(same.h, same.c));
  EXPECT_THAT(values(cat<1>(front, nothing, back)), near(values(whole), 1e-14));
  EXPECT_THAT(values(end.c), near(values(last.c), 1e-14));

  const auto [row, row_state] = model(select<0>(x, 2));
  EXPECT_THAT(values(row), near(values(select<0>(whole, 2)), 1e-14));
  EXPECT_EQ(row_state.h.shape(), (Extents{2, 17}));
  EXPECT_EQ(model(slice<0>(x, 0, 0)).output.shape(), (Extents{0, 9, 17}));
}

TEST(Recurrent, CellsTakeOneStep) {
  const Cpu cpu({.seed = 4});
  const Doubles x = normal(cpu, {2, 3});
  const State state{normal(cpu, {2, 4}), normal(cpu, {2, 4})};
  const auto lstm = build<double>(cpu, nn::LSTMCell<3, 4>{});
  EXPECT_THAT(values(lstm(x, nn::LSTMState{state.h, state.c}).c),
              near(values(plain_step(CellKind::lstm, lstm, x, state).c)));
  EXPECT_EQ(lstm(select(x, 0, 0)).h.shape(), Extents(4));
  const auto gru = build<double>(cpu, nn::GRUCell(3, 4, {.bias = false}));
  EXPECT_THAT(values(gru(x, state.h)), near(values(plain_step(CellKind::gru, gru, x, state).h)));
  const auto two_steps = [&] { return gru(x, gru(x)); };
  EXPECT_GRADIENTS(1, two_steps, x, gru);
  const auto rnn = build<double>(cpu, nn::RNNCell<3, 4>{{.nonlinearity = nn::Nonlinearity::relu}});
  EXPECT_THAT(values(rnn(x, state.h)), near(values(plain_step(CellKind::relu, rnn, x, state).h)));
}

struct Tagger {
  nn::GRU<2, 3> gru{{.num_layers = 2, .bias = false, .dropout = 1, .bidirectional = true}};
  WEFT_MODULE(Tagger, gru);
};

TEST(Recurrent, HasPyTorchsKeysAndDropsBetweenLayers) {
  const Cpu cpu;
  auto model = clone(build<double>(cpu, Tagger{}));
  std::string keys;
  nn::for_each_parameter(model, [&](std::string_view key, const auto&) { (keys += key) += " "; });
  EXPECT_EQ(keys,
            "gru.weight_ih_l0 gru.weight_hh_l0 gru.weight_ih_l0_reverse gru.weight_hh_l0_reverse "
            "gru.weight_ih_l1 gru.weight_hh_l1 gru.weight_ih_l1_reverse gru.weight_hh_l1_reverse ");
  const Doubles x = normal(cpu, {4, 2});
  EXPECT_THAT(values(model.gru(x).output), testing::Each(0));
  model.eval();
  EXPECT_THAT(values(model.gru(x).output), testing::Each(testing::Ne(0)));
}

TEST(Recurrent, RefusesBadInput) {
  const Cpu cpu;
  auto gru = build<double>(cpu, nn::GRU(3, 4));
  const Doubles x = normal(cpu, {5, 2, 3});
  EXPECT_FAILS("GRU: [3] with input_size 3", gru(normal(cpu, {3})));
  EXPECT_FAILS("last extent", gru(normal(cpu, {5, 2, 4})));
  EXPECT_FAILS("the state is [2, 4], and must be [1, 2, 4]", gru(x, normal(cpu, {2, 4})));
  EXPECT_FAILS("hidden_size 0", nn::LSTM(3, 0));
  EXPECT_FAILS("num_layers 0", nn::LSTM(3, 4, {.num_layers = 0}));
  EXPECT_FAILS("dropout is 2", nn::GRU(3, 4, {.dropout = 2}));
  EXPECT_FAILS("tanh or relu", nn::RNN(3, 4, {.nonlinearity = nn::Nonlinearity::selu}));
  EXPECT_FAILS("differ", nn::copy_state(gru, build<double>(cpu, nn::GRU(3, 4, {.bidirectional = true}))));
  gru.all_weights[0].weight_hh = normal(cpu, {4, 4});
  EXPECT_FAILS("weight_hh [4, 4]", gru(x));
}

}}  // namespace weft
