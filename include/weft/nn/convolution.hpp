// The convolution layers. Template arguments are sizes and options in PyTorch's order, and keep shapes static:
//
//   Conv2d<3, 16, 3, 1, 1>                        in, out, kernel, stride, padding
//   Conv2d<1, 64, 4>{{.bias = false}}
//   Conv2d(in, out, {3, 5}, {.padding = "same"})  the run-time form, of type Conv2d<>
#pragma once

#include "weft/nn/module.hpp"
#include "weft/ops/convolution.hpp"
#include "weft/ops/pad.hpp"

namespace weft::nn { inline namespace WEFT_CONFIG {

/// For the run-time form. Each list has one number, or one for each spatial axis.
struct ConvLayerOptions {
  Extents stride = 1;
  ConvPadding padding = 0;
  Extents dilation = 1;
  Index groups = 1;
  bool bias = true;
  PadMode padding_mode = PadMode::constant;  ///< constant is PyTorch's "zeros"
};

/// For the run-time form. Each list has one number, or one for each spatial axis.
struct ConvTransposeLayerOptions {
  Extents stride = 1;
  Extents padding = 0;
  Extents output_padding = 0;
  Index groups = 1;
  bool bias = true;
  Extents dilation = 1;
};

/// What the template arguments leave open.
struct StaticConvOptions {
  bool bias = true;
  PadMode padding_mode = PadMode::constant;  ///< constant is PyTorch's "zeros"
};

/// What the template arguments leave open.
struct StaticConvTransposeOptions {
  bool bias = true;
};

}}  // namespace weft::nn::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

inline ConvSettings conv_settings(int rank, const nn::ConvLayerOptions& options) {
  return conv_settings(rank, ConvOptions{options.stride, options.padding, options.dilation, options.groups});
}

inline ConvSettings conv_settings(int rank, const nn::ConvTransposeLayerOptions& options) {
  return {rank, true, true, options.stride, options.padding, options.output_padding, options.dilation, options.groups};
}

// `sizes` is the input's channels, the output's, and the kernel's extents. They are all dyn, or none is.
constexpr Verdict conv_weight_rule(const ConvSettings& settings, const Extents& sizes) {
  if (!settings.known) return repeated(settings.rank + 2, dyn);
  if (const Verdict verdict = conv_settings_rule(settings); verdict.problem != nullptr) return verdict;
  const Extents kernel = part(sizes, 2);
  if (kernel.size() != 1 && kernel.size() != settings.rank) {
    return {"the kernel needs one extent, or one for each spatial axis", kernel.size(), settings.rank};
  }
  for (const Index size : sizes) {
    if (size < 1) return {"the channels and the kernel's extents must be at least 1", size, 1};
  }
  for (const Index channels : part(sizes, 0, 2)) {
    if (channels % settings.groups != 0) return {"groups must divide the channels", channels, settings.groups};
  }
  Extents weight{sizes[settings.transposed ? 0 : 1], sizes[settings.transposed ? 1 : 0] / settings.groups};
  for (int axis = 0; axis < settings.rank; ++axis) weight.push_back(along(kernel, axis));
  return weight;
}

constexpr Verdict static_conv_weight_rule(const Extents& settings, const Extents& sizes) {
  return conv_weight_rule(conv_settings_of(settings), sizes);
}

// Invalid extents after an error, so that `build` fails too.
WEFT_NOINLINE inline Extents conv_weight_extents(const ConvSettings& settings, Index in, Index out,
                                                 const Extents& kernel) {
  const Verdict verdict = conv_weight_rule(settings, joined({in, out}, kernel));
  if (verdict.problem == nullptr) return verdict.extents;
  refuse(conv_name(settings.rank, settings.transposed), verdict, "a layer from ", in, " to ", out, " channels, kernel ",
         kernel, ", stride ", settings.stride, ", padding ", settings.padding, ", dilation ", settings.dilation,
         ", groups ", settings.groups);
  return repeated(settings.rank + 2, dyn);
}

