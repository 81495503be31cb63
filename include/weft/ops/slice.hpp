// Views of part of one axis.
#pragma once

#include "weft/ops/assign.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// `count` places along `axis`, inside its extent. With `drop`, there is one, and the axis goes.
struct Window {
  int axis = 0;
  Index start = 0;
  Index count = 0;
  Index step = 1;
  bool drop = false;
};

template <class T, class D>
Any<T, D> raw_window(const char* op, const Any<T, D>& x, const Window& window) {
  if (!x.valid()) return {};
  Layout layout = layout_of(x);
  const Index offset = window.start * layout.strides[window.axis];
  layout.extents[window.axis] = window.count;
  if (window.count > 1) layout.strides[window.axis] *= window.step;
  if (window.drop) layout = {without(layout.extents, window.axis), without(layout.strides, window.axis)};
  return raw_view(op, x, layout, offset);
}

// Python's `start:end:step` along an axis that exists or, with `drop`, the one place `start`, which must exist too.
struct SliceOp {
  static constexpr const char* name = "slice";
  Index axis, start, end, step = 1, drop = 0;

  Window window(const Extents& x) const {
    const auto inside = [&](Index place) {
      return place < 0 ? larger<Index>(place + x[axis], 0) : smaller(place, x[axis]);
    };
    const Index length = drop != 0 ? 1 : inside(end) - inside(start);
    return {static_cast<int>(axis), inside(start), length > 0 ? (length - 1) / step + 1 : 0, step, drop != 0};
  }

  Verdict rule(const Extents& x) const {
    const Window part = window(x);
    return part.drop ? without(x, part.axis) : replaced(x, part.axis, part.count);
  }

  auto forward(Call& call, const auto& x) const { return raw_window(call.op, x, window(shape_of(x))); }

  void backward(auto& pass) const;
};

template <class T, class D>
WEFT_NOINLINE Any<T, D> sliced(const char* op, const Any<T, D>& x, const SliceOp& slice) {
  return apply(op, slice, x);
}

// Zeros that lie as `whole` does, with the operand in a slice of them.
struct SurroundOp {
  static constexpr const char* name = "surround";
  SliceOp slice;
  Layout whole;

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& part) const {
    Any<T, D> y = filled<T>(call.op, part, whole.extents, 0, memory_order(whole));
    return copy_elements(call.op, raw_window(call.op, y, slice.window(whole.extents)), part) ? y : Any<T, D>();
  }

  void backward(auto& pass) const { pass.give(0, sliced(pass.op(), pass.gradient(), slice)); }
};

// Adding into the gradient so far keeps a loop over the slices of a tensor linear in its size.
void SliceOp::backward(auto& pass) const {
  auto total = pass.take_given(0);
  if (handle_of(total).is_absent())
    return pass.give(0, apply(pass.op(), SurroundOp{*this, pass.layout(0)}, pass.gradient()));
  raw_window(pass.op(), total, window(pass.shape(0))) += pass.gradient();
  pass.give(0, std::move(total));
}

// The axis counted from the front, or -1 after an error.
WEFT_NOINLINE inline int find_axis(const char* op, const Node* x, Index axis) {
  if (x == nullptr) return fail_on_invalid(op), -1;
  const int at = wrap_axis(axis, x->layout.rank());
  if (at < 0) fail(ErrorCode::out_of_range, op, ": ", x->layout.extents, " has no axis ", axis);
  return at;
}

template <class T, class D>
Any<T, D> select_any(const Any<T, D>& x, Index axis, Index index) {
  const int at = find_axis("select", node_of(x), axis);
  if (at < 0) return {};
  const Index extent = shape_of(x)[at];
  if (index < -extent || index >= extent) {
    return fail(ErrorCode::out_of_range, "select: index ", index, " is out of range for axis ", axis, " of ",
                shape_of(x));
  }
  return sliced("select", x, {at, index, 0, 1, 1});
}

template <class T, class D>
Any<T, D> slice_any(const Any<T, D>& x, Index axis, Index start, Index end, Index step) {
  const int at = find_axis("slice", node_of(x), axis);
  if (at < 0 || !check_option("slice", "the step", step, step > 0, "positive")) return {};
  return sliced("slice", x, {at, start, end, step});
}

template <class T, class D>
Any<T, D> narrow_any(const Any<T, D>& x, Index axis, Index start, Index length) {
  const int at = find_axis("narrow", node_of(x), axis);
  if (at < 0) return {};
  const Index extent = shape_of(x)[at];
  const Index first = start < 0 ? start + extent : start;
  if (first < 0 || length < 0 || length > extent - first) {
    return fail(ErrorCode::out_of_range, "narrow: ", length, " from ", start, " do not fit axis ", axis, " of ",
                shape_of(x));
  }
  return sliced("narrow", x, {at, start, start < 0 && start + length == 0 ? highest<Index> : start + length});
}

