// Splits a batch of matrix products into tasks.
#pragma once

#include "weft/kernels/cpu/fusion.hpp"
#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/cpu/product.hpp"
#include "weft/kernels/cpu/scratch.hpp"
#include "weft/kernels/matmul.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// The product at one index of the batch.
template <class T>
WEFT_INLINE Product<T> product_at(const Matmul<T>& kernel, Index index) {
  Matrix<T> a{kernel.a, kernel.a_row, kernel.a_column};
  Matrix<T> b{kernel.b, kernel.b_row, kernel.b_column};
  T* const c = kernel.c + index * kernel.m * kernel.n;
  for (int axis = kernel.batch.size() - 1; index > 0; index /= kernel.batch[axis--]) {
    a.data += index % kernel.batch[axis] * kernel.a_batch[axis];
    b.data += index % kernel.batch[axis] * kernel.b_batch[axis];
  }
  // One column is one row of the transposed product, which fills the lanes.
  if (kernel.n == 1 && kernel.bias == nullptr) return {1, kernel.m, kernel.k, b.transposed(), a.transposed(), c, 0};
  return {kernel.m, kernel.n, kernel.k, a, b, c, kernel.n, kernel.bias};
}

// The depth of the parts in which a product is summed. It never depends on the threads.
template <class T>
WEFT_INLINE Index depth_part(const Product<T>& shape, Index outputs) {
  const Index k = shape.k;
  if constexpr (freestanding) return larger<Index>(k, 1);
  // A result this small cannot be shared out in any other way.
  if (outputs <= 64 * 64 && k >= 2048) return larger<Index>(1024, round_up(divide_up(k, 32), 16));
  // A weight's gradient is deeper than it is wide. Its parts pack nothing twice, and each reads the rows of the batch
  // that its own thread made.
  constexpr Index least_depth = 192;
  constexpr Index most_partial_sums = 1 << 18;
  const bool is_deep = shape.a.row == 1 && shape.m > 3 && k / 3 >= larger(shape.m, shape.n) / 2;
  Index parts = 1;
  while (is_deep && parts < 32 && k >= 2 * parts * least_depth && outputs <= most_partial_sums / (2 * parts))
    parts *= 2;
  return parts == 1 ? larger<Index>(k, 1) : round_up(divide_up(k, parts), 16);
}

struct TaskShape {
  Index rows, columns;
};

// Tasks that share columns each pack those columns, so rows are split only while a task keeps many of them.
// Where more columns of tasks would pack nothing twice, it `splits_freely`, so that no thread waits long for the last.
template <class T>
TaskShape product_task(const Context& context, Team team, Index products, Index m, Index n,
                       bool splits_freely = false) {
  if (team.workers == 1) return {capped(context, Cap::matmul_rows, m), n};
  constexpr Index least_rows = 96;
  const Index wanted = divide_up(2 * team.workers, products);
  Index row_parts = m / least_rows < team.workers ? 1 : smaller(m / least_rows, larger(wanted, m / most_rows<T>));
  if (row_parts > team.workers) row_parts -= row_parts % team.workers;
  const Index column_parts =
      smaller(divide_up(n, panel_width<T>), divide_up(wanted, row_parts) * (splits_freely ? 4 : 1));
  row_parts = larger(row_parts, divide_up(wanted, column_parts));
  return {capped(context, Cap::matmul_rows, round_up(divide_up(m, row_parts), 4)),
          round_up(divide_up(n, column_parts), panel_width<T>)};
}

// The most elements of B that every task reads in full, from its second cache.
template <class T>
inline constexpr Index most_shared_weights = (vector_bytes == 64 ? 640 : 400) * 1024 / sizeof(T);

