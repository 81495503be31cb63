// Convolution and transposed convolution in one to three dimensions. Results are channels-last in their strides.
#pragma once

#include "weft/ops/convolution_rule.hpp"
#include "weft/ops/primitives.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// One convolution from an input image to an output image, as three ops: each computes one of the input, the output
// and the weight from the other two. The gradients of each are the other two, so derivatives of any order work.
template <class T, class D>
struct Convolver {
  using Operand = Any<T, D>;

  const char* op;
  kernels::ConvolutionShape shape;
  int rank;  // of the spatial axes
  bool batched;

  // Gives the output from the input, or, `backwards`, the input from the output.
  WEFT_NOINLINE Operand image(bool backwards, const Operand& from, const Operand& weight, const Operand& bias) const {
    const Operand filter = row_major(op, weight);
    const Operand offsets = row_major(op, bias);
    if (!usable(op, from, filter) || !usable_or_absent(op, offsets)) return {};
    const Extents extents = image_extents(backwards);
    const Extents order = joined(without(row_major_order(extents.size()), channel_axis()), channel_axis());
    Operand to = allocate<T>(op, from, extents, order);
    const auto run = [&]<class Kernel>(Kernel* /*kind*/) {
      return launch(to, op,
                    Kernel{data_of(from), data_of(filter), data_of(offsets), data_of(to), shape, strides_of(from)});
    };
    const bool done = backwards ? run(static_cast<kernels::ConvolutionInputGradient<T>*>(nullptr))
                                : run(static_cast<kernels::Convolution<T>*>(nullptr));
    if (!done) return {};
    record(op, to, {from, weight, bias}, {for_input(1, from), for_input(0, weight)},
           [self = *this, backwards](auto& pass) { self.image_backward(backwards, pass); });
    return to;
  }

  // Sums the products of the two images. `bias`, unless it is null, gets the output's sum for each channel, which no
  // tape follows.
  WEFT_NOINLINE Operand weight(const Operand& input, const Operand& output, Operand* bias = nullptr) const {
    if (!usable(op, input, output)) return {};
    Extents extents{shape.groups * shape.out_channels, shape.in_channels};
    for (int axis = 3 - rank; axis < 3; ++axis) extents.push_back(shape.axes[axis].kernel);
    Operand sums = allocate<T>(op, input, extents);
    if (bias != nullptr && !(*bias = allocate<T>(op, input, extents[0])).valid()) return {};
    const kernels::ConvolutionWeightGradient<T> kernel{
        data_of(input), data_of(output),   data_of(sums),     bias != nullptr ? data_of(*bias) : nullptr,
        shape,          strides_of(input), strides_of(output)};
    if (!launch(sums, op, kernel)) return {};
    record(op, sums, {input, output}, {for_input(1, input), for_input(0, output)}, [self = *this](auto& pass) {
      if (pass.wants(0)) pass.give(0, self.image(true, pass.saved(1), pass.gradient(), absent<T, D>()));
      if (pass.wants(1)) pass.give(1, self.image(false, pass.saved(0), pass.gradient(), absent<T, D>()));
    });
    return sums;
  }

  void image_backward(bool backwards, const Pass<T, D>& pass) const {
    const Operand g = pass.gradient();
    // The weight's kernel has the gradient in its cache, so it sums the bias's too where it can.
    const bool together = pass.wants(1) && pass.wants(2) && !backwards && !pass.recorded();
    Operand bias;
    if (pass.wants(1)) {
      pass.give(1, backwards ? weight(g, pass.saved(0)) : weight(pass.saved(0), g, together ? &bias : nullptr));
    }
    if (pass.wants(2)) {
      const unsigned others = (1U << g.rank()) - 1 - (1U << channel_axis());
      pass.give(2, together ? std::move(bias) : sum_over(op, g, others, g.shape()[channel_axis()]));
    }
    if (pass.wants(0)) pass.give(0, image(!backwards, g, pass.saved(1), absent<T, D>()));
  }

  int channel_axis() const { return batched ? 1 : 0; }

  Extents image_extents(bool of_input) const {
    Extents extents = batched ? Extents(shape.batch) : Extents();
    extents.push_back(shape.groups * (of_input ? shape.in_channels : shape.out_channels));
    for (int axis = 3 - rank; axis < 3; ++axis)
      extents.push_back(of_input ? shape.axes[axis].input : shape.axes[axis].output);
    return extents;
  }

  kernels::ImageStrides strides_of(const Operand& x) const {
    kernels::ImageStrides strides{x.strides()[channel_axis()], {batched ? x.strides()[0] : 0}};
    for (int axis = 0; axis < rank; ++axis) strides.position[4 - rank + axis] = x.strides()[channel_axis() + 1 + axis];
    return strides;
  }
};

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
  const char* op = conv_name(settings.rank, settings.transposed);
  if (!settings.known || !usable(op, x, weight) || !usable_or_absent(op, bias)) return {};
  const Verdict verdict = conv_rule(settings, x.shape(), weight.shape(), bias.valid() ? bias.shape() : Extents(dyn));
  if (verdict.problem != nullptr) {
    return refuse(op, verdict, "input ", x.shape(), ", weight ", weight.shape(), ", bias ",
                  bias.valid() ? Piece(bias.shape()) : Piece("none"), ", stride ", settings.stride, ", padding ",
                  settings.same ? Piece("same") : Piece(settings.padding),
                  settings.transposed ? ", output_padding " : "",
                  settings.transposed ? Piece(settings.output_padding) : Piece(""), ", dilation ", settings.dilation,
                  ", groups ", settings.groups);
  }
  const Extents& input = settings.transposed ? verdict.extents : x.shape();
  const Extents& output = settings.transposed ? x.shape() : verdict.extents;
  const Convolver<T, D> convolver{op, conv_shape(settings, input, weight.shape(), output), settings.rank,
                                  x.rank() == settings.rank + 2};
  return convolver.image(settings.transposed, x, weight, bias);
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
        erased_op(operand<Native<X>>(x), operand<Native<X>>(weight), operand<Native<X>>(bias)));
  } else {
    return Tensor<typename Rule::Result, ElementOf<W>, DeviceOf<W>>();
  }
}

template <class Static, class X, class W, class B>
auto convolve(const X& x, const W& weight, const B& bias,
              const ConvSettings& settings = conv_settings_of(extents_of<Static>)) {
  return typed_conv<Static>(x, weight, bias, [&](const auto&... operands) { return conv_any(settings, operands...); });
}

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
