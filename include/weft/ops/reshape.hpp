// The same elements in the same row-major order, under other extents. The result is a view where the strides
// allow one, and otherwise a copy.
#pragma once

#include "weft/ops/arithmetic.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// Finds strides under which `to` reads the elements of `from` in the same order. False if there are none.
WEFT_NOINLINE inline bool find_strides(const Layout& from, Layout& to) {
  to.strides = dense_strides(to.extents);
  if (is_row_major(from)) return true;
  Layout runs = from;
  coalesce(row_major_order(from.rank()), runs.extents, &runs.strides, 1);
  int axis = to.rank() - 1;
  for (int run = runs.rank() - 1; run >= 0; --run) {  // each run must be made of whole axes
    Index covered = 1;
    for (; covered < runs.extents[run]; covered *= to.extents[axis--]) to.strides[axis] = covered * runs.strides[run];
    if (covered != runs.extents[run]) return false;
  }
  return true;
}

// `extents` must have as many elements as the operand.
struct ReshapeOp {
  static constexpr const char* name = "reshape";
  Extents extents;

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& x) const {
    if (!check_extents(call.op, extents, sizeof(T))) return {};
    Layout layout{extents, {}};
    if (find_strides(layout_of(x), layout)) return raw_view(call.op, x, layout);
    layout.strides = dense_strides(extents);
    return raw_view(call.op, row_major(call.op, x), layout);
  }

  void backward(auto& pass) const { pass.give(0, apply(pass.op(), ReshapeOp{pass.shape(0)}, pass.gradient())); }
};

template <class T, class D>
WEFT_NOINLINE Any<T, D> reshaped(const char* op, const Any<T, D>& x, const Extents& extents) {
  return apply(op, ReshapeOp{extents}, x);
}

// Reshapes to what `Rule` makes of the extents of `x` and `arguments`.
template <auto Rule, class T, class D, class... Arguments>
Any<T, D> reshape_by(const char* op, const Any<T, D>& x, const Arguments&... arguments) {
  const Verdict verdict = Rule(shape_of(x), arguments...);
  return accepted(op, verdict, x, " with ", arguments...) ? reshaped(op, x, verdict.extents) : Any<T, D>();
}

constexpr Verdict reshape_rule(const Extents& x, const Extents& wanted) {
  return infer_extents(wanted, known_product(x));
}

constexpr Verdict flatten_rule(const Extents& x, const Extents& axes) {
  const int first = wrap_axis(axes[0], larger(x.size(), 1));
  const int last = wrap_axis(axes[1], larger(x.size(), 1));
  if (first < 0 || last < 0) return no_such_axis(axes[first < 0 ? 0 : 1], x.size());
  if (first > last) return {"the first axis comes after the last", first, last, ErrorCode::invalid_argument};
  return joined(joined(part(x, 0, first), known_product(x, first, last + 1)), part(x, last + 1));
}

constexpr Verdict unflatten_rule(const Extents& x, const Extents& axis, const Extents& sizes) {
  const int at = wrap_axis(axis[0], x.size());
  if (at < 0) return no_such_axis(axis[0], x.size());
  if (sizes.empty()) return {"there must be at least one extent", 0, 1, ErrorCode::invalid_argument};
  const Verdict parts = infer_extents(sizes, x[at]);
  return parts.problem != nullptr ? parts : joined(joined(part(x, 0, at), parts.extents), part(x, at + 1));
}

constexpr Verdict unsqueeze_rule(const Extents& x, const Extents& axis) {
  const int at = wrap_axis(axis[0], x.size() + 1);
  return at < 0 ? no_such_axis(axis[0], x.size() + 1) : inserted(x, at, 1);
}

// Drops those of `axes`, or of all axes if there are none, whose extent is 1.
constexpr Verdict squeeze_rule(const Extents& x, const Extents& axes) {
  if (const Verdict verdict = reduction_rule(x, axes, 0); verdict.problem != nullptr) return verdict;
  unsigned mask = axes_mask(axes, x.size());
  for (int axis = 0; axis < x.size(); ++axis) mask &= x[axis] == 1 ? ~0U : ~(1U << axis);
  return reduced_extents(x, mask, false);
}

// The result's rank is in its type, so here the axis must go.
constexpr Verdict strict_squeeze_rule(const Extents& x, const Extents& axis) {
  const int at = wrap_axis(axis[0], x.size());
  if (at < 0) return no_such_axis(axis[0], x.size());
  return agree(x[at], 1) ? Verdict(without(x, at)) : Verdict("the axis must have extent 1", x[at], 1);
}

}}  // namespace weft::detail::WEFT_CONFIG

