// The forward pass of a small recurrent layer on few rows, as in audio and control. Each step waits for the last, so
// what counts is the length of the chain of operations through a step, and not their number.
#pragma once

#include "weft/kernels/cpu/fusion.hpp"
#include "weft/kernels/cpu/math/exponential.hpp"
#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/cpu/product.hpp"
#include "weft/kernels/recurrent.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA { namespace stream {

template <class T>
inline constexpr bool is_built = lanes<T> != 1 && !freestanding;

// Past this, the weights outgrow the first cache, and reading them is all that takes time.
inline constexpr Index most_hidden = 64;

// The number of steps has no say, so a sequence keeps its bits when it comes in pieces.
WEFT_INLINE constexpr bool serves(const Sequence& sequence) {
  return sequence.batch <= 3 && sequence.hidden <= most_hidden;
}

// While it lives, subnormal numbers count as 0. A state that fades would end among them, where some processors are
// many times slower.
class SubnormalsOff {
 public:
  SubnormalsOff() {
    if ((before_ & flags) != flags) set(before_ | flags);
  }

  SubnormalsOff(const SubnormalsOff&) = delete;
  SubnormalsOff& operator=(const SubnormalsOff&) = delete;

  ~SubnormalsOff() {
    if ((before_ & flags) != flags) set(before_);
  }

 private:
#if WEFT_HAS_SSE2
  static constexpr unsigned flags = 0x8040;
  static unsigned get() { return _mm_getcsr(); }  // FloatMode would drop the caller's exception flags
  static void set(unsigned mode) { _mm_setcsr(mode); }
#elif WEFT_EXTENSIONS && defined(__aarch64__) && !defined(WEFT_FREESTANDING)
  static constexpr unsigned flags = 1U << 24;
  static unsigned get() { return static_cast<unsigned>(FloatMode::get()); }
  static void set(unsigned mode) { FloatMode::set(mode); }
#else
  static constexpr unsigned flags = 0;
  static unsigned get() { return 0; }
  static void set(unsigned /*mode*/) {}
#endif

  unsigned before_ = get();
};

// e^(K x) = scale (even + r slope) / (even - r slope) to a float's precision, by Pade's approximant of order 3. Its
// division merges with that of a sigmoid or tanh, which leaves a chain two thirds as long as a polynomial's.
template <int K, int N>
struct ExpRatio {
  using V = Pack<float, N>;
  V scale, r, even, slope;

  WEFT_INLINE explicit ExpRatio(V x) {
    constexpr float shift = ExpParts<float, N>::shift;
    const V shifted = fma(x, K * Logarithms<float>::log2e, shift);
    scale = from_bits<float, N>(bits_of(shifted) << fraction_bits<float>);
    r = fma(shifted - shift, -Logarithms<float>::ln2 / K, x);
    const V square = r * r;
    even = fma(square, K * K / 10.F, 1);
    slope = fma(square, K * K * K / 120.F, K / 2.F);
  }
};

template <class T, int N>
WEFT_INLINE Pack<T, N> prompt_sigmoid(Pack<T, N> x) {
  if constexpr (sizeof(T) == 4) {
    const ExpRatio<-1, N> e(at_most(at_least(x, -Logarithms<T>::most), -Logarithms<T>::least));
    const Pack<T, N> below = fma(-e.r, e.slope, e.even);
    return below / fma(e.scale, fma(e.r, e.slope, e.even), below);
  } else {
    return sigmoid(x);
  }
}

template <class T, int N>
WEFT_INLINE Pack<T, N> prompt_tanh(Pack<T, N> x) {
  if constexpr (sizeof(T) == 4) {
    const ExpRatio<2, N> e(at_most(abs(x), 20));
    const Pack<T, N> grown = fma(e.scale, 0.5F, -0.5F);
    const Pack<T, N> above = fma(e.r, e.slope, e.even);
    return times_sign(fma(grown, above, e.r * e.slope) / fma(grown, above, e.even), x);
  } else {
    return tanh(x);
  }
}

