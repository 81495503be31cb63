// Resizing of images. Results are channels-last.
#pragma once

#include "weft/kernels/upsampling.hpp"
#include "weft/ops/cat.hpp"
#include "weft/ops/math.hpp"
#include "weft/ops/matmul.hpp"
#include "weft/ops/pooling.hpp"
#include "weft/ops/ranges.hpp"

namespace weft { inline namespace WEFT_CONFIG {

/// `linear` is for one spatial axis, `bilinear` and `bicubic` are for two, and `trilinear` is for three.
enum class Interpolation { nearest, nearest_exact, linear, bilinear, bicubic, trilinear, area };

/// One factor for all the spatial axes, or one for each: `2` or `{2, 1.5}`.
class ScaleFactor {
 public:
  constexpr ScaleFactor() = default;

  template <detail::Number... Factors>
    requires(sizeof...(Factors) >= 1 && sizeof...(Factors) <= 3)
  constexpr ScaleFactor(Factors... factors) : values_{static_cast<double>(factors)...}, size_(sizeof...(Factors)) {}

  /// How many factors were given.
  constexpr int size() const { return size_; }
  constexpr double operator[](int axis) const { return values_[size_ == 1 ? 0 : axis]; }

 private:
  double values_[3]{};
  int size_ = 0;
};

/// Give either `size` or `scale_factor`.
struct InterpolateOptions {
  Extents size = {};  ///< the result's spatial extents: one for all axes, or one for each
  ScaleFactor scale_factor = {};
  Interpolation mode = Interpolation::nearest;
  bool align_corners = false;           ///< for the linear and cubic modes
  bool recompute_scale_factor = false;  ///< samples by the ratio of the extents, not by `scale_factor`
  bool antialias = false;  ///< for bilinear and bicubic: a smaller image averages all the pixels, as Pillow does
};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

// `factor` is one whole number, or dyn.
constexpr Verdict static_interpolate_rule(const Extents& x, const Extents& factor) {
  Verdict verdict = image_batch_rule(x);
  if (verdict.problem != nullptr || factor[0] == dyn) return verdict;
  if (factor[0] < 1) return {"the factor must be positive", factor[0], 1, ErrorCode::invalid_argument};
  for (int axis = 2; axis < x.size(); ++axis) verdict.extents[axis] = x[axis] == dyn ? dyn : x[axis] * factor[0];
  return verdict;
}

// How many spatial axes a mode is for, or 0 for the modes that take any number and do not blend neighbours.
constexpr int spatial_axes_of(Interpolation mode) {
  if (mode == Interpolation::bilinear || mode == Interpolation::bicubic) return 2;
  return mode == Interpolation::linear ? 1 : mode == Interpolation::trilinear ? 3 : 0;
}

// False after an error.
WEFT_NOINLINE inline bool check_interpolation(const char* op, const Extents& x, const InterpolateOptions& options) {
  const auto reject = [&](const auto&... pieces) {
    return fail(ErrorCode::invalid_argument, op, ": ", x, ": ", pieces...);
  };
  if (const Verdict verdict = image_batch_rule(x); verdict.problem != nullptr) return refuse(op, verdict, x);
  const int spatial = x.size() - 2;
  const int needed = spatial_axes_of(options.mode);
  const int factors = options.scale_factor.size();
  if (needed != 0 && needed != spatial) return reject("the mode is for ", needed, " spatial axes");
  if (needed == 0 && options.align_corners) return reject("align_corners is for the linear and cubic modes");
  if (options.antialias && needed != 2) return reject("antialias is for the bilinear and bicubic modes");
  if (options.size.empty() == (factors == 0)) return reject("give either size or scale_factor");
  if (factors > 1 && factors != spatial) return reject(factors, " scale factors for ", spatial, " spatial axes");
  for (int axis = 0; axis < factors; ++axis) {
    const double factor = options.scale_factor[axis];
    if (!(factor > 0)) return reject("scale_factor is ", factor, ", and must be positive");
  }
  return true;
}

// The distance between pixels if `x` is some channels of a dense channels-last image, as the gradient for one part
// of a `cat` is. Otherwise 0.
inline Index pixel_pitch(const Layout& x) {
  const Index pitch = x.strides.back();
  const bool fits =
      pitch >= x.extents[1] && is_dense({replaced(x.extents, 1, pitch), x.strides}, channels_last_order(x.rank()));
  return fits ? pitch : 0;
}

// The gradient of this map is its transpose, so it has derivatives of any order.
struct InterpolateOp {
  static constexpr const char* name = "interpolate";
  Extents size;  // where it is empty, the factors give it
  double factors[3];
  Interpolation mode;
  bool align_corners, recomputes;
  Extents input{};  // where it is not empty, the map is transposed, and this is its result

