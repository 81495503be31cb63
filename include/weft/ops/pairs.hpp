// All the pairs of two or more lists.
#pragma once

#include "weft/ops/activation.hpp"
#include "weft/ops/cat.hpp"
#include "weft/ops/math.hpp"
#include "weft/ops/matmul.hpp"
#include "weft/ops/reduction.hpp"

namespace weft { inline namespace WEFT_CONFIG {

/// Whether `meshgrid` keeps the order of its axes, or swaps the first two.
enum class Indexing { ij, xy };

struct CdistOptions {
  double p = 2;
  bool use_mm =
      true;  ///< as in PyTorch, over 25 points go through a matrix product, which loses digits of small distances
};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

constexpr Verdict cdist_rule(const Extents& a, const Extents& b) {
  if (a.size() < 2 || b.size() < 2)
    return {"each side must be [..., points, features]", smaller(a.size(), b.size()), 2};
  return matmul_rule(a, joined(part(b, 0, b.size() - 2), {b.back(), b[b.size() - 2]}));
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> cdist_any(const Any<T, D>& a, const Any<T, D>& b, const CdistOptions& options) {
  const Verdict verdict = cdist_rule(shape_of(a), shape_of(b));
  if (!accepted("cdist", verdict, a, " and ", b) ||
      !check_option("cdist", "p", options.p, options.p >= 0, "at least 0"))
    return {};
  const Extents& extents = verdict.extents;
  if (options.p != 2 || !options.use_mm || larger(extents.back(), extents[extents.size() - 2]) <= 25 ||
      product(extents) == 0 || thread_tapes.tracer != nullptr)
    return vector_norm(unsqueeze(a, -2) - unsqueeze(b, -3), -1, false, {options.p});

  // Far from the origin, the squares would swamp the distances.
  const Any<T, D> centre = nan_to_num(mean(detach(b), -2, true), {0, 0, 0}), x = a - centre, y = b - centre;
  const Any<T, D> x_squares = sum(square(x), -1, true), y_squares = sum(square(y), -1, true);
  const Any<T, D> left = cat<-1>(-2 * x, x_squares, filled<T>("cdist", x, shape_of(x_squares), 1));
  const Any<T, D> right = cat<-1>(y, filled<T>("cdist", y, shape_of(y_squares), 1), y_squares);
  return sqrt(relu(matrix_product("cdist", left, right, {false, true})));
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// [..., P, M] and [..., R, M] to [..., P, R]: the p-norm of each difference. At a distance of 0 the gradient is 0.
template <detail::IsTensor A, detail::IsTensor B>
auto cdist(const A& a, const B& b, const CdistOptions& options = {}) {
  using Rule = detail::ShapeRule<detail::cdist_rule, detail::ShapeOf<A>, detail::ShapeOf<B>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "cdist: it takes [..., P, M] and [..., R, M]");
  return detail::result<typename Rule::Result, A>(
      detail::cdist_any(detail::operand<A>(a), detail::operand<A>(b), options));
}

/// `auto [x, y] = meshgrid(xs, ys)`: a view of each list, repeated along the axes of the others. With
/// `meshgrid<Indexing::xy>` the first two axes change places.
template <Indexing Order = Indexing::ij, detail::IsTensor X, detail::IsTensor... Others>
auto meshgrid(const X& first, const Others&... others) {
  constexpr int rank = 1 + sizeof...(Others);
  using Grid = Tensor<detail::DynamicShape<detail::as_size(rank)>, detail::ElementOf<X>, detail::DeviceOf<X>>;
  const auto lists = detail::listed_tensors(first, others...);
  const auto axis_of = [](int at) { return Order == Indexing::xy && rank > 1 && at < 2 ? 1 - at : at; };
  std::array<Grid, detail::as_size(rank)> grids;
  Extents extents = detail::repeated(rank, 1);
  for (int at = 0; const auto& list : lists) {
    if (!detail::usable("meshgrid", list) ||
        !detail::check_option("meshgrid", "a list's rank", list.rank(), list.rank() <= 1, "0 or 1"))
      return grids;
    extents[axis_of(at++)] = detail::product(detail::shape_of(list));
  }
  for (int at = 0; at < rank; ++at) {
    const Extents own = detail::replaced(detail::repeated(rank, 1), axis_of(at), extents[axis_of(at)]);
    grids[static_cast<std::size_t>(at)] =
        detail::expand_any(detail::reshaped("meshgrid", lists[static_cast<std::size_t>(at)], own), extents);
  }
  return grids;
}

}}  // namespace weft::WEFT_CONFIG
