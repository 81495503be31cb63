// A convolution's options, and the extents that they lead to.
#pragma once

#include <string_view>

#include "weft/core/shape.hpp"
#include "weft/device/state.hpp"
#include "weft/kernels/convolution.hpp"

namespace weft { inline namespace WEFT_CONFIG {

/// The zeros around a convolution's input: one number, one for each spatial axis, "valid" for none, or "same" for as
/// many as keep the input's extents.
class ConvPadding {
 public:
  constexpr ConvPadding(std::initializer_list<detail::Integer> sizes) : state_{sizes} {}

  template <class Given>
    requires std::is_convertible_v<Given, Extents> || std::is_convertible_v<Given, std::string_view>
  constexpr ConvPadding(const Given& given) {
    if constexpr (std::is_convertible_v<Given, std::string_view>) {
      const std::string_view word = given;
      state_.by_word = true;
      for (std::size_t i = 0; i < word.size() && i + 1 < sizeof(state_.word); ++i) state_.word[i] = word[i];
    } else {
      state_.sizes = given;
    }
  }

 private:
  friend struct detail::Access;

  struct State {
    Extents sizes = 0;
    bool by_word = false;
    char word[15] = {};
  };

  State state_;
};

/// Each list has one number, or one for each spatial axis.
struct ConvOptions {
  Extents stride = 1;
  ConvPadding padding = 0;
  Extents dilation = 1;
  Index groups = 1;
};

/// Each list has one number, or one for each spatial axis.
struct ConvTransposeOptions {
  Extents stride = 1;
  Extents padding = 0;
  Extents output_padding = 0;  ///< added to the far side of the result; less than the stride or the dilation
  Index groups = 1;
  Extents dilation = 1;
};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

// The options of either kind of convolution. Where they are not `known`, a rule gives what holds for any.
struct ConvSettings {
  int rank;  // of the spatial axes
  bool transposed;
  bool known = true;
  Extents stride = 1, padding = 0, output_padding = 0, dilation = 1;
  Index groups = 1;
  bool same = false;
};

// Sums of a few numbers up to this cannot overflow.
inline constexpr Index most_conv_extent = highest<Index> / 8;

constexpr Verdict conv_settings_rule(const ConvSettings& settings) {
  const auto invalid = [](const char* why, Index got, Index want) {
    return Verdict(why, got, want, ErrorCode::invalid_argument);
  };
  for (const Extents* list : {&settings.stride, &settings.padding, &settings.output_padding, &settings.dilation}) {
    if (list->size() != 1 && list->size() != settings.rank) {
      return invalid("an option needs one number, or one for each spatial axis", list->size(), settings.rank);
    }
    for (const Index value : *list) {
      if (value < 0) return invalid("an option is negative", value, 0);
      if (value > most_conv_extent) return invalid("an option is too large", value, most_conv_extent);
    }
  }
  if (settings.groups < 1) return invalid("groups must be at least 1", settings.groups, 1);
  for (int axis = 0; axis < settings.rank; ++axis) {
    const Index stride = along(settings.stride, axis);
    const Index dilation = along(settings.dilation, axis);
    if (stride == 0 || dilation == 0) return invalid("the stride and the dilation must be at least 1", 0, 1);
    if (settings.same && stride != 1) return invalid("padding \"same\" needs a stride of 1", stride, 1);
    if (const Index extra = along(settings.output_padding, axis); extra >= larger(stride, dilation)) {
      return invalid("output_padding must be less than the stride or the dilation", extra,
                     larger(stride, dilation) - 1);
    }
  }
  return Extents{};
}

// The result's extent along one spatial axis.
constexpr Verdict conv_extent_rule(const ConvSettings& settings, int axis, Index input, Index kernel) {
  if (kernel == 0) return {"the kernel is empty", 0, 1};
  if (input == 0) return {"a spatial axis of the input is empty", 0, 1};
  if (!settings.known || input == dyn || kernel == dyn) return Extents(dyn);
  const Index stride = along(settings.stride, axis);
  const Index dilation = along(settings.dilation, axis);
  const Index padding = 2 * along(settings.padding, axis);
  if (kernel > most_conv_extent / dilation || input > most_conv_extent / (settings.transposed ? stride : 1)) {
    return {"the extents overflow", input, most_conv_extent};
  }
  const Index span = (kernel - 1) * dilation + 1;
  if (settings.transposed) {
    const Index output = (input - 1) * stride + span + along(settings.output_padding, axis) - padding;
    return output > 0 ? Verdict(Extents(output)) : Verdict("the padding leaves no result", output, 1);
  }
  if (settings.same) return Extents(input);
  if (input + padding < span) return {"the kernel is larger than the padded input", input + padding, span};
  return Extents((input + padding - span) / stride + 1);
}

// `bias` is [dyn] where there is none.
constexpr Verdict conv_rule(const ConvSettings& settings, const Extents& x, const Extents& weight,
                            const Extents& bias) {
  if (const Verdict verdict = conv_settings_rule(settings); verdict.problem != nullptr) return verdict;
  const int channel_axis = x.size() - settings.rank - 1;
  if (channel_axis != 0 && channel_axis != 1) return {"the input has the wrong rank", x.size(), settings.rank + 2};
  if (weight.size() != settings.rank + 2) return {"the weight has the wrong rank", weight.size(), settings.rank + 2};
  if (bias.size() != 1) return {"the bias must have one axis", bias.size(), 1};
  if (weight[0] == 0 || weight[1] == 0) return {"the weight has no channels", 0, 1};
  if (weight[0] != dyn && weight[0] % settings.groups != 0) {
    return {"groups must divide the weight's first extent", weight[0], settings.groups};
  }

  // The weight's second extent counts one group's channels.
  if (weight[1] > highest<Index> / settings.groups) return {"the channels overflow", weight[1], 0};
  const Index all = settings.known && weight[1] != dyn ? weight[1] * settings.groups : dyn;
  const Index in_channels = settings.transposed ? weight[0] : all;
  const Index out_channels = settings.transposed ? all : weight[0];
  if (!agree(x[channel_axis], in_channels))
    return {"the input's channels differ from the weight's", x[channel_axis], in_channels};
  if (!agree(bias[0], out_channels))
    return {"the bias's extent differs from the result's channels", bias[0], out_channels};

  Extents result = replaced(x, channel_axis, known(out_channels, bias[0]));
  for (int axis = 0; axis < settings.rank; ++axis) {
    const Verdict extent = conv_extent_rule(settings, axis, x[channel_axis + 1 + axis], weight[2 + axis]);
    if (extent.problem != nullptr) return extent;
    result[channel_axis + 1 + axis] = extent.extents[0];
  }
  return result;
}

// The settings that template arguments give: rank, transposed, and then, if they are known, stride, padding,
// output_padding, dilation and groups.
constexpr ConvSettings conv_settings_of(const Extents& list) {
  if (list.size() == 2) return {static_cast<int>(list[0]), list[1] != 0, false};
  return {static_cast<int>(list[0]), list[1] != 0, true, list[2], list[3], list[4], list[5], list[6]};
}

constexpr Verdict static_conv_rule(const Extents& settings, const Extents& x, const Extents& weight,
                                   const Extents& bias) {
  return conv_rule(conv_settings_of(settings), x, weight, bias);
}

// The padding on both sides of an axis. The far side takes the odd one.
constexpr Index total_padding(const ConvSettings& settings, int axis, Index kernel) {
  return settings.same ? (kernel - 1) * along(settings.dilation, axis) : 2 * along(settings.padding, axis);
}

// The convolution that takes `input` to `output`. A transposed one runs it backwards.
constexpr kernels::ConvolutionShape conv_shape(const ConvSettings& settings, const Extents& input,
                                               const Extents& weight, const Extents& output) {
  const int first = input.size() - settings.rank;
  kernels::ConvolutionShape shape{
      first == 2 ? input[0] : 1, settings.groups, weight[1], weight[0] / settings.groups, {}};
  for (int axis = 0; axis < settings.rank; ++axis) {
    const Index kernel = weight[2 + axis];
    const Index dilation = along(settings.dilation, axis);
    const Index padding = total_padding(settings, axis, kernel) / 2;
    shape.axes[3 - settings.rank + axis] = {
        input[first + axis], output[first + axis], kernel, along(settings.stride, axis), padding, dilation};
  }
  return shape;
}

}}  // namespace weft::detail::WEFT_CONFIG
