// Cuts an integer convolution into tasks. They read the input through tables of offsets, as the float kernels do.
#pragma once

#include "weft/kernels/cpu/fusion.hpp"
#include "weft/kernels/cpu/integer_tile.hpp"
#include "weft/kernels/cpu/product.hpp"
#include "weft/kernels/cpu/scratch.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// The input, channels-last, with its padding and with room to read a word past any run. It is a copy where it must be.
class PaddedBytes {
 public:
  PaddedBytes(const std::uint8_t* input, const ConvolutionShape& shape, const ImageStrides& from, bool reads_past,
              std::uint8_t zero, Context& context)
      : data(input), strides(from), shape_(shape), room_(context, lay_out(reads_past)) {
    if (room_.data() == nullptr) return;
    data = room_.data();
    const Index lines = shape.batch * extents_[0] * extents_[1];
    WEFT_LIBC(memset)(room_.data() + lines * strides.position[2], zero, slack);
    const Team team = team_for(context, Gate::elementwise, lines * strides.position[2] / (from.channel == 1 ? 4 : 1));
    for_each_range(context, team, Cap::elementwise_elements, lines, 1, [&](Index begin, Index end, int) {
      for (Index line = begin; line < end; ++line) copy_line(input, from, line, zero);
    });
  }

  explicit operator bool() const { return static_cast<bool>(room_); }

  // Where the windows of `count` outputs start, from the output `first` on.
  WEFT_INLINE void find_places(Index first, Index count, Index* places) const {
    const ConvolutionAxis* const axes = shape_.axes;
    for (Index done = 0; done < count;) {
      Index offset = 0, rest = first + done;
      const Index end = smaller(count, done + axes[2].output - rest % axes[2].output);
      for (int i = 2; i >= 0; rest /= axes[i--].output)
        offset += rest % axes[i].output * axes[i].stride * strides.position[1 + i];
      for (offset += rest * strides.position[0]; done < end; offset += axes[2].stride * strides.position[3])
        places[done++] = offset;
    }
  }

  WEFT_INLINE Index tap_offset(Index tap) const {
    Index offset = 0;
    for (int i = 2; i >= 0; tap /= shape_.axes[i--].kernel)
      offset += tap % shape_.axes[i].kernel * shape_.axes[i].dilation * strides.position[1 + i];
    return offset;
  }

  const std::uint8_t* data;
  ImageStrides strides;

 private:
  static constexpr Index slack = 64;

  // The bytes of the copy, or 0 if the input will do.
  WEFT_INLINE Index lay_out(bool reads_past) {
    const Index channels = shape_.groups * shape_.in_channels;
    bool copies = reads_past || strides.channel != 1 || (shape_.axes[2].kernel > 1 && strides.position[3] != channels);
    for (int i = 0; i < 3; ++i) {
      const ConvolutionAxis& axis = shape_.axes[i];
      extents_[i] =
          larger(axis.padding + axis.input, (axis.output - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1);
      copies = copies || extents_[i] > axis.input;
    }
    if (!copies) return 0;
    strides = {1, {0, 0, 0, channels}};
    for (int i = 2; i >= 0; --i) strides.position[i] = work_of(strides.position[i + 1], extents_[i]);
    return smaller(work_of(shape_.batch, strides.position[0]), highest<Index> - slack) + slack;
  }

  WEFT_INLINE void copy_line(const std::uint8_t* input, const ImageStrides& from, Index line, std::uint8_t zero) const {
    const Index channels = strides.position[3], width = shape_.axes[2].input;
    const Index h = line % extents_[1] - shape_.axes[1].padding,
                d = line / extents_[1] % extents_[0] - shape_.axes[0].padding;
    std::uint8_t* to = room_.data() + line * strides.position[2];
    const bool is_inside = h >= 0 && h < shape_.axes[1].input && d >= 0 && d < shape_.axes[0].input;
    const Index before = is_inside ? shape_.axes[2].padding * channels : 0,
                after = is_inside ? before + width * channels : 0;
    WEFT_LIBC(memset)(to, zero, static_cast<std::size_t>(before));
    WEFT_LIBC(memset)(to + after, zero, static_cast<std::size_t>(strides.position[2] - after));
    if (!is_inside) return;
    to += before;
    input += line / extents_[1] / extents_[0] * from.position[0] + d * from.position[1] + h * from.position[2];
    const Index step = from.position[3];
    if (from.channel == 1 && step == channels)
      return static_cast<void>(WEFT_LIBC(memcpy)(to, input, static_cast<std::size_t>(width * channels)));
    for (Index c = 0; c < channels; ++c, input += from.channel) {
      for (Index w = 0; w < width; ++w) to[w * channels + c] = input[w * step];
    }
  }

  const ConvolutionShape& shape_;
  Index extents_[3];
  Scratch<std::uint8_t> room_;
};

template <class Out>
class IntegerConvolver {
 public:
  IntegerConvolver(const IntegerConvolution<Out>& kernel, Context& context)
      : kernel_(kernel),
        filters_(kernel.shape),
        zero_(kernel.measured_zero != nullptr ? *kernel.measured_zero : static_cast<std::uint32_t>(kernel.input_zero)),
        factor_(kernel.measured_scale != nullptr ? *kernel.measured_scale : 1),
        how_(has_quads(context)       ? Dot::quads
             : kernel.has_small_pairs ? Dot::small_pairs
                                      : Dot::halves),
        input_(kernel.input, kernel.shape, kernel.strides,
               filters_.is_depthwise ? filters_.filters % lanes<float> != 0 : filters_.run_bytes % 4 != 0,
               static_cast<std::uint8_t>(zero_), context),
        offsets_(context, filters_.is_depthwise ? filters_.taps_in_run : filters_.runs),
        finisher_(context) {
    if (input_ && offsets_) filters_.is_depthwise ? run_depthwise(context) : run_dense(context);
  }

