// The network of train.py, with the state that lets it take a signal in pieces.
#pragma once

#include <vector>
#include <weft/weft.hpp>

namespace audio {

using namespace weft;

inline constexpr Index hidden = 16, channels = 8, taps = 3;
inline constexpr Index dilations[] = {1, 2, 4, 8, 16, 32};

using Frames = Tensor<Shape<dyn, channels>>;

// All that the network remembers of the signal so far. It starts as zeros, like the padding in train.py.
struct State {
  explicit State(const Cpu& dev) : gru(zeros(dev, {1, hidden})) {
    for (const Index dilation : dilations) histories.emplace_back(zeros(dev, {(taps - 1) * dilation, channels}));
  }

  Tensor<Shape<1, hidden>> gru;
  std::vector<Frames> histories;  // each convolution's latest input
};

struct Network {
  nn::GRU<1, hidden> gru;
  nn::Linear<hidden, channels> mix;
  std::vector<nn::Conv1d<>> layers;
  nn::Linear<channels, 1> head;
  WEFT_MODULE(Network, gru, mix, layers, head);

  Network() {
    for (const Index dilation : dilations)
      layers.push_back(nn::Conv1d(channels, channels, taps, {.dilation = dilation}));
  }

  // [length, 1] to [length, 1]. The state is written in place, which is how `prepare` knows it from the weights.
  static auto forward(auto& self, const auto& samples, const State& state) {
    const auto [output, next] = self.gru(samples, state.gru);
    assign(state.gru, next);
    Frames x = self.mix(output);
    for (std::size_t i = 0; i < self.layers.size(); ++i) {
      const Frames& history = state.histories[i];
      const Frames padded = cat<0>(history, x);
      assign(history, narrow<0>(padded, x.size(0), history.size(0)));
      x = x + transpose<0, 1>(tanh(self.layers[i](transpose<0, 1>(padded))));
    }
    return self.head(x);
  }

  // For training: whole clips, [batch, length], each of which follows silence.
  static Tensor<Shape<dyn, dyn>> forward(auto& self, const Tensor<Shape<dyn, dyn>>& clips) {
    Tensor<AnyShape> x = permute<1, 2, 0>(self.mix(self.gru(unsqueeze<2>(transpose(clips))).output));
    for (std::size_t i = 0; i < self.layers.size(); ++i)
      x = x + tanh(self.layers[i](pad(x, {(taps - 1) * dilations[i], 0})));
    return select<2>(self.head(transpose<1, 2>(x)), 0);
  }
};

}  // namespace audio
