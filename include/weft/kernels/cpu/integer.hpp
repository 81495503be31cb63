// The integer kernels that have no weights, and what all of them share.
#pragma once

#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/cpu/widening.hpp"
#include "weft/kernels/integer.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// Writes numbers that are in the result's steps: floats as they are, and bytes by their range.  NaN gives the least.
class Requantizer {
 public:
  WEFT_INLINE explicit Requantizer(ByteRange range)
      : least_(static_cast<float>(range.least - range.zero)),
        most_(static_cast<float>(range.most - range.zero)),
        shift_(Words{} + static_cast<std::uint32_t>(range.zero) - bits_of(Floats(rounding_shift<float>))) {}

  WEFT_INLINE static void write(float* to, Floats y, Index count) { y.store(to, count); }

  WEFT_INLINE void write(std::uint8_t* to, Floats y, Index count) const {
    store_narrow(to, bits_of(at_least(least_, at_most(y, most_)) + rounding_shift<float>) + shift_, count);
  }

 private:
  Floats least_, most_;
  Words shift_;
};

// Calls `body(tap, offset, count)` for each line of the window at an output's place, with its taps that meet the input.
template <class Body>
WEFT_INLINE void for_each_tap_line(const ConvolutionShape& shape, const ImageStrides& strides, Index place,
                                   const Body& body) {
  const ConvolutionAxis* const axes = shape.axes;
  Index firsts[3], counts[3], offset = 0;
  for (int i = 2; i >= 0; place /= axes[i--].output) {
    const Index start = place % axes[i].output * axes[i].stride - axes[i].padding, dilation = axes[i].dilation;
    firsts[i] = start < 0 ? divide_up(-start, dilation) : 0;
    const Index room = axes[i].input - start;
    counts[i] =
        ((axes[i].kernel - 1) * dilation < room ? axes[i].kernel : divide_up(larger<Index>(room, 0), dilation)) -
        firsts[i];
    if (counts[i] <= 0) return;
    offset += (start + firsts[i] * dilation) * strides.position[i + 1];
  }
  offset += place * strides.position[0];
  const Index width = axes[2].kernel, line_step = axes[1].dilation * strides.position[2];
  for (Index a = 0; a < counts[0]; ++a, offset += axes[0].dilation * strides.position[1]) {
    Index tap = ((firsts[0] + a) * axes[1].kernel + firsts[1]) * width + firsts[2];
    for (Index b = 0, at = offset; b < counts[1]; ++b, tap += width, at += line_step) body(tap, at, counts[2]);
  }
}

// Calls `body(tap, offset)` for each of those taps.
template <class Body>
WEFT_INLINE void for_each_tap(const ConvolutionShape& shape, const ImageStrides& strides, Index place,
                              const Body& body) {
  const Index step = shape.axes[2].dilation * strides.position[3];
  for_each_tap_line(shape, strides, place, [&](Index tap, Index offset, Index count) WEFT_INLINE_LAMBDA {
    for (const Index end = tap + count; tap < end; ++tap, offset += step) body(tap, offset);
  });
}

template <class Out>
void run(const IntegerPool<Out>& kernel, Context& context) {
  constexpr Index chunk = freestanding ? 16 : 256;
  const Index channels = kernel.shape.groups, step = kernel.strides.channel;
  const Team team = team_for(context, Gate::pooling, kernel.shape.places() * kernel.shape.weights());
  for_each_range(context, team, Cap::pooling_outputs, kernel.shape.places(), 1, [&](Index begin, Index end, int) {
    const Requantizer requantizer(kernel.range);
    for (Index place = begin; place < end; ++place) {
      for (Index first = 0; first < channels; first += chunk) {
        const Index width = smaller(chunk, channels - first);
        Words totals[chunk / lanes<float>];
        for (Index v = 0; v * lanes<float> < width; ++v) totals[v] = Words{};
        std::uint32_t taps = 0;
        for_each_tap(kernel.shape, kernel.strides, place, [&](Index /*tap*/, Index offset) WEFT_INLINE_LAMBDA {
          const std::uint8_t* line = kernel.input + offset + first * step;
          std::uint8_t gathered[chunk];
          for (Index c = 0; step != 1 && c < width; ++c) gathered[c] = line[c * step];
          for_each_vector<float>(width, [&](Index at, auto count) WEFT_INLINE_LAMBDA {
            const Words x = load_narrow((step != 1 ? gathered : line) + at, count);
            Words& total = totals[at / lanes<float>];
            total = kernel.sums ? total + x : (SignedWords)total > (SignedWords)x ? total : x;
          });
          ++taps;
        });
        const std::uint32_t zero = static_cast<std::uint32_t>(kernel.input_zero) * (kernel.sums ? taps : 1);
        for_each_vector<float>(width, [&](Index at, auto count) WEFT_INLINE_LAMBDA {
          requantizer.write(kernel.output + place * channels + first + at,
                            with_values(totals[at / lanes<float>] - zero) * kernel.scale, count);
        });
      }
    }
  });
}

