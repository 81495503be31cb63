// A GRU from one sample to one sample, as one would write it without Weft.
#pragma once

#include <functional>
#include <span>
#include <vector>

namespace weft::bench {

inline constexpr int hidden_sizes[] = {8, 9, 12, 16, 20, 24, 27, 32, 37, 40};

// As PyTorch keeps them.
struct GruWeights {
  std::vector<float> weight_ih, weight_hh, bias_ih, bias_hh, head_weight;
  float head_bias;
};

// Turns a block of input into one of output, and keeps its state.
using Processor = std::function<void(std::span<const float>, std::span<float>)>;

// The hidden size must be one of `hidden_sizes`.
Processor gru_by_hand(const GruWeights& weights);

}  // namespace weft::bench
