// Inference on whole numbers, as `weft generate` writes it for a quantized model. No gradient passes through these ops.
#pragma once

#include "weft/ops/convolution.hpp"
#include "weft/ops/integer_options.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

template <class D>
using ByteTensor = Any<std::uint8_t, D>;

// The kernels' shape for [N, C, ...], and the result's extents. False if a window does not fit.
WEFT_NOINLINE inline bool integer_shape(const Extents& x, Index groups, Index outputs,
                                        const std::array<integer::Window, 3>& windows, kernels::ConvolutionShape& shape,
                                        Extents& result) {
  if (x.size() < 3 || x.size() > 5 || groups < 1 || x[1] < 1 || outputs < 1 || x[1] % groups != 0 ||
      outputs % groups != 0)
    return false;
  shape = {x[0], groups, x[1] / groups, outputs / groups, {}};
  result = replaced(x, 1, outputs);
  for (int axis = 2; axis < x.size(); ++axis) {
    const auto [kernel, stride, before, after, dilation] = windows[static_cast<std::size_t>(axis - 2)];
    const Index room = x[axis] + before + after - (Index{kernel} - 1) * dilation - 1;
    if (smaller(kernel, smaller(stride, dilation)) < 1 || smaller(before, after) < 0 || room < 0) return false;
    result[axis] = room / stride + 1;
    shape.axes[3 - x.size() + axis] = {x[axis], result[axis], kernel, stride, before, dilation};
  }
  return true;
}

// The scale and the zero point of the input may be operands, where the model measures them.
template <class Out>
struct IntegerLayerOp {
  static constexpr const char* name = "integer_layer";
  static constexpr int required = 2;
  integer::Layer layer;
  bool is_linear;

  template <class D>
  Any<Out, D> forward(Call& call, const ByteTensor<D>& x, const Any<std::int32_t, D>& weights,
                      const Any<float, D>& scale, const ByteTensor<D>& zero) const {
    const Layout& layout = layout_of(x);
    kernels::IntegerConvolution<Out> kernel{
        data_of(x),       data_of(weights), data_of(zero),          data_of(scale),       nullptr, {}, {},
        layer.input_zero, layer.range,      layer.has_weight_zeros, layer.has_small_pairs};
    Extents extents;
    bool fits = false;
    if (!is_linear) {
      fits = integer_shape(layout.extents, layer.groups, layer.outputs, layer.windows, kernel.shape, extents);
      if (fits) kernel.strides = image_strides(layout, x.rank() - 2);
    } else if (x.rank() > 0 && is_row_major(layout)) {
      fits = integer_shape({product(layout.extents, 0, x.rank() - 1), layout.extents.back(), 1}, 1, layer.outputs, {},
                           kernel.shape, extents);
      kernel.strides = {1, {layout.extents.back(), 0, 0, layout.extents.back()}};
      extents = replaced(layout.extents, x.rank() - 1, layer.outputs);
    }
    if (!fits || !is_row_major(layout_of(weights)) ||
        kernels::IntegerFilters(kernel.shape).words() != layout_of(weights).count() ||
        kernel.shape.in_channels * kernels::IntegerFilters::taps_of(kernel.shape) > kernels::most_integer_depth)
      return fail(ErrorCode::shape_mismatch, call.op, ": ", layout.extents, " does not fit the layer");
    Any<Out, D> y = allocate<Out>(call.op, x, extents, is_linear ? Extents() : channels_last_order(x.rank()));
    kernel.output = data_of(y);
    return call.launch(y, kernel);
  }
};

template <class Out>
struct IntegerPoolOp {
  static constexpr const char* name = "integer_pool";
  integer::Pooling pooling;

  template <class D>
  Any<Out, D> forward(Call& call, const ByteTensor<D>& x) const {
    const Layout& layout = layout_of(x);
    const Index channels = x.rank() > 1 ? layout.extents[1] : 0;
    kernels::ConvolutionShape shape{};
    Extents extents;
    if (!integer_shape(layout.extents, channels, channels, pooling.windows, shape, extents) ||
        kernels::IntegerFilters::taps_of(shape) > (1 << 23))
      return fail(ErrorCode::shape_mismatch, call.op, ": ", layout.extents, " does not fit the layer");
    Any<Out, D> y = allocate<Out>(call.op, x, extents, channels_last_order(x.rank()));
    return call.launch(y, kernels::IntegerPool<Out>{data_of(x), data_of(y), shape, image_strides(layout, x.rank() - 2),
                                                    pooling.input_zero, pooling.scale, pooling.range, pooling.sums});
  }
};

// The second operand may be absent.
template <class Out>
struct RescaleOp {
  static constexpr const char* name = "rescale";
  static constexpr int required = 1;
  integer::Coding a, b;
  integer::Range range;

  template <class D>
  Any<Out, D> forward(Call& call, const ByteTensor<D>& x, const ByteTensor<D>& other) const {
    if (other.valid() && shape_of(other) != shape_of(x))
      return fail(ErrorCode::shape_mismatch, call.op, ": ", shape_of(x), " is not ", shape_of(other));
    const Extents order = memory_order(layout_of(x));
    const ByteTensor<D> first = in_order(call.op, x, order), second = in_order(call.op, other, order);
    if (!usable_or_absent(call.op, first, second)) return {};
    Any<Out, D> y = call.allocate<Out>(x, order);
    return call.launch(y, kernels::Rescale<Out>{data_of(first), data_of(second), data_of(y), product(call.extents),
                                                a.zero, b.zero, a.scale, b.scale, range});
  }
};

