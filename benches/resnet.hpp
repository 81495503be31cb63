// The residual networks of peers/workloads.py.
#pragma once

#include <type_traits>
#include <weft/weft.hpp>

namespace weft::bench {

template <Index In, Index Out, Index Kernel, Index Stride>
struct ConvNorm {
  nn::Conv2d<In, Out, Kernel, Stride, Kernel / 2> conv{{.bias = false}};
  nn::BatchNorm2d<Out> norm;
  WEFT_MODULE(ConvNorm, conv, norm);

  static auto forward(auto& self, const auto& x) { return self.norm(self.conv(x)); }
};

template <Index In, Index Out = In, Index Stride = 1>
struct BasicBlock {
  nn::Sequential<ConvNorm<In, Out, 3, Stride>, nn::ReLU, ConvNorm<Out, Out, 3, 1>> body;
  std::conditional_t<In == Out && Stride == 1, nn::Identity, ConvNorm<In, Out, 1, Stride>> skip;
  WEFT_MODULE(BasicBlock, body, skip);

  static auto forward(auto& self, const auto& x) { return relu(self.body(x) + self.skip(x)); }
};

template <Index In, Index Out, Index Stride, Index Depth>
using Stage = nn::Sequential<BasicBlock<In, Out, Stride>, nn::Repeated<BasicBlock<Out>, Depth - 1>>;

template <Index Width, Index Classes>
using Head = nn::Sequential<nn::AdaptiveAvgPool2d<1>, nn::Flatten, nn::Linear<Width, Classes>>;

using ResNet20 = nn::Sequential<ConvNorm<3, 16, 3, 1>, nn::ReLU, Stage<16, 16, 1, 3>, Stage<16, 32, 2, 3>,
                                Stage<32, 64, 2, 3>, Head<64, 10>>;

using ResNet18 = nn::Sequential<ConvNorm<3, 64, 7, 2>, nn::ReLU, nn::MaxPool2d<3, 2, 1>, Stage<64, 64, 1, 2>,
                                Stage<64, 128, 2, 2>, Stage<128, 256, 2, 2>, Stage<256, 512, 2, 2>, Head<512, 1000>>;

}  // namespace weft::bench
