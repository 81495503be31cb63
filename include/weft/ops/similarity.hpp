// How alike two sets of vectors are.
#pragma once

#include "weft/ops/reduction.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

constexpr Verdict similarity_rule(const Extents& a, const Extents& b, const Extents& axis) {
  const Verdict both = broadcast_rule(a, b);
  return both.problem != nullptr ? both : reduction_rule(both.extents, axis, 0);
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> cosine_similarity_any(const Any<T, D>& a, const Any<T, D>& b, Index axis, double eps) {
  const char* op = "cosine_similarity";
  const Verdict verdict = similarity_rule(shape_of(a), shape_of(b), axis);
  if (!accepted(op, verdict, a, " and ", b, " along ", axis)) return {};
  if (!check_option(op, "eps", eps, eps >= 0, "at least 0")) return {};
  const Extents both = broadcast_rule(shape_of(a), shape_of(b)).extents;
  const auto unit = [&](const Any<T, D>& x) {
    return normalize(spread(op, x, leading_axes(shape_of(x), both), both), {.dim = axis, .eps = eps});
  };
  return sum(unit(a) * unit(b), axis);
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

struct CosineSimilarityOptions {
  Index dim = 1;
  double eps = 1e-8;  ///< a shorter vector counts as this long
};

/// The cosine of the angle between `a` and `b`, which broadcast, along an axis that the result lacks.
template <detail::IsTensor A, detail::IsTensor B>
auto cosine_similarity(const A& a, const B& b, const CosineSimilarityOptions& options) {
  WEFT_CHECK_BROADCAST("cosine_similarity", A, B);
  return detail::result<AnyShape, A>(
      detail::cosine_similarity_any(detail::operand<A>(a), detail::operand<A>(b), options.dim, options.eps));
}

/// `cosine_similarity(a, b)` takes [N, D] to [N], and `cosine_similarity<0>(a, b)` takes it to [D].
template <Index Axis = 1, detail::IsTensor A, detail::IsTensor B>
auto cosine_similarity(const A& a, const B& b) {
  using Rule =
      detail::ShapeRule<detail::similarity_rule, detail::ShapeOf<A>, detail::ShapeOf<B>, detail::Integers<Axis>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>,
                "cosine_similarity: the extents must broadcast, and the axis must exist");
  return detail::shaped<typename Rule::Result>(cosine_similarity(a, b, {.dim = Axis}));
}

}}  // namespace weft::WEFT_CONFIG
