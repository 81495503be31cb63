// torchvision's transforms, for images [..., H, W]. The random ones draw from the image's device, which inside `map`
// and `transform` is the sample's own, and treat all the leading axes alike.
#pragma once

#include "weft/datasets/answer.hpp"
#include "weft/ops/interpolate.hpp"
#include "weft/ops/pad.hpp"
#include "weft/ops/primitives.hpp"
#include "weft/ops/rearrange.hpp"
#include "weft/tensor/random.hpp"

namespace weft::datasets { inline namespace WEFT_CONFIG {

struct ResizeOptions {
  /// bilinear or bicubic, both antialiased, or nearest or nearest_exact. Pillow's NEAREST is nearest_exact.
  Interpolation interpolation = Interpolation::bilinear;
};

struct RandomCropOptions {
  Index padding = 0;  ///< added on all four sides first
  double fill = 0;
  PadMode padding_mode = PadMode::constant;
};

struct RandomResizedCropOptions {
  std::array<double, 2> scale = {0.08, 1.0};        ///< the least and the most of the image's area
  std::array<double, 2> ratio = {0.75, 4.0 / 3.0};  ///< the least and the most width over height
  Interpolation interpolation = Interpolation::bilinear;
};

}}  // namespace weft::datasets::WEFT_CONFIG

namespace weft::detail::loading { inline namespace WEFT_CONFIG {

constexpr Verdict any_size_rule(const Extents& image) {
  if (image.size() < 2) return {"an image has a height and a width", image.size(), 2};
  return joined(part(image, 0, image.size() - 2), {dyn, dyn});
}

// S with its last two extents unknown.
template <class S>
using AnySize = typename ShapeRule<any_size_rule, S>::Result;

template <IsTensor X>
bool check_image(const char* op, const X& image) {
  if (!usable(op, image)) return false;
  if (image.rank() >= 2 && image.numel() > 0) return true;
  return fail(ErrorCode::shape_mismatch, op, ": ", image.shape(), " is not an image [..., H, W]");
}

template <IsTensor X>
bool check_image(const char* op, const X& image, const Extents& size) {
  constexpr Index most = 1 << 24;
  if (!check_image(op, image)) return false;
  if (size.size() >= 1 && size.size() <= 2 && smaller(size[0], size.back()) > 0 &&
      larger(size[0], size.back()) <= most) {
    return true;
  }
  return fail(ErrorCode::invalid_argument, op, ": the size is ", size, ", and must be one or two numbers from 1 to ",
              most);
}

template <class T>
Any<T, Cpu> resize_any(const char* op, const Any<T, Cpu>& image, Index height, Index width, Interpolation mode) {
  static_assert(std::is_same_v<T, std::uint8_t> || std::is_same_v<T, float>, "resize: an image is uint8 or float");
  if (!usable(op, image)) return {};
  if (is_followed(*node_of(image))) return fail(ErrorCode::autodiff, op, ": it has no gradient: use interpolate");
  using kernels::Sampling;
  [[maybe_unused]] Sampling sampling = Sampling::linear;
  switch (mode) {
    case Interpolation::nearest: sampling = Sampling::nearest; break;
    case Interpolation::nearest_exact: sampling = Sampling::nearest_exact; break;
    case Interpolation::bilinear: break;
    case Interpolation::bicubic: sampling = Sampling::cubic; break;
    default:
      return fail(ErrorCode::invalid_argument, op,
                  ": the interpolation is bilinear, bicubic, nearest or nearest_exact");
  }
  Any<T, Cpu> result = allocate<T>(op, image, joined(part(image.shape(), 0, image.rank() - 2), {height, width}));
  if (!result.valid()) return {};
#ifdef WEFT_PRECOMPILED
  if (resample(image.data(), layout_of(image), data_of(result), height, width, sampling)) return result;
  return fail(ErrorCode::out_of_memory, op, ": out of memory for ", image.shape());
#else
  needs_library(op).check();
  return {};
#endif
}

// The window may reach outside the image, where it is 0.
template <class T, class D>
Any<T, D> crop_any(const char* op, const Any<T, D>& image, Index top, Index left, const Extents& size) {
  return pad_any(op, image, {-left, left + size.back() - image.size(-1), -top, top + size[0] - image.size(-2)}, {});
}

// Uniform from 0 to `most`, which is included.
template <class D>
Index draw_up_to(const D& device, Index most) {
  return static_cast<Index>(randint<Shape<>>(device, 0, most + 1).item());
}

template <class S, class T, class D>
Tensor<S, T, D> random_flip(const char* op, const Tensor<S, T, D>& image, double p, Index axis) {
  if (!check_image(op, image)) return {};
  if (!(p >= 0 && p <= 1)) return fail(ErrorCode::invalid_argument, op, ": p is ", p, ", and must be 0 to 1");
  return rand<Shape<>>(image.device()).item() < p ? flip(image, axis) : image;
}

// Rounds halves to even, as Python does.
inline Index nearest(double value) { return convert<Index>(WEFT_LIBC(rint)(value)); }

// One entry of a braced list that may mix floating-point types.
struct Statistic {
  float value;

