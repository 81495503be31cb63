// The register tile, on which matrix products, convolution, attention and the recurrent step all sit.
//
// It reads A one number at a time through two tables of offsets, so A needs no packing and a convolution's patches
// are just tables. It reads B a panel at a time: a few vectors wide, and small enough to stay in the first cache.
// Each output is one chain of multiply-adds along the depth, so neither the tile's shape nor its place changes a bit.
#pragma once

#include "weft/kernels/cpu/ending.hpp"
#include "weft/kernels/cpu/matrix.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

template <class T>
inline constexpr int panel_vectors = lanes<T> == 1 || vector_registers == 32 ? 4 : 2;

template <class T>
inline constexpr Index panel_width = panel_vectors<T> * lanes<T>;

// The most depth that is summed in registers before it is added to C.
inline constexpr Index most_depth = freestanding ? 32 : vector_bytes == 64 ? 144 : 288;

// The size of the fewest even blocks of at most `most` that cover `count`. `most` is a multiple of `unit`.
WEFT_INLINE constexpr Index even_block(Index count, Index most, Index unit = 1) {
  return count <= most ? larger<Index>(count, 1) : round_up(divide_up(count, divide_up(count, most)), unit);
}

WEFT_INLINE constexpr Index depth_block(Index depth) { return even_block(depth, most_depth, 16); }

// The right-hand side of a product, [k, n]: a matrix where it lies, or what `pack_panels` made of one.
template <class T>
struct Panels {
  Matrix<T> first;
  Index step;  // from one panel to the next
  bool packed;

  Panels() = default;
  WEFT_INLINE Panels(Matrix<T> matrix) : first(matrix), step(panel_width<T> * matrix.column), packed(false) {}

  // Without the first `i` rows and `j` columns. `j` is a multiple of panel_width.
  WEFT_INLINE Panels from(Index i, Index j) const {
    Panels rest = *this;
    rest.first.data += i * first.row + j / panel_width<T> * step;
    return rest;
  }
};

template <class T>
WEFT_INLINE constexpr Index panel_pitch(Index n) {
  return smaller(panel_width<T>, round_up(n, lanes<T>));
}

// The number of elements that a packed [k, n] takes. It is a whole number of vectors.
template <class T>
WEFT_INLINE constexpr Index packed_size(Index k, Index n) {
  return divide_up(n, panel_width<T>) * k * panel_pitch<T>(n);
}

// The packed [k, n] at `data`.
template <class T>
WEFT_INLINE Panels<T> packed_panels(const T* data, Index k, Index n) {
  Panels<T> panels(Matrix<T>{data, panel_pitch<T>(n), 1});
  panels.step = k * panel_pitch<T>(n);
  panels.packed = true;
  return panels;
}

// Packs b, [k, n], for many products. A product may use fewer rows and columns than were packed.
template <class T>
Panels<T> pack_panels(Matrix<T> b, Index k, Index n, T* to) {
  const Panels<T> panels = packed_panels(to, k, n);
  for (Index j = 0; j < n && k > 0; j += panel_width<T>, to += panels.step) {
    copy_matrix(b.from(0, j), k, smaller(panel_width<T>, n - j), to, panels.first.row, true);
  }
  return panels;
}

// Memory that the caller reads next. Each tile asks for a few lines of it, which hides the wait behind arithmetic.
struct Lookahead {
  struct Span {
    const char* data;
    Index bytes;
    Index more_rows = 0, pitch = 0;  // it may repeat, `pitch` bytes on
  };
  Span spans[3];
  Index haste = 1;            // how many times the usual number of lines a tile asks for
  Lookahead* then = nullptr;  // takes over when these have all been asked for

  template <class T>
  WEFT_INLINE static Span of(const T* data, Index count) {
    return {reinterpret_cast<const char*>(data), count * static_cast<Index>(sizeof(T))};
  }

  // [rows, columns] of a matrix, or nothing if neither of its strides is 1.
  template <class T>
  WEFT_INLINE static Span of(Matrix<T> matrix, Index rows, Index columns) {
    constexpr auto size = static_cast<Index>(sizeof(T));
    const auto* const data = reinterpret_cast<const char*>(matrix.data);
    if (rows <= 0 || columns <= 0) return {};
    if (matrix.column == 1) return {data, columns * size, rows - 1, matrix.row * size};
    return matrix.row == 1 ? Span{data, rows * size, columns - 1, matrix.column * size} : Span{};
  }

