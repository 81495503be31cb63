// Resizing of images. Results are channels-last.
#pragma once

#include "weft/kernels/upsampling.hpp"
#include "weft/ops/pooling.hpp"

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

// The result's extents. None after an error.
WEFT_NOINLINE inline Extents interpolated_extents(const char* op, const Extents& x, const InterpolateOptions& options) {
  const auto reject = [&](const auto&... pieces) {
    fail(ErrorCode::invalid_argument, op, ": ", x, ": ", pieces...);
    return Extents();
  };
  Verdict verdict = image_batch_rule(x);
  Extents size = options.size;
  if (verdict.problem == nullptr) {
    const int spatial = x.size() - 2;
    const int needed = spatial_axes_of(options.mode);
    const int factors = options.scale_factor.size();
    if (needed != 0 && needed != spatial) return reject("the mode is for ", needed, " spatial axes");
    if (needed == 0 && options.align_corners) return reject("align_corners is for the linear and cubic modes");
    if (size.empty() == (factors == 0)) return reject("give either size or scale_factor");
    if (factors > 1 && factors != spatial) return reject(factors, " scale factors for ", spatial, " spatial axes");
    for (int axis = 0; axis < spatial && factors > 0; ++axis) {
      const double factor = options.scale_factor[axis];
      if (!(factor > 0)) return reject("scale_factor is ", factor, ", and must be positive");
      size.push_back(convert<Index>(static_cast<double>(x[2 + axis]) * factor));
    }
    verdict = resize_rule(x, spatial, size, 1);
  }
  if (verdict.problem != nullptr) refuse(op, verdict, x, " to ", size);
  return verdict.extents;
}

template <class T>
kernels::Resampling<T> plan_resampling(const Extents& input, const Extents& output, const InterpolateOptions& options) {
  using kernels::Sampling;
  Sampling sampling = options.mode == Interpolation::bicubic ? Sampling::cubic : Sampling::linear;
  if (options.mode == Interpolation::nearest) sampling = Sampling::nearest;
  if (options.mode == Interpolation::nearest_exact) sampling = Sampling::nearest_exact;
  const auto axis = [&](int at) -> kernels::SampledAxis<T> {
    if (at < 2) return {1, 1, 1, Sampling::nearest, false};
    T scale = static_cast<T>(input[at]) / static_cast<T>(output[at]);
    if (options.align_corners) {
      scale = output[at] > 1 ? static_cast<T>(input[at] - 1) / static_cast<T>(output[at] - 1) : 0;
    } else if (options.size.empty() && !options.recompute_scale_factor) {
      scale = static_cast<T>(1 / options.scale_factor[at - 2]);
    }
    return {input[at], output[at], scale, sampling, options.align_corners};
  };
  return {input[0], input[1], axis(input.size() - 3), axis(input.size() - 2), axis(input.size() - 1)};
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
template <class T, class D>
WEFT_NOINLINE Any<T, D> resampled(const char* op, const Any<T, D>& x, const Extents& extents,
                                  const kernels::Resampling<T>& map, bool transposed) {
  if (!usable(op, x)) return {};
  const Extents order = channels_last_order(x.rank());
  const Index pitch = pixel_pitch(layout_of(x));
  const Any<T, D> source = pitch > 0 ? x : in_order(op, x, order);
  Any<T, D> y = allocate<T>(op, source, extents, order);
  if (!launch(y, op,
              kernels::Interpolate<T>{data_of(source), data_of(y), larger(pitch, map.channels), map, transposed})) {
    return {};
  }
  record(op, y, {x}, {}, [op, own = x.shape(), map, transposed](auto& pass) {
    pass.give(0, resampled(op, pass.gradient(), own, map, !transposed));
  });
  return y;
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
  const Extents extents = interpolated_extents(op, x.shape(), options);
  if (extents.empty()) return {};
  if (options.mode == Interpolation::area)
    return avg_pool_any(make_pool_plan(op, x.shape(), extents, x.rank() - 2, nullptr), x);
  return resampled(op, x, extents, plan_resampling<T>(x.shape(), extents, options), false);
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