// The pointers get the scale and the zero point that it measures, or are null.
template <class D>
ByteTensor<D> quantize_values(const char* op, const Any<float, D>& x, float scale, const integer::Range& range,
                              float* measured_scale = nullptr, std::uint8_t* measured_zero = nullptr) {
  if (will_record(x))
    return fail(ErrorCode::autodiff, op,
                ": no gradient passes through bytes: freeze what comes before, or use fake_quantize");
  const Extents order = memory_order(layout_of(x));
  const Any<float, D> dense = in_order(op, x, order);
  const ByteTensor<D> y = allocate<std::uint8_t>(op, dense, shape_of(x), order);
  return launch(y, op,
                kernels::QuantizeValues{data_of(dense), data_of(y), measured_scale, measured_zero, layout_of(x).count(),
                                        scale, range})
             ? y
             : ByteTensor<D>();
}

struct QuantizeOp {
  static constexpr const char* name = "quantize";
  float scale;
  integer::Range range;

  auto forward(Call& call, const auto& x) const { return quantize_values(call.op, x, scale, range); }
};

// The bytes. It writes its last two operands, which are new.
struct MeasuredQuantizeOp {
  static constexpr const char* name = "measured_quantize";

  auto forward(Call& call, const auto& x, const auto& scale, const auto& zero) const {
    return quantize_values(call.op, x, 1, {}, data_of(scale), data_of(zero));
  }
};

template <class Out, class D>
WEFT_NOINLINE Any<Out, D> integer_layer(const integer::Layer& layer, bool is_linear, const ByteTensor<D>& x,
                                        const Any<std::int32_t, D>& weights,
                                        const Any<float, D>& scale = absent<float, D>(),
                                        const ByteTensor<D>& zero = absent<std::uint8_t, D>()) {
  static_assert(std::is_same_v<Out, std::uint8_t> || std::is_same_v<Out, float> || std::is_same_v<Out, std::int32_t>,
                "an integer layer gives uint8, float or int32");
  return apply(is_linear ? "integer::linear" : "integer::convolve", IntegerLayerOp<Out>{layer, is_linear},
               is_linear ? contiguous(x) : x, weights, scale, zero);
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft::integer { inline namespace WEFT_CONFIG {

/// x / scale, as bytes.
template <class S, class D>
Tensor<S, std::uint8_t, D> quantize(const Tensor<S, float, D>& x, float scale, const Range& range) {
  return detail::shaped<S>(detail::apply("integer::quantize", detail::QuantizeOp{scale, range}, detail::erased(x)));
}

/// What the bytes stand for: as float, or with `Out` as uint8, as bytes again.
template <class Out = float, class S, class D>
Tensor<S, Out, D> rescale(const Tensor<S, std::uint8_t, D>& x, const Coding& coding, const Range& range = {}) {
  return detail::shaped<S>(detail::apply("integer::rescale", detail::RescaleOp<Out>{coding, {}, range},
                                         detail::erased(x), detail::absent<std::uint8_t, D>()));
}

/// The same for the sum of two tensors of one shape.
template <class Out = std::uint8_t, class S, class Other, class D>
Tensor<S, Out, D> add(const Tensor<S, std::uint8_t, D>& a, const Coding& of_a, const Tensor<Other, std::uint8_t, D>& b,
                      const Coding& of_b, const Range& range = {}) {
  return detail::shaped<S>(
      detail::apply("integer::add", detail::RescaleOp<Out>{of_a, of_b, range}, detail::erased(a), detail::erased(b)));
}

/// [N, C, ...] to [N, outputs, ...]. `Out` is uint8, float, or int32 for the bare sums.
template <class Out = std::uint8_t, class S, class W, class D>
Tensor<AnyShape, Out, D> convolve(const Tensor<S, std::uint8_t, D>& x, const Tensor<W, std::int32_t, D>& weights,
                                  const Layer& layer) {
  return detail::integer_layer<Out>(layer, false, detail::erased(x), detail::erased(weights));
}

/// [..., in] to [..., outputs], likewise.
template <class Out = std::uint8_t, class S, class W, class D>
Tensor<AnyShape, Out, D> linear(const Tensor<S, std::uint8_t, D>& x, const Tensor<W, std::int32_t, D>& weights,
                                const Layer& layer) {
  return detail::integer_layer<Out>(layer, true, detail::erased(x), detail::erased(weights));
}

/// Pools [N, C, ...]. `Out` is uint8 or float.
template <class Out = std::uint8_t, class S, class D>
Tensor<AnyShape, Out, D> pool(const Tensor<S, std::uint8_t, D>& x, const Pooling& pooling) {
  return detail::apply("integer::pool", detail::IntegerPoolOp<Out>{pooling}, detail::erased(x));
}

}}  // namespace weft::integer::WEFT_CONFIG
