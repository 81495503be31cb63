// Window functions, and the short-time Fourier transform.
#pragma once

#include "weft/ops/fft.hpp"
#include "weft/ops/require.hpp"
#include "weft/ops/unfold.hpp"

namespace weft { inline namespace WEFT_CONFIG {

struct WindowOptions {
  bool periodic = true;  ///< for spectra. False gives the symmetric window, for filters
};

struct KaiserWindowOptions {
  bool periodic = true;
  double beta = 12;
};

struct StftOptions {
  Index hop_length = dyn;  ///< a quarter of n_fft by default
  bool center = true;      ///< the signal is padded, so that frame t is centred on sample t * hop_length
  PadMode pad_mode = PadMode::reflect;
  bool normalized = false;  ///< divides by the root of n_fft
  bool onesided = true;
};

struct IstftOptions {
  Index hop_length = dyn;
  bool center = true;
  bool normalized = false;
  Index length = dyn;  ///< to which the signal is cut or padded
};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

inline constexpr double half_turn = 3.141592653589793;

// `shape(x)` at `length` places from -1 up to 1.
template <class T, class D>
Tensor<Shape<dyn>, T, D> window_of(const char* op, const D& device, Index length, bool is_periodic, const auto& shape) {
  if (!check_option(op, "the length", length, length >= 0, "at least 0")) return {};
  if (length <= 1) return ones<T>(device, {length});
  const Index span = is_periodic ? length : length - 1;
  return shape(erased(arange<T>(device, -span, 2 * length - span, 2)) / span);
}

// The modified Bessel function of order 0, by its series, for arguments up to `most`.
template <class X>
X bessel_i0(const X& x, double most) {
  const X quarter = square(x) / 4;
  X total = quarter * 0 + 1;
  for (auto k = static_cast<int>(most) + 12; k > 0; --k) total = total * quarter / (k * k) + 1;
  return total;
}

template <class X>
X kaiser(const X& x, double beta) {
  return bessel_i0(beta * sqrt(clamp_min(1 - square(x), 0)), beta) / bessel_i0(x * 0 + beta, beta);
}

// A shorter window is centred in the frame.
template <class T, class D>
Any<T, D> framed_window(const char* op, const Any<T, D>& window, Index n_fft, Index hop) {
  if (!usable(op, window) || !check_option(op, "hop_length", hop, hop > 0, "above 0")) return {};
  const Index length = window.rank() == 1 ? shape_of(window)[0] : 0;
  if (length < 1 || length > n_fft)
    return fail(ErrorCode::shape_mismatch, op, ": the window is ", shape_of(window), ", and must have from 1 to ",
                n_fft, " elements");
  return pad(window, {(n_fft - length) / 2, (n_fft - length + 1) / 2});
}

template <class T, class D>
WEFT_NOINLINE AnyComplex<T, D> stft_any(const Any<T, D>& x, Index n_fft, const Any<T, D>& window,
                                        const StftOptions& options) {
  const char* op = "stft";
  const Index hop = options.hop_length != dyn ? options.hop_length : n_fft / 4;
  const Any<T, D> weights = framed_window(op, window, n_fft, hop);
  if (!usable(op, weights, x) || find_axis(op, node_of(x), -1) < 0) return {};
  const Any<T, D> frames =
      cut_frames(op, options.center ? pad_any(op, x, {n_fft / 2, n_fft / 2}, {options.pad_mode}) : x, n_fft, hop) *
      weights;
  const FftOptions how{.norm = options.normalized ? FftNorm::ortho : FftNorm::backward};
  const AnyComplex<T, D> z = options.onesided ? rfft(frames, how) : fft(frames, how);
  return {transpose(z.real, -2, -1), transpose(z.imag, -2, -1)};
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> istft_any(const AnyComplex<T, D>& z, Index n_fft, const Any<T, D>& window,
                                  const IstftOptions& options) {
  const char* op = "istft";
  const Index hop = options.hop_length != dyn ? options.hop_length : n_fft / 4;
  const Any<T, D> weights = framed_window(op, window, n_fft, hop);
  if (!usable(op, weights, z.real, z.imag)) return {};
  const Extents extents = shape_of(z.real);
  if (extents.size() < 2 || extents.back() < 1 ||
      (extents[extents.size() - 2] != n_fft / 2 + 1 && extents[extents.size() - 2] != n_fft))
    return fail(ErrorCode::shape_mismatch, op, ": ", extents, " must be [..., ", n_fft / 2 + 1, " or ", n_fft,
                ", frames]");
  const Any<T, D> frames = irfft(AnyComplex<T, D>{transpose(z.real, -2, -1), transpose(z.imag, -2, -1)},
                                 {.n = n_fft, .norm = options.normalized ? FftNorm::ortho : FftNorm::backward});
  const Index start = options.center ? n_fft / 2 : 0;
  const Index end = options.length != dyn ? start + options.length : (extents.back() - 1) * hop + n_fft - start;
  const Any<T, D> envelope =
      slice(add_frames(op, expand_any(square(weights), {extents.back(), n_fft}), hop), -1, start, end);
  if (!require_all("istft: the windows must cover every sample", envelope > 1e-11)) return {};
  return with_length(slice(add_frames(op, frames * weights, hop), -1, start, end) / envelope, end - start);
}

// The leading axes stay, and `change[1]` axes of no static extent take the place of the last `change[0]`.
constexpr Verdict signal_rule(const Extents& x, const Extents& change) {
  if (x.size() < change[0]) return {"the input has too few axes", x.size(), change[0]};
  return joined(part(x, 0, x.size() - static_cast<int>(change[0])), repeated(static_cast<int>(change[1]), dyn));
}

template <class S, Index From, Index To>
using WithLastAxes = typename ShapeRule<signal_rule, S, Integers<From, To>>::Result;

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// [length]: a raised cosine.
template <class T = float, detail::Device D>
Tensor<Shape<dyn>, T, D> hann_window(const D& device, Index length, const WindowOptions& options = {}) {
  return detail::window_of<T>("hann_window", device, length, options.periodic,
                              [](const auto& x) { return 0.5 + 0.5 * cos(detail::half_turn * x); });
}

/// 0.54 - 0.46 cos(t), for t over one turn.
template <class T = float, detail::Device D>
Tensor<Shape<dyn>, T, D> hamming_window(const D& device, Index length, const WindowOptions& options = {}) {
  return detail::window_of<T>("hamming_window", device, length, options.periodic,
                              [](const auto& x) { return 0.54 + 0.46 * cos(detail::half_turn * x); });
}

/// 0.42 - 0.5 cos(t) + 0.08 cos(2t), for t over one turn.
template <class T = float, detail::Device D>
Tensor<Shape<dyn>, T, D> blackman_window(const D& device, Index length, const WindowOptions& options = {}) {
  return detail::window_of<T>("blackman_window", device, length, options.periodic, [](const auto& x) {
    return 0.42 + 0.5 * cos(detail::half_turn * x) + 0.08 * cos(2 * detail::half_turn * x);
  });
}

/// A triangle.
template <class T = float, detail::Device D>
Tensor<Shape<dyn>, T, D> bartlett_window(const D& device, Index length, const WindowOptions& options = {}) {
  return detail::window_of<T>("bartlett_window", device, length, options.periodic,
                              [](const auto& x) { return 1 - abs(x); });
}

/// A window whose `beta` trades the width of its main lobe for lower side lobes.
template <class T = float, detail::Device D>
Tensor<Shape<dyn>, T, D> kaiser_window(const D& device, Index length, const KaiserWindowOptions& options = {}) {
  if (!detail::check_option("kaiser_window", "beta", options.beta, options.beta >= 0 && options.beta <= 80,
                            "from 0 to 80"))
    return {};
  return detail::window_of<T>("kaiser_window", device, length, options.periodic,
                              [&](const auto& x) { return detail::kaiser(x, options.beta); });
}

/// [..., samples] to [..., n_fft / 2 + 1, frames]: the spectrum of each frame, times `window`, which may be shorter
/// than `n_fft`.
template <class S, class W, class T, class D>
auto stft(const Tensor<S, T, D>& x, Index n_fft, const Tensor<W, T, D>& window, const StftOptions& options = {}) {
  return detail::shaped<detail::WithLastAxes<S, 1, 2>>(
      detail::stft_any(detail::erased(x), n_fft, detail::erased(window), options));
}

/// The inverse of `stft`, with the same window.
template <class S, class W, class T, class D>
auto istft(const Complex<S, T, D>& z, Index n_fft, const Tensor<W, T, D>& window, const IstftOptions& options = {}) {
  return detail::shaped<detail::WithLastAxes<S, 2, 1>>(
      detail::istft_any(detail::as_complex(z), n_fft, detail::erased(window), options));
}

}}  // namespace weft::WEFT_CONFIG
