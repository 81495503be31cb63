// Triangles and diagonals of matrices, and the products that do not broadcast.
#pragma once

#include "weft/ops/matmul.hpp"
#include "weft/ops/ranges.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

struct TriangleOp {
  static constexpr const char* name = "triangle";
  Index offset, lower;

  static Verdict rule(const Extents& x) { return x.size() >= 2 ? x : Verdict("it needs two axes", x.size(), 2); }

  template <class T, class D>
  WEFT_NOINLINE Any<T, D> forward(Call& call, const Any<T, D>& x) const {
    if (x.numel() == 0) return clone(x);
    const Index rows = x.size(-2);
    const Index columns = x.size(-1);
    const auto kept = [&]<class Place>(Place /*type*/) {
      const auto count_from = [&](Index first, Index count) {
        return progression<Place, std::int64_t>(call.op, x.device(), count, first, 1);
      };
      const auto edge = reshaped(call.op, count_from(larger(smaller(offset, columns), -rows), rows), {rows, 1});
      const auto column = count_from(0, columns);
      return where(lower != 0 ? le(column, edge) : le(edge, column), x, false);
    };
    if constexpr (!freestanding) {
      if (rows + columns < 1 << 24) return kept(float{});  // which is compared a vector at a time
    }
    return kept(std::int64_t{});
  }
};

// `arguments` are the offset and the two axes.
constexpr Verdict diagonal_rule(const Extents& x, const Extents& arguments) {
  const Index offset = arguments[0];
  const int down = wrap_axis(arguments[1], x.size());
  const int across = wrap_axis(arguments[2], x.size());
  if (down < 0 || across < 0) return no_such_axis(arguments[down < 0 ? 1 : 2], x.size());
  if (down == across) return {"an axis is named twice", 2, 1, ErrorCode::invalid_argument};
  const Index length = smaller(x[down] + smaller<Index>(offset, 0), x[across] - larger<Index>(offset, 0));
  const Extents others = without(without(x, larger(down, across)), smaller(down, across));
  return joined(others, x[down] == dyn || x[across] == dyn ? dyn : larger<Index>(length, 0));
}

// `arguments` have passed `diagonal_rule`.
template <class T, class D>
Any<T, D> raw_diagonal(const Any<T, D>& x, const Extents& arguments) {
  if (!x.valid()) return {};
  const Index offset = arguments[0];
  const int down = wrap_axis(arguments[1], x.rank());
  const int across = wrap_axis(arguments[2], x.rank());
  const Extents extents = diagonal_rule(shape_of(x), arguments).extents;
  const Extents others = without(without(x.strides(), larger(down, across)), smaller(down, across));
  const Index start = extents.back() == 0 ? 0 : offset < 0 ? -offset * x.strides()[down] : offset * x.strides()[across];
  return raw_view("diagonal", x, {extents, joined(others, x.strides()[down] + x.strides()[across])}, start);
}

// A view of a diagonal or, where there are `extents`, such zeros with the operand on their diagonal.
struct DiagonalOp {
  static constexpr const char* name = "diagonal";
  Extents arguments;
  Extents extents{};

  Verdict rule(const Extents& x) const { return extents.empty() ? diagonal_rule(x, arguments) : extents; }
  Failure refuse(const Call& call) const { return call.refuse(" over the axes ", part(arguments, 1)); }

  template <class T, class D>
  WEFT_NOINLINE Any<T, D> forward(Call& /*call*/, const Any<T, D>& x) const {
    if (extents.empty()) return raw_diagonal(x, arguments);
    Any<T, D> y = filled<T>(name, x, extents, 0);
    return copy_elements(name, raw_diagonal(y, arguments), x) ? y : Any<T, D>();
  }

  void backward(auto& pass) const {
    pass.give(0, apply(name, DiagonalOp{arguments, extents.empty() ? pass.shape(0) : Extents()}, pass.gradient()));
  }
};

template <class T, class D>
WEFT_NOINLINE Any<T, D> diag_any(const Any<T, D>& x, Index offset) {
  if (!usable("diag", x)) return {};
  if (x.rank() == 2) return clone(apply("diag", DiagonalOp{{offset, 0, 1}}, x));
  if (x.rank() != 1) return fail(ErrorCode::shape_mismatch, "diag: ", shape_of(x), " must have one or two axes");
  const Index room = highest<Index> - shape_of(x)[0];
  if (offset > room || offset < -room)
    return fail(ErrorCode::invalid_argument, "diag: the offset ", offset, " is too large");
  return apply("diag", DiagonalOp{{offset, 0, 1}, repeated(2, shape_of(x)[0] + larger(offset, -offset))}, x);
}

// As `matmul_rule`, for two sides of `rank` axes, which is one integer.
constexpr Verdict strict_matmul_rule(const Extents& a, const Extents& b, const Extents& rank) {
  if (a.size() != rank[0] || b.size() != rank[0]) {
    return {"a side has the wrong number of axes", a.size() != rank[0] ? a.size() : b.size(), rank[0]};
  }
  if (rank[0] == 3 && !agree(a[0], b[0])) return {"the batches differ", a[0], b[0]};
  return matmul_rule(a, b);
}

