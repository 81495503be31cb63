// Pooling as layers. Sizes in angle brackets keep the spatial extents static.
#pragma once

#include "weft/nn/module.hpp"
#include "weft/ops/pooling.hpp"

#define WEFT_POOL_LAYER(Name, op, Options)                                                                      \
  template <Index Kernel = dyn, Index Stride = Kernel, Index Padding = 0>                                       \
  struct Name {                                                                                                 \
    Extents kernel_size = Kernel;                                                                               \
    Options options;                                                                                            \
    WEFT_MODULE(Name, kernel_size, options);                                                                    \
                                                                                                                \
    Name() { static_assert(Kernel != dyn, #Name ": give the kernel's size, as " #Name "<2> or " #Name "(2)"); } \
    explicit Name(const Options& given)                                                                         \
      requires(Kernel != dyn)                                                                                   \
        : options(given) {}                                                                                     \
    explicit Name(const Extents& size, const Options& given = {})                                               \
      requires(Kernel == dyn)                                                                                   \
        : kernel_size(size), options(given) {}                                                                  \
                                                                                                                \
    static auto forward(auto& self, const detail::IsTensor auto& x) {                                           \
      if constexpr (Kernel == dyn) {                                                                            \
        return op(x, self.kernel_size, self.options);                                                           \
      } else {                                                                                                  \
        return op<Kernel, Stride, Padding>(x, self.options);                                                    \
      }                                                                                                         \
    }                                                                                                           \
  };                                                                                                            \
  explicit Name(const Extents&)->Name<>

#define WEFT_ADAPTIVE_POOL_LAYER(Name, op)                                                                    \
  template <Index... Sizes>                                                                                   \
  struct Name {                                                                                               \
    Extents output_size{Sizes...};                                                                            \
    WEFT_MODULE(Name, output_size);                                                                           \
                                                                                                              \
    Name() { static_assert(sizeof...(Sizes) > 0, #Name ": give the size, as " #Name "<1> or " #Name "(1)"); } \
    explicit Name(const Extents& size)                                                                        \
      requires(sizeof...(Sizes) == 0)                                                                         \
        : output_size(size) {}                                                                                \
                                                                                                              \
    static auto forward([[maybe_unused]] auto& self, const detail::IsTensor auto& x) {                        \
      if constexpr (sizeof...(Sizes) == 0) {                                                                  \
        return op(x, self.output_size);                                                                       \
      } else {                                                                                                \
        return op<Sizes...>(x);                                                                               \
      }                                                                                                       \
    }                                                                                                         \
  }

namespace weft::nn { inline namespace WEFT_CONFIG {

/// [N, C, ...] or [C, ...] to the same with smaller spatial extents: `MaxPool2d<Kernel, Stride, Padding>`, or
/// `MaxPool2d(kernel, {...})`, whose type is `MaxPool2d<>`.
WEFT_POOL_LAYER(MaxPool1d, max_pool1d, MaxPoolOptions);
WEFT_POOL_LAYER(MaxPool2d, max_pool2d, MaxPoolOptions);
WEFT_POOL_LAYER(MaxPool3d, max_pool3d, MaxPoolOptions);
WEFT_POOL_LAYER(AvgPool1d, avg_pool1d, AvgPoolOptions);
WEFT_POOL_LAYER(AvgPool2d, avg_pool2d, AvgPoolOptions);
WEFT_POOL_LAYER(AvgPool3d, avg_pool3d, AvgPoolOptions);

/// [N, C, ...] or [C, ...] to given spatial extents: `AdaptiveAvgPool2d<1>`, `AdaptiveAvgPool2d<5, 7>`, or
/// `AdaptiveAvgPool2d({5, 7})`, whose type is `AdaptiveAvgPool2d<>`.
WEFT_ADAPTIVE_POOL_LAYER(AdaptiveMaxPool1d, adaptive_max_pool1d);
WEFT_ADAPTIVE_POOL_LAYER(AdaptiveMaxPool2d, adaptive_max_pool2d);
WEFT_ADAPTIVE_POOL_LAYER(AdaptiveMaxPool3d, adaptive_max_pool3d);
WEFT_ADAPTIVE_POOL_LAYER(AdaptiveAvgPool1d, adaptive_avg_pool1d);
WEFT_ADAPTIVE_POOL_LAYER(AdaptiveAvgPool2d, adaptive_avg_pool2d);
WEFT_ADAPTIVE_POOL_LAYER(AdaptiveAvgPool3d, adaptive_avg_pool3d);

/// [N, C, ...] to [N, C].
struct GlobalMaxPool {
  WEFT_MODULE(GlobalMaxPool);

  static auto forward(auto& /*self*/, const detail::IsTensor auto& x) { return global_max_pool(x); }
};

/// [N, C, ...] to [N, C].
struct GlobalAvgPool {
  WEFT_MODULE(GlobalAvgPool);

  static auto forward(auto& /*self*/, const detail::IsTensor auto& x) { return global_avg_pool(x); }
};

}}  // namespace weft::nn::WEFT_CONFIG

#undef WEFT_POOL_LAYER
#undef WEFT_ADAPTIVE_POOL_LAYER
