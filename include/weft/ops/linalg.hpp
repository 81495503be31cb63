// Square systems, inverses and determinants, batched over the leading axes.
#pragma once

#include "weft/kernels/elimination.hpp"
#include "weft/ops/cat.hpp"
#include "weft/ops/math.hpp"
#include "weft/ops/matrix.hpp"
#include "weft/ops/rearrange.hpp"
#include "weft/ops/reduction.hpp"

namespace weft { inline namespace WEFT_CONFIG {

struct TriangularOptions {
  bool upper = false;
  bool left = true;  ///< false solves x * a = b
  bool unitriangular = false;
};

struct CholeskyOptions {
  bool upper = false;
};

/// `auto [sign, logabsdet] = slogdet(a)`.
template <class X>
struct SignAndLog {
  X sign, logabsdet;
};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

using kernels::Solving;

constexpr Verdict matrices_rule(const Extents& a) {
  return a.size() < 2 ? Verdict("it takes matrices, with at least two axes", a.size(), 2) : a;
}

constexpr Verdict square_rule(const Extents& a) {
  if (a.size() < 2) return matrices_rule(a);
  return agree(a.back(), a[a.size() - 2]) ? a : Verdict("the matrices must be square", a[a.size() - 2], a.back());
}

constexpr Extents batch_of(const Extents& matrices) { return part(matrices, 0, matrices.size() - 2); }

constexpr Verdict determinant_rule(const Extents& a) {
  return square_rule(a).problem != nullptr ? square_rule(a) : batch_of(a);
}

constexpr Verdict trace_rule(const Extents& a) { return a.size() < 2 ? matrices_rule(a) : batch_of(a); }

// As in PyTorch, `b` is vectors if it has one axis, or the extents of `a` without the last.
constexpr bool has_vectors(const Extents& a, const Extents& b) {
  return b.size() == 1 || same_shape_rule(part(a, 0, a.size() - 1), b).problem == nullptr;
}

// [..., m, n] and [..., m, k] to [..., n, k].
constexpr Verdict system_rule(const Extents& a, const Extents& b) {
  if (a.size() < 2 || b.size() < 2) return matrices_rule(a.size() < 2 ? a : b);
  if (!agree(a[a.size() - 2], b[b.size() - 2]))
    return {"the two sides need as many rows", b[b.size() - 2], a[a.size() - 2]};
  const Verdict batch = broadcast_rule(batch_of(a), batch_of(b));
  return batch.problem != nullptr ? batch : joined(batch.extents, {a.back(), b.back()});
}

constexpr Verdict vector_system_rule(const Extents& a, const Extents& b) {
  if (!has_vectors(a, b)) return system_rule(a, b);
  const Verdict verdict = system_rule(a, joined(b, 1));
  return verdict.problem != nullptr ? verdict : part(verdict.extents, 0, verdict.extents.size() - 1);
}

// Whether `b` is vectors may depend on extents that the compiler does not know.
template <class A, class B>
struct SystemRule : ShapeRule<vector_system_rule, A, B> {
  using Result = std::conditional_t<(B::rank > 1 && B::rank + 1 == A::rank && !(is_static<A> && is_static<B>)),
                                    AnyShape, typename ShapeRule<vector_system_rule, A, B>::Result>;
};

template <class T, class D>
Any<T, D> flipped(const Any<T, D>& matrices) {
  return transpose(matrices, -2, -1);
}

template <class T, class D>
Any<T, D> with_batch(const Any<T, D>& x, const Extents& batch) {
  const Extents extents = joined(batch, part(shape_of(x), x.rank() - 2));
  return extents == shape_of(x) ? x : expand_any(x, extents);
}

// The matrices of `x`, or of `copy` where its leading axes have no single stride.
template <class T, class D>
kernels::StridedMatrices<T> strided_matrices(const char* op, const Any<T, D>& x, Any<T, D>& copy) {
  if (!x.valid()) return {};
  Layout layout{joined(product(batch_of(shape_of(x))), part(shape_of(x), x.rank() - 2)), {}};
  if (find_strides(layout_of(x), layout)) return {data_of(x), layout.strides[0], layout.strides[1], layout.strides[2]};
  copy = row_major(op, x);
  return {data_of(copy), product(layout.extents, 1), layout.extents[2], 1};
}

// The operands have one batch, and `b` may be absent.
template <class T, class D>
WEFT_NOINLINE Any<T, D> eliminated(const char* op, Solving kind, const Any<T, D>& a,
                                   const Any<T, D>& b = absent<T, D>(), bool is_unit = false) {
  static_assert(is_real<T>, "linear algebra takes floating-point elements: use cast<float>(x)");
  Any<T, D> copies[2] = {absent<T, D>(), absent<T, D>()};
  const Extents extents = kind == Solving::pivots ? without(shape_of(a), a.rank() - 1) : shape_of(b.valid() ? b : a);
  const Any<T, D> x = allocate<T>(op, a, extents);
  if (!x.valid() || product(extents) == 0) return x;
  const Index k = kind == Solving::pivots || kind == Solving::cholesky ? 0 : extents.back();
  const kernels::Eliminate<T> kernel{strided_matrices(op, a, copies[0]),
                                     strided_matrices(op, b, copies[1]),
                                     data_of(x),
                                     product(batch_of(shape_of(a))),
                                     shape_of(a).back(),
                                     k,
                                     kind,
                                     is_unit};
  return usable_or_absent(op, copies[0], copies[1]) && launch(x, op, kernel) ? x : Any<T, D>();
}

// With no second operand, it gives the inverse.
struct SolveOp {
  static constexpr const char* name = "solve";
  static constexpr int required = 1;
  Solving kind;
  bool is_unit;

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& a, const Any<T, D>& b) const {
    Any<T, D> x = eliminated(call.op, kind, a, b, is_unit);
    return saving(call, x, {b.valid() ? Save(a) : Save(), for_input(0, x)});
  }

