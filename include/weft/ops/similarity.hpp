// How alike two sets of vectors are.
#pragma once

#include "weft/ops/reduction.hpp"

namespace weft { inline namespace WEFT_CONFIG {

struct CosineSimilarityOptions {
  Index dim = 1;
  double eps = 1e-8;  ///< a shorter vector counts as this long
};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

constexpr Verdict similarity_rule(const Extents& a, const Extents& b, const Extents& axis) {
  const Verdict both = broadcast_rule(a, b);
  return both.problem != nullptr ? both : reduction_rule(both.extents, axis, 0);
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> cosine_similarity_any(const Any<T, D>& a, const Any<T, D>& b,
                                              const CosineSimilarityOptions& options) {
  const char* op = "cosine_similarity";
  if (!usable(op, a, b)) return {};
  const Verdict verdict = similarity_rule(shape_of(a), shape_of(b), options.dim);
  if (verdict.problem != nullptr) return refuse(op, verdict, shape_of(a), " and ", shape_of(b), " along ", options.dim);
  if (!(options.eps >= 0)) {
    return fail(ErrorCode::invalid_argument, op, ": eps is ", options.eps, ", and must be at least 0");
  }
  const Extents both = broadcast_rule(shape_of(a), shape_of(b)).extents;
  const auto unit = [&](const Any<T, D>& x) {
    return normalize(spread(op, x, leading_axes(shape_of(x), both), both), {.dim = options.dim, .eps = options.eps});
  };
  return sum(unit(a) * unit(b), options.dim);
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// The cosine of the angle between `a` and `b`, which broadcast, along an axis that the result lacks.
template <detail::IsTensor A, detail::IsTensor B>
auto cosine_similarity(const A& a, const B& b, const CosineSimilarityOptions& options) {
  WEFT_CHECK_BROADCAST("cosine_similarity", A, B);
  return detail::result<AnyShape, A>(
      detail::cosine_similarity_any(detail::operand<A>(a), detail::operand<A>(b), options));
}

/// `cosine_similarity(a, b)` takes [N, D] to [N], and `cosine_similarity<0>(a, b)` takes it to [D].
template <Index Axis = 1, detail::IsTensor A, detail::IsTensor B>
auto cosine_similarity(const A& a, const B& b) {
  using Rule =
      detail::ShapeRule<detail::similarity_rule, detail::ShapeOf<A>, detail::ShapeOf<B>, detail::Integers<Axis>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>,
                "cosine_similarity: the extents must broadcast, and the axis must exist");
  return detail::result<typename Rule::Result, A>(
      detail::cosine_similarity_any(detail::operand<A>(a), detail::operand<A>(b), {.dim = Axis}));
}

}}  // namespace weft::WEFT_CONFIG
