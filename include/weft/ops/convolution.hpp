// Convolution and transposed convolution in one to three dimensions. Results are channels-last in their strides.
#pragma once

#include "weft/ops/convolution_rule.hpp"
#include "weft/ops/primitives.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// [N, C, ...] or [C, ...] with `rank` spatial axes.
inline kernels::ImageStrides image_strides(const Layout& x, int rank) {
  const int channel = x.rank() - rank - 1;
  kernels::ImageStrides strides{x.strides[channel], {channel == 1 ? x.strides[0] : 0}};
  for (int axis = 0; axis < rank; ++axis) strides.position[4 - rank + axis] = x.strides[channel + 1 + axis];
  return strides;
}

// A convolution has an input, an output and a weight, and each can be computed from the other two. The gradients of
// each of those ops are the other two, so derivatives of any order work. This one gives the output or, transposed, the
// input.
struct ConvolutionOp {
  static constexpr const char* name = "convolution";
  static constexpr const char* operands[] = {"input", "weight", "bias"};
  static constexpr int required = 2;
  ConvSettings settings;
  Extents extents{};  // of a gradient, which the settings may not decide

  Verdict rule(const Extents& x, const Extents& weight, const Extents& bias) const {
    return extents.empty() ? conv_rule(settings, x, weight, bias) : extents;
  }

  Failure refuse(const Call& call) const {
    const auto& [rank, transposed, known, stride, padding, output_padding, dilation, groups, same] = settings;
    return call.refuse(", stride ", stride, ", padding ", same ? Piece("same") : Piece(padding),
                       transposed ? ", output_padding " : "", transposed ? Piece(output_padding) : Piece(""),
                       ", dilation ", dilation, ", groups ", groups);
  }

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& x, const Any<T, D>& weight, const Any<T, D>& bias) const {
    const Any<T, D> filter = row_major(call.op, weight);
    const Any<T, D> offsets = row_major(call.op, bias);
    if (!usable_or_absent(call.op, filter, offsets)) return {};
    Any<T, D> y = call.allocate<T>(x, channels_last_order(x.rank(), x.rank() - settings.rank - 1));
    const auto run = [&](auto kernel, const Extents& input, const Extents& output) {
      const kernels::ConvolutionShape shape = conv_shape(settings, input, weight.shape(), output);
      kernel = {data_of(x), data_of(filter), data_of(offsets),
                data_of(y), shape,           image_strides(layout_of(x), settings.rank)};
      return launch(y, call.op, kernel) ? saving(call, y, {for_input(1, x), for_input(0, weight)}) : Any<T, D>();
    };
    if (!settings.transposed) return run(kernels::Convolution<T>{}, x.shape(), call.extents);
    return run(kernels::ConvolutionInputGradient<T>{}, call.extents, x.shape());
  }

  void backward(auto& pass) const;
};

// The image with `extents`, or with those of the rule, that lies on the other side of the weight from `x`.
template <class T, class D>
WEFT_NOINLINE Any<T, D> convolved(const char* op, ConvSettings settings, bool transposed, const Extents& extents,
                                  const Any<T, D>& x, const Any<T, D>& weight, const Any<T, D>& bias = absent<T, D>()) {
  settings.transposed = transposed;
  return apply(op, ConvolutionOp{settings, extents}, x, weight, bias);
}

// Sums the products of the input and the output. A bias that is not null gets the output's sum for each channel, which
// no tape follows.
struct ConvolutionWeightOp {
  static constexpr const char* name = "convolution_weight";
  ConvSettings settings;
  Extents extents;

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& input, const Any<T, D>& output, Any<T, D>* bias) const {
    Any<T, D> sums = call.allocate<T>(input);
    if (bias != nullptr && !(*bias = allocate<T>(call.op, input, extents[0])).valid()) return {};
    const auto strides = [&](const Any<T, D>& image) { return image_strides(layout_of(image), settings.rank); };
    const kernels::ConvolutionShape shape = conv_shape(settings, input.shape(), extents, output.shape());
    const kernels::ConvolutionWeightGradient<T> kernel{
        data_of(input), data_of(output), data_of(sums),  bias != nullptr ? data_of(*bias) : nullptr,
        shape,          strides(input),  strides(output)};
    if (!launch(sums, call.op, kernel)) return {};
    return saving(call, sums, {for_input(1, input), for_input(0, output)});
  }

  void backward(auto& pass) const {
    for (int i = 0; i < 2; ++i) {
      if (pass.wants(i))
        pass.give(i, convolved(pass.op(), settings, i == 0, pass.shape(i), pass.saved(1 - i), pass.gradient()));
    }
  }
};

