// Matrix products on the scalar tile.
#pragma once

#include "weft/kernels/cpu/product.hpp"
#include "weft/kernels/cpu/scalar/tile.hpp"
#include "weft/kernels/matmul.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

template <class T>
  requires IsScalar<T>
WEFT_NOINLINE void multiply(const Product<T>& product, T* /*workspace*/ = nullptr) {
  using scalar::Axes;
  using Start = scalar::Start<T>;
  const Matrix<T>& b = product.b.first;
  const Axes rows(product.m, {product.a.row, product.c_row});
  Axes columns(panel_width<T>, {b.column, 1});
  columns.add_slower(divide_up(product.n, panel_width<T>), {product.b.step, panel_width<T>});
  columns.total = product.n;
  scalar::contract(product.a.data, b.data, product.c,
                   product.accumulate ? Start::held_by(product.c) : Start::bias(product.bias), &rows, &columns,
                   Axes(product.k, {product.a.column, b.row}));
}

template <class T>
  requires IsScalar<T>
void run(const Matmul<T>& kernel, Context& /*context*/) {
  using scalar::Axes;
  const Axes rows(kernel.m, {kernel.a_row, kernel.n});
  const Axes columns(kernel.n, {kernel.b_column, 1});
  const Axes depth(kernel.k, {kernel.a_column, kernel.b_row});
  const Index count = kernel.m * kernel.n == 0 ? 0 : product(kernel.batch);
  for (Index number = 0; number < count; ++number) {
    const T* a = kernel.a;
    const T* b = kernel.b;
    for (Index axis = kernel.batch.size() - 1, rest = number; rest > 0; rest /= kernel.batch[axis--]) {
      a += rest % kernel.batch[axis] * kernel.a_batch[axis];
      b += rest % kernel.batch[axis] * kernel.b_batch[axis];
    }
    scalar::contract(a, b, kernel.c + number * kernel.m * kernel.n, scalar::Start<T>::bias(kernel.bias), &rows,
                     &columns, depth);
  }
}

}}  // namespace weft::detail::kernels::WEFT_ISA