// With B packed, tasks are a few whole rows: they read and write contiguous memory, and share out evenly.
template <class T>
TaskShape packed_task(const Context& context, Team team, Index m, Index n, Index k) {
  if (packed_size<T>(k, n) > most_shared_weights<T> || m < 48 * team.workers)
    return product_task<T>(context, team, 1, m, n);
  const Index rows = n * k <= most_shared_weights<T> / 8 && m >= 4 * 96 * team.workers ? 96 : 48;
  return {capped(context, Cap::matmul_rows, even_block(m, rows, 24)), n};
}

template <class T>
void pack_together(Matrix<T> b, Index k, Index n, T* to, Team team, Context& context) {
  const Index step = b.column == 1 ? band_width<T> : larger<Index>(32, panel_width<T>);
  if (k * n < 16 * 1024 && !team.forced) team.workers = 1;
  for_each_task(context, team, divide_up(n, step), [&](Index number, int /*worker*/) {
    const Index j = number * step;
    T* panel = to + j * k;
    if (b.column == 1 && j + step <= n) {
      pack_band(b.from(0, j), k, panel);
      return;
    }
    for (Index at = j; at < smaller(n, j + step); at += panel_width<T>, panel += k * panel_width<T>)
      copy_matrix(b.from(0, at), k, smaller(panel_width<T>, n - at), panel, panel_pitch<T>(n), true);
  });
}

