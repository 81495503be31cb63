// Max and average pooling over 1 to 3 spatial axes: plain, adaptive and global. Results are channels-last.
#pragma once

#include <optional>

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

// Each window's average, or its element at a tap. The gradient of this map is its transpose, so it has derivatives of
// any order.
template <kernels::PoolBy By, bool Transposed>
struct LinearPoolOp : Pool {
  static constexpr const char* name = kernels::LinearPool<float, By, Transposed>::name;
  static constexpr int required = 1;
  Extents input{};  // of the pooling, where that is this op's result

  Verdict rule(const Extents& x, const Extents& /*taps*/) const { return Transposed ? input : Pool::rule(x); }

  template <class T, class D>
  WEFT_NOINLINE Any<T, D> forward(Call& call, const Any<T, D>& x, const Any<std::uint8_t, D>& taps) const {
    if constexpr (By == kernels::PoolBy::average && is_real<T> && !freestanding) {
      // A whole image's mean is quicker as a sum, unless its channels lie side by side and fill vectors.
      const Extents &large = Transposed ? input : x.shape(), &small = Transposed ? x.shape() : call.extents;
      const int first = x.rank() - static_cast<int>(spatial);
      if (adaptive != 0 && product(small, first) == 1 &&
          (large[first - 1] < 8 || (!Transposed && is_row_major(layout_of(x))))) {
        const Extents axes = part(row_major_order(x.rank()), first);
        Any<T, D> y = call.allocate<T>(x, order(x.rank()));
        const Any<T, D> values = Transposed ? detach(x) / product(large, first) : mean(detach(x), axes, true);
        return copy_elements(call.op, y, values) ? saving(call, y, {taps}) : Any<T, D>();
      }
    }
    const Any<T, D> source = in_order(call.op, x, order(x.rank()));
    Any<T, D> y = call.allocate<T>(source, order(x.rank()));
    const kernels::Pooling pooling = Transposed ? plan(input, x.shape()) : plan(x.shape(), call.extents);
    const kernels::LinearPool<T, By, Transposed> kernel{data_of(source), data_of(y), data_of(taps), pooling};
    return launch(y, call.op, kernel) ? saving(call, y, {taps}) : Any<T, D>();
  }

  void backward(auto& pass) const {
    pass.give(0, apply(pass.op(), LinearPoolOp<By, !Transposed>{*this, pass.shape(0)}, pass.gradient(),
                       saved_as<std::uint8_t>(pass, 0)));
  }
};

struct MaxPoolOp : Pool {
  static constexpr const char* name = "max_pool";

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& x) const {
    const char* op = call.op;
    const kernels::Pooling pooling = plan(x.shape(), call.extents);
    if (pooling.most_taps() > highest<std::int32_t>) {
      return fail(ErrorCode::unsupported, op, ": ", x.shape(), ": a window has 2^31 elements or more");
    }
    const Any<T, D> source = in_order(op, x, order(x.rank()));
    Any<T, D> y = call.allocate<T>(source, order(x.rank()));
    const auto taps =
        will_record(x) ? allocate<std::uint8_t>(op, y, {y.numel(), pooling.tap_bytes()}) : absent<std::uint8_t, D>();
    const kernels::MaxPool<T> kernel{data_of(source), data_of(y), data_of(taps), pooling};
    return usable_or_absent(op, taps) && launch(y, op, kernel) ? saving(call, y, {taps}) : Any<T, D>();
  }

  void backward(auto& pass) const { LinearPoolOp<kernels::PoolBy::tap, false>{*this}.backward(pass); }
};

enum class PoolKind { max, avg };

template <PoolKind Kind, class T, class D>
WEFT_NOINLINE Any<T, D> pool_any(const char* op, const Pool& pool, const Any<T, D>& x) {
  static_assert(is_floating<T>, "pooling: the elements must be floating-point: use cast<float>(x)");
  if constexpr (Kind == PoolKind::max) {
    return apply(op, MaxPoolOp{pool}, x);
  } else {
    return apply(op, LinearPoolOp<kernels::PoolBy::average, false>{pool}, x, absent<std::uint8_t, D>());
  }
}

inline PoolWindows windows_of(const Extents& kernel, const MaxPoolOptions& options) {
  return {kernel, options.stride, options.padding, options.dilation, options.ceil_mode};
}

inline PoolWindows windows_of(const Extents& kernel, const AvgPoolOptions& options) {
  const auto& [stride, padding, ceil_mode, counts_padding, divisor] = options;
  return {kernel, stride, padding, 1, ceil_mode, counts_padding, divisor.has_value(), divisor.value_or(0)};
}

// The result must have the shape S.
template <PoolKind Kind, class S, class X>
auto run_pool(const char* op, const Pool& pool, const X& x) {
  return result<S, X>(erased(checked<S>(op, pool_any<Kind>(op, pool, operand<Native<X>>(x)))));
}

// A `Kernel` of dyn leaves the sizes to `windows`.
template <PoolKind Kind, int Spatial, Index Kernel, Index Stride, Index Padding, class X>
auto pool(const char* op, const X& x, PoolWindows windows) {
  using Rule = ShapeRule<static_pool_rule, ShapeOf<X>, Integers<Spatial, Kernel, Stride, Padding>>;
  static_assert(
      same_extent<Rule::got, Rule::want>,
      "pooling: the input must be [N, C, ...] or [C, ...], the kernel must fit it, and the padding half the kernel");
  if (Kernel != dyn && !fix_windows(op, windows, Stride, Padding))
    return Tensor<typename Rule::Result, ElementOf<X>, DeviceOf<X>>();
  return run_pool<Kind, typename Rule::Result>(op, {Spatial, 0, windows}, x);
}

// Without `Sizes`, they are those of `size`.
template <PoolKind Kind, int Spatial, Index... Sizes, class X>
auto adaptive_pool(const char* op, const X& x, const Extents& size) {
  using Rule = ShapeRule<static_adaptive_rule, ShapeOf<X>, Integers<Spatial>, Integers<Sizes...>>;
  static_assert(
      same_extent<Rule::got, Rule::want>,
      "adaptive pooling: the input must be [N, C, ...] or [C, ...], with one size or one for each spatial axis");
  return run_pool<Kind, typename Rule::Result>(op, adaptive_pool_of(Spatial, size), x);
}

template <PoolKind Kind, class X, class Rule = ShapeRule<global_pool_rule, ShapeOf<X>>>
Tensor<typename Rule::Result, ElementOf<X>, DeviceOf<X>> global_pool(const char* op, const X& x) {
  static_assert(same_extent<Rule::got, Rule::want>, "global pooling: the input must be [N, C] and 1 to 3 spatial axes");
  if (!accepted(op, global_pool_rule(shape_of(x)), x)) return {};
  const auto y = run_pool<Kind, AnyShape>(op, adaptive_pool_of(x.rank() - 2, 1), x);
  return shaped<typename Rule::Result>(reshaped(op, y, part(shape_of(y), 0, 2)));
}

WEFT_PRECOMPILE_APART(pool_any, PoolKind::max)
WEFT_PRECOMPILE_APART(pool_any, PoolKind::avg)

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
