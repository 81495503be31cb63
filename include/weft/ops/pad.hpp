// Padding and cropping of the last axes.
#pragma once

#include "weft/ops/lookup.hpp"

namespace weft { inline namespace WEFT_CONFIG {

/// What lies beyond an edge: one value, the input's mirror image, the edge itself, or the input's other end.
enum class PadMode { constant, reflect, replicate, circular };

struct PadOptions {
  PadMode mode = PadMode::constant;
  double value = 0;  ///< for the constant mode alone
};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

// What is added before and after one axis.
struct Margins {
  int axis;
  Index before;
  Index after;
};

constexpr Margins margins_of(const Extents& amounts, int pair, int rank) {
  return {rank - 1 - pair, amounts[2 * pair], amounts[2 * pair + 1]};
}

// The part of the axis that negative margins leave.
constexpr Window uncropped(const Margins& margins, Index extent) {
  const Index start = larger<Index>(-margins.before, 0);
  return {margins.axis, start, extent - start + smaller<Index>(margins.after, 0)};
}

constexpr Verdict pad_rule(const Extents& x, const Extents& amounts, PadMode mode) {
  const auto wrong = [](const char* why) { return Verdict(why, 0, 1, ErrorCode::invalid_argument); };
  if (amounts.overflowed() || amounts.size() % 2 != 0) return wrong("give two amounts each for up to four axes");
  if (amounts.size() > 2 * x.size()) return {"there are more pairs than axes", amounts.size() / 2, x.size()};
  Extents result = x;
  for (int pair = 0; pair < amounts.size() / 2; ++pair) {
    const Margins margins = margins_of(amounts, pair, x.size());
    const Index extent = x[margins.axis];
    const Index most = larger(margins.before, margins.after);
    if (most > (highest<Index> - extent) / 2) return wrong("the number of elements overflows");
    if (smaller(margins.before, margins.after) < -extent || uncropped(margins, extent).count < 0) {
      return wrong("it crops more than there is");
    }
    if (most > 0 && mode == PadMode::reflect && most >= extent)
      return wrong("a reflection must be shorter than its axis");
    if (most > 0 && mode == PadMode::replicate && extent == 0) return wrong("an empty axis has no edge to repeat");
    if (mode == PadMode::circular && most > uncropped(margins, extent).count)
      return wrong("it would wrap more than once");
    result[margins.axis] += margins.before + margins.after;
  }
  return result;
}

// Pads with one value. Its gradient is the same op with the amounts negated.
struct PadOp {
  static constexpr const char* name = "pad";
  Scalar value;
  Extents amounts;

  Verdict rule(const Extents& x) const { return pad_rule(x, amounts, PadMode::constant); }

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& x) const {
    Any<T, D> y = filled<T>(call.op, x, call.extents, value.as<T>(), order_like(layout_of(x)));
    Any<T, D> from = x;
    Any<T, D> to = y;
    for (int pair = 0; pair < amounts.size() / 2; ++pair) {
      const Margins margins = margins_of(amounts, pair, x.rank());
      from = raw_window(call.op, from, uncropped(margins, x.shape()[margins.axis]));
      to = raw_window(call.op, to,
                      uncropped({margins.axis, -margins.before, -margins.after}, call.extents[margins.axis]));
    }
    return copy_elements(call.op, to, from) ? y : Any<T, D>();
  }

  void backward(auto& pass) const {
    PadOp negated{};
    for (const Index amount : amounts) negated.amounts.push_back(-amount);
    pass.give(0, apply(pass.op(), negated, pass.gradient()));
  }
};

template <class T, class D>
WEFT_NOINLINE Any<T, D> pad_any(const char* op, const Any<T, D>& x, const Extents& amounts, const PadOptions& options) {
  if (!accepted(op, pad_rule(shape_of(x), amounts, options.mode), x, " by ", amounts)) return {};
  if (options.mode == PadMode::constant) {
    const T value = convert<T>(options.value);
    if (!is_floating<T> && convert<double>(value) != options.value) {
      return fail(ErrorCode::invalid_argument, op, ": ", options.value, " does not fit the tensor's ", dtype_name<T>());
    }
    return apply(op, PadOp{Scalar::of(value), amounts}, x);
  }
  if (options.value != 0) return fail(ErrorCode::invalid_argument, op, ": only the constant mode takes a value");
  const kernels::Border border = options.mode == PadMode::reflect     ? kernels::Border::reflect
                                 : options.mode == PadMode::replicate ? kernels::Border::replicate
                                                                      : kernels::Border::circular;
  Any<T, D> y = x;
  for (int pair = 0; pair < amounts.size() / 2; ++pair) {
    auto [axis, before, after] = margins_of(amounts, pair, x.rank());
    if (before == 0 && after == 0) continue;
    if (options.mode == PadMode::circular && smaller(before, after) < 0) {  // as in PyTorch, only this mode crops first
      y = sliced(op, y, {axis, larger<Index>(-before, 0), after < 0 ? after : highest<Index>});
      before = larger<Index>(before, 0);
      after = larger<Index>(after, 0);
    }
    y = apply(op, FoldOp{axis, before, before + after, border}, y);
  }
  return node_of(y) == node_of(x) ? clone(x) : y;
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// Pads by pairs of amounts, from the last axis backwards: `pad(x, {l, r, t, b})` takes [..., H, W] to
/// [..., t + H + b, l + W + r]. A negative amount crops. The result lies in memory as `x` does.
template <class S, class T, class D>
Tensor<AnyShape, T, D> pad(const Tensor<S, T, D>& x, const Extents& amounts, const PadOptions& options = {}) {
  return detail::pad_any("pad", detail::erased(x), amounts, options);
}

}}  // namespace weft::WEFT_CONFIG
