// Matrix products of 16-bit floats. Operands are widened in registers, or a block at a time, and sums are in float.
#pragma once

#include "weft/kernels/cpu/matmul_plan.hpp"
#include "weft/kernels/cpu/scratch.hpp"
#include "weft/kernels/cpu/widening.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// A weight that is read once comes from memory, so one row's time is that of its bytes.
WEFT_INLINE Team team_for_rows(const Context& context, Index m, Index n, Index k) {
  return team_for(context, Gate::matmul, work_of(larger<Index>(m, 8) * n, k));
}

// They arrive while the input is made ready.
WEFT_INLINE void prefetch_start(const void* weights) {
  for (Index at = 0; at < 2048; at += 64) prefetch_ahead(weights, at);
}

// c[j] = bias[j] + the dot product of `a` and line j of `b`. k is at least a vector.
template <IsHalf T>
WEFT_NOINLINE void dot_lines(const float* a, const T* b, Index pitch, Index n, Index k, const T* bias, T* c) {
  constexpr int columns = 8;

  // The last vector of a line overlaps the one before it.
  std::int32_t flags[lanes<float>];
  for (int lane = 0; lane < lanes<float>; ++lane) flags[lane] = lane >= lanes<float> - k % lanes<float> ? -1 : 0;
  const Words is_new = load_words(flags);
  for (Index j = 0; j < n; j += columns) {
    const T* lines[columns];
    Floats sums[columns];
    WEFT_UNROLL
    for (int v = 0; v < columns; ++v) lines[v] = b + smaller(j + v, n - 1) * pitch, sums[v] = 0;
    const auto add = [&](Index at, const auto& keep) WEFT_INLINE_LAMBDA {
      // The next lines are fetched in the order in which they lie, as fast as these are read.
      WEFT_UNROLL
      for (int part = 0; part < columns * lanes<float>; part += 32)
        prefetch_ahead(b, 2 * ((j + columns) * pitch + at * columns + part));
      const Floats left = keep(Floats::load(a + at));
      WEFT_UNROLL
      for (int v = 0; v < columns; ++v) sums[v] = fma(left, keep(load_widened(lines[v] + at)), sums[v]);
    };
    for (Index at = 0; at + lanes<float> <= k; at += lanes<float>)
      add(at, [](Floats x) WEFT_INLINE_LAMBDA { return x; });
    if (k % lanes<float> != 0)
      add(k - lanes<float>, [&](Floats x) WEFT_INLINE_LAMBDA { return with_bits(bits_of(x) & is_new); });
    WEFT_UNROLL
    for (int v = 0; v < columns; ++v) {
      if (j + v < n) c[j + v] = sum_lanes(sums[v]) + (bias != nullptr ? float{bias[j + v]} : 0.0F);
    }
  }
}

template <IsHalf T>
void run_by_dots(const Matmul<T>& kernel, Context& context) {
  const Index m = kernel.m, n = kernel.n, k = kernel.k;
  prefetch_start(kernel.b);
  const Scratch<float> rows(context, m * k);
  if (!rows) return;
  convert_matrix(factors_at(kernel, 0).a, m, k, rows.data(), k);
  for_each_range(context, team_for_rows(context, m, n, k), Cap::matmul_rows, n, 64, [&](Index begin, Index end, int) {
    for (Index j = begin, step = m == 1 ? end - begin : 16; j < end; j += step) {
      for (Index i = 0; i < m; ++i) {
        dot_lines(rows.data() + i * k, kernel.b + j * kernel.b_column, kernel.b_column, smaller(step, end - j), k,
                  kernel.bias != nullptr ? kernel.bias + j : nullptr, kernel.c + i * n + j);
      }
    }
  });
}

