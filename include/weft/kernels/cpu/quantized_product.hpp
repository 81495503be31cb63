// Products of floats with weights in blocks. Those are widened in registers for a few rows, and else a panel at a time.
#pragma once

#include "weft/kernels/cpu/blocks.hpp"
#include "weft/kernels/cpu/half_matmul.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// A field is masked where it lies in its word, which saves a shift, so the input is scaled down to match. The last
// field is shifted, since it holds the sign.
template <int Bits>
WEFT_INLINE Words field_in_place(Words words, int field) {
  return field == 32 / Bits - 1 ? words >> (32 - Bits) : words & (((1U << Bits) - 1) << (field * Bits));
}

// For each block, its inputs as `field_in_place` needs them, and their sum. Before them all stands what the columns'
// centres add.
inline constexpr Index spread_block = block_length + 1;

template <int Bits>
WEFT_INLINE void spread_input(const float* x, const Columns& columns, float* to) {
  const Index depth = columns.depth;
  float* const start = to++;
  Floats centred = 0;
  constexpr int fields = 32 / Bits;
  float factors[block_length];
  WEFT_UNROLL
  for (int d = 0; d < block_length; ++d)
    factors[d] = 1.0F / static_cast<float>(d % fields == fields - 1 ? 1 : 1 << (d % fields * Bits));
  for (Index at = 0; at < depth; at += block_length, to += spread_block) {
    Floats sum = 0;
    for (Index d = 0; d < block_length; d += lanes<float>) {
      const Index count = smaller<Index>(lanes<float>, depth - at - d);
      Floats values = count > 0 ? Floats::load(x + at + d, count) : 0;
      if (count > 0 && columns.steps != nullptr) {
        centred += values * load_floats(columns.steps + depth + at + d, count);
        values *= load_floats(columns.steps + at + d, count);
      }
      (values * Floats::load(factors + d)).store(to + d);
      sum += values;
    }
    to[block_length] = sum_lanes(sum);
  }
  *start = sum_lanes(centred);
}

inline constexpr int dotted_vectors = vector_registers == 32 ? 4 : 2;
inline constexpr Index dotted_columns = larger<Index>(dotted_vectors * lanes<float>, strip_rows);

// Outputs [begin, end) of one row.
template <int Bits, int Vectors = dotted_vectors>
WEFT_NOINLINE void dot_blocks(const QuantizedProduct& kernel, const float* spread, Index begin, Index end, float* y) {
  constexpr int fields = 32 / Bits, vectors = Vectors;
  constexpr Index strips = larger<Index>(vectors * lanes<float> / strip_rows, 1), line_bytes = 4 * strip_rows;
  const Index depth = kernel.shape.depth;

  // Short strips end before the processor has seen where they lead, so the next ones are fetched in their order.
  const bool is_short = strips > 1 && kernel.shape.lines() < 256;
  const Index pace = is_short ? strips : 1, gap = is_short ? line_bytes : kernel.shape.lines() * line_bytes;
  for (Index j = begin; j < end; j += vectors * lanes<float>) {
    if constexpr (vectors > 1) {
      if (end - j <= vectors / 2 * lanes<float>) return dot_blocks<Bits, vectors / 2>(kernel, spread, j, end, y);
    }
    const std::int32_t* const start = kernel.blocks + kernel.shape.offset(j);
    Index ahead = is_short ? strips * kernel.shape.lines() * line_bytes : 2048;
    const auto fetch = [&]() WEFT_INLINE_LAMBDA {
      WEFT_UNROLL
      for (Index strip = 0; strip < strips; ++strip) prefetch_ahead(start, ahead + strip * gap);
      ahead += pace * line_bytes;
    };
    const std::int32_t* lines[as_size(vectors)];
    Floats totals[as_size(vectors)];
    WEFT_UNROLL
    for (int v = 0; v < vectors; ++v) {
      lines[v] = kernel.blocks + kernel.shape.offset(j + v * lanes<float> < end ? j + v * lanes<float> : j);
      totals[v] = spread[0];
    }
    const float* x = spread + 1;
    for (Index at = 0, head = 0; at < depth; at += block_length, x += spread_block, head += (1 + Bits) * strip_rows) {
      Floats sums[as_size(vectors)][2];
      WEFT_UNROLL
      for (int v = 0; v < vectors; ++v) sums[v][0] = sums[v][1] = 0;
      const Index count = smaller<Index>(Bits, divide_up(depth - at, fields));
      for (Index line = 0; line < count; ++line) {
        Words words[as_size(vectors)];
        fetch();
        WEFT_UNROLL
        for (int v = 0; v < vectors; ++v) words[v] = load_words(lines[v] + head + (1 + line) * strip_rows);
        WEFT_UNROLL
        for (int field = 0; field < fields; ++field) {
          const Floats left = x[line * fields + field];
          WEFT_UNROLL
          for (int v = 0; v < vectors; ++v)
            sums[v][field % 2] = fma(with_values(field_in_place<Bits>(words[v], field)), left, sums[v][field % 2]);
        }
      }
      fetch();
      WEFT_UNROLL
      for (int v = 0; v < vectors; ++v) {
        const Words pair = load_words(lines[v] + head);
        totals[v] += fma(sums[v][0] + sums[v][1], block_scale(pair), block_least(pair) * x[block_length]);
      }
    }
    WEFT_UNROLL
    for (int v = 0; v < vectors; ++v) {
      const Index first = j + v * lanes<float>, count = smaller<Index>(lanes<float>, end - first);
      if (count > 0)
        (kernel.bias != nullptr ? totals[v] + Floats::load(kernel.bias + first, count) : totals[v])
            .store(y + first, count);
    }
  }
}