// `axis_and_drop` holds an axis, and whether it goes or becomes dyn.
constexpr Verdict sliced_rule(const Extents& x, const Extents& axis_and_drop) {
  const int at = wrap_axis(axis_and_drop[0], x.size());
  if (at < 0) return no_such_axis(axis_and_drop[0], x.size());
  return axis_and_drop[1] != 0 ? without(x, at) : replaced(x, at, dyn);
}

// One of some equal parts: `axis_and_count` holds both.
constexpr Verdict equal_part_rule(const Extents& x, const Extents& axis_and_count) {
  const int at = wrap_axis(axis_and_count[0], x.size());
  if (at < 0) return no_such_axis(axis_and_count[0], x.size());
  const Index count = axis_and_count[1];
  if (x[at] == dyn) return x;
  if (x[at] % count != 0)
    return {count == 2 ? "the extent is odd" : "the count must divide the axis", x[at], x[at] - x[at] % count};
  return replaced(x, at, x[at] / count);
}

// Views along one axis, made when they are asked for. They are `each` long, but for a shorter last one.
template <class S, class T, class D>
class Pieces {
 public:
  struct Source {
    const char* op = "unbind, split or chunk";  // a failed one has no pieces, and may still be asked for one
    Any<T, D> whole;
    SliceOp first{};
    Index count = 0;

    Tensor<S, T, D> operator()(Index number) const {
      if (number < 0 || number >= count) {
        return fail(ErrorCode::out_of_range, op, ": there is no piece ", number, " among ", count);
      }
      const Index start = first.drop != 0 ? number : number * first.end;
      return shaped<S>(sliced(op, whole, {first.axis, start, start + first.end, 1, first.drop}));
    }
  };

  Pieces() = default;
  explicit Pieces(Source source) : source_(std::move(source)) {}

  Index size() const { return source_.count; }
  Tensor<S, T, D> operator[](Index number) const { return source_(number); }
  PositionIterator<Source> begin() const { return {source_, 0}; }
  PositionIterator<Source> end() const { return {source_, size()}; }

 private:
  Source source_;
};

template <class S, class T, class D>
Pieces<S, T, D> unbind_any(const Any<T, D>& x, Index axis) {
  const int at = find_axis("unbind", node_of(x), axis);
  return at < 0 ? Pieces<S, T, D>() : Pieces<S, T, D>({"unbind", x, {at, 0, 0, 1, 1}, x.size(at)});
}

// `size` is the number of pieces with `counts_pieces`, and otherwise the extent of each.
template <class S, class T, class D>
Pieces<S, T, D> split_any(const char* op, const Any<T, D>& x, Index size, Index axis, bool counts_pieces) {
  const int at = find_axis(op, node_of(x), axis);
  if (at < 0 || !check_option(op, "the size", size, size > 0, "positive")) return {};
  const Index extent = x.size(at);
  if (extent == 0) return Pieces<S, T, D>({op, x, {at, 0, 0}, counts_pieces ? size : 1});
  const Index each = counts_pieces ? (extent - 1) / size + 1 : size;
  return Pieces<S, T, D>({op, x, {at, 0, each}, (extent - 1) / each + 1});
}

// The shape of a part of S along an axis, which goes with `Drop`.
template <class S, Index Axis, bool Drop = false>
struct Sliced : ShapeRule<sliced_rule, S, Integers<Axis, Drop>> {
  static_assert(same_extent<Sliced::got, Sliced::want>,
                "slice, narrow, split, chunk, select or unbind: there is no such axis");
};

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// One place of an axis: `select<1>(x, i)` takes [a, b, c] to [a, c]. A negative index counts from the end.
template <Index Axis, class S, class T, class D>
auto select(const Tensor<S, T, D>& x, Index index) {
  return detail::shaped<typename detail::Sliced<S, Axis, true>::Result>(
      detail::select_any(detail::erased(x), Axis, index));
}

template <class S, class T, class D>
Tensor<AnyShape, T, D> select(const Tensor<S, T, D>& x, Index axis, Index index) {
  return detail::select_any(detail::erased(x), axis, index);
}

/// Python's `start:end:step` along an axis, whose extent becomes dyn.
template <Index Axis, class S, class T, class D>
auto slice(const Tensor<S, T, D>& x, Index start, Index end = detail::highest<Index>, Index step = 1) {
  using Result = typename detail::Sliced<S, Axis>::Result;
  return detail::shaped<Result>(detail::slice_any(detail::erased(x), Axis, start, end, step));
}

