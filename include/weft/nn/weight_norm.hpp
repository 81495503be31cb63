// A weight that is trained as a direction and a length.
#pragma once

#include "weft/nn/autocast.hpp"
#include "weft/ops/reduction.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

template <class T, class D>
Any<T, D> norms_along(const Any<T, D>& v, Index axis) {
  const int at = find_axis("weight_norm", node_of(v), axis);
  if (at < 0) return {};
  return v.rank() > 1 ? vector_norm(v, without(row_major_order(v.rank()), at), true) : abs(v);
}

// A module of its own, so that its keys stand beside the layer's.
struct NormedWeight {
  nn::Param<> weight_g, weight_v;
  WEFT_MODULE(NormedWeight, weight_g, weight_v);
};

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// `v` scaled to the lengths `g`. Each slice along `axis` has its own, and `g` has the extent 1 along the other axes.
template <detail::IsTensor V, detail::IsTensor G>
V weight_norm(const V& v, const G& g, Index axis = 0) {
  const auto norms = detail::norms_along(detail::erased(v), axis);
  if (!detail::accepted("weight_norm", detail::same_shape_rule(detail::shape_of(g), detail::shape_of(norms)), g,
                        " for ", norms))
    return {};
  return detail::erased(v) * (detail::erased(g) / norms);
}

}}  // namespace weft::WEFT_CONFIG

namespace weft::nn { inline namespace WEFT_CONFIG {

/// `WeightNorm(nn::Conv1d(8, 8, 3))`: a layer whose `weight` is computed in each call, from `weight_g` and `weight_v`.
/// Those are the keys of `torch.nn.utils.weight_norm`.
template <class Layer>
struct WeightNorm {
  Layer layer;
  detail::NormedWeight parts;
  Index dim;
  WEFT_MODULE(WeightNorm, layer, parts, dim);
  static constexpr bool weft_nameless = true;

  explicit WeightNorm(const Layer& plain = Layer(), Index axis = 0)
      : layer(plain),
        parts{{lengths(plain.weight.extents, axis), init::ones()}, {plain.weight.extents, plain.weight.initializer}},
        dim(axis) {
    layer.weight.present = false;
  }

  static void initialize(auto& self) {
    assign(self.parts.weight_g, detail::norms_along(self.parts.weight_v, self.dim));
  }

  template <class Self>
  static auto forward(const Self& self, const auto&... arguments) {
    detail::Narrower sharer;
    auto whole =
        detail::Field<Layer>::template make<detail::ElementOf<Self>, detail::DeviceOf<Self>>(self.layer, sharer);
    whole.weight = weight_norm(self.parts.weight_v, self.parts.weight_g, self.dim);
    return whole(arguments...);
  }

 private:
  static Extents lengths(const Extents& weight, Index axis) {
    const int at = detail::wrap_axis(axis, weight.size());
    return at >= 0 ? detail::replaced(detail::repeated(weight.size(), 1), at, weight[at]) : Extents(1);
  }
};

}}  // namespace weft::nn::WEFT_CONFIG
