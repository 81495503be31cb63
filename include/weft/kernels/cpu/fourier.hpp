// Stockham's transform, which needs no reordering. Many rows go a vector at a time, with a row in each lane. A real
// signal of even length is taken as a complex one of half the length.
#pragma once

#include "weft/kernels/cpu/math.hpp"
#include "weft/kernels/cpu/matrix.hpp"
#include "weft/kernels/cpu/scratch.hpp"
#include "weft/kernels/fourier.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

inline constexpr Index largest_radix = 61;

template <class V>
struct Phasor {
  V re, im;

  WEFT_INLINE friend Phasor operator+(Phasor a, Phasor b) { return {a.re + b.re, a.im + b.im}; }
  WEFT_INLINE friend Phasor operator-(Phasor a, Phasor b) { return {a.re - b.re, a.im - b.im}; }
  WEFT_INLINE friend Phasor operator*(Phasor a, Phasor b) {
    return {fma(a.re, b.re, -(a.im * b.im)), fma(a.re, b.im, a.im * b.re)};
  }
  WEFT_INLINE Phasor times_i() const { return {-im, re}; }
  WEFT_INLINE Phasor mirrored() const { return {re, -im}; }
  WEFT_INLINE Phasor scaled(V by) const { return {re * by, im * by}; }
};

template <class T>
struct SplitNumbers {
  T *re, *im;

  WEFT_INLINE SplitNumbers swapped() const { return {im, re}; }
  WEFT_INLINE Phasor<Pack<T>> get(Index at, auto count) const { return {load(re + at, count), load(im + at, count)}; }
  WEFT_INLINE void put(Index at, Phasor<Pack<T>> z, auto count) const {
    store(re + at, z.re, count), store(im + at, z.im, count);
  }
};

// exp(-2 pi i k / n) for each k. An angle is first reduced exactly, to within an eighth of a turn.
template <class T>
WEFT_NOINLINE void write_roots(SplitNumbers<T> roots, Index n) {
  using V = Pack<T>;
  const auto whole = static_cast<T>(n);
  for_each_vector<T>(n, [&](Index at, auto count) WEFT_INLINE_LAMBDA {
    const V k = V::iota() + static_cast<T>(at), quarters = round(k * 4 / whole);
    const V rest = where(quarters == 3, (k - whole) * 4 + whole, k * 4 - quarters * whole);
    const V angle = rest / whole * static_cast<T>(1.5707963267948966), c = cos(angle), s = sin(angle);
    roots.put(at,
              {where(quarters == 1, -s, where(quarters == 2, -c, where(quarters == 3, s, c))),
               where(quarters == 1, -c, where(quarters == 2, s, where(quarters == 3, c, -s)))},
              count);
  });
}

// One pass, which leaves `radix` transforms of `part` points for each one that there was. `run` numbers in a row share
// a point.
template <class T>
struct FourierPass {
  using Z = Phasor<Pack<T>>;
  SplitNumbers<T> from, to, roots;
  Index n, part, run;

  WEFT_INLINE Z root(Index k) const { return {roots.re[k], roots.im[k]}; }

  // With a `Radix` of 0, it is `radix`, which is odd.
  template <int Radix>
  WEFT_NOINLINE void go(Index radix) const {
    const FourierPass own = *this;
    const Index size = Radix != 0 ? Radix : radix, turn = n / (size * part);
    for (Index p = 0; p < own.part; ++p) {
      for_each_vector<T>(own.run, [&](Index q, auto count) WEFT_INLINE_LAMBDA {
        const auto in = [&](Index j)
                            WEFT_INLINE_LAMBDA { return own.from.get(q + own.run * (p + j * own.part), count); };
        const auto out = [&](Index i, Z z) WEFT_INLINE_LAMBDA {
          own.to.put(q + own.run * (size * p + i), i > 0 ? z * own.root(p * i * turn) : z, count);
        };
        if constexpr (Radix == 2) {
          const Z a = in(0), b = in(1);
          out(0, a + b), out(1, a - b);
        } else if constexpr (Radix == 4) {
          const Z sum = in(0) + in(2), gap = in(0) - in(2), odd_sum = in(1) + in(3),
                  odd_gap = (in(1) - in(3)).times_i();
          out(0, sum + odd_sum), out(1, gap - odd_gap), out(2, sum - odd_sum), out(3, gap + odd_gap);
        } else {
          own.template odd_butterfly<Radix != 0 ? Radix : largest_radix>(size, turn * own.part, in, out);
        }
      });
    }
  }

