// Integer convolutions for a core with no vectors. They work on pairs of int16 in a word, which a Cortex-M with the DSP
// extension multiplies and adds in one instruction. No copy of the input is made.
#pragma once

#include "weft/kernels/cpu/integer.hpp"
#include "weft/kernels/cpu/scalar/scalar.hpp"
#include "weft/kernels/cpu/scratch.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

#if WEFT_VECTOR_BYTES == 0
namespace scalar {

// A tap of a depthwise layer: its bytes, and its weights as int16, with each four in the order 0, 2, 1, 3.
struct ByteTap {
  const std::uint8_t* input;
  const std::int16_t* weights;
};

#if defined(__ARM_FEATURE_DSP) && defined(__thumb2__) && defined(__ARM_FEATURE_UNALIGNED) && defined(__OPTIMIZE__)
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

// Adds the next tap's products for the four channels from `c` on. The word of input may lie anywhere.
WEFT_INLINE void add_tap(Words (&sums)[4], const ByteTap*& tap, Index c, Words start) {
  Words a, b, even, odd;
  asm("ldrd %[a], %[b], [%[tap]], #8\n\tldr %[a], [%[a], %[c]]\n\tadd %[b], %[b], %[c], lsl #1\n\t"
      "ldrd %[even], %[odd], [%[b]]\n\tuxtab16 %[b], %[start], %[a]\n\tuxtab16 %[a], %[start], %[a], ror #8\n\t"
      "smlabb %0, %[b], %[even], %0\n\tsmlabb %1, %[a], %[odd], %1\n\tsmlatt %2, %[b], %[even], %2\n\tsmlatt %3, %[a], "
      "%[odd], %3"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]),
        "+r"(sums[3]), [tap] "+r"(tap), [a] "=&r"(a), [b] "=&r"(b), [even] "=&r"(even), [odd] "=&r"(odd)
      : [c] "r"(c), [start] "r"(start)
      : "memory");
}

// Adds the products of the next two words at `from` with `even` and `odd`.
WEFT_INLINE void add_quad(Words& sum, const Words*& from, Words even, Words odd) {
  Words first, second;
  asm("ldrd %1, %2, [%3], #8\n\tsmlad %0, %1, %4, %0\n\tsmlad %0, %2, %5, %0"
      : "+r"(sum), "=&r"(first), "=&r"(second), "+r"(from)
      : "r"(even), "r"(odd)
      : "memory");
}

WEFT_INLINE Words next_line(const std::int32_t*& line) {
  Words word;
  asm("ldr %0, [%1], %2" : "=&r"(word), "+r"(line) : "i"(4 * strip_rows) : "memory");
  return word;
}

