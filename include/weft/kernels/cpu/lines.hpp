// Softmax and running sums. One task owns each line.
#pragma once

#include "weft/kernels/cpu/math/exponential.hpp"
#include "weft/kernels/cpu/matrix.hpp"
#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/lines.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// A long line is summed in blocks of this many vectors, which keeps its error small.
inline constexpr Index vectors_in_block = 256;

// One contiguous line. A body is called with an offset and a count, for `load` and `store`, and with the number of the
// vector that has its lines' totals.
template <class T>
struct OneLine {
  static constexpr int vectors = 1;
  Index start;
  Index size;

  WEFT_INLINE static int used() { return 1; }

  template <class Body>
  WEFT_INLINE void each(Body body) const {
    for_each_vector<T>(size, [&](Index at, auto count) { body(start + at, count, 0); });
  }

  // Every lane of the total holds the line's joined terms.
  template <class Join, class Term>
  WEFT_INLINE Pack<T> fold(T identity, Join join, Term term) const {
    Pack<T> total = identity;
    for (Index first = 0; first < size; first += vectors_in_block * lanes<T>) {
      Pack<T> block = identity;
      for_each_vector<T>(smaller(size - first, vectors_in_block * lanes<T>), [&](Index at, auto count) {
        Pack<T> terms = term(start + first + at, count);
        if constexpr (std::is_integral_v<decltype(count)>) {
          terms = where(Pack<T>::iota() < static_cast<T>(count), terms, identity);
        }
        block = join(block, terms);
      });
      total = join(total, block);
    }
    return fold_lanes(total, join);
  }

  template <class Join, class Term>
  WEFT_INLINE void fold(Pack<T>* totals, T identity, Join join, Term term) const {
    *totals = fold(identity, join, [&](Index at, auto count) WEFT_INLINE_LAMBDA { return term(at, count, 0); });
  }
};

// `count` strided lines side by side, one in each lane. Several vectors of them make a row long enough to stream.
template <class T, int Vectors, class Count = Index>
struct LinesAbreast {
  static constexpr int vectors = Vectors;
  Index start;
  Index size;
  Index stride;
  Count count;

  WEFT_INLINE int used() const { return static_cast<int>(divide_up(count, lanes<T>)); }

  template <class Body>
  WEFT_INLINE void each(Body body, Index begin = 0, Index end = highest<Index>) const {
    for (Index row = begin; row < smaller(end, size); ++row) {
      for_each_vector<T>(
          count, [&](Index at, auto own) WEFT_INLINE_LAMBDA { body(start + row * stride + at, own, at / lanes<T>); });
    }
  }

  template <class Join, class Term>
  WEFT_INLINE void fold(Pack<T>* totals, T identity, Join join, Term term) const {
    for (int i = 0; i < used(); ++i) totals[i] = identity;
    for (Index first = 0; first < size; first += vectors_in_block) {
      Pack<T> block[as_size(Vectors)];
      for (Pack<T>& each_one : block) each_one = identity;
      each([&](Index at, auto own, Index i) WEFT_INLINE_LAMBDA { block[i] = join(block[i], term(at, own, i)); }, first,
           first + vectors_in_block);
      for (int i = 0; i < used(); ++i) totals[i] = join(totals[i], block[i]);
    }
  }
};

// Calls `body(start, count)` for groups of up to `width` lines whose starts are neighbors.
template <class Body>
void for_each_group_of_lines(Context& context, Gate gate, Cap cap, Lines lines, Index width, const Body& body) {
  if (lines.size == 0) return;
  const Team team = team_for(context, gate, lines.outer * lines.size * lines.inner);
  const Index share = divide_up(lines.outer * lines.inner, team.workers);
  const Index unit = lines.inner == 1 ? 1 : smaller(2 * width, round_up(share, 32));
  for_each_range(context, team, cap, lines.outer * lines.inner, unit, [&](Index begin, Index end, int) {
    Index outer = begin / lines.inner;
    Index inner = begin % lines.inner;
    while (begin < end) {
      const Index count = smaller(width, smaller(end - begin, lines.inner - inner));
      body(outer * lines.size * lines.inner + inner, count);
      begin += count;
      inner += count;
      if (inner < lines.inner) continue;
      inner = 0;
      ++outer;
    }
  });
}

// Up to one vector's worth of short contiguous lines, turned so that each lies in a lane. That fills the vectors,
// and leaves no lanes to fold.
template <class T>
struct TurnedLines {
  static constexpr Index longest = lanes<T> > 1 ? larger(15, 2 * lanes<T> - 1) : 0;
  Index start;
  Index size;
  Index count;

  LinesAbreast<T, 1, Whole<T>> abreast() const { return {0, size, lanes<T>, {}}; }

  const T* read(const T* from, T* to) const {
    copy_matrix<T>({from + start, 1, size}, size, count, to, lanes<T>, true);
    return to;
  }

  void write(const T* from, T* to) const { copy_matrix<T>({from, 1, lanes<T>}, count, size, to + start, size); }
};