#if WEFT_VECTOR_BYTES == 64 && defined(WEFT_COMPILING_ISA) && defined(__x86_64__)
// c += a x b for an even depth, by AVX-512 BF16. `room` holds one panel, and c's rows are whole panels.
WEFT_NOINLINE inline void add_by_pairs(Matrix<bfloat16> a, Matrix<float> b, Index m, Index n, Index k, float* c,
                                       Index c_row, float* room) {
  constexpr int rows = 6, vectors = 4;
  constexpr Index width = panel_width<float>;
  for (Index j = 0; j < n; j += width) {
    if (n - j < width) WEFT_LIBC(memset)(room, 0, static_cast<std::size_t>(k * width) * sizeof(float));
    copy_matrix(b.from(0, j), k, smaller(width, n - j), room, width);
    for (Index d = 0; d < k; d += 2) {
      for (Index at = 0; at < width; at += lanes<float>) {
        const float* const even = room + d * width + at;
        with_bits(bits_of(Floats::load(even)) >> 16 | bits_of(Floats::load(even + width)))
            .store(room + d / 2 * width + at);
      }
    }
    for (Index first = 0; first < m; first += rows) {
      const bfloat16* lines[rows];
      Floats sums[rows][vectors];
      WEFT_UNROLL
      for (int i = 0; i < rows * vectors; ++i) sums[i / vectors][i % vectors] = 0;
      WEFT_UNROLL
      for (int i = 0; i < rows; ++i) lines[i] = opaque(a.from(smaller(first + i, m - 1), 0).data);
      for (Index d = 0; d < k; d += 2) {
        Floats right[vectors];
        WEFT_UNROLL
        for (int v = 0; v < vectors; ++v) right[v] = Floats::load(room + d / 2 * width + v * lanes<float>);
        WEFT_UNROLL
        for (int i = 0; i < rows; ++i) {
          std::uint32_t pair = 0;
          WEFT_LIBC(memcpy)(&pair, lines[i] + d, sizeof pair);
          WEFT_UNROLL
          for (int v = 0; v < vectors; ++v)
            asm("vdpbf16ps {%2, %1, %0|%0, %1, %2}" : "+v"(sums[i][v].raw) : "v"(Words{} + pair), "v"(right[v].raw));
        }
      }
      WEFT_UNROLL
      for (int i = 0; i < rows * vectors; ++i) {
        if (first + i / vectors >= m) continue;
        float* const to = c + (first + i / vectors) * c_row + j + i % vectors * lanes<float>;
        (Floats::load(to) + sums[i / vectors][i % vectors]).store(to);
      }
    }
  }
}
#endif

// Each task sums a block of the result in float. It widens as much of each operand at a time as stays in the cache.
template <IsHalf T>
void run(const Matmul<T>& kernel, Context& context) {
  const Index count = product(kernel.batch), m = kernel.m, n = kernel.n, k = kernel.k;
  if (count * m * n == 0 || only_packs(context)) return;
  if (count == 1 && suits_dots(m, k, factors_at(kernel, 0).a, factors_at(kernel, 0).b))
    return run_by_dots(kernel, context);

  const Team team = team_for_rows(context, count * m, n, k);
  TaskShape task = product_task<float>(context, team, count, m, n);
  task = {even_block(task.rows, most_rows<float>, 24),
          even_block(task.columns, freestanding ? 16 : 256, panel_width<float>)};
  const Index depth_step = even_block(k, freestanding ? most_depth : 288, 16);
  const Index pitch = round_up(task.columns, panel_width<float>);
  const Scratch<float> left(context, task.rows * depth_step, team.workers);
  const Scratch<float> right(context, depth_step * task.columns, team.workers);
  const Scratch<float> sums(context, task.rows * pitch, team.workers);
  const Scratch<float> workspace(
      context, larger(product_workspace<float>(task.rows, task.columns, depth_step), depth_step * panel_width<float>),
      team.workers);
  if (!left || !right || !sums || !workspace) return;

  const Index row_tasks = divide_up(m, task.rows);
  const Index column_tasks = divide_up(n, task.columns);
  for_each_task(context, team, count * row_tasks * column_tasks, [&](Index number, int worker) {
    const Index j = number % column_tasks * task.columns, columns = smaller(task.columns, n - j);
    const Index i = number / column_tasks % row_tasks * task.rows, rows = smaller(task.rows, m - i);
    const Index index = number / column_tasks / row_tasks;
    const Factors<T> at = factors_at(kernel, index);
    float* const c = sums.data(worker);
    WEFT_LIBC(memset)(c, 0, static_cast<std::size_t>(rows * pitch) * sizeof(float));
    if (kernel.bias != nullptr) convert_matrix<float, T>({kernel.bias + j, 0, 1}, rows, columns, c, pitch);
    for (Index d = 0; d < k; d += depth_step) {
      const Index depth = smaller(depth_step, k - d);
      const Matrix<float> b = widened_matrix(at.b.from(d, j), depth, columns, right.data(worker));
#if WEFT_VECTOR_BYTES == 64 && defined(WEFT_COMPILING_ISA) && defined(__x86_64__)
      if constexpr (std::is_same_v<T, bfloat16>) {
        if (context.extensions.bfloat_pairs && m >= 12 && n >= 48 && at.a.column == 1 && depth % 2 == 0) {
          add_by_pairs(at.a.from(i, d), b, rows, columns, depth, c, pitch, workspace.data(worker));
          continue;
        }
      }
#endif
      const Matrix<float> a = widened_matrix(at.a.from(i, d), rows, depth, left.data(worker));
      multiply<float>({rows, columns, depth, a, b, c, pitch, nullptr, true}, workspace.data(worker));
    }
    convert_matrix<T, float>({c, pitch, 1}, rows, columns, kernel.c + (index * m + i) * n + j, n);
  });
}

}}  // namespace weft::detail::kernels::WEFT_ISA