// The difference of two signed numbers, clamped to a byte.
WEFT_INLINE std::uint8_t saturated_byte(Words a, Words b) {
  asm("qsub %0, %0, %1\n\tusat %0, #8, %0" : "+r"(a) : "r"(b) : "cc");
  return static_cast<std::uint8_t>(a);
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

WEFT_INLINE void add_tap(Words (&sums)[4], const ByteTap*& tap, Index c, Words start) {
  WEFT_UNROLL
  for (Index i = 0; i < 4; ++i)
    add_lower(sums[i], tap->input[c + i] + start, static_cast<Words>(tap->weights[c + i % 2 * 2 + i / 2]));
  ++tap;
}

WEFT_INLINE void add_quad(Words& sum, const Words*& from, Words even, Words odd) {
  add_lower(sum, from[0], even), add_upper(sum, from[0], even), add_lower(sum, from[1], odd),
      add_upper(sum, from[1], odd);
  from += 2;
}

WEFT_INLINE Words next_line(const std::int32_t*& line) { return load_words(std::exchange(line, line + strip_rows)); }

WEFT_INLINE std::uint8_t saturated_byte(Words a, Words b) {
  return static_cast<SignedWords>(a) < static_cast<SignedWords>(b)
             ? 0
             : static_cast<std::uint8_t>(smaller<Words>(a - b, 255));
}
#endif

WEFT_INLINE Words read_word(const std::uint8_t* bytes) {
  Words word;
  WEFT_LIBC(memcpy)(&word, bytes, sizeof word);
  return word;
}

// The loops that take the time are functions of their own, so that each has all the registers.

constexpr Index byte_rows = 4;

// The sums of some filters of a strip, whose weights start at `first`, with the widened windows of four places.
WEFT_NOINLINE inline void meet_filters(const Words* widened, const Words* end, const std::int32_t* first, Index count,
                                       Words* to) {
  const Words* const whole_end = end - (end - widened) % (8 * byte_rows);
  for (const Words* const last = to + count; to != last; ++to, ++first) {
    Words sums[byte_rows] = {};
    const std::int32_t* line = first;
    const Words* from = widened;
    const auto step = [&]() WEFT_INLINE_LAMBDA {
      const Words word = next_line(line);
      const Words even = weight_pair<0>(word), odd = weight_pair<8>(word);
      WEFT_UNROLL
      for (Words& sum : sums) add_quad(sum, from, even, odd);
    };
    if (from != whole_end) {
      do step(), step(), step(), step();
      while (from != whole_end);
    }
    while (from != end) step();
    WEFT_UNROLL
    for (Index i = 0; i < byte_rows; ++i) to[i * strip_rows] = sums[i];
  }
}

// The sums of `count` channels from `c` on, four at a time, over at least one tap.
WEFT_NOINLINE inline void meet_channels(const ByteTap* first, const ByteTap* end, Index c, Index count, Words less_zero,
                                        Words* to) {
  for (const Words* const last = to + count; to < last; to += 4, c += 4) {
    Words sums[4] = {};
    const ByteTap* tap = first;
    do add_tap(sums, tap, c, less_zero);
    while (tap != end);
    WEFT_UNROLL
    for (Index i = 0; i < 4; ++i) to[i] = sums[i];
  }
}

// Writes the results of `count` sums of a strip, at the output's element `at`.
template <class Out>
WEFT_NOINLINE void finish_strip(const IntegerConvolution<void>& kernel, const std::int32_t* head, const Words* sums,
                                Index count, Index at) {
  Out* to = static_cast<Out*>(kernel.output) + at;
  if constexpr (std::is_same_v<Out, std::uint8_t>) {
    const Words offset = bits_of(Floats(rounding_shift<float>)) - static_cast<Words>(kernel.range.zero);
    const auto write = [&](Index i) WEFT_INLINE_LAMBDA {
      to[i] = saturated_byte(bits_of(FilterHead<Out>(head + i, 1).value(sums[i]) + rounding_shift<float>), offset);
    };
    if (count == strip_rows) {
      WEFT_UNROLL
      for (Index i = 0; i < strip_rows; ++i) write(i);
    } else {
      for (Index i = 0; i < count; ++i) write(i);
    }
    const auto [zero, least, most] = kernel.range;
    if (least == 0 && most == 255) return;
    for (Index i = 0; i < count; ++i) to[i] = static_cast<Out>(larger(least, smaller<std::int32_t>(to[i], most)));
  } else {
    const float factor = kernel.measured_scale != nullptr ? *kernel.measured_scale : 1;
    for (Index i = 0; i < count; ++i) FilterHead<Out>(head + i, factor).write(Requantizer({}), to + i, sums[i], 1);
  }
}

// All types of results share it.
class ByteConvolver {
 public:
  template <class Out>
  WEFT_INLINE explicit ByteConvolver(const IntegerConvolution<Out>& its)
      : kernel_{its.input,   its.weights,    its.measured_zero, its.measured_scale,   its.output,         its.shape,
                its.strides, its.input_zero, its.range,         its.has_weight_zeros, its.has_small_pairs},
        finish_(finish_strip<Out>),
        filters_(its.shape),
        zero_(its.measured_zero != nullptr ? *its.measured_zero : static_cast<std::uint8_t>(its.input_zero)),
        less_zero_(((0U - zero_) & 0xFFFFU) * 0x00010001U) {}

  WEFT_INLINE void run(Context& context) const { filters_.is_depthwise ? run_depthwise(context) : run_dense(context); }

 private:
  // Four places at a time are widened, word by word in turns, and then meet every filter.
  WEFT_NOINLINE void run_dense(Context& context) const {
    const Index words = filters_.runs * filters_.run_words, places = kernel_.shape.places();
    const Scratch<Words> room(context, (2 * byte_rows + 1) * words);
    if (!room) return;
    Words* const end = room.data() + 2 * byte_rows * words;
    for (Index group = 0; group < filters_.groups; ++group) {
      for (Index first = 0; first < places; first += byte_rows) {
        const Index rows = smaller(byte_rows, places - first);
        Words input_sums[byte_rows];
        for (Index i = 0; i < byte_rows; ++i) {
          input_sums[i] = widen_window(group, first + smaller(i, rows - 1), reinterpret_cast<std::uint8_t*>(end),
                                       room.data() + 2 * i);
        }
        for (Index j = 0; j < filters_.filters; j += strip_rows) {
          const std::int32_t* const head = kernel_.weights + filters_.offset(group, j);
          const Index count = smaller(strip_rows, filters_.filters - j);
          Words sums[byte_rows * strip_rows];
          meet_filters(room.data(), end, head + IntegerFilters::head_lines * strip_rows, count, sums);
          for (Index i = 0; i < rows; ++i) {
            Words* const own = sums + i * strip_rows;
            for (Index k = 0; kernel_.has_weight_zeros && k < count; ++k)
              own[k] -= signed_byte(load_words(head + k), 0) * input_sums[i];
            finish_(kernel_, head, own, count, ((first + i) * filters_.groups + group) * filters_.filters + j);
          }
        }
      }
    }
  }

  // Gives the sum of the window, less the zero point, where the weights have zero points too.
  WEFT_NOINLINE Words widen_window(Index group, Index place, std::uint8_t* bytes, Words* to) const {
    const Index size = 4 * filters_.runs * filters_.run_words, channels = kernel_.shape.in_channels,
                step = kernel_.strides.channel;
    const Index tap_step = kernel_.shape.axes[2].dilation * kernel_.strides.position[3];
    const Index tap_bytes = filters_.taps_in_run > 1 ? channels : 4 * filters_.run_words;
    const bool is_contiguous = (step == 1 || channels == 1) && tap_bytes == channels && tap_step == channels;
    WEFT_LIBC(memset)(bytes, zero_, static_cast<std::size_t>(size));
    const std::uint8_t* window = bytes;
    for_each_tap_line(
        kernel_.shape, kernel_.strides, place, [&](Index tap, Index offset, Index count) WEFT_INLINE_LAMBDA {
          const std::uint8_t* from = kernel_.input + offset + group * channels * step;
          if (step == 1 && channels == size) return static_cast<void>(window = from);
          std::uint8_t* own =
              bytes + tap / filters_.taps_in_run * 4 * filters_.run_words + tap % filters_.taps_in_run * channels;
          if (is_contiguous)
            return static_cast<void>(WEFT_LIBC(memcpy)(own, from, static_cast<std::size_t>(count * channels)));
          for (; count > 0; --count, own += tap_bytes, from += tap_step) {
            for (Index c = 0; c < channels; ++c) own[c] = from[c * step];
          }
        });
    const Words less_zero = less_zero_;
    for (Index at = 0; at < size; at += 4, to += 2 * byte_rows) {
      const Words word = read_word(window + at);
      to[0] = input_pair<0>(word, less_zero);
      to[1] = input_pair<8>(word, less_zero);
    }
    Words sum = 0;
    for (Index at = 0; kernel_.has_weight_zeros && at < size; ++at) sum += static_cast<Words>(window[at] - zero_);
    return sum;
  }

  // The weights are laid out first, as int16 [taps, channels] and less their zero points. Each place lists the taps
  // that meet the input, and then takes four channels at a time.
  WEFT_NOINLINE void run_depthwise(Context& context) const {
    const Index taps = filters_.taps_in_run, channels = filters_.filters, pitch = round_up(channels, 4),
                step = kernel_.strides.channel;
    const bool gathers = step != 1 || pitch != channels;
    const Scratch<std::int16_t> weights(context, taps * pitch);
    const Scratch<std::uint8_t> gathered(context, gathers ? taps * pitch : 0);
    const Scratch<ByteTap> listed(context, taps);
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
      ByteTap* end = listed.data();
      for_each_tap(kernel_.shape, kernel_.strides, place, [&](Index tap, Index offset) WEFT_INLINE_LAMBDA {
        *end = {kernel_.input + offset, weights.data() + tap * pitch};
        if (gathers) {
          std::uint8_t* const own = gathered.data() + tap * pitch;
          for (Index c = 0; c < pitch; ++c) own[c] = end->input[smaller(c, channels - 1) * step];
          end->input = own;
        }
        ++end;
      });
      meet_place(listed.data(), end, place * channels);
    }
  }

  WEFT_NOINLINE void meet_place(const ByteTap* first, const ByteTap* end, Index at) const {
    const std::int32_t* head = kernel_.weights;
    Words sums[strip_rows];
    for (Index c = 0; c < filters_.filters; c += strip_rows, head += filters_.lines() * strip_rows) {
      const Index count = smaller(strip_rows, filters_.filters - c);
      first == end ? static_cast<void>(WEFT_LIBC(memset)(sums, 0, sizeof sums))
                   : meet_channels(first, end, c, count, less_zero_, sums);
      finish_(kernel_, head, sums, count, at + c);
    }
  }

  IntegerConvolution<void> kernel_;
  decltype(&finish_strip<float>) finish_;
  IntegerFilters filters_;
  std::uint8_t zero_;
  Words less_zero_;  // in both halves
};

}  // namespace scalar

template <class Out>
  requires IsScalar<Out>
void run(const IntegerConvolution<Out>& kernel, Context& context) {
  scalar::ByteConvolver(kernel).run(context);
}
#endif

}}  // namespace weft::detail::kernels::WEFT_ISA
