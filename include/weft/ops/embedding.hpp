// Looks up the rows of a table.
#pragma once

#include <optional>

#include "weft/ops/lookup.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

constexpr Verdict embedding_rule(const Extents& index, const Extents& weight) {
  if (weight.size() != 2) return {"the weight must be [count, dim]", weight.size(), 2};
  return joined(index, weight[1]);
}

struct EmbeddingOp {
  static constexpr const char* name = "embedding";
  static constexpr const char* operands[] = {"indices", "weight"};
  static constexpr auto rule = embedding_rule;
  bool pads;
  Index padding_idx;

  template <class T, class D>
  WEFT_NOINLINE Any<T, D> forward(Call& call, const Places<D>& index, const Any<T, D>& weight) const {
    const Index count = weight.shape()[0];
    if (pads && (padding_idx < -count || padding_idx >= count)) {
      return fail(ErrorCode::out_of_range, name, ": padding_idx ", padding_idx, " is out of range for ", count,
                  " rows");
    }
    const Index skipped = !pads ? -1 : padding_idx < 0 ? padding_idx + count : padding_idx;
    return with_shape(name, take_slices(name, {0, true, skipped, Gate::embedding, Cap::embedding_rows}, weight, index),
                      call.extents);
  }
};

template <class T, class D>
Any<T, D> embedding_any(const EmbeddingOp& op, const Places<D>& index, const Any<T, D>& weight) {
  if constexpr (is_floating<T>) {
    if (const Quantized* quantized = quantized_of(node_of(weight)))
      return from_quantized<T, D>(quantized->ops->rows("embedding", *node_of(weight), handle_of(index)));
  }
  return apply("embedding", op, index, weight);
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

struct EmbeddingOptions {
  std::optional<Index> padding_idx = {};  ///< a row that gets no gradient; a negative one counts from the end
};

/// The rows of `weight` at `indices`: [...] and [count, dim] give [..., dim].
template <detail::IsTensor I, detail::IsTensor W>
auto embedding(const I& indices, const W& weight, const EmbeddingOptions& options = {}) {
  using Rule = detail::ShapeRule<detail::embedding_rule, detail::ShapeOf<I>, detail::ShapeOf<W>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "embedding: the weight must be [count, dim]");
  const detail::EmbeddingOp op{options.padding_idx.has_value(), options.padding_idx.value_or(0)};
  return detail::shaped<typename Rule::Result>(
      detail::embedding_any(op, detail::places_of<W>(indices), detail::erased(weight)));
}

}}  // namespace weft::WEFT_CONFIG
