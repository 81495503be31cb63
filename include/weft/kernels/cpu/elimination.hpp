// Each matrix is copied beside its right-hand sides, and made triangular there. Small ones go a vector at a time, with
// a matrix in each lane. A large one goes alone, in blocks.
#pragma once

#include "weft/kernels/cpu/math.hpp"
#include "weft/kernels/cpu/matrix.hpp"
#include "weft/kernels/cpu/scratch.hpp"
#include "weft/kernels/elimination.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// The working copy, [n, n + k], of `Width` matrices side by side.
template <class T, int Width>
struct Tableau {
  using V = Pack<T, Width>;
  T* data;
  Index pitch;

  WEFT_INLINE T& operator()(Index i, Index j) const { return data[i * pitch + j * Width]; }
  WEFT_INLINE V at(Index i, Index j) const { return V::load(&(*this)(i, j)); }

  void fill(Matrix<T> from, Index rows, Index first, Index columns) const {
    if constexpr (Width == 1) return copy_matrix(from, rows, columns, data + first, pitch);
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < columns; ++j) V::load(from.from(i, j).data).store(&(*this)(i, first + j));
    }
  }

  // Gives what stands for a pivot of 0: a number too small to show in an adjugate.
  V read(const Eliminate<T>& kernel, Matrix<T> a, Matrix<T> b) const {
    const Index n = kernel.n;
    fill(kernel.kind == Solving::cholesky ? a.transposed() : a, n, 0, n);
    if (b.data != nullptr) fill(b, n, n, kernel.k);
    for (Index i = 0; i < n; ++i) {
      if (kernel.has_unit_diagonal) V(1).store(&(*this)(i, i));
      for (Index j = 0; b.data == nullptr && j < kernel.k; ++j) V(i == j ? 1 : 0).store(&(*this)(i, n + j));
    }
    if (kernel.kind != Solving::adjugate) return 0;
    V most = 0;
    for (Index i = 0; i < n; ++i) {
      for (Index j = 0; j < n; ++j) most = at_least(most, abs(at(i, j)));
    }
    return where(most > 0, most, 1) * static_cast<T>(sizeof(T) == 4 ? 0x1p-24 : 0x1p-53);
  }

  void write(const Eliminate<T>& kernel, T* x, V sign) const {
    const Index n = kernel.n, k = kernel.k;
    V factor = kernel.kind == Solving::adjugate ? sign : 1;
    for (Index i = 0; kernel.kind == Solving::adjugate && i < n; ++i) factor *= at(i, i);
    for (Index i = 0; i < n; ++i) {
      if (kernel.kind == Solving::pivots) (at(i, i) * (i == 0 ? sign : 1)).store(x + i * Width);
      for (Index j = 0; kernel.kind == Solving::cholesky && j < n; ++j)
        (j <= i ? at(j, i) : 0).store(x + (i * n + j) * Width);
      for (Index j = 0; j < k; ++j) (at(i, n + j) * factor).store(x + (i * k + j) * Width);
    }
  }
};

template <class T>
WEFT_INLINE Matrix<T> matrix_at(const StridedMatrices<T>& all, Index number) {
  return {all.data != nullptr ? all.data + number * all.batch : nullptr, all.row, all.column};
}

// The matrices from `first` on, one in each lane. Gives the first that it must refuse, or -1.
template <class T>
Index eliminate_across(const Eliminate<T>& kernel, Index first, T* room) {
  using V = Pack<T>;
  const Index n = kernel.n, width = n + kernel.k, used = smaller<Index>(lanes<T>, kernel.count - first);
  const Tableau<T, lanes<T>> all{room, width * lanes<T>};
  T* const spare = room + n * all.pitch;
  const auto at = [&](Index i, Index j) WEFT_INLINE_LAMBDA { return all.at(i, j); };
  const auto subtract = [&](Index to, V factor, Index from, Index start) WEFT_INLINE_LAMBDA {
    for (Index j = start; j < width; ++j) fma(-factor, at(from, j), at(to, j)).store(&all(to, j));
  };
  Matrix<T> a = matrix_at(kernel.a, first), b = matrix_at(kernel.b, first);
  if constexpr (lanes<T> != 1) {
    a = read_abreast(a, n, n, kernel.a.batch, used, spare);
    if (b.data != nullptr) b = read_abreast(b, n, kernel.k, kernel.b.batch, used, spare + n * n * lanes<T>);
  }
  const V least = all.read(kernel, a, b);
  V sign = 1, refused = 0;

  for (Index c = 0; c < n && kernel.kind == Solving::cholesky; ++c) {
    refused = where(at(c, c) > 0, refused, 1);
    const V root = sqrt(at(c, c));
    for (Index j = c; j < n; ++j) (at(c, j) / root).store(&all(c, j));
    for (Index r = c + 1; r < n; ++r) subtract(r, at(c, r), c, r);
  }
  for (Index c = 0; c < n && kernel.kind != Solving::cholesky; ++c) {
    const Index end = kernel.is_triangular() ? 0 : n;
    for (Index r = c + 1; r < end; ++r) {
      const auto trades = abs(at(r, c)) > abs(at(c, c));
      if (!any_lane(trades)) continue;
      sign = where(trades, -sign, sign);
      for (Index j = c; j < width; ++j) {
        const V upper = at(c, j), lower = at(r, j);
        where(trades, lower, upper).store(&all(c, j));
        where(trades, upper, lower).store(&all(r, j));
      }
    }
    const auto is_zero = at(c, c) == 0;
    refused = where(is_zero, 1, refused);
    where(is_zero, least, at(c, c)).store(&all(c, c));
    for (Index r = c + 1; r < end; ++r) subtract(r, at(r, c) / where(is_zero, 1, at(c, c)), c, c + 1);
  }
  const bool goes_down = kernel.kind == Solving::lower;
  for (Index turn = 0; turn < n && kernel.k > 0; ++turn) {
    const Index c = goes_down ? turn : n - 1 - turn;
    for (Index j = n; j < width; ++j) (at(c, j) / at(c, c)).store(&all(c, j));
    for (Index r = goes_down ? c + 1 : 0; r < (goes_down ? n : c); ++r) subtract(r, at(r, c), c, n);
  }
  const bool may_refuse = kernel.kind != Solving::pivots && kernel.kind != Solving::adjugate && any_lane(refused != 0);
  for (int lane = 0; may_refuse && lane < used; ++lane) {
    if (refused[lane] != 0) return first + lane;
  }
  T* const x = kernel.x + first * kernel.results();
  all.write(kernel, lanes<T> != 1 ? spare : x, sign);
  if constexpr (lanes<T> != 1) write_abreast(spare, kernel.results(), used, x);
  return -1;
}