  template <Number T>
  constexpr Statistic(T number) : value(convert<float>(number)) {}
};

}}  // namespace weft::detail::loading::WEFT_CONFIG

namespace weft::datasets { inline namespace WEFT_CONFIG {

/// A uint8 or float image as {height, width}. One number is the shorter side, and keeps the proportions. With uint8
/// the result is Pillow's, bit for bit.
template <class S, class T>
Tensor<detail::loading::AnySize<S>, T> resize(const Tensor<S, T>& image, const Extents& size,
                                              const ResizeOptions& options = {}) {
  if (!detail::loading::check_image("resize", image, size)) return {};
  Index height = size[0];
  Index width = size.back();
  if (size.size() == 1) {
    const Index shorter = detail::smaller(image.size(-2), image.size(-1));
    height = size[0] * image.size(-2) / shorter;
    width = size[0] * image.size(-1) / shorter;
  }
  return detail::loading::resize_any("resize", detail::erased(image), height, width, options.interpolation);
}

/// The middle {height, width} of an image, or a square. A smaller image is padded with 0.
template <class S, class T, class D>
Tensor<detail::loading::AnySize<S>, T, D> center_crop(const Tensor<S, T, D>& image, const Extents& size) {
  if (!detail::loading::check_image("center_crop", image, size)) return {};
  const auto start = [](Index spare) {
    return spare < 0 ? spare / 2 : detail::loading::nearest(static_cast<double>(spare) / 2);
  };
  return detail::loading::crop_any("center_crop", detail::erased(image), start(image.size(-2) - size[0]),
                                   start(image.size(-1) - size.back()), size);
}

/// A random {height, width} of an image, or a square.
template <class S, class T, class D>
Tensor<detail::loading::AnySize<S>, T, D> random_crop(const Tensor<S, T, D>& image, const Extents& size,
                                                      const RandomCropOptions& options = {}) {
  if (!detail::loading::check_image("random_crop", image, size)) return {};
  detail::Any<T, D> whole = image;
  if (options.padding != 0) {
    whole = detail::pad_any("random_crop", whole, detail::repeated(4, options.padding),
                            {options.padding_mode, options.fill});
    if (!whole.valid()) return {};
  }
  if (whole.size(-2) < size[0] || whole.size(-1) < size.back()) {
    return detail::fail(ErrorCode::shape_mismatch, "random_crop: ", whole.shape(), " is smaller than ", size);
  }
  const Index top = detail::loading::draw_up_to(image.device(), whole.size(-2) - size[0]);
  const Index left = detail::loading::draw_up_to(image.device(), whole.size(-1) - size.back());
  return detail::loading::crop_any("random_crop", whole, top, left, size);
}

/// A window of random area and proportions, resized to {height, width} or to a square.
template <class S, class T>
Tensor<detail::loading::AnySize<S>, T> random_resized_crop(const Tensor<S, T>& image, const Extents& size,
                                                           const RandomResizedCropOptions& options = {}) {
  using namespace detail::loading;
  constexpr const char* op = "random_resized_crop";
  if (!check_image(op, image, size)) return {};
  const auto& scale = options.scale;
  const auto& ratio = options.ratio;
  if (!(scale[0] > 0 && scale[0] <= scale[1] && ratio[0] > 0 && ratio[0] <= ratio[1])) {
    return detail::fail(ErrorCode::invalid_argument, op, ": scale and ratio are each {least, most}, and above 0");
  }
  const Cpu device = image.device();
  const Index height = image.size(-2);
  const Index width = image.size(-1);
  const auto window = [&](Index top, Index left, Index tall, Index wide) {
    const detail::Any<T, Cpu> view = narrow(narrow(detail::erased(image), -2, top, tall), -1, left, wide);
    return resize_any(op, view, size[0], size.back(), options.interpolation);
  };
  for (int attempt = 0; attempt < 10; ++attempt) {
    const auto draws = rand<Shape<2>>(device);
    const double area = static_cast<double>(height * width) * (scale[0] + (scale[1] - scale[0]) * draws.at(0));
    const double aspect = ratio[0] * WEFT_LIBC(pow)(ratio[1] / ratio[0], draws.at(1));
    const Index tall = nearest(WEFT_LIBC(sqrt)(area / aspect));
    const Index wide = nearest(WEFT_LIBC(sqrt)(area * aspect));
    if (tall < 1 || tall > height || wide < 1 || wide > width) continue;
    const Index top = draw_up_to(device, height - tall);
    return window(top, draw_up_to(device, width - wide), tall, wide);
  }
  const Index tall = detail::smaller(height, detail::larger<Index>(nearest(static_cast<double>(width) / ratio[0]), 1));
  const Index wide = detail::smaller(width, detail::larger<Index>(nearest(static_cast<double>(height) * ratio[1]), 1));
  return window((height - tall) / 2, (width - wide) / 2, tall, wide);
}

/// The image with left and right swapped, with probability `p`. `flip(image, -1)` always swaps them.
template <class S, class T, class D>
Tensor<S, T, D> random_horizontal_flip(const Tensor<S, T, D>& image, double p = 0.5) {
  return detail::loading::random_flip("random_horizontal_flip", image, p, -1);
}

/// The image upside down, with probability `p`.
template <class S, class T, class D>
Tensor<S, T, D> random_vertical_flip(const Tensor<S, T, D>& image, double p = 0.5) {
  return detail::loading::random_flip("random_vertical_flip", image, p, -2);
}

/// Bytes from 0 to 255 as floats from 0 to 1, in the same shape.
template <class S, class D>
Tensor<S, float, D> to_float(const Tensor<S, std::uint8_t, D>& image) {
  return cast<float>(image) / 255;
}

/// (image - mean) / deviation for [..., C, H, W], with one pair of numbers for each channel, or one for any shape.
/// A uint8 image goes through `to_float` first.
template <class S, class T, class D, std::size_t Count>
auto normalize(const Tensor<S, T, D>& image, const detail::loading::Statistic (&mean)[Count],
               const detail::loading::Statistic (&deviation)[Count]) {
  if constexpr (std::is_same_v<T, std::uint8_t>) {
    return datasets::normalize(to_float(image), mean, deviation);
  } else {
    static_assert(detail::is_floating<T>, "normalize: an image is uint8 or floating-point");
    using Normalized = Tensor<S, T, D>;
    if (!detail::usable("normalize", image)) return Normalized();
    if (Count > 1 && (image.rank() < 3 || image.size(-3) != Index{Count})) {
      detail::fail(ErrorCode::shape_mismatch, "normalize: ", image.shape(), " is not [..., ", Count, ", H, W]");
      return Normalized();
    }
    float means[Count];
    float deviations[Count];
    for (std::size_t i = 0; i < Count; ++i) {
      means[i] = mean[i].value;
      deviations[i] = deviation[i].value;
      if (deviations[i] > 0) continue;
      detail::fail(ErrorCode::invalid_argument, "normalize: a deviation is ", deviations[i], ", and must be above 0");
      return Normalized();
    }
    if constexpr (Count == 1) {
      return Normalized((image - means[0]) / deviations[0]);
    } else {
      using Channels = Shape<Index{Count}, 1, 1>;
      const auto centred = detail::erased(image) - tensor<Channels, T>(image.device(), means);
      return Normalized(centred / tensor<Channels, T>(image.device(), deviations));
    }
  }
}

}}  // namespace weft::datasets::WEFT_CONFIG