void ConvolutionOp::backward(auto& pass) const {
  const char* op = pass.op();
  const auto g = pass.gradient();
  const bool transposed = settings.transposed;
  // The weight's kernel has the gradient in its cache, so it sums the bias's too where it can.
  const bool together = pass.wants(1) && pass.wants(2) && !transposed && !pass.recorded();
  decltype(pass.gradient()) bias;
  if (pass.wants(1)) {
    const auto x = pass.saved(0);
    pass.give(1, apply(op, ConvolutionWeightOp{settings, pass.shape(1)}, transposed ? g : x, transposed ? x : g,
                       together ? &bias : nullptr));
  }
  const unsigned others = axes_mask({}, g.rank()) - (1U << (g.rank() - settings.rank - 1));
  if (pass.wants(2)) pass.give(2, together ? std::move(bias) : sum_over(op, g, {others}));
  if (pass.wants(0)) pass.give(0, convolved(op, settings, !transposed, pass.shape(0), g, pass.saved(1)));
}

constexpr const char* conv_name(int rank, bool transposed) {
  if (transposed) return rank == 1 ? "conv_transpose1d" : rank == 2 ? "conv_transpose2d" : "conv_transpose3d";
  return rank == 1 ? "conv1d" : rank == 2 ? "conv2d" : "conv3d";
}

// The settings are not `known` after an error.
inline ConvSettings conv_settings(int rank, const ConvOptions& options) {
  const auto& padding = Access::state(options.padding);
  const std::string_view word = padding.word;
  const bool valid = !padding.by_word || word == "same" || word == "valid";
  if (!valid) {
    fail(ErrorCode::invalid_argument, conv_name(rank, false), ": padding is \"", padding.word,
         "\", and must be numbers, \"same\" or \"valid\"");
  }
  return {rank, false, valid, options.stride, padding.sizes, 0, options.dilation, options.groups, word == "same"};
}

inline ConvSettings conv_settings(int rank, const ConvTransposeOptions& options) {
  return {rank, true, true, options.stride, options.padding, options.output_padding, options.dilation, options.groups};
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> conv_any(const ConvSettings& settings, const Any<T, D>& x, const Any<T, D>& weight,
                                 const Any<T, D>& bias) {
  static_assert(is_floating<T>, "convolution: the elements must be floating-point: use cast<float>(x)");
  if (!settings.known) return {};
  if (const Quantized* quantized = quantized_of(node_of(weight));
      quantized != nullptr && quantized->ops->convolve != nullptr)
    return from_quantized<T, D>(
        quantized->ops->convolve(settings, for_quantized(x), *node_of(weight), for_quantized(bias)));
  return convolved(conv_name(settings.rank, settings.transposed), settings, settings.transposed, {}, x, weight, bias);
}

// `Static` is what the compiler knows of the settings, as `conv_settings_of` reads it.
template <class Static, class X, class W, class B, class Erased>
auto typed_conv(const X& x, const W& weight, const B& bias, const Erased& erased_op) {
  using Rule = ShapeRule<static_conv_rule, Static, ShapeOf<X>, ShapeOf<W>, ShapeOr<B, Shape<dyn>>>;
  static_assert(same_extent<Rule::got, Rule::want>,
                "convolution: the input's rank and channels must be the weight's, the bias must have the result's "
                "channels, the options must be valid, and the kernel must fit in the padded input");
  if constexpr (same_kind<X, W>) {
    return result<typename Rule::Result, X>(
        erased_op(operand<AsStored<X>>(x), operand<AsStored<X>>(weight), operand<AsStored<X>>(bias)));
  } else {
    return Tensor<typename Rule::Result, ElementOf<W>, DeviceOf<W>>();
  }
}

template <class Static, class X, class W, class B>
auto convolve(const X& x, const W& weight, const B& bias,
              const ConvSettings& settings = conv_settings_of(extents_of<Static>)) {
  return typed_conv<Static>(x, weight, bias, [&](const auto&... operands) { return conv_any(settings, operands...); });
}

WEFT_PRECOMPILE_APART(conv_any)

}}  // namespace weft::detail::WEFT_CONFIG

