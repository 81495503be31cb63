// Decides how a batch of matrix products is summed, packed and cut into tasks. Nothing here touches an element.
#pragma once

#include "weft/kernels/cpu/fusion.hpp"
#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/cpu/product.hpp"
#include "weft/kernels/matmul.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

template <class T>
struct Factors {
  Matrix<T> a, b;
};

template <class T>
WEFT_INLINE Factors<T> factors_at(const Matmul<T>& kernel, Index index) {
  Factors<T> at{{kernel.a, kernel.a_row, kernel.a_column}, {kernel.b, kernel.b_row, kernel.b_column}};
  for (int axis = kernel.batch.size() - 1; index > 0; index /= kernel.batch[axis--]) {
    at.a.data += index % kernel.batch[axis] * kernel.a_batch[axis];
    at.b.data += index % kernel.batch[axis] * kernel.b_batch[axis];
  }
  return at;
}

// The product at one index of the batch.
template <class T>
WEFT_INLINE Product<T> product_at(const Matmul<T>& kernel, Index index) {
  const auto [a, b] = factors_at(kernel, index);
  T* const c = kernel.c + index * kernel.m * kernel.n;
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

// A few rows, whose outputs are each a dot product of two contiguous lines.
template <class T>
WEFT_INLINE bool suits_dots(Index m, Index k, Matrix<T> a, Matrix<T> b) {
  return m <= 3 && a.column == 1 && b.row == 1 && k >= 16;
}

// Products so small that setting up the tile would cost more than its work.
template <class T>
WEFT_INLINE bool suits_lanes(const Matmul<T>& kernel) {
  const Index longest = larger(kernel.k, larger(kernel.m, kernel.n));
  return 2 * kernel.batch.back() >= lanes<T> && kernel.bias == nullptr && kernel.k > 0 && longest <= 32 &&
         kernel.m * kernel.n * kernel.k <= 128 * lanes<T> && kernel.m * kernel.n <= 256;
}

struct MatmulPlan {
  Index outputs;
  Team team;
  bool by_dots;
  bool packs = false;    // B is packed once, for all tasks
  bool is_whole = true;  // it is one product on the caller's thread, with no tasks
  Index depth, parts = 1;
  TaskShape task;
};

// `shape` is the batch's first product. One with few rows or little depth is bound by memory, and counts as more work.
template <class T>
WEFT_INLINE MatmulPlan plan_matmul(const Matmul<T>& kernel, const Product<T>& shape, Index count,
                                   const Context& context) {
  const Index m = shape.m, n = shape.n, k = shape.k, outputs = count * m * n;
  MatmulPlan plan{
      .outputs = outputs,
      .team = team_for(context, Gate::matmul, work_of(work_of(count * larger<Index>(m, 8), n), larger<Index>(k, 8))),
      .by_dots = lanes<T> != 1 && suits_dots(m, k, shape.a, shape.b.first),
      .depth = k,
      .task = {m, n}};
  const bool is_alone = plan.team.workers == 1 && !plan.team.forced;
  const bool is_replayed = packing_of(context) != Packing::none;

  // A small product cannot afford the arithmetic of tasks.
  const bool is_small = is_alone && count == 1 && outputs <= 16 * 1024 && m <= 192 && k <= 256;
  if (is_small && !plan.by_dots && !is_replayed) return plan;

  plan.depth = depth_part(shape, outputs);
  plan.parts = k > plan.depth ? divide_up(k, plan.depth) : 1;
  const bool may_pack = !freestanding && count == 1 && m > 3 && k > 0 && kernel.n > 1 && context.blas == nullptr;
  const bool is_tall = m > 192 && packed_size<T>(k, n) <= most_shared_weights<T> && plan.parts == 1;
  plan.packs = may_pack && (is_replayed ? shape.a.column == 1 : is_tall && (shape.a.column == 1 || shape.a.row == 1));
  if (is_small && plan.packs) return plan;

  TaskShape& task = plan.task;
  const bool splits_freely = count * plan.parts == 1 && shape.a.column == 1 && shape.b.first.row == 1 && m > 12;
  task = plan.packs && plan.parts == 1 ? packed_task<T>(context, plan.team, m, n, k)
                                       : product_task<T>(context, plan.team, count * plan.parts, m, n, splits_freely);
  if (is_followed(context) && plan.parts == 1 && task.rows * task.columns > 64 * 1024) {
    task = {even_block(task.rows, most_rows<T>, 24), even_block(task.columns, 256, panel_width<T>)};
  }
  plan.is_whole = is_alone && plan.packs && plan.parts == 1 && task.rows >= m && task.columns >= n;
  return plan;
}

}}  // namespace weft::detail::kernels::WEFT_ISA
