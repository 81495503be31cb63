// Decompositions, and what is computed from them. All but `matrix_exp` need `weft::weft`.
#pragma once

#include "weft/kernels/decomposition.hpp"
#include "weft/ops/linalg.hpp"
#include "weft/ops/ranges.hpp"
#include "weft/ops/require.hpp"

namespace weft { inline namespace WEFT_CONFIG {

struct QrOptions {
  bool complete = false;  ///< Q is square, as with PyTorch's mode "complete"
};

struct SvdOptions {
  bool full_matrices = true;
};

/// A singular value counts as 0 up to `atol`, and up to `rtol` times the largest.
struct PinvOptions {
  double atol = 0;
  double rtol = -1;  ///< if it is negative: the type's epsilon times the larger extent, or 0 where there is an `atol`
};

// NOLINTBEGIN(readability-identifier-naming): PyTorch's names
/// What `qr` gives.
template <class Left, class Right>
struct QrResult {
  Left Q;
  Right R;
};

/// What `svd` gives.
template <class Left, class Values, class Right>
struct SvdResult {
  Left U;
  Values S;  ///< from the largest down
  Right Vh;
};
// NOLINTEND(readability-identifier-naming)

/// What `eigh` gives.
template <class Values, class Vectors>
struct EighResult {
  Values eigenvalues;    ///< from the smallest up
  Vectors eigenvectors;  ///< as columns
};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

using kernels::Decomposition;

template <Decomposition Kind>
struct DecomposeOp {
  static constexpr const char* name = "decompose";
  static constexpr auto rule = Kind == Decomposition::eigh ? square_rule : matrices_rule;
  static constexpr std::size_t count = Kind == Decomposition::svd                                 ? 3
                                       : Kind == Decomposition::qr || Kind == Decomposition::eigh ? 2
                                                                                                  : 1;
  double absolute = 0, relative = 0;
  bool is_full = false;

  Extents result_extents(std::size_t number, Index m, Index n) const {
    const Index k = smaller(m, n);
    if (Kind == Decomposition::qr) return number == 0 ? Extents{m, is_full ? m : k} : Extents{is_full ? m : k, n};
    if (Kind == Decomposition::svd)
      return number == 0 ? Extents{m, is_full ? m : k} : number == 1 ? Extents(k) : Extents{is_full ? n : k, n};
    return Kind == Decomposition::eigh && number == 0 ? Extents(n) : Extents{n, m};
  }

  template <class T, class D>
  std::array<Any<T, D>, count> forward(Call& call, const Any<T, D>& a) const {
    static_assert(is_real<T>, "linear algebra takes floating-point elements: use cast<float>(x)");
#ifndef WEFT_PRECOMPILED
    static_assert(!is_real<T>, "qr, svd, eigh, lstsq and pinv need weft::weft");
#endif
    const Extents batch = batch_of(shape_of(a));
    const Index m = shape_of(a)[a.rank() - 2], n = shape_of(a).back();
    if (m == 0 || n == 0)
      return fail(ErrorCode::shape_mismatch, call.op, ": the matrices of ", shape_of(a), " are empty");
    const Any<T, D> dense = row_major(call.op, a);
    std::array<Any<T, D>, count> parts;
    const auto run = [&]<bool UsesHeap>(kernels::Decompose<T, UsesHeap> kernel) {
      kernel = {data_of(dense), {}, {}, product(batch), m, n, absolute, relative, Kind, is_full};
      for (std::size_t i = 0; i < count; ++i) {
        if (!(parts[i] = allocate<T>(call.op, dense, joined(batch, result_extents(i, m, n)))).valid()) return false;
        kernel.results[i] = data_of(parts[i]), kernel.sizes[i] = product(result_extents(i, m, n));
      }
      return launch(dense, call.op, kernel);
    };
    if (!(larger(m, n) > kernels::largest_on_stack ? run(kernels::Decompose<T, true>{})
                                                   : run(kernels::Decompose<T, false>{})))
      return {};
    return saving(
        call, parts,
        {count == 1 || Kind == Decomposition::qr ? Save(a) : Save(), parts[0], parts[count / 2], parts[count - 1]});
  }