  WEFT_INLINE Index bytes() const { return spans[0].bytes + spans[1].bytes + spans[2].bytes; }

  WEFT_INLINE void fetch(Index lines) {
    Lookahead* own = this;
    while (own->then != nullptr && own->bytes() == 0) own = own->then;
    Span& span = own->spans[own->spans[0].bytes > 0 ? 0 : own->spans[1].bytes > 0 ? 1 : 2];
    lines *= haste;
    if (span.more_rows > 0) {
      for (; lines > 0 && span.more_rows > 0; --span.more_rows, span.data += span.pitch) {
        for (Index at = 0; at < span.bytes; at += 64, --lines) WEFT_PREFETCH(span.data + at, 0, 2);
      }
      return;
    }
    const char* at = span.data;
    const Index bytes = smaller(span.bytes, 64 * lines);
    span.bytes -= bytes;
    span.data += bytes;
    for (; at < span.data; at += 64) WEFT_PREFETCH(at, 0, 2);
  }
};

// What is known of A's tables. Constant offsets save a tenth of the tile's instructions.
enum class Spacing : char {
  any,
  rows,     // a_depths is 0, 1, 2...
  columns,  // a_rows is 0, 1, 2... and a_depths is evenly spaced
};

// c[c_rows[i] + j] = start + the sum over d of a[a_rows[i] + a_depths[d]] * b(d, j).
// The start is what c holds if `accumulate`, else bias[j], or 0 where the bias is null.
template <class T>
struct Block {
  Index rows, columns, depth;
  const T* a;
  const Index* a_rows;
  const Index* a_depths;
  Panels<T> b;
  T* c;
  const Index* c_rows;
  const T* bias;
  bool accumulate;
  Lookahead* lookahead = nullptr;
  Spacing spacing = Spacing::any;
  const Ending* ending = nullptr;  // for the last block along the depth, and only with any spacing
  Index channel = 0;               // the ending's, of the first column
};

// Writes a tile that the block's last row or column cuts short.
template <class T>
WEFT_NOINLINE void store_edge(const Block<T>& block, Index first, Index rows, const T* sums, Index pitch) {
  const Index* const c_rows = block.c_rows + first;
  T* const c = block.c;
  const T* const bias = block.bias;
  const bool accumulate = block.accumulate;
  for_each_vector<T>(block.columns, [&](Index at, auto count) {
    for (Index i = 0; i < rows; ++i) {
      T* const to = c + c_rows[i];
      const T* const start = accumulate ? to : bias;
      Pack<T> sum = Pack<T>::load(sums + i * pitch + at);
      if (start != nullptr) sum += load(start + at, count);
      if constexpr (has_endings<T>) {
        if (block.ending != nullptr)
          Ender<T>(*block.ending, block.channel + at, count).template end<1>([&](int) -> Pack<T>& { return sum; });
      }
      store(to + at, sum, count);
    }
  });
}

// Whether a tile has a form whose last vector is half as wide. Zen 4 takes a whole vector in two turns.
// Clang names the wrong register for the lower half of one from zmm16 on.
#if WEFT_VECTOR_BYTES == 64 && defined(__AVX512VL__) && !defined(__clang__)
template <class T>
inline constexpr bool has_half_tiles = std::is_same_v<T, float>;

// sum += a * b in the lower lanes, and 0 in the upper. With intrinsics GCC 12 copies the registers at each step.
template <int Vectors>
WEFT_INLINE void add_lower_half(Pack<float>& sum, const float& a, Pack<float> b) {
  if constexpr (Vectors == 1) {
    asm("vfmadd231ps {%2%{1to8%}, %t1, %t0|%t0, %t1, %2%{1to8%}}" : "+v"(sum.raw) : "v"(b.raw), "m"(a));
  } else {
    asm("vfmadd231ps {%t2, %t1, %t0|%t0, %t1, %t2}" : "+v"(sum.raw) : "v"(b.raw), "v"(Pack<float>(a).raw));
  }
}
#else
template <class T>
inline constexpr bool has_half_tiles = false;

template <int Vectors, class T>
void add_lower_half(Pack<T>& sum, const T& a, Pack<T> b);
#endif

template <class T>
WEFT_INLINE constexpr bool ends_in_half(Index columns, int vectors) {
  return has_half_tiles<T> && columns <= vectors * lanes<T> - lanes<T> / 2;
}

