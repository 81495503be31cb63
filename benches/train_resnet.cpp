#include "resnet.hpp"
#include "train.hpp"

namespace weft::bench {
namespace {

void resnet20(benchmark::State& state) { classify<Shape<64, 3, 32, 32>, 64>(state, ResNet20{}, 10); }

WEFT_WORKLOAD("resnet20", resnet20);

}  // namespace
}  // namespace weft::bench
