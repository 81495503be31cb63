// Sums over axes and broadcasts along them. Each is the other's gradient.
#pragma once

#include "weft/kernels/reduction.hpp"
#include "weft/ops/cast.hpp"

namespace weft { inline namespace WEFT_CONFIG {

/// The type of `keepdim`.
struct KeepDim {
  constexpr operator bool() const { return true; }
};

/// `sum<1>(x, keepdim)` leaves the reduced axes in place, with extent 1.
inline constexpr KeepDim keepdim{};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

// A bit for each of `axes`, which must exist. No axes means all.
constexpr unsigned axes_mask(const Extents& axes, int rank) {
  unsigned mask = axes.empty() ? (1U << rank) - 1 : 0;
  for (const Index axis : axes) mask |= rank == 0 ? 0 : 1U << wrap_axis(axis, rank);
  return mask;
}

constexpr Extents reduced_extents(const Extents& extents, unsigned mask, bool keep) {
  Extents result;
  for (int axis = 0; axis < extents.size(); ++axis) {
    const bool reduced = (mask >> axis & 1U) != 0;
    if (keep || !reduced) result.push_back(reduced ? 1 : extents[axis]);
  }
  return result;
}

// How many elements each result stands for.
constexpr Index reduced_count(const Extents& extents, unsigned mask) {
  return product(reduced_extents(extents, ~mask, false));
}

// `keep` is one integer. As in PyTorch, a tensor of rank 0 takes the axes 0 and -1.
constexpr Verdict reduction_rule(const Extents& x, const Extents& axes, const Extents& keep) {
  unsigned seen = 0;
  for (const Index axis : axes) {
    const int at = wrap_axis(axis, larger(x.size(), 1));
    if (at < 0) return no_such_axis(axis, x.size());
    if ((seen >> at & 1U) != 0 || axes.overflowed())
      return {"an axis is named twice", 2, 1, ErrorCode::invalid_argument};
    seen |= 1U << at;
  }
  return reduced_extents(x, axes_mask(axes, x.size()), keep[0] != 0);
}

// A reduction's axes and its result's extents. It is false after an error.
struct Reduced {
  Extents extents;
  unsigned mask = 0;
  bool ok = false;