template <class T, class Kernel>
void run_softmax(const Kernel& kernel, Context& context) {
  const Lines lines = kernel.lines;
  if constexpr (TurnedLines<T>::longest > 0) {
    if (lines.inner == 1 && lines.size <= TurnedLines<T>::longest) {
      const Team team = team_for(context, Gate::softmax, lines.outer * lines.size);
      return for_each_range(context, team, Cap::softmax_rows, lines.outer, lanes<T>, [&](Index begin, Index end, int) {
        for (; begin < end; begin += lanes<T>) {
          softmax_turned(kernel, TurnedLines<T>{begin * lines.size, lines.size, smaller<Index>(lanes<T>, end - begin)});
        }
      });
    }
  }
  constexpr int vectors = freestanding ? 1 : 16;
  for_each_group_of_lines(context, Gate::softmax, Cap::softmax_rows, lines, vectors * lanes<T>,
                          [&](Index start, Index count) {
                            if (lines.inner == 1) return softmax_line(kernel, OneLine<T>{start, lines.size});
                            softmax_line(kernel, LinesAbreast<T, vectors>{start, lines.size, lines.inner, count});
                          });
}

template <class T, class Line>
void softmax_line(const Softmax<T>& kernel, Line line) {
  const T* x = kernel.x;
  T* out = kernel.out;
  const bool logarithm = kernel.logarithm;
  Pack<T> peaks[Line::vectors]{}, totals[Line::vectors]{};
  // The maximum may miss a NaN, since the sum does not.
  line.fold(
      peaks, -infinity<T>, [](auto a, auto b) { return at_least(a, b); },
      [&](Index at, auto count, Index /*i*/) { return load(x + at, count); });
  line.fold(
      totals, 0, [](auto a, auto b) { return a + b; },
      [&](Index at, auto count, Index i) WEFT_INLINE_LAMBDA {
        const Pack<T> weights = exp_flushed(load(x + at, count) - peaks[i]);
        if (!logarithm) store(out + at, weights, count);
        return weights;
      });
  for (int i = 0; i < line.used(); ++i) totals[i] = logarithm ? log(totals[i]) : 1 / totals[i];
  if (logarithm) {
    line.each(
        [&](Index at, auto count, Index i) { store(out + at, load(x + at, count) - peaks[i] - totals[i], count); });
  } else {
    line.each([&](Index at, auto count, Index i) { store(out + at, load(out + at, count) * totals[i], count); });
  }
}

template <class T, class Line>
void softmax_line(const SoftmaxBackward<T>& kernel, Line line) {
  const T* g = kernel.gradient;
  const T* y = kernel.result;
  T* out = kernel.out;
  const bool logarithm = kernel.logarithm;
  Pack<T> totals[Line::vectors]{};
  line.fold(
      totals, 0, [](auto a, auto b) { return a + b; },
      [&](Index at, auto count, Index /*i*/) {
        return logarithm ? load(g + at, count) : load(g + at, count) * load(y + at, count);
      });
  line.each([&](Index at, auto count, Index i) WEFT_INLINE_LAMBDA {
    const Pack<T> gradient = load(g + at, count);
    const Pack<T> result = load(y + at, count);
    store(out + at, logarithm ? gradient - exp_flushed(result) * totals[i] : result * (gradient - totals[i]), count);
  });
}

template <class T>
void softmax_turned(const Softmax<T>& kernel, TurnedLines<T> lines) {
  T x[TurnedLines<T>::longest * lanes<T>];
  softmax_line(Softmax<T>{lines.read(kernel.x, x), x, {}, kernel.logarithm}, lines.abreast());
  lines.write(x, kernel.out);
}

template <class T>
void softmax_turned(const SoftmaxBackward<T>& kernel, TurnedLines<T> lines) {
  T g[TurnedLines<T>::longest * lanes<T>];
  T y[TurnedLines<T>::longest * lanes<T>];
  softmax_line(
      SoftmaxBackward<T>{lines.read(kernel.gradient, g), lines.read(kernel.result, y), g, {}, kernel.logarithm},
      lines.abreast());
  lines.write(g, kernel.out);
}

template <class T>
void run(const Softmax<T>& kernel, Context& context) {
  run_softmax<T>(kernel, context);
}

template <class T>
void run(const SoftmaxBackward<T>& kernel, Context& context) {
  run_softmax<T>(kernel, context);
}

template <class T>
void run(const CumulativeSum<T>& kernel, Context& context) {
  // As in PyTorch, floats are summed in double, except on processors that may have to emulate it.
  using Total = std::conditional_t<is_real<T> && !freestanding, double, Summed<T>>;
  constexpr Index width = 16;
  const Lines lines = kernel.lines;
  const auto add = [x = kernel.x, out = kernel.out](Pack<Total, 1>& total, Index at) WEFT_INLINE_LAMBDA {
    total += static_cast<Total>(x[at]);
    out[at] = static_cast<Summed<T>>(total.raw);
  };
  const Index first = kernel.reversed ? (lines.size - 1) * lines.inner : 0,
              step = kernel.reversed ? -lines.inner : lines.inner;
  if (lines.inner == 1) {
    const Team team = team_for(context, Gate::scan, lines.outer * lines.size);
    return for_each_range(context, team, Cap::scan_rows, lines.outer, 1, [&](Index begin, Index end, int) {
      for (Index line = begin; line < end; ++line) {
        Pack<Total, 1> total = 0;
        for (Index i = 0, at = line * lines.size + first; i < lines.size; ++i, at += step) add(total, at);
      }
    });
  }
  for_each_group_of_lines(context, Gate::scan, Cap::scan_rows, lines, width, [&](Index start, Index count) {
    Pack<Total, 1> totals[width]{};
    for (Index i = 0, at = start + first; i < lines.size; ++i, at += step) {
      for (Index line = 0; line < count; ++line) add(totals[line], at + line);
    }
  });
}

}}  // namespace weft::detail::kernels::WEFT_ISA
