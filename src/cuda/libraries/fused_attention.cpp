#include "cuda/libraries/fused_attention.hpp"

#include "cuda/libraries/attention_graph.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

namespace {

// Not every limit here is one that cuDNN checks for itself.
template <class T>
bool suits_cudnn(const Context& context, const kernels::Attention<T>& kernel) {
  const auto fits = [](Index depth) { return depth > 0 && depth <= 128 && depth % 8 == 0; };
  // Its dropout has another random stream, and a mask may leave a query with no key, which must give zeros.
  const bool is_plain = kernel.bias.data == nullptr && kernel.allowed.data == nullptr && kernel.seed == nullptr;
  const Index heads = kernel.batch.empty() ? 1 : kernel.batch.back();
  const Index all = product(kernel.batch);
  const Index most = all * larger(kernel.queries, kernel.keys) * larger(kernel.depth, kernel.value_depth);
  return is_plain && kernel.scale > 0 && fits(kernel.depth) && fits(kernel.value_depth) && kernel.queries > 1 &&
         kernel.keys > 1 && (!kernel.causal || kernel.queries == kernel.keys) && larger(heads, all / heads) <= 65535 &&
         most <= highest<std::int32_t> && context.architecture >= 80 && cudnnGetVersion() >= 91002;
}

// As [batch, heads, rows, depth], if cuDNN can use it where it lies: in contiguous rows that start at multiples of 16
// bytes.
std::optional<Layout> four_axes(const Layout& layout) {
  const auto& [extents, strides] = layout;
  const int rank = layout.rank();
  const int outer = larger(rank - 3, 0);
  const std::optional<Index> step = single_stride(layout, outer);
  if (!step || strides.back() != 1 || span_of(layout) > highest<std::int32_t>) return {};
  Layout result = row_major_layout(
      {product(extents, 0, outer), rank > 2 ? extents[outer] : 1, extents[rank - 2], extents[rank - 1]});
  const Index given[] = {*step, rank > 2 ? strides[outer] : 0, strides[rank - 2]};
  for (int axis = 0; axis < 3; ++axis) {
    if (result.extents[axis] == 1) continue;
    if (given[axis] == 0 || given[axis] % 8 != 0) return {};
    result.strides[axis] = given[axis];
  }
  return result;
}

// A gradient that is not wanted gets a stand-in too.
template <class T>
Staged<T> stage(Context& context, const kernels::Heads<T>& heads, const Extents& batch, Index rows, Index columns) {
  const Strided<T> x = head_matrices(heads, batch, rows, columns);
  const bool fits = x.data != nullptr && alignment_of(x.data, 16) == 16 && four_axes(x.layout);
  return {context, x, fits ? std::nullopt : std::optional(row_major_layout(x.layout.extents))};
}

// What both passes have.
template <class T>
struct FusedPass {
  using enum AttentionGraph::Slot;

  Context& context;
  const kernels::Attention<T>& kernel;
  AttentionGraph graph;
  Staged<const T> queries = stage(context, kernel.query, kernel.batch, kernel.queries, kernel.depth);
  Staged<const T> keys = stage(context, kernel.key, kernel.batch, kernel.keys, kernel.depth);
  Staged<const T> values = stage(context, kernel.value, kernel.batch, kernel.keys, kernel.value_depth);
  Staged<T> results = stage(context, kernel.out, kernel.batch, kernel.queries, kernel.value_depth);
  const void* pointers[slots] = {};

  template <class U>
  Outcome bind(AttentionGraph::Slot slot, const Staged<U>& array, bool is_read) {
    WEFT_TRY(is_read ? array.load() : array.reserve());
    graph.layouts[slot] = *four_axes(array->layout);
    pointers[slot] = array->data;
    return {};
  }

  Outcome run() {
    WEFT_TRY(bind(query, queries, true));
    WEFT_TRY(bind(key, keys, true));
    WEFT_TRY(bind(value, values, true));
    WEFT_TRY(bind(out, results, graph.backward));
    // cuDNN is told that every tensor starts at a multiple of 16 bytes.
    struct alignas(16) Scalar {
      float number;
    };
    const Scalar scalars[] = {{kernel.scale}, {1}, {-infinity<float>}};
    for (int i = 0; i < 3; ++i) pointers[scale + i] = scalars + i;
    pointers[statistics] = kernel.statistics;
    return run_graph(context, LibraryJob::attention, graph.plan_key(), pointers, [&] { return graph.describe(); });
  }
};

}  // namespace

template <class T>
Outcome attend_fused(Context& context, const kernels::Attention<T>& kernel) {
  if (!suits_cudnn(context, kernel)) return declined;
  FusedPass<T> pass{context, kernel, {cudnn_type<T>, kernel.causal, false, kernel.statistics != nullptr}};
  WEFT_TRY(pass.run());
  return pass.results.store();
}

template <class T>
Outcome attend_fused(Context& context, const kernels::AttentionGradient<T>& kernel) {
  const kernels::Attention<T>& forward = kernel.forward;
  // The queries' gradient is summed with atomics. Up to 9.15.0, a last block of keys that is not full needs a mask.
  if (!suits_cudnn(context, forward) || context.deterministic ||
      (forward.keys % 128 != 0 && cudnnGetVersion() <= 91500)) {
    return declined;
  }
  FusedPass<T> pass{context, forward, {cudnn_type<T>, forward.causal, true, true}};
  const auto given = stage(context, kernel.out, forward.batch, forward.queries, forward.value_depth);
  const auto for_query = stage(context, kernel.query, forward.batch, forward.queries, forward.depth);
  const auto for_key = stage(context, kernel.key, forward.batch, forward.keys, forward.depth);
  const auto for_value = stage(context, kernel.value, forward.batch, forward.keys, forward.value_depth);
  WEFT_TRY(pass.bind(AttentionGraph::out_gradient, given, true));
  WEFT_TRY(pass.bind(AttentionGraph::query_gradient, for_query, false));
  WEFT_TRY(pass.bind(AttentionGraph::key_gradient, for_key, false));
  WEFT_TRY(pass.bind(AttentionGraph::value_gradient, for_value, false));

  const auto column_bytes = static_cast<std::size_t>(product(forward.batch) * forward.queries) * sizeof(float);
  const Scratch means(context, column_bytes);
  if (!means) return means.failure();
  const Scratch sums(context, column_bytes * static_cast<std::size_t>(forward.depth));  // cuDNN clears it
  if (!sums) return sums.failure();
  pass.pointers[AttentionGraph::means] = means.as<float>();
  pass.pointers[AttentionGraph::query_sums] = sums.as<float>();
  WEFT_TRY(pass.run());
  WEFT_TRY(for_query.store());
  WEFT_TRY(for_key.store());
  return for_value.store();
}

template Outcome attend_fused(Context&, const kernels::Attention<float16>&);
template Outcome attend_fused(Context&, const kernels::Attention<bfloat16>&);
template Outcome attend_fused(Context&, const kernels::AttentionGradient<float16>&);
template Outcome attend_fused(Context&, const kernels::AttentionGradient<bfloat16>&);

}}  // namespace weft::detail::gpu::WEFT_RELEASE