// One step along the depth: sums(i, j) += *left(i) * b[j].
template <class T, bool Half, std::size_t Height, std::size_t Width, class Left>
WEFT_INLINE void multiply_step(Pack<T> (&sums)[Height][Width], const T* b, Left left) {
  constexpr int rows = Height, vectors = Width;
  Pack<T> right[Width];
  WEFT_UNROLL
  for (int v = 0; v < vectors; ++v) right[v] = Pack<T>::load(b + v * lanes<T>);
  WEFT_UNROLL
  for (int i = 0; i < rows; ++i) {
    const Pack<T> value = *left(i);
    WEFT_UNROLL
    for (int v = 0; v < vectors - Half; ++v) sums[i][v] = fma(value, right[v], sums[i][v]);
    if constexpr (Half) add_lower_half<vectors>(sums[i][vectors - 1], *left(i), right[vectors - 1]);
  }
}

// Rows [first, last) of a block that is one panel of `Vectors` whole vectors. With a known spacing, B's rows have no
// gaps, and every tile is whole.
template <class T, int Rows, int Vectors, Spacing Known = Spacing::any, bool Half = false>
WEFT_NOINLINE void run_tiles(const Block<T>& block, Index first, Index last) {
  constexpr int width = Vectors * lanes<T>;
  constexpr bool has_masks = vector_bytes == 64 && lanes<T> != 1;  // a part of a vector costs no more than the whole
  for (; first < last; first += Rows) {
    if (!freestanding && block.lookahead != nullptr) block.lookahead->fetch(block.depth * vector_bytes / 512);
    const T* a[as_size(Rows)];
    Pack<T> sums[as_size(Rows)][as_size(Vectors)];
    WEFT_UNROLL
    for (int i = 0; i < Rows; ++i) {
      const Index row = Known == Spacing::any ? smaller(first + i, last - 1) : first + i;
      a[i] = block.a + block.a_rows[row];
      if constexpr (vector_bytes == 64 && Known != Spacing::columns) a[i] = opaque(a[i]);
      WEFT_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        sums[i][v] = T{0};
        if constexpr (lanes<T> != 1 && !freestanding) {
          if (v * vector_bytes % 64 == 0) WEFT_PREFETCH(block.c + block.c_rows[row] + v * lanes<T>, 1);
        }
      }
    }

    const T* b = block.b.first.data;
    const Index b_row = Known != Spacing::any ? width : block.b.first.row;
    const Index* const depths = block.a_depths;
    const Index depth = block.depth;
    const T* column = block.a + first;
    const Index column_step = Known == Spacing::columns && depth > 1 ? depths[1] : 0;
#ifndef WEFT_FREESTANDING
    WEFT_UNROLL_BY(4)
#endif
    for (Index d = 0; d < depth; ++d, b += b_row, column += column_step) {
      const Index at = Known == Spacing::any ? depths[d] : d;
      if constexpr (Known == Spacing::columns) column = opaque(column);
      multiply_step<T, Half>(
          sums, b, [&](int i) WEFT_INLINE_LAMBDA { return Known == Spacing::columns ? column + i : a[i] + at; });
    }

    const Index last_lanes = block.columns - (width - lanes<T>);
    if ((last_lanes != lanes<T> && !has_masks) || (Known == Spacing::any && last - first < Rows)) {
      T edge[as_size(Rows * width)];
      WEFT_UNROLL
      for (int i = 0; i < Rows * Vectors; ++i) sums[i / Vectors][i % Vectors].store(edge + i * lanes<T>);
      store_edge(block, first, smaller<Index>(Rows, last - first), edge, width);
      continue;
    }
    T* const c = block.c;
    const Index* const c_rows = block.c_rows + first;
    std::conditional_t<has_masks, Index, Whole<T>> count{};
    if constexpr (has_masks) count = last_lanes;
    if (block.accumulate || block.bias != nullptr) {
      WEFT_UNROLL
      for (int i = 0; i < Rows; ++i) {
        const T* const start = block.accumulate ? c + c_rows[i] : block.bias;
        WEFT_UNROLL
        for (int v = 0; v < Vectors - 1; ++v) sums[i][v] += Pack<T>::load(start + v * lanes<T>);
        sums[i][Vectors - 1] += load(start + width - lanes<T>, count);
      }
    }
    if constexpr (has_endings<T> && Known == Spacing::any) {
      if (block.ending != nullptr) {
        const auto end = [&](int v, auto some) WEFT_INLINE_LAMBDA {
          Ender<T>(*block.ending, block.channel + v * lanes<T>, some)
              .template end<Rows>([&](int i) WEFT_INLINE_LAMBDA -> Pack<T>& { return sums[i][v]; });
        };
        WEFT_UNROLL
        for (int v = 0; v < Vectors - 1; ++v) end(v, Whole<T>{});
        end(Vectors - 1, count);
      }
    }
    WEFT_UNROLL
    for (int i = 0; i < Rows; ++i) {
      T* const to = c + c_rows[i];
      WEFT_UNROLL
      for (int v = 0; v < Vectors - 1; ++v) sums[i][v].store(to + v * lanes<T>);
      store(to + width - lanes<T>, sums[i][Vectors - 1], count);
    }
  }
}

