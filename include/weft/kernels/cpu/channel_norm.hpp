// Batch, instance and group norm on the CPU. Forward and backward each take three steps: sums over fixed blocks of
// rows, a small step that joins them in order into coefficients for each channel, and a pass that applies those.
#pragma once

#include "weft/kernels/cpu/norm_loops.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

namespace norm {

// A few channels fill no vector, so this many rows are taken as one.
template <class T>
WEFT_INLINE Index rows_joined(const NormChannels& shape) {
  if (freestanding || shape.channels % lanes<T> == 0 || shape.channels > lanes<T> || shape.rows < 16 * lanes<T>)
    return 1;
  return smaller<Index>(shape.rows & -shape.rows, lanes<T>);
}

WEFT_INLINE NormChannels with_rows_joined(NormChannels shape, Index joined) {
  shape.rows /= joined, shape.channels *= joined;
  return shape;
}

// How the rows of one set are cut for summing, and the scratch memory that holds `depth` padded rows for each block.
// Where rows are joined, `shape` is that of the long rows, and each of their parts counts as a block.
template <class T>
struct Blocks {
  static constexpr Index most_rows = 256;

  Index joined;
  NormChannels shape;
  Index count;
  Index pitch;
  Index depth;
  Scratch<T> sums;

  Blocks(Context& context, const NormChannels& whole, Index rows_of_sums)
      : joined(rows_joined<T>(whole)),
        shape(with_rows_joined(whole, joined)),
        count(divide_up(shape.rows, most_rows) * joined),
        pitch(padded<T>(shape.channels)),
        depth(rows_of_sums),
        sums(context, whole.sets * count / joined * depth * pitch + (joined > 1 ? lanes<T> : 0)) {}

