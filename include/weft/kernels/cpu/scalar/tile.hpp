// The register tile of a core with no vectors and little memory, tuned by instruction count on the Cortex-M4F.
//
// It computes c(row, column) = start + the sum over depth of a(row, depth) * b(depth, column), where each of the three
// indices may span several axes. So a matrix product and all three passes of a convolution are one routine, which
// takes no memory but about 2 KB of stack.
#pragma once

#include <utility>

#include "weft/kernels/cpu/scalar/scalar.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA { namespace scalar {

// An index moves through two of the operands: rows through a and c, columns through b and c, and depth through a and b.
struct Offsets {
  Index first, second;
};

// The axes of one index, fastest first. Those that lie in a row are merged.
struct Axes {
  static constexpr int most = 4;
  int rank = 0;
  Index total = 1;
  Index extents[most];
  Offsets steps[most];

  Axes() {}  // NOLINT(modernize-use-equals-default): a defaulted one would clear the arrays
  Axes(Index extent, Offsets step) { add_slower(extent, step); }

  WEFT_NOINLINE void add_slower(Index extent, Offsets step) {
    const int last = rank - 1;
    if (rank > 0 && (extent == 1 || (step.first == steps[last].first * extents[last] &&
                                     step.second == steps[last].second * extents[last]))) {
      extents[last] *= extent;
    } else {
      if (total == 1) rank = 0;
      extents[rank] = extent;
      steps[rank++] = step;
    }
    total *= extent;
  }
};

// Lists the offsets of an index, a few at a time.
class OffsetReader {
 public:
  explicit OffsetReader(const Axes& axes) : axes_(axes) {}

  WEFT_NOINLINE void read(Offsets* to, Index count) {
    const Offsets step = axes_.steps[0];
    for (Offsets* const end = to + count; to != end;) {
      Offsets at{0, 0};
      Index rest = position_;
      Index run = 0;
      for (int axis = 0; axis < axes_.rank; ++axis) {
        const Index slower = rest < axes_.extents[axis] ? 0 : rest / axes_.extents[axis];
        const Index place = rest - slower * axes_.extents[axis];
        if (axis == 0) run = smaller<Index>(axes_.extents[0] - place, end - to);
        at = {at.first + place * axes_.steps[axis].first, at.second + place * axes_.steps[axis].second};
        rest = slower;
      }
      position_ += run;
      Offsets* const last = to + run;
      do {
        *to++ = at;
        at = {at.first + step.first, at.second + step.second};
      } while (to != last);
    }
  }

 private:
  const Axes& axes_;
  Index position_ = 0;
};

// Where a sum starts: at `values[(row's offset in c & row_mask) + (column's offset in c & column_mask)]`.
template <class T>
struct Start {
  const T* values;
  Index row_mask, column_mask;

  static constexpr T zero = 0;
  static Start held_by(const T* c) { return {c, -1, -1}; }

  // The columns must be neighbours in c. A bias that is null is 0.
  static Start bias(const T* each) { return each != nullptr ? Start{each, 0, -1} : Start{&zero, 0, 0}; }
};

// Some rows, up to four columns and some of the depth, with that part of b packed.
template <class T>
struct Strip {
  static constexpr int side = 4;
  static constexpr Index most_rows = 64;
  static constexpr Index most_depth = sizeof(T) > 4 ? 32 : 64;

  const T* a;
  T* c;
  Start<T> start;
  Index row_count, depth;
  bool depth_is_contiguous;
  bool rows_are_contiguous;  // in each whole tile
  Offsets columns[side];
  Offsets rows[most_rows];  // the last is repeated to fill its tile
  Offsets depths[as_size(most_depth)];
  T panel[as_size(most_depth * side)];
};

// Reads `Count` neighbours, and moves past them. `Bank` is for two such reads whose values are needed at once.
template <int Bank, class T, std::size_t Count>
WEFT_INLINE void read_neighbours(const T*& from, Pack<T, 1> (&to)[Count]) {
  WEFT_UNROLL
  for (Pack<T, 1>& value : to) value.raw = *from++;
}

#if defined(__arm__) && defined(__ARM_FP)
// One instruction loads four registers, if their numbers are consecutive. No compiler arranges that.
#define WEFT_READ_FOUR(Bank, first, second, third, fourth)                                                \
  template <>                                                                                             \
  WEFT_INLINE void read_neighbours<Bank>(const float*& from, Pack<float, 1>(&to)[4]) {                    \
    register float a asm(first), b asm(second), c asm(third), d asm(fourth);                              \
    asm("vldmia %4!, {" first "-" fourth "}" : "=t"(a), "=t"(b), "=t"(c), "=t"(d), "+r"(from)::"memory"); \
    to[0].raw = a;                                                                                        \
    to[1].raw = b;                                                                                        \
    to[2].raw = c;                                                                                        \
    to[3].raw = d;                                                                                        \
  }
WEFT_READ_FOUR(0, "s0", "s1", "s2", "s3")
WEFT_READ_FOUR(1, "s4", "s5", "s6", "s7")
#undef WEFT_READ_FOUR
#endif

