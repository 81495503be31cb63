// The norms with a weight for each channel of [N, C, ...]: batch, instance and group norm. Results are channels-last.
#pragma once

#include "weft/ops/norm_backward.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// Either may be absent, and so may the count of batches.
template <class T, class D>
struct Running {
  Any<T, D> mean = absent<T, D>();
  Any<T, D> variance = absent<T, D>();
  Any<std::int64_t, D> batches = absent<std::int64_t, D>();
};

constexpr Verdict channel_norm_rule(const Extents& x, const Extents& mean, const Extents& variance,
                                    const Extents& weight, const Extents& bias) {
  if (x.size() < 2) return {"the input must be [N, C, ...]", x.size(), 2};
  for (const Extents& each : {mean, variance, weight, bias}) {
    const Verdict verdict = same_shape_rule(x[1], each);
    if (verdict.problem != nullptr) return {"all but the input must be [C]", verdict.got, verdict.want};
  }
  return x;
}

// Running statistics that it reads are operands. Those that it moves are not, since they do not change its result.
struct ChannelNormOp {
  static constexpr const char* name = "channel_norm";
  static constexpr const char* operands[] = {"input", "weight", "bias", "running_mean", "running_var"};
  static constexpr int required = 1;
  bool per_image, measured;
  double eps, momentum = 0;
  bool cumulative = false;  // in place of a momentum, the plain average of all the batches so far
  bool grouped = false;     // otherwise each channel is a group
  Index groups = 0;

  template <class T, class D>
  static Verdict rule(const Extents& x, const Extents& weight, const Extents& bias, const Extents& mean,
                      const Extents& variance, const Running<T, D>& moved) {
    return moved.mean.valid() ? channel_norm_rule(x, moved.mean.shape(), moved.variance.shape(), weight, bias)
                              : channel_norm_rule(x, mean, variance, weight, bias);
  }

  kernels::NormChannels channels(const Extents& x) const {
    const bool apart = per_image && measured;
    return {apart ? x[0] : 1, product(x, 2) * (apart ? 1 : x[0]), x[1], grouped ? larger<Index>(x[1] / groups, 1) : 1,
            measured};
  }

  // False after an error.
  WEFT_NOINLINE bool check(const char* op, const Extents& x) const {
    if (!check_option(op, "eps", eps, eps >= 0, "at least 0") || !check_probability(op, "momentum", momentum))
      return false;
    if (grouped && (groups < 1 || x[1] % groups != 0)) {
      return fail(ErrorCode::invalid_argument, op, ": the channels of ", x, " do not divide into ", groups, " groups");
    }
    const kernels::NormChannels shape = channels(x);
    return !measured || shape.rows * (grouped ? shape.sets * shape.group : 1) != 1 ||
           fail(ErrorCode::shape_mismatch, op, ": ", x, ": a variance needs more than one value");
  }

  template <class T, class D, class W = Wide<T>>
  Any<T, D> forward(Call& call, const Any<T, D>& x, const Any<T, D>& weight, const Any<T, D>& bias,
                    const Any<W, D>& known_mean, const Any<W, D>& known_variance, const Running<W, D>& moved) const {
    const char* op = call.op;
    if (!check(op, call.extents)) return {};
    for (Node* node : {node_of(moved.mean), node_of(moved.variance), node_of(moved.batches)}) {
      if (node != nullptr && !begin_write(op, node)) return {};
    }
    const kernels::NormChannels shape = channels(call.extents);
    const Any<T, D> scales = row_major(op, weight);
    const Any<T, D> shifts = row_major(op, bias);
    const auto mean = row_major(op, measured ? moved.mean : known_mean);
    const auto variance = row_major(op, measured ? moved.variance : known_variance);
    const auto statistics = allocate<W>(op, x, {2, shape.sets, shape.channels});
    Any<T, D> y = call.allocate<T>(statistics, channels_last_order(x.rank()));
    using Kernel = kernels::ChannelNorm<T>;
    const W rate = cumulative && moved.batches.valid() ? Kernel::cumulative : static_cast<W>(momentum);
    const Kernel kernel{data_of(x),    data_of(scales),   data_of(shifts),        data_of(y), data_of(statistics),
                        data_of(mean), data_of(variance), data_of(moved.batches), shape,      static_cast<W>(eps),
                        rate};
    if (!usable_or_absent(op, scales, shifts, mean, variance) || !launch(y, op, kernel)) return {};
    const auto write_back = [&](const auto& to, const auto& from) {
      return !measured || data_of(to) == data_of(from) || copy_elements(op, to, from);
    };
    if (!write_back(moved.mean, mean) || !write_back(moved.variance, variance)) return {};
    constexpr unsigned weight_or_bias = 0b110;
    return saving(call, y, {Save(x, measured ? ~0U : weight_or_bias), for_input(0, weight), statistics});
  }

  template <class T, class D>
  void backward(Pass<T, D>& pass) const {
    const Extents& x = pass.shape(0);
    const kernels::NormChannels shape = channels(x);
    const Index count = shape.channels / shape.group;
    const Extents view{x[0], count, shape.group, product(x, 2)};
    const unsigned mask = per_image ? 0b1100 : 0b1101;
    const NormPlan plan{
        channels_last_order(x.size()), view, mask, {1, count, shape.group, 1}, x[1], eps, true, measured};
    differentiate_norm<kernels::ChannelNormBackward<T>>(pass, plan, shape);
  }
};

template <class T, class D>
WEFT_NOINLINE Any<T, D> channel_norm_any(const char* op, const ChannelNormOp& norm, const Any<T, D>& x,
                                         const Running<Wide<T>, D>& running, const Any<T, D>& weight,
                                         const Any<T, D>& bias) {
  static_assert(is_floating<T>, "a norm's elements must be floating-point: use cast<float>(x)");
  if (!usable_or_absent(op, running.mean, running.variance, running.batches)) return {};
  if (running.mean.valid() != running.variance.valid() || (!norm.measured && !running.mean.valid())) {
    return fail(ErrorCode::invalid_argument, op, ": give both running statistics, or neither and use the input's own");
  }
  if (will_record(running.mean, running.variance)) {
    return fail(ErrorCode::autodiff, op, ": the running statistics have no gradient: detach them");
  }
  if (running.batches.valid() && running.batches.numel() != 1) {
    return fail(ErrorCode::shape_mismatch, op, ": num_batches_tracked is ", shape_of(running.batches),
                ", and must be one number");
  }
  const Running<Wide<T>, D> none;
  const auto& known = norm.measured ? none : running;
  return apply(op, norm, x.rank() >= 2 ? norm_input(op, x, channels_last_order(x.rank())) : x, weight, bias, known.mean,
               known.variance, norm.measured && !is_recomputing() ? running : none);
}

template <class X, class M, class V, class W, class B, class Count = None>
X channel_norm(const char* op, const ChannelNormOp& norm, const X& x, const M& mean, const V& variance, const W& weight,
               const B& bias, const Count& batches = {}) {
  using C = Shape<dyn>;
  using Rule = ShapeRule<channel_norm_rule, ShapeOf<X>, ShapeOr<M, C>, ShapeOr<V, C>, ShapeOr<W, C>, ShapeOr<B, C>>;
  static_assert(same_extent<Rule::got, Rule::want>,
                "batch_norm, instance_norm, group_norm: the input must be [N, C, ...], and the other tensors [C]");
  using Statistic = Any<Wide<ElementOf<X>>, DeviceOf<X>>;
  return result<ShapeOf<X>, X>(channel_norm_any(
      op, norm, operand<Native<X>>(x),
      {operand<Statistic>(mean), operand<Statistic>(variance), operand<Any<std::int64_t, DeviceOf<X>>>(batches)},
      operand<Native<X>>(weight), operand<Native<X>>(bias)));
}

WEFT_PRECOMPILE_APART(channel_norm_any)

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

struct BatchNormOptions {
  bool training = false;  ///< uses the batch's own statistics, and moves the running ones towards them
  double momentum = 0.1;
  double eps = 1e-5;
};

struct InstanceNormOptions {
  bool use_input_stats = true;  ///< uses each image's own statistics, and moves the running ones towards their mean
  double momentum = 0.1;
  double eps = 1e-5;
};

struct GroupNormOptions {
  double eps = 1e-5;
};

/// Normalizes each channel of [N, C, ...] over the other axes. The other tensors are [C], and any may be `{}`, the
/// running statistics only in training. Those are float where `x` is a 16-bit float, and training changes them in
/// place.
template <detail::IsTensor X, detail::MaybeTensor M = detail::None, detail::MaybeTensor V = detail::None,
          detail::MaybeTensor W = detail::None, detail::MaybeTensor B = detail::None>
X batch_norm(const X& x, const M& running_mean, const V& running_var, const W& weight = {}, const B& bias = {},
             const BatchNormOptions& options = {}) {
  return detail::channel_norm("batch_norm", {false, options.training, options.eps, options.momentum}, x, running_mean,
                              running_var, weight, bias);
}

/// Normalizes each channel of each image of [N, C, ...] over the spatial axes. The other tensors are as in
/// `batch_norm`.
template <detail::IsTensor X, detail::MaybeTensor M = detail::None, detail::MaybeTensor V = detail::None,
          detail::MaybeTensor W = detail::None, detail::MaybeTensor B = detail::None>
X instance_norm(const X& x, const M& running_mean = {}, const V& running_var = {}, const W& weight = {},
                const B& bias = {}, const InstanceNormOptions& options = {}) {
  return detail::channel_norm("instance_norm", {true, options.use_input_stats, options.eps, options.momentum}, x,
                              running_mean, running_var, weight, bias);
}

/// Normalizes each of `num_groups` groups of channels of each image of [N, C, ...]. The weight and the bias are [C] or
/// `{}`.
template <detail::IsTensor X, detail::MaybeTensor W = detail::None, detail::MaybeTensor B = detail::None>
X group_norm(const X& x, Index num_groups, const W& weight = {}, const B& bias = {},
             const GroupNormOptions& options = {}) {
  return detail::channel_norm("group_norm", {true, true, options.eps, 0, false, true, num_groups}, x, detail::None{},
                              detail::None{}, weight, bias);
}

}}  // namespace weft::WEFT_CONFIG
