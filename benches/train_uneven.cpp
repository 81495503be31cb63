// Convolutional networks whose channels and extents fit no vector or tile, with 5 x 5 and strided kernels.
#include "resnet.hpp"
#include "train.hpp"

namespace weft::bench { namespace {

template <Index In, Index Out, Index Kernel, Index Stride>
using Layer = nn::Sequential<ConvNorm<In, Out, Kernel, Stride>, nn::ReLU>;

using Odd =
    nn::Sequential<Layer<3, 19, 5, 1>, Layer<19, 37, 3, 2>, Layer<37, 37, 3, 1>, Layer<37, 53, 5, 2>, Head<53, 11>>;

using Wide = nn::Sequential<Layer<3, 24, 5, 2>, Layer<24, 40, 5, 1>, nn::MaxPool2d<2>, Layer<40, 72, 3, 2>,
                            Layer<72, 100, 3, 1>, Head<100, 7>>;

using Narrow =
    nn::Sequential<Layer<1, 7, 5, 1>, Layer<7, 13, 5, 2>, Layer<13, 21, 3, 1>, Layer<21, 27, 3, 2>, Head<27, 5>>;

template <class D>
void odd(benchmark::State& state) {
  classify<D, Shape<24, 3, 45, 45>, 24>(state, Odd{}, 11);
}

template <class D>
void wide(benchmark::State& state) {
  classify<D, Shape<20, 3, 75, 57>, 20>(state, Wide{}, 7);
}

template <class D>
void narrow(benchmark::State& state) {
  classify<D, Shape<50, 1, 37, 41>, 50>(state, Narrow{}, 5);
}

WEFT_WORKLOAD("cnn_odd", odd);
WEFT_WORKLOAD("cnn_wide", wide);
WEFT_WORKLOAD("cnn_narrow", narrow);

}}  // namespace weft::bench