template <int Bits>
void run_by_dots(const QuantizedProduct& kernel, Context& context) {
  const Index m = kernel.m, n = kernel.shape.rows, k = kernel.shape.depth;
  const Index pitch = 1 + divide_up(k, block_length) * spread_block;
  prefetch_start(kernel.blocks);
  const Scratch<float> spread(context, m * pitch);
  if (!spread) return;
  for (Index i = 0; i < m; ++i)
    spread_input<Bits>(kernel.x + i * k, {kernel.blocks, kernel.shape}, spread.data() + i * pitch);
  for_each_range(context, team_for_rows(context, m, n, k), Cap::matmul_rows, divide_up(n, dotted_columns), 1,
                 [&](Index begin, Index end, int) {
                   const Index last = smaller(n, end * dotted_columns), step = m == 1 ? n : dotted_columns;
                   for (Index j = begin * dotted_columns; j < last; j += step) {
                     for (Index i = 0; i < m; ++i)
                       dot_blocks<Bits>(kernel, spread.data() + i * pitch, j, smaller(last, j + step),
                                        kernel.y + i * n);
                   }
                 });
}

// The depth of a panel, in whole blocks.
inline constexpr Index blocks_depth = most_depth / block_length * block_length;

// Outputs [i, i + rows) x [j, j + columns).
template <class = void>
WEFT_NOINLINE void multiply_by_panels(const QuantizedProduct& kernel, Index i, Index j, Index rows, Index columns,
                                      float* panel) {
  const Index n = kernel.shape.rows, k = kernel.shape.depth;
  for (Index d = 0; d < k; d += blocks_depth) {
    for (Index at = j; at < j + columns; at += panel_width<float>) {
      const Index depth = smaller(blocks_depth, k - d), width = smaller(panel_width<float>, j + columns - at);
      widen_transposed(kernel.blocks, kernel.shape, at, d, width, depth, panel, panel_pitch<float>(width));
      multiply<float>({rows,
                       width,
                       depth,
                       {kernel.x + i * k + d, k, 1},
                       packed_panels<float>(panel, depth, width),
                       kernel.y + i * n + at,
                       n,
                       kernel.bias != nullptr ? kernel.bias + at : nullptr,
                       d > 0});
    }
  }
}

// The same for the gradient, where `j` starts a block. The weights' rows are now the depth.
template <class = void>
WEFT_NOINLINE void multiply_backward(const QuantizedProduct& kernel, Index i, Index j, Index rows, Index columns,
                                     float* panel, float* workspace) {
  const Index n = kernel.shape.depth, k = kernel.shape.rows;
  for (Index d = 0; d < k; d += most_depth) {
    const Index depth = smaller(most_depth, k - d);
    widen_transposed(kernel.blocks, kernel.shape, d, j, depth, columns, panel, most_depth);
    multiply<float>({rows,
                     columns,
                     depth,
                     {kernel.x + i * k + d, k, 1},
                     Matrix<float>{panel, 1, most_depth},
                     kernel.y + i * n + j,
                     n,
                     nullptr,
                     d > 0},
                    workspace);
  }
}

template <std::same_as<QuantizedProduct> Kernel>
void run(const Kernel& kernel, Context& context) {
  const bool backward = kernel.backward;
  const Index m = kernel.m, n = backward ? kernel.shape.depth : kernel.shape.rows;
  if (m == 0) return;
  if (m <= 3 && !backward)
    return kernel.shape.bits == 8 ? run_by_dots<8>(kernel, context) : run_by_dots<4>(kernel, context);

  const Team team = team_for_rows(context, m, kernel.shape.rows, kernel.shape.depth);
  TaskShape task = product_task<float>(context, team, 1, m, n, true);
  task = {even_block(task.rows, most_rows<float>, 24),
          smaller<Index>(round_up(task.columns, freestanding ? block_length : 64), freestanding ? block_length
                                                                                   : backward   ? 128
                                                                                                : 256)};
  const Scratch<float> panel(context, most_depth * (backward ? task.columns : panel_width<float>), team.workers);
  const Scratch<float> workspace(context, backward ? product_workspace<float>(task.rows, task.columns, most_depth) : 0,
                                 team.workers);
  if (!panel || !workspace) return;
  const Finisher finisher(context);
  const Index column_tasks = divide_up(n, task.columns);
  for_each_task(context, team, divide_up(m, task.rows) * column_tasks, [&](Index number, int worker) {
    const Index i = number / column_tasks * task.rows, rows = smaller(task.rows, m - i);
    const Index j = number % column_tasks * task.columns, columns = smaller(task.columns, n - j);
    backward ? multiply_backward(kernel, i, j, rows, columns, panel.data(worker), workspace.data(worker))
             : multiply_by_panels(kernel, i, j, rows, columns, panel.data(worker));
    finisher({i * n + j, columns, rows, n});
  });
}

}}  // namespace weft::detail::kernels::WEFT_ISA
