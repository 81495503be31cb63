// Low-rank adapters, which train a small correction to a frozen layer.
#pragma once

#include <tuple>

#include "weft/nn/parameters.hpp"
#include "weft/ops/dropout.hpp"
#include "weft/ops/matmul.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// One of an adapter's two matrices. It is a module, so that its key is that of Hugging Face's PEFT.
struct Adapter {
  nn::Param<Shape<dyn, dyn>, nn::AtLeastFloat> weight;
  WEFT_MODULE(Adapter, weight);

  static auto forward(auto& self, const detail::IsTensor auto& x) { return linear(x, self.weight); }
  static void weft_offer(auto& self, auto& plan) { plan.add_adapter(self.weight); }
};

// Calls `action(layer)` for each LoRA of a model.
template <class Action>
struct LoRAVisitor : Visitor {
  Action action;

  template <class Twin>
  void module(const Path* /*path*/, Twin& each) const {
    if constexpr (requires { Twin::WeftDescription::weft_is_lora; }) {
      if (!handle_of(each.lora_A.weight).is_absent()) action(each);
    }
  }
};

template <class Action>
void for_each_lora(const char* op, const auto& model, Action action) {
  visit_modules(LoRAVisitor<Action>{{op}, action}, nullptr, model);
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft::nn { inline namespace WEFT_CONFIG {

struct LoRAOptions {
  Index r = 8;              ///< the adapter's rank. With 0 there is none, and the layer is a `Linear`
  double lora_alpha = 8;    ///< the adapter's result is scaled by lora_alpha / r
  double lora_dropout = 0;  ///< of the adapter's input
  bool bias = true;
};

/// A frozen `Linear`, with its keys, plus `lora_B(lora_A(x))`: `LoRA<576, 576>{{.r = 16}}` or `LoRA(in, out, {...})`.
/// The adapter starts as nothing, and is float in a 16-bit model.
template <Index In = dyn, Index Out = dyn>
struct LoRA {
  static constexpr bool weft_is_lora = true;

  Param<Shape<Out, In>> weight;
  Param<Shape<Out>> bias;
  detail::Adapter lora_A, lora_B;  // NOLINT(readability-identifier-naming): PEFT's keys
  double scaling, lora_dropout;
  WEFT_MODULE(LoRA, weight, bias, lora_A, lora_B, scaling, lora_dropout);

  LoRA() : LoRA(LoRAOptions{}) {}
  explicit LoRA(const LoRAOptions& options) : LoRA(In, Out, options) {
    static_assert(In != dyn && Out != dyn, "LoRA: give the features, as LoRA<in, out> or LoRA(in, out)");
  }

  LoRA(Index in_features, Index out_features, const LoRAOptions& options = {})
      : weight({out_features, in_features}, init::fan_in_uniform(in_features)),
        bias(out_features, weight.initializer, options.bias),
        lora_A{{{options.r, in_features}, init::fan_in_uniform(in_features), options.r != 0}},
        lora_B{{{out_features, options.r}, init::zeros(), options.r != 0}},
        scaling(options.lora_alpha / static_cast<double>(detail::larger<Index>(options.r, 1))),
        lora_dropout(options.lora_dropout) {}

  static void initialize(auto& self) {
    if (self.lora_A.weight.valid()) freeze(std::tie(self.weight, self.bias));
  }

  static void weft_offer(auto& self, auto& plan) { plan.add_matrix(self.weight); }

  template <detail::IsTensor X>
  static auto forward(auto& self, const X& x) {
    using T = detail::ElementOf<X>;
    const auto y = linear(x, self.weight, self.bias);
    if (detail::handle_of(self.lora_A.weight).is_absent()) return y;
    const auto low = self.lora_A(dropout(cast<detail::Wide<T>>(detail::erased(x)), self.lora_dropout, self.training()));
    return decltype(y)(detail::erased(y) + cast<T>(self.lora_B(low * self.scaling)));
  }
};

/// Freezes all of a model but the adapters of its `LoRA` layers.
template <detail::IsBuilt Model>
void train_only_adapters(const Model& model) {
  freeze(model);
  detail::for_each_lora("train_only_adapters", model,
                        [](const auto& layer) { unfreeze(std::tie(layer.lora_A, layer.lora_B)); });
}

/// Adds each adapter to its layer's weight, and makes it nothing again. The weights then do alone what both did, so
/// they can be saved for a model with no adapters. A quantized weight is refused, and nothing changes.
template <detail::IsBuilt Model>
void merge_adapters(const Model& model) {
  const char* op = "merge_adapters";
  const NoGrad pause;
  bool holds = true;
  detail::for_each_lora(op, model, [&](const auto& layer) {
    holds = holds && detail::usable(op, layer.weight) && detail::check_writable(op, *detail::node_of(layer.weight));
  });
  detail::for_each_lora(op, model, [&]<class Layer>(const Layer& layer) {
    using T = detail::ElementOf<Layer>;
    if (!holds) return;
    const auto correction = matmul(layer.lora_B.weight, layer.lora_A.weight) * layer.scaling;
    assign(layer.weight, cast<T>(cast<detail::Wide<T>>(layer.weight) + correction));
    assign(layer.lora_B.weight, 0);
  });
}

}}  // namespace weft::nn::WEFT_CONFIG
