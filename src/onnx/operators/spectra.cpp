// Fourier transforms, window functions and mel filters.
#include <numbers>

#include "onnx/operators/common.hpp"

namespace weft::detail::onnx::reading {
namespace {

using kernels::Transform;

void require_parts(In x) {
  require(x.rank() >= 2 && (x.size(-1) == 1 || x.size(-1) == 2), "the last axis of ", x.shape(),
          " must hold a real number, or two parts");
}

Array dft(Call& call) {
  const Array x = call[0];
  require_parts(x);
  const int axis = x.axis(call.opset() >= 20 ? call.whole_input(2, -2) : call.whole("axis", 1));
  require(axis < x.rank() - 1, "the last axis holds the parts of a number, and cannot be transformed");
  const bool inverts = call.flag("inverse");
  const Transform transform = !call.flag("onesided") ? Transform::complex
                              : inverts              ? Transform::to_real
                                                     : Transform::from_real;
  require(transform != Transform::from_real || x.size(-1) == 1, "only a real signal has a one-sided spectrum");
  const Index n = call.whole_input(1, dyn);
  require(!call.has(1) || n > 0, "the length is ", n);
  return dynamic::fourier(x, transform, inverts, axis, n);
}

Array stft(Call& call) {
  const Array x = call[0].rank() == 2 ? unsqueeze(call[0], 2) : call[0];
  require_parts(x);
  const bool is_half = call.flag("onesided", true);
  require(x.rank() == 3 && (!is_half || x.size(2) == 1), x.shape(),
          " must be [batch, samples, 1] or, with both sides, [batch, samples, 2]");
  const Index step = call.whole_input(1, 0), width = call.whole_input(3, call.has(2) ? call[2].count() : x.size(1));
  require(step > 0 && width > 0, "the frames' step and length are ", step, " and ", width);
  require(!call.has(2) || call[2].shape() == Extents(width), "the window does not have the frames' length");
  const Array cut = times_any(dynamic::frames(transpose(x, 1, 2), width, step), call[2]);
  return dynamic::fourier(move_axis(cut, 1, 3), is_half ? Transform::from_real : Transform::complex, false, 2, dyn);
}

// a - b * cos(x) + c * cos(2 * x), over one turn.
Array cosine_window(Call& call, double a, double b, double c) {
  const Index size = call.whole_input(0, 0), span = call.flag("periodic", true) ? size : size - 1;
  require(size >= 0, "the size is ", size);
  const Array x = cast(count_up(size), DType::float64) * (2 * std::numbers::pi / static_cast<double>(span));
  call.type = type_of_code(call.whole("output_datatype", 1));
  return cast(a - b * map(Function::Cos, x) + c * map(Function::Cos, x * 2), dynamic::widened(call.type));
}

// Unlike torchaudio's, these triangles have their corners on whole bins.
Array mel_weights(Call& call) {
  const Index mels = call.whole_input(0, 0), length = call.whole_input(1, 0), rate = call.whole_input(2, 0);
  require(mels >= 0 && length >= 0 && rate > 0, "the counts must not be negative, and the rate must be above 0");
  const auto mel_of = [&](int input) { return std::log1p(call.real_input(input, 0) / 700); };
  const double step = (mel_of(4) - mel_of(3)) / static_cast<double>(mels + 2);
  const Array hertz = 700 * (map(Function::Exp, cast(count_up(mels + 2), DType::float64) * step + mel_of(3)) - 1);
  const Array corners =
      map(Function::Floor, hertz * static_cast<double>(length + 1) / static_cast<double>(rate) + 1e-9);
  const Array bins = unsqueeze(cast(count_up(length / 2 + 1), DType::float64), 1),
              peak = slice(corners, 0, 1, mels + 1);
  const Array foot = where(bins < peak, slice(corners, 0, 0, mels), slice(corners, 0, 2));
  call.type = type_of_code(call.whole("output_datatype", 1));
  const Array slope = where(equal(foot, peak), 0, map(Function::Relu, (bins - foot) / (peak - foot)));
  return cast(where(equal(bins, peak), 1, slope), dynamic::widened(call.type));
}

}  // namespace

void add_spectrum_operators(Operators& all) {
  all["DFT"] = {dft, "axis inverse onesided", "d?--"};
  all["STFT"] = {stft, "onesided", "d-?--"};
  constexpr const char* options = "output_datatype periodic";
  all["HannWindow"] = {[](Call& call) { return cosine_window(call, 0.5, 0.5, 0); }, options, "-"};
  all["HammingWindow"] = {[](Call& call) { return cosine_window(call, 25.0 / 46, 21.0 / 46, 0); }, options, "-"};
  all["BlackmanWindow"] = {[](Call& call) { return cosine_window(call, 0.42, 0.5, 0.08); }, options, "-"};
  all["MelWeightMatrix"] = {mel_weights, "output_datatype", "-----"};
}

}  // namespace weft::detail::onnx::reading