  template <class T, class D>
  void backward(Pass<T, D>& pass) const {
    const char* op = pass.op();
    const Any<T, D> a = pass.saved(0), x = pass.saved(1);
    const SolveOp transposed{kind == Solving::upper   ? Solving::lower
                             : kind == Solving::lower ? Solving::upper
                                                      : kind,
                             is_unit};
    const Any<T, D> for_b = a.valid() ? apply(op, transposed, flipped(a), pass.gradient())
                                      : matrix_product(op, x, pass.gradient(), {true, false});
    if (pass.wants(0)) {
      const Any<T, D> for_a = matrix_product(op, -for_b, x, {false, true});
      const Index gap = is_unit ? 1 : 0;
      pass.give(0, kind == Solving::upper ? triu(for_a, gap) : kind == Solving::lower ? tril(for_a, -gap) : for_a);
    }
    pass.give(1, for_b);
  }
};

template <class T, class D>
WEFT_NOINLINE Any<T, D> solved(const char* op, SolveOp how, const Any<T, D>& a, const Any<T, D>& b) {
  const Verdict verdict = system_rule(shape_of(a), shape_of(b));
  if (!accepted(op, square_rule(shape_of(a)), a) || !accepted(op, verdict, a, " and ", b)) return {};
  if (a.rank() == 2 && b.rank() > 2) {  // one matrix is factored once, for all the right-hand sides
    const Any<T, D> moved = transpose(b, 0, -2);
    const Any<T, D> x = apply(op, how, a, reshaped(op, moved, {shape_of(a)[0], product(shape_of(moved), 1)}));
    return transpose(reshaped(op, x, shape_of(moved)), 0, -2);
  }
  return apply(op, how, with_batch(a, batch_of(verdict.extents)), with_batch(b, batch_of(verdict.extents)));
}

template <class T, class D>
Any<T, D> inverted(const char* op, const Any<T, D>& a) {
  return accepted(op, square_rule(shape_of(a)), a) ? apply(op, SolveOp{Solving::general, false}, a, absent<T, D>())
                                                   : Any<T, D>();
}

// Calls `solver(matrices)` for `b`, which may be vectors.
template <class T, class D>
Any<T, D> with_columns(const Any<T, D>& a, const Any<T, D>& b, const auto& solver) {
  return has_vectors(shape_of(a), shape_of(b)) ? select(solver(unsqueeze(b, -1)), -1, 0) : solver(b);
}

struct CholeskyOp {
  static constexpr const char* name = "cholesky";
  static constexpr auto rule = square_rule;

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& a) const {
    Any<T, D> root = eliminated(call.op, Solving::cholesky, a);
    return saving(call, root, {root});
  }

