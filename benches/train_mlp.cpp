#include "models.hpp"
#include "train.hpp"

namespace weft::bench { namespace {

template <class D>
void tiny(benchmark::State& state) {
  regress<D, Shape<32, 16>, Shape<32, 4>>(state, Mlp<16, 64, 64, 4>{});
}

template <class D>
void mlp(benchmark::State& state) {
  classify<D, Shape<128, 784>, 128>(state, Mlp<784, 512, 256, 10>{}, 10);
}

WEFT_WORKLOAD("tiny", tiny);
WEFT_WORKLOAD("mlp", mlp);

}}  // namespace weft::bench
