// Sums again the results of a convolution that are not finite.
//
// The quick ways multiply by the zeros of the padding, or add and subtract numbers that the definition only
// multiplies. Either can turn an infinity into NaN. A finite result is right as it is, and any other is summed again
// from its own products alone. That takes no scratch memory, and no result depends on the task that it falls in.
#pragma once

#include "weft/kernels/cpu/correlation.hpp"
#include "weft/kernels/cpu/math/basic.hpp"
#include "weft/kernels/cpu/parallel.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

template <class T>
WEFT_INLINE bool needs_mending(T x) {
  return !is_finite(x);
}

template <class T>
WEFT_NOINLINE bool any_needs_mending(const T* from, Index count) {
  using Word = Bits<T, 1>;
  constexpr Word exponent = WEFT_BIT_CAST(Word, infinity<T>);
  Bits<T, lanes<T>> carries{};  // only a full exponent carries into the sign
  for_each_vector<T>(count, [&](Index at, auto some) {
    carries |= (bits_of(load(from + at, some)) & exponent) + (Word{1} << fraction_bits<T>);
  });
  Word words[lanes<T>];
  WEFT_LIBC(memcpy)(words, &carries, sizeof words);
  Word all = 0;
  for (const Word word : words) all |= word;
  return all >> (8 * sizeof(T) - 1) != 0;
}

// The i in [0, count) for which first + i * step lies in [0, extent).
WEFT_INLINE Range places_inside(Index first, Index step, Index count, Index extent) {
  step = larger<Index>(step, 1);  // it is 0 only for a single place
  const Index begin = first < 0 ? (-first - 1) / step + 1 : 0;
  const Index end = first < extent ? smaller(count, (extent - first - 1) / step + 1) : 0;
  return {begin, larger<Index>(end - begin, 0)};
}

// Sums the products of two arrays of four axes, line by line. One NaN tends to reach many results, so it first tries
// the line that gave the last.
template <class T>
class PlainSum {
 public:
  struct Operand {
    const T* data;
    Index offset;
    Four steps;
  };

  // With a job, the second array is its weights, and a line is a tap.
  explicit PlainSum(const Correlation<T>* job = nullptr) : job_(job) {}

  WEFT_NOINLINE T operator()(const Operand& a, const Operand& b, const Four& extents, T start) {
    const auto line = [&](Index number) {
      const Four place{{number / extents[2] / extents[1], number / extents[2] % extents[1], number % extents[2], 0}};
      const T* const left = a.data + (a.offset + place.dot(a.steps));
      const Index offset = b.offset + place.dot(b.steps);
      const T* const right = b.data + offset;
      Pack<double, 1> sum = 0;
      for (Index i = 0; i < extents[3]; ++i) sum = fma(left[i * a.steps[3]], right[i * b.steps[3]], sum);
      return is_nan(sum.raw) && job_ != nullptr && job_->is_blank(offset) ? 0.0 : sum.raw;
    };
    const Index lines = extents[3] > 0 ? extents[0] * extents[1] * extents[2] : 0;
    if (suspect_ < lines && is_nan(line(suspect_))) return not_a_number<T>;
    double total = start;
    for (Index number = 0; number < lines; ++number) {
      total += line(number);
      if (!is_nan(total)) continue;
      suspect_ = number;
      return not_a_number<T>;
    }
    return static_cast<T>(total);
  }

 private:
  const Correlation<T>* job_;
  Index suspect_ = highest<Index>;
};

// Mends some of the result's channels, in a box of positions.
template <class T>
WEFT_COLD void mend(const Correlation<T>& job, const Box& box, Range results) {
  const Sweep& sweep = job.sweep;
  const Channels& channels = job.channels;
  const Filter<T>& filter = job.filter;
  PlainSum<T> sum(&job);
  for (Index number = 0; number < box.size.volume(); ++number) {
    Four position;
    for (Index i = 3, rest = number; i >= 0; rest /= box.size[static_cast<int>(i--)])
      position.values[i] = box.first.values[i] + rest % box.size.values[i];
    Four extents{{0, 0, 0, channels.inputs}};
    Four source_steps{{0, 0, 0, job.strides.channel}};
    Four weight_steps{{0, 0, 0, filter.steps[0]}};
    Index source = position[0] * job.strides.position[0];
    Index weight = 0;
    for (int i = 1; i < 4; ++i) {
      const Index first = sweep.origin[i] + position[i] * sweep.stride[i];
      const Range taps = places_inside(first, sweep.dilation[i], sweep.taps[i], sweep.source[i]);
      extents[i - 1] = taps.count;
      if (taps.count == 0) continue;
      source += (first + taps.first * sweep.dilation[i]) * job.strides.position[i];
      weight += taps.first * filter.steps[i];
      source_steps[i - 1] = taps.count > 1 ? sweep.dilation[i] * job.strides.position[i] : 0;
      weight_steps[i - 1] = filter.steps[i];
    }
    T* const to = job.result + position.dot(job.result_steps);
    for (Index channel = results.first; channel < results.first + results.count; ++channel) {
      if (!needs_mending(to[channel])) continue;
      const Index first_input = channels.depthwise ? channel : channel / channels.columns * channels.inputs;
      to[channel] =
          sum({job.source, source + first_input * job.strides.channel, source_steps},
              {job.weights_of(channel), weight, weight_steps}, extents, job.bias != nullptr ? job.bias[channel] : T{0});
    }
  }
}

