// Between floats and blocks of 8 or 4 bits.
#pragma once

#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/cpu/scratch.hpp"
#include "weft/kernels/cpu/widening.hpp"
#include "weft/kernels/quantized.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

WEFT_INLINE Floats block_scale(Words head) { return with_bits(head & 0xFFFF0000U); }
WEFT_INLINE Floats block_least(Words head) { return with_bits(head << 16); }

WEFT_INLINE Floats load_floats(const std::int32_t* from, Index count) {
  return with_bits((Words)Pack<std::int32_t, lanes<float>>::load(from, count).raw);
}

// The steps and the centres of columns, from one on.
struct Columns {
  const std::int32_t* steps;  // null where there are none
  Index depth;

  WEFT_INLINE Columns(const std::int32_t* blocks, const BlockShape& shape, Index first = 0)
      : steps(shape.has_columns() ? blocks + shape.strip_words() + first : nullptr), depth(shape.depth) {}

  WEFT_INLINE float step(Index at) const { return WEFT_BIT_CAST(float, steps[at]); }
  WEFT_INLINE float centre(Index at) const { return WEFT_BIT_CAST(float, steps[depth + at]); }

  template <class V>
  WEFT_INLINE V restore(V value, Index at) const {
    return steps != nullptr ? fma(value, V(step(at)), V(centre(at))) : value;
  }
};

// Writes a vector of rows as [depth, lanes], from the block that starts at `line`.
template <int Bits>
WEFT_NOINLINE void widen_blocks(const std::int32_t* line, const Columns columns, Index depth, float* to, Index pitch) {
  constexpr int fields = 32 / Bits;
  for (Index d = 0; d < depth;) {
    const Words head = load_words(line);
    const Floats scale = block_scale(head), least = block_least(head);
    line += strip_rows;
    for (const Index end = smaller(depth, d + block_length); d < end; d += fields, line += strip_rows) {
      prefetch_ahead(line);
      const Words words = load_words(line);
      WEFT_UNROLL
      for (int field = 0; field < fields; ++field, to += pitch) {
        columns
            .restore(fma(with_values(words >> (field * Bits) & ((1U << Bits) - 1)), scale, least),
                     smaller(d + field, depth - 1))
            .store(to);
      }
    }
  }
}

// Writes the weights [rows, depth] that start at (`row`, `at`), transposed. `row` starts a vector and `at` a block.
// `to` has room for rows up to a whole vector, and for a depth up to a multiple of 8.
WEFT_INLINE void widen_transposed(const std::int32_t* blocks, const BlockShape& shape, Index row, Index at, Index rows,
                                  Index depth, float* to, Index pitch) {
  for (Index j = 0; j < rows; j += lanes<float>) {
    (shape.bits == 8 ? widen_blocks<8> : widen_blocks<4>)(blocks + shape.offset(row + j, at), {blocks, shape, at},
                                                          depth, to + j, pitch);
  }
}

// Writes `count` dense rows. `first` starts a vector.
template <class = void>
WEFT_NOINLINE void widen_rows(const std::int32_t* blocks, const BlockShape& shape, Index first, Index count,
                              float* to) {
  constexpr Index piece = freestanding ? block_length : 4 * block_length;
  float room[piece * lanes<float>];
  for (Index j = 0; j < count; j += lanes<float>) {
    for (Index at = 0; at < shape.depth; at += piece) {
      const Index rows = smaller<Index>(lanes<float>, count - j), depth = smaller(piece, shape.depth - at);
      widen_transposed(blocks, shape, first + j, at, rows, depth, room, lanes<float>);
      copy_matrix<float>({room, 1, lanes<float>}, rows, depth, to + j * shape.depth + at, shape.depth);
    }
  }
}

