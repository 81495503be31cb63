// For each gate, computations of any size that go through it. The test of the split and the calibration share them.
#pragma once

#include <functional>
#include <memory>
#include <vector>
#include <weft/weft.hpp>

namespace weft::test {

using Values = Tensor<AnyShape>;

// One computation, with its inputs made. `run` gives the result, and gradients flow to `inputs`.
struct Computation {
  Index work;  // as its gate counts it
  std::vector<Values> inputs;
  std::function<Values()> run;
};

struct Probe {
  const char* name;
  detail::Gate gate;
  std::vector<detail::Cap> caps;
  Computation (*make)(const Cpu& dev, Index scale);  // the work grows in proportion to `scale`
};

inline Values image(const Cpu& dev, Index batch, Index channels, Index height, Index width) {
  return permute<0, 3, 1, 2>(randn(dev, {batch, height, width, channels}));
}

template <class Function>
Computation unary(const Values& x, Function function, Index work_per_element = 1) {
  return {x.numel() * work_per_element, {x}, [=]() -> Values { return function(x); }};
}

template <class Function>
Computation binary(const Values& x, const Values& w, Index work, Function function) {
  return {work, {x, w}, [=]() -> Values { return function(x, w); }};
}

template <class Description>
Computation recurrent(const Cpu& dev, Index scale, Index gates) {
  const auto layer = std::make_shared<Built<Description>>(build(dev, Description(8, 24)));
  const Values x = randn(dev, {4, 9 * scale, 8});
  return {36 * scale * 24 * 24 * gates, {x}, [=]() -> Values { return (*layer)(x).output; }};
}

// The first probe of a gate is the one that calibrates it.
inline std::vector<Probe> probes() {
  using detail::Cap;
  using detail::Gate;
  // clang-format off
  return {
    {"add", Gate::elementwise, {Cap::elementwise_elements}, [](const Cpu& dev, Index n) {
       return binary(randn(dev, {n, 501}), randn(dev, {n, 501}), 501 * n, [](auto& a, auto& b) { return a + b; }); }},
    {"broadcast", Gate::elementwise, {Cap::elementwise_elements}, [](const Cpu& dev, Index n) {
       return binary(image(dev, n, 3, 7, 9), randn(dev, {3, 7, 1}), 189 * n, [](auto& a, auto& b) { return tanh(a * b); }); }},
    {"copy", Gate::elementwise, {Cap::elementwise_elements}, [](const Cpu& dev, Index n) {
       return unary(image(dev, 9 * n, 9, 3, 4), [](auto& x) { return cat({contiguous(x), x}, 1); }); }},
    {"sum", Gate::reduction, {Cap::reduction_outputs}, [](const Cpu& dev, Index n) {
       return unary(randn(dev, {9 * n, 150}), [](auto& x) { return sum(x, 1); }); }},
    {"statistics", Gate::reduction, {Cap::reduction_outputs}, [](const Cpu& dev, Index n) {
       return unary(randn(dev, {300 * n, 130}), [](auto& x) { return var(x, 0) + amax(x, 0) + mean(x); }); }},
    {"softmax", Gate::softmax, {Cap::softmax_rows}, [](const Cpu& dev, Index n) {
       return unary(randn(dev, {9 * n, 65}), [](auto& x) { return softmax(x, 1); }); }},
    {"cross_entropy", Gate::softmax, {Cap::softmax_rows}, [](const Cpu& dev, Index n) {
       return unary(randn(dev, {19 * n, 11}), [y = randint(dev, 0, 11, {19 * n})](auto& x) { return cross_entropy(x, y); }); }},
    {"cumsum", Gate::scan, {Cap::scan_rows}, [](const Cpu& dev, Index n) {
       return unary(randn(dev, {9 * n, 40}), [](auto& x) { return cumsum(x, 1); }); }},
    {"randn", Gate::random, {Cap::random_elements}, [](const Cpu& dev, Index n) {
       return Computation{201 * n, {}, [=]() -> Values { return randn(dev, {201 * n}); }}; }},
    {"gather", Gate::indexing, {Cap::indexing_rows}, [](const Cpu& dev, Index n) {
       return unary(randn(dev, {9 * n, 40}), [at = randint(dev, 0, 40, {9 * n, 40})](auto& x) { return gather(x, 1, at); }); }},
    {"sort", Gate::indexing, {Cap::indexing_rows}, [](const Cpu& dev, Index n) {
       return unary(randn(dev, {9 * n, 20}), [](auto& x) { return sort(x).values; }); }},
    {"embedding", Gate::embedding, {Cap::embedding_rows}, [](const Cpu& dev, Index n) {
       const Values weight = randn(dev, {20, 64});
       return Computation{30 * n * 64, {weight}, [=, at = randint(dev, 0, 20, {30 * n})]() -> Values { return embedding(at, weight); }}; }},
    {"matmul", Gate::matmul, {Cap::matmul_rows}, [](const Cpu& dev, Index n) {
       return binary(randn(dev, {9 * n, 50}), randn(dev, {50, 64}), 9 * n * 3200, [](auto& a, auto& b) { return matmul(a, b); }); }},
    {"conv2d", Gate::convolution, {Cap::convolution_positions}, [](const Cpu& dev, Index n) {
       return binary(image(dev, n, 8, 6, 5), randn(dev, {16, 8, 3, 3}), 30 * n * 1152,
                     [](auto& x, auto& w) { return conv2d(x, w, {.padding = 1}); }); }},
    {"strided", Gate::convolution, {Cap::convolution_positions}, [](const Cpu& dev, Index n) {
       return binary(image(dev, n, 6, 9, 8), randn(dev, {6, 3, 3, 2}), 16 * n * 108,
                     [](auto& x, auto& w) { return conv_transpose2d(conv2d(x, w, {.stride = 2, .groups = 2}), w, {.stride = 2}); }); }},
    {"depthwise", Gate::convolution, {Cap::convolution_positions}, [](const Cpu& dev, Index n) {
       return binary(image(dev, n, 19, 7, 6), randn(dev, {19, 1, 3, 3}), 20 * n * 171,
                     [](auto& x, auto& w) { return conv2d(x, w, {.groups = 19}); }); }},
    {"max_pool2d", Gate::pooling, {Cap::pooling_outputs}, [](const Cpu& dev, Index n) {
       return unary(image(dev, n, 32, 8, 6), [](auto& x) { return max_pool2d(x, 2); }); }},
    {"overlapping", Gate::pooling, {Cap::pooling_outputs, Cap::pooling_channels}, [](const Cpu& dev, Index n) {
       return unary(image(dev, n, 19, 9, 8), [](auto& x) { return avg_pool2d(max_pool2d(x, 3, {.stride = 1}), 3, {.stride = 2}); }); }},
    {"bilinear", Gate::upsampling, {Cap::upsampling_rows}, [](const Cpu& dev, Index n) {
       return unary(image(dev, n, 16, 5, 4), [](auto& x) { return interpolate(x, {.scale_factor = 2, .mode = Interpolation::bilinear}); }, 4); }},
    {"layer_norm", Gate::normalization, {Cap::normalization_rows}, [](const Cpu& dev, Index n) {
       return binary(randn(dev, {9 * n, 70}), randn(dev, {70}), 630 * n, [](auto& x, auto& w) { return layer_norm(x, 70, w); }); }},
    {"batch_norm", Gate::normalization, {Cap::normalization_rows}, [](const Cpu& dev, Index n) {
       return binary(image(dev, 3 * n, 10, 9, 9), randn(dev, {10}), 2430 * n,
                     [](auto& x, auto& w) { return group_norm(batch_norm(x, {}, {}, w, {}, {.training = true}), 2, w); }); }},
    {"attention", Gate::attention, {Cap::attention_heads}, [](const Cpu& dev, Index n) {
       return binary(randn(dev, {n, 9, 10, 16}), randn(dev, {n, 9, 10, 16}), 900 * n * 32,
                     [](auto& q, auto& k) { return scaled_dot_product_attention(q, k, k, {.is_causal = true}); }); }},
    {"LSTM", Gate::recurrent, {Cap::recurrent_rows}, [](const Cpu& dev, Index n) { return recurrent<nn::LSTM<>>(dev, n, 4); }},
    {"GRU", Gate::recurrent, {Cap::recurrent_rows}, [](const Cpu& dev, Index n) { return recurrent<nn::GRU<>>(dev, n, 3); }},
    {"AdamW", Gate::optimizer, {Cap::optimizer_elements}, [](const Cpu& dev, Index n) {
       const std::array<Values, 2> parameters{randn(dev, {37}), randn(dev, {300 * n})};
       const auto gradients = std::make_shared<Gradients>();
       for (const Values& parameter : parameters) gradients->set(parameter, randn_like(parameter));
       return Computation{300 * n + 37, {}, [=, optimizer = std::make_shared<optim::AdamW<>>(parameters)] {
         optimizer->step(*gradients);
         return detach(parameters[1]);
       }}; }},
  };
  // clang-format on
}

}  // namespace weft::test
