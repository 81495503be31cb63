// One matrix product on the calling thread, for kernels to build on.
//
//   Scratch<T> space(context, product_workspace<T>(m, n, k), team.workers);
//   multiply<T>({m, n, k, {a, k, 1}, Matrix<T>{b, n, 1}, c, n}, space.data(worker));
//
// A right-hand side that serves many products is packed once, and then needs no workspace:
//
//   const Panels<T> weights = pack_panels<T>({w, 1, k}, k, n, room);  // packed_size<T>(k, n) elements
//   multiply<T>({m, n, k, {a, k, 1}, weights, c, n, bias});
//
// An output's bits depend on k and on its own operands: not on m, n, the strides or the packing.
#pragma once

#include "weft/kernels/cpu/tile.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// c = a x b + start. The start is what c holds if `accumulate`, else the bias, or 0 where that is null.
template <class T>
struct Product {
  Index m, n, k;
  Matrix<T> a;  // [m, k]
  Panels<T> b;  // [k, n]
  T* c;         // [m, n], with contiguous rows that are c_row apart
  Index c_row;
  const T* bias = nullptr;  // [n]
  bool accumulate = false;
  Lookahead* lookahead = nullptr;
};

// The rows of A that stay in the second cache while the panels of B pass by.
template <class T>
inline constexpr Index most_rows = freestanding    ? 24
                                   : sizeof(T) > 4 ? 120
                                                   : 264;

template <class T>
WEFT_INLINE constexpr Index panel_workspace(Index n, Index k) {
  return smaller(k, most_depth) * panel_pitch<T>(n);
}

// Where B's rows are long, a panel would take one line from each, and wait for every one. A band of panels is packed at
// once instead.
template <class T>
inline constexpr Index band_width = larger<Index>(panel_width<T>, freestanding ? 1 : 512 / sizeof(T));

template <class T>
WEFT_INLINE constexpr Index right_workspace(Index n, Index k) {
  return packed_size<T>(smaller(k, most_depth), smaller(n, band_width<T>));
}

template <class T>
WEFT_INLINE bool packs_bands(const Product<T>& product) {
  const Matrix<T>& b = product.b.first;
  return !freestanding && !product.b.packed && product.m > 3 && product.k > 32 && b.column == 1 &&
         b.row >= band_width<T> && (product.m > 12 || b.row >= 4 * band_width<T>);
}

template <class T>
WEFT_NOINLINE Panels<T> pack_band(Matrix<T> b, Index depth, T* to) {
  for (Index d = 0; d < depth; ++d) {
    const T* const line = b.data + d * b.row;
    [[maybe_unused]] const T* const later = b.data + smaller(d + 6, depth - 1) * b.row;
    WEFT_UNROLL
    for (Index j = 0; j < band_width<T>; j += lanes<T>) {
      if constexpr (lanes<T> != 1) {
        if (as_size(j) * sizeof(T) % 64 == 0) WEFT_PREFETCH(later + j);
      }
      Pack<T>::load(line + j).store(to + (j / panel_width<T> * depth + d) * panel_width<T> + j % panel_width<T>);
    }
  }
  return packed_panels<T>(to, depth, band_width<T>);
}

inline constexpr Index strip_height = 24;

// Whether a copy of A can pay for itself.
template <class T>
WEFT_INLINE constexpr bool may_pack_left(Index n) {
  return !freestanding && n > lanes<T>;
}

// The elements of workspace that serve any product up to this size. It is a whole number of vectors.
template <class T>
WEFT_INLINE constexpr Index product_workspace(Index m, Index n, Index k) {
  const Index pitch = round_up(smaller(k, most_depth), 16) + 64;
  return right_workspace<T>(n, k) + (may_pack_left<T>(n) ? larger(smaller(m, most_rows<T>), strip_height) * pitch : 0);
}

// Whether a block of A would miss the caches where it lies.
template <class T>
WEFT_INLINE bool packs_left(const Product<T>& product, Index depth) {
  constexpr auto size = static_cast<Index>(sizeof(T));
  if (!may_pack_left<T>(product.n)) return false;
  if (product.a.column > 1)
    return product.a.column * depth * size > 16 * 1024 && (product.a.row == 1 || product.n > panel_width<T>);
  return product.a.row * size % 2048 == 0 && product.n >= 256;
}

// Writes 0, step, 2 * step... up to the next whole vector past `count`.
WEFT_INLINE void fill_multiples(Index* to, Index count, Index step) {
  using Offsets = Pack<Index, lanes<double>>;
  Offsets values = Offsets::iota() * step;
  const Offsets advance = Offsets(step) * Offsets::size;
  for (Index at = 0; at < count; at += Offsets::size, values += advance) values.store(to + at);
}

// Copies [rows, depth] of an A that lies transposed, as [depth, strip_height].
template <class T>
WEFT_INLINE void copy_strip(Matrix<T> a, Index rows, Index depth, T* to) {
  using Part = Pack<T, smaller(lanes<T>, 8)>;
  if (rows < strip_height) return copy_matrix(a.transposed(), depth, rows, to, strip_height);
  for (const T* line = a.data; depth > 0; --depth, line += a.column, to += strip_height) {
    WEFT_UNROLL
    for (Index at = 0; at < strip_height; at += Part::size) Part::load(line + at).store(to + at);
  }
}

// `multiply` for an A that lies transposed, as in a weight's gradient, and a B that is packed or of one band. Few
// columns would not pay for transposing A. A strip of it at a time is copied as it lies, while the next is on its way.
template <class T>
WEFT_NOINLINE void multiply_by_strips(const Product<T>& product, T* workspace) {
  const Index m = product.m, n = product.n, k = product.k;
  const Index depth_step = depth_block(k);
  T* const strip = workspace + right_workspace<T>(n, k);
  Index a_rows[strip_height];
  Index c_rows[strip_height];
  Index a_depths[most_depth];
  fill_multiples(a_rows, strip_height, 1);
  fill_multiples(c_rows, strip_height, product.c_row);
  fill_multiples(a_depths, depth_step, strip_height);

  for (Index d = 0; d < k; d += depth_step) {
    const Index depth = smaller(depth_step, k - d);
    const Index next_depth = smaller(depth_step, k - d - depth);
    Panels<T> b = product.b.from(d, 0);
    Lookahead lookahead{.spans = {}, .then = next_depth == 0 ? product.lookahead : nullptr};
    if (!b.packed) {
      if (next_depth > 0) lookahead.spans[1] = Lookahead::of(b.first.from(depth, 0), next_depth, n);
      b = b.first.column == 1 && n == band_width<T> ? pack_band(b.first, depth, workspace)
                                                    : pack_panels(b.first, depth, n, workspace);
    }
    for (Index i = 0; i < m; i += strip_height) {
      const Index rows = smaller(strip_height, m - i);
      copy_strip(product.a.from(i, d), rows, depth, strip);
      if (i + rows < m) {
        lookahead.spans[0] = Lookahead::of(product.a.from(i + rows, d), smaller(strip_height, m - i - rows), depth);
      } else if (next_depth > 0) {
        lookahead.spans[0] = Lookahead::of(product.a.from(0, d + depth), smaller(strip_height, m), next_depth);
      }
      multiply_block<T>({rows, n, depth, strip, a_rows, a_depths, b, product.c + i * product.c_row, c_rows,
                         product.bias, product.accumulate || d > 0, &lookahead, Spacing::columns},
                        nullptr);
    }
  }
}

// Up to this many columns, it pays to turn A's rows into lanes.
template <class T>
inline constexpr int narrow_columns = lanes<T> / 4;

template <class T>
WEFT_INLINE bool is_narrow(const Product<T>& product) {
  return product.n > 0 && product.n <= narrow_columns<T> && product.m >= lanes<T> && product.a.column == 1 &&
         product.k >= piece_lanes<T> && product.k <= most_depth && !product.accumulate;
}

// `multiply` with a lane for each row, where few columns would leave most of the tile's lanes idle.
template <class T, int Columns>
WEFT_NOINLINE void multiply_narrow(const Product<T>& product) {
  constexpr int piece = piece_lanes<T>;
  const Index m = product.m, n = product.n, k = product.k, b_row = product.b.first.row, c_row = product.c_row;
  const T* b[as_size(Columns)];
  WEFT_UNROLL
  for (int j = 0; j < Columns; ++j) b[j] = product.b.first.from(0, smaller<Index>(j, n - 1)).data;
  for (Index next = 0; next < m; next += lanes<T>) {
    const Index first = smaller(next, m - lanes<T>);
    const T* lines[lanes<T>];
    WEFT_UNROLL
    for (int i = 0; i < lanes<T>; ++i) lines[i] = product.a.from(first + i, 0).data;
    Pack<T> sums[as_size(Columns)];
    WEFT_UNROLL
    for (Pack<T>& sum : sums) sum = T{0};
    const auto add = [&](Index d, Index skipped) WEFT_INLINE_LAMBDA {
      Pack<T> left[as_size(piece)];
      load_transposed(lines, d, left);
      WEFT_UNROLL
      for (int i = 0; i < piece; ++i) {
        if (i < skipped) continue;
        WEFT_UNROLL
        for (int j = 0; j < Columns; ++j) sums[j] = fma(left[i], Pack<T>(b[j][(d + i) * b_row]), sums[j]);
      }
    };
    for (Index d = 0; d + piece <= k; d += piece) add(d, 0);
    if (k % piece != 0) add(k - piece, piece - k % piece);
    WEFT_UNROLL
    for (int j = 0; j < Columns; ++j) {
      if (j >= n) continue;
      const Pack<T> sum = product.bias != nullptr ? sums[j] + product.bias[j] : sums[j];
      T* const c = product.c + first * c_row + j;
      if (c_row == 1) {
        sum.store(c);
      } else {
        T values[lanes<T>];
        sum.store(values);
        WEFT_UNROLL
        for (int i = 0; i < lanes<T>; ++i) c[i * c_row] = values[i];
      }
    }
  }
}

inline constexpr int shallow_depth = 4;

// `multiply` for a depth at which a tile would take longer to start than to sum. B's rows are contiguous.
template <class T, int Depth = shallow_depth>
WEFT_NOINLINE void multiply_shallow(const Product<T>& shared) {
  if constexpr (Depth > 1) {
    if (shared.k < Depth) return multiply_shallow<T, Depth - 1>(shared);
  }
  const Index m = shared.m, a_row = shared.a.row, a_column = shared.a.column, c_row = shared.c_row;
  const bool has_bias = shared.bias != nullptr;
  for_each_vector<T>(shared.n, [&](Index j, auto count) WEFT_INLINE_LAMBDA {
    const T* const b = shared.b.from(0, j).first.data + j % panel_width<T>;
    Pack<T> right[as_size(Depth)];
    WEFT_UNROLL
    for (int d = 0; d < Depth; ++d) right[d] = load(b + d * shared.b.first.row, count);
    const Pack<T> start = has_bias ? load(shared.bias + j, count) : T{0};
    const T* a = shared.a.data;
    T* c = shared.c + j;
    for (Index i = 0; i < m; ++i, a += a_row, c += c_row) {
      Pack<T> sum = T{0};
      WEFT_UNROLL
      for (int d = 0; d < Depth; ++d) sum = fma(Pack<T>(a[d * a_column]), right[d], sum);
      store(c, has_bias ? sum + start : sum, count);
    }
  });
}

