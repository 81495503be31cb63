// Applies an Ending to vectors of a result, with the arithmetic of the kernels that it stands in for.
#pragma once

#include "weft/kernels/cpu/math/basic.hpp"
#include "weft/kernels/fusion.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

template <class T>
inline constexpr bool has_endings = std::is_same_v<T, float> && !freestanding;

// For `count` channels from `first` on.
template <class T>
class Ender {
 public:
  template <class Count>
  WEFT_INLINE Ender(const Ending& ending, Index first, Count count)
      : normalizes_(ending.means != nullptr), low_(ending.low), high_(ending.high) {
    if (!normalizes_) return;
    mean_ = load(ending.means + first, count);
    scale_ = load(ending.scales + first, count);
    if (ending.weights != nullptr) scale_ = scale_ * load(ending.weights + first, count);
    if (ending.shifts != nullptr) shift_ = load(ending.shifts + first, count);
  }

  WEFT_INLINE Pack<T> normalized(Pack<T> x) const { return fma(x - mean_, scale_, shift_); }

  template <int Rows, class Sum>
  WEFT_INLINE void end(Sum sum) const {
    if (normalizes_) {
      WEFT_UNROLL
      for (int i = 0; i < Rows; ++i) sum(i) = normalized(sum(i));
    }
    WEFT_UNROLL
    for (int i = 0; i < Rows; ++i) sum(i) = at_most(at_least(sum(i), low_), high_);
  }

 private:
  bool normalizes_;
  Pack<T> low_, high_, mean_{0}, scale_{0}, shift_{0};
};

}}  // namespace weft::detail::kernels::WEFT_ISA
