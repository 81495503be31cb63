// Gaussian elimination and its kin, on a batch of square matrices.
#pragma once

#include "weft/kernels/context.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

enum class Solving {
  general,  // a * x = b, with row exchanges
  upper,    // the same, where only that triangle of `a` is read
  lower,
  adjugate,  // the inverse times the determinant, which a singular matrix has too
  pivots,    // [count, n], whose product is the determinant
  cholesky,  // the lower factor, from the lower triangle
};

template <class T>
struct StridedMatrices {
  const T* data;
  Index batch, row, column;

  constexpr Index span(Index count, Index rows, Index columns) const {
    return (count - 1) * batch + (rows - 1) * row + (columns - 1) * column + 1;
  }
};

// The result is dense, and is not empty.
template <class T>
struct Eliminate {
  static constexpr const char* name = "eliminate";
  static constexpr const char* faults[] = {"the matrix is singular, at batch index ",
                                           "the matrix is not positive definite, at batch index "};
  static constexpr bool precompiled = true;
  static constexpr bool checks = true;

  StridedMatrices<T> a;  // [count, n, n]
  StridedMatrices<T> b;  // [count, n, k]. With no data, it is the identity
  T* x;
  Index count, n, k;
  Solving kind;
  bool has_unit_diagonal;

  constexpr Index operations() const { return count * n * n * (n + 2 * k); }
  WEFT_INLINE constexpr bool is_triangular() const { return kind == Solving::upper || kind == Solving::lower; }
  WEFT_INLINE constexpr Index results() const {
    return kind == Solving::pivots ? n : kind == Solving::cholesky ? n * n : n * k;
  }

  void buffers(BufferVisitor& visit) const {
    visit(a.data, a.span(count, n, n));
    visit(b.data, b.span(count, n, k));
    visit(x, count * results());
  }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
