// Pooling, interpolation and the norms.
#include "case.hpp"
#include "weft/nn/normalization.hpp"
#include "weft/ops/interpolate.hpp"
#include "weft/ops/pooling.hpp"

namespace conformance { namespace {

using namespace weft;

MaxPoolOptions max_options(const Arguments& c) {
  return {c.list("stride"), c.list("padding", 0), c.list("dilation", 1), c.flag("ceil_mode")};
}

AvgPoolOptions avg_options(const Arguments& c) {
  return {c.list("stride"), c.list("padding", 0), c.flag("ceil_mode"), c.flag("count_include_pad", true),
          c.optional_integer("divisor_override")};
}

InterpolateOptions interpolate_options(const Arguments& c) {
  const std::map<std::string, Interpolation> modes{
      {"nearest", Interpolation::nearest}, {"nearest-exact", Interpolation::nearest_exact},
      {"linear", Interpolation::linear},   {"bilinear", Interpolation::bilinear},
      {"bicubic", Interpolation::bicubic}, {"trilinear", Interpolation::trilinear},
      {"area", Interpolation::area}};
  InterpolateOptions options{c.list("size"),
                             {},
                             modes.at(c.text("mode", "nearest")),
                             c.flag("align_corners"),
                             c.flag("recompute_scale_factor"),
                             c.flag("antialias")};
  if (c.has("scale_factor")) {
    const std::vector<double> factors = c.numbers("scale_factor");
    if (factors.size() == 1) options.scale_factor = factors[0];
    if (factors.size() == 2) options.scale_factor = {factors[0], factors[1]};
    if (factors.size() == 3) options.scale_factor = {factors[0], factors[1], factors[2]};
  }
  return options;
}

#define POOL_ROW(name, ...) rows[#name] = [](Case<T>& c) { c.answer(name(c.in(0), __VA_ARGS__)); }
#define POOL_ROWS(rank)                                            \
  POOL_ROW(max_pool##rank, c.list("kernel_size"), max_options(c)); \
  POOL_ROW(avg_pool##rank, c.list("kernel_size"), avg_options(c)); \
  POOL_ROW(adaptive_max_pool##rank, c.list("output_size"));        \
  POOL_ROW(adaptive_avg_pool##rank, c.list("output_size"))

template <class T>
void resizing_rows(Table<T>& rows) {
  POOL_ROWS(1d);
  POOL_ROWS(2d);
  POOL_ROWS(3d);
  rows["interpolate"] = [](Case<T>& c) { c.answer(interpolate(c.in(0), interpolate_options(c))); };
}

template <class T>
Tensor<AnyShape, T, Device> optional_input(Case<T>& c, int number) {
  return number < c.count() ? c.in(number) : detail::absent<T, Device>();
}

template <class Layer, class T>
void running_norm(Case<T>& c) {
  decltype(Layer::options) options;
  options.eps = c.number("eps", options.eps);
  options.momentum = c.number("momentum", 0.1);
  if constexpr (std::is_same_v<decltype(options), nn::BatchNormLayerOptions>)
    if (c.is_none("momentum")) options.momentum.reset();
  options.affine = c.flag("affine", options.affine);
  options.track_running_stats = c.flag("track_running_stats", options.track_running_stats);
  options.bias = c.flag("bias", true);
  c.call(Layer(c.integer("num_features"), options));
}

template <class T>
void norm_rows(Table<T>& rows) {
  rows["layer_norm"] = [](Case<T>& c) {
    c.answer(layer_norm(c.in(0), c.list("normalized_shape"), optional_input(c, 1), optional_input(c, 2),
                        {c.number("eps", 1e-5)}));
  };
  rows["rms_norm"] = [](Case<T>& c) {
    const RMSNormOptions options = c.has("eps") ? RMSNormOptions{c.number("eps")} : RMSNormOptions{};
    c.answer(rms_norm(c.in(0), c.list("normalized_shape"), optional_input(c, 1), options));
  };
  rows["group_norm"] = [](Case<T>& c) {
    c.answer(group_norm(c.in(0), c.integer("num_groups"), optional_input(c, 1), optional_input(c, 2),
                        {c.number("eps", 1e-5)}));
  };
  rows["batch_norm"] = [](Case<T>& c) {
    c.answer(batch_norm(c.in(0), optional_input(c, 1), optional_input(c, 2), optional_input(c, 3), optional_input(c, 4),
                        {c.flag("training"), c.number("momentum", 0.1), c.number("eps", 1e-5)}));
  };
  rows["instance_norm"] = [](Case<T>& c) {
    c.answer(instance_norm(c.in(0), optional_input(c, 1), optional_input(c, 2), optional_input(c, 3),
                           optional_input(c, 4),
                           {c.flag("use_input_stats", true), c.number("momentum", 0.1), c.number("eps", 1e-5)}));
  };
  rows["BatchNorm1d"] = running_norm<nn::BatchNorm1d<>>;
  rows["BatchNorm2d"] = running_norm<nn::BatchNorm2d<>>;
  rows["BatchNorm3d"] = running_norm<nn::BatchNorm3d<>>;
  rows["InstanceNorm1d"] = running_norm<nn::InstanceNorm1d<>>;
  rows["InstanceNorm2d"] = running_norm<nn::InstanceNorm2d<>>;
  rows["InstanceNorm3d"] = running_norm<nn::InstanceNorm3d<>>;
}

CONFORMANCE_ROWS(resizing_rows);
CONFORMANCE_ROWS(norm_rows);

}}  // namespace conformance
