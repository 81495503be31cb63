#include "resnet.hpp"
#include "train.hpp"

namespace weft::bench { namespace {

template <class D>
void resnet20(benchmark::State& state) {
  classify<D, Shape<64, 3, 32, 32>, 64>(state, ResNet20{}, 10);
}

template <class D>
void resnet18(benchmark::State& state) {
  classify<D, Shape<256, 3, 224, 224>, 256, bfloat16>(state, ResNet18{}, 1000);
}

WEFT_WORKLOAD("resnet20", resnet20);
WEFT_GPU_WORKLOAD("resnet18", resnet18);

}}  // namespace weft::bench
