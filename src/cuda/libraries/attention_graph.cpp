// cuDNN matches these graphs as patterns. An equivalent order of the operations, or another type for a value between
// them, is slower or is refused.
#include "cuda/libraries/attention_graph.hpp"

#include "cuda/libraries/strided.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

static_assert(AttentionGraph::slots <= CudnnGraph::most_slots);

PlanKey AttentionGraph::family() const {
  return PlanKey(type, causal, backward, has_statistics, has(bias), has(kept), layouts[query].extents[3],
                 layouts[value].extents[3]);
}

PlanKey AttentionGraph::plan_key() const {
  PlanKey numbers = family();
  numbers.add(layouts[query].extents, layouts[value].extents, layouts[bias].extents);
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

  Value times(const Value& a, const Value& b) const { return graph.pointwise(CUDNN_POINTWISE_MUL, {a, b}); }

  Value scores() const {
    const Value x = times(graph.matmul(queries, keys_transposed, graph.inner(square)), factor);
    return spec.has(bias) ? graph.pointwise(CUDNN_POINTWISE_ADD, {x, heads(bias)}) : x;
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
    Value weights = graph.pointwise(CUDNN_POINTWISE_DIV, {powers, total},
                                    graph.inner(square, spec.has(kept) ? CUDNN_DATA_FLOAT : spec.type));
    if (spec.has(kept)) {
      const Value scaled = times(weights, graph.scalar(kept_factor));
      weights = graph.pointwise(CUDNN_POINTWISE_MUL, {scaled, heads(kept)}, graph.inner(square, spec.type));
    }
    const Value values = heads(value);
    graph.matmul(weights, values, heads(out));
  }

  void backward() const {
    const Value given = heads(out_gradient);
    const Value terms =
        graph.pointwise(CUDNN_POINTWISE_MUL, {given, heads(out)}, graph.inner(row_major_layout(given.layout.extents)));
    const Value sums = graph.reduce(CUDNN_REDUCE_TENSOR_ADD, terms, graph.inner(column));
    const Value share = graph.scalar(kept_share);  // which the pattern has even without dropout
    const Value mean =
        graph.pointwise(CUDNN_POINTWISE_MUL, {sums, share}, graph.tensor(means, column, CUDNN_DATA_FLOAT));

    const Value shifted =
        graph.pointwise(CUDNN_POINTWISE_SUB, {scores(), graph.tensor(statistics, column, CUDNN_DATA_FLOAT)});
    const Value weights = graph.pointwise(CUDNN_POINTWISE_EXP, {masked(shifted)});
    // Without dropout, these two stand for nothing and are not read.
    const Value mask = spec.has(kept) ? heads(kept) : weights;
    const Value boost = spec.has(kept) ? graph.scalar(kept_factor) : weights;
    const auto if_dropping = [&](const Value& x, const Value& by) { return spec.has(kept) ? times(x, by) : x; };
    const Value weights_transposed = graph.transposed(if_dropping(if_dropping(weights, mask), boost), spec.type);
    graph.matmul(weights_transposed, given, heads(value_gradient));

    const Value values_transposed = graph.tensor(value, transposed_layout(spec.layouts[value]), spec.type);
    const Value for_weights = graph.matmul(given, values_transposed, graph.inner(square));
    const Value centered = graph.pointwise(CUDNN_POINTWISE_SUB, {if_dropping(for_weights, mask), mean});
    const Value slopes = times(if_dropping(times(centered, weights), boost), factor);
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
  if (!backward) request.family = family();  // no engine for the backward pass takes dynamic shapes
  return request;
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE
