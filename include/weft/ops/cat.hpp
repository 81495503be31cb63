// Joins tensors along an axis that they have, or along a new one.
#pragma once

#include "weft/kernels/interleave.hpp"
#include "weft/ops/lookup.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

constexpr Verdict cat_pair_rule(const Extents& a, const Extents& b, Index axis) {
  const int at = wrap_axis(axis, a.size());
  if (at < 0) return no_such_axis(axis, a.size());
  if (a.size() != b.size()) return {"the ranks differ", a.size(), b.size()};
  Verdict verdict = same_shape_rule(replaced(a, at, dyn), replaced(b, at, dyn));
  if (verdict.problem != nullptr || a[at] == dyn || b[at] == dyn) return verdict;
  if (a[at] > highest<Index> - b[at]) return {"the number of elements overflows", 0, 1};
  return replaced(verdict.extents, at, a[at] + b[at]);
}

// The rules for a fixed number of shapes, which stand for the types X.
template <class X>
using ExtentsFor = const Extents&;

template <class... X>
constexpr Verdict cat_rule(const Extents& axis, const Extents& first, ExtentsFor<X>... rest) {
  Verdict verdict = wrap_axis(axis[0], first.size()) < 0 ? no_such_axis(axis[0], first.size()) : first;
  ((verdict = verdict.problem != nullptr ? verdict : cat_pair_rule(verdict.extents, rest, axis[0])), ...);
  return verdict;
}

template <class... X>
constexpr Verdict stack_rule(const Extents& axis_and_count, const Extents& first, ExtentsFor<X>... rest) {
  Verdict verdict = first;
  ((verdict = verdict.problem != nullptr ? verdict : same_shape_rule(verdict.extents, rest)), ...);
  if (verdict.problem != nullptr) return verdict;
  const int at = wrap_axis(axis_and_count[0], first.size() + 1);
  return at < 0 ? no_such_axis(axis_and_count[0], first.size() + 1) : inserted(verdict.extents, at, axis_and_count[1]);
}

// Tensors of one type in a row, with their shapes dropped.
template <class T, class D>
struct TensorRow {
  const void* items;
  Index count;
  const Any<T, D>& (*item)(const void* items, Index number);

  const Any<T, D>& operator[](Index number) const { return item(items, number); }
};

// An array, vector or span of tensors.
template <class List>
concept TensorList = !IsTensor<List> && IsTensor<ValueOf<const List>>;

template <class List>
auto row_of(const List& list) {
  using X = ValueOf<const List>;
  return TensorRow<ElementOf<X>, DeviceOf<X>>{
      std::data(list), static_cast<Index>(std::size(list)),
      [](const void* items, Index number) -> decltype(auto) { return erased(static_cast<const X*>(items)[number]); }};
}

// Copied one at a time, parts with short rows, such as channels-last images, would each cross the whole result.
// This plans a single pass, if the parts are few and lie as `whole` does, in `order`. If not, its count is 0.
template <class T, class D>
kernels::Interleave<T> plan_interleave(const TensorRow<T, D>& parts, const Any<T, D>& whole, const Extents& order,
                                       int axis) {
  constexpr Index long_row = 4096;
  const Index width = whole.shape()[axis] * whole.strides()[axis];
  if (parts.count > kernels::Interleave<T>::most_parts || whole.numel() == 0 || width > long_row) return {};
  kernels::Interleave<T> kernel{data_of(whole), whole.numel() / width, width, static_cast<int>(parts.count), {}, {}};
  for (Index i = 0; i < parts.count; ++i) {
    if (parts[i].rank() != whole.rank() || parts[i].numel() == 0 || !is_dense(layout_of(parts[i]), order)) return {};
    kernel.parts[i] = data_of(parts[i]);
    kernel.widths[i] = parts[i].numel() / kernel.rows;
  }
  return kernel;
}