 private:
  static constexpr Index most_places = 11 * integer_rows;

  void run_dense(Context& context) const {
    for (Index run = 0; run < filters_.runs; ++run)
      offsets_.data()[run] = input_.tap_offset(run * filters_.taps_in_run);
    const Index places = kernel_.shape.places(), n = filters_.filters;
    const Team team =
        team_for(context, Gate::convolution,
                 work_of(larger<Index>(places, 8), kernel_.shape.weights()) / 4 + kernel_.shape.outputs() * 8);
    // Large weights are read once for as many places as can be. Small ones stay in the cache, and tasks take whole
    // rows.
    const bool is_large = filters_.words() > 32 * 1024 || places < 4 * integer_rows * team.workers;
    const Index rows = capped(context, Cap::convolution_positions,
                              is_large ? even_block(places, most_places, integer_rows) : 2 * integer_rows);
    const Index columns = is_large ? larger(integer_panel, strip_rows) : n;
    const Index row_tasks = divide_up(places, rows), column_tasks = divide_up(n, columns);
    for_each_task(context, team, row_tasks * filters_.groups * column_tasks, [&](Index number, int /*worker*/) {
      const Index j = number % column_tasks * columns, group = number / column_tasks % filters_.groups;
      const Index first = number / column_tasks / filters_.groups * rows;
      dense_task(first, smaller(rows, places - first), group, j, smaller(n, j + columns));
    });
  }

  WEFT_NOINLINE void dense_task(Index first, Index count, Index group, Index begin, Index end) const {
    const Index width = filters_.groups * filters_.filters;
    const std::uint8_t* const input = input_.data + group * kernel_.shape.in_channels;
    Index places[most_places];
    input_.find_places(first, count, places);
    for (Index i = count; i % integer_rows != 0; ++i) places[i] = places[count - 1];
    std::uint32_t input_sums[most_places];
    for (Index i = 0; kernel_.has_weight_zeros && i < count; ++i) input_sums[i] = sum_of_window(input + places[i]);

    alignas(64) std::int32_t sums[integer_rows * integer_panel];
    for (Index j = begin; j < end; j += integer_panel) {
      const Index columns = smaller(integer_panel, end - j);
      IntegerTiles job{input, places, 0, offsets_.data(), filters_.runs, filters_.run_words, {}, sums};
      for (Index at = 0; at < columns; at += lanes<float>) {
        job.weights[at / lanes<float>] =
            kernel_.weights + filters_.offset(group, j + at) + IntegerFilters::head_lines * strip_rows;
      }
      for (Index i = 0; i < count; i += integer_rows, job.places += integer_rows) {
        job.rows = smaller(integer_rows, count - i);
        run_integer_panel(how_, job, columns);
        Out* const to = kernel_.output + (first + i) * width + group * filters_.filters + j;
        for_each_vector<float>(columns, [&](Index at, auto size) WEFT_INLINE_LAMBDA {
          finish(kernel_.weights + filters_.offset(group, j + at), sums + at, input_sums + i, job.rows, to + at, width,
                 size);
        });
      }
    }
    finisher_({first * width + group * filters_.filters + begin, end - begin, count, width});
  }

  WEFT_INLINE std::uint32_t sum_of_window(const std::uint8_t* window) const {
    Words sums{};
    for (Index run = 0; run < filters_.runs; ++run) {
      for_each_vector<float>(filters_.run_bytes, [&](Index at, auto count) WEFT_INLINE_LAMBDA {
        sums += load_narrow(window + offsets_.data()[run] + at, count);
      });
    }
    return sum_lanes(Pack<std::uint32_t, lanes<float>>::from(sums));
  }

