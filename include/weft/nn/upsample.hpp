// Upsampling as a layer.
#pragma once

#include "weft/nn/module.hpp"
#include "weft/ops/interpolate.hpp"

namespace weft::nn { inline namespace WEFT_CONFIG {

/// `interpolate` on [N, C, ...]: `Upsample<2>`, `Upsample<2>{{.mode = Interpolation::bilinear}}`, or
/// `Upsample({.size = {32, 32}})`, whose type is `Upsample<>`.
template <Index Factor = dyn>
struct Upsample {
  InterpolateOptions options;
  WEFT_MODULE(Upsample, options);

  Upsample() { static_assert(Factor != dyn, "Upsample: give the factor, as Upsample<2>, or the options"); }
  explicit Upsample(const InterpolateOptions& given) : options(given) {}

  static auto forward(auto& self, const detail::IsTensor auto& x) { return interpolate<Factor>(x, self.options); }
};

}}  // namespace weft::nn::WEFT_CONFIG
