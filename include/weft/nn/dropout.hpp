// Dropout as layers. They pass their input on in eval mode.
#pragma once

#include "weft/nn/module.hpp"
#include "weft/ops/dropout.hpp"

#define WEFT_DROPOUT_LAYER(Name, op)                                                                           \
  struct Name {                                                                                                \
    double p;                                                                                                  \
    WEFT_MODULE(Name, p);                                                                                      \
                                                                                                               \
    Name(double probability = 0.5) : p(probability) {}                                                         \
                                                                                                               \
    static auto forward(auto& self, const detail::IsTensor auto& x) { return op(x, self.p, self.training()); } \
  }

namespace weft::nn { inline namespace WEFT_CONFIG {

/// `dropout` in training mode, and nothing in eval mode: `Dropout`, or `Dropout(0.1)`.
WEFT_DROPOUT_LAYER(Dropout, dropout);

/// As `Dropout`, of whole channels.
WEFT_DROPOUT_LAYER(Dropout1d, dropout1d);
WEFT_DROPOUT_LAYER(Dropout2d, dropout2d);
WEFT_DROPOUT_LAYER(Dropout3d, dropout3d);

}}  // namespace weft::nn::WEFT_CONFIG

#undef WEFT_DROPOUT_LAYER
