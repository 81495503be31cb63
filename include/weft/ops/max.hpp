// PyTorch's `max` and `min`, which are three ops each. They can stand beside those of namespace std.
#pragma once

#include "weft/ops/reduction.hpp"
#include "weft/ops/sort.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

template <bool Largest, class S, IsTensor X>
ValuesAndIndices<S, ElementOf<X>, DeviceOf<X>> extreme_along(const X& x, Index axis, bool keep) {
  const char* op = Largest ? "max" : "min";
  const auto places = reduce_with<PositionOp<Largest>>(operand<X>(x), axis, true, op);
  if (!places.valid()) return {};
  const int at = indexed_axis(shape_of(x), axis);
  const Extents extents = reduced_extents(shape_of(x), 1U << at, keep);
  return {shaped<S>(with_shape(op, take_elements(op, at, erased(x), places), extents)),
          shaped<S>(with_shape(op, places, extents))};
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

// The last form is closer than std's for two tensors of one type.
#define WEFT_EXTREME(name, largest, of_all, of_two)                                              \
  template <detail::IsTensor X>                                                                  \
  auto name(const X& x) {                                                                        \
    return of_all(x);                                                                            \
  }                                                                                              \
  template <Index Axis, detail::IsTensor X, std::same_as<KeepDim>... Keep>                       \
  auto name(const X& x, Keep... /*keep*/) {                                                      \
    using Rule = detail::ReductionRule<detail::ShapeOf<X>, sizeof...(Keep) != 0, Axis>;          \
    static_assert(detail::same_extent<Rule::got, Rule::want>, #name ": there is no such axis");  \
    return detail::extreme_along<largest, typename Rule::Result>(x, Axis, sizeof...(Keep) != 0); \
  }                                                                                              \
  template <detail::IsTensor X>                                                                  \
  auto name(const X& x, detail::Integer axis, bool keep = false) {                               \
    return detail::extreme_along<largest, AnyShape>(x, axis.value, keep);                        \
  }                                                                                              \
  template <detail::IsTensor A, detail::IsTensor B>                                              \
  auto name(const A& a, const B& b) {                                                            \
    return of_two(a, b);                                                                         \
  }                                                                                              \
  template <class S, class T, class D>                                                           \
  auto name(const Tensor<S, T, D>& a, const Tensor<S, T, D>& b) {                                \
    return of_two(a, b);                                                                         \
  }

/// `max(x)` is `amax(x)`, and `max(a, b)` of two tensors is `maximum`. `auto [values, indices] = max<1>(x)`, or
/// `max(x, 1)`, takes [a, b, c] to [a, c], or with `keepdim` to [a, 1, c]. The first of a tie gets the whole gradient.
WEFT_EXTREME(max, true, amax, maximum)
/// As `max`, for the smallest.
WEFT_EXTREME(min, false, amin, minimum)

#undef WEFT_EXTREME

}}  // namespace weft::WEFT_CONFIG