  template <Index Most>
  WEFT_INLINE void odd_butterfly(Index size, Index turn, const auto& in, const auto& out) const {
    Z sums[as_size(Most / 2)], gaps[as_size(Most / 2)];
    const Z first = in(0);
    Z total = first;
    for (Index j = 0; j < size / 2; ++j) {
      const Z a = in(j + 1), b = in(size - 1 - j);
      sums[j] = a + b, gaps[j] = a - b, total = total + sums[j];
    }
    out(0, total);
    for (Index i = 1; i <= size / 2; ++i) {
      Z even = first, odd{0, 0};
      for (Index j = 0, k = i; j < size / 2; ++j, k += k + i < size ? i : i - size) {
        const Z w = root(k * turn);
        even = {fma(sums[j].re, w.re, even.re), fma(sums[j].im, w.re, even.im)};
        odd = {fma(gaps[j].re, w.im, odd.re), fma(gaps[j].im, w.im, odd.im)};
      }
      out(i, even + odd.times_i()), out(size - i, even - odd.times_i());
    }
  }
};

// Two buffers that take turns. In each, `im` follows `re`.
template <class T>
struct FourierBuffers {
  SplitNumbers<T> data, spare;

  FourierBuffers(T* room, Index part) : data{room, room + part}, spare{room + 2 * part, room + 3 * part} {}

  // Of [points, run], with the roots of a multiple `n` of the points. Swapping the two parts before and after inverts
  // it.
  WEFT_NOINLINE void transform(SplitNumbers<T> roots, Index n, Index points, Index run, bool inverts) {
    while (points > 1) {
      Index radix = points % 4 == 0 ? 4 : 2;
      while (points % radix != 0) ++radix;
      const FourierPass<T> pass{
          inverts ? data.swapped() : data, inverts ? spare.swapped() : spare, roots, n, points /= radix, run};
      if (radix == 4) {
        pass.template go<4>(radix);
      } else if (radix == 2) {
        pass.template go<2>(radix);
      } else if (radix == 3 || radix == 5) {
        radix == 3 ? pass.template go<freestanding ? 0 : 3>(radix) : pass.template go<freestanding ? 0 : 5>(radix);
      } else {
        pass.template go<0>(radix);
      }
      const SplitNumbers<T> written = spare;
      run *= radix, spare = data, data = written;
    }
  }
};

// What all rows share. A length with a large prime factor takes Bluestein's method: between two chirps, the transform
// is a convolution, which a `longer` transform computes.
template <class T>
struct FourierTables {
  bool halves;
  Index points, longer = 0;
  SplitNumbers<T> roots{}, longer_roots{}, chirp{}, filter{};

  explicit FourierTables(const Fourier<T>& kernel)
      : halves(kernel.kind != Transform::complex && kernel.n % 2 == 0), points(halves ? kernel.n / 2 : kernel.n) {
    Index rest = points;
    for (Index factor = 2; factor <= largest_radix && rest > 1; ++factor) {
      while (rest % factor == 0) rest /= factor;
    }
    for (longer = rest > 1 ? 1 : 0; longer > 0 && longer < 2 * points;) longer *= 2;
  }

  Index size(Index n) const { return 2 * n + 7 * longer; }

  void fill(Index n, T* room) {
    write_roots(roots = {room, room + n}, n);
    if (longer == 0) return;
    room += 2 * n;
    write_roots(longer_roots = {room, room + longer}, longer);
    chirp = {room + 2 * longer, room + 2 * longer + points};
    FourierBuffers<T> buffers(room + 3 * longer, longer);
    const auto [data, spare] = buffers;
    write_roots(spare, 2 * points);
    for (Index k = 0; k < longer; ++k) data.re[k] = data.im[k] = 0;
    for (Index k = 0, square = 0; k < points; square = (square + 2 * k + 1) % (2 * points), ++k) {
      chirp.re[k] = spare.re[square], chirp.im[k] = spare.im[square];
      for (const Index at : {k, (longer - k) & (longer - 1)})
        data.re[at] = chirp.re[k] / static_cast<T>(longer), data.im[at] = -chirp.im[k] / static_cast<T>(longer);
    }
    buffers.transform(longer_roots, longer, longer, 1, false);
    filter = buffers.data;
  }
};

