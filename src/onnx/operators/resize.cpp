// Resize and Upsample: Weft's own op where it samples alike, and otherwise a table of taps and weights for each axis.
#include "onnx/operators/common.hpp"
#include "weft/ops/interpolate.hpp"

namespace weft::detail::onnx::reading {
namespace {

struct Axis {
  int number;
  Index from;
  Index to = from;
  double scale = 1;
  double first = 0, last = 1;                // of the region, as shares of the input
  double exact = static_cast<double>(from);  // `to`, before it was rounded
};

class Resizing {
 public:
  explicit Resizing(const Call& call)
      : call_(call),
        mode_(call.word("mode", "nearest")),
        is_old_(call.opset() < 11 || call.step.type == "Upsample"),
        coordinates_(call.word("coordinate_transformation_mode", is_old_ ? "asymmetric" : "half_pixel")),
        rounding_(call.word("nearest_mode", is_old_ ? "simple" : "round_prefer_floor")) {}

  Array run() const {
    Array x = mode_ == "nearest" || call_[0].is_floating() ? call_[0] : cast(call_[0], DType::float64);
    const std::vector<Axis> axes = plan(x);
    if (const Array y = by_own_op(x, axes)) return y;
    Array is_outside;
    for (const Axis& axis : axes) {
      if (axis.scale != 1 || axis.from != axis.to || coordinates_ == "tf_crop_and_resize")
        x = along(x, axis, is_outside);
    }
    if (is_outside) x = where(0 < is_outside, call_.real("extrapolation_value", 0), x);
    return x.type != call_[0].type ? map(Function::Round, x) : x;
  }

 private:
  Reals optional_reals(int input) const { return call_.has(input) ? call_.read_reals(call_[input]) : Reals(); }

  std::vector<Axis> plan(In x) const {
    const Wholes numbers = call_.wholes("axes", list_from(row_major_order(x.rank())));
    const Reals scales = call_.has("scales") ? call_.attribute("scales").reals : optional_reals(is_old_ ? 1 : 2);
    const Reals sizes = optional_reals(3);
    const Reals region = coordinates_ == "tf_crop_and_resize" ? optional_reals(1) : Reals();
    require(scales.size() + sizes.size() == numbers.size() && (scales.empty() || sizes.empty()),
            "it needs either a scale or a size for each of ", numbers.size(), " axes");
    std::vector<Axis> axes;
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      Axis& axis = axes.emplace_back(Axis{x.axis(numbers[i]), x.size(numbers[i])});
      axis.scale = !scales.empty() ? scales[i] : axis.from > 0 ? sizes[i] / axis.exact : 1;
      if (!region.empty()) std::tie(axis.first, axis.last) = std::pair(region.at(i), region.at(numbers.size() + i));
    }
    const std::string_view policy = sizes.empty() ? "stretch" : call_.word("keep_aspect_ratio_policy", "stretch");
    const Axis common = axes.empty()             ? Axis{}
                        : policy == "not_larger" ? std::ranges::min(axes, {}, &Axis::scale)
                                                 : std::ranges::max(axes, {}, &Axis::scale);
    for (Axis& axis : axes) {
      if (policy != "stretch") axis.scale = common.scale;
      axis.exact *= axis.scale;
      require(axis.scale > 0 && axis.exact < 0x1p31, "the scale ", axis.scale, " is out of range");
      // A scale is a float, and runtimes take its product in that type.
      axis.to = sizes.empty() ? static_cast<Index>(static_cast<float>(axis.exact)) : std::lround(axis.exact);
      if (sizes.empty() && coordinates_ == "align_corners") settle_corners(axis);
    }
    return axes;
  }

  // ONNX's reference aligns the corners of the unrounded output, and PyTorch and the runtimes those of the real one.
  void settle_corners(Axis& axis) const {
    const auto rounded = static_cast<double>(axis.to);
    if (axis.to > 1 && std::abs(axis.exact - rounded) > 1e-6 * rounded && call_.run.producer() != "pytorch") {
      refuse_with(ErrorCode::unsupported, "runtimes disagree on align_corners where a scale gives no whole size, as ",
                  axis.scale, " does of ", axis.from, ": give sizes");
    }
    axis.exact = rounded;
  }

  Array by_own_op(In x, const std::vector<Axis>& axes) const {
    if (x.rank() != 4 || axes.size() != 4 || call_.has("axes") || !x.is_floating() || axes[0].scale != 1 ||
        axes[1].scale != 1)
      return {};
    const bool is_whole = std::ranges::all_of(
        axes, [](const Axis& axis) { return axis.scale == std::floor(axis.scale) && axis.scale <= 32; });
    const bool is_exact = std::ranges::all_of(
        axes, [](const Axis& axis) { return std::abs(axis.exact - static_cast<double>(axis.to)) < 1e-9; });
    InterpolateOptions options{.size = {axes[2].to, axes[3].to}};
    if (mode_ == "nearest")
      return is_whole && coordinates_ == "asymmetric" && (rounding_ == "floor" || rounding_ == "simple")
                 ? interpolate(x, options)
                 : Array();
    options.align_corners = coordinates_ == "align_corners";
    options.mode = mode_ == "linear" ? Interpolation::bilinear : Interpolation::bicubic;
    const bool is_plain =
        !call_.flag("antialias") && !call_.flag("exclude_outside") && call_.real("cubic_coeff_a", -0.75) == -0.75;
    const bool is_centered =
        coordinates_ == "half_pixel" || (coordinates_ == "pytorch_half_pixel" && axes[2].to > 1 && axes[3].to > 1);
    const bool has_ratio = is_exact || (call_.has(3) && call_.word("keep_aspect_ratio_policy", "stretch") == "stretch");
    return is_plain && has_ratio && (is_centered || options.align_corners) ? interpolate(x, options) : Array();
  }

