// Features of sound, and resampling, with torchaudio's meaning and defaults.
#pragma once

#include "weft/ops/matmul.hpp"
#include "weft/ops/reduction.hpp"
#include "weft/ops/stft.hpp"

namespace weft { inline namespace WEFT_CONFIG {

/// The formula from hertz to mels: logarithmic throughout, or linear below 1 kHz.
enum class MelScale { htk, slaney };

struct MelOptions {
  bool slaney_norm = false;  ///< each filter has the same area, as with `norm="slaney"`
  MelScale mel_scale = MelScale::htk;
};

struct MelSpectrogramOptions {
  Index sample_rate = 16000;
  Index n_fft = 400;
  Index win_length = dyn;  ///< of a Hann window, and n_fft by default
  Index hop_length = dyn;  ///< half of that by default
  double f_min = 0;
  double f_max = -1;  ///< half the sample rate, if it is negative
  Index n_mels = 128;
  double power = 2;
  bool center = true;
  PadMode pad_mode = PadMode::reflect;
  MelOptions filters = {};
};

struct MfccOptions {
  Index n_mfcc = 40;
  bool log_mels = false;  ///< log(mels + 1e-6), in place of decibels down to 80 below the loudest
  MelSpectrogramOptions mel = {};
};

struct ResampleOptions {
  Index lowpass_filter_width = 6;
  double rolloff = 0.99;
  bool kaiser = false;  ///< in place of a Hann window, as with "sinc_interp_kaiser"
  double beta = 14.769656459379492;
};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

// Slaney's scale is linear up to 15 mels, which are 1000 Hz, and has 27 more for each factor of 6.4.
inline constexpr double log_mel_step = 0.06875177742094912;

inline double to_mels(double hertz, MelScale scale) {
  if (scale == MelScale::htk) return 2595 * WEFT_LIBC(log10)(1 + hertz / 700);
  return hertz < 1000 ? hertz * 0.015 : 15 + WEFT_LIBC(log)(hertz / 1000) / log_mel_step;
}

template <class X>
X to_hertz(const X& mels, MelScale scale) {
  if (scale == MelScale::htk) return 700 * expm1(mels * (2.302585092994046 / 2595));
  return where(mels < 15, mels / 0.015, 1000 * exp((mels - 15) * log_mel_step));
}

// [phases, taps]: the filter that gives each of `to` samples, for each `from` that go in.
template <class T, class D>
Any<T, D> sinc_filters(const D& device, Index from, Index to, Index margin, const ResampleOptions& options) {
  const double cutoff = static_cast<double>(smaller(from, to)) * options.rolloff,
               width = static_cast<double>(options.lowpass_filter_width);
  const auto offsets =
      erased(arange(device, -margin, margin + from)) * to - unsqueeze(erased(arange(device, to)), 1) * from;
  const Any<T, D> t =
      clamp(cast<T>(offsets) * (cutoff / static_cast<double>(from) / static_cast<double>(to)), -width, width);
  const Any<T, D> window =
      options.kaiser ? kaiser<Any<T, D>>(t / width, options.beta) : square(cos(t * (half_turn / width / 2)));
  return where(t == 0, 1, sin(half_turn * t) / (half_turn * t)) * window * (cutoff / static_cast<double>(from));
}

template <class T, class D>
WEFT_NOINLINE Any<T, D> resample_any(const Any<T, D>& x, Index from, Index to, const ResampleOptions& options) {
  const char* op = "resample";
  if (!usable(op, x) || find_axis(op, node_of(x), -1) < 0 ||
      !check_option(op, "a rate", smaller(from, to), from > 0 && to > 0, "above 0") ||
      !check_option(op, "lowpass_filter_width", options.lowpass_filter_width, options.lowpass_filter_width > 0,
                    "above 0") ||
      !check_option(op, "rolloff", options.rolloff, options.rolloff >= 0.01 && options.rolloff <= 1,
                    "from 0.01 to 1") ||
      !check_option(op, "beta", options.beta, options.beta >= 0 && options.beta <= 80, "from 0 to 80"))
    return {};
  if (from == to) return x;
  Index common = from;
  for (Index rest = to; rest != 0;) common = std::exchange(rest, common % rest);
  from /= common, to /= common;
  const double reach = static_cast<double>(options.lowpass_filter_width * from) /
                       (static_cast<double>(smaller(from, to)) * options.rolloff);
  const auto margin = static_cast<Index>(WEFT_LIBC(ceil)(reach));
  if (static_cast<double>(to) * (2 * reach + static_cast<double>(from)) > 0x1p27)
    return fail(ErrorCode::invalid_argument, op, ": the rates are as ", from, " to ", to,
                ", which needs over 2^27 weights: round one");
  const Any<T, D> frames = cut_frames(op, pad(x, {margin, margin + from}), 2 * margin + from, from);
  const Any<T, D> y = flatten(linear(frames, sinc_filters<T>(x.device(), from, to, margin, options)), -2, -1);
  return narrow(y, -1, 0, shape_of(x).back() / from * to + divide_up(shape_of(x).back() % from * to, from));
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// [n_freqs, n_mels]: triangular filters, evenly spaced in mels, for a spectrum from 0 to half the sample rate.
template <class T = float, detail::Device D>
Tensor<Shape<dyn, dyn>, T, D> melscale_fbanks(const D& device, Index n_freqs, double f_min, double f_max, Index n_mels,
                                              Index sample_rate, const MelOptions& options = {}) {
  const char* op = "melscale_fbanks";
  if (!detail::check_option(op, "n_mels", n_mels, n_mels > 0, "above 0") ||
      !detail::check_option(op, "f_min", f_min, f_min >= 0 && f_min < f_max, "from 0 up to f_max"))
    return {};
  const MelScale scale = options.mel_scale;
  const auto corners = detail::to_hertz(
      detail::erased(linspace<T>(device, detail::to_mels(f_min, scale), detail::to_mels(f_max, scale), n_mels + 2)),
      scale);
  const auto low = narrow(corners, 0, 0, n_mels), peak = narrow(corners, 0, 1, n_mels),
             high = narrow(corners, 0, 2, n_mels);
  const Index highest = sample_rate / 2;
  const auto hertz = unsqueeze(detail::erased(linspace<T>(device, 0, static_cast<double>(highest), n_freqs)), 1);
  auto filters = (hertz - low) / (peak - low);  // step by step, so that firmware holds few of these at once
  const auto falling = (high - hertz) / (high - peak);
  filters = minimum(filters, falling);
  filters = clamp_min(filters, 0);
  return options.slaney_norm ? filters * (2 / (high - low)) : filters;
}

/// [n_mels, n_mfcc]: the orthonormal cosine transform of type II.
template <class T = float, detail::Device D>
Tensor<Shape<dyn, dyn>, T, D> create_dct(const D& device, Index n_mfcc, Index n_mels) {
  if (!detail::check_option("create_dct", "n_mfcc", n_mfcc, n_mfcc > 0 && n_mfcc <= n_mels, "from 1 to n_mels"))
    return {};
  const auto k = detail::erased(arange(device, n_mfcc));
  const auto quarters = remainder(unsqueeze(detail::erased(arange(device, 1, 2 * n_mels, 2)), 1) * k, 4 * n_mels);
  return cos(cast<T>(quarters) * (detail::half_turn / static_cast<double>(2 * n_mels))) *
         sqrt((1 + cast<T>(k > 0)) / n_mels);
}

/// [..., samples] to [..., n_mels, frames].
template <class S, class T, class D>
Tensor<detail::WithLastAxes<S, 1, 2>, T, D> mel_spectrogram(const Tensor<S, T, D>& x,
                                                            const MelSpectrogramOptions& options = {}) {
  if (!detail::usable("mel_spectrogram", x)) return {};
  const Index width = options.win_length != dyn ? options.win_length : options.n_fft, highest = options.sample_rate / 2;
  const auto filters = melscale_fbanks<T>(x.device(), options.n_fft / 2 + 1, options.f_min,
                                          options.f_max >= 0 ? options.f_max : static_cast<double>(highest),
                                          options.n_mels, options.sample_rate, options.filters);
  const auto z = stft(detail::erased(x), options.n_fft, hann_window<T>(x.device(), width),
                      {options.hop_length != dyn ? options.hop_length : width / 2, options.center, options.pad_mode});
  const auto energy = options.power == 2 ? square(z.real) + square(z.imag) : pow(abs(z), options.power);
  return transpose(matmul(transpose(energy, -2, -1), filters), -2, -1);
}

/// 10 * log10(power), but no more than `top_db` below the loudest of a clip. As in torchaudio, a clip is the last three
/// axes, so give a batch an axis of channels: [N, 1, bins, frames].
template <detail::IsTensor X>
X power_to_db(const X& power, double top_db = 80) {
  const auto decibels = 10 * log10(clamp_min(detail::erased(power), 1e-10));
  const int rank = detail::smaller(power.rank(), 3);
  return maximum(decibels, amax(decibels, detail::part({-1, -2, -3}, 0, rank), true) - top_db);
}

/// [..., samples] to [..., n_mfcc, frames]: mel-frequency cepstral coefficients. See `power_to_db` for a batch.
template <class S, class T, class D>
Tensor<detail::WithLastAxes<S, 1, 2>, T, D> mfcc(const Tensor<S, T, D>& x, const MfccOptions& options = {}) {
  const auto mels = mel_spectrogram(detail::erased(x), options.mel);
  if (!mels.valid()) return {};
  const auto logs = options.log_mels ? log(mels + 1e-6) : power_to_db(mels);
  return transpose(matmul(transpose(logs, -2, -1), create_dct<T>(x.device(), options.n_mfcc, options.mel.n_mels)), -2,
                   -1);
}

/// [..., samples] at another rate, through a windowed sinc filter.
template <class S, class T, class D>
auto resample(const Tensor<S, T, D>& x, Index orig_freq, Index new_freq, const ResampleOptions& options = {}) {
  return detail::shaped<detail::WithLastAxes<S, 1, 1>>(
      detail::resample_any(detail::erased(x), orig_freq, new_freq, options));
}

}}  // namespace weft::WEFT_CONFIG
