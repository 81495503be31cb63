// Spectra, sound, warping, scans and selections. numerics.py has what each row must answer.
#include "case.hpp"
#include "pad_mode.hpp"
#include "weft/nn/weight_norm.hpp"
#include "weft/ops/audio.hpp"
#include "weft/ops/ctc.hpp"
#include "weft/ops/einsum.hpp"
#include "weft/ops/pairs.hpp"
#include "weft/ops/scan.hpp"
#include "weft/ops/selection.hpp"
#include "weft/ops/softmax.hpp"
#include "weft/ops/warping.hpp"

namespace conformance { namespace {

using namespace weft;

// A complex number's parts lie along a last axis.
template <class T>
auto complex_input(Case<T>& c) {
  return Complex{select(c.in(0), -1, 0), select(c.in(0), -1, 1)};
}

auto as_real(const auto& z) { return stack<-1>(z.real, z.imag); }

FftOptions fft_options(const Arguments& c) {
  const std::map<std::string, FftNorm> norms{
      {"backward", FftNorm::backward}, {"ortho", FftNorm::ortho}, {"forward", FftNorm::forward}};
  return {c.integer("n", dyn), c.integer("dim", -1), norms.at(c.text("norm", "backward"))};
}

Fft2Options fft2_options(const Arguments& c) {
  const Extents sizes = c.list("s", {dyn, dyn});
  return {{sizes[0], sizes[1]}, fft_options(c).norm};
}

StftOptions stft_options(const Arguments& c) {
  return {c.integer("hop_length", dyn), c.flag("center", true), pad_mode(c.text("pad_mode", "reflect")),
          c.flag("normalized"), c.flag("onesided", true)};
}

MelSpectrogramOptions mel_options(const Arguments& c) {
  const MelOptions filters{c.has("norm") && c.is_word("norm", "slaney", ""),
                           c.is_word("mel_scale", "slaney", "htk") ? MelScale::slaney : MelScale::htk};
  return {c.integer("sample_rate", 16000),
          c.integer("n_fft"),
          c.integer("win_length", dyn),
          c.integer("hop_length", dyn),
          c.number("f_min"),
          c.number("f_max", -1),
          c.integer("n_mels"),
          c.number("power", 2),
          c.flag("center", true),
          PadMode::reflect,
          filters};
}

template <class T>
void spectrum_rows(Table<T>& rows) {
  ANSWER("fft", as_real(fft(complex_input(c), fft_options(c))));
  ANSWER("ifft", as_real(ifft(complex_input(c), fft_options(c))));
  ANSWER("rfft", as_real(rfft(c.in(0), fft_options(c))));
  ANSWER("irfft", irfft(complex_input(c), fft_options(c)));
  ANSWER("fft2", as_real(fft2(complex_input(c), fft2_options(c))));
  ANSWER("ifft2", as_real(ifft2(complex_input(c), fft2_options(c))));
  ANSWER("rfft2", as_real(rfft2(c.in(0), fft2_options(c))));
  ANSWER("irfft2", irfft2(complex_input(c), fft2_options(c)));
  ANSWER("stft", as_real(stft(c.in(0), c.integer("n_fft"), c.in(1), stft_options(c))));
  ANSWER("magnitudes", abs(stft(c.in(0), c.integer("n_fft"), c.in(1), stft_options(c))));
  ANSWER("istft", istft(complex_input(c), c.integer("n_fft"), c.in(1),
                        {c.integer("hop_length"), true, c.flag("normalized"), c.integer("length", dyn)}));
  ANSWER("angle", angle(complex_input(c)));
  ANSWER("mel_spectrogram", mel_spectrogram(c.in(0), mel_options(c)));
  ANSWER("mfcc", mfcc(c.in(0), {c.integer("n_mfcc"), c.flag("log_mels"), mel_options(c)}));
  ANSWER("resample", resample(c.in(0), c.integer("orig_freq"), c.integer("new_freq"),
                              {.kaiser = c.is_word("resampling_method", "sinc_interp_kaiser", "sinc_interp_hann")}));
  rows["spectral_loss"] = [](Case<T>& c) {
    auto total = zeros<T>(c.device(), Extents());
    for (const Index n : c.list("sizes")) {
      const auto window = hann_window<T>(c.device(), n);
      const auto got = abs(stft(c.in(0), n, window)) + 1e-3, wanted = abs(stft(c.in(1), n, window)) + 1e-3;
      total = total + vector_norm(wanted - got) / vector_norm(wanted) + mean(abs(log(wanted) - log(got)));
    }
    c.answer(total);
  };
  rows["windowed"] = [](Case<T>& c) {
    const Index n = c.integer("length");
    const bool periodic = c.flag("periodic");
    c.answer(c.in(0) *
             c.joined({hann_window<T>(c.device(), n, {periodic}), hamming_window<T>(c.device(), n, {periodic}),
                       blackman_window<T>(c.device(), n, {periodic}), bartlett_window<T>(c.device(), n, {periodic}),
                       kaiser_window<T>(c.device(), n, {periodic})}));
  };
}

UnfoldOptions unfold_options(const Arguments& c) {
  return {c.list("dilation", 1), c.list("padding", 0), c.list("stride", 1)};
}

GridSampleOptions grid_options(const Arguments& c) {
  const std::map<std::string, Interpolation> modes{
      {"nearest", Interpolation::nearest}, {"bilinear", Interpolation::bilinear}, {"bicubic", Interpolation::bicubic}};
  const std::map<std::string, GridPadding> paddings{
      {"zeros", GridPadding::zeros}, {"border", GridPadding::border}, {"reflection", GridPadding::reflection}};
  return {modes.at(c.text("mode")), paddings.at(c.text("padding_mode")), c.flag("align_corners")};
}

template <class T>
void ported_rows(Table<T>& rows) {
  ANSWER("unfold", unfold(c.in(0), c.list("kernel_size"), unfold_options(c)));
  ANSWER("fold", fold(c.in(0), c.list("output_size"), c.list("kernel_size"), unfold_options(c)));
  ANSWER("grid_sample", grid_sample(c.in(0), c.in(1), grid_options(c)));
  ANSWER("affine_grid", affine_grid(c.in(0), c.list("size"), {c.flag("align_corners")}));
  ANSWER("roi_align", roi_align(c.in(0), c.in(1), c.list("output_size"),
                                {c.number("spatial_scale"), c.integer("sampling_ratio"), c.flag("aligned")}));
  ANSWER("cdist", cdist(c.in(0), c.in(1), {c.number("p")}));
  ANSWER("searchsorted", searchsorted(c.in(0), c.in(1), {c.flag("right")}));
  ANSWER("cumprod", cumprod(c.in(0), c.integer("dim")));
  ANSWER("nonzero", nonzero(c.in(0)));
  ANSWER("masked_select", masked_select(c.in(0), c.mask(1)));
  ANSWER("nms", nms(c.in(0), c.in(1), c.number("iou_threshold")));
  ANSWER("weight_norm", weight_norm(c.in(0), c.in(1), c.integer("dim")));
  rows["median"] = [](Case<T>& c) {
    c.has("dim") ? c.answer(median(c.in(0), c.integer("dim"), c.flag("keepdim")).values) : c.answer(median(c.in(0)));
  };
  rows["meshgrid"] = [](Case<T>& c) {
    const auto [x, y, z] = c.is_word("indexing", "xy", "ij") ? meshgrid<Indexing::xy>(c.in(0), c.in(1), c.in(2))
                                                             : meshgrid(c.in(0), c.in(1), c.in(2));
    c.answer(stack<0>(x, y, z));
  };
  rows["einsum"] = [](Case<T>& c) {
    const std::string text = c.text("equation");
    c.answer(c.count() == 1   ? einsum(text, c.in(0))
             : c.count() == 2 ? einsum(text, c.in(0), c.in(1))
                              : einsum(text, c.in(0), c.in(1), c.in(2)));
  };
  rows["ctc_loss"] = [](Case<T>& c) {
    const Reduction reduction = c.is_word("reduction", "none", "mean") ? Reduction::none : Reduction::mean;
    c.answer(ctc_loss(log_softmax(c.in(0), 2), c.indices(1), c.indices(2), c.indices(3),
                      {c.integer("blank"), reduction, c.flag("zero_infinity")}));
  };
}

CONFORMANCE_ROWS(spectrum_rows);
CONFORMANCE_ROWS(ported_rows);

}}  // namespace conformance