// How many of `rows` go to tall tiles. Low ones take the rest, where they waste less: 32 = 4 * 6 + 2 * 4.
WEFT_INLINE constexpr Index tall_rows(Index rows, Index tall, Index low) {
  const Index rest = rows % tall;
  if (rest == 0 || rest > low) return rows;
  return rows - rest - (rows > tall && tall + rest <= 2 * low ? tall : 0);
}

template <class T, int Vectors = panel_vectors<T>>
WEFT_INLINE void run_panel(const Block<T>& block) {
  if constexpr (Vectors > 1) {
    if (block.columns <= (Vectors - 1) * lanes<T>) return run_panel<T, Vectors - 1>(block);
  }
  constexpr int tall = lanes<T> == 1 || freestanding ? 4 : Vectors == panel_vectors<T> ? 6 : 8;
  const Index split = tall > 4 && Vectors > 1 ? tall_rows(block.rows, tall, 4) : block.rows;
  Index done = 0;
  if (ends_in_half<T>(block.columns, Vectors))
    run_tiles<T, tall, Vectors, Spacing::any, has_half_tiles<T>>(block, 0, done = split);
  // A lone vector needs more rows to hide the latency, and only constant offsets leave registers for them.
  if constexpr (tall == 6 || (tall == 8 && Vectors == 1 && vector_registers == 32)) {
    constexpr int column_rows = Vectors == 1 ? 16 : tall;
    const bool is_dense = done == 0 && block.b.first.row == Vectors * lanes<T>;
    if (block.spacing == Spacing::rows && is_dense) {
      run_tiles<T, tall, Vectors, Spacing::rows>(block, 0, done = split / tall * tall);
    } else if (block.spacing == Spacing::columns && is_dense) {
      run_tiles<T, column_rows, Vectors, Spacing::columns>(block, 0, done = split / column_rows * column_rows);
    }
  }
  if (done < split) run_tiles<T, tall, Vectors>(block, done, split);
  if constexpr (tall > 4 && Vectors > 1) {
    if (split < block.rows) run_tiles<T, 4, Vectors>(block, split, block.rows);
  }
}

// Whether the tile can read a panel where it lies, and would not gain from a copy that stays in the first cache.
template <class T>
WEFT_INLINE bool reads_in_place(const Block<T>& block) {
  constexpr Index cached = 24 * 1024 / static_cast<Index>(sizeof(T));
  const Matrix<T>& b = block.b.first;
  if (block.b.packed || block.depth == 0) return true;
  if (b.column != 1 || block.columns % lanes<T> != 0) return false;
  return freestanding || block.rows <= 12 || b.row <= panel_width<T> || b.row * block.depth <= cached;
}

// `workspace` holds packed_size(depth, min(columns, panel_width)) elements. It may be null where b is packed.
template <class T>
WEFT_NOINLINE void multiply_block(const Block<T>& whole, T* workspace) {
  Block<T> block = whole;
  for (Index j = 0; j < whole.columns; j += block.columns) {
    block.columns = smaller(panel_width<T>, whole.columns - j);
    block.b = whole.b.from(0, j);
    block.c = whole.c + j;
    if constexpr (has_endings<T>) block.channel = whole.channel + j;
    if (whole.bias != nullptr) block.bias = whole.bias + j;
    if constexpr (lanes<T> != 1 && !freestanding) {
      // One row shares nothing, so it needs a wider tile to keep as many sums in flight.
      constexpr int wide = 8;
      if (whole.rows == 1 && whole.b.step == panel_width<T> && whole.b.first.column == 1 &&
          whole.columns - j >= wide * lanes<T>) {
        block.columns = wide * lanes<T>;
        run_tiles<T, 1, wide>(block, 0, 1);
        continue;
      }
    }
    if (!reads_in_place(block)) block.b = pack_panels(block.b.first, block.depth, block.columns, workspace);
    run_panel(block);
  }
}

}}  // namespace weft::detail::kernels::WEFT_ISA