template <class S, class T, class D>
Tensor<AnyShape, T, D> slice(const Tensor<S, T, D>& x, Index axis, Index start, Index end = detail::highest<Index>,
                             Index step = 1) {
  return detail::slice_any(detail::erased(x), axis, start, end, step);
}

/// `length` places from `start` along an axis. Unlike a slice, they must all be there.
template <Index Axis, class S, class T, class D>
auto narrow(const Tensor<S, T, D>& x, Index start, Index length) {
  using Result = typename detail::Sliced<S, Axis>::Result;
  return detail::shaped<Result>(detail::narrow_any(detail::erased(x), Axis, start, length));
}

template <class S, class T, class D>
Tensor<AnyShape, T, D> narrow(const Tensor<S, T, D>& x, Index axis, Index start, Index length) {
  return detail::narrow_any(detail::erased(x), axis, start, length);
}

/// A range of `select`s along an axis, with `size()` and `[]`: `for (auto row : unbind<0>(x))`. Write with `assign`.
template <Index Axis = 0, class S, class T, class D>
auto unbind(const Tensor<S, T, D>& x) {
  return detail::unbind_any<typename detail::Sliced<S, Axis, true>::Result>(detail::erased(x), Axis);
}

template <class S, class T, class D>
auto unbind(const Tensor<S, T, D>& x, Index axis) {
  return detail::unbind_any<AnyShape>(detail::erased(x), axis);
}

/// A range of views, each `size` long along an axis but for a shorter last one.
template <Index Axis = 0, class S, class T, class D>
auto split(const Tensor<S, T, D>& x, Index size) {
  return detail::split_any<typename detail::Sliced<S, Axis>::Result>("split", detail::erased(x), size, Axis, false);
}

template <class S, class T, class D>
auto split(const Tensor<S, T, D>& x, Index size, Index axis) {
  return detail::split_any<AnyShape>("split", detail::erased(x), size, axis, false);
}

/// Views of the listed lengths, which must add up to the axis: `auto [q, kv] = split(x, {n, 2 * n}, -1)`.
template <class S, class T, class D, std::size_t Count>
std::array<Tensor<AnyShape, T, D>, Count> split(const Tensor<S, T, D>& x, const detail::Integer (&sizes)[Count],
                                                Index axis = 0) {
  const int at = detail::find_axis("split", detail::node_of(x), axis);
  if (at < 0) return {};
  Index left = detail::shape_of(x)[at];
  for (const detail::Integer size : sizes) left = size.value < 0 || left < size.value ? -1 : left - size.value;
  if (left != 0) {
    return detail::fail(ErrorCode::shape_mismatch, "split: the sizes ", detail::listed(sizes),
                        " do not add up to axis ", axis, " of ", x.shape());
  }
  std::array<Tensor<AnyShape, T, D>, Count> pieces;
  Index start = 0;
  for (std::size_t i = 0; i < Count; start += sizes[i++].value) {
    pieces[i] = detail::sliced("split", detail::erased(x), {at, start, start + sizes[i].value});
  }
  return pieces;
}

/// `split` into at most `chunks` pieces.
template <Index Axis = 0, class S, class T, class D>
auto chunk(const Tensor<S, T, D>& x, Index chunks) {
  return detail::split_any<typename detail::Sliced<S, Axis>::Result>("chunk", detail::erased(x), chunks, Axis, true);
}

template <class S, class T, class D>
auto chunk(const Tensor<S, T, D>& x, Index chunks, Index axis) {
  return detail::split_any<AnyShape>("chunk", detail::erased(x), chunks, axis, true);
}

/// An array of `Count` equal views: `auto [u, v] = chunk<1, 2>(x)` takes [a, 2 * b] to [a, b] twice.
template <Index Axis, Index Count, class S, class T, class D>
  requires(Count > 0)
auto chunk(const Tensor<S, T, D>& x) {
  using Rule = detail::ShapeRule<detail::equal_part_rule, S, detail::Integers<Axis, Count>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "chunk: the axis must exist, and the count must divide it");
  std::array<Tensor<typename Rule::Result, T, D>, detail::as_size(Count)> parts;
  const detail::Verdict verdict = detail::equal_part_rule(detail::shape_of(x), {Axis, Count});
  if (!detail::accepted("chunk", verdict, x, " in ", Count, " along axis ", Axis)) return parts;
  const auto pieces = chunk(x, Count, Axis);
  for (Index i = 0; i < pieces.size(); ++i) parts[i] = pieces[i];
  return parts;
}

}}  // namespace weft::WEFT_CONFIG
