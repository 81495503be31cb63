#include "models.hpp"
#include "train.hpp"

namespace weft::bench { namespace {

template <class D>
void unet(benchmark::State& state) {
  regress<D, Shape<8, 3, 64, 64>, Shape<8, 3, 64, 64>>(state, UNet{});
}

WEFT_WORKLOAD("unet", unet);

}}  // namespace weft::bench