template <std::same_as<QuantizedRows> Kernel>
void run(const Kernel& kernel, Context& context) {
  const BlockShape& shape = kernel.shape;
  for (Index i = 0; kernel.index != nullptr && i < kernel.count; ++i) {
    if (kernel.index[i] < 0 || kernel.index[i] >= shape.rows)
      return report_bad_index(context, kernel.index[i], shape.rows);
  }
  const Team team = team_for(context, Gate::embedding, kernel.count * shape.depth);
  const Index unit = kernel.index == nullptr ? strip_rows : 1;
  for_each_range(
      context, team, Cap::embedding_rows, divide_up(kernel.count, unit), 1, [&](Index begin, Index end, int) {
        float* to = kernel.result + begin * unit * shape.depth;
        if (kernel.index == nullptr)
          return widen_rows(kernel.blocks, shape, begin * unit, smaller(end * unit, kernel.count) - begin * unit, to);
        for (Index i = begin; i < end; ++i) {
          for (Index at = 0; at < shape.depth; at += block_length) {
            const std::int32_t* const head = kernel.blocks + shape.offset(static_cast<Index>(kernel.index[i]), at);
            const Words pair = Words{} + static_cast<std::uint32_t>(*head);
            const float scale = block_scale(pair)[0], least = block_least(pair)[0];
            for (Index d = 0, bit = 0; d < smaller(block_length, shape.depth - at); ++d, bit += shape.bits) {
              const std::uint32_t whole = static_cast<std::uint32_t>(head[(1 + bit / 32) * strip_rows]) >> (bit % 32) &
                                          ((1U << shape.bits) - 1);
              // The product is exact, so this rounds as a fused one.
              *to++ = Columns(kernel.blocks, shape)
                          .restore(Pack<float, 1>(static_cast<float>(whole) * scale + least), at + d)[0];
            }
          }
        }
      });
}

// One block of a vector of rows, and the search for its scale and its least value.
class BlockFit {
 public:
  WEFT_INLINE BlockFit(const float* values, Index count, Index bits)
      : values_(values), count_(count), bits_(bits), top_(static_cast<float>((1 << bits) - 1)) {}

  // It starts from the block's range. Then the whole numbers and the line through them are fitted in turns.
  WEFT_INLINE Words head() const {
    Floats low = at(0), high = low;
    for (Index d = 1; d < count_; ++d) low = minimum(low, at(d)), high = maximum(high, at(d));
    const Floats floor = with_bits((bits_of(low) + (bits_of(low) >> 31) * 0xFFFFU) & 0xFFFF0000U);
    Floats best = with_bits(joined(with_bits(bits_of((high - floor) / top_) + 0x7FFFU), floor));
    Floats least_error = infinity<float>;
    for (int start = 0; start < (bits_ == 4 ? 2 : 1); ++start) {
      const Floats step = (high - low) / (top_ + 0.6F);
      Words head = start == 0 ? bits_of(best) : joined(step, low + step * 0.3F);
      for (int turn = 0; turn < (bits_ == 4 ? 4 : 1); ++turn) {
        const Words tried = head;
        const Floats error = refit(head);
        best = where(error < least_error, with_bits(tried), best);
        least_error = where(error < least_error, error, least_error);
      }
    }
    return bits_of(best);
  }

  WEFT_INLINE void write(Words head, std::int32_t* line) const {
    store_words(line, head);
    const Floats least = block_least(head), inverse = inverse_of(block_scale(head));
    for (Index d = 0; d < count_;) {
      Words words{};
      for (Index bit = 0; bit < 32 && d < count_; bit += bits_, ++d) {
        words |= (bits_of(whole(d, least, inverse) + rounding_shift<float>) & 0xFFU) << static_cast<unsigned>(bit);
      }
      store_words(line += strip_rows, words);
    }
  }

 private:
  WEFT_INLINE Floats at(Index d) const { return Floats::load(values_ + d * lanes<float>); }
  WEFT_INLINE static Words joined(Floats scale, Floats least) {
    return ((bits_of(scale) + 0x8000U) & 0xFFFF0000U) | (bits_of(least) + 0x8000U) >> 16;
  }
  WEFT_INLINE static Floats inverse_of(Floats scale) { return where(scale > 0x1p-126F, 1 / scale, 0); }

  WEFT_INLINE Floats whole(Index d, Floats least, Floats inverse) const {
    return at_most(at_least((at(d) - least) * inverse, 0), top_) + rounding_shift<float> - rounding_shift<float>;
  }

