// Cuts a convolution's positions into boxes, and presents each box's patches to the tile as tables of offsets.
//
// The batch counts as the first of four axes of position, with one tap.
#pragma once

#include "weft/kernels/convolution.hpp"
#include "weft/kernels/cpu/channels.hpp"
#include "weft/kernels/cpu/product.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

struct Four {
  Index values[4];

  WEFT_INLINE Index& operator[](int axis) { return values[axis]; }
  WEFT_INLINE Index operator[](int axis) const { return values[axis]; }
  WEFT_INLINE Index volume() const { return work_of(work_of(values[0], values[1]), work_of(values[2], values[3])); }

  WEFT_INLINE Index dot(const Four& other) const {
    return values[0] * other[0] + values[1] * other[1] + values[2] * other[2] + values[3] * other[3];
  }

  // The steps of a dense array with these extents, whose elements are `pitch` apart.
  WEFT_INLINE Four dense_steps(Index pitch) const {
    return {{pitch * values[3] * values[2] * values[1], pitch * values[3] * values[2], pitch * values[3], pitch}};
  }
};

// Writes the offset of each element of an array, in row-major order.
WEFT_NOINLINE inline void fill_offsets(Index* to, Four extents, Four steps) {
  for (Index i = 0; i < extents[0]; ++i) {
    for (Index j = 0; j < extents[1]; ++j) {
      for (Index k = 0; k < extents[2]; ++k) {
        for (Index l = 0; l < extents[3]; ++l) *to++ = steps.dot({{i, j, k, l}});
      }
    }
  }
}

// Position p meets tap t at origin + p * stride + t * dilation of an image with the extents `source`.
struct Sweep {
  Four source, positions, taps, stride, dilation, origin;

  // The extents of the source that a box of positions reads.
  WEFT_INLINE Four window(const Four& box) const {
    Four extents;
    for (int i = 0; i < 4; ++i) extents[i] = (box[i] - 1) * stride[i] + (taps[i] - 1) * dilation[i] + 1;
    return extents;
  }

  WEFT_INLINE bool needs_padding() const {
    const Four extents = window(positions);
    for (int i = 0; i < 4; ++i) {
      if (origin[i] < 0 || origin[i] + extents[i] > source[i]) return true;
    }
    return false;
  }
};

// Meets each position of an image once.
WEFT_INLINE Sweep plain_sweep(const Four& extents) {
  const Four ones{{1, 1, 1, 1}};
  return {extents, extents, ones, ones, ones, {}};
}

inline Sweep forward_sweep(const ConvolutionShape& shape) {
  Sweep sweep = plain_sweep({{shape.batch, 1, 1, 1}});
  for (int i = 1; i < 4; ++i) {
    const ConvolutionAxis& axis = shape.axes[i - 1];
    sweep.source[i] = axis.input;
    sweep.positions[i] = axis.output;
    sweep.taps[i] = axis.kernel;
    sweep.stride[i] = axis.stride;
    sweep.dilation[i] = axis.dilation;
    sweep.origin[i] = -axis.padding;
  }
  return sweep;
}

struct Box {
  Four first, size;
};

// Whole images, bands of lines, or parts of a line. Only a box's slowest axis can be cut short, so one table of
// offsets serves every box, and a box's positions follow one another in a dense image.
struct Boxes {
  Four positions, size, counts;

  // Boxes of at most `most` positions. They shrink further while that helps a window of `channels` fit `room`.
  WEFT_NOINLINE Boxes(const Sweep& sweep, Index most, Index channels, Index room) : Boxes(sweep.positions, most) {
    constexpr Index least = 32;
    while (sweep.window(size).volume() > room / larger<Index>(channels, 1) && (most /= 2) >= least) {
      const Boxes halves(positions, most);
      if (sweep.window(halves.size).volume() / 3 <= sweep.window(size).volume() / 4) *this = halves;
    }
  }

  WEFT_INLINE Index count() const { return counts.volume(); }

  WEFT_INLINE Box operator[](Index number) const {
    Box box;
    for (int i = 3; i >= 0; number /= counts[i--]) {
      box.first[i] = number % counts[i] * size[i];
      box.size[i] = smaller(size[i], positions[i] - box.first[i]);
    }
    return box;
  }

 private:
  WEFT_INLINE Boxes(const Four& all, Index most) : positions(all) {
    for (int i = 3; i >= 0; --i) {
      size[i] = even_block(all[i], most);
      counts[i] = divide_up(all[i], size[i]);
      most = counts[i] == 1 ? most / size[i] : 1;
    }
  }
};