  Index channels() const { return shape.channels / joined; }
  Index rows(Index block) const { return smaller(most_rows, shape.rows - block / joined * most_rows); }
  T* of(Index set, Index block) const {
    return sums.data() + (set * count + block) / joined * depth * pitch + block % joined * channels();
  }
};

// Some neighbouring channels of one block. `offset` is that of its first element.
template <class T>
struct Tile {
  Index offset;
  Index rows;
  Index width;
  Index step;     // between rows of the input
  Index channel;  // the first, counted through all the sets
  T* sums;
  Index pitch;  // between rows of sums
};

WEFT_INLINE Team team_of(const Context& context, const NormChannels& shape) {
  return team_for(context, Gate::normalization, shape.sets * shape.rows * shape.channels);
}

template <class T, class Body>
void for_each_tile(Context& context, const Blocks<T>& blocks, const Body& body) {
  constexpr Index most_channels = 256;
  const NormChannels& shape = blocks.shape;
  const Index across = divide_up(shape.channels, most_channels), down = blocks.count / blocks.joined;
  for_each_range(context, team_of(context, shape), Cap::normalization_rows, shape.sets * down * across, 1,
                 [&](Index begin, Index end, int /*worker*/) {
                   for (Index tile = begin; tile < end; ++tile) {
                     const Index set = tile / across / down;
                     const Index block = tile / across % down;
                     const Index channel = tile % across * most_channels;
                     body(Tile<T>{(set * shape.rows + block * blocks.most_rows) * shape.channels + channel,
                                  blocks.rows(block * blocks.joined), smaller(most_channels, shape.channels - channel),
                                  shape.channels, set * shape.channels + channel,
                                  blocks.of(set, block * blocks.joined) + channel, blocks.pitch});
                   }
                 });
}

// Writes two rows of sums over the tile's rows. `adder(at, count)` gives the function `add(offset, first, second)`
// that adds one vector's terms.
template <class T, class Adder>
WEFT_INLINE void sum_down(const Tile<T> tile, Adder adder) {
  T* const seconds = tile.sums + tile.pitch;
  for (Index at = 0; at < tile.width; at += lanes<T>) {
    Pack<T>(0).store(tile.sums + at);
    Pack<T>(0).store(seconds + at);
  }
  for_each_strip<8>(0, tile.rows, [&]<int Rows>(Index row, Strip<Rows>) WEFT_INLINE_LAMBDA {
    for_each_vector<T>(tile.width, [&](Index at, auto count) WEFT_INLINE_LAMBDA {
      const auto add = adder(at, count);
      Pack<T> first(0);
      Pack<T> second(0);
      WEFT_UNROLL
      for (int r = 0; r < Rows; ++r) add(tile.offset + (row + r) * tile.step + at, first, second);
      (Pack<T>::load(tile.sums + at) + first).store(tile.sums + at);
      (Pack<T>::load(seconds + at) + second).store(seconds + at);
    });
  });
}

// Writes the sums of the deviations from a pivot and of their squares, and then the pivot. It is the mean of the first
// 16 rows, so the squares exceed those about the block's own mean at most 17-fold, and one pass cancels little.
template <class T>
void measure_tile(const Tile<T> tile, const T* input) {
  T* const pivots = tile.sums + 2 * tile.pitch;
  const Index sampled = smaller<Index>(tile.rows, 16);
  for_each_vector<T>(tile.width, [&](Index at, auto count) WEFT_INLINE_LAMBDA {
    Pack<T> sum(0);
    for (Index row = 0; row < sampled; ++row) sum += load(input + tile.offset + row * tile.step + at, count);
    (sum / static_cast<T>(sampled)).store(pivots + at);
  });
  sum_down(tile, [&](Index at, auto count) WEFT_INLINE_LAMBDA {
    return [=, pivot = Pack<T>::load(pivots + at)](Index offset, Pack<T>& sum, Pack<T>& squares) WEFT_INLINE_LAMBDA {
      const Pack<T> deviation = load(input + offset, count) - pivot;
      sum += deviation;
      squares = fma(deviation, deviation, squares);
    };
  });
}

// Writes the mean and the biased variance of each channel of one set.
template <class T>
void join_moments(const Blocks<T>& blocks, Index set, T* means, T* variances) {
  const T size = static_cast<T>(blocks.shape.rows * blocks.joined);
  for (Index at = 0; at < blocks.channels(); at += lanes<T>) {
    const auto part = [&](Index block, Index row) {
      return Pack<T>::load(blocks.of(set, block) + row * blocks.pitch + at);
    };
    const Pack<T> origin = part(0, 2);
    const Pack<T> mean =
        origin + sum_in_order<Pack<T>>(blocks.count, [&](Index block) {
                   return fma(part(block, 2) - origin, static_cast<T>(blocks.rows(block)), part(block, 0));
                 }) / size;
    const Pack<T> squares = sum_in_order<Pack<T>>(blocks.count, [&](Index block) {
      const Pack<T> gap = part(block, 2) - mean;
      return fma(gap, fma(gap, static_cast<T>(blocks.rows(block)), part(block, 0) * T(2)), part(block, 1));
    });
    const Index count = smaller<Index>(lanes<T>, blocks.channels() - at);
    mean.store(means + at, count);
    (squares / size).store(variances + at, count);
  }
}

// Gives each of `group` channels the moments of them all.
template <class T>
void merge_moments(T* means, T* variances, Index group) {
  const T size = static_cast<T>(group);
  const Scalar<T> mean = means[0] + sum_in_order<Scalar<T>>(group, [&](Index i) { return means[i] - means[0]; }) / size;
  const Scalar<T> variance =
      sum_in_order<Scalar<T>>(group, [&](Index i) { return fma(means[i] - mean, means[i] - mean, variances[i]); }) /
      size;
  for (Index i = 0; i < group; ++i) {
    means[i] = mean[0];
    variances[i] = variance[0];
  }
}

template <class T>
void update_running(const ChannelNorm<T>& kernel, const T* means, const T* variances) {
  const NormChannels& shape = kernel.shape;
  const T rate = kernel.momentum == kernel.cumulative ? 1 / static_cast<T>(*kernel.batches) : kernel.momentum;
  const auto update = [&](T* running, const T* values, T correction) {
    for (Index channel = 0; channel < shape.channels && running != nullptr; ++channel) {
      const auto sum =
          sum_in_order<Scalar<T>>(shape.sets, [&](Index set) { return values[set * shape.channels + channel]; });
      running[channel] =
          fma(sum * correction / static_cast<T>(shape.sets), rate, Scalar<T>(running[channel]) * (1 - rate))[0];
    }
  };
  update(kernel.running_mean, means, 1);
  update(kernel.running_variance, variances, static_cast<T>(shape.rows) / static_cast<T>(shape.rows - 1));
}

// Calls `body(set)`. The sets are split only where joining their sums is itself much work.
template <class Body>
void for_each_set(Context& context, const NormChannels& shape, Index blocks, const Body& body) {
  const Team team = team_for(context, Gate::normalization, 4 * shape.sets * blocks * shape.channels);
  for_each_range(context, team, Cap::normalization_rows, shape.sets, 1, [&](Index begin, Index end, int /*worker*/) {
    for (Index set = begin; set < end; ++set) body(set);
  });
}

// Where a row would end in the middle of a vector, vectors run on from one row into the next. Each coefficient then has
// a copy that repeats its first channels after its last. Where rows are joined, it has a copy for the long rows.
template <class T>
class Cycles {
 public:
  Cycles(Context& context, const NormChannels& shape)
      : channels_(shape.channels),
        joined_(rows_joined<T>(shape)),
        each_(joined_ > 1 ? shape.sets * channels_ * joined_ : channels_ + lanes<T>),
        wraps_(!freestanding && joined_ == 1 && shape.sets == 1 && channels_ % lanes<T> != 0 &&
               channels_ < 4 * lanes<T> && shape.rows >= 64),
        room_(context, wraps_ || joined_ > 1 ? most_coefficients * each_ : 0) {}

