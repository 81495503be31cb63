#include "models.hpp"
#include "train.hpp"

namespace weft::bench { namespace {

template <class D, class Compute, Index Batch, Index Vocabulary, Index Context, Index Width, Index Heads, Index Depth>
void next_token(benchmark::State& state) {
  train<D, Compute>(state, Gpt<Vocabulary, Context, Width, Heads, Depth>{}, [](const D& dev) {
    return std::pair(randint<Shape<Batch, Context>>(dev, 0, Vocabulary),
                     randint<Shape<Batch * Context>>(dev, 0, Vocabulary));
  });
}

template <class D>
void gpt(benchmark::State& state) {
  next_token<D, float, 12, 65, 64, 128, 4, 4>(state);
}

template <class D>
void gpt2(benchmark::State& state) {
  next_token<D, bfloat16, 16, 50304, 1024, 768, 12, 12>(state);
}

template <class D>
void lstm(benchmark::State& state) {
  classify<D, Shape<32, 64, 32>, 32>(state, LastStepLstm{}, 10);
}

WEFT_WORKLOAD("gpt", gpt);
WEFT_WORKLOAD("lstm", lstm);
WEFT_GPU_WORKLOAD("gpt2", gpt2);

}}  // namespace weft::bench
