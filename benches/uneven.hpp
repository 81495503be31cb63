// Convolutional networks whose channels fit no vector or tile, with 5 x 5 and strided kernels.
#pragma once

#include "resnet.hpp"

namespace weft::bench {

template <Index In, Index Out, Index Kernel, Index Stride>
using Layer = nn::Sequential<ConvNorm<In, Out, Kernel, Stride>, nn::ReLU>;

using Odd =
    nn::Sequential<Layer<3, 19, 5, 1>, Layer<19, 37, 3, 2>, Layer<37, 37, 3, 1>, Layer<37, 53, 5, 2>, Head<53, 11>>;

using Wide = nn::Sequential<Layer<3, 24, 5, 2>, Layer<24, 40, 5, 1>, nn::MaxPool2d<2>, Layer<40, 72, 3, 2>,
                            Layer<72, 100, 3, 1>, Head<100, 7>>;

using Narrow =
    nn::Sequential<Layer<1, 7, 5, 1>, Layer<7, 13, 5, 2>, Layer<13, 21, 3, 1>, Layer<21, 27, 3, 2>, Head<27, 5>>;

}  // namespace weft::bench