// `conv_any` with a border other than zeros.
template <class T, class D>
WEFT_NOINLINE Any<T, D> conv_padded(ConvSettings settings, PadMode mode, const Any<T, D>& x, const Any<T, D>& weight,
                                    const Any<T, D>& bias) {
  // `conv_any` reports what the rule refuses.
  if (conv_rule(settings, shape_of(x), shape_of(weight), dyn).problem != nullptr)
    return conv_any(settings, x, weight, bias);
  Extents amounts;
  for (int axis = settings.rank - 1; axis >= 0; --axis) {
    const Index both = total_padding(settings, axis, shape_of(weight)[2 + axis]);
    amounts = joined(amounts, {both / 2, both - both / 2});
  }
  settings.padding = 0;
  settings.same = false;
  return conv_any(settings, pad_any(conv_name(settings.rank, false), x, amounts, {mode}), weight, bias);
}

// All six layers. `Settings` are stride, padding, output_padding, dilation and groups.
template <int Rank, bool Transposed, Index In, Index Out, Index Kernel, Index... Settings>
class ConvLayer {
  static constexpr bool at_run_time = In == dyn;
  using Static = std::conditional_t<at_run_time, Integers<Rank, Transposed>, Integers<Rank, Transposed, Settings...>>;
  using Rule = ShapeRule<static_conv_weight_rule, Static, Integers<In, Out, Kernel>>;
  using Options = std::conditional_t<Transposed, nn::ConvTransposeLayerOptions, nn::ConvLayerOptions>;
  using StaticOptions = std::conditional_t<Transposed, nn::StaticConvTransposeOptions, nn::StaticConvOptions>;
  static_assert(same_extent<Rule::got, Rule::want>,
                "a convolution layer needs channels that groups divide, a kernel extent, and valid options");

 public:
  nn::Param<typename Rule::Result> weight;
  nn::Param<Shape<Out>> bias;
  ConvSettings weft_settings;
  PadMode padding_mode = PadMode::constant;

  ConvLayer() : ConvLayer(StaticOptions{}) {}

  /// With the sizes as template arguments. It takes `StaticConvOptions`, or `StaticConvTransposeOptions`.
  explicit ConvLayer(const StaticOptions& options)
      : ConvLayer(conv_settings_of(extents_of<Static>), Rule::verdict.extents, Out, options.bias) {
    static_assert(!at_run_time, "give a convolution's sizes, as Conv2d<in, out, kernel> or Conv2d(in, out, kernel)");
    if constexpr (!Transposed) padding_mode = options.padding_mode;
  }

  /// The run-time form. It takes `ConvLayerOptions`, or `ConvTransposeLayerOptions`.
  ConvLayer(Index in_channels, Index out_channels, const Extents& kernel_size, const Options& options = {})
      : ConvLayer(conv_settings(Rank, options), in_channels, out_channels, kernel_size, options.bias) {
    static_assert(at_run_time, "give a convolution's sizes as template arguments or as arguments, but not as both");
    if constexpr (!Transposed) padding_mode = options.padding_mode;
  }

  static auto forward(auto& self, const detail::IsTensor auto& x) {
    return typed_conv<Static>(x, self.weight, self.bias, [&](const auto&... operands) {
      if constexpr (!Transposed) {
        if (self.padding_mode != PadMode::constant)
          return conv_padded(self.weft_settings, self.padding_mode, operands...);
      }
      return conv_any(self.weft_settings, operands...);
    });
  }

  static void weft_offer(auto& self, auto& plan) { plan.add_filters(self.weight); }

 private:
  ConvLayer(const ConvSettings& given, Index in, Index out, const Extents& kernel, bool has_bias)
      : ConvLayer(given, conv_weight_extents(given, in, out, kernel), out, has_bias) {}

  ConvLayer(const ConvSettings& given, const Extents& extents, Index out, bool has_bias)
      : weight(extents, first_values(extents)), bias(out, first_values(extents), has_bias), weft_settings(given) {}

  // A product that overflows belongs to a weight that `build` refuses.
  static nn::Initializer first_values(const Extents& extents) {
    Index fan_in = 1;
    for (const Index extent : part(extents, 1)) {
      if (WEFT_PRODUCT_OVERFLOWS(fan_in, extent, fan_in)) return {};
    }
    return nn::init::fan_in_uniform(fan_in);
  }
};

