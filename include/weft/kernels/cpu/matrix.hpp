// A strided matrix, and the one copy that packs, stages and transposes it.
#pragma once

#include <utility>

#include "weft/kernels/cpu/simd.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// Element (i, j) is data[i * row + j * column].
template <class T>
struct Matrix {
  const T* data;
  Index row;
  Index column;

  WEFT_INLINE Matrix from(Index i, Index j) const { return {data + i * row + j * column, row, column}; }
  WEFT_INLINE Matrix transposed() const { return {data, column, row}; }
};

// Shuffles within 16 bytes are cheap on every processor, so a transposition works on pieces of that size.
template <class T>
inline constexpr int piece_lanes = 16 / static_cast<int>(sizeof(T));

template <class T, int N, int... Lane>
WEFT_INLINE Pack<T, 2 * N> concatenated(Pack<T, N> low, Pack<T, N> high, std::integer_sequence<int, Lane...>) {
  return Pack<T, 2 * N>::from(WEFT_SHUFFLE(low.raw, high.raw, Lane...));
}

// One piece from each of lines[0], lines[piece_lanes], and so on.
template <class T, int N>
WEFT_INLINE Pack<T, N> load_pieces(const T* const* lines, Index at) {
#if WEFT_VECTOR_BYTES == 64 && defined(__AVX512F__)
  // An insertion from memory needs no shuffle, and GCC 12 does not find it.
  if constexpr (N == lanes<T>) {
    const auto piece = [&](int i) WEFT_INLINE_LAMBDA {
      return (__m128)Pack<T, piece_lanes<T>>::load(lines[i * piece_lanes<T>] + at).raw;
    };
    __m512 pieces = _mm512_castps128_ps512(piece(0));
    pieces = _mm512_insertf32x4(pieces, piece(1), 1);
    pieces = _mm512_insertf32x4(pieces, piece(2), 2);
    return Pack<T, N>::from((typename Pack<T, N>::Raw)_mm512_insertf32x4(pieces, piece(3), 3));
  }
#endif
  if constexpr (N == piece_lanes<T>) {
    return Pack<T, N>::load(lines[0] + at);
  } else {
    return concatenated(load_pieces<T, N / 2>(lines, at), load_pieces<T, N / 2>(lines + N / 2, at),
                        std::make_integer_sequence<int, N>{});
  }
}

// Within each piece, takes runs of `Run` lanes from `a` and `b` in turn, out of the piece's lower or upper half.
template <int Run, int Half, class T, int N, int... Lane>
WEFT_INLINE Pack<T, N> interleaved(Pack<T, N> a, Pack<T, N> b, std::integer_sequence<int, Lane...>) {
  constexpr int piece = piece_lanes<T>;
  return Pack<T, N>::from(WEFT_SHUFFLE(
      a.raw, b.raw,
      (Lane / Run % 2 * N + Lane / piece * piece + Half * piece / 2 + Lane % piece / (2 * Run) * Run + Lane % Run)...));
}

// Lane j of result[i] becomes lines[j][at + i], for each i below piece_lanes.
template <class T>
WEFT_INLINE void load_transposed(const T* const* lines, Index at, Pack<T>* result) {
  constexpr std::make_integer_sequence<int, lanes<T>> all;
  WEFT_UNROLL
  for (int i = 0; i < piece_lanes<T>; i += 2) {
    const Pack<T> a = load_pieces<T, lanes<T>>(lines + i, at);
    const Pack<T> b = load_pieces<T, lanes<T>>(lines + i + 1, at);
    result[i] = interleaved<1, 0>(a, b, all);
    result[i + 1] = interleaved<1, 1>(a, b, all);
  }
  if constexpr (piece_lanes<T> == 4) {
    const Pack<T> pairs[] = {result[0], result[2], result[1], result[3]};
    WEFT_UNROLL
    for (int i = 0; i < 4; i += 2) {
      result[i] = interleaved<2, 0>(pairs[i], pairs[i + 1], all);
      result[i + 1] = interleaved<2, 1>(pairs[i], pairs[i + 1], all);
    }
  }
}

