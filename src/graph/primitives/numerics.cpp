// The primitives of spectra, warping and products in Einstein's notation.
#include "graph/primitives/typed.hpp"
#include "weft/ops/einsum.hpp"
#include "weft/ops/fft.hpp"
#include "weft/ops/linalg.hpp"
#include "weft/ops/unfold.hpp"
#include "weft/ops/warping.hpp"

namespace weft::detail::dynamic {
namespace {

Array einsum_body(std::string_view equation, const Arrays& operands) {
  return on_numbers(operands.at(0), [&]<class X>(const X& first) {
    std::vector<X> all;
    for (In each : operands) all.push_back(typed(each, first));
    return einsum_any(equation, std::span<const X>(all));
  });
}

Array fourier_body(In x, Transform transform, bool inverts, Index axis, Index n) {
  return on_floats(x, [&]<class T>(const Of<T>& pairs) -> Of<T> {
    const Of<T> real = weft::select(pairs, -1, 0);
    const Of<T> imaginary = transform == Transform::from_real ? absent<T, Device>()
                            : x.size(-1) == 2                 ? weft::select(pairs, -1, 1)
                                                              : zeros_like(real);
    const auto y = detail::fourier<T, Device>("DFT", transform, inverts, {real, imaginary}, {n, axis});
    return transform == Transform::to_real ? unsqueeze(y.real, -1) : stack<-1>(y.real, y.imag);
  });
}

}  // namespace

#ifdef WEFT_HAS_CUDA
inline namespace on_cuda {
#else
inline namespace on_cpu {
#endif

void install_numerics() {
  einsum.bodies[kind] = einsum_body;
  fourier.bodies[kind] = fourier_body;
  determinant.bodies[kind] = [](In x) { return on_floats(x, [](const auto& y) { return det(y); }); };
  frames.bodies[kind] = [](In x, Index width, Index step) {
    return on_floats(x, [&](const auto& y) { return cut_frames("STFT", y, width, step); });
  };
  grid_sample.bodies[kind] = [](In x, In grid, const GridSampleOptions& options) {
    return on_floats(x, [&](const auto& y) { return weft::grid_sample(y, typed(grid, y), options); });
  };
  affine_grid.bodies[kind] = [](In theta, List size, bool aligns_corners) {
    return on_floats(theta, [&](const auto& y) { return weft::affine_grid(y, size, {aligns_corners}); });
  };
  roi_align.bodies[kind] = [](In x, In boxes, List size, const RoiAlignOptions& options) {
    return on_floats(x, [&](const auto& y) { return weft::roi_align(y, typed(boxes, y), size, options); });
  };
}

}  // namespace on_cuda or on_cpu
}  // namespace weft::detail::dynamic
