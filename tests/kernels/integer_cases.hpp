// Seeded integer layers and poolings, against plain loops. It needs no heap, so that a board runs it too.
#pragma once

#include <bit>
#include <cmath>

#include "weft/ops/integer.hpp"

namespace weft::test {

class IntegerCase {
 public:
  IntegerCase(const Cpu& device, unsigned seed) : dev_(device), state_(seed * 2654435761U + 1) {
    const bool is_depthwise = below(4) == 0;
    layer_.groups = is_depthwise ? 2 + below(20) : below(3) == 0 ? 2 + below(2) : 1;
    channels_ = is_depthwise ? 1 : 1 + below(below(2) == 0 ? 5 : 20);
    layer_.outputs = layer_.groups * (is_depthwise ? 1 : 1 + below(layer_.groups == 1 ? 70 : 18));
    shape_ = {1 + below(2), layer_.groups, channels_, layer_.outputs / layer_.groups, {}};
    Extents extents{shape_.batch, channels_ * layer_.groups};
    for (int rank = 1 + below(3), axis = 0; axis < rank; ++axis) {
      const integer::Window window =
          layer_.windows[axis] = {1 + below(rank == 3 ? 2 : 3), 1 + below(2), below(2), below(2), 1 + below(4) / 3};
      const Index reach = (window.kernel - 1) * window.dilation + 1, input = reach + below(rank == 1   ? 40
                                                                                           : rank == 2 ? 6
                                                                                                       : 2);
      shape_.axes[3 - rank + axis] = {input,         (input + window.before + window.after - reach) / window.stride + 1,
                                      window.kernel, window.stride,
                                      window.before, window.dilation};
      extents.push_back(input);
    }
    is_extreme_ = below(4) == 0;
    x_ = detail::from_handle<std::uint8_t, Cpu>(
        detail::allocate_node("x", detail::state_of(dev_), extents,
                              below(3) == 0 ? Extents() : detail::channels_last_order(extents.size()), 1));
    for (Index i = 0; i < x_.numel(); ++i)
      x_.mutable_data()[i] = static_cast<std::uint8_t>(is_extreme_ ? 255 : below(256));
    layer_.input_zero = below(256);
    layer_.range = {below(256), below(20), 255 - below(20)};
    layer_.has_weight_zeros = below(3) == 0;
    layer_.has_small_pairs = below(2) == 0;
    make_weights();
  }

  bool layer_holds() const {
    const auto sums = contiguous(integer::convolve<std::int32_t>(x_, packed_, layer_));
    const auto floats = contiguous(integer::convolve<float>(x_, packed_, layer_));
    const auto bytes = contiguous(integer::convolve<std::uint8_t>(x_, packed_, layer_));
    bool holds = sums.numel() == shape_.outputs();
    for (Index i = 0; holds && i < sums.numel(); ++i) {
      const Index filter = i / places() % layer_.outputs;
      std::int32_t sum = 0;
      for (Index c = 0; c < channels_; ++c) {
        for_each_tap(i, layer_.outputs, filter / shape_.out_channels * channels_ + c, [&](Index tap, int value) {
          sum += (value - layer_.input_zero) *
                 (weights_.data()[(filter * channels_ + c) * taps() + tap] - zero_of(filter));
        });
      }
      const volatile float scaled = static_cast<float>(sum) * scale_of(filter);  // so that it is not fused
      holds = sums.data()[i] == sum && floats.data()[i] == scaled + bias_of(filter) &&
              bytes.data()[i] == rounded((static_cast<float>(sum) + bias_of(filter)) * scale_of(filter));
    }
    return holds;
  }