// The body of a function that reshapes `x` by `rule`, whose other arguments are in the lists of Integers given.
#define WEFT_STATIC_RESHAPE(op, problem, rule, ...)                                               \
  using Rule = detail::ShapeRule<detail::rule, S, __VA_ARGS__>;                                   \
  static_assert(detail::same_extent<Rule::got, Rule::want>, op ": " problem);                     \
  return detail::shaped<typename Rule::Result>([&]<class... Lists>() {                            \
    return detail::reshape_by<detail::rule>(op, detail::erased(x), detail::extents_of<Lists>...); \
  }.template operator()<__VA_ARGS__>())

namespace weft { inline namespace WEFT_CONFIG {

/// `reshape<Shape<dyn, 4>>(x)`. One dyn extent is inferred.
template <class To, class S, class T, class D>
Tensor<To, T, D> reshape(const Tensor<S, T, D>& x) {
  static_assert(!std::is_same_v<To, AnyShape>, "reshape: give the extents");
  using Rule = detail::ShapeRule<detail::reshape_rule, S, To>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "reshape: the numbers of elements differ");
  return detail::shaped<To>(
      detail::reshape_by<detail::reshape_rule>("reshape", detail::erased(x), detail::extents_of<To>));
}

/// `reshape(x, {n, -1})` or `reshape<Shape<dyn, 4>>(x, {n, 4})`. One extent of -1 is inferred.
template <class To = void, class S, class T, class D, std::size_t Rank>
auto reshape(const Tensor<S, T, D>& x, const detail::Integer (&size)[Rank]) {
  using Result = std::conditional_t<std::is_void_v<To>, detail::DynamicShape<Rank>, To>;
  static_assert(detail::agree(Result::rank, Rank), "reshape: give an extent for each axis");
  return detail::checked<Result>(
      "reshape", detail::reshape_by<detail::reshape_rule>("reshape", detail::erased(x), detail::listed(size)));
}

/// `reshape(x, y.shape())`.
template <class To = AnyShape, class S, class T, class D, detail::IntegerList List>
Tensor<To, T, D> reshape(const Tensor<S, T, D>& x, const List& size) {
  return detail::checked<To>("reshape",
                             detail::reshape_by<detail::reshape_rule>("reshape", detail::erased(x), Extents(size)));
}

/// Joins the axes from `First` to `Last`: `flatten<1>(x)` takes [a, b, c] to [a, b * c].
template <Index First = 0, Index Last = -1, class S, class T, class D>
auto flatten(const Tensor<S, T, D>& x) {
  WEFT_STATIC_RESHAPE("flatten", "the axes must exist, and be in order", flatten_rule, detail::Integers<First, Last>);
}

template <class S, class T, class D>
Tensor<AnyShape, T, D> flatten(const Tensor<S, T, D>& x, Index first, Index last = -1) {
  return detail::reshape_by<detail::flatten_rule>("flatten", detail::erased(x), Extents{first, last});
}

/// Splits one axis: `unflatten<1, 2, dyn>(x)` takes [a, 6] to [a, 2, 3]. One extent of -1 is inferred.
template <Index Axis, Index... Sizes, class S, class T, class D>
auto unflatten(const Tensor<S, T, D>& x) {
  WEFT_STATIC_RESHAPE("unflatten", "the extents must make up the axis", unflatten_rule, detail::Integers<Axis>,
                      detail::Integers<Sizes...>);
}

template <class S, class T, class D>
Tensor<AnyShape, T, D> unflatten(const Tensor<S, T, D>& x, Index axis, const Extents& sizes) {
  return detail::reshape_by<detail::unflatten_rule>("unflatten", detail::erased(x), Extents(axis), sizes);
}

/// Adds an axis of extent 1: `unsqueeze<0>(x)` takes [a, b] to [1, a, b].
template <Index Axis, class S, class T, class D>
auto unsqueeze(const Tensor<S, T, D>& x) {
  WEFT_STATIC_RESHAPE("unsqueeze", "there is no such axis", unsqueeze_rule, detail::Integers<Axis>);
}

template <class S, class T, class D>
Tensor<AnyShape, T, D> unsqueeze(const Tensor<S, T, D>& x, Index axis) {
  return detail::reshape_by<detail::unsqueeze_rule>("unsqueeze", detail::erased(x), Extents(axis));
}

/// Drops an axis, which must have extent 1: `squeeze<1>(x)` takes [a, 1, b] to [a, b].
template <Index Axis, class S, class T, class D>
auto squeeze(const Tensor<S, T, D>& x) {
  WEFT_STATIC_RESHAPE("squeeze", "the axis must exist, and have extent 1", strict_squeeze_rule, detail::Integers<Axis>);
}

/// Drops those of `axes`, or of all axes, that have extent 1.
template <class S, class T, class D>
Tensor<AnyShape, T, D> squeeze(const Tensor<S, T, D>& x, const Extents& axes = {}) {
  return detail::reshape_by<detail::squeeze_rule>("squeeze", detail::erased(x), axes);
}

}}  // namespace weft::WEFT_CONFIG

#undef WEFT_STATIC_RESHAPE