template <class T>
WEFT_COLD bool has_finite_weights(const Correlation<T>& job, Index channel) {
  const T* const weights = job.weights_of(channel);
  const Four& taps = job.sweep.taps;
  for (Index tap = 0; tap < taps.volume(); ++tap) {
    const Index first = job.filter.steps.dot({{0, tap / taps[3] / taps[2], tap / taps[3] % taps[2], tap % taps[3]}});
    for (Index input = 0; input < job.channels.inputs; ++input) {
      if (needs_mending(weights[first + input * job.filter.steps[0]])) return false;
    }
  }
  return true;
}

// After the plain sum over a padded box. Only a weight that is not finite can spoil a zero, and it spoils its channel
// at every position, so the first position tells.
template <class T>
WEFT_INLINE void mend_padding(const Correlation<T>& job, const Box& box, Range results) {
  const T* const first = job.result + box.first.dot(job.result_steps);
  if (!any_needs_mending(first + results.first, results.count)) return;
  for (Index channel = results.first; channel < results.first + results.count; ++channel) {
    if (needs_mending(first[channel]) && !has_finite_weights(job, channel)) mend(job, box, {channel, 1});
  }
}

// Mends the gradient of one output channel's weights.
template <class T>
WEFT_COLD void mend(const ConvolutionWeightGradient<T>& kernel, Index channel) {
  const ConvolutionShape& shape = kernel.shape;
  const Sweep sweep = forward_sweep(shape);
  const Index taps = sweep.taps.volume();
  const ImageStrides& x = kernel.input_strides;
  const ImageStrides& g = kernel.output_strides;
  PlainSum<T> sum;
  for (Index tap = 0; tap < taps; ++tap) {
    Four extents{{shape.batch}};
    Four input_steps{{x.position[0]}};
    Index input = channel / shape.out_channels * shape.in_channels * x.channel;
    Index output = channel * g.channel;
    Index rest = tap;
    for (int i = 3; i > 0; rest /= sweep.taps[i--]) {
      const Index first = sweep.origin[i] + rest % sweep.taps[i] * sweep.dilation[i];
      const Range positions = places_inside(first, sweep.stride[i], sweep.positions[i], sweep.source[i]);
      extents[i] = positions.count;
      if (positions.count == 0) continue;
      input += (first + positions.first * sweep.stride[i]) * x.position[i];
      output += positions.first * g.position[i];
      input_steps[i] = positions.count > 1 ? sweep.stride[i] * x.position[i] : 0;
    }
    const Four output_steps{{g.position[0], g.position[1], g.position[2], g.position[3]}};
    T* to = kernel.weight + channel * shape.in_channels * taps + tap;
    for (Index i = 0; i < shape.in_channels; ++i, to += taps, input += x.channel) {
      if (needs_mending(*to))
        *to = sum({kernel.input, input, input_steps}, {kernel.output, output, output_steps}, extents, 0);
    }
  }
}

// Mends each output channel in which one of the first `telling` weights' gradients is not finite.
template <class T>
WEFT_NOINLINE void mend_weights(const ConvolutionWeightGradient<T>& kernel, Index telling, Context& context) {
  const Index channels = kernel.shape.groups * kernel.shape.out_channels;
  if (channels == 0 || context.fault.code != ErrorCode::ok) return;
  const Index patch = kernel.shape.weights() / channels;
  const Index count = smaller(telling, patch);
  const Team team = team_for(context, Gate::convolution, work_of(channels * count, 4));
  for_each_range(context, team, Cap::convolution_positions, channels, 1, [&](Index begin, Index end, int /*worker*/) {
    if (count == patch && !any_needs_mending(kernel.weight + begin * patch, (end - begin) * patch)) return;
    for (Index channel = begin; channel < end; ++channel) {
      const T* const first = kernel.weight + channel * patch;
      if (count == 1 ? needs_mending(*first) : any_needs_mending(first, count)) mend(kernel, channel);
    }
  });
}

}}  // namespace weft::detail::kernels::WEFT_ISA
