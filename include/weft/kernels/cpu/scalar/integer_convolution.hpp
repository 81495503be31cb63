// Integer convolutions for a core with no vectors. They work on pairs of int16 in a word, which a Cortex-M with the DSP
// extension multiplies and adds in one instruction. No copy of the input is made.
#pragma once

#include "weft/kernels/cpu/integer.hpp"
#include "weft/kernels/cpu/scalar/scalar.hpp"
#include "weft/kernels/cpu/scratch.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

#if WEFT_VECTOR_BYTES == 0
namespace scalar {

#ifdef __ARM_FEATURE_DSP
// Bytes 0 and 2 of a word or, rotated by 8, bytes 1 and 3. The inputs have the two halves of `start` added.
template <int Rotation>
WEFT_INLINE Words weight_pair(Words word) {
  Words pair;
  asm("sxtb16 %0, %1, ror %c2" : "=r"(pair) : "r"(word), "i"(Rotation));
  return pair;
}

template <int Rotation>
WEFT_INLINE Words input_pair(Words word, Words start) {
  Words pair;
  asm("uxtab16 %0, %1, %2, ror %c3" : "=r"(pair) : "r"(start), "r"(word), "i"(Rotation));
  return pair;
}

WEFT_INLINE void add_lower(Words& sum, Words a, Words b) { asm("smlabb %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b)); }
WEFT_INLINE void add_upper(Words& sum, Words a, Words b) { asm("smlatt %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b)); }

// Adds the products of the next two words at `from` with `even` and `odd`.
WEFT_INLINE void add_quad(Words& sum, const Words*& from, Words even, Words odd) {
  Words first, second;
  asm("ldrd %1, %2, [%3], #8\n\tsmlad %0, %1, %4, %0\n\tsmlad %0, %2, %5, %0"
      : "+r"(sum), "=&r"(first), "=&r"(second), "+r"(from)
      : "r"(even), "r"(odd)
      : "memory");
}
#else
template <int Rotation>
WEFT_INLINE Words weight_pair(Words word) {
  return (signed_byte(word, Rotation / 8) & 0xFFFFU) | signed_byte(word, Rotation / 8 + 2) << 16;
}

template <int Rotation>
WEFT_INLINE Words input_pair(Words word, Words start) {
  return (((word >> Rotation & 0xFFU) + start) & 0xFFFFU) | ((word >> (Rotation + 16) & 0xFFU) + start) << 16;
}

WEFT_INLINE void add_lower(Words& sum, Words a, Words b) {
  sum += static_cast<Words>(static_cast<std::int16_t>(a) * static_cast<std::int16_t>(b));
}
WEFT_INLINE void add_upper(Words& sum, Words a, Words b) { add_lower(sum, a >> 16, b >> 16); }

WEFT_INLINE void add_quad(Words& sum, const Words*& from, Words even, Words odd) {
  add_lower(sum, from[0], even), add_upper(sum, from[0], even), add_lower(sum, from[1], odd),
      add_upper(sum, from[1], odd);
  from += 2;
}
#endif

WEFT_INLINE Words read_word(const std::uint8_t* bytes) {
  Words word;
  __builtin_memcpy(&word, bytes, sizeof word);
  return word;
}

template <class Out>
class ByteConvolver {
 public:
  WEFT_INLINE explicit ByteConvolver(const IntegerConvolution<Out>& kernel)
      : kernel_(kernel),
        filters_(kernel.shape),
        zero_(kernel.measured_zero != nullptr ? *kernel.measured_zero : static_cast<std::uint8_t>(kernel.input_zero)),
        less_zero_(((0U - zero_) & 0xFFFFU) * 0x00010001U),
        factor_(kernel.measured_scale != nullptr ? *kernel.measured_scale : 1) {}

  WEFT_INLINE void run(Context& context) const { filters_.is_depthwise ? run_depthwise(context) : run_dense(context); }

 private:
  static constexpr Index rows = 4;

  // Four places at a time are widened, word by word in turns, and then meet every filter.
  WEFT_NOINLINE void run_dense(Context& context) const {
    const Index words = filters_.runs * filters_.run_words, places = kernel_.shape.places();
    const Scratch<Words> room(context, (2 * rows + 1) * words);
    if (!room) return;
    for (Index group = 0; group < filters_.groups; ++group) {
      for (Index first = 0; first < places; first += rows) {
        const Index count = smaller(rows, places - first);
        Words input_sums[rows];
        for (Index i = 0; i < rows; ++i) {
          input_sums[i] =
              widen_window(group, first + smaller(i, count - 1),
                           reinterpret_cast<std::uint8_t*>(room.data() + 2 * rows * words), room.data() + 2 * i);
        }
        meet_filters(group, room.data(), input_sums, count,
                     kernel_.output + (first * filters_.groups + group) * filters_.filters);
      }
    }
  }

  // Gives the sum of the window, less the zero point, where the weights have zero points too.
  WEFT_NOINLINE Words widen_window(Index group, Index place, std::uint8_t* bytes, Words* to) const {
    const Index size = 4 * filters_.runs * filters_.run_words, channels = kernel_.shape.in_channels,
                step = kernel_.strides.channel;
    __builtin_memset(bytes, zero_, static_cast<std::size_t>(size));
    const std::uint8_t* window = bytes;
    for_each_tap(kernel_.shape, kernel_.strides, place, [&](Index tap, Index offset) WEFT_INLINE_LAMBDA {
      const std::uint8_t* const from = kernel_.input + offset + group * channels * step;
      if (step == 1 && channels == size) return static_cast<void>(window = from);
      std::uint8_t* const own =
          bytes + tap / filters_.taps_in_run * 4 * filters_.run_words + tap % filters_.taps_in_run * channels;
      for (Index c = 0; c < channels; ++c) own[c] = from[c * step];
    });
    for (Index at = 0; at < size; at += 4, to += 2 * rows) {
      const Words word = read_word(window + at);
      to[0] = input_pair<0>(word, less_zero_);
      to[1] = input_pair<8>(word, less_zero_);
    }
    Words sum = 0;
    for (Index at = 0; kernel_.has_weight_zeros && at < size; ++at) sum += static_cast<Words>(window[at] - zero_);
    return sum;
  }

  WEFT_NOINLINE void meet_filters(Index group, const Words* widened, const Words* input_sums, Index count,
                                  Out* to) const {
    const Requantizer requantizer(kernel_.range);
    const Words* const end = widened + 2 * rows * filters_.runs * filters_.run_words;
    const Index pitch = filters_.groups * filters_.filters;
    const std::int32_t* head = kernel_.weights + filters_.offset(group, 0);
    for (Index j = 1; j <= filters_.filters;
         head += j++ % strip_rows != 0 ? 1 : (filters_.lines() - 1) * strip_rows + 1, ++to) {
      Words sums[rows] = {};
      const std::int32_t* line = head + IntegerFilters::head_lines * strip_rows;
      const Words* from = widened;
      do {
        const Words word = load_words(line);
        const Words even = weight_pair<0>(word), odd = weight_pair<8>(word);
        WEFT_UNROLL
        for (Words& sum : sums) add_quad(sum, from, even, odd);
        line += strip_rows;
      } while (from != end);
      if (kernel_.has_weight_zeros) {
        WEFT_UNROLL
        for (Index i = 0; i < rows; ++i) sums[i] -= signed_byte(load_words(head), 0) * input_sums[i];
      }
      const FilterHead<Out> filter(head, factor_);
      WEFT_UNROLL
      for (Index i = 0; i < rows; ++i) {
        if (i < count) filter.write(requantizer, to + i * pitch, sums[i], 1);
      }
    }
  }

  struct Tap {
    const std::uint8_t* input;
    const std::uint8_t* weights;
  };

  // The weights are laid out first, as int16 [taps, channels] and less their zero points. Each place lists the taps
  // that meet the input, and then takes four channels at a time.
  WEFT_NOINLINE void run_depthwise(Context& context) const {
    const Index taps = filters_.taps_in_run, channels = filters_.filters, pitch = round_up(channels, 4),
                step = kernel_.strides.channel;
    const bool gathers = step != 1 || pitch != channels;
    const Scratch<std::int16_t> weights(context, taps * pitch);
    const Scratch<std::uint8_t> gathered(context, gathers ? taps * pitch : 0);
    const Scratch<Tap> listed(context, taps);
    if (!weights || !gathered || !listed) return;
    for (Index c = 0; c < pitch; ++c) {
      const std::int32_t* const head = kernel_.weights + filters_.offset(0, c);
      for (Index tap = 0; tap < taps; ++tap) {
        const Words weight =
            signed_byte(load_words(head + (IntegerFilters::head_lines + tap / 4) * strip_rows), tap % 4);
        weights.data()[tap * pitch + (c & ~3) + (c & 1) * 2 + (c & 2) / 2] =
            static_cast<std::int16_t>(weight - signed_byte(load_words(head), 0));
      }
    }
    for (Index place = 0; place < kernel_.shape.places(); ++place) {
      Tap* end = listed.data();
      for_each_tap(kernel_.shape, kernel_.strides, place, [&](Index tap, Index offset) WEFT_INLINE_LAMBDA {
        *end = {kernel_.input + offset, reinterpret_cast<const std::uint8_t*>(weights.data() + tap * pitch)};
        if (gathers) {
          std::uint8_t* const own = gathered.data() + tap * pitch;
          for (Index c = 0; c < pitch; ++c) own[c] = end->input[smaller(c, channels - 1) * step];
          end->input = own;
        }
        ++end;
      });
      meet_channels(listed.data(), end, kernel_.output + place * channels);
    }
  }

  WEFT_NOINLINE void meet_channels(const Tap* first, const Tap* end, Out* to) const {
    const Requantizer requantizer(kernel_.range);
    const Index channels = filters_.filters;
    const Words less_zero = less_zero_;
    const std::int32_t* head = kernel_.weights;
    for (Index c = 0; c < channels; c += 4, head += c % strip_rows != 0 ? 4 : (filters_.lines() - 1) * strip_rows + 4) {
      Words sums[4] = {};
      for (const Tap* tap = first; tap != end; ++tap) {
        const Words word = read_word(tap->input + c);
        const Words even = input_pair<0>(word, less_zero), even_weights = read_word(tap->weights + 2 * c);
        add_lower(sums[0], even, even_weights), add_upper(sums[2], even, even_weights);
        const Words odd = input_pair<8>(word, less_zero), odd_weights = read_word(tap->weights + 2 * c + 4);
        add_lower(sums[1], odd, odd_weights), add_upper(sums[3], odd, odd_weights);
      }
      WEFT_UNROLL
      for (Index i = 0; i < 4; ++i) {
        if (c + i < channels) FilterHead<Out>(head + i, factor_).write(requantizer, to + c + i, sums[i], 1);
      }
    }
  }

  const IntegerConvolution<Out>& kernel_;
  IntegerFilters filters_;
  std::uint8_t zero_;
  Words less_zero_;  // in both halves
  float factor_;
};

}  // namespace scalar

template <class Out>
  requires IsScalar<Out>
void run(const IntegerConvolution<Out>& kernel, Context& context) {
  scalar::ByteConvolver<Out>(kernel).run(context);
}
#endif

}}  // namespace weft::detail::kernels::WEFT_ISA