  template <class T, class D>
  void backward(Pass<T, D>& pass) const {
    if constexpr (Kind == Decomposition::qr) pass.give(0, qr_gradient(pass));
    if constexpr (Kind == Decomposition::svd) pass.give(0, svd_gradient(pass));
    if constexpr (Kind == Decomposition::eigh) pass.give(0, eigh_gradient(pass));
    if constexpr (Kind == Decomposition::pinv)
      pass.give(0, pinv_gradient(pass.saved(0), pass.saved(1), pass.gradient()));
  }

  template <class T, class D>
  static Any<T, D> or_zeros(const Pass<T, D>& pass, int result, const Any<T, D>& like) {
    return pass.gradient(result).valid() ? pass.gradient(result) : filled<T>(pass.op(), like, shape_of(like), 0);
  }

  // values[j] - values[i] at (i, j), and 1 on the diagonal.
  template <class T, class D>
  static Any<T, D> gaps(const Any<T, D>& values) {
    return unsqueeze(values, -2) - unsqueeze(values, -1) + erased(eye<T>(values.device(), shape_of(values).back()));
  }

  template <class T, class D>
  static Any<T, D> skew(const Any<T, D>& x) {
    return x - flipped(x);
  }

  template <class T, class D>
  static Any<T, D> qr_gradient(const Pass<T, D>& pass) {
    const Any<T, D> a = pass.saved(0), q = pass.saved(1), r = pass.saved(2), for_r = triu(or_zeros(pass, 1, r));
    const Index k = shape_of(q).back(), rest = shape_of(r).back() - k;
    if (rest < 0) return fail(ErrorCode::autodiff, "qr: the complete Q of a tall matrix has no gradient");
    const Any<T, D> square = narrow(r, -1, 0, k), for_rest = narrow(for_r, -1, k, rest);
    const Any<T, D> for_q = or_zeros(pass, 0, q) + matmul(narrow(a, -1, k, rest), flipped(for_rest));
    const Any<T, D> lower = tril(matmul(square, flipped(narrow(for_r, -1, 0, k))) - matmul(flipped(for_q), q));
    const Any<T, D> sides = flipped(for_q + matmul(q, lower + flipped(tril(lower, -1))));
    return cat<-1>(flipped(solved(pass.op(), {Solving::upper, false}, square, sides)), matmul(q, for_rest));
  }

  template <class T, class D>
  static Any<T, D> eigh_gradient(const Pass<T, D>& pass) {
    const Any<T, D> values = pass.saved(1), vectors = pass.saved(2), for_vectors = pass.gradient(1);
    Any<T, D> left = vectors * unsqueeze(or_zeros(pass, 0, values), -2);
    if (for_vectors.valid())
      left = left + matmul(vectors, skew(matmul(flipped(vectors), for_vectors)) / (2 * gaps(values)));
    return matmul(left, flipped(vectors));
  }

  template <class T, class D>
  static Any<T, D> svd_gradient(const Pass<T, D>& pass) {
    const Any<T, D> values = pass.saved(2), across = unsqueeze(values, -2);
    const Index k = shape_of(values).back();
    const Any<T, D> u = narrow(pass.saved(1), -1, 0, k), v = flipped(narrow(pass.saved(3), -2, 0, k));
    Any<T, D> total = matmul(u * unsqueeze(or_zeros(pass, 1, values), -2), flipped(v));

    // The two sides are alike, but for a transposition.
    const auto side = [&](const Any<T, D>& own, const Any<T, D>& other, const Any<T, D>& given) -> Any<T, D> {
      if (shape_of(given).back() > k &&
          !require_all("svd: only the vectors that have a singular value have a gradient", slice(given, -1, k) == 0))
        return {};
      const Any<T, D> gradient = narrow(given, -1, 0, k), inner = matmul(flipped(own), gradient);
      Any<T, D> left = matmul(own, skew(inner) * across / gaps(square(values)));
      if (shape_of(own)[own.rank() - 2] > k) left = left + (gradient - matmul(own, inner)) / across;
      return matmul(left, flipped(other));
    };
    if (pass.gradient(0).valid()) total = total + side(u, v, pass.gradient(0));
    if (pass.gradient(2).valid()) total = total + flipped(side(v, u, flipped(pass.gradient(2))));
    return total;
  }