// `copy_matrix` for a source whose columns are contiguous, and at least piece_lanes long.
template <class T>
WEFT_NOINLINE void copy_transposing(Matrix<T> from, Index rows, Index columns, T* to, Index pitch, Index room) {
  for_each_vector<T>(room, [=](Index first, auto count) WEFT_INLINE_LAMBDA {
    const T* lines[lanes<T>];
    WEFT_UNROLL
    for (int j = 0; j < lanes<T>; ++j) lines[j] = from.data + smaller(first + j, columns - 1) * from.column;
    // Each line is too short for the processor to see a stream in it, so the next vector's lines are asked for.
    const Index ahead = first + 2 * lanes<T> <= columns ? lanes<T> * from.column : 0;
    for (Index next = 0; next < rows; next += piece_lanes<T>) {
      const Index at = smaller(next, rows - piece_lanes<T>);
      if (next % (4 * piece_lanes<T>) == 0) {
        WEFT_UNROLL
        for (const T* line : lines) WEFT_PREFETCH(line + ahead + at);
      }
      Pack<T> values[piece_lanes<T>];
      load_transposed(lines, at, values);
      WEFT_UNROLL
      for (int i = 0; i < piece_lanes<T>; ++i) store(to + (at + i) * pitch + first, values[i], count);
    }
  });
}

// Copies [rows, columns] to contiguous rows that are `pitch` apart. With `padded`, it fills each row to a whole
// number of vectors, with zeros or repeats.
template <class T>
WEFT_NOINLINE void copy_matrix(Matrix<T> from, Index rows, Index columns, T* to, Index pitch, bool padded = false) {
  const Index room = padded ? round_up(columns, lanes<T>) : columns;
  if constexpr (lanes<T> != 1) {
    if (from.column == 1 || columns == 1) {
      if (from.row == room && pitch == room && columns == room) {
        WEFT_LIBC(memcpy)(to, from.data, static_cast<std::size_t>(rows * room) * sizeof(T));
        return;
      }
      const Index whole = columns / lanes<T> * lanes<T>;
      for (Index i = 0; i < rows; ++i, to += pitch) {
        const T* line = from.data + i * from.row;
        for (Index j = 0; j < whole; j += lanes<T>) Pack<T>::load(line + j).store(to + j);
        if (whole < columns) Pack<T>::load(line + whole, columns - whole).store(to + whole, room - whole);
      }
      return;
    }
    if (from.row == 1 && rows >= piece_lanes<T> && room >= piece_lanes<T>) {
      return copy_transposing(from, rows, columns, to, pitch, room);
    }
  }
  for (Index j = 0; j < room; ++j) {
    const T* line = from.data + smaller(j, columns - 1) * from.column;
    for (Index i = 0; i < rows; ++i) to[i * pitch + j] = line[i * from.row];
  }
}

// Copies `used` matrices that are `step` apart, so that each has a lane, and each element a vector.
template <class T>
WEFT_NOINLINE Matrix<T> read_abreast(Matrix<T> first, Index rows, Index columns, Index step, Index used, T* to) {
  const auto is_dense = [](Matrix<T> m, Index down, Index across) {
    return (across == 1 || m.column == 1) && (down == 1 || m.row == across);
  };
  const bool by_rows = is_dense(first, rows, columns);
  if (by_rows || is_dense(first.transposed(), columns, rows)) {
    copy_matrix<T>({first.data, 1, step}, rows * columns, used, to, lanes<T>, true);
    if (!by_rows) return {to, lanes<T>, rows * lanes<T>};
  } else {
    for (Index i = 0; i < rows; ++i)
      copy_matrix<T>({first.data + i * first.row, first.column, step}, columns, used, to + i * columns * lanes<T>,
                     lanes<T>, true);
  }
  return {to, columns * lanes<T>, lanes<T>};
}

// The way back, to dense matrices of `size` elements.
template <class T>
WEFT_INLINE void write_abreast(const T* from, Index size, Index used, T* to) {
  copy_matrix<T>({from, 1, lanes<T>}, used, size, to, size);
}

// A pitch for rows of `count` elements that spreads a column over all the sets of a cache.
template <class T>
WEFT_INLINE constexpr Index spread_pitch(Index count) {
  constexpr Index line = 64 / static_cast<Index>(sizeof(T));
  return !freestanding && count % (2 * line) == 0 ? count + line : count;
}

}}  // namespace weft::detail::kernels::WEFT_ISA