  explicit operator bool() const { return static_cast<bool>(room_); }
  bool wraps() const { return wraps_; }

  const T* of(const T* values, Index sets = 1) {
    if (freestanding || (!wraps_ && joined_ == 1) || values == nullptr) return values;
    T* const copy = room_.data() + used_++ * each_;
    const Index width = wraps_ ? each_ : channels_ * joined_;
    for (Index set = 0; set < sets; ++set) {
      T* const own = copy + set * width;
      for (Index i = 0; i < width; ++i) own[i] = i < channels_ ? values[set * channels_ + i] : own[i - channels_];
    }
    return copy;
  }

 private:
  static constexpr Index most_coefficients = 6;

  Index channels_, joined_, each_;
  bool wraps_;
  Scratch<T> room_;
  Index used_ = 0;
};

// Writes every element. `maker(first, at, count)` gives the function from an offset to the vector that belongs
// there, for channel `at` of the set whose coefficients start at `first`.
template <class T, class Maker>
void map_rows(Context& context, const NormChannels& whole, const Cycles<T>& cycles, T* output, const Maker& maker) {
  const NormChannels shape = with_rows_joined(whole, rows_joined<T>(whole));
  const auto write = [&](Index begin, Index end) {
    // Copies stay in registers, while a store of a vector may change anything that is reached by reference.
    const Maker own_maker = maker;
    const Index channels = shape.channels;
    T* const target = output;
    if (lanes<T> != 1 && !freestanding && cycles.wraps()) {
      const Index advance = lanes<T> % channels;
      Index at = 0;
      return for_each_vector<T>((end - begin) * channels, [&](Index done, auto count) WEFT_INLINE_LAMBDA {
        const Index offset = begin * channels + done;
        store(target + offset, own_maker(0, at, count)(offset), count);
        at += at + advance < channels ? advance : advance - channels;
      });
    }
    for (Index set = begin / shape.rows; begin < end; ++set) {
      const Index stop = smaller(end, (set + 1) * shape.rows);
      for_each_strip<4>(begin, stop, [&]<int Rows>(Index row, Strip<Rows>) WEFT_INLINE_LAMBDA {
        for_each_vector<T>(channels, [&](Index at, auto count) WEFT_INLINE_LAMBDA {
          const auto value = own_maker(set * channels, at, count);
          WEFT_UNROLL
          for (int r = 0; r < Rows; ++r) {
            const Index offset = (row + r) * channels + at;
            store(target + offset, value(offset), count);
          }
        });
      });
      begin = stop;
    }
  };
  const Finisher finisher(context);
  for_each_range(
      context, team_of(context, shape), Cap::normalization_rows, shape.sets * shape.rows, cycles.wraps() ? lanes<T> : 4,
      [&](Index begin, Index end, int /*worker*/) { finisher.in_blocks(begin, end, shape.channels, write); });
}

// output = (input - mean) * scale * weight + bias. Folding the mean into the bias would cancel.
template <class T>
void rescale(Context& context, const NormChannels& shape, Cycles<T>& cycles, const T* input, const T* means,
             const T* scales, const T* weight, const T* bias, T* output) {
  means = cycles.of(means, shape.sets), scales = cycles.of(scales, shape.sets), weight = cycles.of(weight),
  bias = cycles.of(bias);
  map_rows(context, shape, cycles, output, [=](Index first, Index at, auto count) WEFT_INLINE_LAMBDA {
    const Pack<T> mean = load_or<T>(means, first + at, count, 0);
    const Pack<T> scale = load(scales + first + at, count) * load_or<T>(weight, at, count, 1);
    const Pack<T> shift = load_or<T>(bias, at, count, 0);
    return [=](Index offset) WEFT_INLINE_LAMBDA { return fma(load(input + offset, count) - mean, scale, shift); };
  });
}

// The input's gradient is g * weight * scale + (x - mean) * slope + shift. This finds the last two coefficients for
// one group from its channels' sums of g * normalized x, and of g.
template <class T>
void find_slopes(const ChannelNormBackward<T>& kernel, Index first, const T* totals, T scale, T* slopes, T* shifts) {
  const NormChannels& shape = kernel.shape;
  const auto weighted_mean = [&](const T* sums) {
    const auto term = [&](Index i) {
      return Scalar<T>(sums[first + i]) * (kernel.weight ? kernel.weight[first + i] : 1);
    };
    return sum_in_order<Scalar<T>>(shape.group, term)[0] / static_cast<T>(shape.rows * shape.group);
  };
  const T slope = -weighted_mean(totals) * scale * scale;
  const T shift = -weighted_mean(totals + padded<T>(shape.channels)) * scale;
  for (Index i = 0; i < shape.group; ++i) {
    slopes[first + i] = slope;
    shifts[first + i] = shift;
  }
}

// A norm by the running statistics, where it follows another kernel.
inline void follow(const ChannelNorm<float>& kernel, const Fusion& fusion) {
  const Index channels = kernel.shape.channels;
  float* const scales = kernel.statistics + channels;
  const Ending ending{channels, kernel.statistics, scales, kernel.weight, kernel.bias};
  if (fusion.prepared != nullptr) {
    *fusion.prepared = ending;
    return for_each_vector<float>(channels, [&](Index at, auto count) {
      store(kernel.statistics + at, load(kernel.running_mean + at, count), count);
      store(scales + at, inverse_deviations(load(kernel.running_variance + at, count), kernel.eps), count);
    });
  }
  const Region& region = *fusion.region;
  for (Index row = 0; row < region.rows; ++row) {
    const Index end = region.first + row * region.pitch + region.length;
    for (Index first = end - region.length, channel = first % channels; first < end; channel = 0) {
      const Index length = smaller(end - first, channels - channel);
      for_each_vector<float>(length, [&, from = kernel.input + first, to = kernel.output + first](
                                         Index at, auto count) WEFT_INLINE_LAMBDA {
        store(to + at, Ender<float>(ending, channel + at, count).normalized(load(from + at, count)), count);
      });
      first += length;
    }
  }
}

}  // namespace norm

