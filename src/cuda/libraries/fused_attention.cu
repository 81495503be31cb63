#include "cuda/libraries/fused_attention.hpp"

#include <set>

#include "cuda/libraries/attention_graph.hpp"
#include "cuda/libraries/attention_masks.cuh"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

namespace {

using kernels::Attention;

constexpr Index length_unit = 128;  // to which queries and keys may be padded

// Not every limit here is one that cuDNN checks for itself.
template <class T>
bool suits_cudnn(const Context& context, const Attention<T>& kernel, Index most_depth) {
  const auto fits = [&](Index depth) { return depth > 0 && depth <= most_depth && depth % 8 == 0; };
  const Index heads = heads_of(kernel);
  const Index all = product(kernel.batch);
  const Index most =
      all * round_up(larger(kernel.queries, kernel.keys), length_unit) * larger(kernel.depth, kernel.value_depth);
  return kernel.scale > 0 && kernel.dropout < 1 && fits(kernel.depth) && fits(kernel.value_depth) && kernel.keys > 1 &&
         (!kernel.causal || kernel.queries == kernel.keys) && larger(heads, all / heads) <= 65535 &&
         most <= highest<std::int32_t> && context.architecture >= 80 && cudnnGetVersion() >= 91002;
}

// A device's attachment. cuDNN compiles the backward pass for each shape, so only the first few shapes are taken as
// they are. The lengths of any other are padded to multiples of `length_unit`.
class ExactShapes {
 public:
  bool admit(const PlanKey& shape, std::size_t most) {
    if (shapes_.size() < most) shapes_.emplace(shape.bytes());
    return shapes_.contains(shape.bytes());
  }

 private:
  std::set<std::string, std::less<>> shapes_;
};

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

// What both passes have. cuDNN sees `height` queries and `width` keys, of which those past the kernel's are zeros.
template <class T>
struct FusedPass {
  using Slot = AttentionGraph::Slot;

  Context& context;
  const Attention<T>& kernel;
  AttentionGraph graph;
  Index height, width;
  Extents scores{product(kernel.batch) / heads_of(kernel), heads_of(kernel), height, width};
  bool is_masked = kernel.bias.data != nullptr || kernel.allowed.data != nullptr;
  bool adds = is_masked || (width > kernel.keys && !kernel.causal);
  Extents added = adds ? added_extents(kernel, scores) : repeated(4, 0);
  Index kept_count = kernel.seed != nullptr ? product(scores) : 0;
  const void* pointers[Slot::slots] = {};

  bool is_too_large() const {
    return larger(product(added), kept_count) > context.attachment<LibraryLimits>().most_mask_elements;
  }

  // A gradient that is not wanted gets a stand-in too.
  template <class U>
  Staged<U> stage(const kernels::Heads<U>& heads, bool has_keys, Index columns, bool must_copy = false) const {
    const Index rows = has_keys ? kernel.keys : kernel.queries;
    const Index seen = has_keys ? width : height;
    const Strided<U> x = head_matrices(heads, kernel.batch, rows, columns);
    const bool fits =
        !must_copy && rows == seen && x.data != nullptr && alignment_of(x.data, 16) == 16 && four_axes(x.layout);
    return {context, x, fits ? std::nullopt : std::optional(row_major_layout(joined(kernel.batch, {seen, columns})))};
  }

  template <class U>
  Outcome bind(Slot slot, const Staged<U>& array, bool is_read) {
    WEFT_TRY(is_read ? array.load() : array.reserve());
    graph.layouts[slot] = *four_axes(array->layout);
    pointers[slot] = array->data;
    return {};
  }

  Outcome clear_blind(Slot slot, const AddedMask<T>& mask) const {
    if (!is_masked) return {};
    const Strided<T> x{static_cast<T*>(const_cast<void*>(pointers[slot])), graph.layouts[slot]};
    return launch(context, clear_blind_rows<T>, thread_each(product(x.layout.extents, 0, 3)), x, mask);
  }

  Outcome write_masks(const AddedMask<T>& mask, T* kept) {
    const Team warp{bits_for(warp_threads)};
    if (adds) {
      graph.layouts[Slot::bias] = row_major_layout(added);
      pointers[Slot::bias] = mask.values;
      WEFT_TRY(launch(context, write_added_mask<T>, warp.grid(product(added, 0, 3)), kernel, mask, warp));
    }
    if (kept_count == 0) return {};
    graph.layouts[Slot::kept] = row_major_layout(scores);
    pointers[Slot::kept] = kept;
    return launch(context, write_kept_mask<T>, warp.grid(product(scores, 0, 3)), kernel, kept, height, width, warp);
  }

