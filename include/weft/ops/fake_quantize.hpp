// Rounds floats as quantizing them would, so that a model can be trained for that.
#pragma once

#include "weft/autodiff/no_grad.hpp"
#include "weft/ops/math.hpp"
#include "weft/ops/primitives.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

struct FakeQuantizeOp {
  static constexpr const char* name = "fake_quantize";
  static constexpr const char* operands[] = {"input", "scale", "zero_point"};
  Index axis;  // or -1 for one scale
  Index least, most;

  Verdict rule(const Extents& x, const Extents& scale, const Extents& zero) const {
    if (least > most) return {"quant_min is above quant_max", least, most, ErrorCode::invalid_argument};
    const Index count = axis < 0 ? 1 : x[axis];
    for (const Extents* each : {&scale, &zero}) {
      if (each->size() > 1 || product(*each) != count)
        return {"it needs one scale and one zero point, or one of each for every channel", product(*each), count};
    }
    return x;
  }

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& x, const Any<T, D>& scale, const Any<T, D>& zero) const {
    Any<T, D> y;
    Any<bool, D> is_inside;
    {
      const NoGrad pause;
      const Extents along =
          axis < 0 ? Extents() : joined(call.extents[axis], repeated(x.rank() - static_cast<int>(axis) - 1, 1));
      const Any<T, D> step = reshaped(name, scale, along), shift = reshaped(name, zero, along);
      const Any<T, D> whole = round(x * (1 / step)) + shift;
      const Any<T, D> clamped = clamp(whole, least, most);
      is_inside = whole == clamped;
      y = (clamped - shift) * step;
    }
    return y.valid() ? saving(call, y, {is_inside}) : y;
  }

  void backward(auto& pass) const {
    if (pass.wants(0)) pass.give(0, where(saved_as<bool>(pass, 0), pass.gradient(), 0));
  }
};

template <IsTensor X, IsTensor Scale, IsTensor Zero>
X fake_quantized(const X& x, const Scale& scale, const Zero& zero_point, const FakeQuantizeOp& op) {
  using W = Wide<ElementOf<X>>;
  static_assert(is_floating<W> && is_floating<ElementOf<Scale>>,
                "fake_quantize: the input and the scale must be floating-point");
  return result<ShapeOf<X>, X>(apply(op.name, op, operand<X>(x), cast<W>(erased(scale)), cast<W>(erased(zero_point))));
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// (clamp(round(x / scale) + zero_point, quant_min, quant_max) - zero_point) * scale, as PyTorch's
/// `fake_quantize_per_tensor_affine`. The gradient passes where nothing was clamped, and only to `x`. The scale and
/// the zero point are tensors of one element.
template <detail::IsTensor X, detail::IsTensor Scale, detail::IsTensor Zero>
X fake_quantize(const X& x, const Scale& scale, const Zero& zero_point, Index quant_min, Index quant_max) {
  return detail::fake_quantized(x, scale, zero_point, {-1, quant_min, quant_max});
}

/// The same with numbers.
template <detail::IsTensor X>
X fake_quantize(const X& x, double scale, Index zero_point, Index quant_min, Index quant_max) {
  using W = detail::Wide<detail::ElementOf<X>>;
  const char* op = "fake_quantize";
  if (!detail::usable(op, x) ||
      !detail::check_option(op, "scale", scale, scale > 0 && detail::is_finite(scale), "above 0") ||
      !detail::check_option(op, "zero_point", zero_point, zero_point >= quant_min && zero_point <= quant_max,
                            "from quant_min to quant_max"))
    return {};
  return fake_quantize(x, full<Shape<>, W>(x.device(), scale), full<Shape<>, W>(x.device(), zero_point), quant_min,
                       quant_max);
}

/// With a scale and a zero point for each place along `axis`, as `fake_quantize_per_channel_affine`.
template <detail::IsTensor X, detail::IsTensor Scale, detail::IsTensor Zero>
X fake_quantize(const X& x, const Scale& scale, const Zero& zero_point, Index axis, Index quant_min, Index quant_max) {
  const int at = detail::wrap_axis(axis, x.rank());
  if (at < 0)
    return detail::fail(ErrorCode::out_of_range, "fake_quantize: ", detail::shape_of(x), " has no axis ", axis);
  return detail::fake_quantized(x, scale, zero_point, {at, quant_min, quant_max});
}

}}  // namespace weft::WEFT_CONFIG