  explicit operator bool() const { return ok; }
};

WEFT_NOINLINE inline Reduced check_reduction(const char* op, const Node* x, const Extents& axes, bool keep) {
  if (x == nullptr) return fail_on_invalid(op);
  const Verdict verdict = reduction_rule(x->layout.extents, axes, keep);
  if (verdict.problem != nullptr) return refuse(op, verdict, x->layout.extents, " over the axes ", axes);
  return {verdict.extents, axes_mask(axes, x->layout.rank()), true};
}

// The plan for a row-major result.
WEFT_NOINLINE inline kernels::Reduction plan_over(const Layout& x, unsigned mask) {
  return kernels::plan_reduction(x, mask,
                                 dense_strides(reduced_extents(x.extents, mask, true), row_major_order(x.rank())));
}

// The layout that repeats `x` along the axes of `extents` in `mask`. Extents of 1 aside, the others are x's.
WEFT_NOINLINE inline Layout spread_layout(const Layout& x, unsigned mask, const Extents& extents) {
  Layout layout{extents, repeated(extents.size(), 0)};
  for (int axis = 0, own = 0; axis < extents.size(); ++axis) {
    if ((mask >> axis & 1U) != 0 || extents[axis] == 1) continue;
    while (x.extents[own] == 1) ++own;
    layout.strides[axis] = x.strides[own++];
  }
  return layout;
}

template <class T, class D>
Any<T, D> spread(const char* op, const Any<T, D>& x, unsigned mask, const Extents& extents);

// Sums over the axes in `mask`, and divides. `extents` are the other axes', with 1s anywhere.
template <class T, class D>
WEFT_NOINLINE Any<Summed<T>, D> sum_over(const char* op, const Any<T, D>& x, unsigned mask, const Extents& extents,
                                         Index divisor = 1) {
  if constexpr (is_half<T> && !computes_halves<D>) {
    return cast<T>(sum_over(op, cast<float>(x), mask, extents, divisor));
  } else {
    Any<Summed<T>, D> y = allocate<Summed<T>>(op, x, extents);
    if (!y.valid()) return {};
    const auto by = static_cast<Wide<Summed<T>>>(divisor);
    if (!launch(y, op, kernels::Sum<T>{data_of(x), data_of(y), plan_over(layout_of(x), mask), by})) return {};
    record(op, y, {x}, {}, [op, mask, divisor, whole = x.shape()](auto& pass) {
      const auto share = divisor == 1 ? pass.gradient() : pass.gradient() * (1 / static_cast<Wide<Summed<T>>>(divisor));
      pass.give(0, spread(op, share, mask, whole));
    });
    return y;
  }
}

// A view with `spread_layout`.
template <class T, class D>
WEFT_NOINLINE Any<T, D> spread(const char* op, const Any<T, D>& x, unsigned mask, const Extents& extents) {
  if (!usable(op, x)) return {};
  Any<T, D> y = raw_view(op, x, spread_layout(layout_of(x), mask, extents));
  record(op, y, {x}, {},
         [op, mask, own = x.shape()](auto& pass) { pass.give(0, sum_over(op, pass.gradient(), mask, own)); });
  return y;
}

// The axes of `whole` along which `part` is broadcast.
constexpr unsigned broadcast_mask(const Extents& part, const Extents& whole) {
  unsigned mask = 0;
  for (int axis = 0; axis < whole.size(); ++axis) {
    const int own = axis - (whole.size() - part.size());
    if (own < 0 || part[own] == 1) mask |= 1U << axis;
  }
  return mask;
}

// The gradient for an operand with `extents` that was broadcast, from the gradient for its broadcast.
template <class T, class D>
WEFT_NOINLINE Any<T, D> sum_to(const char* op, Any<T, D> gradient, const Extents& extents) {
  if (!gradient.valid() || gradient.shape() == extents) return gradient;
  return sum_over(op, gradient, broadcast_mask(extents, gradient.shape()), extents);
}

template <class T, class D>
Any<Summed<T>, D> sum_any(const Any<T, D>& x, const Extents& axes, bool keep) {
  const Reduced reduced = check_reduction("sum", node_of(x), axes, keep);
  return reduced ? sum_over("sum", x, reduced.mask, reduced.extents) : Any<Summed<T>, D>();
}

template <class T, class D>
Any<T, D> mean_any(const Any<T, D>& x, const Extents& axes, bool keep) {
  static_assert(is_floating<T>, "mean: the elements must be floating-point: use cast<float>(x)");
  const Reduced reduced = check_reduction("mean", node_of(x), axes, keep);
  if (!reduced) return {};
  return sum_over("mean", x, reduced.mask, reduced.extents, reduced_count(x.shape(), reduced.mask));
}

template <class S, bool Keep, Index... Axes>
struct ReductionRule : ShapeRule<reduction_rule, S, Integers<Axes...>, Integers<Keep>> {};

// Reducing every axis gives one element, whatever the rank was.
template <>
struct ReductionRule<AnyShape, false> : ReductionRule<Shape<>, false> {};

}}  // namespace weft::detail::WEFT_CONFIG

// Declares the forms of a reduction over `erased_op(x, axes, keep)`:
//   name(x), name<0, 2>(x) and name<0, 2>(x, keepdim), which keep a static shape, and name(x, {0, 2}, keep).
// `First` is X, or Native<X>.
#define WEFT_REDUCTION(name, erased_op, First)                                                                         \
  template <Index... Axes, detail::IsTensor X, std::same_as<KeepDim>... Keep>                                          \
  auto name(const X& x, Keep... /*keep*/) {                                                                            \
    using Rule = detail::ReductionRule<detail::ShapeOf<X>, sizeof...(Keep) != 0, Axes...>;                             \
    static_assert(detail::same_extent<Rule::got, Rule::want>, #name ": an axis is missing, or named twice");           \
    const Extents& axes = detail::extents_of<detail::Integers<Axes...>>;                                               \
    return detail::result<typename Rule::Result, X>(erased_op(detail::operand<First>(x), axes, sizeof...(Keep) != 0)); \
  }                                                                                                                    \
  template <detail::IsTensor X>                                                                                        \
  auto name(const X& x, const Extents& axes, bool keep = false) {                                                      \
    return detail::result<AnyShape, X>(erased_op(detail::operand<First>(x), axes, keep));                              \
  }

namespace weft { inline namespace WEFT_CONFIG {

/// `sum(x)` has shape []. `sum<1>(x)` and `sum(x, 1)` take [a, b, c] to [a, c], or with `keepdim` to [a, 1, c].
/// Integers and bool are summed as int64.
WEFT_REDUCTION(sum, detail::sum_any, detail::Native<X>)

/// The mean of floating-point elements. The forms and shapes are those of `sum`.
WEFT_REDUCTION(mean, detail::mean_any, detail::Native<X>)

}}  // namespace weft::WEFT_CONFIG
