// The normal distribution of vectors.
#pragma once

#include "weft/distributions/discrete.hpp"
#include "weft/ops/linalg.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// The shape of a sample, from those of the mean and of the matrix.
constexpr Verdict vectors_rule(const Extents& loc, const Extents& matrix) {
  if (square_rule(matrix).problem != nullptr) return square_rule(matrix);
  if (loc.empty() || !agree(loc.back(), matrix.back()))
    return {"the mean must be [..., n], and the matrix [..., n, n]", 0, 1};
  return broadcast_rule(loc, part(matrix, 0, matrix.size() - 1));
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft::distributions { inline namespace WEFT_CONFIG {

/// Says that the matrix is the covariance's lower Cholesky factor.
inline constexpr struct FromScaleTril {
} from_scale_tril;

/// `MultivariateNormal(loc, covariance)` or `MultivariateNormal(loc, root, from_scale_tril)`, for [..., n] and [..., n,
/// n].
template <class S = AnyShape, class T = float, class D = Cpu>
class MultivariateNormal : public detail::Reparameterized<MultivariateNormal<S, T, D>, S, T, D> {
 public:
  Tensor<S, T, D> loc;
  detail::Any<T, D> scale_tril;

  template <class A, class B>
  MultivariateNormal(const Tensor<A, T, D>& centre, const Tensor<B, T, D>& root, FromScaleTril /*tag*/) {
    const detail::Verdict verdict = detail::vectors_rule(detail::shape_of(centre), detail::shape_of(root));
    if (!detail::accepted(op, verdict, centre, " and ", root) ||
        !detail::require_all("MultivariateNormal: the factor must be lower triangular",
                             triu(detail::erased(root), 1) == 0) ||
        !detail::require_all("MultivariateNormal: the factor's diagonal must be above 0",
                             diagonal(detail::erased(root), 0, -2, -1) > 0))
      return;
    loc = detail::expand_any(detail::erased(centre), verdict.extents), scale_tril = tril(detail::erased(root));
  }

  template <class A, class B>
  MultivariateNormal(const Tensor<A, T, D>& centre, const Tensor<B, T, D>& covariance)
      : MultivariateNormal(centre, detail::apply(op, detail::CholeskyOp{}, detail::erased(covariance)),
                           from_scale_tril) {}

  Tensor<S, T, D> mean() const { return loc; }
  detail::Any<T, D> covariance_matrix() const { return matmul(scale_tril, detail::flipped(scale_tril)); }

  auto entropy() const { return sum<-1>(loc * 0 + (0.5 + detail::log_root_of_turn) + log_diagonal()); }

  template <detail::IsTensor X>
  auto log_prob(const X& value) const {
    using Result = typename detail::ShapeRule<detail::choice_rule, detail::BroadcastShape<X, Tensor<S>>>::Result;
    const detail::Any<T, D> standard = select(whitened(unsqueeze(detail::erased(value - loc), -1)), -1, 0);
    return detail::shaped<Result>(-sum(0.5 * square(standard) + (log_diagonal() + detail::log_root_of_turn), -1));
  }

  /// The inverse of `scale_tril` times columns, [..., n, k].
  detail::Any<T, D> whitened(const detail::Any<T, D>& columns) const {
    return detail::solved(op, {detail::Solving::lower, false}, scale_tril, columns);
  }

  /// The logs of the diagonal of `scale_tril`.
  detail::Any<T, D> log_diagonal() const { return log(diagonal(scale_tril, 0, -2, -1)); }

 private:
  static constexpr const char* op = "MultivariateNormal";
  friend detail::Reparameterized<MultivariateNormal, S, T, D>;

  detail::Any<T, D> draw(const Extents& samples) const {
    const detail::Any<T, D> standard = detail::noise(op, detail::kernels::Distribution::normal, samples, loc);
    return loc + select(matmul(unsqueeze(standard, -2), detail::flipped(scale_tril)), -2, 0);
  }
};

template <class A, class B, class T, class D, class... Tag>
MultivariateNormal(Tensor<A, T, D>, Tensor<B, T, D>, Tag...)
    -> MultivariateNormal<typename detail::ShapeRule<detail::vectors_rule, A, B>::Result, T, D>;

/// KL(p || q), for each member of the broadcast batch.
template <class A, class B, class T, class D>
detail::Any<T, D> kl_divergence(const MultivariateNormal<A, T, D>& p, const MultivariateNormal<B, T, D>& q) {
  const detail::Any<T, D> spread = sum(square(q.whitened(p.scale_tril)), -1),
                          shift = select(q.whitened(unsqueeze(detail::erased(p.loc - q.loc), -1)), -1, 0);
  return sum(0.5 * (spread + square(shift) - 1) + q.log_diagonal() - p.log_diagonal(), -1);
}

}}  // namespace weft::distributions::WEFT_CONFIG