  template <class T, class D>
  void backward(Pass<T, D>& pass) const {
    const char* op = pass.op();
    const Any<T, D> upper = flipped(pass.saved(0)), lower = tril(matrix_product(op, upper, pass.gradient(), {}));
    const SolveOp how{Solving::upper, false};
    pass.give(0, apply(op, how, upper, flipped(apply(op, how, upper, (lower + flipped(tril(lower, -1))) * 0.5))));
  }
};

struct DeterminantOp {
  static constexpr const char* name = "det";
  static constexpr auto rule = determinant_rule;

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& a) const {
    Any<T, D> y = prod(eliminated(call.op, Solving::pivots, a), -1);
    return saving(call, y, {a, y});
  }

  template <class T, class D>
  void backward(Pass<T, D>& pass) const {
    const auto spread = [&](const Any<T, D>& x) { return reshaped(pass.op(), x, joined(shape_of(x), {1, 1})); };
    const Any<T, D> a = flipped(pass.saved(0));
    pass.give(0, pass.recorded() ? spread(pass.gradient() * pass.saved(1)) * inverted(pass.op(), a)
                                 : spread(pass.gradient()) * eliminated(pass.op(), Solving::adjugate, a));
  }
};

struct LogDeterminantOp {
  static constexpr const char* name = "slogdet";
  static constexpr auto rule = determinant_rule;

  template <class T, class D>
  std::array<Any<T, D>, 2> forward(Call& call, const Any<T, D>& a) const {
    const Any<T, D> pivots = eliminated(call.op, Solving::pivots, a);
    std::array<Any<T, D>, 2> both{prod(sign(pivots), -1), sum(log(abs(pivots)), -1)};
    return saving(call, both, {a});
  }

  template <class T, class D>
  void backward(Pass<T, D>& pass) const {
    const Any<T, D> a = pass.saved(0), g = pass.gradient(1);
    pass.give(0, g.valid() ? reshaped(pass.op(), g, joined(shape_of(g), {1, 1})) * inverted(pass.op(), flipped(a))
                           : filled<T>(pass.op(), a, shape_of(a), 0));
  }
};

template <class T, class D>
WEFT_NOINLINE Any<T, D> cross_any(const Any<T, D>& a, const Any<T, D>& b, Index axis) {
  if (!accepted("cross", broadcast_rule(shape_of(a), shape_of(b)), a, " and ", b)) return {};
  const int at = wrap_axis(axis, a.rank());
  if (at < 0 || a.rank() != b.rank() || shape_of(a)[at] != 3 || shape_of(b)[at] != 3)
    return fail(ErrorCode::shape_mismatch, "cross: ", shape_of(a), " and ", shape_of(b),
                " need one rank, and 3 elements along axis ", axis);
  return roll(a * roll(b, -1, at) - roll(a, -1, at) * b, -1, at);
}

template <class X>
struct SquareRule : ShapeRule<determinant_rule, ShapeOf<X>> {
  static_assert(same_extent<SquareRule::got, SquareRule::want>, "the op takes square matrices, [..., n, n]");
};

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// x in a * x = b. `a` is [..., n, n], and `b` is [..., n, k], or vectors: [n], or the extents of `a` without the last.
/// A singular matrix is an error that names its place in the batch.
template <detail::IsTensor A, detail::IsTensor B>
auto solve(const A& a, const B& b) {
  using Rule = detail::SystemRule<detail::ShapeOf<A>, detail::ShapeOf<B>>;
  static_assert(detail::same_extent<Rule::got, Rule::want> && detail::SquareRule<A>::got == 0,
                "solve: the two sides need as many rows");
  const auto& matrices = detail::operand<A>(a);
  return detail::result<typename Rule::Result, A>(
      detail::with_columns(matrices, detail::operand<A>(b), [&](const auto& columns) {
        return detail::solved("solve", {detail::Solving::general, false}, matrices, columns);
      }));
}

