// Carries out the plan of a batch of matrix products.
#pragma once

#include "weft/kernels/cpu/matmul_plan.hpp"
#include "weft/kernels/cpu/scratch.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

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

// Whether the user's choice of library has done the work.
template <class T>
WEFT_INLINE bool run_by_blas(const Matmul<T>& kernel, const Context& context) {
  if (freestanding || context.blas == nullptr) return false;
  if (only_packs(context)) return true;
  if constexpr (std::is_same_v<T, float>) return context.blas->multiply_float(kernel, context.threads);
  if constexpr (std::is_same_v<T, double>) return context.blas->multiply_double(kernel, context.threads);
  return false;
}

// The part of `whole` that starts at row `i`, column `j` and depth `d`, to be written at `c`.
template <class T>
WEFT_INLINE void run_matmul_task(const MatmulPlan& plan, const Product<T>& whole, Index i, Index j, Index d, T* c,
                                 Lookahead::Span followed, T* workspace) {
  const Index depth = plan.depth;
  Product<T> own{smaller(plan.task.rows, whole.m - i),
                 smaller(plan.task.columns, whole.n - j),
                 smaller(depth, whole.k - d),
                 whole.a.from(i, d),
                 whole.b.from(d, j),
                 c,
                 whole.c_row,
                 whole.bias != nullptr && d == 0 ? whole.bias + j : nullptr};
  Lookahead lookahead{};
  if (plan.packs && own.n == whole.n && plan.parts == 1 && own.a.column == 1) {
    own.lookahead = &lookahead;
    lookahead.spans[0] = followed;
    if (own.a.row == own.k)
      lookahead.spans[1] = Lookahead::of(own.a.from(own.m, 0).data, smaller(own.m, whole.m - i - own.m) * own.k);
  }
  if (d + depth < whole.k && own.m == whole.m && own.n == whole.n) {
    const Index next = smaller(depth, whole.k - d - depth);
    own.lookahead = &lookahead;
    lookahead.spans[0] = Lookahead::of(whole.b.from(d + depth, 0).first, next, smaller(own.n, band_width<T>));
    lookahead.spans[1] =
        Lookahead::of(whole.a.from(0, d + depth),
                      own.n > band_width<T> ? smaller(own.m, most_rows<T>) : smaller(own.m, strip_height), next);
  }
  if constexpr (lanes<T> != 1) {
    if (plan.by_dots) return multiply_by_dots(own);
  }
  multiply(own, workspace);
}

// Many small products, one in each lane.
template <class T>
WEFT_NOINLINE void multiply_abreast(const Matmul<T>& kernel, Index count, Context& context) {
  const Index m = kernel.m, n = kernel.n, k = kernel.k, size = m * k + k * n + m * n;
  const Index run = kernel.batch.back(), groups = divide_up(run, lanes<T>);
  const Team team = team_for(context, Gate::elementwise, count * size);
  const Scratch<T> room(context, size * lanes<T>, team.workers);
  if (!room) return;
  const Finisher finisher(context);
  for_each_range(context, team, Cap::matmul_rows, count / run * groups, 1, [&](Index begin, Index end, int worker) {
    T* const c = room.data(worker);
    for (Index group = begin; group < end; ++group) {
      const Index place = group % groups * lanes<T>, first = group / groups * run + place,
                  used = smaller<Index>(lanes<T>, run - place);
      const Factors<T> given = factors_at(kernel, first);
      const Matrix<T> a = read_abreast(given.a, m, k, kernel.a_batch.back(), used, c + m * n * lanes<T>);
      const Matrix<T> b = read_abreast(given.b, k, n, kernel.b_batch.back(), used, c + m * (n + k) * lanes<T>);
      for (Index i = 0; i < m; ++i) {
        for (Index j = 0; j < n; ++j) {
          Pack<T> sum = 0;
          for (Index d = 0; d < k; ++d)
            sum = fma(Pack<T>::load(a.from(i, d).data), Pack<T>::load(b.from(d, j).data), sum);
          sum.store(c + (i * n + j) * lanes<T>);
        }
      }
      write_abreast(c, m * n, used, kernel.c + first * m * n);
      finisher({first * m * n, used * m * n});
    }
  });
}