  // Where an output lies in the input.
  double source_of(const Axis& axis, Index output) const {
    const auto at = static_cast<double>(output);
    const auto last = static_cast<double>(axis.from - 1);
    const double centered = (at + 0.5) / axis.scale - 0.5;
    if (coordinates_ == "asymmetric") return at / axis.scale;
    if (coordinates_ == "align_corners") return axis.exact == 1 ? 0 : at * last / (axis.exact - 1);
    if (coordinates_ == "pytorch_half_pixel") return axis.to > 1 ? centered : 0;
    if (coordinates_ == "tf_half_pixel_for_nn") return centered + 0.5;
    if (coordinates_ == "half_pixel_symmetric")
      return centered + (last + 1) / 2 * (1 - static_cast<double>(axis.to) / axis.exact);
    if (coordinates_ == "half_pixel") return centered;
    return last * (axis.first + (axis.last - axis.first) * (axis.exact == 1 ? 0.5 : at / (axis.exact - 1)));
  }

  // A place that is whole but for the error of its division counts as whole.
  double nearest(const Axis& axis, double place) const {
    if (std::abs(2 * place - std::round(2 * place)) < 1e-9) place = std::round(2 * place) / 2;
    if (rounding_ == "ceil" || (rounding_ == "simple" && axis.scale < 1)) return std::ceil(place);
    return rounding_ == "round_prefer_floor" ? std::ceil(place - 0.5)
                                             : std::floor(place + (rounding_ == "round_prefer_ceil" ? 0.5 : 0));
  }

  double weight_at(double distance) const {
    const double d = std::abs(distance);
    const double a = call_.real("cubic_coeff_a", -0.75);
    if (mode_ == "linear") return larger(1 - d, 0.0);
    return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
  }

  Array along(In x, const Axis& axis, Array& is_outside) const {
    const auto last = static_cast<double>(axis.from - 1);
    const auto laid = [&](const Reals& values, DType type) {
      return laid_along(table_of(values, type), axis.number, x.rank());
    };
    const auto pick = [&](Reals places) {
      for (double& place : places) place = larger(smaller(place, last), 0.0);
      return index_select(x, axis.number, table_of(places, DType::int64));
    };
    Reals sources(static_cast<std::size_t>(axis.to));
    Reals places = sources;
    for (Index i = 0; i < axis.to; ++i) sources[i] = source_of(axis, i);
    if (coordinates_ == "tf_crop_and_resize") {
      for (Index i = 0; i < axis.to; ++i) places[i] = sources[i] < 0 || sources[i] > last ? 1 : 0;
      is_outside = plus_any(laid(places, DType::int64), is_outside);
    }
    if (mode_ == "nearest") {
      for (Index i = 0; i < axis.to; ++i) places[i] = nearest(axis, sources[i]);
      return pick(places);
    }

    const double stretch = call_.flag("antialias") && axis.to > 0 ? smaller(axis.scale, 1.0) : 1;
    const auto reach = static_cast<Index>(std::ceil((mode_ == "linear" ? 1 : 2) / stretch));
    const auto place_of = [&](Index i, Index tap) { return std::floor(sources[i]) + static_cast<double>(tap); };
    const auto weight_of = [&](Index i, Index tap) {
      const double place = place_of(i, tap);
      return call_.flag("exclude_outside") && (place < 0 || place > last) ? 0
                                                                          : weight_at((place - sources[i]) * stretch);
    };
    Reals totals(sources.size());
    for (Index tap = 1 - reach; tap <= reach; ++tap) {
      for (Index i = 0; i < axis.to; ++i) totals[i] += weight_of(i, tap);
    }
    Array y;
    Reals weights = totals;
    for (Index tap = 1 - reach; tap <= reach; ++tap) {
      for (Index i = 0; i < axis.to; ++i) {
        places[i] = place_of(i, tap);
        weights[i] = totals[i] != 0 ? weight_of(i, tap) / totals[i] : 0;
      }
      y = plus_any(pick(places) * laid(weights, x.type), y);
    }
    return y;
  }

  const Call& call_;
  std::string_view mode_;
  bool is_old_;
  std::string_view coordinates_, rounding_;
};

Array resize(Call& call) { return Resizing(call).run(); }

}  // namespace

void add_resize_operators(Operators& all) {
  all["Upsample"] = {resize, "mode=nearest|linear scales", "d?-"};
  all["Resize"] = {resize,
                   "antialias axes cubic_coeff_a exclude_outside extrapolation_value mode=nearest|linear|cubic "
                   "keep_aspect_ratio_policy=stretch|not_larger|not_smaller "
                   "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil "
                   "coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|"
                   "asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize",
                   "d?---"};
}

}  // namespace weft::detail::onnx::reading
