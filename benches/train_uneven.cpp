// The networks of uneven.hpp, on images whose extents fit no vector or tile.
#include "train.hpp"
#include "uneven.hpp"

namespace weft::bench { namespace {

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