// `Width` rows at a time, as [points, Width].
template <class T, int Width>
class RowTransform : FourierBuffers<T> {
  using FourierBuffers<T>::data, FourierBuffers<T>::spare;

 public:
  using V = Pack<T, Width>;
  using Z = Phasor<V>;

  WEFT_INLINE static Index part_size(const FourierTables<T>& tables) {
    return (larger(tables.points, tables.longer) + 1) * Width;
  }

  RowTransform(const Fourier<T>& kernel, const FourierTables<T>& tables, T* room)
      : FourierBuffers<T>(room, part_size(tables)), kernel_(kernel), tables_(tables), points_(tables.points) {}

  void run(Index first) {
    first_ = first, rows_ = smaller<Index>(Width, kernel_.rows - first);
    if (kernel_.kind == Transform::from_real) return from_real();
    if (kernel_.kind == Transform::to_real) return to_real();
    read(kernel_.real, data.re), read(kernel_.imaginary, data.im);
    transform();
    for (Index k = 0; k < points_; ++k) put(data, k, get(data, k).scaled(kernel_.scale));
    write(data.re, kernel_.out_real), write(data.im, kernel_.out_imaginary);
  }

 private:
  WEFT_INLINE static Z get(SplitNumbers<T> z, Index k) {
    return {V::load(z.re + k * Width), V::load(z.im + k * Width)};
  }
  WEFT_INLINE static void put(SplitNumbers<T> to, Index k, Z z) {
    z.re.store(to.re + k * Width), z.im.store(to.im + k * Width);
  }
  WEFT_INLINE Z root(Index k) const { return {tables_.roots.re[k], tables_.roots.im[k]}; }
  WEFT_INLINE bool has_mirror(Index k) const { return k != 0 && 2 * k != kernel_.n; }

  void read(const T* from, T* to) const {
    const Index count = kernel_.inputs();
    if constexpr (Width == 1)
      return static_cast<void>(
          WEFT_LIBC(memcpy)(to, from + first_ * count, static_cast<std::size_t>(count) * sizeof(T)));
    for (Index k = 0; rows_ < Width && k < count; ++k) V(0).store(to + k * Width);
    if constexpr (Width != 1) copy_matrix<T>({from + first_ * count, 1, count}, count, rows_, to, Width);
  }

  void write(const T* from, T* to) const {
    const Index count = kernel_.outputs();
    if constexpr (Width == 1) WEFT_LIBC(memcpy)(to + first_ * count, from, static_cast<std::size_t>(count) * sizeof(T));
    if constexpr (Width != 1) copy_matrix<T>({from, 1, Width}, rows_, count, to + first_ * count, count);
  }

  void transform(bool inverts = false) {
    const Index longer = tables_.longer;
    if (longer == 0) return FourierBuffers<T>::transform(tables_.roots, kernel_.n, points_, Width, inverts);
    const auto multiply = [&](SplitNumbers<T> by, Index count) {
      for (Index k = 0; k < count; ++k) put(data, k, get(data, k) * Z{by.re[k], inverts ? -by.im[k] : by.im[k]});
    };
    multiply(tables_.chirp, points_);
    for (Index k = points_; k < longer; ++k) put(data, k, {0, 0});
    FourierBuffers<T>::transform(tables_.longer_roots, longer, longer, Width, false);
    multiply(tables_.filter, longer);
    FourierBuffers<T>::transform(tables_.longer_roots, longer, longer, Width, true);
    multiply(tables_.chirp, points_);
  }

  void from_real() {
    const bool is_halved = tables_.halves;
    read(kernel_.real, spare.re);
    const T* const x = spare.re;
    for (Index k = 0; k < points_; ++k)
      put(data, k,
          is_halved ? Z{V::load(x + 2 * k * Width), V::load(x + (2 * k + 1) * Width)} : Z{V::load(x + k * Width), 0});
    transform();
    for (Index k = 0; 2 * k <= kernel_.n; ++k) {
      Z z = get(data, k < points_ ? k : 0);
      if (is_halved) {
        const Z other = get(data, k > 0 ? points_ - k : 0).mirrored();
        z = (z + other - (root(k) * (z - other)).times_i()).scaled(static_cast<T>(0.5));
      }
      z = z.scaled(kernel_.doubles && has_mirror(k) ? 2 * kernel_.scale : kernel_.scale);
      put(spare, k, has_mirror(k) ? z : Z{z.re, 0});
    }
    write(spare.re, kernel_.out_real), write(spare.im, kernel_.out_imaginary);
  }