template <Index Rank, class A, class B>
auto strict_matmul(const char* op, const A& a, const B& b) {
  using Rule = ShapeRule<strict_matmul_rule, ShapeOf<A>, ShapeOf<B>, Integers<Rank>>;
  static_assert(same_extent<Rule::got, Rule::want>, "mm takes [m, k] and [k, n], and bmm [b, m, k] and [b, k, n]");
  using Result = Tensor<typename Rule::Result, ElementOf<A>, DeviceOf<A>>;
  if (!accepted(op, strict_matmul_rule(shape_of(a), shape_of(b), Rank), a, " x ", b)) return Result();
  return result<typename Rule::Result, A>(matrix_product(op, operand<A>(a), operand<A>(b), {}));
}

constexpr Verdict outer_rule(const Extents& a, const Extents& b) {
  if (a.size() != 1 || b.size() != 1) return {"each side must have one axis", a.size() != 1 ? a.size() : b.size(), 1};
  return joined(a, b);
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> outer_any(const Any<T, D>& a, const Any<T, D>& b) {
  if (!accepted("outer", outer_rule(shape_of(a), shape_of(b)), a, " and ", b)) return {};
  using Product = std::conditional_t<std::is_same_v<T, bool>, kernels::LogicalAnd, kernels::Mul>;
  return elementwise<Product>(reshaped("outer", a, {shape_of(a)[0], 1}), b);
}

constexpr Verdict dot_rule(const Extents& a, const Extents& b) {
  Verdict verdict = outer_rule(a, b);
  if (verdict.problem == nullptr) verdict = same_shape_rule(a, b);
  return verdict.problem != nullptr ? verdict : Extents();
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> dot_any(const Any<T, D>& a, const Any<T, D>& b) {
  if (!accepted("dot", dot_rule(shape_of(a), shape_of(b)), a, " and ", b)) return {};
  return cast<T>(sum_any<false>(a * b, {}, false));
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// A copy of [..., m, n] with zeros above a diagonal. The main one is 0, and those above it are positive.
template <class S, class T, class D>
Tensor<S, T, D> tril(const Tensor<S, T, D>& x, Index offset = 0) {
  static_assert(S::rank == dyn || S::rank >= 2, "tril: the input needs at least two axes");
  return detail::shaped<S>(detail::apply("tril", detail::TriangleOp{offset, 1}, detail::erased(x)));
}

/// The same with zeros below it.
template <class S, class T, class D>
Tensor<S, T, D> triu(const Tensor<S, T, D>& x, Index offset = 0) {
  static_assert(S::rank == dyn || S::rank >= 2, "triu: the input needs at least two axes");
  return detail::shaped<S>(detail::apply("triu", detail::TriangleOp{offset, 0}, detail::erased(x)));
}

/// A view in which two axes give way to their diagonal, which goes last: [m, n, c] to [c, min(m, n)].
template <Index Offset = 0, Index First = 0, Index Second = 1, class S, class T, class D>
auto diagonal(const Tensor<S, T, D>& x) {
  using Rule = detail::ShapeRule<detail::diagonal_rule, S, detail::Integers<Offset, First, Second>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "diagonal: it needs two axes that differ");
  return detail::shaped<typename Rule::Result>(
      detail::apply("diagonal", detail::DiagonalOp{{Offset, First, Second}}, detail::erased(x)));
}

template <class S, class T, class D>
Tensor<AnyShape, T, D> diagonal(const Tensor<S, T, D>& x, Index offset, Index first = 0, Index second = 1) {
  return detail::apply("diagonal", detail::DiagonalOp{{offset, first, second}}, detail::erased(x));
}

/// [n] gives a square matrix with it on a diagonal, and [m, n] gives a copy of that diagonal.
template <class S, class T, class D>
Tensor<AnyShape, T, D> diag(const Tensor<S, T, D>& x, Index offset = 0) {
  static_assert(S::rank == dyn || S::rank == 1 || S::rank == 2, "diag: the input must have one or two axes");
  return detail::diag_any(detail::erased(x), offset);
}

/// [m, k] x [k, n] gives [m, n].
template <detail::IsTensor A, detail::IsTensor B>
auto mm(const A& a, const B& b) {
  return detail::strict_matmul<2>("mm", a, b);
}

/// [b, m, k] x [b, k, n] gives [b, m, n]. Unlike `matmul`, it does not broadcast.
template <detail::IsTensor A, detail::IsTensor B>
auto bmm(const A& a, const B& b) {
  return detail::strict_matmul<3>("bmm", a, b);
}

/// [m] and [n] give [m, n].
template <detail::IsTensor A, detail::IsTensor B>
auto outer(const A& a, const B& b) {
  using Rule = detail::ShapeRule<detail::outer_rule, detail::ShapeOf<A>, detail::ShapeOf<B>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "outer: each side must have one axis");
  return detail::result<typename Rule::Result, A>(detail::outer_any(detail::operand<A>(a), detail::operand<A>(b)));
}

/// [n] and [n] give [].
template <detail::IsTensor A, detail::IsTensor B>
auto dot(const A& a, const B& b) {
  using Rule = detail::ShapeRule<detail::dot_rule, detail::ShapeOf<A>, detail::ShapeOf<B>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "dot: the sides must be vectors of one length");
  return detail::result<Shape<>, A>(detail::dot_any(detail::operand<A>(a), detail::operand<A>(b)));
}

}}  // namespace weft::WEFT_CONFIG
