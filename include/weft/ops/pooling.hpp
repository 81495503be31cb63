// Max and average pooling over 1 to 3 spatial axes: plain, adaptive and global. Results are channels-last.
#pragma once

#include "weft/ops/pooling_plan.hpp"
#include "weft/ops/primitives.hpp"

namespace weft { inline namespace WEFT_CONFIG {

/// Each list has one value, or one for each spatial axis.
struct MaxPoolOptions {
  Extents stride = {};  ///< the kernel's size if it is left out
  Extents padding = 0;  ///< at most half the kernel's size
  Extents dilation = 1;
  bool ceil_mode = false;
};

/// As `MaxPoolOptions`.
struct AvgPoolOptions {
  Extents stride = {};
  Extents padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;
  std::optional<Index> divisor_override = {};  ///< in place of the size of the window
};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

// The gradient of this map is its transpose, so it has derivatives of any order.
template <kernels::PoolBy By, bool Transposed, class T, class D>
WEFT_NOINLINE Any<T, D> linear_pool(const PoolPlan& plan, const Any<T, D>& x, const Any<std::uint8_t, D>& taps) {
  const Any<T, D> source = in_order(plan.op, x, plan.order);
  Any<T, D> y = allocate<T>(plan.op, source, Transposed ? plan.input : plan.output, plan.order);
  if (!launch(y, plan.op,
              kernels::LinearPool<T, By, Transposed>{data_of(source), data_of(y), data_of(taps), plan.pooling})) {
    return {};
  }
  record(plan.op, y, {x}, {taps}, [plan](auto& pass) {
    pass.give(0, linear_pool<By, !Transposed>(plan, pass.gradient(), saved_as<std::uint8_t>(pass, 0)));
  });
  return y;
}

template <class T, class D>
Any<T, D> avg_pool_any(const PoolPlan& plan, const Any<T, D>& x) {
  static_assert(is_floating<T>, "avg_pool: the elements must be floating-point: use cast<float>(x)");
  return plan ? linear_pool<kernels::PoolBy::average, false>(plan, x, absent<std::uint8_t, D>()) : Any<T, D>();
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> max_pool_any(const PoolPlan& plan, const Any<T, D>& x) {
  static_assert(is_floating<T>, "max_pool: the elements must be floating-point: use cast<float>(x)");
  if (!plan) return {};
  if (plan.pooling.most_taps() > highest<std::int32_t>) {
    return fail(ErrorCode::unsupported, plan.op, ": ", x.shape(), ": a window has 2^31 elements or more");
  }
  const Any<T, D> source = in_order(plan.op, x, plan.order);
  Any<T, D> y = allocate<T>(plan.op, source, plan.output, plan.order);
  const auto taps = will_record(x) ? allocate<std::uint8_t>(plan.op, y, {y.numel(), plan.pooling.tap_bytes()})
                                   : absent<std::uint8_t, D>();
  if (!usable_or_absent(plan.op, taps) ||
      !launch(y, plan.op, kernels::MaxPool<T>{data_of(source), data_of(y), data_of(taps), plan.pooling})) {
    return {};
  }
  record(plan.op, y, {x}, {taps}, [plan](auto& pass) {
    pass.give(0, linear_pool<kernels::PoolBy::tap, true>(plan, pass.gradient(), saved_as<std::uint8_t>(pass, 0)));
  });
  return y;
}

inline PoolWindows windows_of(const Extents& kernel, const MaxPoolOptions& options) {
  return {kernel, options.stride, options.padding, options.dilation, options.ceil_mode};
}

inline PoolWindows windows_of(const Extents& kernel, const AvgPoolOptions& options) {
  return {kernel,
          options.stride,
          options.padding,
          1,
          options.ceil_mode,
          options.count_include_pad,
          options.divisor_override};
}

enum class PoolKind { max, avg };

// Runs a plan for `x`, whose result must have the shape S.
template <PoolKind Kind, class S, class X>
auto run_pool(const PoolPlan& plan, const X& x) {
  if constexpr (Kind == PoolKind::max) {
    return result<S, X>(erased(checked<S>(plan.op, max_pool_any(plan, operand<Native<X>>(x)))));
  } else {
    return result<S, X>(erased(checked<S>(plan.op, avg_pool_any(plan, operand<Native<X>>(x)))));
  }
}

// A `Kernel` of dyn leaves the sizes to `windows`.
template <PoolKind Kind, int Spatial, Index Kernel, Index Stride, Index Padding, class X>
auto pool(const char* op, const X& x, const PoolWindows& windows) {
  using Rule = ShapeRule<static_pool_rule, ShapeOf<X>, Integers<Spatial, Kernel, Stride, Padding>>;
  static_assert(
      same_extent<Rule::got, Rule::want>,
      "pooling: the input must be [N, C, ...] or [C, ...], the kernel must fit it, and the padding half the kernel");
  const Extents fixed = Kernel == dyn ? Extents() : Extents{Stride, Padding};
  return run_pool<Kind, typename Rule::Result>(plan_pool(op, node_of(x), Spatial, windows, fixed), x);
}

// Without `Sizes`, they are those of `size`.
template <PoolKind Kind, int Spatial, Index... Sizes, class X>
auto adaptive_pool(const char* op, const X& x, const Extents& size) {
  using Rule = ShapeRule<static_adaptive_rule, ShapeOf<X>, Integers<Spatial>, Integers<Sizes...>>;
  static_assert(
      same_extent<Rule::got, Rule::want>,
      "adaptive pooling: the input must be [N, C, ...] or [C, ...], with one size or one for each spatial axis");
  return run_pool<Kind, typename Rule::Result>(plan_adaptive_pool(op, node_of(x), Spatial, size), x);
}

template <PoolKind Kind, class X>
auto global_pool(const char* op, const X& x) {
  using Rule = ShapeRule<global_pool_rule, ShapeOf<X>>;
  static_assert(same_extent<Rule::got, Rule::want>, "global pooling: the input must be [N, C] and 1 to 3 spatial axes");
  const auto y = run_pool<Kind, AnyShape>(plan_global_pool(op, node_of(x)), x);
  return shaped<typename Rule::Result>(reshaped(op, y, part(y.shape(), 0, 2)));
}

}}  // namespace weft::detail::WEFT_CONFIG

#define WEFT_POOL(name, kind, spatial, Options)                                                                  \
  template <detail::IsTensor X>                                                                                  \
  auto name(const X& x, const Extents& kernel_size, const Options& options = {}) {                               \
    return detail::pool<detail::PoolKind::kind, spatial, dyn, dyn, 0>(#name, x,                                  \
                                                                      detail::windows_of(kernel_size, options)); \
  }                                                                                                              \
  template <Index Kernel, Index Stride = Kernel, Index Padding = 0, detail::IsTensor X>                          \
  auto name(const X& x, const Options& options = {}) {                                                           \
    return detail::pool<detail::PoolKind::kind, spatial, Kernel, Stride, Padding>(                               \
        #name, x, detail::windows_of(Kernel, options));                                                          \
  }

#define WEFT_ADAPTIVE_POOL(name, kind, spatial)                                                                \
  template <detail::IsTensor X>                                                                                \
  auto name(const X& x, const Extents& output_size) {                                                          \
    return detail::adaptive_pool<detail::PoolKind::kind, spatial>(#name, x, output_size);                      \
  }                                                                                                            \
  template <Index Size, Index... Sizes, detail::IsTensor X>                                                    \
  auto name(const X& x) {                                                                                      \
    return detail::adaptive_pool<detail::PoolKind::kind, spatial, Size, Sizes...>(#name, x, {Size, Sizes...}); \
  }

namespace weft { inline namespace WEFT_CONFIG {

/// The largest element of each window of [N, C, ...] or [C, ...]. A tie goes to the first, and a NaN wins.
/// `max_pool2d(x, 3, {.stride = 2})` gives dyn spatial extents. `max_pool2d<Kernel, Stride, Padding>(x)` keeps them
/// static, and it is then an error if an option changes them.
WEFT_POOL(max_pool1d, max, 1, MaxPoolOptions)
WEFT_POOL(max_pool2d, max, 2, MaxPoolOptions)
WEFT_POOL(max_pool3d, max, 3, MaxPoolOptions)

/// The mean of each window. The shapes and the forms are those of `max_pool2d`.
WEFT_POOL(avg_pool1d, avg, 1, AvgPoolOptions)
WEFT_POOL(avg_pool2d, avg, 2, AvgPoolOptions)
WEFT_POOL(avg_pool3d, avg, 3, AvgPoolOptions)

/// Pools [N, C, ...] or [C, ...] to the given spatial extents, one for all axes or one for each:
/// `adaptive_avg_pool2d(x, {7, 7})`, or `adaptive_avg_pool2d<7>(x)`, which makes them static.
WEFT_ADAPTIVE_POOL(adaptive_max_pool1d, max, 1)
WEFT_ADAPTIVE_POOL(adaptive_max_pool2d, max, 2)
WEFT_ADAPTIVE_POOL(adaptive_max_pool3d, max, 3)
WEFT_ADAPTIVE_POOL(adaptive_avg_pool1d, avg, 1)
WEFT_ADAPTIVE_POOL(adaptive_avg_pool2d, avg, 2)
WEFT_ADAPTIVE_POOL(adaptive_avg_pool3d, avg, 3)

/// The largest element of each channel: [N, C, ...] with 1 to 3 spatial axes to [N, C].
template <detail::IsTensor X>
auto global_max_pool(const X& x) {
  return detail::global_pool<detail::PoolKind::max>("global_max_pool", x);
}

/// The mean of each channel: [N, C, ...] with 1 to 3 spatial axes to [N, C].
template <detail::IsTensor X>
auto global_avg_pool(const X& x) {
  return detail::global_pool<detail::PoolKind::avg>("global_avg_pool", x);
}

}}  // namespace weft::WEFT_CONFIG

#undef WEFT_POOL
#undef WEFT_ADAPTIVE_POOL
