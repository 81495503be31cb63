// Softmax and running sums. One task owns each line.
#pragma once

#include "weft/kernels/cpu/math/exponential.hpp"
#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/lines.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// A long line is summed in blocks of this many vectors, which keeps its error small.
inline constexpr Index vectors_in_block = 256;

// One contiguous line. A body is called with an offset and a count, for `load` and `store`.
template <class T>
struct OneLine {
  Index start;
  Index size;

  template <class Body>
  WEFT_INLINE void each(Body body) const {
    for_each_vector<T>(size, [&](Index at, auto count) { body(start + at, count); });
  }

  // Every lane of the result holds the line's joined terms.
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
};

// `count` strided lines side by side, one in each lane.
template <class T, class Count>
struct LinesAbreast {
  Index start;
  Index size;
  Index stride;
  Count count;

  template <class Body>
  WEFT_INLINE void each(Body body) const {
    for (Index at = 0; at < size; ++at) body(start + at * stride, count);
  }

  template <class Join, class Term>
  WEFT_INLINE Pack<T> fold(T identity, Join join, Term term) const {
    Pack<T> total = identity;
    for (Index first = 0; first < size; first += vectors_in_block) {
      Pack<T> block = identity;
      const Index end = smaller(size, first + vectors_in_block);
      for (Index at = first; at < end; ++at) block = join(block, term(start + at * stride, count));
      total = join(total, block);
    }
    return total;
  }
};

// Calls `body(start, count)` for groups of up to `width` lines whose starts are neighbors.
template <class Body>
void for_each_group_of_lines(Context& context, Gate gate, Cap cap, Lines lines, Index width, const Body& body) {
  if (lines.size == 0) return;
  const Team team = team_for(context, gate, lines.outer * lines.size * lines.inner);
  const Index unit = lines.inner == 1 ? 1 : 2 * width;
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
  static constexpr Index longest = lanes<T> > 1 ? 15 : 0;
  Index start;
  Index size;
  Index count;

  LinesAbreast<T, Whole<T>> abreast() const { return {0, size, lanes<T>, {}}; }

  const T* read(const T* from, T* to) const {
    for (Index lane = 0; lane < lanes<T>; ++lane) {
      const T* line = from + start + smaller(lane, count - 1) * size;
      for (Index at = 0; at < size; ++at) to[at * lanes<T> + lane] = line[at];
    }
    return to;
  }

  void write(const T* from, T* to) const {
    for (Index lane = 0; lane < count; ++lane) {
      for (Index at = 0; at < size; ++at) to[start + lane * size + at] = from[at * lanes<T> + lane];
    }
  }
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
  for_each_group_of_lines(context, Gate::softmax, Cap::softmax_rows, lines, lanes<T>, [&](Index start, Index count) {
    if (lines.inner == 1) return softmax_line(kernel, OneLine<T>{start, lines.size});
    if (count == lanes<T>) return softmax_line(kernel, LinesAbreast<T, Whole<T>>{start, lines.size, lines.inner, {}});
    softmax_line(kernel, LinesAbreast<T, Index>{start, lines.size, lines.inner, count});
  });
}

template <class T, class Line>
void softmax_line(const Softmax<T>& kernel, Line line) {
  const T* x = kernel.x;
  T* out = kernel.out;
  const bool logarithm = kernel.logarithm;
  // The maximum may miss a NaN, since the sum does not.
  const Pack<T> peak = line.fold(
      -infinity<T>, [](auto a, auto b) { return at_least(a, b); },
      [&](Index at, auto count) { return load(x + at, count); });
  const Pack<T> total = line.fold(
      0, [](auto a, auto b) { return a + b; },
      [&](Index at, auto count) {
        const Pack<T> weights = exp_flushed(load(x + at, count) - peak);
        if (!logarithm) store(out + at, weights, count);
        return weights;
      });
  if (logarithm) {
    const Pack<T> shift = log(total);
    line.each([&](Index at, auto count) { store(out + at, load(x + at, count) - peak - shift, count); });
  } else {
    const Pack<T> scale = 1 / total;
    line.each([&](Index at, auto count) { store(out + at, load(out + at, count) * scale, count); });
  }
}

template <class T, class Line>
void softmax_line(const SoftmaxBackward<T>& kernel, Line line) {
  const T* g = kernel.gradient;
  const T* y = kernel.result;
  T* out = kernel.out;
  const bool logarithm = kernel.logarithm;
  const Pack<T> total = line.fold(
      0, [](auto a, auto b) { return a + b; },
      [&](Index at, auto count) {
        return logarithm ? load(g + at, count) : load(g + at, count) * load(y + at, count);
      });
  line.each([&](Index at, auto count) {
    const Pack<T> gradient = load(g + at, count);
    const Pack<T> result = load(y + at, count);
    store(out + at, logarithm ? gradient - exp_flushed(result) * total : result * (gradient - total), count);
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
  for_each_group_of_lines(context, Gate::scan, Cap::scan_rows, lines, width, [&](Index start, Index count) {
    const auto offset = [&](Index at) { return start + (kernel.reversed ? lines.size - 1 - at : at) * lines.inner; };
    const auto add = [&](Pack<Total, 1>& total, Index at) {
      total += static_cast<Total>(kernel.x[at]);
      kernel.out[at] = static_cast<Summed<T>>(total.raw);
    };
    if (count == 1) {
      Pack<Total, 1> total = 0;
      for (Index at = 0; at < lines.size; ++at) add(total, offset(at));
      return;
    }
    Pack<Total, 1> totals[width]{};
    for (Index at = 0; at < lines.size; ++at) {
      for (Index line = 0; line < count; ++line) add(totals[line], offset(at) + line);
    }
  });
}

}}  // namespace weft::detail::kernels::WEFT_ISA
