// The norms over the last axes of a tensor.
#pragma once

#include <optional>

#include "weft/ops/norm_backward.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// `x` must end in the extents of `weight`, and in those of `bias`.
constexpr Verdict row_norm_rule(const Extents& x, const Extents& weight, const Extents& bias) {
  for (const Extents& last : {weight, bias}) {
    const Verdict verdict = same_shape_rule(part(x, larger(x.size() - last.size(), 0)), last);
    if (verdict.problem != nullptr)
      return {"the input does not end in the normalized shape", verdict.got, verdict.want};
  }
  return x;
}

struct RowNormOp {
  static constexpr const char* name = "row_norm";
  static constexpr const char* operands[] = {"input", "weight", "bias"};
  static constexpr int required = 1;
  Extents last;
  double eps;
  bool centered;

  Verdict rule(const Extents& x, const Extents& weight, const Extents& bias) const {
    const bool fits = !last.empty() && x.size() >= last.size() && part(x, x.size() - last.size()) == last &&
                      (weight == left_out || weight == last) && (bias == left_out || bias == last);
    return fits ? x : Verdict("that must end the input, and be the shape of the others", 0, 1);
  }
  Failure refuse(const Call& call) const { return call.refuse(", normalized shape ", last); }

  kernels::NormRows rows(const Extents& x) const {
    return {product(x, 0, x.size() - last.size()), product(last), centered};
  }

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& x, const Any<T, D>& weight, const Any<T, D>& bias) const {
    const kernels::NormRows shape = rows(call.extents);
    const Any<T, D> scales = row_major(call.op, weight);
    const Any<T, D> shifts = row_major(call.op, bias);
    const auto statistics = allocate<Wide<T>>(call.op, x, {2, shape.rows});
    Any<T, D> y = call.allocate<T>(statistics);
    const kernels::RowNorm<T> kernel{data_of(x),          data_of(scales), data_of(shifts),          data_of(y),
                                     data_of(statistics), shape,           static_cast<Wide<T>>(eps)};
    if (!usable_or_absent(call.op, scales, shifts) || !launch(y, call.op, kernel)) return {};
    return saving(call, y, {x, for_input(0, weight), statistics});
  }

  template <class T, class D>
  void backward(Pass<T, D>& pass) const {
    const kernels::NormRows shape = rows(pass.shape(0));
    const Extents order = row_major_order(pass.shape(0).size());
    const NormPlan plan{order, {shape.rows, shape.width}, 0b10, {1, shape.width}, last, eps, centered, true};
    differentiate_norm<kernels::RowNormBackward<T>>(pass, plan, shape);
  }
};

template <class T, class D>
WEFT_NOINLINE Any<T, D> row_norm_any(const char* op, const Any<T, D>& x, const Extents& last, const Any<T, D>& weight,
                                     const Any<T, D>& bias, double eps, bool centered) {
  static_assert(is_floating<T>, "a norm's elements must be floating-point: use cast<float>(x)");
  if (!check_option(op, "eps", eps, eps >= 0, "at least 0")) return {};
  return apply(op, RowNormOp{last, eps, centered}, norm_input(op, x, row_major_order(x.rank())), weight, bias);
}

template <class X, class W, class B>
X row_norm(const char* op, const X& x, const Extents& last, const W& weight, const B& bias, double eps, bool centered) {
  using Rule = ShapeRule<row_norm_rule, ShapeOf<X>, ShapeOr<W, Shape<>>, ShapeOr<B, Shape<>>>;
  static_assert(same_extent<Rule::got, Rule::want>, "layer_norm, rms_norm: the input must end in the weight's extents");
  return result<ShapeOf<X>, X>(row_norm_any(op, operand<Native<X>>(x), last, operand<Native<X>>(weight),
                                            operand<Native<X>>(bias), eps, centered));
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

struct LayerNormOptions {
  double eps = 1e-5;
};

struct RMSNormOptions {
  std::optional<double> eps = {};  ///< if it is left out, the machine epsilon of the type that the op computes in
};

/// (x - mean) / sqrt(variance + eps) * weight + bias, over the last axes, whose extents are `normalized_shape`.
/// The weight and the bias have that shape too, and either may be `{}`. The result has the shape of `x`.
template <detail::IsTensor X, detail::MaybeTensor W = detail::None, detail::MaybeTensor B = detail::None>
X layer_norm(const X& x, const Extents& normalized_shape, const W& weight = {}, const B& bias = {},
             const LayerNormOptions& options = {}) {
  return detail::row_norm("layer_norm", x, normalized_shape, weight, bias, options.eps, true);
}

/// x / sqrt(mean(x * x) + eps) * weight, with the shapes of `layer_norm`.
template <detail::IsTensor X, detail::MaybeTensor W = detail::None>
X rms_norm(const X& x, const Extents& normalized_shape, const W& weight = {}, const RMSNormOptions& options = {}) {
  const double eps = options.eps.value_or(std::numeric_limits<detail::Wide<detail::ElementOf<X>>>::epsilon());
  return detail::row_norm("rms_norm", x, normalized_shape, weight, detail::None{}, eps, false);
}

}}  // namespace weft::WEFT_CONFIG
