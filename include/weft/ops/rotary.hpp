// Rotary position embeddings, which turn pairs of features by an angle that grows with the position.
#pragma once

#include "weft/ops/cat.hpp"
#include "weft/ops/math.hpp"
#include "weft/ops/ranges.hpp"

namespace weft { inline namespace WEFT_CONFIG {

struct RotaryOptions {
  bool interleaved = false;  ///< pairs are neighbours, as in GPT-J. Otherwise feature i goes with i + R, as in Llama
};

/// [..., dim / 2]: each of `positions`, which are integers, times base^(-2 * i / dim). It is float, since 16 bits are
/// too few for an angle.
template <class S, class I, class D>
Tensor<AnyShape, float, D> rotary_angles(const Tensor<S, I, D>& positions, Index dim, double base = 10000) {
  static_assert(std::is_integral_v<I>, "rotary_angles: the positions are integers");
  const char* op = "rotary_angles";
  if (!detail::usable(op, positions) ||
      !detail::check_option(op, "dim", dim, dim > 0 && dim % 2 == 0, "even and above 0") ||
      !detail::check_option(op, "base", base, base > 0, "above 0"))
    return {};
  const auto exponents = arange<float>(positions.device(), 0, dim, 2) / dim;
  return unsqueeze(cast<float>(detail::erased(positions)), -1) * (1 / pow(base, exponents));
}

/// Turns the first 2 * R features of `x`, [..., L, E], and keeps the others. `cosine` and `sine` are those of
/// `rotary_angles`, [..., L, R], and broadcast over the leading axes.
template <detail::IsTensor X, detail::IsTensor A>
X rotary_embedding(const X& x, const A& cosine, const A& sine, const RotaryOptions& options = {}) {
  using T = detail::ElementOf<X>;
  const char* op = "rotary_embedding";
  if (!detail::usable(op, x, cosine, sine)) return {};
  const Extents extents = detail::shape_of(x), angles = detail::shape_of(cosine);
  const Index pairs = angles.empty() ? 0 : angles.back();
  if (extents.empty() || pairs == 0 || 2 * pairs > extents.back() || angles != detail::shape_of(sine) ||
      detail::broadcast_to_rule(angles, detail::replaced(extents, x.rank() - 1, pairs)).problem != nullptr) {
    return detail::fail(ErrorCode::shape_mismatch, op, ": x is ", extents, ", the cosine ", angles, " and the sine ",
                        detail::shape_of(sine), ": they must be [..., L, E] and twice [..., L, R], with 2 * R up to E");
  }
  const auto wide = cast<detail::Wide<T>>(detail::erased(x));
  const auto c = cast<detail::Wide<T>>(detail::erased(cosine)), s = cast<detail::Wide<T>>(detail::erased(sine));
  const Index gap = options.interleaved ? 1 : pairs, step = options.interleaved ? 2 : 1;
  const auto a = slice(wide, -1, 0, step * pairs, step), b = slice(wide, -1, gap, 2 * pairs, step);
  const std::array halves{a * c - b * s, b * c + a * s};
  auto y = options.interleaved ? flatten(stack(halves, -1), -2) : cat(halves, -1);
  if (2 * pairs < extents.back()) y = cat(std::array{y, slice(wide, -1, 2 * pairs, extents.back())}, -1);
  return detail::shaped<detail::ShapeOf<X>>(cast<T>(y));
}

}}  // namespace weft::WEFT_CONFIG