// A new tensor with `extents` whose windows along `axis` are the parts. With `drop`, the parts lack that axis.
template <class T, class D>
WEFT_NOINLINE Any<T, D> join_any(const char* op, const TensorRow<T, D>& parts, const Extents& extents, int axis,
                                 bool drop) {
  Index largest = 0;
  for (Index i = 1; i < parts.count; ++i) largest = parts[i].numel() > parts[largest].numel() ? i : largest;
  Layout model = layout_of(parts[largest]);
  if (drop) model = {inserted(model.extents, axis, 1), inserted(model.strides, axis, 0)};
  const Extents order = model.count() == 0 ? row_major_order(extents.size()) : order_like(model);
  const Any<T, D> whole = allocate<T>(op, parts[0], extents, order);
  if (!whole.valid()) return {};
  const kernels::Interleave<T> one_pass = plan_interleave(parts, whole, order, axis);
  if (one_pass.count != 0 && !launch(whole, op, one_pass)) return {};
  Any<T, D> y = whole;
  Index start = 0;
  for (Index i = 0; i < parts.count; ++i) {
    const Any<T, D>& piece = parts[i];
    const bool is_placeholder = !drop && piece.rank() != extents.size();
    const Window window{axis, start, drop ? 1 : is_placeholder ? 0 : piece.shape()[axis], 1, drop};
    start += window.count;
    if (one_pass.count == 0 && !is_placeholder && !copy_elements(op, raw_window(op, whole, window), piece)) return {};
    if (!will_record(piece)) {
      if constexpr (is_floating<T>) note_derived(*node_of(y), *node_of(piece));
      continue;
    }

    // One entry for each part, in a chain, so that no backward function needs a list of lengths.
    const Any<T, D> before = std::exchange(y, raw_view(op, whole, layout_of(whole)));
    record(op, y, {before, piece}, {}, [op, window, is_placeholder](auto& pass) {
      const auto g = pass.gradient();
      if (pass.wants(1)) pass.give(1, is_placeholder ? filled<T>(op, g, 0, 0) : window_of(op, g, window));
      pass.give(0, g);
    });
    if (!y.valid()) return {};
  }
  return y;
}

template <class T, class D>
bool check_parts(const char* op, const TensorRow<T, D>& parts) {
  if (parts.count == 0) return fail(ErrorCode::invalid_argument, op, ": there must be at least one tensor");
  for (Index i = 0; i < parts.count; ++i) {
    if (!usable(op, parts[i])) return false;
  }
  return true;
}

// As in PyTorch, a part of shape [0] goes with any other.
template <class T, class D>
WEFT_NOINLINE Any<T, D> cat_any(const TensorRow<T, D>& parts, Index axis) {
  if (!check_parts("cat", parts)) return {};
  Index first = 0;
  while (first + 1 < parts.count && parts[first].shape() == Extents(0)) ++first;
  const int at = find_axis("cat", node_of(parts[first]), axis);
  if (at < 0) return {};
  Extents extents = parts[first].shape();
  for (Index i = first + 1; i < parts.count; ++i) {
    if (parts[i].shape() == Extents(0)) continue;
    const Verdict verdict = cat_pair_rule(extents, parts[i].shape(), axis);
    if (verdict.problem != nullptr) {
      return refuse("cat", verdict, parts[first].shape(), " and ", parts[i].shape(), " along axis ", axis);
    }
    extents = verdict.extents;
  }
  return join_any("cat", parts, extents, at, false);
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> stack_any(const TensorRow<T, D>& parts, Index axis) {
  if (!check_parts("stack", parts)) return {};
  const Extents& each = parts[0].shape();
  Index odd = 0;
  while (odd + 1 < parts.count && parts[odd].shape() == each) ++odd;
  const Verdict verdict = stack_rule<T>({axis, parts.count}, each, parts[odd].shape());
  if (verdict.problem != nullptr) return refuse("stack", verdict, each, " and ", parts[odd].shape(), " at axis ", axis);
  return join_any("stack", parts, verdict.extents, wrap_axis(axis, each.size() + 1), true);
}

}}  // namespace weft::detail::WEFT_CONFIG

// A braced list of tensors whose static shapes differ deduces nothing, so each usual element type has an overload.
#define WEFT_JOIN_BRACED(name, T)                                                                          \
  template <class D = Cpu>                                                                                 \
  Tensor<AnyShape, T, D> name(std::initializer_list<std::type_identity_t<Tensor<AnyShape, T, D>>> tensors, \
                              Index axis = 0) {                                                            \
    return detail::name##_any(detail::row_of(tensors), axis);                                              \
  }