  Outcome run() {
    const auto queries = stage(kernel.query, false, kernel.depth);
    const auto keys = stage(kernel.key, true, kernel.depth);
    const auto values = stage(kernel.value, true, kernel.value_depth);
    const auto results = stage(kernel.out, false, kernel.value_depth);
    WEFT_TRY(bind(Slot::query, queries, true));
    WEFT_TRY(bind(Slot::key, keys, true));
    WEFT_TRY(bind(Slot::value, values, true));
    WEFT_TRY(bind(Slot::out, results, graph.backward));

    const Scratch kept(context, as_size(kept_count) * sizeof(T));
    if (!kept) return kept.failure();
    const Scratch room(context, as_size(product(added)) * sizeof(T) + as_size(product(added, 0, 3)));
    if (!room) return room.failure();
    const AddedMask<T> mask{added, room.as<T>(), reinterpret_cast<bool*>(room.as<T>() + product(added))};
    WEFT_TRY(write_masks(mask, kept.as<T>()));

    // cuDNN is told that every tensor starts at a multiple of 16 bytes.
    struct alignas(16) Scalar {
      float number;
    };
    const float share = kept_count > 0 ? 1 - kernel.dropout : 1;
    const Scalar scalars[] = {{kernel.scale}, {share}, {1 / share}, {-infinity<float>}};
    for (int i = 0; i < 4; ++i) pointers[Slot::scale + i] = scalars + i;

    // A query that sees no key gives zeros, and passes no gradient on.
    if (graph.backward) WEFT_TRY(clear_blind(Slot::out_gradient, mask));
    WEFT_TRY(run_graph(context, LibraryJob::attention, graph.plan_key(), pointers, [&] { return graph.describe(); }));
    if (graph.backward) return {};
    WEFT_TRY(clear_blind(Slot::out, mask));
    return results.store();
  }
};

}  // namespace

template <class T>
Outcome attend_fused(Context& context, const Attention<T>& kernel) {
  if (!suits_cudnn(context, kernel, 256)) return declined;
  const AttentionGraph graph{cudnn_type<T>, kernel.causal, false, kernel.statistics != nullptr};
  FusedPass<T> pass{context, kernel, graph, kernel.queries, kernel.keys};
  pass.pointers[AttentionGraph::statistics] = kernel.statistics;
  return pass.is_too_large() ? declined : pass.run();
}

template <class T>
Outcome attend_fused(Context& context, const kernels::AttentionGradient<T>& kernel) {
  const Attention<T>& forward = kernel.forward;
  // The queries' gradient is summed with atomics.
  if (!suits_cudnn(context, forward, 128) || context.deterministic || kernel.bias.data != nullptr) return declined;
  // Up to 9.15.0, a last block of keys that is not full needs a mask.
  const bool is_exact = cudnnGetVersion() > 91500 &&
                        context.attachment<ExactShapes>().admit(PlanKey(forward.batch, forward.queries, forward.keys),
                                                                context.attachment<LibraryLimits>().most_exact_shapes);
  const Index unit = is_exact ? 1 : length_unit;
  const AttentionGraph graph{cudnn_type<T>, forward.causal, true, true};
  FusedPass<T> pass{context, forward, graph, round_up(forward.queries, unit), round_up(forward.keys, unit)};
  if (pass.is_too_large()) return declined;
  const auto given = pass.stage(kernel.out, false, forward.value_depth, pass.is_masked);
  const auto for_query = pass.stage(kernel.query, false, forward.depth);
  const auto for_key = pass.stage(kernel.key, true, forward.depth);
  const auto for_value = pass.stage(kernel.value, true, forward.value_depth);
  WEFT_TRY(pass.bind(AttentionGraph::out_gradient, given, true));
  WEFT_TRY(pass.bind(AttentionGraph::query_gradient, for_query, false));
  WEFT_TRY(pass.bind(AttentionGraph::key_gradient, for_key, false));
  WEFT_TRY(pass.bind(AttentionGraph::value_gradient, for_value, false));

  const Index heads = product(forward.batch);
  const Staged<const float> statistics(
      context, {forward.statistics, row_major_layout({heads, forward.queries})},
      pass.height > forward.queries ? std::optional(row_major_layout({heads, pass.height})) : std::nullopt);
  WEFT_TRY(statistics.load());
  const std::size_t column_bytes = as_size(heads * pass.height) * sizeof(float);
  const Scratch means(context, column_bytes);
  if (!means) return means.failure();
  const Scratch sums(context, column_bytes * as_size(forward.depth));  // cuDNN clears it
  if (!sums) return sums.failure();
  pass.pointers[AttentionGraph::statistics] = statistics->data;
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