template <class T>
void run(const ChannelNorm<T>& kernel, Context& context) {
  if constexpr (has_endings<T>) {
    const Fusion* const fusion = fusion_of(context);
    if (fusion != nullptr && (fusion->region != nullptr || fusion->prepared != nullptr))
      return norm::follow(kernel, *fusion);
  }
  const NormChannels& shape = kernel.shape;
  const Index count = shape.sets * shape.channels;
  const norm::Blocks<T> blocks(context, shape, shape.measured ? 3 : 0);
  norm::Cycles<T> cycles(context, shape);
  if (!blocks.sums || !cycles) return;
  if (shape.measured && kernel.batches != nullptr) ++*kernel.batches;
  if (count == 0 || shape.rows == 0) return;

  T* const means = kernel.statistics;
  T* const scales = kernel.statistics + count;  // the variances at first
  if (shape.measured) {
    norm::for_each_tile(context, blocks, [&](norm::Tile<T> tile) { norm::measure_tile(tile, kernel.input); });
    norm::for_each_set(context, shape, blocks.count, [&](Index set) {
      const Index first = set * shape.channels;
      norm::join_moments(blocks, set, means + first, scales + first);
      for (Index at = first; at < first + shape.channels && shape.group > 1; at += shape.group) {
        norm::merge_moments(means + at, scales + at, shape.group);
      }
    });
    norm::update_running(kernel, means, scales);
  } else {
    for (Index at = 0; at < count; ++at) {
      means[at] = kernel.running_mean[at % shape.channels];
      scales[at] = kernel.running_variance[at % shape.channels];
    }
  }
  for (Index at = 0; at < count; ++at) scales[at] = norm::inverse_deviation<T>(scales[at], kernel.eps);
  norm::rescale<T>(context, shape, cycles, kernel.input, means, scales, kernel.weight, kernel.bias, kernel.output);
}