WEFT_PRECOMPILE_APART(conv_padded)

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft::nn { inline namespace WEFT_CONFIG {

/// [N, In, L] to [N, Out, L'], with or without N. The weight is [Out, In / Groups, k].
template <Index In = dyn, Index Out = dyn, Index Kernel = dyn, Index Stride = 1, Index Padding = 0, Index Dilation = 1,
          Index Groups = 1>
struct Conv1d : detail::ConvLayer<1, false, In, Out, Kernel, Stride, Padding, 0, Dilation, Groups> {
  using Conv1d::ConvLayer::ConvLayer;
  WEFT_MODULE(Conv1d, weight, bias, weft_settings, padding_mode);
};
Conv1d(Index, Index, const Extents&, const ConvLayerOptions& = {}) -> Conv1d<>;

/// [N, In, H, W] to [N, Out, H', W'], with or without N. The weight is [Out, In / Groups, kH, kW].
template <Index In = dyn, Index Out = dyn, Index Kernel = dyn, Index Stride = 1, Index Padding = 0, Index Dilation = 1,
          Index Groups = 1>
struct Conv2d : detail::ConvLayer<2, false, In, Out, Kernel, Stride, Padding, 0, Dilation, Groups> {
  using Conv2d::ConvLayer::ConvLayer;
  WEFT_MODULE(Conv2d, weight, bias, weft_settings, padding_mode);
};
Conv2d(Index, Index, const Extents&, const ConvLayerOptions& = {}) -> Conv2d<>;

/// [N, In, D, H, W] to [N, Out, D', H', W'], with or without N. The weight is [Out, In / Groups, kD, kH, kW].
template <Index In = dyn, Index Out = dyn, Index Kernel = dyn, Index Stride = 1, Index Padding = 0, Index Dilation = 1,
          Index Groups = 1>
struct Conv3d : detail::ConvLayer<3, false, In, Out, Kernel, Stride, Padding, 0, Dilation, Groups> {
  using Conv3d::ConvLayer::ConvLayer;
  WEFT_MODULE(Conv3d, weight, bias, weft_settings, padding_mode);
};
Conv3d(Index, Index, const Extents&, const ConvLayerOptions& = {}) -> Conv3d<>;

/// [N, In, L] to [N, Out, L'], with or without N. The weight is [In, Out / Groups, k].
template <Index In = dyn, Index Out = dyn, Index Kernel = dyn, Index Stride = 1, Index Padding = 0,
          Index OutputPadding = 0, Index Groups = 1, Index Dilation = 1>
struct ConvTranspose1d : detail::ConvLayer<1, true, In, Out, Kernel, Stride, Padding, OutputPadding, Dilation, Groups> {
  using ConvTranspose1d::ConvLayer::ConvLayer;
  WEFT_MODULE(ConvTranspose1d, weight, bias, weft_settings);
};
ConvTranspose1d(Index, Index, const Extents&, const ConvTransposeLayerOptions& = {}) -> ConvTranspose1d<>;

/// [N, In, H, W] to [N, Out, H', W'], with or without N. The weight is [In, Out / Groups, kH, kW].
template <Index In = dyn, Index Out = dyn, Index Kernel = dyn, Index Stride = 1, Index Padding = 0,
          Index OutputPadding = 0, Index Groups = 1, Index Dilation = 1>
struct ConvTranspose2d : detail::ConvLayer<2, true, In, Out, Kernel, Stride, Padding, OutputPadding, Dilation, Groups> {
  using ConvTranspose2d::ConvLayer::ConvLayer;
  WEFT_MODULE(ConvTranspose2d, weight, bias, weft_settings);
};
ConvTranspose2d(Index, Index, const Extents&, const ConvTransposeLayerOptions& = {}) -> ConvTranspose2d<>;

/// [N, In, D, H, W] to [N, Out, D', H', W'], with or without N. The weight is [In, Out / Groups, kD, kH, kW].
template <Index In = dyn, Index Out = dyn, Index Kernel = dyn, Index Stride = 1, Index Padding = 0,
          Index OutputPadding = 0, Index Groups = 1, Index Dilation = 1>
struct ConvTranspose3d : detail::ConvLayer<3, true, In, Out, Kernel, Stride, Padding, OutputPadding, Dilation, Groups> {
  using ConvTranspose3d::ConvLayer::ConvLayer;
  WEFT_MODULE(ConvTranspose3d, weight, bias, weft_settings);
};
ConvTranspose3d(Index, Index, const Extents&, const ConvTransposeLayerOptions& = {}) -> ConvTranspose3d<>;

}}  // namespace weft::nn::WEFT_CONFIG