template <class T>
void run(const Matmul<T>& kernel, Context& context) {
  const Index count = product(kernel.batch);
  const Index outputs = count * kernel.m * kernel.n;
  if (outputs == 0 || (context.blas != nullptr && only_packs(context))) return;
  if constexpr (std::is_same_v<T, float> && !freestanding) {
    if (context.blas != nullptr && context.blas->multiply_float(kernel, context.threads)) return;
  } else if constexpr (std::is_same_v<T, double> && !freestanding) {
    if (context.blas != nullptr && context.blas->multiply_double(kernel, context.threads)) return;
  }
  const Product<T> shape = product_at(kernel, 0);
  const bool dots = lanes<T> != 1 && shape.m <= 3 && shape.a.column == 1 && shape.b.first.row == 1 && shape.k >= 16;
  const Team team = team_for(context, Gate::matmul, work_of(outputs, shape.k));

  // A small product cannot afford the arithmetic of tasks.
  const bool is_small = count == 1 && outputs <= 16 * 1024 && shape.m <= 192 && shape.k <= 256;
  if (is_small && team.workers == 1 && !team.forced && !dots && packing_of(context) == Packing::none) {
    const Scratch<T> workspace(context, product_workspace<T>(shape.m, shape.n, shape.k));
    if (!workspace) return;
    multiply(shape, workspace.data());
    const Finisher finisher(context);
    return finisher({0, outputs});
  }

  const Index depth = depth_part(shape, outputs);
  const Index parts = shape.k > depth ? divide_up(shape.k, depth) : 1;

  const bool may_pack =
      !freestanding && count == 1 && shape.m > 3 && shape.k > 0 && kernel.n > 1 && context.blas == nullptr;
  const bool is_tall = shape.m > 192 && packed_size<T>(shape.k, shape.n) <= most_shared_weights<T> && parts == 1;
  const bool packs =
      may_pack && (packing_of(context) != Packing::none ? shape.a.column == 1
                                                        : is_tall && (shape.a.column == 1 || shape.a.row == 1));
  const PackedWeights<T> packed(context, packs ? packed_size<T>(shape.k, shape.n) : 0);
  if (!packed) return;
  if (packed.needs_filling()) pack_together(shape.b.first, shape.k, shape.n, packed.data(), team, context);
  if (only_packs(context)) return;

  const Finisher finisher(context);
  if (is_small && packs && team.workers == 1 && !team.forced && shape.a.column == 1) {
    Product<T> whole = shape;
    whole.b = packed_panels<T>(packed.data(), shape.k, shape.n);
    multiply(whole);
    return finisher({0, outputs});
  }
  const bool splits_freely = count * parts == 1 && shape.a.column == 1 && shape.b.first.row == 1 && shape.m > 12;
  TaskShape task = packs && parts == 1 ? packed_task<T>(context, team, shape.m, shape.n, shape.k)
                                       : product_task<T>(context, team, count * parts, shape.m, shape.n, splits_freely);
  if (finisher && parts == 1 && task.rows * task.columns > 64 * 1024) {
    task.rows = even_block(task.rows, most_rows<T>, 24);
    task.columns = even_block(task.columns, 256, panel_width<T>);
  }
  const Scratch<T> partial(context, parts > 1 ? parts * outputs : 0);
  const Scratch<T> workspace(
      context, dots || (packs && shape.a.column == 1) ? 0 : product_workspace<T>(task.rows, task.columns, depth),
      team.workers);
  if (!partial || !workspace) return;
  const auto product_of = [&](Index index) {
    Product<T> whole = index == 0 ? shape : product_at(kernel, index);
    if (packs) whole.b = packed_panels<T>(packed.data(), shape.k, shape.n);
    return whole;
  };

  if (packs && parts == 1 && team.workers == 1 && task.rows >= shape.m && task.columns >= shape.n && !team.forced) {
    multiply(product_of(0), workspace.data());
    return finisher({0, outputs});
  }

  const Index row_tasks = divide_up(shape.m, task.rows);
  const Index column_tasks = divide_up(shape.n, task.columns);
  for_each_task(context, team, count * parts * row_tasks * column_tasks, [&](Index number, int worker) {
    const Index j = number % column_tasks * task.columns;
    const Index i = number / column_tasks % row_tasks * task.rows;
    const Index part = number / column_tasks / row_tasks % parts;
    const Index d = part * depth;
    const Product<T> whole = product_of(number / column_tasks / row_tasks / parts);
    const Index first = (whole.c - kernel.c) + i * whole.c_row + j;
    Product<T> own{smaller(task.rows, whole.m - i),
                   smaller(task.columns, whole.n - j),
                   smaller(depth, whole.k - d),
                   whole.a.from(i, d),
                   whole.b.from(d, j),
                   (parts > 1 ? partial.data() + part * outputs : kernel.c) + first,
                   whole.c_row,
                   whole.bias != nullptr && part == 0 ? whole.bias + j : nullptr};
    Lookahead lookahead{};
    if (packs && column_tasks * parts == 1 && own.a.column == 1) {
      own.lookahead = &lookahead;
      lookahead.spans[0] = followed_span<T>(finisher, first, own.m * own.n);
      if (own.a.row == own.k)
        lookahead.spans[1] = Lookahead::of(own.a.from(own.m, 0).data, smaller(own.m, whole.m - i - own.m) * own.k);
    }
    if (part + 1 < parts && row_tasks * column_tasks == 1) {
      const Index next = smaller(depth, whole.k - d - depth);
      own.lookahead = &lookahead;
      lookahead.spans[0] = Lookahead::of(whole.b.from(d + depth, 0).first, next, smaller(own.n, band_width<T>));
      lookahead.spans[1] =
          Lookahead::of(whole.a.from(0, d + depth),
                        own.n > band_width<T> ? smaller(own.m, most_rows<T>) : smaller(own.m, strip_height), next);
    }
    if constexpr (lanes<T> != 1) {
      dots ? multiply_by_dots(own) : multiply(own, workspace.data(worker));
    } else {
      multiply(own, workspace.data(worker));
    }
    if (parts == 1) finisher({first, own.n, own.m, own.c_row});
  });
  if (parts == 1) return;
  const Team joiners = team_for(context, Gate::matmul, work_of(parts * outputs, 16));
  for_each_range(context, joiners, Cap::matmul_rows, outputs, 64, [&](Index begin, Index end, int) {
    join_parts(partial.data() + begin, parts, outputs, end - begin, kernel.c + begin);
    finisher({begin, end - begin});
  });
}

}}  // namespace weft::detail::kernels::WEFT_ISA
