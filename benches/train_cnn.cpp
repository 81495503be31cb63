#include "train.hpp"

namespace weft::bench {
namespace {

template <Index In, Index Out>
using ConvRelu = nn::Sequential<nn::Conv2d<In, Out, 3, 1, 1>, nn::ReLU>;

using Cnn = nn::Sequential<ConvRelu<1, 32>, nn::MaxPool2d<2>, ConvRelu<32, 64>, nn::MaxPool2d<2>, nn::Flatten,
                           nn::Linear<3136, 128>, nn::ReLU, nn::Linear<128, 10>>;

template <class D>
void cnn(benchmark::State& state) {
  classify<D, Shape<64, 1, 28, 28>, 64>(state, Cnn{}, 10);
}

WEFT_WORKLOAD("cnn", cnn);

}  // namespace
}  // namespace weft::bench
