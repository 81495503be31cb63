// The losses as layers. They hold options and no tensors, so they can be called without being built:
//
//   const nn::CrossEntropyLoss criterion({.label_smoothing = 0.1});
//   auto loss = criterion(logits, labels);  // or criterion(logits, labels, class_weights)
//
// Each takes its op's tensors, weights too, and gives an AnyShape.
#pragma once

#include "weft/nn/module.hpp"
#include "weft/ops/cross_entropy.hpp"
#include "weft/ops/similarity.hpp"

#define WEFT_LOSS_LAYER(Name, op, Options)                                                           \
  struct Name {                                                                                      \
    Options options;                                                                                 \
    WEFT_MODULE(Name, options);                                                                      \
                                                                                                     \
    Name() = default;                                                                                \
    explicit Name(const Options& given) : options(given) {}                                          \
                                                                                                     \
    static auto forward(auto& self, const auto&... tensors) { return op(tensors..., self.options); } \
    auto operator()(const auto&... tensors) const { return forward(*this, tensors...); }             \
  }

namespace weft::nn { inline namespace WEFT_CONFIG {

/// The op of this name with its options: `criterion(input, target)`. The result is an `AnyShape`.
WEFT_LOSS_LAYER(MSELoss, mse_loss, LossOptions);
WEFT_LOSS_LAYER(L1Loss, l1_loss, LossOptions);
WEFT_LOSS_LAYER(HuberLoss, huber_loss, HuberLossOptions);
WEFT_LOSS_LAYER(SmoothL1Loss, smooth_l1_loss, SmoothL1LossOptions);
WEFT_LOSS_LAYER(KLDivLoss, kl_div, KLDivOptions);
WEFT_LOSS_LAYER(BCELoss, binary_cross_entropy, LossOptions);
WEFT_LOSS_LAYER(BCEWithLogitsLoss, binary_cross_entropy_with_logits, LossOptions);
WEFT_LOSS_LAYER(CrossEntropyLoss, cross_entropy, CrossEntropyOptions);
WEFT_LOSS_LAYER(NLLLoss, nll_loss, NLLLossOptions);
WEFT_LOSS_LAYER(CosineSimilarity, cosine_similarity, CosineSimilarityOptions);

}}  // namespace weft::nn::WEFT_CONFIG

#undef WEFT_LOSS_LAYER
