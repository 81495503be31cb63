// The fully connected layer.
#pragma once

#include "weft/nn/module.hpp"
#include "weft/ops/matmul.hpp"

namespace weft::nn { inline namespace WEFT_CONFIG {

struct LinearOptions {
  bool bias = true;
};

/// [..., In] to [..., Out]: `Linear<784, 10>`, `Linear<784, 10>{{.bias = false}}`, or `Linear(in, out, {...})`.
template <Index In = dyn, Index Out = dyn>
struct Linear {
  Param<Shape<Out, In>> weight;
  Param<Shape<Out>> bias;
  WEFT_MODULE(Linear, weight, bias);

  Linear() : Linear(LinearOptions{}) {}

  explicit Linear(const LinearOptions& options) : Linear(In, Out, options) {
    static_assert(In != dyn && Out != dyn, "Linear: give the features, as Linear<in, out> or Linear(in, out)");
  }

  Linear(Index in_features, Index out_features, const LinearOptions& options = {})
      : weight({out_features, in_features}, init::fan_in_uniform(in_features)),
        bias(out_features, weight.initializer, options.bias) {}

  static auto forward(auto& self, const detail::IsTensor auto& x) { return linear(x, self.weight, self.bias); }
  static void weft_offer(auto& self, auto& plan) { plan.add_matrix(self.weight); }
};

}}  // namespace weft::nn::WEFT_CONFIG
