// Activations as layers. All but GLU keep the shape of their input.
#pragma once

#include "weft/nn/module.hpp"
#include "weft/ops/activation.hpp"
#include "weft/ops/softmax.hpp"

#define WEFT_ACTIVATION(Name, op)                                                              \
  struct Name {                                                                                \
    WEFT_MODULE(Name);                                                                         \
    static auto forward(auto& /*self*/, auto&& x) { return op(std::forward<decltype(x)>(x)); } \
  }

#define WEFT_ACTIVATION_WITH(Name, op, Type, option, preset)                                       \
  struct Name {                                                                                    \
    Type option;                                                                                   \
    WEFT_MODULE(Name, option);                                                                     \
    Name(Type value = preset) : option(value) {}                                                   \
    static auto forward(auto& self, const detail::IsTensor auto& x) { return op(x, self.option); } \
  }

namespace weft::nn { inline namespace WEFT_CONFIG {

/// The op of this name as a layer, which keeps the shape.
WEFT_ACTIVATION(ReLU, relu);
WEFT_ACTIVATION(ReLU6, relu6);
WEFT_ACTIVATION(SELU, selu);
WEFT_ACTIVATION(SiLU, silu);
WEFT_ACTIVATION(Mish, mish);
WEFT_ACTIVATION(Sigmoid, sigmoid);
WEFT_ACTIVATION(LogSigmoid, logsigmoid);
WEFT_ACTIVATION(Tanh, tanh);
WEFT_ACTIVATION(Tanhshrink, tanhshrink);
WEFT_ACTIVATION(Softsign, softsign);
WEFT_ACTIVATION(Hardsigmoid, hardsigmoid);
WEFT_ACTIVATION(Hardswish, hardswish);

/// The op of this name as a layer, with its one option: `LeakyReLU`, `LeakyReLU{0.2}`, `GELU{Approximate::tanh}`.
WEFT_ACTIVATION_WITH(GELU, gelu, Approximate, approximate, Approximate::none);
WEFT_ACTIVATION_WITH(LeakyReLU, leaky_relu, double, negative_slope, 0.01);
WEFT_ACTIVATION_WITH(ELU, elu, double, alpha, 1);
WEFT_ACTIVATION_WITH(CELU, celu, double, alpha, 1);
WEFT_ACTIVATION_WITH(Hardshrink, hardshrink, double, lambd, 0.5);
WEFT_ACTIVATION_WITH(Softshrink, softshrink, double, lambd, 0.5);

/// Along the last axis, or another: `Softmax{1}`. GLU halves that axis.
WEFT_ACTIVATION_WITH(Softmax, softmax, Index, dim, -1);
WEFT_ACTIVATION_WITH(LogSoftmax, log_softmax, Index, dim, -1);
WEFT_ACTIVATION_WITH(GLU, glu, Index, dim, -1);

/// `Hardtanh` or `Hardtanh{0, 6}`.
struct Hardtanh {
  double min_val;
  double max_val;
  WEFT_MODULE(Hardtanh, min_val, max_val);

  Hardtanh(double low = -1, double high = 1) : min_val(low), max_val(high) {}

  static auto forward(auto& self, const detail::IsTensor auto& x) { return hardtanh(x, self.min_val, self.max_val); }
};

/// `Softplus` or `Softplus{{.beta = 2}}`.
struct Softplus {
  double beta;
  double threshold;
  WEFT_MODULE(Softplus, beta, threshold);

  Softplus() : Softplus(SoftplusOptions{}) {}
  explicit Softplus(const SoftplusOptions& options) : beta(options.beta), threshold(options.threshold) {}

  static auto forward(auto& self, const detail::IsTensor auto& x) { return softplus(x, {self.beta, self.threshold}); }
};

/// `Threshold{bound, value}`.
struct Threshold {
  double threshold;
  double value;
  WEFT_MODULE(Threshold, threshold, value);

  Threshold(double bound, double fill) : threshold(bound), value(fill) {}

  static auto forward(auto& self, const detail::IsTensor auto& x) {
    return weft::threshold(x, self.threshold, self.value);
  }
};

/// A LeakyReLU that learns its slope: `PReLU`, or for [N, C, ...] with a slope for each channel, `PReLU{C}`.
struct PReLU {
  Param<Shape<dyn>> weight;
  WEFT_MODULE(PReLU, weight);

  PReLU(Index num_parameters = 1, double slope = 0.25) : weight(num_parameters, init::constant(slope)) {}

  static auto forward(auto& self, const detail::IsTensor auto& x) { return prelu(x, self.weight); }
};

}}  // namespace weft::nn::WEFT_CONFIG

#undef WEFT_ACTIVATION
#undef WEFT_ACTIVATION_WITH