  Extents sizes(const Extents& x) const {
    Extents scaled;
    for (int axis = 2; axis < x.size(); ++axis)
      scaled.push_back(convert<Index>(static_cast<double>(x[axis]) * factors[axis - 2]));
    return size.empty() ? scaled : size;
  }

  Verdict rule(const Extents& x) const { return input.empty() ? resize_rule(x, x.size() - 2, sizes(x), 1) : input; }
  Failure refuse(const Call& call) const { return call.refuse(" to ", sizes(call.shape(0))); }

  template <class T>
  kernels::Resampling<T> plan(const Extents& from, const Extents& to) const {
    using kernels::Sampling;
    Sampling sampling = mode == Interpolation::bicubic ? Sampling::cubic : Sampling::linear;
    if (mode == Interpolation::nearest) sampling = Sampling::nearest;
    if (mode == Interpolation::nearest_exact) sampling = Sampling::nearest_exact;
    const auto axis = [&](int at) -> kernels::SampledAxis<T> {
      if (at < 2) return {1, 1, 1, Sampling::nearest, false};
      T scale = static_cast<T>(from[at]) / static_cast<T>(to[at]);
      if (align_corners) {
        scale = to[at] > 1 ? static_cast<T>(from[at] - 1) / static_cast<T>(to[at] - 1) : 0;
      } else if (size.empty() && !recomputes) {
        scale = static_cast<T>(1 / factors[at - 2]);
      }
      return {from[at], to[at], scale, sampling, align_corners};
    };
    return {from[0], from[1], axis(from.size() - 3), axis(from.size() - 2), axis(from.size() - 1)};
  }

  template <class T, class D>
  WEFT_NOINLINE Any<T, D> forward(Call& call, const Any<T, D>& x) const {
    const Extents order = channels_last_order(x.rank());
    const Index pitch = pixel_pitch(layout_of(x));
    const Any<T, D> source = pitch > 0 ? x : in_order(call.op, x, order);
    Any<T, D> y = call.allocate<T>(source, order);
    const auto map = input.empty() ? plan<T>(x.shape(), call.extents) : plan<T>(input, x.shape());
    return call.launch(
        y, kernels::Interpolate<T>{data_of(source), data_of(y), larger(pitch, map.channels), map, !input.empty()});
  }

