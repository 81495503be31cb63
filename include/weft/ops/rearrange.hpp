// Copies that repeat or reorder elements.
#pragma once

#include "weft/ops/lookup.hpp"
#include "weft/ops/ranges.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// Makes `axis` `times` as long, by repeating either each of its slices or the whole of it.
template <class T, class D>
WEFT_NOINLINE Any<T, D> lengthen(const char* op, const Any<T, D>& x, int axis, Index times, bool each_slice) {
  if (!usable(op, x)) return {};
  if (times < 0) return fail(ErrorCode::invalid_argument, op, ": there are ", times, " repeats, and must be 0 or more");
  Extents extents = shape_of(x);
  if (WEFT_PRODUCT_OVERFLOWS(extents[axis], times, extents[axis])) extents[axis] = highest<Index>;
  if (!check_extents(op, extents, sizeof(T))) return {};
  const int cut = axis + (each_slice ? 1 : 0);
  // An empty axis stays empty however often it is repeated, so the check above does not bound `times`.
  const Extents block{product(shape_of(x), 0, cut), product(shape_of(x)) == 0 ? 1 : times, product(shape_of(x), cut)};
  const Any<T, D> repeats = spread(op, reshaped(op, x, without(block, 1)), 1U << 1, block);
  return reshaped(op, copy_any<T>(op, repeats, &in_row_major), extents);
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> repeat_any(const Any<T, D>& x, const Extents& repeats) {
  const char* op = "repeat";
  if (!usable(op, x)) return {};
  if (repeats.size() < x.rank() || repeats.overflowed()) {
    return fail(ErrorCode::shape_mismatch, op, ": ", shape_of(x), " by ", repeats,
                ": give a count for each axis, 8 at most");
  }
  Any<T, D> y = with_shape(op, x, joined(repeated(repeats.size() - x.rank(), 1), shape_of(x)));
  for (int axis = repeats.size() - 1; axis >= 0; --axis) {
    if (repeats[axis] != 1) y = lengthen(op, y, axis, repeats[axis], false);
  }
  return repeats == repeated(repeats.size(), 1) ? clone(y) : y;
}

template <class T, class D>
Any<T, D> repeat_interleave_any(const Any<T, D>& x, Index repeats, Index axis) {
  const int at = find_axis("repeat_interleave", node_of(x), axis);
  return at < 0 ? Any<T, D>() : lengthen("repeat_interleave", x, at, repeats, true);
}

// The result's extent depends on the counts, so the host reads them.
template <class T, class D>
WEFT_NOINLINE Any<T, D> repeat_interleave_any(const Any<T, D>& x, const Places<D>& repeats, Index axis) {
  const char* op = "repeat_interleave";
  const int at = find_axis(op, node_of(x), axis);
  if (at < 0 || !usable(op, repeats) || !check_not_capturing(op, "give the count as a number")) return {};
  const Index extent = shape_of(x)[at];
  if (repeats.rank() <= 1 && repeats.numel() == 1) return lengthen(op, x, at, Integer(repeats.item()).value, true);
  if (shape_of(repeats) != Extents(extent)) {
    return fail(ErrorCode::shape_mismatch, op, ": the counts ", shape_of(repeats), " do not match axis ", axis, " of ",
                shape_of(x));
  }
  List<std::int64_t> counts;
  if (!counts.make_room(op, node_of(x)->device, extent + 1) ||
      !read_elements<std::int64_t, D>(op, node_of(repeats), counts.begin(), static_cast<std::size_t>(extent)))
    return {};
  Index total = 0;
  for (Index i = 0; i < extent; ++i) {
    if (counts[i] < 0 || WEFT_SUM_OVERFLOWS(total, counts[i], total)) {
      return fail(ErrorCode::invalid_argument, op, ": the count ", counts[i], " is negative or too large");
    }
  }
  const Places<D> list = allocate<std::int64_t>(op, x, total);
  if (!list.valid()) return {};
  const std::size_t bytes = static_cast<std::size_t>(total) * sizeof(std::int64_t);
  write_from_host(*node_of(list)->device, data_of(list), bytes, [&](std::int64_t* places) {
    for (Index i = 0; i < extent; ++i) {
      for (std::int64_t left = counts[i]; left > 0; --left) *places++ = i;
    }
  });
  return take_slices(op, {at, true}, x, list);
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> roll_any(const Any<T, D>& x, const Extents& shifts, const Extents& axes) {
  const char* op = "roll";
  if (!usable(op, x)) return {};
  if (axes.empty() && shifts.size() == 1)
    return reshaped(op, roll_any(reshaped(op, x, product(shape_of(x))), shifts, 0), shape_of(x));
  if (shifts.empty() || shifts.size() != axes.size() || shifts.overflowed() || axes.overflowed()) {
    return fail(ErrorCode::invalid_argument, op, ": the shifts ", shifts, " do not match the axes ", axes);
  }
  Any<T, D> y = x;
  for (int i = 0; i < axes.size(); ++i) {
    const int at = find_axis(op, node_of(y), axes[i]);
    if (at < 0) return {};
    y = apply(op, FoldOp{at, shifts[i], 0, kernels::Border::circular}, y);
  }
  return y;
}

struct FlipOp : OverAxes {
  static constexpr const char* name = "flip";

  template <class T, class D>
  WEFT_NOINLINE Any<T, D> forward(Call& /*call*/, const Any<T, D>& x) const {
    Extents strides = x.strides();
    Index offset = 0;
    for (int axis = 0; axis < x.rank() && !axes.empty(); ++axis) {
      if ((mask(x.shape()) >> axis & 1U) == 0) continue;
      offset += (x.shape()[axis] - 1) * strides[axis];
      strides[axis] = -strides[axis];
    }
    Any<T, D> y = allocate<T>(name, x, x.shape(), order_like(layout_of(x)));
    return copy_by_strides(name, y, x, offset, strides) ? y : Any<T, D>();
  }

  void backward(auto& pass) const { pass.give(0, apply(name, *this, pass.gradient())); }
};

constexpr Verdict pixel_rule(const Extents& x, const Extents& factor_and_direction) {
  const Index factor = factor_and_direction[0];
  const bool spreads = factor_and_direction[1] != 0;
  if (x.size() < 3) return {"the input must be [..., C, H, W]", x.size(), 3};
  if (factor <= 0 || factor > highest<Index> / factor)
    return {"the factor is out of range", factor, 1, ErrorCode::invalid_argument};
  Extents result = x;
  for (int axis = x.size() - 3; axis < x.size(); ++axis) {
    const bool is_channels = axis == x.size() - 3;
    const Index scale = is_channels ? factor * factor : factor;
    if (x[axis] == dyn) continue;
    if (is_channels != spreads) {
      if (x[axis] > highest<Index> / scale) return {"the number of elements overflows", 0, 1};
      result[axis] *= scale;
    } else if (x[axis] % scale == 0) {
      result[axis] /= scale;
    } else {
      return {spreads ? "the factor's square must divide C" : "the factor must divide H and W", x[axis], scale};
    }
  }
  return result;
}

// With `spreads`, channels become positions. Without, positions become channels.
template <class T, class D>
WEFT_NOINLINE Any<T, D> shuffle_pixels(const char* op, const Any<T, D>& x, Index factor, bool spreads) {
  const Verdict verdict = pixel_rule(shape_of(x), {factor, spreads});
  if (!accepted(op, verdict, x, " by ", factor)) return {};
  const int first = x.rank() - 3;
  const Extents& fine = spreads ? verdict.extents : shape_of(x);
  const Index batch = product(shape_of(x), 0, first);
  const Index channels = fine[first];
  const Index height = fine[first + 1] / factor;
  const Index width = fine[first + 2] / factor;
  const Any<T, D> moved =
      spreads ? permute_any(op, reshaped(op, x, {batch, channels, factor, factor, height, width}), {0, 1, 4, 2, 5, 3})
              : permute_any(op, reshaped(op, x, {batch, channels, height, factor, width, factor}), {0, 1, 3, 5, 2, 4});
  const bool channels_last = first == 1 && order_like(layout_of(x)) == channels_last_order(4);
  const Extents order = !channels_last ? Extents() : spreads ? Extents{0, 2, 3, 4, 5, 1} : Extents{0, 4, 5, 1, 2, 3};
  return reshaped(op, copy_any<T>(op, moved, &order), verdict.extents);
}

}}  // namespace weft::detail::WEFT_CONFIG

