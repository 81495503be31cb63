// Sums over axes and broadcasts along them. Each is the other's gradient.
#pragma once

#include "weft/kernels/reduction.hpp"
#include "weft/ops/cast.hpp"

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
  Index count = 1;
  for (int axis = 0; axis < extents.size(); ++axis) count *= (mask >> axis & 1U) != 0 ? extents[axis] : 1;
  return count;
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

// The options and the rule of an op that reduces some axes, or all if there are none.
struct OverAxes {
  Extents axes;
  Index keep;

  Verdict rule(const Extents& x) const { return reduction_rule(x, axes, keep); }
  Failure refuse(const Call& call) const { return call.refuse(" over the axes ", axes); }
  unsigned mask(const Extents& x) const { return axes_mask(axes, x.size()); }
};

// For a function that needs the mask before it applies an op. False after an error.
WEFT_NOINLINE inline bool find_mask(const char* op, const Node* x, const Extents& axes, unsigned& mask) {
  if (x == nullptr) return fail_on_invalid(op);
  const Verdict verdict = reduction_rule(x->layout.extents, axes, 0);
  if (verdict.problem != nullptr) return refuse(op, verdict, x->layout.extents, " over the axes ", axes);
  mask = axes_mask(axes, x->layout.rank());
  return true;
}

// The plan for a row-major result.
WEFT_NOINLINE inline kernels::Reduction plan_over(const Layout& x, unsigned mask) {
  return kernels::plan_reduction(x, mask, dense_strides(reduced_extents(x.extents, mask, true)));
}

template <class T, class D>
Any<T, D> spread(const char* op, const Any<T, D>& x, unsigned added, const Extents& extents);

// Sums over the axes in `mask`, leaves those in `kept` with extent 1, and divides by the extents of the `averaged`.
struct SumOp {
  static constexpr const char* name = "sum";
  unsigned mask, kept = 0, averaged = 0;

  Verdict rule(const Extents& x) const {
    return reduced_extents(kept != 0 ? reduced_extents(x, kept, true) : x, mask & ~kept, false);
  }

  template <class T, class D>
  Any<Summed<T>, D> forward(Call& call, const Any<T, D>& x) const {
    Any<Summed<T>, D> y = call.allocate<Summed<T>>(x);
    const auto by = static_cast<Wide<Summed<T>>>(reduced_count(shape_of(x), averaged));
    return call.launch(y, kernels::Sum<T>{data_of(x), data_of(y), plan_over(layout_of(x), mask), by});
  }

  template <class T, class D>
  void backward(Pass<T, D>& pass) const {
    const Index divisor = reduced_count(pass.shape(0), averaged);
    const auto share = divisor == 1 ? pass.gradient() : pass.gradient() * (1 / static_cast<Wide<T>>(divisor));
    pass.give(0, spread(pass.op(), share, mask & ~kept, pass.shape(0)));
  }
};

template <class T, class D>
WEFT_NOINLINE Any<Summed<T>, D> sum_over(const char* op, const Any<T, D>& x, const SumOp& how) {
  if constexpr (is_half<T> && !computes_halves<D>) {
    return cast<T>(sum_over(op, cast<float>(x), how));
  } else {
    return apply(op, how, x);
  }
}

// A view with `extents`. The operand lacks the axes in `added`, and along the others has their extent or 1.
struct SpreadOp {
  static constexpr const char* name = "spread";
  Extents extents;
  std::size_t added;

  // The sum that takes `extents` back to those of `x`.
  WEFT_NOINLINE SumOp inverse(const Extents& x) const {
    SumOp sum{0};
    for (int axis = 0, own = 0; axis < extents.size(); ++axis) {
      const bool is_added = (added >> axis & 1U) != 0;
      if (is_added || x[own++] == 1) sum.mask |= 1U << axis;
    }
    sum.kept = sum.mask & ~static_cast<unsigned>(added);
    return sum;
  }

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& x) const {
    Layout layout{extents, repeated(extents.size(), 0)};
    for (int axis = 0, own = 0; axis < extents.size(); ++axis) {
      if ((added >> axis & 1U) == 0 && shape_of(x)[own++] != 1) layout.strides[axis] = layout_of(x).strides[own - 1];
    }
    return raw_view(call.op, x, layout);
  }

  void backward(auto& pass) const { pass.give(0, sum_over(pass.op(), pass.gradient(), inverse(pass.shape(0)))); }
};

// Where `x` has the rank of `extents`, it lacks no axis.
template <class T, class D>
WEFT_NOINLINE Any<T, D> spread(const char* op, const Any<T, D>& x, unsigned added, const Extents& extents) {
  return apply(op, SpreadOp{extents, x.rank() == extents.size() ? 0 : added}, x);
}

// The axes that a broadcast to `whole` puts in front of `part`.
constexpr unsigned leading_axes(const Extents& part, const Extents& whole) {
  return (1U << (whole.size() - part.size())) - 1;
}

// The gradient for an operand with `extents` that was broadcast, from the gradient for its broadcast.
template <class T, class D>
WEFT_NOINLINE Any<T, D> sum_to(const char* op, Any<T, D> gradient, const Extents& extents) {
  const Extents& whole = shape_of(gradient);
  if (!gradient.valid() || whole == extents) return gradient;
  return sum_over(op, gradient, SpreadOp{whole, leading_axes(extents, whole)}.inverse(extents));
}

template <bool Mean, class T, class D>
Any<Summed<T>, D> sum_any(const Any<T, D>& x, const Extents& axes, bool keep) {
  static_assert(is_floating<T> || !Mean, "mean: the elements must be floating-point: use cast<float>(x)");
  const char* op = Mean ? "mean" : "sum";
  unsigned mask = 0;
  if (!find_mask(op, node_of(x), axes, mask)) return {};
  return sum_over(op, x, {mask, keep ? mask : 0, Mean ? mask : 0});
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

/// The type of `keepdim`.
struct KeepDim {
  constexpr operator bool() const { return true; }
};

/// `sum<1>(x, keepdim)` leaves the reduced axes in place, with extent 1.
inline constexpr KeepDim keepdim{};

/// `sum(x)` has shape []. `sum<1>(x)` and `sum(x, 1)` take [a, b, c] to [a, c], or with `keepdim` to [a, 1, c].
/// Integers and bool are summed as int64.
WEFT_REDUCTION(sum, detail::sum_any<false>, detail::Native<X>)

/// The mean of floating-point elements. The forms and shapes are those of `sum`.
WEFT_REDUCTION(mean, detail::sum_any<true>, detail::Native<X>)

}}  // namespace weft::WEFT_CONFIG