// `workspace` may be null where b is packed, or has contiguous rows of whole vectors within one panel.
template <class T>
WEFT_NOINLINE void multiply(const Product<T>& product, T* workspace = nullptr) {
  if constexpr (!freestanding && 1 < narrow_columns<T>) {
    if (is_narrow(product))
      return product.n == 1 ? multiply_narrow<T, 1>(product) : multiply_narrow<T, narrow_columns<T>>(product);
    // It passes over C once for each vector of columns, so C must stay in the first cache.
    if (product.k > 0 && product.k <= shallow_depth && product.b.first.column == 1 && !product.accumulate &&
        product.m * product.c_row <= 32 * 1024 / Index{sizeof(T)})
      return multiply_shallow(product);
  }
  const Index row_step = even_block(product.m, most_rows<T>, 24);
  const Index depth_step = depth_block(product.k);
  const bool packs = workspace != nullptr && packs_left(product, depth_step);
  if constexpr (lanes<T> != 1 && !freestanding) {
    if (packs && product.a.row == 1 && (product.n <= band_width<T> || product.b.packed) && product.k > 0)
      return multiply_by_strips(product, workspace);
  }
  T* const packed = packs ? workspace + right_workspace<T>(product.n, product.k) : nullptr;
  const Matrix<T> a = packs ? Matrix<T>{packed, spread_pitch<T>(round_up(depth_step, 16)), 1} : product.a;
  const Spacing spacing = a.column == 1 ? Spacing::rows : a.row == 1 ? Spacing::columns : Spacing::any;
  const bool in_bands = workspace != nullptr && packs_bands(product);
  const Index column_step = in_bands ? band_width<T> : product.n;

  Index a_rows[most_rows<T>];
  Index c_rows[most_rows<T>];
  Index a_depths[most_depth];
  fill_multiples(a_rows, row_step, a.row);
  fill_multiples(c_rows, row_step, product.c_row);
  fill_multiples(a_depths, depth_step, a.column);

  for (Index i = 0; i < product.m; i += row_step) {
    const Index rows = smaller(row_step, product.m - i);
    for (Index d = 0; d == 0 || d < product.k; d += depth_step) {
      const Index depth = smaller(depth_step, product.k - d);
      if (packs && depth > 0) copy_matrix(product.a.from(i, d), rows, depth, packed, a.row, true);
      for (Index j = 0; j < product.n; j += column_step) {
        const Index columns = smaller(column_step, product.n - j);
        const Panels<T> b = product.b.from(d, j);
        multiply_block<T>(
            {rows, columns, depth, packs ? packed : a.from(i, d).data, a_rows, a_depths,
             in_bands && columns == band_width<T> ? pack_band(b.first, depth, workspace) : b,
             product.c + i * product.c_row + j, c_rows, product.bias == nullptr ? nullptr : product.bias + j,
             product.accumulate || d > 0, product.lookahead, spacing},
            workspace);
      }
    }
  }
}

// `multiply` for a few rows, where a's rows and b's columns are contiguous. It packs nothing, and sums lane by lane,
// so its bits differ from `multiply`'s.
template <class T>
WEFT_NOINLINE void multiply_by_dots(const Product<T>& product) {
  constexpr int columns = 8;
  const Index depth_step = most_depth * lanes<T>;
  for (Index j = 0; j < product.n; j += columns) {
    const T* b[columns];
    WEFT_UNROLL
    for (int v = 0; v < columns; ++v) b[v] = product.b.first.from(0, smaller(j + v, product.n - 1)).data;
    for (Index d = 0; d == 0 || d < product.k; d += depth_step) {
      for (Index i = 0; i < product.m; ++i) {
        const T* const a = product.a.from(i, d).data;
        Pack<T> sums[columns];
        WEFT_UNROLL
        for (Pack<T>& sum : sums) sum = T{0};
        const auto step = [&](Index at, auto count) {
          const Pack<T> left = load(a + at, count);
          WEFT_UNROLL
          for (int v = 0; v < columns; ++v) sums[v] = fma(left, load(b[v] + d + at, count), sums[v]);
        };
        const Index depth = smaller(depth_step, product.k - d);
        for_each_vector<T>(depth, step);
        T* const c = product.c + i * product.c_row;
        const T* const start = product.accumulate || d > 0 ? c : product.bias;
        WEFT_UNROLL
        for (int v = 0; v < columns; ++v) {
          if (j + v < product.n) c[j + v] = sum_lanes(sums[v]) + (start == nullptr ? T{0} : start[j + v]);
        }
      }
    }
  }
}

// Adds `parts` arrays that are `pitch` apart, in order. `to` may be the first of them.
template <class T>
WEFT_NOINLINE void join_parts(const T* from, Index parts, Index pitch, Index size, T* to) {
  for_each_vector<T>(size, [&](Index at, auto count) {
    Pack<T> sum = load(from + at, count);
    for (Index part = 1; part < parts; ++part) sum += load(from + part * pitch + at, count);
    store(to + at, sum, count);
  });
}

// a * b as a measure of work, which stops short of overflow.
WEFT_INLINE constexpr Index work_of(Index a, Index b) {
  return b > 0 && a > highest<Index> / b ? highest<Index> : a * b;
}

}}  // namespace weft::detail::kernels::WEFT_ISA
