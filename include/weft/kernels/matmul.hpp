// Batched matrix products.
#pragma once

#include "weft/kernels/context.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

// c = a x b + bias, for each index of `batch`. Where k is 0, that leaves the bias or zeros.
template <class T>
struct Matmul {
  static constexpr const char* name = "matmul";
  static constexpr bool precompiled = is_floating<T>;

  const T* a;     // [batch..., m, k]
  const T* b;     // [batch..., k, n]
  const T* bias;  // n contiguous values, or null
  T* c;           // dense row-major [batch..., m, n]
  Index m, n, k;
  Index a_row, a_column, b_row, b_column;  // any strides, 0 too
  Extents batch, a_batch, b_batch;         // extents and strides

  constexpr Index operations() const { return 2 * product(batch) * m * n * k; }
  Fusing fusing() const { return c; }

  // The same kernel on a small batch, with no pointer but its weights', for a capture to pack them by.
  void keep_weights(Matmul& to) const {
    to.b = b;
    to.m = 8;
    to.n = n;
    to.k = to.a_row = k;
    to.a_column = 1;
    to.b_row = b_row;
    to.b_column = b_column;
  }

  void buffers(BufferVisitor& visit) const {
    visit(a, distinct_count(batch, a_batch) * m * k);
    visit(b, distinct_count(batch, b_batch) * k * n);
    visit(bias, n);
    visit(c, product(batch) * m * n);
  }
};

// Another library's matrix product. Each returns false, with nothing written, for a product that it cannot take.
struct Blas {
  bool (*multiply_float)(const Matmul<float>& kernel, int threads);
  bool (*multiply_double)(const Matmul<double>& kernel, int threads);
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