#define WEFT_JOIN_LISTS(name)                                         \
  template <detail::TensorList List>                                  \
  auto name(const List& tensors, Index axis = 0) {                    \
    return detail::name##_any(detail::row_of(tensors), axis);         \
  }                                                                   \
  template <class S, class T, class D, std::size_t Count>             \
  auto name(const Tensor<S, T, D>(&tensors)[Count], Index axis = 0) { \
    return detail::name##_any(detail::row_of(tensors), axis);         \
  }                                                                   \
  WEFT_JOIN_BRACED(name, float)                                       \
  WEFT_JOIN_BRACED(name, double)                                      \
  WEFT_JOIN_BRACED(name, float16)                                     \
  WEFT_JOIN_BRACED(name, bfloat16)                                    \
  WEFT_JOIN_BRACED(name, std::int64_t)                                \
  WEFT_JOIN_BRACED(name, bool)

namespace weft { inline namespace WEFT_CONFIG {

/// `cat<1>(a, b)` takes [n, a] and [n, b] to [n, a + b]. The result lies in memory as the largest part does.
template <Index Axis = 0, detail::IsTensor X, detail::IsTensor... Rest>
auto cat(const X& first, const Rest&... rest) {
  using Rule = detail::ShapeRule<detail::cat_rule<Rest...>, detail::Integers<Axis>, detail::ShapeOf<X>,
                                 detail::ShapeOf<Rest>...>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "cat: the axis must exist, and the others must agree");
  if constexpr ((detail::same_kind<X, Rest> && ...)) {
    const detail::Any<detail::ElementOf<X>, detail::DeviceOf<X>> parts[] = {first, rest...};
    return detail::shaped<typename Rule::Result>(detail::cat_any(detail::row_of(parts), Axis));
  } else {
    return Tensor<typename Rule::Result, detail::ElementOf<X>, detail::DeviceOf<X>>();
  }
}

/// `cat<1>(tensors)` for an array, vector or span. The axis becomes dyn.
template <Index Axis, detail::TensorList List>
auto cat(const List& tensors) {
  using S = detail::ShapeOf<detail::ValueOf<const List>>;
  using Rule = detail::ShapeRule<detail::resize_axis_rule, S, detail::Integers<Axis, dyn>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "cat: there is no such axis");
  return detail::shaped<typename Rule::Result>(detail::cat_any(detail::row_of(tensors), Axis));
}

/// `cat({a, b}, axis)`, or the same with an array, vector or span.
WEFT_JOIN_LISTS(cat)

/// `stack<1>(a, b)` takes [n, m] and [n, m] to [n, 2, m].
template <Index Axis = 0, detail::IsTensor X, detail::IsTensor... Rest>
auto stack(const X& first, const Rest&... rest) {
  using Rule = detail::ShapeRule<detail::stack_rule<Rest...>, detail::Integers<Axis, 1 + sizeof...(Rest)>,
                                 detail::ShapeOf<X>, detail::ShapeOf<Rest>...>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "stack: the axis must exist, and the shapes must agree");
  if constexpr ((detail::same_kind<X, Rest> && ...)) {
    const detail::Any<detail::ElementOf<X>, detail::DeviceOf<X>> parts[] = {first, rest...};
    return detail::shaped<typename Rule::Result>(detail::stack_any(detail::row_of(parts), Axis));
  } else {
    return Tensor<typename Rule::Result, detail::ElementOf<X>, detail::DeviceOf<X>>();
  }
}

/// `stack<1>(tensors)` for an array, vector or span. The new axis is dyn.
template <Index Axis, detail::TensorList List>
auto stack(const List& tensors) {
  using S = detail::ShapeOf<detail::ValueOf<const List>>;
  using Rule = detail::ShapeRule<detail::stack_rule<>, detail::Integers<Axis, dyn>, S>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "stack: there is no such axis");
  return detail::shaped<typename Rule::Result>(detail::stack_any(detail::row_of(tensors), Axis));
}

/// `stack({a, b}, axis)`, or the same with an array, vector or span.
WEFT_JOIN_LISTS(stack)

}}  // namespace weft::WEFT_CONFIG

#undef WEFT_JOIN_LISTS
#undef WEFT_JOIN_BRACED