// Reads an image box by box: where it lies, or from a zero-padded channels-last copy of each box's window.
template <class T>
class Patches {
 public:
  // A box is read for at most `channels` channels at once.
  WEFT_NOINLINE Patches(const T* data, const ImageStrides& strides, const Sweep& sweep, const Four& box, Index channels,
                        bool always_stage)
      : data_(data), channel_step_(strides.channel), sweep_(sweep) {
    for (int i = 0; i < 4; ++i) source_steps_[i] = strides.position[i];
    steps_ = source_steps_;
    const bool empty = channels == 0 || sweep.taps.volume() == 0;
    if (empty || !(always_stage || sweep.needs_padding() || (strides.channel != 1 && channels > 1))) return;
    const Index pitch = spread_pitch<T>(channels);
    staging_size_ = work_of(sweep.window(box).volume(), pitch);
    if (staging_size_ < highest<Index>) steps_ = sweep.window(box).dense_steps(pitch);
  }

  // The elements of scratch that `read` needs.
  WEFT_INLINE Index staging_size() const { return staging_size_; }

  // From one pixel of what `read` gives to the next along an axis.
  WEFT_INLINE Index step(int axis) const { return steps_[axis]; }

  // From each position of a box to the next along each axis.
  WEFT_INLINE Four position_steps(const Four& box) const {
    Four steps;
    for (int i = 0; i < 4; ++i) steps[i] = box[i] > 1 ? steps_[i] * sweep_.stride[i] : 0;
    return steps;
  }

  // The offsets within a patch, by channel and then by tap, which is the order of the weights.
  WEFT_INLINE void fill_patch_offsets(Index* to, Index channels) const {
    Four extents = sweep_.taps;
    Four steps{{1}};
    extents[0] = channels;
    for (int i = 1; i < 4; ++i) steps[i] = extents[i] > 1 ? steps_[i] * sweep_.dilation[i] : 0;
    fill_offsets(to, extents, steps);
  }

  // Where the offsets start from, for a box and a range of channels.
  WEFT_NOINLINE const T* read(const Box& box, Range range, T* staging) const {
    const auto [channel, channels] = range;
    if (channels == 0 || sweep_.taps.volume() == 0) return nullptr;
    const T* const data = data_ + channel * channel_step_;
    Four first;
    for (int i = 0; i < 4; ++i) first[i] = sweep_.origin[i] + box.first[i] * sweep_.stride[i];
    if (staging_size_ == 0) return data + first.dot(source_steps_);

    const Four window = sweep_.window(box.size);
    const Index pitch = steps_[3];
    const Index begin = smaller(larger<Index>(-first[3], 0), window[3]);
    const Index end = larger(begin, smaller(window[3], sweep_.source[3] - first[3]));
    const auto inside = [&](int axis, Index at) { return at >= 0 && at < sweep_.source[axis]; };
    const auto clear = [&](T* to, Index pixels) {
      if (pixels > 0) WEFT_LIBC(memset)(to, 0, static_cast<std::size_t>(pixels * pitch) * sizeof(T));
    };
    for (Index i = 0; i < window[0]; ++i) {
      for (Index j = 0; j < window[1]; ++j) {
        for (Index k = 0; k < window[2]; ++k) {
          T* const line = staging + steps_.dot({{i, j, k, 0}});
          if (begin == end || !inside(1, first[1] + j) || !inside(2, first[2] + k)) {
            clear(line, window[3]);
            continue;
          }
          const T* const from =
              data + source_steps_.dot({{first[0] + i, first[1] + j, first[2] + k, first[3] + begin}});
          clear(line, begin);
          copy_matrix<T>({from, source_steps_[3], channel_step_}, end - begin, channels, line + begin * pitch, pitch);
          clear(line + end * pitch, window[3] - end);
        }
      }
    }
    return staging;
  }

  // The memory that `read` will touch for a box, or none where most of what lies between would go unused.
  WEFT_NOINLINE Lookahead::Span span(const Box& box, Range range) const {
    const auto [channel, channels] = range;
    if (freestanding || channels == 0 || channel_step_ != 1 || sweep_.taps.volume() == 0) return {};
    const Four window = sweep_.window(box.size);
    Index first = channel;
    Index size = channels;
    for (int i = 0; i < 4; ++i) {
      const Index start = sweep_.origin[i] + box.first[i] * sweep_.stride[i];
      const Index begin = larger<Index>(start, 0);
      const Index end = smaller(start + window[i], sweep_.source[i]);
      if (begin >= end) return {};
      first += begin * source_steps_[i];
      size += (end - begin - 1) * source_steps_[i];
    }
    if (size / 4 > work_of(window.volume(), channels)) return {};
    return Lookahead::of(data_ + first, size);
  }

 private:
  const T* data_;
  Index channel_step_;
  Four source_steps_;
  Sweep sweep_;
  Four steps_;
  Index staging_size_ = 0;
};

// The elements that a window should fit in, to stay in the second cache.
template <class T>
inline constexpr Index window_room = (freestanding ? 2 : 192) * 1024 / static_cast<Index>(sizeof(T));

}}  // namespace weft::detail::kernels::WEFT_ISA
