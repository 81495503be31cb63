// Looks up the rows of a table.
#pragma once

#include <optional>

#include "weft/ops/lookup.hpp"

namespace weft { inline namespace WEFT_CONFIG {

struct EmbeddingOptions {
  std::optional<Index> padding_idx = {};  ///< a row that gets no gradient; a negative one counts from the end
};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

constexpr Verdict embedding_rule(const Extents& index, const Extents& weight) {
  if (weight.size() != 2) return {"the weight must be [count, dim]", weight.size(), 2};
  return joined(index, weight[1]);
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> embedding_any(const Places<D>& index, const Any<T, D>& weight,
                                      const EmbeddingOptions& options) {
  const char* op = "embedding";
  if (!usable(op, index, weight)) return {};
  const Verdict verdict = embedding_rule(index.shape(), weight.shape());
  if (verdict.problem != nullptr) return refuse(op, verdict, "indices ", index.shape(), ", weight ", weight.shape());
  Route route{op, 0, -1, Gate::embedding, Cap::embedding_rows};
  if (options.padding_idx) {
    const Index row = *options.padding_idx;
    const Index count = weight.shape()[0];
    if (row < -count || row >= count) {
      return fail(ErrorCode::out_of_range, op, ": padding_idx ", row, " is out of range for ", count, " rows");
    }
    route.skipped = row < 0 ? row + count : row;
  }
  return with_shape(op, take_slices(route, weight, index), verdict.extents);
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// The rows of `weight` at `indices`: [...] and [count, dim] give [..., dim].
template <detail::IsTensor I, detail::IsTensor W>
auto embedding(const I& indices, const W& weight, const EmbeddingOptions& options = {}) {
  using Rule = detail::ShapeRule<detail::embedding_rule, detail::ShapeOf<I>, detail::ShapeOf<W>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "embedding: the weight must be [count, dim]");
  return detail::shaped<typename Rule::Result>(
      detail::embedding_any(detail::places_of<W>(indices), detail::erased(weight), options));
}

}}  // namespace weft::WEFT_CONFIG