  void backward(auto& pass) const {
    InterpolateOp transposed = *this;
    transposed.input = input.empty() ? pass.shape(0) : Extents();
    pass.give(0, apply(pass.op(), transposed, pass.gradient()));
  }
};

// Resizes one axis with a filter that widens as the image shrinks. A few outputs at a time are a product with the
// inputs that they reach. An export takes all at once, and computes the scale by ops, which it can follow.
template <class T, class D>
WEFT_COLD Any<T, D> smoothed_along(const Any<T, D>& x, int axis, Index outputs, double factor,
                                   const InterpolateOptions& options) {
  if (!x.valid()) return {};
  const D device = x.device();
  const Index inputs = shape_of(x)[axis], ends = options.align_corners ? 1 : 0;
  const bool by_factor = factor > 0 && !options.align_corners && !options.recompute_scale_factor;
  const bool is_cubic = options.mode == Interpolation::bicubic, is_traced = thread_tapes.tracer != nullptr;
  const auto number = [&](auto value) { return full_any<T>("interpolate", device, {}, static_cast<T>(value)); };
  const Any<T, D> steps = number(outputs - ends),
                  scale = by_factor ? number(1 / factor) : where(steps > 0, number(inputs - ends) / steps, 0);
  const double ratio = by_factor        ? 1 / factor
                       : outputs > ends ? static_cast<double>(inputs - ends) / static_cast<double>(outputs - ends)
                                        : 0;
  const double reach = (is_cubic ? 2 : 1) * larger(ratio, 1.0) + 1;
  const Index piece = is_traced ? outputs : 32;
  List<Any<T, D>> parts;
  if (!parts.make_room("interpolate", node_of(x)->device, divide_up(outputs, piece))) return {};
  for (Index first = 0; first < outputs; first += piece) {
    const Index end = smaller(outputs, first + piece);
    const auto place = [&](Index output, double more) {
      return static_cast<Index>(
          smaller(larger(static_cast<double>(output) * ratio + more, 0.0), static_cast<double>(inputs)));
    };
    const Index low = is_traced ? 0 : place(first, -reach), high = is_traced ? inputs : place(end, reach);
    const auto centres = [&](Index from, Index to) { return erased(arange<T>(device, from, to)) + 0.5; };
    const Any<T, D> gap = abs(centres(low, high) - unsqueeze(centres(first, end), 1) * scale) / maximum(scale, 1);
    const Any<T, D> shares = is_cubic ? where(gap < 1, (1.5 * gap - 2.5) * gap * gap + 1,
                                              where(gap < 2, ((2.5 - 0.5 * gap) * gap - 4) * gap + 2, 0))
                                      : maximum(1 - gap, 0);
    const Any<T, D> weights = shares / sum(shares, 1, true), reached = narrow(x, axis, low, high - low);
    parts.push(axis == 2 ? matmul_any(weights, reached) : matmul_any(reached, transpose(weights, 0, 1)));
  }
  return cat_any(std::span<const Any<T, D>>(parts.begin(), parts.end()), axis);
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> interpolate_any(const Any<T, D>& x, InterpolateOptions options, Index factor) {
  static_assert(is_floating<T>, "interpolate: the elements must be floating-point: use cast<float>(x)");
  const char* op = "interpolate";
  if (!usable(op, x)) return {};
  if (factor != dyn) {
    if (options.scale_factor.size() != 0)
      return fail(ErrorCode::invalid_argument, op, ": scale_factor is already ", factor);
    options.scale_factor = factor;
  }
  if (!check_interpolation(op, shape_of(x), options)) return {};
  const ScaleFactor& by = options.scale_factor;
  const InterpolateOp resize{
      options.size, {by[0], by[1], by[2]}, options.mode, options.align_corners, options.recompute_scale_factor};
  if (options.mode != Interpolation::area && !options.antialias) return apply(op, resize, x);
  const Verdict verdict = resize.rule(shape_of(x));
  if (!accepted(op, verdict, x, " to ", resize.sizes(shape_of(x)))) return {};
  if (options.antialias) {
    const auto along = [&](const Any<T, D>& y, int axis) {
      return smoothed_along(y, axis, verdict.extents[axis], options.size.empty() ? by[axis - 2] : 0, options);
    };
    return along(along(x, 2), 3);
  }
  return pool_any<PoolKind::avg>(op, adaptive_pool_of(x.rank() - 2, part(verdict.extents, 2)), x);
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// Resizes the 1 to 3 spatial axes of [N, C, ...]: `interpolate(x, {.scale_factor = 2, .mode =
/// Interpolation::bilinear})`. `interpolate<2>(x, {...})` takes a whole scale factor as a template argument, and keeps
/// the extents static.
template <Index Factor = dyn, detail::IsTensor X>
auto interpolate(const X& x, const InterpolateOptions& options = {}) {
  using Rule = detail::ShapeRule<detail::static_interpolate_rule, detail::ShapeOf<X>, detail::Integers<Factor>>;
  static_assert(detail::same_extent<Rule::got, Rule::want>,
                "interpolate: the input must be [N, C] and 1 to 3 spatial axes, and the factor positive");
  return detail::result<typename Rule::Result, X>(detail::interpolate_any(detail::operand<X>(x), options, Factor));
}

}}  // namespace weft::WEFT_CONFIG