  // The sum of (x - zero) * (w - its zero), from that of x * w.
  WEFT_INLINE void finish(const std::int32_t* head, const std::int32_t* sums, const std::uint32_t* input_sums,
                          Index rows, Out* to, Index pitch, Index count) const {
    const Requantizer requantizer(kernel_.range);
    const FilterHead<Out> filter(head, factor_);
    const Words weight_zeros = signed_byte(load_words(head), 0),
                weight_sums = (Words)((SignedWords)load_words(head) >> 8);
    Words excess = weight_sums * zero_;
    if (how_ == Dot::quads)
      excess -=
          (weight_sums + weight_zeros * static_cast<std::uint32_t>(filters_.runs * filters_.run_bytes)) * quad_offset;
    if (kernel_.has_weight_zeros) {
      for (Index i = 0; i < rows; ++i)
        filter.write(requantizer, to + i * pitch,
                     load_words(sums + i * integer_panel) - excess - weight_zeros * input_sums[i], count);
    } else {
      for (Index i = 0; i < rows; ++i)
        filter.write(requantizer, to + i * pitch, load_words(sums + i * integer_panel) - excess, count);
    }
  }

  // Each lane is a channel. The weights are laid out first, as int16 for each tap and less their zero points.
  void run_depthwise(Context& context) const {
    const Index taps = filters_.taps_in_run, channels = filters_.filters, places = kernel_.shape.places();
    const Scratch<std::int32_t> weights(context, round_up(channels, lanes<float>) * taps);
    if (!weights) return;
    for (Index tap = 0; tap < taps; ++tap) offsets_.data()[tap] = input_.tap_offset(tap);
    for (Index c = 0; c < channels; c += lanes<float>) {
      const std::int32_t* const head = kernel_.weights + filters_.offset(0, c);
      for (Index tap = 0; tap < taps; ++tap) {
        const Words weight =
            signed_byte(load_words(head + (IntegerFilters::head_lines + tap / 4) * strip_rows), tap % 4);
        store_words(weights.data() + c * taps + tap * lanes<float>,
                    (weight - signed_byte(load_words(head), 0)) & 0xFFFFU);
      }
    }
    const Team team = team_for(context, Gate::convolution, work_of(places * channels, 4 * taps));
    for_each_range(context, team, Cap::convolution_positions, places, 8, [&](Index begin, Index end, int) {
      for (Index first = begin; first < end; first += integer_rows)
        depthwise_task(weights.data(), first, smaller(integer_rows, end - first));
    });
  }

  WEFT_NOINLINE void depthwise_task(const std::int32_t* weights, Index first, Index count) const {
    constexpr int rows = 4;
    const Index taps = filters_.taps_in_run, channels = filters_.filters;
    const Index* const offsets = offsets_.data();
    Out* const output = kernel_.output + first * channels;
    Index places[integer_rows];
    input_.find_places(first, count, places);
    for (Index i = count; i % rows != 0; ++i) places[i] = places[count - 1];
    const Requantizer requantizer(kernel_.range);
    for_each_vector<float>(channels, [&](Index c, auto size) WEFT_INLINE_LAMBDA {
      const std::int32_t* const head = kernel_.weights + filters_.offset(0, c);
      const FilterHead<Out> filter(head, factor_);
      const Words start = Words{} - (Words)((SignedWords)load_words(head) >> 8) * zero_;
      const std::uint8_t* const input = input_.data + c;
      for (Index row = 0; row < count; row += rows) {
        const std::uint8_t* lines[rows];
        Words sums[rows];
        WEFT_UNROLL
        for (int i = 0; i < rows; ++i) lines[i] = opaque(input + places[row + i]), sums[i] = start;
        for (Index tap = 0; tap < taps; ++tap) {
          const Words weight = load_words(weights + c * taps + tap * lanes<float>);
          WEFT_UNROLL
          for (int i = 0; i < rows; ++i) sums[i] += multiply_halves(load_narrow(lines[i] + offsets[tap]), weight);
        }
        WEFT_UNROLL
        for (int i = 0; i < rows; ++i) {
          if (row + i < count) filter.write(requantizer, output + (row + i) * channels + c, sums[i], size);
        }
      }
    });
    finisher_({first * channels, count * channels});
  }

  const IntegerConvolution<Out>& kernel_;
  IntegerFilters filters_;
  std::uint32_t zero_;
  float factor_;
  Dot how_;
  PaddedBytes input_;
  Scratch<Index> offsets_;  // of each run or, in a depthwise layer, of each tap
  Finisher finisher_;
};

template <class Out>
void run(const IntegerConvolution<Out>& kernel, Context& context) {
  if (kernel.shape.outputs() > 0) IntegerConvolver<Out>(kernel, context);
}

}}  // namespace weft::detail::kernels::WEFT_ISA
