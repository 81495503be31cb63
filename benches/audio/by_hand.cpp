#include "by_hand.hpp"

#include <Eigen/Core>
#include <stdexcept>
#include <utility>

namespace weft::bench {
namespace {

// Each gate is padded to whole vectors, since Eigen would work out a tail's sigmoid and tanh one by one.
template <int Hidden>
class Gru {
 public:
  explicit Gru(const GruWeights& weights) : head_bias_(weights.head_bias) {
    for (int from = 0; from < 3 * Hidden; ++from) {
      const int to = from / Hidden * padded + from % Hidden;
      weight_ih_[to] = weights.weight_ih[from];
      bias_ih_[to] = weights.bias_ih[from];
      bias_hh_[to] = weights.bias_hh[from];
      for (int k = 0; k < Hidden; ++k) weight_hh_(to, k) = weights.weight_hh[from * Hidden + k];
    }
    for (int k = 0; k < Hidden; ++k) head_[k] = weights.head_weight[k];
  }

  [[gnu::flatten]] void operator()(std::span<const float> input, std::span<float> output) {
    for (std::size_t i = 0; i < input.size(); ++i) {
      const Gates outer = weight_ih_ * input[i] + bias_ih_;
      // Column by column keeps the sums in registers, and beats Eigen's own products at most sizes.
      Gates inner = bias_hh_;
      for (int k = 0; k < Hidden; ++k) inner += weight_hh_.col(k) * state_[k];
      const State reset = (gate(outer, 0) + gate(inner, 0)).logistic();
      const State update = (gate(outer, 1) + gate(inner, 1)).logistic();
      const State fresh = (gate(outer, 2) + reset * gate(inner, 2)).tanh();
      state_ = fresh + update * (state_ - fresh);
      output[i] = (head_ * state_).sum() + head_bias_;
    }
  }

 private:
  static constexpr int padded = (Hidden + 7) / 8 * 8;
  using State = Eigen::Array<float, padded, 1>;
  using Gates = Eigen::Array<float, 3 * padded, 1>;
  using Weight = Eigen::Array<float, 3 * padded, Hidden>;

  static auto gate(const Gates& all, int number) { return all.template segment<padded>(number * padded); }

  Weight weight_hh_ = Weight::Zero();
  Gates weight_ih_ = Gates::Zero(), bias_ih_ = Gates::Zero(), bias_hh_ = Gates::Zero();
  State state_ = State::Zero(), head_ = State::Zero();
  float head_bias_;
};

template <std::size_t I = 0>
Processor of_size(const GruWeights& weights) {
  if constexpr (I == std::size(hidden_sizes)) {
    throw std::invalid_argument("no loop was compiled for this hidden size");
  } else {
    if (std::ssize(weights.head_weight) == hidden_sizes[I]) return Gru<hidden_sizes[I]>(weights);
    return of_size<I + 1>(weights);
  }
}

}  // namespace

Processor gru_by_hand(const GruWeights& weights) { return of_size(weights); }

}  // namespace weft::bench