template <class T>
void run(const ChannelNormBackward<T>& kernel, Context& context) {
  const NormChannels& shape = kernel.shape;
  const Index sets = shape.rows == 0 ? 0 : shape.sets;
  const Index count = shape.sets * shape.channels;
  const bool sums = shape.measured || kernel.weight_gradient != nullptr || kernel.bias_gradient != nullptr;
  const norm::Blocks<T> blocks(context, shape, sums ? 2 : 0);
  const Index pitch = norm::padded<T>(shape.channels);
  const Scratch<T> totals(context, 2 * sets * pitch);
  const Scratch<T> coefficients(context, 2 * count);
  norm::Cycles<T> cycles(context, shape);
  if (!blocks.sums || !totals || !coefficients || !cycles || shape.channels == 0) return;

  const T* const gradient = kernel.gradient;
  const T* const input = kernel.input;
  const T* const weight = kernel.weight;
  const T* const means = kernel.statistics;
  const T* const scales = kernel.statistics + count;
  T* const slopes = coefficients.data();
  T* const shifts = slopes + count;
  if (sums && sets > 0) {
    const T* const centers = cycles.of(means, shape.sets);
    norm::for_each_tile(context, blocks, [&](norm::Tile<T> tile) {
      norm::sum_down(tile, [=](Index at, auto size) WEFT_INLINE_LAMBDA {
        const Pack<T> mean = load(centers + tile.channel + at, size);
        return [=](Index offset, Pack<T>& products, Pack<T>& sum) WEFT_INLINE_LAMBDA {
          const Pack<T> g = load(gradient + offset, size);
          products = fma(g, load(input + offset, size) - mean, products);
          sum += g;
        };
      });
    });
    norm::for_each_set(context, shape, blocks.count, [&](Index set) {
      const Index first = set * shape.channels;
      T* const own = totals.data() + 2 * set * pitch;
      for (const Index side : {0, 1}) {
        for (Index at = 0; at < shape.channels; at += lanes<T>) {
          const auto term = [&](Index block) {
            return Pack<T>::load(blocks.of(set, block) + side * blocks.pitch + at);
          };
          norm::sum_in_order<Pack<T>>(blocks.count, term).store(own + side * pitch + at);
        }
      }
      for (Index at = 0; at < shape.channels; ++at) own[at] *= scales[first + at];
      for (Index at = shape.channels; at < pitch; ++at) own[at] = own[pitch + at] = 0;
      for (Index at = 0; at < shape.channels; at += shape.group) {
        norm::find_slopes(kernel, at, own, scales[first + at], slopes + first, shifts + first);
      }
    });
  }
  norm::join_partials(kernel.weight_gradient, kernel.bias_gradient, shape.channels, totals.data(), sets);

  if (kernel.input_gradient == nullptr) return;
  if (!shape.measured)
    return norm::rescale<T>(context, shape, cycles, gradient, nullptr, scales, weight, nullptr, kernel.input_gradient);
  const struct {
    const T *means, *scales, *weight, *slopes, *shifts;
  } each{cycles.of(means, shape.sets), cycles.of(scales, shape.sets), cycles.of(weight), cycles.of(slopes, shape.sets),
         cycles.of(shifts, shape.sets)};
  norm::map_rows(
      context, shape, cycles, kernel.input_gradient, [=](Index first, Index at, auto size) WEFT_INLINE_LAMBDA {
        const Pack<T> mean = load(each.means + first + at, size);
        const Pack<T> scale = load(each.scales + first + at, size) * norm::load_or<T>(each.weight, at, size, 1);
        const Pack<T> slope = load(each.slopes + first + at, size);
        const Pack<T> shift = load(each.shifts + first + at, size);
        return [=](Index offset) WEFT_INLINE_LAMBDA {
          return fma(load(gradient + offset, size), scale, fma(load(input + offset, size) - mean, slope, shift));
        };
      });
}

}}  // namespace weft::detail::kernels::WEFT_ISA