  // Gives the squared error of `head`, and makes it the best line through its own whole numbers.
  WEFT_INLINE Floats refit(Words& head) const {
    const Floats scale = block_scale(head), least = block_least(head), inverse = inverse_of(scale);
    Floats error = 0, wholes = 0, squares = 0, misses = 0, products = 0;
    for (Index d = 0; d < count_; ++d) {
      const Floats q = whole(d, least, inverse);
      const Floats miss = at(d) - (q * scale + least);
      error += miss * miss, wholes += q, squares += q * q, misses += miss, products += q * miss;
    }
    const auto count = static_cast<float>(count_);
    const Floats spread = squares * count - wholes * wholes;
    const Floats slope = where(spread > 0, (products * count - wholes * misses) / spread, 0);
    head = joined(scale + slope, least + (misses - slope * wholes) / count);
    return error;
  }

  const float* values_;
  Index count_, bits_;
  float top_;
};

// Until the last row, a step's place has its column's variance so far, and a centre's has the mean. A centre stays 0
// unless it is most of its column, so that a row of zeros stays exact.
WEFT_INLINE void measure_columns(const QuantizeWeights& kernel) {
  const Index depth = kernel.shape.depth;
  std::int32_t* const steps = kernel.blocks + kernel.shape.strip_words();
  for (Index at = 0; at < depth; at += lanes<float>) {
    const Index count = smaller<Index>(lanes<float>, depth - at);
    Floats variance = 0, mean = 0;
    if (kernel.first > 0) variance = load_floats(steps + at, count), mean = load_floats(steps + depth + at, count);
    for (Index row = 0; row < kernel.count; ++row) {
      const Floats weight = Floats::load(kernel.weights + row * depth + at, count), away = weight - mean;
      const float share = 1 / static_cast<float>(kernel.first + row + 1);
      mean += away * share;
      variance += (away * (weight - mean) - variance) * share;
    }
    if (kernel.first + kernel.count == kernel.shape.rows) {
      const auto is_centred = mean * mean > variance;
      const Floats square = where(is_centred, variance, variance + mean * mean);
      variance = where((square > 1e-30F) & (square < 1e30F), sqrt(square), 1);
      mean = where(is_centred, mean, 0);
    }
    store_words(steps + at, bits_of(variance), count);
    store_words(steps + depth + at, bits_of(mean), count);
  }
}

template <std::same_as<QuantizeWeights> Kernel>
void run(const Kernel& kernel, Context& context) {
  const BlockShape& shape = kernel.shape;
  for (Index row = 0; row < kernel.count; ++row) {
    if (!can_quantize(kernel.weights + row * shape.depth, shape.depth))
      return static_cast<void>(context.fault = {ErrorCode::invalid_argument, kernel.first + row, 0});
  }
  if (kernel.measures) return measure_columns(kernel);
  const Columns columns(kernel.blocks, shape);
  const Team team = team_for(context, Gate::random, kernel.count * shape.depth / 16);
  for_each_range(context, team, Cap::matmul_rows, divide_up(kernel.count, strip_rows), 1,
                 [&](Index begin, Index end, int) {
                   for (Index row = begin * strip_rows; row < end * strip_rows; row += lanes<float>) {
                     for (Index at = 0; at < shape.depth; at += block_length) {
                       const Index count = smaller(block_length, shape.depth - at),
                                   rows = smaller<Index>(lanes<float>, kernel.count - row);
                       float values[block_length * lanes<float>] = {};
                       if (rows > 0)
                         copy_matrix<float>({kernel.weights + row * shape.depth + at, 1, shape.depth}, count, rows,
                                            values, lanes<float>);
                       for (Index d = 0; columns.steps != nullptr && d < count; ++d) {
                         float* const column = values + d * lanes<float>;
                         ((Floats::load(column) - columns.centre(at + d)) / columns.step(at + d))
                             .store(column, larger<Index>(rows, 0));
                       }
                       const BlockFit fit(values, count, shape.bits);
                       fit.write(fit.head(), kernel.blocks + shape.offset(kernel.first + row, at));
                     }
                   }
                 });
}

}}  // namespace weft::detail::kernels::WEFT_ISA
