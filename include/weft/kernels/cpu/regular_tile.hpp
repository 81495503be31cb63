// The register tile for operands that a kernel has laid out itself. A's rows are a constant apart and nothing is cut
// short, so a tile costs almost nothing to start, and can be as tall as the registers allow. That pays at small depths.
#pragma once

#include "weft/kernels/cpu/tile.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// The elements of a cache line.
template <class T>
inline constexpr Index line_size = 64 / sizeof(T);

// Where the vector of columns from `j` lies, in rows that are cut into lines `line_step` apart.
template <class T>
WEFT_INLINE constexpr Index column_place(Index j, Index line_step) {
  return j / line_size<T> * line_step + j % line_size<T>;
}

// c(i, j) = the sum over d of a[i * Step + a_depths[d]] * b(d, j), plus what c holds if `accumulate`.
// It works on whole vectors of columns, and may run on to the next multiple of 8 rows.
template <class T>
struct RegularBlock {
  Index rows, columns, depth;
  const T* a;
  const Index* a_depths;
  Panels<T> b;  // packed
  T* c;
  Index c_row, c_line;
  bool accumulate;
  Lookahead* lookahead;
  Index lines_ahead;  // for each tile
};

// Rows [first, last) of the panel at `panel`, whose sums go to `c`.
template <class T, Index Step, int Rows, int Vectors, bool Half = false>
WEFT_NOINLINE void run_regular_tiles(const RegularBlock<T>& block, const T* panel, T* c, Index first, Index last) {
  const Index* const depths = block.a_depths;
  const Index* const end = depths + block.depth;
  const Index b_row = Vectors == panel_vectors<T> ? panel_width<T> : block.b.first.row;
  const Index c_row = block.c_row;
  const Index c_line = block.c_line;
  const bool accumulate = block.accumulate;
  const T* a = block.a + first * Step;
  for (c += first * c_row; first < last; first += Rows, a += Rows * Step) {
    block.lookahead->fetch(block.lines_ahead);
    Pack<T> sums[as_size(Rows)][as_size(Vectors)];
    WEFT_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i) sums[i / Vectors][i % Vectors] = T{0};
    const T* b = panel;
#if WEFT_VECTOR_BYTES == 64
    WEFT_UNROLL_BY(4)
#endif
    for (const Index* depth = depths; depth != end; ++depth, b += b_row) {
      // Intel's cores split a multiply-add in two where its address has an index.
      const T* const column = vector_bytes == 64 ? opaque(a + *depth) : a + *depth;
      multiply_step<T, Half>(sums, b, [=](int i) WEFT_INLINE_LAMBDA { return column + i * Step; });
    }
    const auto write = [&](bool adds) WEFT_INLINE_LAMBDA {
      WEFT_UNROLL
      for (int i = 0; i < Rows; ++i, c += c_row) {
        WEFT_UNROLL
        for (int v = 0; v < Vectors; ++v) {
          T* const to = opaque(c) + column_place<T>(v * lanes<T>, c_line);
          (adds ? sums[i][v] + Pack<T>::load(to) : sums[i][v]).store(to);
        }
      }
    };
    accumulate ? write(true) : write(false);
  }
}

template <class T, Index Step, int Vectors = panel_vectors<T>>
WEFT_INLINE void run_regular_panel(const RegularBlock<T>& block, const T* panel, T* c, Index columns) {
  if constexpr (Vectors > 1) {
    if (columns <= (Vectors - 1) * lanes<T>) return run_regular_panel<T, Step, Vectors - 1>(block, panel, c, columns);
  }
  constexpr int tall = Vectors == panel_vectors<T> ? 6 : Vectors > 1 ? 8 : vector_registers == 32 ? 16 : 12;
  constexpr int low = Vectors > 1 ? 4 : 8;
  const Index split = tall_rows(block.rows, tall, low);
  if (ends_in_half<T>(columns, Vectors)) {
    run_regular_tiles<T, Step, tall, Vectors, has_half_tiles<T>>(block, panel, c, 0, split);
  } else if (split > 0) {
    run_regular_tiles<T, Step, tall, Vectors>(block, panel, c, 0, split);
  }
  if (split < block.rows) run_regular_tiles<T, Step, low, Vectors>(block, panel, c, split, block.rows);
}

// How many lines each tile must ask for, so that all have come by the end of `calls` blocks of this size.
template <class T>
WEFT_INLINE Index lines_for_each_tile(const Lookahead& lookahead, Index calls, Index rows, Index columns) {
  const Index tiles = calls * divide_up(rows * divide_up(columns, lanes<T>), 6 * panel_vectors<T>);
  return divide_up(lookahead.bytes(), 64 * tiles);
}

template <Index Step, class T>
WEFT_INLINE void multiply_regular(const RegularBlock<T>& block) {
  const T* panel = block.b.first.data;
  for (Index j = 0; j < block.columns; j += panel_width<T>, panel += block.b.step) {
    run_regular_panel<T, Step>(block, panel, block.c + column_place<T>(j, block.c_line), block.columns - j);
  }
}

}}  // namespace weft::detail::kernels::WEFT_ISA