// to[i, j] -= sum of left[i, d] * right[d, j], where the rows of `to` and of `right` are `pitch` apart.
template <class T>
struct Subtraction {
  T* to;
  const T *left, *right;
  Index pitch, left_row, left_column;

  template <int Rows, int Vectors>
  WEFT_INLINE void tile(Index i, Index j, Index depth, auto count) const {
    Pack<T> sums[as_size(Rows)][as_size(Vectors)];
    WEFT_UNROLL
    for (int at = 0; at < Rows * Vectors; ++at) sums[at / Vectors][at % Vectors] = 0;
    for (Index d = 0; d < depth; ++d) {
      WEFT_UNROLL
      for (int at = 0; at < Rows * Vectors; ++at) {
        Pack<T>& sum = sums[at / Vectors][at % Vectors];
        sum = fma(Pack<T>(left[(i + at / Vectors) * left_row + d * left_column]),
                  load(right + d * pitch + j + at % Vectors * lanes<T>, count), sum);
      }
    }
    WEFT_UNROLL
    for (int at = 0; at < Rows * Vectors; ++at) {
      T* const own = to + (i + at / Vectors) * pitch + j + at % Vectors * lanes<T>;
      store(own, load(own, count) - sums[at / Vectors][at % Vectors], count);
    }
  }

  template <int Rows>
  WEFT_INLINE void rows_from(Index i, Index columns, Index depth) const {
    constexpr int wide = vector_registers / 8;
    Index j = 0;
    for (; j + wide * lanes<T> <= columns; j += wide * lanes<T>) tile<Rows, wide>(i, j, depth, Whole<T>{});
    for_each_vector<T>(columns - j,
                       [&](Index at, auto count) WEFT_INLINE_LAMBDA { tile<Rows, 1>(i, j + at, depth, count); });
  }

  WEFT_NOINLINE void operator()(Index rows, Index columns, Index depth) const {
    const Subtraction own = *this;
    Index i = 0;
    for (; depth > 0 && i + 4 <= rows; i += 4) own.rows_from<4>(i, columns, depth);
    for (; depth > 0 && i < rows; ++i) own.rows_from<1>(i, columns, depth);
  }
};

template <class T>
class BlockElimination {
 public:
  BlockElimination(const Eliminate<T>& kernel, T* room)
      : kernel_(kernel), w_{room, pitch(kernel)}, n_(kernel.n), width_(n_ + kernel.k) {}

  // An odd number of vectors, so that a column does not fall in one set of the cache.
  WEFT_INLINE static Index pitch(const Eliminate<T>& kernel) {
    return round_up(kernel.n + kernel.k, lanes<T>) | lanes<T>;
  }

