// What each kind of reduction does with its elements.
#pragma once

#include "weft/kernels/cpu/math/basic.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// A rule has an `identity`, makes a `term` of each element, and can `join` two terms. These are its defaults.
template <class T>
struct ReductionRule {
  using In = T;
  using Out = T;
  static constexpr int width = lanes<T>;
  static constexpr bool centered = false;  // whether `term` reads a number that belongs to its output
  static constexpr bool counts = false;    // whether a term is a position, so that neighbouring lanes differ by 1

  template <class V>
  WEFT_INLINE static V term(V x, V /*center*/, Index /*position*/) {
    return x;
  }
};

// Integers become int64 one at a time.
template <class T>
struct WideningRule : ReductionRule<T> {
  using Out = Summed<T>;

  template <int N>
  WEFT_INLINE static Pack<Out, N> term(Pack<T, N> x, Pack<T, N> /*center*/, Index /*position*/) {
    if constexpr (std::is_same_v<T, Out>) {
      return x;
    } else {
      return converted<Out>(x);
    }
  }
};

template <class T>
struct SumRule : WideningRule<T> {
  static constexpr Summed<T> identity = 0;

  template <class V>
  WEFT_INLINE static V join(V a, V b) {
    return a + b;
  }
};

template <class T>
struct DeviationRule : SumRule<T> {
  static constexpr bool centered = true;

  template <class V>
  WEFT_INLINE static V term(V x, V center, Index /*position*/) {
    return (x - center) * (x - center);
  }
};

template <class T>
struct ProductRule : WideningRule<T> {
  static constexpr Summed<T> identity = 1;

  template <class V>
  WEFT_INLINE static V join(V a, V b) {
    return a * b;
  }
};

template <class T, bool Largest>
struct ExtremeRule : ReductionRule<T> {
  static constexpr T identity =
      is_real<T> ? (Largest ? -infinity<T> : infinity<T>) : (Largest ? lowest<T> : highest<T>);

  template <class V>
  WEFT_INLINE static V join(V a, V b) {
    return Largest ? maximum(a, b) : minimum(a, b);
  }
};

template <class T>
struct MatchRule : ExtremeRule<std::int64_t, false> {
  using In = T;
  static constexpr bool centered = true;

  WEFT_INLINE static Pack<std::int64_t> term(Pack<T, 1> x, Pack<T, 1> wanted, Index position) {
    return where((x == wanted) | (x != x), Pack<std::int64_t>(position), identity);
  }
};

// The same on vectors, where T holds every position exactly.
template <class T>
struct RealMatchRule : ExtremeRule<T, false> {
  static constexpr bool centered = true;
  static constexpr bool counts = true;

  template <class V>
  WEFT_INLINE static V term(V x, V wanted, Index position) {
    return where((x == wanted) | (x != x), V(static_cast<T>(position)), infinity<T>);
  }

  template <class V>
  WEFT_INLINE static V join(V a, V b) {
    return at_most(a, b);
  }
};

}}  // namespace weft::detail::kernels::WEFT_ISA