// Adds state x weights to `sums`. The weights are [depth, Columns] vectors, in rows of `Pitch`. Few columns are summed
// in several parts, so that enough multiply-adds are in flight.
template <class T, int Columns, int Pitch = Columns>
WEFT_INLINE void add_product(const T* state, const T* weights, Index depth, Pack<T>* sums) {
  constexpr int parts = Columns > 7 ? 1 : Columns > 3 ? 2 : 4;
  Pack<T> own[as_size(parts)][as_size(Columns)];
  WEFT_UNROLL
  for (int i = 0; i < parts * Columns; ++i) own[i / Columns][i % Columns] = i < Columns ? sums[i] : T{0};
  const auto step = [&](int part) WEFT_INLINE_LAMBDA {
    const Pack<T> value = state[part];
    WEFT_UNROLL
    for (int v = 0; v < Columns; ++v)
      own[part][v] = fma(value, Pack<T>::load(weights + (part * Pitch + v) * lanes<T>), own[part][v]);
  };
  for (; depth >= parts; depth -= parts, state += parts, weights += parts * Pitch * lanes<T>) {
    WEFT_UNROLL
    for (int part = 0; part < parts; ++part) step(part);
  }
  WEFT_UNROLL
  for (int part = 0; part < parts - 1; ++part) {
    if (part < depth) step(part);
  }
  WEFT_UNROLL
  for (int v = 0; v < Columns; ++v) {
    if constexpr (parts == 4) {
      sums[v] = (own[0][v] + own[1][v]) + (own[2][v] + own[3][v]);
    } else if constexpr (parts == 2) {
      sums[v] = own[0][v] + own[1][v];
    } else {
      sums[v] = own[0][v];
    }
  }
}

template <class T>
inline constexpr int most_columns = sizeof(T) == 4 ? 12 : 4;

template <class T, int Columns = most_columns<T>>
WEFT_INLINE auto product_of_width(Index columns) {
  if constexpr (Columns > 1) {
    if (columns < Columns) return product_of_width<T, Columns - 1>(columns);
  }
  return +[](const T* state, const T* weights, Index depth, Pack<T>* sums) {
    add_product<T, Columns>(state, weights, depth, sums);
  };
}

// The longest state whose gates stay in registers.
template <class T>
inline constexpr int most_held_vectors = sizeof(T) != 4           ? 0
                                         : vector_registers == 32 ? 3
                                                                  : 2;

// A half of `a`, and then the same half of `b`.
template <int Half, class T, int N, int... Lane>
WEFT_INLINE Pack<T, N> halves(Pack<T, N> a, Pack<T, N> b, std::integer_sequence<int, Lane...>) {
  return Pack<T, N>::from(WEFT_SHUFFLE(a.raw, b.raw, (Lane / (N / 2) * N + Half * N / 2 + Lane % (N / 2))...));
}

// The packed weight: each gate is padded to whole vectors, and those columns lie in tiles of [hidden, tile] vectors.
// Where a GRU's last vectors would be half empty, the update gate's `shares` the reset gate's, and its others come
// last.
template <class T>
struct Tiling {
  Index hidden, vectors;
  bool shares;
  Index columns, tile;

  WEFT_INLINE explicit Tiling(const Sequence& sequence)
      : hidden(sequence.hidden),
        vectors(divide_up(hidden, lanes<T>)),
        shares(sequence.kind == CellKind::gru && vectors <= most_held_vectors<T> &&
               (hidden - 1) % lanes<T> < lanes<T> / 2),
        columns(gate_count(sequence.kind) * vectors - (shares ? 1 : 0)),
        tile(columns <= most_columns<T> ? columns : even_block(columns, most_columns<T>)) {}

  WEFT_INLINE Index start_of(Index column) const { return column * hidden * lanes<T>; }

  WEFT_INLINE static constexpr Index place_of(Index gate, bool shared) { return shared && gate > 0 ? 3 - gate : gate; }

  void pack(const T* weight, T* to) const {
    const auto copy = [&](Index gate, Index vector, T* target, Index width, bool padded) {
      const Index unit = vector * lanes<T>;
      copy_matrix<T>({weight + (gate * hidden + unit) * hidden, 1, hidden}, hidden,
                     smaller<Index>(lanes<T>, hidden - unit), target, width * lanes<T>, padded);
    };
    for (Index first = 0; first < columns; first += tile) {
      const Index width = smaller(tile, columns - first);
      for (Index i = 0; i < width; ++i) {
        copy(place_of((first + i) / vectors, shares), (first + i) % vectors, to + start_of(first) + i * lanes<T>, width,
             true);
      }
    }
    if (shares) copy(1, vectors - 1, to + vectors * lanes<T> - lanes<T> / 2, columns, false);
  }
};

