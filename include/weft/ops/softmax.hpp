// Ops that work along one axis and keep the shape: softmax and running sums.
#pragma once

#include "weft/kernels/lines.hpp"
#include "weft/ops/math.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// The options and the rule of an op that works along one axis.
struct AlongAxis {
  Index axis;

  Verdict rule(const Extents& x) const {
    const Verdict verdict = reduction_rule(x, axis, 1);
    return verdict.problem != nullptr ? verdict : x;
  }
  Failure refuse(const Call& call) const { return call.refuse(" along axis ", axis); }

  // Of a tensor that lies in `order`. That is the operand's own, so a channels-last or transposed one is not copied.
  WEFT_NOINLINE kernels::Lines lines(const Extents& x, const Extents& order) const {
    kernels::Lines lines{1, 1, 1};
    Index* side = &lines.outer;
    for (const Index each : order) {
      const bool along = each == wrap_axis(axis, x.size());
      (along ? lines.size : *side) *= x[each];
      if (along) side = &lines.inner;
    }
    return lines;
  }
};

template <bool Logarithm>
struct SoftmaxOp : AlongAxis {
  static constexpr const char* name = Logarithm ? "log_softmax" : "softmax";

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& x) const {
    static_assert(is_floating<T>, "softmax: the elements must be floating-point: use cast<float>(x)");
    const Extents order = memory_order(layout_of(x));
    const Any<T, D> dense = in_order(name, x, order);
    Any<T, D> y = call.allocate<T>(dense, order);
    const kernels::Softmax<T> kernel{data_of(dense), data_of(y), lines(call.extents, order), Logarithm};
    return launch(y, name, kernel) ? saving(call, y, {y}) : Any<T, D>();
  }

  template <class T, class D>
  void backward(Pass<T, D>& pass) const {
    const Any<T, D> y = pass.saved(0);
    if (pass.recorded()) return pass.give(0, with_ops(pass.gradient(), y));
    const Extents order = memory_order(pass.layout(0));
    const Any<T, D> g = in_order(name, pass.take_gradient(), order);
    Any<T, D> out = g.valid() && handle_of(g).is_spare() ? g : allocate<T>(name, g, y.shape(), order);
    const kernels::SoftmaxBackward<T> kernel{data_of(g), data_of(y), data_of(out), lines(y.shape(), order), Logarithm};
    pass.give(0, launch(out, name, kernel) ? std::move(out) : Any<T, D>());
  }

  template <class T, class D>
  WEFT_COLD Any<T, D> with_ops(const Any<T, D>& g, const Any<T, D>& y) const {
    const Any<T, D> total = sum_any<false>(Logarithm ? g : g * y, axis, true);
    return Logarithm ? g - exp(y) * total : y * (g - total);
  }
};

struct CumsumOp : AlongAxis {
  static constexpr const char* name = "cumsum";
  Index reversed = 0;

  template <class T, class D>
  Any<Summed<T>, D> forward(Call& call, const Any<T, D>& x) const {
    const Extents order = memory_order(layout_of(x));
    const Any<T, D> dense = in_order(name, x, order);
    Any<Summed<T>, D> y = call.allocate<Summed<T>>(dense, order);
    return call.launch(
        y, kernels::CumulativeSum<T>{data_of(dense), data_of(y), lines(call.extents, order), reversed != 0});
  }

  void backward(auto& pass) const { pass.give(0, apply(name, CumsumOp{{axis}, 1 - reversed}, pass.gradient())); }
};

}}  // namespace weft::detail::WEFT_CONFIG

// Declares `name(x, axis)`, and `name<Axis>(x)`, whose axis the compiler checks. `First` is X, or Native<X>.
#define WEFT_ALONG_AXIS(name, Op, First)                                                                               \
  template <detail::IsTensor X>                                                                                        \
  auto name(const X& x, Index axis) {                                                                                  \
    return detail::result<detail::ShapeOf<X>, X>(detail::apply(#name, detail::Op{{axis}}, detail::operand<First>(x))); \
  }                                                                                                                    \
  template <Index Axis, detail::IsTensor X>                                                                            \
  auto name(const X& x) {                                                                                              \
    using Rule = detail::ReductionRule<detail::ShapeOf<X>, true, Axis>;                                                \
    static_assert(detail::same_extent<Rule::got, Rule::want>, #name ": there is no such axis");                        \
    return name(x, Axis);                                                                                              \
  }

namespace weft { inline namespace WEFT_CONFIG {

/// `softmax<1>(x)` or `softmax(x, 1)`, with the shape of `x`.
WEFT_ALONG_AXIS(softmax, SoftmaxOp<false>, detail::Native<X>)

/// The logarithm of `softmax`, without its loss of precision.
WEFT_ALONG_AXIS(log_softmax, SoftmaxOp<true>, detail::Native<X>)

/// `cumsum<1>(x)` or `cumsum(x, 1)`, with the shape of `x`. Integers and bool are summed as int64.
WEFT_ALONG_AXIS(cumsum, CumsumOp, X)

}}  // namespace weft::WEFT_CONFIG

#undef WEFT_ALONG_AXIS
