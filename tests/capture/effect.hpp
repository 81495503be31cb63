// A streaming effect for the tests of real-time use: a causal convolution, a GRU and a gain.
#pragma once

#include <weft/weft.hpp>

namespace weft::test {

struct EffectModel {
  nn::Conv1d<1, 8, 3> filter;
  nn::GRU<8, 12> gru;
  nn::Linear<12, 1> head;
  WEFT_MODULE(EffectModel, filter, gru, head);
};

struct Effect {
  // x is [length, 1], and gain is [1].
  Tensor<AnyShape> operator()(const Tensor<AnyShape>& x, const Tensor<AnyShape>& gain) const {
    const Tensor<AnyShape> padded = cat<1>(history, transpose(x, 0, 1));
    assign(history, slice(padded, 1, x.size(0), x.size(0) + 2));
    const auto [output, next] = model.gru(transpose(tanh(model.filter(padded)), 0, 1), h);
    assign(h, next);
    return model.head(output) * gain + x;
  }

  Cpu dev{{.seed = 2, .threads = 1}};
  Built<EffectModel> model = build(dev, EffectModel{});
  Tensor<AnyShape> history = zeros(dev, {1, 2});
  Tensor<AnyShape> h = zeros(dev, {1, 12});
};

inline Prepared prepare_effect(const Effect& effect, Index longest) {
  return prepare([&](const auto& x, const auto& gain) { return effect(x, gain); },
                 up_to(zeros(effect.dev, {longest, 1})), zeros(effect.dev, {1}));
}

}  // namespace weft::test
