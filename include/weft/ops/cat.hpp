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

// Tensors of one type, as the operands of one op. There are none after an error.
template <class T, class D>
struct Parts {
  List<Variable> list;

  std::span<const Variable> variables() const { return {list.begin(), list.end()}; }
  Node& operator[](Index number) const { return *list[number].node; }
};

// An array, vector or span of tensors.
template <class List>
concept TensorList = !IsTensor<List> && IsTensor<ValueOf<const List>>;

template <class Tensors, class X = ValueOf<const Tensors>>
Parts<ElementOf<X>, DeviceOf<X>> parts_of(const char* op, const Tensors& tensors) {
  if (std::size(tensors) == 0) return fail(ErrorCode::invalid_argument, op, ": there must be at least one tensor");
  Parts<ElementOf<X>, DeviceOf<X>> parts;
  for (const X& x : tensors) {
    if (!usable(op, x) || !parts.list.make_room(op, node_of(x)->device)) return {};
    parts.list.push(variable_of<true>(x));
  }
  return parts;
}

// As in PyTorch, a part of shape [0] goes with any other in a `cat`.
template <class T, class D>
struct JoinOp {
  static constexpr const char* name = "join";
  Index axis;
  Index stacks;  // the parts lack the axis

  Verdict rule(const Parts<T, D>& parts) const {
    Verdict verdict = parts[0].layout.extents;
    for (Index i = 1; i < parts.list.size() && verdict.problem == nullptr; ++i) {
      const Extents& next = parts[i].layout.extents;
      if (stacks != 0) verdict = same_shape_rule(verdict.extents, next);
      if (stacks == 0 && next != Extents(0))
        verdict = verdict.extents == Extents(0) ? next : cat_pair_rule(verdict.extents, next, axis);
    }
    if (verdict.problem != nullptr) return verdict;
    return stacks != 0 ? stack_rule<>({axis, parts.list.size()}, verdict.extents) : cat_rule<>(axis, verdict.extents);
  }

  Failure refuse(const Call& call) const { return call.refuse(" along axis ", axis); }

  // Where a part lies in a result of `rank` axes, if it starts at `start`, which is moved past it.
  SliceOp place(const Extents& part, int rank, Index& start) const {
    const int at = wrap_axis(axis, rank);
    const Index first = std::exchange(start, start + (stacks != 0 ? 1 : part.size() == rank ? part[at] : 0));
    return {at, first, start, 1, stacks};
  }

  // Copied one at a time, parts with short rows, such as channels-last images, would each cross the whole result.
  // This plans a single pass, if the parts are few and lie as `whole` does, in `order`. If not, its count is 0.
  static kernels::Interleave<T> plan_one_pass(const Parts<T, D>& parts, const Any<T, D>& whole, const Extents& order,
                                              int at) {
    constexpr Index long_row = 4096;
    const Index count = parts.list.size();
    const Index width = whole.shape()[at] * whole.strides()[at];
    if (count > kernels::Interleave<T>::most_parts || whole.numel() == 0 || width > long_row) return {};
    kernels::Interleave<T> kernel{data_of(whole), whole.numel() / width, width, static_cast<int>(count), {}, {}};
    for (Index i = 0; i < count; ++i) {
      const Layout& part = parts[i].layout;
      if (part.rank() != whole.rank() || part.count() == 0 || !is_dense(part, order)) return {};
      kernel.parts[i] = elements_of<const T>(parts[i]);
      kernel.widths[i] = part.count() / kernel.rows;
    }
    return kernel;
  }

  Any<T, D> forward(Call& call, const Parts<T, D>& parts) const {
    const int rank = call.extents.size();
    const int at = wrap_axis(axis, rank);
    Layout model = parts[0].layout;
    for (const Variable& x : parts.list) model = x.node->layout.count() > model.count() ? x.node->layout : model;
    if (stacks != 0) model = {inserted(model.extents, at, 1), inserted(model.strides, at, 0)};
    const Extents order = model.count() == 0 ? row_major_order(rank) : order_like(model);
    Any<T, D> whole = from_handle<T, D>(allocate_node(call.op, parts[0].device, call.extents, order, sizeof(T)));
    if (!whole.valid()) return {};
    if (const auto kernel = plan_one_pass(parts, whole, order, at); kernel.count != 0)
      return call.launch(whole, kernel);
    for (Index i = 0, start = 0; i < parts.list.size(); ++i) {
      const SliceOp slice = place(parts[i].layout.extents, rank, start);
      if (parts[i].layout.count() == 0) continue;
      const Any<T, D> window = raw_window(call.op, whole, slice.window(call.extents));
      if (!window.valid() || !copy_node<T, T, D>(call.op, *node_of(window), parts[i])) return {};
    }
    return whole;
  }

  void backward(Pass<T, D>& pass) const {
    const Any<T, D> g = pass.gradient();
    Index start = 0;
    for (int i = 0; i < pass.step().entry.layout_count; ++i) {
      const SliceOp slice = place(pass.shape(i), g.rank(), start);
      const bool is_placeholder = stacks == 0 && pass.shape(i).size() != g.rank();
      if (pass.wants(i)) pass.give(i, is_placeholder ? filled<T>(pass.op(), g, 0, 0) : sliced(pass.op(), g, slice));
    }
  }
};

template <class T, class D>
WEFT_NOINLINE Any<T, D> join_any(const char* op, const Parts<T, D>& parts, Index axis, bool stacks) {
  return parts.list.size() > 0 ? apply(op, JoinOp<T, D>{axis, stacks}, parts) : Any<T, D>();
}

auto cat_any(const auto& tensors, Index axis) { return join_any("cat", parts_of("cat", tensors), axis, false); }
auto stack_any(const auto& tensors, Index axis) { return join_any("stack", parts_of("stack", tensors), axis, true); }

template <class X, class... Rest>
auto listed_tensors(const X& first, const Rest&... rest) {
  if constexpr ((same_kind<X, Rest> && ...)) return std::array{erased(first), erased(rest)...};
  if constexpr (!(same_kind<X, Rest> && ...)) return std::array{erased(first)};
}

}}  // namespace weft::detail::WEFT_CONFIG

// A braced list of tensors whose static shapes differ deduces nothing, so each usual element type has an overload.
#define WEFT_JOIN_BRACED(name, T)                                                                          \
  template <class D = Cpu>                                                                                 \
  Tensor<AnyShape, T, D> name(std::initializer_list<std::type_identity_t<Tensor<AnyShape, T, D>>> tensors, \
                              Index axis = 0) {                                                            \
    return detail::name##_any(tensors, axis);                                                              \
  }

#define WEFT_JOIN_LISTS(name)                                         \
  template <detail::TensorList List>                                  \
  auto name(const List& tensors, Index axis = 0) {                    \
    return detail::name##_any(tensors, axis);                         \
  }                                                                   \
  template <class S, class T, class D, std::size_t Count>             \
  auto name(const Tensor<S, T, D>(&tensors)[Count], Index axis = 0) { \
    return detail::name##_any(tensors, axis);                         \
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
  return detail::shaped<typename Rule::Result>(detail::cat_any(detail::listed_tensors(first, rest...), Axis));
}

/// `cat<1>(tensors)` for an array, vector or span. The axis becomes dyn.
template <Index Axis, detail::TensorList List>
auto cat(const List& tensors) {
  using S = detail::ShapeOf<detail::ValueOf<const List>>;
  using Rule = detail::ShapeRule<detail::sliced_rule, S, detail::Integers<Axis, false>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "cat: there is no such axis");
  return detail::shaped<typename Rule::Result>(detail::cat_any(tensors, Axis));
}

/// `cat({a, b}, axis)`, or the same with an array, vector or span.
WEFT_JOIN_LISTS(cat)

/// `stack<1>(a, b)` takes [n, m] and [n, m] to [n, 2, m].
template <Index Axis = 0, detail::IsTensor X, detail::IsTensor... Rest>
auto stack(const X& first, const Rest&... rest) {
  using Rule = detail::ShapeRule<detail::stack_rule<Rest...>, detail::Integers<Axis, 1 + Index{sizeof...(Rest)}>,
                                 detail::ShapeOf<X>, detail::ShapeOf<Rest>...>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "stack: the axis must exist, and the shapes must agree");
  return detail::shaped<typename Rule::Result>(detail::stack_any(detail::listed_tensors(first, rest...), Axis));
}

/// `stack<1>(tensors)` for an array, vector or span. The new axis is dyn.
template <Index Axis, detail::TensorList List>
auto stack(const List& tensors) {
  using S = detail::ShapeOf<detail::ValueOf<const List>>;
  using Rule = detail::ShapeRule<detail::stack_rule<>, detail::Integers<Axis, dyn>, S>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "stack: there is no such axis");
  return detail::shaped<typename Rule::Result>(detail::stack_any(tensors, Axis));
}

/// `stack({a, b}, axis)`, or the same with an array, vector or span.
WEFT_JOIN_LISTS(stack)

}}  // namespace weft::WEFT_CONFIG

#undef WEFT_JOIN_LISTS
#undef WEFT_JOIN_BRACED