  // Golub and Pereyra's, which holds while the rank stays.
  template <class T, class D>
  static Any<T, D> pinv_gradient(const Any<T, D>& a, const Any<T, D>& p, const Any<T, D>& g) {
    const Any<T, D> pt = flipped(p), gt = flipped(g);
    if (shape_of(a)[a.rank() - 2] > shape_of(a).back()) return flipped(pinv_gradient(flipped(a), pt, gt));
    const Any<T, D> small = matmul(gt, p), through = matmul(small, a);
    return matmul(matmul(pt, p), gt - through) + matmul(small - matmul(matmul(a, p), small) - flipped(small), pt);
  }
};

struct MatrixExpOp {
  static constexpr const char* name = "matrix_exp";
  static constexpr auto rule = square_rule;

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& a) const {
    static_assert(is_real<T>, "linear algebra takes floating-point elements: use cast<float>(x)");
    const Any<T, D> dense = row_major(call.op, a);
    Any<T, D> y = call.allocate<T>(dense);
    const kernels::MatrixExponential<T> kernel{data_of(dense), data_of(y), product(batch_of(call.extents)),
                                               call.extents.back()};
    return launch(y, call.op, kernel) ? saving(call, y, {a}) : Any<T, D>();
  }

  // The upper right block of the exponential of [[a, g], [0, a]]. It is linear in g, which is scaled so as not to add
  // squarings.
  template <class T, class D>
  void backward(Pass<T, D>& pass) const {
    const Any<T, D> a = flipped(pass.saved(0)), g = pass.gradient();
    if (layout_of(g).count() == 0) return pass.give(0, g);
    const Index n = shape_of(g).back();
    const Any<T, D> most = amax(abs(detach(g)), {-2, -1}, true), scale = where(most > 0, most * n, 1);
    const Any<T, D> blocks = cat<-2>(cat<-1>(a, g / scale), cat<-1>(zeros_like(a), a));
    pass.give(0, narrow(narrow(apply(pass.op(), *this, blocks), -2, 0, n), -1, n, n) * scale);
  }
};

template <class T, class D>
Any<T, D> pseudo_inverse(const char* op, const Any<T, D>& a, const PinvOptions& options) {
  if (!accepted(op, matrices_rule(shape_of(a)), a)) return {};
  const auto longer = static_cast<double>(larger(shape_of(a).back(), shape_of(a)[a.rank() - 2]));
  const double relative = options.rtol >= 0  ? options.rtol
                          : options.atol > 0 ? 0
                                             : longer * (sizeof(T) == 4 ? 0x1p-23 : 0x1p-52);
  return apply(op, DecomposeOp<Decomposition::pinv>{options.atol, relative}, a)[0];
}

enum FactorExtent : Index { of_rows, of_columns, of_smaller, of_either };

// `which` names the result's last extents.
constexpr Verdict factor_rule(const Extents& a, const Extents& which) {
  if (a.size() < 2) return matrices_rule(a);
  const Index m = a[a.size() - 2], n = a.back(), choices[] = {m, n, smaller(m, n), dyn};
  Extents extents = batch_of(a);
  for (const Index choice : which) extents.push_back(choices[choice]);
  return extents;
}

template <class X, Index... Which, class T, class D>
auto as_factor(const Any<T, D>& y) {
  using Rule = ShapeRule<factor_rule, ShapeOf<X>, Integers<Which...>>;
  static_assert(same_extent<Rule::got, Rule::want>, "the op takes matrices, [..., m, n]");
  return result<typename Rule::Result, X>(y);
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// `auto [q, r] = qr(a)`: orthonormal columns [..., m, k] and an upper triangle [..., k, n], where k is the smaller of
/// m and n.
template <detail::IsTensor X>
auto qr(const X& a, const QrOptions& options = {}) {
  const auto parts = detail::apply("qr", detail::DecomposeOp<detail::Decomposition::qr>{.is_full = options.complete},
                                   detail::operand<X>(a));
  auto q = detail::as_factor<X, detail::of_rows, detail::of_either>(parts[0]);
  auto r = detail::as_factor<X, detail::of_either, detail::of_columns>(parts[1]);
  return QrResult<decltype(q), decltype(r)>{q, r};
}

/// `auto [u, s, vh] = svd(a, {.full_matrices = false})`, so that a = u * diag(s) * vh.
template <detail::IsTensor X>
auto svd(const X& a, const SvdOptions& options = {}) {
  const auto parts = detail::apply(
      "svd", detail::DecomposeOp<detail::Decomposition::svd>{.is_full = options.full_matrices}, detail::operand<X>(a));
  auto u = detail::as_factor<X, detail::of_rows, detail::of_either>(parts[0]);
  auto s = detail::as_factor<X, detail::of_smaller>(parts[1]);
  auto vh = detail::as_factor<X, detail::of_either, detail::of_columns>(parts[2]);
  return SvdResult<decltype(u), decltype(s), decltype(vh)>{u, s, vh};
}

/// `auto [values, vectors] = eigh(a)`, of symmetric matrices. It reads the lower triangle.
template <detail::IsTensor X>
auto eigh(const X& a) {
  static_assert(detail::SquareRule<X>::got == 0);
  const auto parts = detail::apply("eigh", detail::DecomposeOp<detail::Decomposition::eigh>{}, detail::operand<X>(a));
  auto values = detail::as_factor<X, detail::of_columns>(parts[0]);
  return EighResult<decltype(values), X>{values, detail::result<detail::ShapeOf<X>, X>(parts[1])};
}

/// [..., m, n] to [..., n, m]: the pseudo-inverse.
template <detail::IsTensor X>
auto pinv(const X& a, const PinvOptions& options = {}) {
  return detail::as_factor<X, detail::of_columns, detail::of_rows>(
      detail::pseudo_inverse("pinv", detail::operand<X>(a), options));
}

/// The shortest x that brings a * x nearest to b. `a` is [..., m, n], and `b` is as for `solve`.
template <detail::IsTensor A, detail::IsTensor B>
auto lstsq(const A& a, const B& b, const PinvOptions& options = {}) {
  using Rule = detail::SystemRule<detail::ShapeOf<A>, detail::ShapeOf<B>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "lstsq: the two sides need as many rows");
  const auto& matrices = detail::operand<A>(a);
  return detail::result<typename Rule::Result, A>(
      detail::with_columns(matrices, detail::operand<A>(b), [&]<class Columns>(const Columns& columns) {
        if (!detail::accepted("lstsq", detail::system_rule(detail::shape_of(matrices), detail::shape_of(columns)),
                              matrices, " and ", columns))
          return Columns();
        return detail::matmul_any(detail::pseudo_inverse("lstsq", matrices, options), columns);
      }));
}

/// The exponential of each square matrix.
template <detail::IsTensor X>
X matrix_exp(const X& a) {
  static_assert(detail::SquareRule<X>::got == 0);
  return detail::result<detail::ShapeOf<X>, X>(
      detail::apply("matrix_exp", detail::MatrixExpOp{}, detail::operand<X>(a)));
}

}}  // namespace weft::WEFT_CONFIG