// Takes one row through all the steps. With a known number of `Vectors` in its state, the gates stay in registers.
// With 0, each function has a loop of its own, whose short turns the processor overlaps.
template <class T, int Gates, int Vectors, bool Shares = false>
WEFT_NOINLINE void run_row(const Recurrence<T>& kernel, const Tiling<T>& tiling, const T* weights, Index row) {
  using V = Pack<T>;
  constexpr Index room = Vectors > 0 ? Vectors : most_hidden / lanes<T>;
  [[maybe_unused]] constexpr std::make_integer_sequence<int, lanes<T>> all_lanes;
  const Sequence sequence = kernel.sequence;
  const bool keeps = kernel.keeps;
  const Index hidden = sequence.hidden;
  const Index vectors = Vectors > 0 ? Vectors : tiling.vectors;
  const Index rest = hidden - (vectors - 1) * lanes<T>;
  const auto each = [&](auto body) WEFT_INLINE_LAMBDA {
    if constexpr (Vectors > 0) {
      WEFT_UNROLL
      for (Index v = 0; v < Vectors; ++v) body(v);
    } else {
      for (Index v = 0; v < vectors; ++v) body(v);
    }
  };
  const auto read = [&](const T* from, Index v) WEFT_INLINE_LAMBDA {
    const bool is_whole = v + 1 < vectors || (vector_bytes != 64 && rest == lanes<T>);
    return is_whole ? V::load(from + v * lanes<T>) : V::load(from + v * lanes<T>, rest);
  };
  const auto write = [&](T* to, Index v, V value) WEFT_INLINE_LAMBDA {
    v + 1 < vectors ? value.store(to + v * lanes<T>) : value.store(to + v * lanes<T>, rest);
  };
  const auto slot = [&](Index number) { return (number * sequence.batch + row) * hidden; };

  alignas(V) T state[room * lanes<T>];
  [[maybe_unused]] V cell[as_size(room)], bias[3][as_size(room)];
  each([&](Index v) WEFT_INLINE_LAMBDA {
    read(kernel.states + slot(sequence.first_slot()), v).store(state + v * lanes<T>);
    if constexpr (Gates == 4) cell[v] = read(kernel.memory + slot(keeps ? sequence.first_slot() : 0), v);
    for (int g = 0; Gates == 3 && g < 3; ++g)
      bias[g][v] = kernel.bias != nullptr ? read(kernel.bias + g * hidden, v) : T{0};
  });

  const Index advance = (sequence.reverse ? -1 : 1) * sequence.batch * hidden;
  const Index lag = sequence.reverse ? 0 : advance;
  T* const projections = kernel.gates;
  T* const states = kernel.states;
  for (Index left = sequence.steps, at = slot(sequence.step_at(0)); left > 0; --left, at += advance) {
    const Index after = at + lag;
    T* const gates = projections + Gates * at;
    T* const output = states + after;
    V sums[as_size(Gates * room)];
    const auto gate = [&](int number, Index v)
                          WEFT_INLINE_LAMBDA -> V& { return sums[Tiling<T>::place_of(number, Shares) * vectors + v]; };
    const auto open = [&](int number) WEFT_INLINE_LAMBDA {
      each([&](Index v) WEFT_INLINE_LAMBDA { gate(number, v) = prompt_sigmoid(gate(number, v)); });
    };
    const auto finish = [&](Index v, V value) WEFT_INLINE_LAMBDA {
      value.store(state + v * lanes<T>);
      write(output, v, value);
    };

    // A GRU's reset gate scales the hidden share of the new gate alone, so that one starts without the projection.
    each([&](Index v) WEFT_INLINE_LAMBDA {
      WEFT_UNROLL
      for (int g = 0; g < Gates; ++g) {
        if constexpr (Gates == 3) {
          gate(g, v) = g == 2 ? bias[g][v] : bias[g][v] + read(gates + g * hidden, v);
        } else {
          gate(g, v) = read(gates + g * hidden, v);
        }
      }
    });
    if constexpr (Shares) gate(0, Vectors - 1) = halves<0>(gate(0, Vectors - 1), gate(1, Vectors - 1), all_lanes);
    if constexpr (Vectors > 0 && Gates == 3) {
      // The longest chain runs through the reset gate, so the other products wait until its sigmoid has begun.
      constexpr int columns = 3 * Vectors - (Shares ? 1 : 0);
      add_product<T, Vectors, columns>(state, weights, hidden, sums);
      open(0);
      add_product<T, columns - Vectors, columns>(state, weights + Vectors * lanes<T>, hidden, sums + Vectors);
    } else if constexpr (Vectors > 0) {
      add_product<T, Gates * Vectors>(state, weights, hidden, sums);
    } else {
      for (Index first = 0; first < tiling.columns; first += tiling.tile) {
        product_of_width<T>(smaller(tiling.tile, tiling.columns - first))(state, weights + tiling.start_of(first),
                                                                          hidden, sums + first);
      }
    }

    if constexpr (Gates == 1) {
      const bool is_relu = sequence.kind == CellKind::relu;
      each([&](Index v) WEFT_INLINE_LAMBDA { finish(v, is_relu ? at_least(sums[v], 0) : prompt_tanh(sums[v])); });
    } else if constexpr (Gates == 3) {
      if constexpr (Vectors == 0) open(0);
      open(1);
      if constexpr (Shares) gate(1, Vectors - 1) = halves<1>(gate(0, Vectors - 1), gate(0, Vectors - 1), all_lanes);
      each([&](Index v) WEFT_INLINE_LAMBDA {
        if (keeps) write(kernel.memory + after, v, gate(2, v));
        gate(2, v) = prompt_tanh(fma(gate(0, v), gate(2, v), read(gates + 2 * hidden, v)));
        finish(v, fma(1 - gate(1, v), gate(2, v), gate(1, v) * V::load(state + v * lanes<T>)));
      });
    } else {
      each([&](Index v) WEFT_INLINE_LAMBDA { gate(2, v) = prompt_tanh(gate(2, v)); });
      open(0);
      open(1);
      open(3);
      each([&](Index v) WEFT_INLINE_LAMBDA {
        cell[v] = fma(gate(0, v), gate(2, v), gate(1, v) * cell[v]);
        finish(v, gate(3, v) * prompt_tanh(cell[v]));
        if (keeps) write(kernel.memory + after, v, cell[v]);
      });
    }
    if (Gates == 1 || !keeps) continue;
    each([&](Index v) WEFT_INLINE_LAMBDA {
      WEFT_UNROLL
      for (int g = 0; g < Gates; ++g) write(gates + g * hidden, v, gate(g, v));
    });
  }
  if constexpr (Gates == 4) {
    if (!keeps) each([&](Index v) WEFT_INLINE_LAMBDA { write(kernel.memory + slot(0), v, cell[v]); });
  }
}