  bool pools_hold() const {
    const auto largest = contiguous(integer::pool(x_, {false, layer_.windows}));
    const auto totals = contiguous(integer::pool(x_, {true, layer_.windows, layer_.input_zero, 0.13F, layer_.range}));
    bool holds = totals.numel() == shape_.places() * x_.size(1);
    for (Index i = 0; holds && i < totals.numel(); ++i) {
      int most = 0, sum = 0;
      for_each_tap(i, x_.size(1), i / places() % x_.size(1), [&](Index /*tap*/, int value) {
        most = detail::larger(most, value), sum += value - layer_.input_zero;
      });
      holds = largest.data()[i] == most && totals.data()[i] == rounded(static_cast<float>(sum) * 0.13F);
    }
    return holds;
  }

 private:
  using Filters = detail::kernels::IntegerFilters;

  int below(int bound) {
    return static_cast<int>(((state_ = state_ * 1664525U + 1013904223U) >> 8U) % static_cast<unsigned>(bound));
  }
  Index taps() const { return Filters::taps_of(shape_); }
  Index places() const { return shape_.places() / shape_.batch; }
  int zero_of(Index filter) const { return layer_.has_weight_zeros ? static_cast<int>(filter * 37 % 256) - 128 : 0; }
  static float scale_of(Index filter) { return 0.001F / static_cast<float>(1 + filter % 7); }
  static float bias_of(Index filter) { return static_cast<float>(filter * 991 % 5000) - 2500; }

  int rounded(float steps) const {
    const auto [zero, least, most] = layer_.range;
    return detail::smaller<int>(most, detail::larger<int>(least, static_cast<int>(std::nearbyint(steps)) + zero));
  }

  void make_weights() {
    const Filters form(shape_);
    const int limit = layer_.has_small_pairs ? 64 : 128;
    weights_ = empty<std::int8_t>(dev_, {layer_.outputs, channels_, taps()});
    packed_ = zeros<std::int32_t>(dev_, {form.words()});
    for (Index filter = 0; filter < layer_.outputs; ++filter) {
      std::int32_t* const lane = packed_.mutable_data() + form.offset(filter / form.filters, filter % form.filters);
      lane[0] = zero_of(filter) & 255;
      for (Index i = 0; i < channels_ * taps(); ++i) {
        const auto weight =
            static_cast<std::int8_t>(is_extreme_ ? (filter % 2 == 0 ? -limit : limit - 1) : below(2 * limit) - limit);
        const Index tap = i % taps(), byte = tap % form.taps_in_run * channels_ + i / taps();
        weights_.mutable_data()[filter * channels_ * taps() + i] = weight;
        reinterpret_cast<std::int8_t*>(lane + (3 + tap / form.taps_in_run * form.run_words + byte / 4) * 16)[byte % 4] =
            weight;
        lane[0] += (weight - zero_of(filter)) * 256;
      }
      lane[16] = std::bit_cast<std::int32_t>(scale_of(filter));
      lane[32] = std::bit_cast<std::int32_t>(bias_of(filter));
    }
  }

  // For element `i` of a row-major result of `width` channels.
  void for_each_tap(Index i, Index width, Index channel, const auto& use) const {
    for (Index tap = 0; tap < taps(); ++tap) {
      Index offset = i / places() / width * x_.strides()[0] + channel * x_.strides()[1];
      bool is_inside = true;
      for (Index axis = x_.rank() - 1, place = i % places(), rest = tap; axis >= 2; --axis) {
        const detail::kernels::ConvolutionAxis& own = shape_.axes[3 - x_.rank() + axis];
        const Index at = place % own.output * own.stride - own.padding + rest % own.kernel * own.dilation;
        is_inside = is_inside && at >= 0 && at < own.input;
        offset += at * x_.strides()[axis];
        place /= own.output, rest /= own.kernel;
      }
      if (is_inside) use(tap, x_.data()[offset]);
    }
  }

  Cpu dev_;
  unsigned state_;
  integer::Layer layer_;
  Index channels_;
  detail::kernels::ConvolutionShape shape_;
  bool is_extreme_;  // the largest products, which a sum of pairs in 16 bits could not hold
  Tensor<AnyShape, std::uint8_t> x_;
  Tensor<AnyShape, std::int8_t> weights_;
  Tensor<AnyShape, std::int32_t> packed_;
};

}  // namespace weft::test
