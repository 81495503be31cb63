// Views that reorder or repeat axes.
#pragma once

#include "weft/ops/arithmetic.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

constexpr Verdict permute_rule(const Extents& x, const Extents& axes) {
  if (axes.size() != x.size()) return {"name each axis once", axes.size(), x.size(), ErrorCode::invalid_argument};
  if (const Verdict verdict = reduction_rule(x, axes, 0); verdict.problem != nullptr) return verdict;
  Extents result;
  for (const Index axis : axes) result.push_back(x[wrap_axis(axis, x.size())]);
  return result;
}

struct PermuteOp {
  static constexpr const char* name = "permute";
  Extents axes;

  Verdict rule(const Extents& x) const { return permute_rule(x, axes); }
  Failure refuse(const Call& call) const { return call.refuse(" by the axes ", axes); }

  auto forward(Call& call, const auto& x) const {
    return raw_view(call.op, x, {call.extents, permute_rule(layout_of(x).strides, axes).extents});
  }

  void backward(auto& pass) const {
    PermuteOp inverse = *this;
    for (int i = 0; i < axes.size(); ++i) inverse.axes[wrap_axis(axes[i], axes.size())] = i;
    pass.give(0, apply(pass.op(), inverse, pass.gradient()));
  }
};

template <class T, class D>
WEFT_NOINLINE Any<T, D> permute_any(const char* op, const Any<T, D>& x, const Extents& axes) {
  return apply(op, PermuteOp{axes}, x);
}

// Swaps two entries, of extents or of an order.
constexpr Verdict transpose_rule(const Extents& x, const Extents& axes) {
  const int first = wrap_axis(axes[0], x.size());
  const int second = wrap_axis(axes[1], x.size());
  if (first < 0 || second < 0) return no_such_axis(axes[first < 0 ? 0 : 1], x.size());
  return replaced(replaced(x, first, x[second]), second, x[first]);
}

template <class T, class D>
Any<T, D> transpose_any(const Any<T, D>& x, const Extents& axes) {
  const Verdict order = transpose_rule(row_major_order(x.rank()), axes);
  if (!accepted("transpose", order, x, " by the axes ", axes)) return {};
  return permute_any("transpose", x, order.extents);
}

// An extent of -1 keeps the tensor's own.
constexpr Verdict expand_rule(const Extents& x, const Extents& wanted) {
  Extents result = wanted;
  for (int axis = 0; axis < wanted.size(); ++axis) {
    const int own = axis - (wanted.size() - x.size());
    if (wanted[axis] < (own < 0 ? 0 : dyn)) return {"an extent is negative", wanted[axis], 0};
    if (wanted[axis] == dyn) result[axis] = x[own];
  }
  return broadcast_to_rule(x, result);
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> expand_any(const Any<T, D>& x, const Extents& wanted) {
  const Verdict verdict = expand_rule(shape_of(x), wanted);
  if (!accepted("expand", verdict, x, " to ", wanted) || !check_extents("expand", verdict.extents, sizeof(T)))
    return {};
  return spread("expand", x, leading_axes(shape_of(x), verdict.extents), verdict.extents);
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// `permute<2, 0, 1>(x)` takes [a, b, c] to [c, a, b].
template <Index... Axes, class S, class T, class D>
auto permute(const Tensor<S, T, D>& x) {
  using Rule = detail::ShapeRule<detail::permute_rule, S, detail::Integers<Axes...>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "permute: name each axis once");
  return detail::shaped<typename Rule::Result>(detail::permute_any("permute", detail::erased(x), {Axes...}));
}

template <class S, class T, class D>
Tensor<AnyShape, T, D> permute(const Tensor<S, T, D>& x, const Extents& axes) {
  return detail::permute_any("permute", detail::erased(x), axes);
}

/// Swaps two axes, by default the last two: [..., a, b] to [..., b, a].
template <Index First = -2, Index Second = -1, class S, class T, class D>
auto transpose(const Tensor<S, T, D>& x) {
  using Rule = detail::ShapeRule<detail::transpose_rule, S, detail::Integers<First, Second>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "transpose: there is no such axis");
  return detail::shaped<typename Rule::Result>(detail::transpose_any(detail::erased(x), {First, Second}));
}

template <class S, class T, class D>
Tensor<AnyShape, T, D> transpose(const Tensor<S, T, D>& x, Index first, Index second) {
  return detail::transpose_any(detail::erased(x), {first, second});
}

/// Repeats axes of extent 1, and adds axes in front, with no copy: `expand<Shape<4, dyn, 3>>(x)` takes [n, 1] to
/// [4, n, 3]. A dyn extent keeps the tensor's own.
template <class To, class S, class T, class D>
Tensor<To, T, D> expand(const Tensor<S, T, D>& x) {
  static_assert(!std::is_same_v<To, AnyShape>, "expand: give the extents");
  using Rule = detail::ShapeRule<detail::expand_rule, S, To>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "expand: the extents do not broadcast");
  return detail::shaped<To>(detail::expand_any(detail::erased(x), detail::extents_of<To>));
}

/// `expand(x, {4, -1, 3})`. An extent of -1 keeps the tensor's own.
template <class To = void, class S, class T, class D, std::size_t Rank>
auto expand(const Tensor<S, T, D>& x, const detail::Integer (&size)[Rank]) {
  using Result = std::conditional_t<std::is_void_v<To>, detail::DynamicShape<Rank>, To>;
  return detail::checked<Result>("expand", detail::expand_any(detail::erased(x), detail::listed(size)));
}

template <class To = AnyShape, class S, class T, class D, detail::IntegerList List>
Tensor<To, T, D> expand(const Tensor<S, T, D>& x, const List& size) {
  return detail::checked<To>("expand", detail::expand_any(detail::erased(x), size));
}

}}  // namespace weft::WEFT_CONFIG
