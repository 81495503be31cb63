// Dropout.
#pragma once

#include "weft/ops/primitives.hpp"
#include "weft/tensor/random.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// Elements that share a place in the first `axes` axes are dropped together.
template <class T, class D>
WEFT_NOINLINE Any<T, D> dropout_any(const char* op, const Any<T, D>& x, double p, bool training, int axes) {
  static_assert(is_floating<T>, "dropout: the elements must be floating-point");
  if (!usable(op, x) || !check_probability(op, "p", p)) return {};
  if (!training || p == 0) return x;
  const Extents extents = joined(part(shape_of(x), 0, axes), repeated(x.rank() - axes, 1));
  const auto kept = static_cast<T>(1 - p);
  return x * draw<T>(op, x.device(), extents, kernels::Distribution::bernoulli, kept, p < 1 ? 1 / kept : 0);
}

template <int Spatial, class X>
X channel_dropout(const char* op, const X& x, double p, bool training) {
  if (x.valid() && x.rank() != Spatial + 1 && x.rank() != Spatial + 2) {
    return fail(ErrorCode::shape_mismatch, op, ": ", shape_of(x), " must be [N, C, ...] or [C, ...] with ", Spatial,
                " more axes");
  }
  const int axes = Spatial == 2 ? 2 : x.rank() - Spatial;
  return result<ShapeOf<X>, X>(dropout_any(op, operand<X>(x), p, training, axes));
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// In training, zeroes each element with probability `p`, and scales the rest by 1 / (1 - p).
template <detail::IsTensor X>
X dropout(const X& x, double p = 0.5, bool training = true) {
  return detail::result<detail::ShapeOf<X>, X>(
      detail::dropout_any("dropout", detail::operand<X>(x), p, training, max_rank));
}

/// `dropout` of whole channels of [N, C, L] or [C, L].
template <detail::IsTensor X>
X dropout1d(const X& x, double p = 0.5, bool training = true) {
  return detail::channel_dropout<1>("dropout1d", x, p, training);
}

/// `dropout` of whole channels of [N, C, H, W]. As in PyTorch, three axes are [N, C, L], not [C, H, W].
template <detail::IsTensor X>
X dropout2d(const X& x, double p = 0.5, bool training = true) {
  return detail::channel_dropout<2>("dropout2d", x, p, training);
}

/// `dropout` of whole channels of [N, C, D, H, W] or [C, D, H, W].
template <detail::IsTensor X>
X dropout3d(const X& x, double p = 0.5, bool training = true) {
  return detail::channel_dropout<3>("dropout3d", x, p, training);
}

}}  // namespace weft::WEFT_CONFIG
