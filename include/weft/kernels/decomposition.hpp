// Decompositions of dense matrices, whose one body is Eigen's, in `weft::weft`. Also the exponential of a matrix.
#pragma once

#include "weft/kernels/context.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

enum class Decomposition {
  qr,    // Q and R
  svd,   // U, the singular values, and V transposed
  eigh,  // the eigenvalues and the eigenvectors, from the lower triangle
  pinv,  // the pseudo-inverse
};

// Up to this extent, the work is done on the stack.
inline constexpr Index largest_on_stack = 32;

template <class T, bool UsesHeap>
struct Decompose {
  static constexpr const char* name = "decompose";
  static constexpr const char* faults[] = {
      "the matrix is not finite, or its iteration does not converge, at batch index ",
      "this Weft was built without Eigen, which it needs from batch index "};
  static constexpr bool precompiled = true;
  static constexpr bool checks = true;
  static constexpr bool uses_heap = UsesHeap;

  const T* a;
  T* results[3];
  Index sizes[3];  // of each result, for one matrix
  Index count, rows, columns;
  double absolute, relative;  // a singular value up to either counts as 0
  Decomposition kind;
  bool is_full;

  constexpr Index operations() const { return 10 * count * rows * columns * smaller(rows, columns); }

  void buffers(BufferVisitor& visit) const {
    visit(a, count * rows * columns);
    for (int i = 0; i < 3; ++i) visit(results[i], count * sizes[i]);
  }
};

template <class T>
struct MatrixExponential {
  static constexpr const char* name = "matrix_exp";
  static constexpr bool precompiled = true;

  const T* a;
  T* y;
  Index count, n;

  constexpr Index operations() const { return 16 * count * n * n * n; }

  void buffers(BufferVisitor& visit) const {
    visit(a, count * n * n);
    visit(y, count * n * n);
  }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