  void to_real() {
    const bool is_halved = tables_.halves;
    read(kernel_.real, spare.re), read(kernel_.imaginary, spare.im);
    const T inner = kernel_.doubles ? kernel_.scale : kernel_.scale / 2;
    const auto bin = [&](Index k) WEFT_INLINE_LAMBDA {
      return has_mirror(k) ? get(spare, k).scaled(inner) : Z{get(spare, k).re * kernel_.scale, 0};
    };
    for (Index k = 0; k < points_; ++k) {
      if (is_halved) {
        const Z z = bin(k), other = bin(points_ - k).mirrored();
        put(data, k, z + other + (root(k).mirrored() * (z - other)).times_i());
      } else {
        put(data, k, 2 * k < points_ ? bin(k) : bin(points_ - k).mirrored());
      }
    }
    transform(true);
    for (Index k = 0; is_halved && k < points_; ++k) put({spare.re, spare.re + Width}, 2 * k, get(data, k));
    write(is_halved ? spare.re : data.re, kernel_.out_real);
  }

  const Fourier<T>& kernel_;
  FourierTables<T> tables_;
  Index points_;
  Index first_ = 0, rows_ = 0;
};

template <class T, int Width>
void transform_rows(const Fourier<T>& kernel, FourierTables<T> tables, Context& context) {
  const Index groups = divide_up(kernel.rows, Width);
  Team team = team_for(context, Gate::softmax, kernel.rows * kernel.n);
  team.workers = static_cast<int>(smaller<Index>(team.workers, groups));
  const Scratch<T> table(context, tables.size(kernel.n)),
      room(context, 4 * RowTransform<T, Width>::part_size(tables), team.workers);
  if (!table || !room) return;
  tables.fill(kernel.n, table.data());
  for_each_range(context, team, Cap::softmax_rows, groups, 1, [&](Index begin, Index end, int worker) {
    RowTransform<T, Width> transform(kernel, tables, room.data(worker));
    for (Index group = begin; group < end; ++group) transform.run(group * Width);
  });
}

template <class T>
void run(const Fourier<T>& kernel, Context& context) {
  const FourierTables<T> tables(kernel);
  const bool goes_across = 2 * kernel.rows >= lanes<T> && kernel.n <= 16384;
  goes_across ? transform_rows<T, lanes<T>>(kernel, tables, context) : transform_rows<T, 1>(kernel, tables, context);
}

template <class T>
void run(const AddWindows<T>& kernel, Context& context) {
  const Extents &extents = kernel.extents, &strides = kernel.strides;
  const Index length = extents[3], step = strides[3], each = extents[0] * extents[1] * extents[2] * length;
  const Team team = team_for(context, Gate::elementwise, kernel.planes * each);
  for_each_range(context, team, Cap::scan_rows, kernel.planes, 1, [&](Index begin, Index end, int) {
    WEFT_LIBC(memset)(kernel.sums + begin * kernel.size, 0,
                      static_cast<std::size_t>((end - begin) * kernel.size) * sizeof(T));
    const T* from = kernel.windows + begin * each;
    for (Index outer = begin * extents[0]; outer < end * extents[0]; ++outer) {
      for (Index b = 0; b < extents[1]; ++b) {
        T* to = kernel.sums + outer / extents[0] * kernel.size + outer % extents[0] * strides[0] + b * strides[1];
        for (Index c = 0; c < extents[2]; ++c, from += length, to += strides[2]) {
          for (Index at = 0; step != 1 && at < length; ++at) to[at * step] += from[at];
          for_each_vector<T>(step == 1 ? length : 0, [&](Index at, auto count) WEFT_INLINE_LAMBDA {
            store(to + at, load(to + at, count) + load(from + at, count), count);
          });
        }
      }
    }
  });
}

}}  // namespace weft::detail::kernels::WEFT_ISA
