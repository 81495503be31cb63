// The norms as layers. Each gives the shape that it takes.
#pragma once

#include "weft/nn/module.hpp"
#include "weft/ops/batch_norm.hpp"
#include "weft/ops/layer_norm.hpp"

namespace weft::nn { inline namespace WEFT_CONFIG {

struct BatchNormLayerOptions {
  double eps = 1e-5;
  std::optional<double> momentum = 0.1;  ///< `std::nullopt` keeps the plain average of all the batches so far
  bool affine = true;
  bool track_running_stats = true;
  bool bias = true;
};

struct InstanceNormLayerOptions {
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = false;
  bool track_running_stats = false;
  bool bias = true;
};

struct GroupNormLayerOptions {
  double eps = 1e-5;
  bool affine = true;
  bool bias = true;
};

struct LayerNormLayerOptions {
  double eps = 1e-5;
  bool elementwise_affine = true;
  bool bias = true;
};

struct RMSNormLayerOptions {
  std::optional<double> eps = {};  ///< as in `rms_norm`
  bool elementwise_affine = true;
};

}}  // namespace weft::nn::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

// `layer` is the least and the greatest rank, whether the least has no batch axis, and the channels.
constexpr Verdict norm_layer_rule(const Extents& x, const Extents& layer) {
  if (x.size() < layer[0] || x.size() > layer[1]) return {"the input has the wrong number of axes", x.size(), layer[1]};
  const Index channels = x[layer[2] != 0 && x.size() == layer[0] ? 0 : 1];
  return agree(channels, layer[3]) ? Verdict(x)
                                   : Verdict("the input has another number of channels", channels, layer[3]);
}

// The forward pass of batch norm or, `PerImage`, of instance norm.
template <bool PerImage, int Spatial, Index Channels, class Layer, class X>
X running_norm(const char* op, const Layer& self, const X& x) {
  constexpr Index least = PerImage || Spatial == 1 ? Spatial + 1 : Spatial + 2;
  using Rule = ShapeRule<norm_layer_rule, ShapeOf<X>, Integers<least, Spatial + 2, PerImage, Channels>>;
  static_assert(same_extent<Rule::got, Rule::want>,
                "BatchNorm, InstanceNorm: the input must be [N, C, ...] with the layer's channels and spatial axes");
  if (!usable(op, x)) return {};
  const Verdict verdict = norm_layer_rule(shape_of(x), {least, Spatial + 2, PerImage, self.num_features});
  if (verdict.problem != nullptr) return refuse(op, verdict, shape_of(x), " for ", self.num_features, " channels");

  const bool measured = self.training() || !self.options.track_running_stats;
  const std::optional<double> momentum = self.options.momentum;
  const ChannelNormOp norm{PerImage, measured, self.options.eps, momentum.value_or(0), !momentum};
  const auto normalize = [&](const auto& batch, const auto& count) {
    return channel_norm(op, norm, batch, self.running_mean, self.running_var, self.weight, self.bias, count);
  };
  if constexpr (PerImage) {
    if (x.rank() == least)
      return shaped<ShapeOf<X>>(
          reshaped(op, normalize(reshaped(op, erased(x), inserted(shape_of(x), 0, 1)), None{}), shape_of(x)));
    return shaped<ShapeOf<X>>(normalize(erased(x), None{}));  // as in PyTorch, instance norm counts no batches
  } else {
    return shaped<ShapeOf<X>>(normalize(erased(x), self.num_batches_tracked));
  }
}

template <Index... Sizes>
using ShapeOrAny = std::conditional_t<sizeof...(Sizes) == 0, AnyShape, Shape<Sizes...>>;

}}  // namespace weft::detail::WEFT_CONFIG

#define WEFT_RUNNING_NORM_LAYER(Name, Options, per_image, spatial)                                          \
  template <Index Channels = dyn>                                                                           \
  struct Name {                                                                                             \
    Param<Shape<Channels>> weight;                                                                          \
    Param<Shape<Channels>> bias;                                                                            \
    Buffer<Shape<Channels>, AtLeastFloat> running_mean;                                                     \
    Buffer<Shape<Channels>, AtLeastFloat> running_var;                                                      \
    Buffer<Shape<>, std::int64_t> num_batches_tracked;                                                      \
    Index num_features;                                                                                     \
    Options options;                                                                                        \
    WEFT_MODULE(Name, weight, bias, running_mean, running_var, num_batches_tracked, num_features, options); \
                                                                                                            \
    Name() : Name(Options{}) {}                                                                             \
    explicit Name(const Options& given) : Name(Channels, given) {                                           \
      static_assert(Channels != dyn, #Name ": give the channels, as " #Name "<16> or " #Name "(16)");       \
    }                                                                                                       \
    explicit Name(Index channels, const Options& given = {})                                                \
        : weight(channels, init::ones(), given.affine),                                                     \
          bias(channels, init::zeros(), given.affine && given.bias),                                        \
          running_mean(channels, init::zeros(), given.track_running_stats),                                 \
          running_var(channels, init::ones(), given.track_running_stats),                                   \
          num_batches_tracked(init::zeros(), given.track_running_stats),                                    \
          num_features(channels),                                                                           \
          options(given) {}                                                                                 \
                                                                                                            \
    static auto forward(auto& self, const detail::IsTensor auto& x) {                                       \
      return detail::running_norm<per_image, spatial, Channels>(#Name, self, x);                            \
    }                                                                                                       \
  }

namespace weft::nn { inline namespace WEFT_CONFIG {

/// `batch_norm` on [N, C] or [N, C, L], on [N, C, H, W], and on [N, C, D, H, W]: `BatchNorm2d<16>`,
/// `BatchNorm2d<16>{{.momentum = 0.01}}`, or `BatchNorm2d(channels, {...})`.
WEFT_RUNNING_NORM_LAYER(BatchNorm1d, BatchNormLayerOptions, false, 1);
WEFT_RUNNING_NORM_LAYER(BatchNorm2d, BatchNormLayerOptions, false, 2);
WEFT_RUNNING_NORM_LAYER(BatchNorm3d, BatchNormLayerOptions, false, 3);

/// `instance_norm` on [N, C, ...] or [C, ...] with 1, 2 and 3 spatial axes. The forms are those of `BatchNorm2d`.
WEFT_RUNNING_NORM_LAYER(InstanceNorm1d, InstanceNormLayerOptions, true, 1);
WEFT_RUNNING_NORM_LAYER(InstanceNorm2d, InstanceNormLayerOptions, true, 2);
WEFT_RUNNING_NORM_LAYER(InstanceNorm3d, InstanceNormLayerOptions, true, 3);

/// `group_norm` on [N, Channels, ...]: `GroupNorm<Groups, Channels>`, or `GroupNorm(groups, channels, {...})`.
template <Index Groups = dyn, Index Channels = dyn>
struct GroupNorm {
  static_assert(Groups == dyn || Channels == dyn || (Groups > 0 && Channels % Groups == 0),
                "GroupNorm: the channels must divide into the groups");

  Param<Shape<Channels>> weight;
  Param<Shape<Channels>> bias;
  Index num_groups;
  double eps;
  WEFT_MODULE(GroupNorm, weight, bias, num_groups, eps);

  GroupNorm() : GroupNorm(GroupNormLayerOptions{}) {}

  explicit GroupNorm(const GroupNormLayerOptions& options) : GroupNorm(Groups, Channels, options) {
    static_assert(Groups != dyn && Channels != dyn,
                  "GroupNorm: give the sizes, as GroupNorm<4, 16> or GroupNorm(4, 16)");
  }

  GroupNorm(Index groups, Index channels, const GroupNormLayerOptions& options = {})
      : weight(channels, init::ones(), options.affine),
        bias(channels, init::zeros(), options.affine && options.bias),
        num_groups(groups),
        eps(options.eps) {}

  static auto forward(auto& self, const detail::IsTensor auto& x) {
    return group_norm(x, self.num_groups, self.weight, self.bias, {self.eps});
  }
};

/// `layer_norm` on [..., Sizes...]: `LayerNorm<128>`, or `LayerNorm(width, {...})`, whose type is `LayerNorm<>`.
template <Index... Sizes>
struct LayerNorm {
  Param<detail::ShapeOrAny<Sizes...>> weight;
  Param<detail::ShapeOrAny<Sizes...>> bias;
  Extents normalized_shape;
  double eps;
  WEFT_MODULE(LayerNorm, weight, bias, normalized_shape, eps);

  LayerNorm()
    requires(sizeof...(Sizes) > 0)
      : LayerNorm(LayerNormLayerOptions{}) {}
  explicit LayerNorm(const LayerNormLayerOptions& options)
    requires(sizeof...(Sizes) > 0)
      : LayerNorm(Extents{Sizes...}, options) {}
  explicit LayerNorm(const Extents& shape)
    requires(sizeof...(Sizes) == 0)
      : LayerNorm(shape, {}) {}

  LayerNorm(const Extents& shape, const LayerNormLayerOptions& options)
      : weight(shape, init::ones(), options.elementwise_affine),
        bias(shape, init::zeros(), options.elementwise_affine && options.bias),
        normalized_shape(shape),
        eps(options.eps) {}

  static auto forward(auto& self, const detail::IsTensor auto& x) {
    return layer_norm(x, self.normalized_shape, self.weight, self.bias, {self.eps});
  }
};

/// `rms_norm` on [..., Sizes...]. The forms are those of `LayerNorm`.
template <Index... Sizes>
struct RMSNorm {
  Param<detail::ShapeOrAny<Sizes...>> weight;
  Extents normalized_shape;
  std::optional<double> eps;
  WEFT_MODULE(RMSNorm, weight, normalized_shape, eps);

  RMSNorm()
    requires(sizeof...(Sizes) > 0)
      : RMSNorm(RMSNormLayerOptions{}) {}
  explicit RMSNorm(const RMSNormLayerOptions& options)
    requires(sizeof...(Sizes) > 0)
      : RMSNorm(Extents{Sizes...}, options) {}
  explicit RMSNorm(const Extents& shape)
    requires(sizeof...(Sizes) == 0)
      : RMSNorm(shape, {}) {}

  RMSNorm(const Extents& shape, const RMSNormLayerOptions& options)
      : weight(shape, init::ones(), options.elementwise_affine), normalized_shape(shape), eps(options.eps) {}

  static auto forward(auto& self, const detail::IsTensor auto& x) {
    return rms_norm(x, self.normalized_shape, self.weight, {self.eps});
  }
};

// Clang 14 ignores a constructor's constraints when it deduces.
explicit LayerNorm(const Extents&) -> LayerNorm<>;
explicit RMSNorm(const Extents&) -> RMSNorm<>;

}}  // namespace weft::nn::WEFT_CONFIG

#undef WEFT_RUNNING_NORM_LAYER