#define WEFT_PIXEL_OP(name, spreads)                                                                                 \
  template <Index Factor, class S, class T, class D>                                                                 \
  auto name(const Tensor<S, T, D>& x) {                                                                              \
    using Rule = detail::ShapeRule<detail::pixel_rule, S, detail::Integers<Factor, spreads>>;                        \
    static_assert(detail::same_extent<Rule::got, Rule::want>,                                                        \
                  #name ": the input must be [..., C, H, W], and fit the factor");                                   \
    return detail::shaped<typename Rule::Result>(detail::shuffle_pixels(#name, detail::erased(x), Factor, spreads)); \
  }                                                                                                                  \
  template <class S, class T, class D>                                                                               \
  Tensor<AnyShape, T, D> name(const Tensor<S, T, D>& x, Index factor) {                                              \
    return detail::shuffle_pixels(#name, detail::erased(x), factor, spreads);                                        \
  }

namespace weft { inline namespace WEFT_CONFIG {

/// Tiles `x`: `repeat(x, {2, 1, 3})` takes [a, b] to [2, a, 3 * b].
template <class S, class T, class D>
Tensor<AnyShape, T, D> repeat(const Tensor<S, T, D>& x, const Extents& repeats) {
  return detail::repeat_any(detail::erased(x), repeats);
}

/// Repeats each slice along an axis, so that 1 2 becomes 1 1 2 2. `repeats` is a count, or a tensor with one for
/// each slice.
template <detail::IsTensor X, class Repeats>
  requires std::is_integral_v<Repeats> || detail::IsTensor<Repeats>
auto repeat_interleave(const X& x, const Repeats& repeats, Index axis) {
  if constexpr (detail::IsTensor<Repeats>) {
    return detail::repeat_interleave_any(detail::erased(x), detail::places_of<X>(repeats), axis);
  } else {
    return detail::repeat_interleave_any(detail::erased(x), detail::Integer(repeats).value, axis);
  }
}

template <Index Axis, detail::IsTensor X, class Repeats>
auto repeat_interleave(const X& x, const Repeats& repeats) {
  using Rule = detail::ShapeRule<detail::sliced_rule, detail::ShapeOf<X>, detail::Integers<Axis, false>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "repeat_interleave: there is no such axis");
  return detail::shaped<typename Rule::Result>(repeat_interleave(x, repeats, Axis));
}

/// With no axis, it flattens `x` first.
template <detail::IsTensor X, class Repeats>
auto repeat_interleave(const X& x, const Repeats& repeats) {
  return detail::shaped<Shape<dyn>>(repeat_interleave(flatten(x), repeats, 0));
}

/// Moves the elements towards the end of each axis, and those that fall off to its start. With no axes, it rolls
/// the flattened tensor. The shape stays.
template <class S, class T, class D>
Tensor<S, T, D> roll(const Tensor<S, T, D>& x, const Extents& shifts, const Extents& axes) {
  return detail::shaped<S>(detail::roll_any(detail::erased(x), shifts, axes));
}

template <Index... Axes, class S, class T, class D>
Tensor<S, T, D> roll(const Tensor<S, T, D>& x, const Extents& shifts) {
  static_assert(S::rank == dyn || ((detail::wrap_axis(Axes, S::rank) >= 0) && ...), "roll: there is no such axis");
  return roll(x, shifts, detail::extents_of<detail::Integers<Axes...>>);
}

/// A copy with the order along each of the axes reversed. The shape stays.
template <class S, class T, class D>
Tensor<S, T, D> flip(const Tensor<S, T, D>& x, const Extents& axes) {
  return detail::shaped<S>(detail::apply("flip", detail::FlipOp{{axes, 1}}, detail::erased(x)));
}

template <Index Axis, Index... Others, class S, class T, class D>
Tensor<S, T, D> flip(const Tensor<S, T, D>& x) {
  using Rule = detail::ReductionRule<S, true, Axis, Others...>;
  static_assert(detail::same_extent<Rule::got, Rule::want>, "flip: an axis is missing, or named twice");
  return flip(x, {Axis, Others...});
}

/// `pixel_shuffle<r>(x)` or `pixel_shuffle(x, r)` takes [..., C * r * r, H, W] to [..., C, H * r, W * r].
WEFT_PIXEL_OP(pixel_shuffle, true)

/// The inverse of `pixel_shuffle`.
WEFT_PIXEL_OP(pixel_unshuffle, false)

}}  // namespace weft::WEFT_CONFIG

#undef WEFT_PIXEL_OP
