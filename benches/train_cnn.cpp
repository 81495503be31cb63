#include "models.hpp"
#include "train.hpp"

namespace weft::bench { namespace {

template <class D>
void cnn(benchmark::State& state) {
  classify<D, Shape<64, 1, 28, 28>, 64>(state, Cnn{}, 10);
}

WEFT_WORKLOAD("cnn", cnn);

}}  // namespace weft::bench