template <class T, int Width>
WEFT_NOINLINE void run_strip(const Strip<T>& strip) {
  constexpr int side = Strip<T>::side;
  using One = Pack<T, 1>;
  for (Index first = 0; first < strip.row_count; first += side) {
    const Offsets* const rows = strip.rows + first;
    One sums[as_size(side)][as_size(Width)];
    WEFT_UNROLL
    for (int i = 0; i < side; ++i) {
      const T* const start = strip.start.values + (rows[i].second & strip.start.row_mask);
      WEFT_UNROLL
      for (int j = 0; j < Width; ++j) sums[i][j].raw = start[strip.columns[j].second & strip.start.column_mask];
    }

    const T* panel = strip.panel;
    const T* const end = panel + strip.depth * Width;
    const Offsets* depth = strip.depths;
    const auto sum_along_depth = [&](auto read_left) WEFT_INLINE_LAMBDA {
      do {
        One left[as_size(side)];
        One right[as_size(Width)];
        read_left(left);
        read_neighbours<0>(panel, right);
        WEFT_UNROLL
        for (int i = 0; i < side; ++i) {
          WEFT_UNROLL
          for (int j = 0; j < Width; ++j) sums[i][j] = fma(left[i], right[j], sums[i][j]);
        }
      } while (panel != end);
    };
    if (panel != end) {
      const T* a[as_size(side)];
      WEFT_UNROLL
      for (int i = 0; i < side; ++i) a[i] = strip.a + rows[i].first;
      if (strip.depth_is_contiguous) {
        WEFT_UNROLL
        for (const T*& row : a) row += depth->first;
        sum_along_depth([&](One(&left)[as_size(side)]) WEFT_INLINE_LAMBDA {
          WEFT_UNROLL
          for (int i = 0; i < side; ++i) left[i].raw = *a[i]++;
        });
      } else if (strip.rows_are_contiguous && first + side <= strip.row_count) {
        sum_along_depth([&](One(&left)[as_size(side)]) WEFT_INLINE_LAMBDA {
          const T* from = a[0] + depth++->first;
          read_neighbours<1>(from, left);
        });
      } else {
        sum_along_depth([&](One(&left)[as_size(side)]) WEFT_INLINE_LAMBDA {
          const Index at = depth++->first;
          WEFT_UNROLL
          for (int i = 0; i < side; ++i) left[i].raw = a[i][at];
        });
      }
    }

    WEFT_UNROLL
    for (int i = 0; i < side; ++i) {
      T* const to = strip.c + rows[i].second;
      WEFT_UNROLL
      for (int j = 0; j < Width; ++j) to[strip.columns[j].second] = sums[i][j].raw;
    }
  }
}

template <class T>
WEFT_NOINLINE void pack_strip(Strip<T>& strip, const T* b, Index width) {
  const Offsets* const end = strip.depths + strip.depth;
  if (width == Strip<T>::side) {
    const Index first = strip.columns[0].first, second = strip.columns[1].first, third = strip.columns[2].first,
                fourth = strip.columns[3].first;
    T* to = strip.panel;
    for (const Offsets* depth = strip.depths; depth != end; ++depth, to += width) {
      const T* const row = b + depth->second;
      const T values[] = {row[first], row[second], row[third], row[fourth]};
      to[0] = values[0], to[1] = values[1], to[2] = values[2], to[3] = values[3];
    }
    return;
  }
  for (Index j = 0; j < width && strip.depth > 0; ++j) {
    const T* const column = b + strip.columns[j].first;
    const Offsets* depth = strip.depths;
    Index at = j;
    do {
      strip.panel[at] = column[depth->second];
      at += width;
    } while (++depth != end);
  }
}

// Each output is one chain of multiply-adds along the depth, whatever its place in a tile.
template <class T>
WEFT_NOINLINE void contract(const T* a, const T* b, T* c, Start<T> start, const Axes* rows, const Axes* columns,
                            Axes depth) {
  constexpr int side = Strip<T>::side;
  // b is packed, so it should be the smaller side.
  if (rows->total < columns->total) {
    std::swap(a, b);
    std::swap(rows, columns);
    std::swap(start.row_mask, start.column_mask);
    for (int axis = 0; axis < depth.rank; ++axis) std::swap(depth.steps[axis].first, depth.steps[axis].second);
  }
  Strip<T> strip;
  strip.a = a;
  strip.c = c;
  strip.depth_is_contiguous = depth.rank == 1 && depth.steps[0].first == 1;
  strip.rows_are_contiguous = rows->steps[0].first == 1 && (rows->rank == 1 || rows->extents[0] % side == 0);

  OffsetReader depth_reader(depth);
  Index depth_left = depth.total;
  do {
    strip.start = start;
    strip.depth = smaller(depth_left, Strip<T>::most_depth);
    depth_reader.read(strip.depths, strip.depth);
    OffsetReader column_reader(*columns);
    for (Index columns_left = columns->total, width = side; columns_left > 0; columns_left -= width) {
      while (width > columns_left) width /= 2;
      column_reader.read(strip.columns, width);
      pack_strip(strip, b, width);
      OffsetReader row_reader(*rows);
      for (Index rows_left = rows->total; rows_left > 0; rows_left -= strip.row_count) {
        strip.row_count = smaller(rows_left, Strip<T>::most_rows);
        if (strip.row_count < rows->total || columns_left == columns->total) {
          row_reader.read(strip.rows, strip.row_count);
          for (Index i = strip.row_count; i % side != 0; ++i) strip.rows[i] = strip.rows[i - 1];
        }
        (width == 4 ? run_strip<T, 4> : width == 2 ? run_strip<T, 2> : run_strip<T, 1>)(strip);
      }
    }
    start = Start<T>::held_by(c);
  } while ((depth_left -= strip.depth) > 0);
}

}}}  // namespace weft::detail::kernels::WEFT_ISA::scalar
