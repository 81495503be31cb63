// The primitives of layers.
#include "graph/primitives/typed.hpp"
#include "weft/ops/attention.hpp"
#include "weft/ops/batch_norm.hpp"
#include "weft/ops/convolution.hpp"
#include "weft/ops/integer.hpp"
#include "weft/ops/interpolate.hpp"
#include "weft/ops/layer_norm.hpp"
#include "weft/ops/recurrent.hpp"

namespace weft::detail::dynamic {
namespace {

Arrays recurrence_body(kernels::CellKind cell, bool reverse, const Arrays& operands) {
  Arrays results;
  on_floats(operands[0], [&](const auto& x) {
    const auto at = [&](std::size_t i) { return typed(operands[i], x); };
    const auto run =
        apply(recurrent_name(cell), RecurrentOp{cell, reverse}, x, at(1), at(2), at(3), at(4), at(5), at(6));
    for (const auto& each : run) results.push_back(each.valid() ? untyped(each) : Array());
    return x;
  });
  return results;
}

Array integer_layer_body(const integer::Layer& layer, bool is_linear, DType out, In x, In weights, In scale, In zero) {
  return for_type<std::uint8_t, float, std::int32_t>(out, [&]<class Out>(Out /*element*/) {
    return untyped(detail::integer_layer<Out>(layer, is_linear, typed<std::uint8_t>(x), typed<std::int32_t>(weights),
                                              typed<float>(scale), typed<std::uint8_t>(zero)));
  });
}

Array rescale_body(const integer::Coding& of_a, const integer::Coding& of_b, const integer::Range& range, DType out,
                   In a, In b) {
  return for_type<std::uint8_t, float>(out, [&]<class Out>(Out /*element*/) {
    return untyped(apply(b ? "integer::add" : "integer::rescale", RescaleOp<Out>{of_a, of_b, range},
                         typed<std::uint8_t>(a), typed<std::uint8_t>(b)));
  });
}

Arrays measure_and_quantize_body(In x) {
  const char* op = "DynamicQuantizeLinear";
  const Of<float> values = typed<float>(x);
  const Of<float> scale = empty<float>(values.device(), Extents());
  const Of<std::uint8_t> zero = empty<std::uint8_t>(values.device(), Extents());
  return {untyped(apply(op, MeasuredQuantizeOp{}, values, scale, zero)), untyped(scale), untyped(zero)};
}

}  // namespace

#ifdef WEFT_HAS_CUDA
inline namespace on_cuda {
#else
inline namespace on_cpu {
#endif

void install_layers() {
  matmul.bodies[kind] = [](In a, In b) {
    return on_numbers(a, [&](const auto& y) { return weft::matmul(y, typed(b, y)); });
  };
  linear.bodies[kind] = [](In x, In weight, In bias) {
    return on_floats(x, [&](const auto& y) { return weft::linear(y, typed(weight, y), typed(bias, y)); });
  };
  convolve.bodies[kind] = [](const ConvSettings& settings, In x, In weight, In bias) {
    return on_floats(x, [&](const auto& y) { return conv_any(settings, y, typed(weight, y), typed(bias, y)); });
  };
  pool.bodies[kind] = [](const Pool& windows, bool averages, In x) {
    return on_floats(x, [&](const auto& y) {
      return averages ? pool_any<PoolKind::avg>("avg_pool", windows, y)
                      : pool_any<PoolKind::max>("max_pool", windows, y);
    });
  };
  interpolate.bodies[kind] = [](In x, const InterpolateOptions& options) {
    return on_floats(x, [&](const auto& y) { return weft::interpolate(y, options); });
  };
  row_norm.bodies[kind] = [](In x, List last, In weight, In bias, double eps, bool centered) {
    const char* op = centered ? "layer_norm" : "rms_norm";
    return on_floats(
        x, [&](const auto& y) { return row_norm_any(op, y, last, typed(weight, y), typed(bias, y), eps, centered); });
  };
  batch_norm.bodies[kind] = [](In x, In mean, In variance, In weight, In bias, const BatchNormOptions& options) {
    return on_floats(x, [&](const auto& y) {
      return weft::batch_norm(y, typed(mean, y), typed(variance, y), typed(weight, y), typed(bias, y), options);
    });
  };
  group_norm.bodies[kind] = [](In x, Index groups, In weight, In bias, double eps) {
    return on_floats(
        x, [&](const auto& y) { return weft::group_norm(y, groups, typed(weight, y), typed(bias, y), {eps}); });
  };
  attention.bodies[kind] = [](In query, In key, In value, In mask, const AttentionOptions& options) {
    return on_floats(query, [&](const auto& y) {
      return scaled_dot_product_attention(y, typed(key, y), typed(value, y), typed(mask, y), options);
    });
  };
  recurrence.bodies[kind] = recurrence_body;
  integer_layer.bodies[kind] = integer_layer_body;
  integer_pool.bodies[kind] = [](const integer::Pooling& pooling, DType out, In x) {
    return for_type<std::uint8_t, float>(
        out, [&]<class Out>(Out /*element*/) { return untyped(integer::pool<Out>(typed<std::uint8_t>(x), pooling)); });
  };
  rescale.bodies[kind] = rescale_body;
  quantize.bodies[kind] = [](In x, float scale, const integer::Range& range) {
    return untyped(integer::quantize(typed<float>(x), scale, range));
  };
  measure_and_quantize.bodies[kind] = measure_and_quantize_body;
}

}  // namespace on_cuda or on_cpu
}  // namespace weft::detail::dynamic