/// The same where only one triangle of `a` counts, by default the lower. `b` is [..., n, k].
template <detail::IsTensor A, detail::IsTensor B>
auto solve_triangular(const A& a, const B& b, const TriangularOptions& options) {
  const char* op = "solve_triangular";
  const detail::SolveOp how{options.upper == options.left ? detail::Solving::upper : detail::Solving::lower,
                            options.unitriangular};
  const auto &matrices = detail::operand<A>(a), &columns = detail::operand<A>(b);
  return detail::result<std::conditional_t<detail::ShapeOf<A>::rank == 2, detail::ShapeOf<B>, AnyShape>, A>(
      options.left ? detail::solved(op, how, matrices, columns)
                   : detail::flipped(detail::solved(op, how, detail::flipped(matrices), detail::flipped(columns))));
}

template <detail::IsTensor A, detail::IsTensor B>
auto solve_triangular(const A& a, const B& b) {
  return solve_triangular(a, b, TriangularOptions{});
}

/// The lower triangular L with L * transpose(L) = a. It reads the lower triangle, and `a` must be positive definite.
template <detail::IsTensor X>
X cholesky(const X& a, const CholeskyOptions& options = {}) {
  static_assert(detail::SquareRule<X>::got == 0);
  const auto& matrices = detail::operand<X>(a);
  const auto root =
      detail::apply("cholesky", detail::CholeskyOp{}, options.upper ? detail::flipped(matrices) : matrices);
  return detail::result<detail::ShapeOf<X>, X>(options.upper ? detail::flipped(root) : root);
}

/// x in a * x = b, from `root`, which is `cholesky(a)`. `b` is [..., n, k].
template <detail::IsTensor B, detail::IsTensor L>
auto cholesky_solve(const B& b, const L& root, const CholeskyOptions& options = {}) {
  using Rule = detail::ShapeRule<detail::system_rule, detail::ShapeOf<L>, detail::ShapeOf<B>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "cholesky_solve: it takes [..., n, k] and [..., n, n]");
  const char* op = "cholesky_solve";
  const auto& given = detail::operand<B>(root);
  const auto lower = options.upper ? detail::flipped(given) : given;
  return detail::result<typename Rule::Result, B>(
      detail::solved(op, {detail::Solving::upper, false}, detail::flipped(lower),
                     detail::solved(op, {detail::Solving::lower, false}, lower, detail::operand<B>(b))));
}

/// The inverse of each matrix. `solve` is faster and more exact than a product with it.
template <detail::IsTensor X>
X inv(const X& a) {
  static_assert(detail::SquareRule<X>::got == 0);
  return detail::result<detail::ShapeOf<X>, X>(detail::inverted("inv", detail::operand<X>(a)));
}

/// [..., n, n] to [...]. A singular matrix has a determinant and its gradient too.
template <detail::IsTensor X>
auto det(const X& a) {
  return detail::result<typename detail::SquareRule<X>::Result, X>(
      detail::apply("det", detail::DeterminantOp{}, detail::operand<X>(a)));
}

/// The determinant's sign, and the log of its size, which does not overflow.
template <detail::IsTensor X>
auto slogdet(const X& a) {
  using S = typename detail::SquareRule<X>::Result;
  const auto both = detail::apply("slogdet", detail::LogDeterminantOp{}, detail::operand<X>(a));
  return SignAndLog<Tensor<S, detail::ElementOf<X>, detail::DeviceOf<X>>>{detail::result<S, X>(both[0]),
                                                                          detail::result<S, X>(both[1])};
}

/// The cross product of vectors of three along an axis. The other axes broadcast.
template <detail::IsTensor A, detail::IsTensor B>
auto cross(const A& a, const B& b, Index axis = -1) {
  WEFT_CHECK_BROADCAST("cross", A, B);
  return detail::result<typename detail::BroadcastRule<A, B>::Result, A>(
      detail::cross_any(detail::operand<A>(a), detail::operand<A>(b), axis));
}

/// [..., m, n] to [...]: the sum of each diagonal.
template <detail::IsTensor X>
auto trace(const X& a) {
  using Rule = detail::ShapeRule<detail::trace_rule, detail::ShapeOf<X>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "trace: it takes matrices");
  return detail::shaped<typename Rule::Result>(sum(diagonal(detail::erased(a), 0, -2, -1), -1));
}

}}  // namespace weft::WEFT_CONFIG