  // False for a matrix that it must refuse.
  bool run(Index matrix) {
    const T least = w_.read(kernel_, matrix_at(kernel_.a, matrix), matrix_at(kernel_.b, matrix))[0];
    if (kernel_.kind == Solving::cholesky && !factor_symmetric()) return false;
    if (kernel_.kind != Solving::cholesky && !kernel_.is_triangular()) factor(least);
    for (Index i = 0; i < n_; ++i) {
      if (w_(i, i) == 0 && kernel_.kind != Solving::pivots) return false;
    }
    const bool goes_down = kernel_.kind == Solving::lower;
    for (Index start = 0; goes_down && start < n_; start += block) {
      const Index end = smaller(n_, start + block);
      subtraction(start, n_, 0)(end - start, kernel_.k, start);
      for (Index r = start; r < end; ++r) {
        subtraction(r, n_, start)(1, kernel_.k, r - start);
        divide_row(r, n_, w_(r, r));
      }
    }
    for (Index end = n_; !goes_down && end > 0 && kernel_.k > 0; end -= block) {
      const Index start = larger<Index>(end - block, 0);
      subtraction(start, n_, end)(end - start, kernel_.k, n_ - end);
      for (Index r = end - 1; r >= start; --r) {
        subtraction(r, n_, r + 1)(1, kernel_.k, end - r - 1);
        divide_row(r, n_, w_(r, r));
      }
    }
    w_.write(kernel_, kernel_.x + matrix * kernel_.results(), sign_);
    return true;
  }

 private:
  static constexpr Index block = 16;

  // From the part that starts at (i, j), of multiples of the rows from `d` on.
  WEFT_INLINE Subtraction<T> subtraction(Index i, Index j, Index d) const {
    return {&w_(i, j), &w_(i, d), &w_(d, j), w_.pitch, w_.pitch, 1};
  }

  WEFT_INLINE void divide_row(Index r, Index from, T by) const {
    T* const row = &w_(r, from);
    for_each_vector<T>(width_ - from, [&](Index at, auto count)
                                          WEFT_INLINE_LAMBDA { store(row + at, load(row + at, count) / by, count); });
  }

  void factor(T least) {
    for (Index start = 0; start < n_; start += block) {
      const Index end = smaller(n_, start + block);
      for (Index c = start; c < end; ++c) {
        Index best = c;
        T most = -1;
        for (Index r = c; r < n_; ++r) {
          if (const T size = abs(Pack<T, 1>(w_(r, c)))[0]; size > most) most = size, best = r;
        }
        if (best != c) trade_rows(c, best, start);
        if (w_(c, c) == 0) w_(c, c) = least;
        const T pivot = w_(c, c) != 0 ? w_(c, c) : 1;
        for (Index r = c + 1; r < n_; ++r) w_(r, c) /= pivot;
        subtraction(c + 1, c + 1, c)(n_ - c - 1, end - c - 1, 1);
      }
      for (Index r = start + 1; r < end; ++r) subtraction(r, end, start)(1, width_ - end, r - start);
      subtraction(end, end, start)(n_ - end, width_ - end, end - start);
    }
  }

  void trade_rows(Index a, Index b, Index from) {
    sign_ = -sign_;
    for_each_vector<T>(width_ - from, [&](Index at, auto count) WEFT_INLINE_LAMBDA {
      const Pack<T> first = load(&w_(a, from + at), count);
      store(&w_(a, from + at), load(&w_(b, from + at), count), count);
      store(&w_(b, from + at), first, count);
    });
  }

  bool factor_symmetric() const {
    const auto from_above = [&](Index r, Index d) {
      return Subtraction<T>{&w_(r, r), &w_(d, r), &w_(d, r), w_.pitch, 1, w_.pitch};
    };
    for (Index start = 0; start < n_; start += block) {
      const Index end = smaller(n_, start + block);
      from_above(start, 0)(end - start, n_ - start, start);
      for (Index r = start; r < end; ++r) {
        from_above(r, start)(1, n_ - r, r - start);
        if (!any_lane(Pack<T, 1>(w_(r, r)) > 0)) return false;
        divide_row(r, r, sqrt(Pack<T, 1>(w_(r, r)))[0]);
      }
    }
    return true;
  }

  const Eliminate<T>& kernel_;
  Tableau<T, 1> w_;
  Index n_, width_;
  T sign_ = 1;
};

template <class T>
void run(const Eliminate<T>& kernel, Context& context) {
  const Index n = kernel.n;
  const bool goes_across = lanes<T> == 1 || (n <= 32 && kernel.k <= 32 && 4 * kernel.count >= n);
  const Index group = goes_across ? lanes<T> : 1, groups = divide_up(kernel.count, group);
  Team team = team_for(context, Gate::elementwise, kernel.count * n * (n + kernel.k) * 4);
  team.workers = static_cast<int>(smaller<Index>(team.workers, groups));
  const Scratch<T> room(context,
                        goes_across ? (lanes<T> != 1 ? 2 : 1) * n * (n + kernel.k) * lanes<T>
                                    : (n + 2) * BlockElimination<T>::pitch(kernel),
                        team.workers);
  if (!room) return;
  for_each_until_refused(context, team, groups, kernel.kind == Solving::cholesky ? 1 : 0,
                         [&](Index at, int worker) -> Index {
                           if constexpr (lanes<T> != 1) {
                             if (!goes_across) return BlockElimination<T>(kernel, room.data(worker)).run(at) ? -1 : at;
                           }
                           return eliminate_across(kernel, at * group, room.data(worker));
                         });
}

}}  // namespace weft::detail::kernels::WEFT_ISA
