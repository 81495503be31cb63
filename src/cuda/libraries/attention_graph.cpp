// cuDNN matches these graphs as patterns. An equivalent order of the operations, or another type for a value between
// them, is slower or is refused.
#include "cuda/libraries/attention_graph.hpp"

#include "cuda/libraries/strided.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

static_assert(AttentionGraph::slots <= CudnnGraph::most_slots);

PlanKey AttentionGraph::plan_key() const {
  PlanKey numbers(type, causal, backward, has_statistics, layouts[query].extents, layouts[value].extents);
  for (const Layout& layout : layouts) numbers.add(layout.strides);
  return numbers;
}

namespace {

using Value = CudnnGraph::Value;
using enum AttentionGraph::Slot;

struct Builder {
  const AttentionGraph& spec;
  CudnnGraph& graph;
  Layout square = row_major_layout(replaced(spec.layouts[query].extents, 3, spec.layouts[key].extents[2]));
  Layout column = row_major_layout(replaced(square.extents, 3, 1));
  Value queries = heads(query);
  Value keys_transposed = graph.tensor(key, transposed_layout(spec.layouts[key]), spec.type);
  Value factor = graph.scalar(scale);

  Value heads(AttentionGraph::Slot slot) const { return graph.tensor(slot, spec.layouts[slot], spec.type); }

  Value scores() const {
    return graph.pointwise(CUDNN_POINTWISE_MUL, {graph.matmul(queries, keys_transposed, graph.inner(square)), factor});
  }

  Value masked(const Value& x) const {
    if (!spec.causal) return x;
    const auto index = [&](int axis) {
      const Value result = graph.inner(square, CUDNN_DATA_INT32);
      return graph.pointwise(CUDNN_POINTWISE_GEN_INDEX, {x}, result, CUDNN_DATA_FLOAT, axis);
    };
    const Value row = index(2);
    const Value place = index(3);
    const Value seen = graph.pointwise(CUDNN_POINTWISE_CMP_GE, {row, place}, graph.inner(square, CUDNN_DATA_BOOLEAN),
                                       CUDNN_DATA_BOOLEAN);
    return graph.pointwise(CUDNN_POINTWISE_BINARY_SELECT, {x, graph.scalar(minus_infinity), seen});
  }

  void forward() const {
    const Value x = masked(scores());
    const Value top = graph.reduce(CUDNN_REDUCE_TENSOR_MAX, x, graph.inner(column));
    const Value powers = graph.pointwise(CUDNN_POINTWISE_EXP, {graph.pointwise(CUDNN_POINTWISE_SUB, {x, top})});
    const Value total = graph.reduce(CUDNN_REDUCE_TENSOR_ADD, powers, graph.inner(column));
    const Value logarithm = graph.pointwise(CUDNN_POINTWISE_LOG, {total});
    graph.pointwise(CUDNN_POINTWISE_ADD, {top, logarithm},
                    spec.has_statistics ? graph.tensor(statistics, column, CUDNN_DATA_FLOAT) : graph.inner(column));
    const Value weights = graph.pointwise(CUDNN_POINTWISE_DIV, {powers, total}, graph.inner(square, spec.type));
    const Value values = heads(value);
    graph.matmul(weights, values, heads(out));
  }

  void backward() const {
    const Value given = heads(out_gradient);
    const Value terms =
        graph.pointwise(CUDNN_POINTWISE_MUL, {given, heads(out)}, graph.inner(row_major_layout(given.layout.extents)));
    const Value sums = graph.reduce(CUDNN_REDUCE_TENSOR_ADD, terms, graph.inner(column));
    const Value kept_share = graph.scalar(one);  // dropout's, which the pattern has even without it
    const Value mean =
        graph.pointwise(CUDNN_POINTWISE_MUL, {sums, kept_share}, graph.tensor(means, column, CUDNN_DATA_FLOAT));

    const Value shifted =
        graph.pointwise(CUDNN_POINTWISE_SUB, {scores(), graph.tensor(statistics, column, CUDNN_DATA_FLOAT)});
    const Value weights = graph.pointwise(CUDNN_POINTWISE_EXP, {masked(shifted)});
    const Value weights_transposed = graph.transposed(weights, spec.type);
    graph.matmul(weights_transposed, given, heads(value_gradient));

    const Value values_transposed = graph.tensor(value, transposed_layout(spec.layouts[value]), spec.type);
    const Value for_weights = graph.matmul(given, values_transposed, graph.inner(square));
    const Value centered = graph.pointwise(CUDNN_POINTWISE_SUB, {for_weights, mean});
    const Value slopes =
        graph.pointwise(CUDNN_POINTWISE_MUL, {graph.pointwise(CUDNN_POINTWISE_MUL, {centered, weights}), factor});
    const Value slopes_transposed = graph.transposed(slopes, spec.type);
    graph.matmul(slopes_transposed, queries, heads(key_gradient));

    const Value keys = graph.transposed(keys_transposed, CUDNN_DATA_FLOAT);
    const Value total = graph.tensor(query_sums, row_major_layout(queries.layout.extents), CUDNN_DATA_FLOAT);
    graph.matmul(slopes, keys, total);
    graph.pointwise(CUDNN_POINTWISE_IDENTITY, {total}, heads(query_gradient));
  }
};

}  // namespace

GraphRequest AttentionGraph::describe() const {
  GraphRequest request;
  const Builder builder{*this, request.graph};
  backward ? builder.backward() : builder.forward();
  return request;
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE
