// The norms with a weight for each channel of [N, C, ...]: batch, instance and group norm. Results are channels-last.
#pragma once

#include <optional>

#include "weft/ops/norm_backward.hpp"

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

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

struct ChannelNormCall {
  const char* op;
  bool per_image;
  bool measured;
  double eps;
  std::optional<double> momentum = 0;  // none for the plain average of all the batches so far
  std::optional<Index> groups = {};    // none for one channel in each
};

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

// Checks the options against an input of [N, C, ...], and fills in `shape`. False after an error.
WEFT_NOINLINE inline bool plan_channels(const ChannelNormCall& call, const Extents& x, kernels::NormChannels& shape) {
  const char* op = call.op;
  if (!check_eps(op, call.eps)) return false;
  if (call.momentum && !(*call.momentum >= 0 && *call.momentum <= 1)) {
    return fail(ErrorCode::invalid_argument, op, ": momentum is ", *call.momentum, ", and must be from 0 to 1");
  }
  if (call.groups && (*call.groups < 1 || x[1] % *call.groups != 0)) {
    return fail(ErrorCode::invalid_argument, op, ": the channels of ", x, " do not divide into ", *call.groups,
                " groups");
  }
  const bool apart = call.per_image && call.measured;
  shape = {apart ? x[0] : 1, product(x, 2) * (apart ? 1 : x[0]), x[1],
           call.groups ? larger<Index>(x[1] / *call.groups, 1) : 1, call.measured};
  if (call.measured && shape.rows * (call.groups ? shape.sets * shape.group : 1) == 1) {
    return fail(ErrorCode::shape_mismatch, op, ": ", x, ": a variance needs more than one value");
  }
  return true;
}

// Checks the running statistics, and marks as written those that the kernel will change. False after an error.
template <class T, class D>
bool prepare_running(const ChannelNormCall& call, const Running<T, D>& running) {
  const char* op = call.op;
  if (running.mean.valid() != running.variance.valid() || (!call.measured && !running.mean.valid())) {
    return fail(ErrorCode::invalid_argument, op, ": give both running statistics, or neither and use the input's own");
  }
  if (will_record(running.mean, running.variance)) {
    return fail(ErrorCode::autodiff, op, ": the running statistics have no gradient: detach them");
  }
  if (running.batches.valid() && running.batches.numel() != 1) {
    return fail(ErrorCode::shape_mismatch, op, ": num_batches_tracked is ", running.batches.shape(),
                ", and must be one number");
  }
  for (Node* node : {node_of(running.mean), node_of(running.variance), node_of(running.batches)}) {
    if (call.measured && node != nullptr && !begin_write(op, node)) return false;
  }
  return true;
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> channel_norm_any(const ChannelNormCall& call, const Any<T, D>& x, Running<Wide<T>, D> running,
                                         const Any<T, D>& weight, const Any<T, D>& bias) {
  static_assert(is_floating<T>, "a norm's elements must be floating-point: use cast<float>(x)");
  const char* op = call.op;
  if (!usable(op, x) || !usable_or_absent(op, running.mean, running.variance, running.batches, weight, bias)) return {};
  const auto extents = [](const auto& each) { return each.valid() ? each.shape() : Extents(dyn); };
  const Verdict verdict =
      channel_norm_rule(x.shape(), extents(running.mean), extents(running.variance), extents(weight), extents(bias));
  if (verdict.problem != nullptr) {
    return refuse(op, verdict, "input ", x.shape(), ", weight ", shape_or_none(weight), ", bias ", shape_or_none(bias),
                  ", running_mean ", shape_or_none(running.mean), ", running_var ", shape_or_none(running.variance));
  }
  if (call.measured && is_recomputing()) running = {};
  kernels::NormChannels shape{};
  if (!plan_channels(call, x.shape(), shape) || !prepare_running(call, running)) return {};

  const Index groups = shape.channels / shape.group;
  const NormPlan plan{op,
                      channels_last_order(x.rank()),
                      {x.shape()[0], groups, shape.group, product(x.shape(), 2)},
                      call.per_image ? 0b1100U : 0b1101U,
                      {1, groups, shape.group, 1},
                      shape.channels,
                      call.eps,
                      true,
                      call.measured};
  const Any<T, D> source = norm_input(plan, x);
  const Any<T, D> scales = row_major(op, weight);
  const Any<T, D> shifts = row_major(op, bias);
  const auto mean = row_major(op, running.mean);
  const auto variance = row_major(op, running.variance);
  const auto statistics = allocate<Wide<T>>(op, source, {2, shape.sets, shape.channels});
  Any<T, D> y = allocate<T>(op, statistics, x.shape(), plan.order);
  using Kernel = kernels::ChannelNorm<T>;
  const Wide<T> momentum = call.momentum             ? static_cast<Wide<T>>(*call.momentum)
                           : running.batches.valid() ? Kernel::cumulative
                                                     : 0;
  const Kernel kernel{
      data_of(source), data_of(scales),   data_of(shifts),          data_of(y), data_of(statistics),
      data_of(mean),   data_of(variance), data_of(running.batches), shape,      static_cast<Wide<T>>(call.eps),
      momentum};
  if (!usable_or_absent(op, scales, shifts, mean, variance) || !launch(y, op, kernel)) return {};
  const auto write_back = [&](const auto& to, const auto& from) {
    return !call.measured || data_of(to) == data_of(from) || copy_elements(op, to, from);
  };
  if (!write_back(running.mean, mean) || !write_back(running.variance, variance)) return {};
  record_norm<kernels::ChannelNormBackward<T>>(plan, shape, y, source, weight, bias, statistics);
  return y;
}

template <class X, class M, class V, class W, class B, class Count = None>
X channel_norm(const ChannelNormCall& call, const X& x, const M& mean, const V& variance, const W& weight,
               const B& bias, const Count& batches = {}) {
  using C = Shape<dyn>;
  using Rule = ShapeRule<channel_norm_rule, ShapeOf<X>, ShapeOr<M, C>, ShapeOr<V, C>, ShapeOr<W, C>, ShapeOr<B, C>>;
  static_assert(same_extent<Rule::got, Rule::want>,
                "batch_norm, instance_norm, group_norm: the input must be [N, C, ...], and the other tensors [C]");
  using Statistic = Any<Wide<ElementOf<X>>, DeviceOf<X>>;
  return result<ShapeOf<X>, X>(channel_norm_any(
      call, operand<Native<X>>(x),
      {operand<Statistic>(mean), operand<Statistic>(variance), operand<Any<std::int64_t, DeviceOf<X>>>(batches)},
      operand<Native<X>>(weight), operand<Native<X>>(bias)));
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// Normalizes each channel of [N, C, ...] over the other axes. The other tensors are [C], and any may be `{}`, the
/// running statistics only in training. Those are float where `x` is a 16-bit float, and training changes them in
/// place.
template <detail::IsTensor X, detail::MaybeTensor M = detail::None, detail::MaybeTensor V = detail::None,
          detail::MaybeTensor W = detail::None, detail::MaybeTensor B = detail::None>
X batch_norm(const X& x, const M& running_mean, const V& running_var, const W& weight = {}, const B& bias = {},
             const BatchNormOptions& options = {}) {
  return detail::channel_norm({"batch_norm", false, options.training, options.eps, options.momentum}, x, running_mean,
                              running_var, weight, bias);
}

/// Normalizes each channel of each image of [N, C, ...] over the spatial axes. The other tensors are as in
/// `batch_norm`.
template <detail::IsTensor X, detail::MaybeTensor M = detail::None, detail::MaybeTensor V = detail::None,
          detail::MaybeTensor W = detail::None, detail::MaybeTensor B = detail::None>
X instance_norm(const X& x, const M& running_mean = {}, const V& running_var = {}, const W& weight = {},
                const B& bias = {}, const InstanceNormOptions& options = {}) {
  return detail::channel_norm({"instance_norm", true, options.use_input_stats, options.eps, options.momentum}, x,
                              running_mean, running_var, weight, bias);
}

/// Normalizes each of `num_groups` groups of channels of each image of [N, C, ...]. The weight and the bias are [C] or
/// `{}`.
template <detail::IsTensor X, detail::MaybeTensor W = detail::None, detail::MaybeTensor B = detail::None>
X group_norm(const X& x, Index num_groups, const W& weight = {}, const B& bias = {},
             const GroupNormOptions& options = {}) {
  return detail::channel_norm({"group_norm", true, true, options.eps, 0, num_groups}, x, detail::None{}, detail::None{},
                              weight, bias);
}

}}  // namespace weft::WEFT_CONFIG