template <class T, int Gates, int Vectors = (Gates > 1 ? most_held_vectors<T> : 0)>
WEFT_INLINE auto row_runner(const Tiling<T>& tiling) {
  if constexpr (Vectors > 0) {
    if (tiling.vectors != Vectors) return row_runner<T, Gates, Vectors - 1>(tiling);
    if (tiling.shares) return run_row < T, Gates, Vectors, Gates == 3 > ;
  }
  return run_row<T, Gates, Vectors>;
}

template <class T>
void run(const Recurrence<T>& kernel, Context& context) {
  const Sequence& sequence = kernel.sequence;
  if (sequence.steps == 0 || sequence.batch == 0 || sequence.hidden == 0) return;
  const Tiling<T> tiling(sequence);
  const PackedWeights<T> packed(context, tiling.start_of(tiling.columns));
  if (!packed) return;
  if (packed.needs_filling()) tiling.pack(kernel.weight, packed.data());
  if (only_packs(context)) return;

  const auto runner = sequence.kind == CellKind::gru    ? row_runner<T, 3>(tiling)
                      : sequence.kind == CellKind::lstm ? row_runner<T, 4>(tiling)
                                                        : row_runner<T, 1>(tiling);
  const auto run_one = [&](Index row, int /*worker*/) WEFT_INLINE_LAMBDA {
    const SubnormalsOff flushing;
    runner(kernel, tiling, packed.data(), row);
  };
  if (sequence.batch == 1) return run_one(0, 0);
  for_each_task(context, team_for(context, Gate::recurrent, sequence.gates() * sequence.hidden), sequence.batch,
                run_one);
}

}}}  // namespace weft::detail::kernels::WEFT_ISA::stream