template <class T>
WEFT_NOINLINE void multiply_by_plan(const Matmul<T>& kernel, Context& context) {
  const Index count = product(kernel.batch);
  if (count * kernel.m * kernel.n == 0 || run_by_blas(kernel, context)) return;
  if constexpr (lanes<T> != 1 && !freestanding) {
    if (count > 1 && suits_lanes(kernel) && !only_packs(context)) return multiply_abreast(kernel, count, context);
  }
  Product<T> shape = product_at(kernel, 0);
  const MatmulPlan plan = plan_matmul(kernel, shape, count, context);
  const Index outputs = plan.outputs, parts = plan.parts;
  const TaskShape task = plan.task;

  const PackedWeights<T> packed(context, plan.packs ? packed_size<T>(shape.k, shape.n) : 0);
  if (!packed) return;
  if (packed.needs_filling()) pack_together(shape.b.first, shape.k, shape.n, packed.data(), plan.team, context);
  if (only_packs(context)) return;
  const bool needs_workspace = !plan.by_dots && !(plan.packs && shape.a.column == 1);
  if (plan.packs) shape.b = packed_panels<T>(packed.data(), shape.k, shape.n);

  const Finisher finisher(context);
  const Scratch<T> partial(context, parts > 1 ? parts * outputs : 0);
  const Scratch<T> workspace(context, needs_workspace ? product_workspace<T>(task.rows, task.columns, plan.depth) : 0,
                             plan.team.workers);
  if (!partial || !workspace) return;
  if (plan.is_whole) {
    multiply(shape, workspace.data());
    return finisher({0, outputs});
  }

  const Index row_tasks = divide_up(shape.m, task.rows);
  const Index column_tasks = divide_up(shape.n, task.columns);
  for_each_task(context, plan.team, count * parts * row_tasks * column_tasks, [&](Index number, int worker) {
    const Index j = number % column_tasks * task.columns;
    const Index i = number / column_tasks % row_tasks * task.rows;
    const Index part = number / column_tasks / row_tasks % parts;
    const Index index = number / column_tasks / row_tasks / parts;
    const Product<T> whole = index == 0 ? shape : product_at(kernel, index);
    const Region own{(whole.c - kernel.c) + i * whole.c_row + j, smaller(task.columns, whole.n - j),
                     smaller(task.rows, whole.m - i), whole.c_row};
    T* const c = (parts > 1 ? partial.data() + part * outputs : kernel.c) + own.first;
    run_matmul_task(plan, whole, i, j, part * plan.depth, c,
                    followed_span<T>(finisher, own.first, own.rows * own.length), workspace.data(worker));
    if (parts == 1) finisher(own);
  });
  if (parts == 1) return;
  const Team joiners = team_for(context, Gate::matmul, work_of(parts * outputs, 16));
  for_each_range(context, joiners, Cap::matmul_rows, outputs, 64, [&](Index begin, Index end, int) {
    join_parts(partial.data() + begin, parts, outputs, end - begin, kernel.c + begin);
    finisher({begin, end - begin});
  });
}

// One short row, as in a filter or a controller, where a plan would take longer than the sums. False for any other.
template <class T>
WEFT_INLINE bool multiply_short_row(const Matmul<T>& kernel) {
  const Index n = kernel.n, k = kernel.k;
  const T *const a = kernel.a, *const b = kernel.b, *const bias = kernel.bias;
  T* const c = kernel.c;
  if (n <= 2 && k <= 256 && kernel.a_column == 1 && kernel.b_row == 1) {
    for (Index j = 0; j < n; ++j) {
      Pack<T> sum = 0;
      for_each_vector<T>(k, [&](Index at, auto count) WEFT_INLINE_LAMBDA {
        sum = fma(load(a + at, count), load(b + j * kernel.b_column + at, count), sum);
      });
      c[j] = sum_lanes(sum) + (bias != nullptr ? bias[j] : T{0});
    }
    return true;
  }
  if (k != 1 || n > 1024 || kernel.b_column != 1) return false;
  for_each_vector<T>(n, [&, left = Pack<T>(*a)](Index at, auto count) WEFT_INLINE_LAMBDA {
    const Pack<T> product = fma(left, load(b + at, count), Pack<T>(0));
    store(c + at, bias != nullptr ? product + load(bias + at, count) : product, count);
  });
  return true;
}

template <class T>
WEFT_INLINE void run(const Matmul<T>& kernel, Context& context) {
  if constexpr (lanes<T> != 1 && !freestanding) {
    const bool is_short =
        kernel.m == 1 && product(kernel.batch) == 1 && context.blas == nullptr && !only_packs(context);
    if (is_short && multiply_short_row(kernel)) return;
  }
  multiply_by_plan(kernel, context);
}

}}  // namespace weft::detail::kernels::WEFT_ISA