template <class Out>
void run(const Rescale<Out>& shared, Context& context) {
  const Team team = team_for(context, Gate::elementwise, shared.count / 2);
  for_each_range(context, team, Cap::elementwise_elements, shared.count, 64, [&](Index begin, Index end, int) {
    const Rescale<Out> kernel = shared;  // a byte that is written could otherwise be one of its own
    const Requantizer requantizer(kernel.range);
    for_each_vector<float>(end - begin, [&](Index offset, auto count) WEFT_INLINE_LAMBDA {
      const Index at = begin + offset;
      Floats y =
          with_values(load_narrow(kernel.a + at, count) - static_cast<std::uint32_t>(kernel.a_zero)) * kernel.a_scale;
      if (kernel.b != nullptr)
        y +=
            with_values(load_narrow(kernel.b + at, count) - static_cast<std::uint32_t>(kernel.b_zero)) * kernel.b_scale;
      requantizer.write(kernel.output + at, y, count);
    });
  });
}

// An element that is not finite makes the scale NaN, so that it shows in all that is computed from the bytes.
WEFT_INLINE float measure_range(const float* x, Index size, ByteRange& range) {
  constexpr int chains = 4;
  Floats low[chains], high[chains], check[chains];
  WEFT_UNROLL
  for (int i = 0; i < chains; ++i) low[i] = high[i] = check[i] = 0;
  const auto meet = [&](int i, Floats values) WEFT_INLINE_LAMBDA {
    low[i] = at_most(low[i], values), high[i] = at_least(high[i], values), check[i] += values * 0;
  };
  Index at = 0;
  for (; at + chains * lanes<float> <= size; at += chains * lanes<float>) {
    WEFT_UNROLL
    for (int i = 0; i < chains; ++i) meet(i, Floats::load(x + at + i * lanes<float>));
  }
  for_each_vector<float>(size - at,
                         [&](Index rest, auto count) WEFT_INLINE_LAMBDA { meet(0, load(x + at + rest, count)); });
  WEFT_UNROLL
  for (int i = 1; i < chains; ++i) meet(0, low[i]), meet(0, high[i]), check[0] += check[i];
  if (!is_finite(sum_lanes(check[0]))) return not_a_number<float>;
  const float least = fold_lanes(low[0], [](auto a, auto b) { return at_most(a, b); });
  const float most = fold_lanes(high[0], [](auto a, auto b) { return at_least(a, b); });
  const float scale = most == least ? 1 : (most - least) / 255;
  range.zero = convert<std::uint8_t>(round(Pack<float, 1>(-least / scale)).raw);
  return scale;
}

template <std::same_as<QuantizeValues> Kernel>
void run(const Kernel& kernel, Context& context) {
  ByteRange range = kernel.range;
  float scale = kernel.scale;
  if (!freestanding && kernel.measured_scale != nullptr) {
    *kernel.measured_scale = scale = measure_range(kernel.x, kernel.count, range);
    *kernel.measured_zero = static_cast<std::uint8_t>(range.zero);
  }
  const Team team = team_for(context, Gate::elementwise, kernel.count);
  for_each_range(context, team, Cap::elementwise_elements, kernel.count, 64, [&](Index begin, Index end, int) {
    const Requantizer requantizer(range);
    const Floats divisor = scale;
    const float* const from = kernel.x + begin;
    std::uint8_t* const to = kernel.output + begin;
    for_each_vector<float>(end - begin, [&](Index at, auto count) WEFT_INLINE_LAMBDA {
      requantizer.write(to + at, load(from + at, count) / divisor, count);
    });
  });
}

// Turns the sums of a vector of filters into results.
template <class Out>
class FilterHead {
 public:
  WEFT_INLINE FilterHead(const std::int32_t* head, float factor)
      : scale_(with_bits(load_words(head + IntegerFilters::scales * strip_rows))),
        bias_(with_bits(load_words(head + IntegerFilters::biases * strip_rows))) {
    if constexpr (std::is_same_v<Out, float>) scale_ *= factor;
  }

  WEFT_INLINE void write(const Requantizer& requantizer, Out* to, Words sums, Index count) const {
    if constexpr (std::is_same_v<Out, std::int32_t>) {
      store_words(to, sums, count);
    } else {
      requantizer.write(to, value(sums), count);
    }
  }

  WEFT_INLINE Floats value(Words sums) const {
    return std::is_same_v<Out, float> ? with_values(sums) * scale_ + bias_ : (with_values(sums) + bias_) * scale_;
  }

 private:
  Floats scale_, bias_;
};

// Byte `number` of each word, with its sign.
WEFT_INLINE Words signed_byte(Words words, Index number) {
  return (Words)((SignedWords)(words << static_cast<unsigned>(24 - 8 * number)) >> 24);
}

}}  // namespace weft::detail::kernels::WEFT_ISA