// The forms that take their options at run time.
#define WEFT_CONV_WITH_OPTIONS(name, rank, transposed, Options)                                        \
  template <detail::IsTensor X, detail::IsTensor W, detail::MaybeTensor B = detail::None>              \
  auto name(const X& x, const W& weight, const B& bias, const Options& options) {                      \
    return detail::convolve<detail::Integers<rank, transposed>>(x, weight, bias,                       \
                                                                detail::conv_settings(rank, options)); \
  }                                                                                                    \
  template <detail::IsTensor X, detail::IsTensor W>                                                    \
  auto name(const X& x, const W& weight, const Options& options) {                                     \
    return name(x, weight, {}, options);                                                               \
  }

#define WEFT_CONV(name, rank)                                                                                      \
  template <Index Stride = 1, Index Padding = 0, Index Dilation = 1, Index Groups = 1, detail::IsTensor X,         \
            detail::IsTensor W, detail::MaybeTensor B = detail::None>                                              \
  auto name(const X& x, const W& weight, const B& bias = {}) {                                                     \
    return detail::convolve<detail::Integers<rank, false, Stride, Padding, 0, Dilation, Groups>>(x, weight, bias); \
  }                                                                                                                \
  WEFT_CONV_WITH_OPTIONS(name, rank, false, ConvOptions)

#define WEFT_CONV_TRANSPOSE(name, rank)                                                                         \
  template <Index Stride = 1, Index Padding = 0, Index OutputPadding = 0, Index Groups = 1, Index Dilation = 1, \
            detail::IsTensor X, detail::IsTensor W, detail::MaybeTensor B = detail::None>                       \
  auto name(const X& x, const W& weight, const B& bias = {}) {                                                  \
    using Settings = detail::Integers<rank, true, Stride, Padding, OutputPadding, Dilation, Groups>;            \
    return detail::convolve<Settings>(x, weight, bias);                                                         \
  }                                                                                                             \
  WEFT_CONV_WITH_OPTIONS(name, rank, true, ConvTransposeOptions)

namespace weft { inline namespace WEFT_CONFIG {

/// [N, in, L], [out, in / groups, k] and [out] give [N, out, L'], where L' is
/// (L + 2 * padding - dilation * (k - 1) - 1) / stride + 1. N and the bias may be left out. Options in angle brackets,
/// as in `conv1d<2, 1>(x, weight)`, keep the shape static.
WEFT_CONV(conv1d, 1)

/// As `conv1d`: [N, in, H, W], [out, in / groups, kH, kW] and [out] give [N, out, H', W'].
WEFT_CONV(conv2d, 2)

/// As `conv1d`: [N, in, D, H, W], [out, in / groups, kD, kH, kW] and [out] give [N, out, D', H', W'].
WEFT_CONV(conv3d, 3)

/// [N, in, L], [in, out / groups, k] and [out] give [N, out, L'], where L' is
/// (L - 1) * stride - 2 * padding + dilation * (k - 1) + output_padding + 1. The forms are those of `conv1d`.
WEFT_CONV_TRANSPOSE(conv_transpose1d, 1)

/// As `conv_transpose1d`: [N, in, H, W], [in, out / groups, kH, kW] and [out] give [N, out, H', W'].
WEFT_CONV_TRANSPOSE(conv_transpose2d, 2)

/// As `conv_transpose1d`: [N, in, D, H, W], [in, out / groups, kD, kH, kW] and [out] give [N, out, D', H', W'].
WEFT_CONV_TRANSPOSE(conv_transpose3d, 3)

}}  // namespace weft::WEFT_CONFIG

#undef WEFT_CONV_TRANSPOSE
#undef WEFT_CONV
#undef WEFT_CONV_WITH_OPTIONS
