// Turns uniform numbers in [0, 1) into samples. A bad probability or weight is an invalid_argument fault.
#pragma once

#include "weft/kernels/context.hpp"

namespace weft::detail::kernels::inline WEFT_RELEASE {

template <class T>
struct Bernoulli {
  static constexpr const char* name = "bernoulli";
  static constexpr bool precompiled = is_real<T>;

  const T* probabilities;
  T* samples;  // uniform before, and 0 or 1 after
  Index count;
};

// Each row's weights must be finite and not negative, and as many must be positive as can be needed.
template <class T>
struct Multinomial {
  static constexpr const char* name = "multinomial";
  static constexpr bool precompiled = is_real<T>;

  const T* weights;   // [rows, categories]
  const T* uniform;   // [rows, samples]
  std::int64_t* out;  // [rows, samples]
  Index rows;
  Index categories;
  Index samples;
  bool replacement;
};

}  // namespace weft::detail::kernels::inline WEFT_RELEASE
