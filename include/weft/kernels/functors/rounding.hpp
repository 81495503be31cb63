// Functors that round, divide with a remainder, or tell the kind of a number.
#pragma once

#include "weft/kernels/functor.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

// A step function, whose gradient is 0.
struct Stepwise : AnyNumber {
  static constexpr Reads reads[] = {reads_nothing};
  template <int, class V, class... Unread>
  WEFT_INLINE static V gradient(const V& g, const Unread&...) {
    return zeros_like(g);
  }
};

struct Floor : Stepwise {
  static constexpr const char* name = "floor";
  template <class V>
  WEFT_INLINE static V value(V x) {
    return floor(x);
  }
};

struct Ceil : Stepwise {
  static constexpr const char* name = "ceil";
  template <class V>
  WEFT_INLINE static V value(V x) {
    return ceil(x);
  }
};

struct Round : Stepwise {
  static constexpr const char* name = "round";
  template <class V>
  WEFT_INLINE static V value(V x) {
    return round(x);
  }
};

struct Trunc : Stepwise {
  static constexpr const char* name = "trunc";
  template <class V>
  WEFT_INLINE static V value(V x) {
    return trunc(x);
  }
};

struct Sign : Stepwise {
  static constexpr const char* name = "sign";
  template <class V>
  WEFT_INLINE static V value(V x) {
    return where(x > 0, 1, where(x < 0, -V(1), 0));
  }
};

// It has the sign of a.
struct Fmod : Division {
  static constexpr const char* name = "fmod";
  static constexpr Reads reads[] = {passes_through, reads_first | reads_second | reads_result};
  template <class V>
  WEFT_INLINE static V value(V a, V b) {
    return fmod(a, b);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V& y, const V& a, const V& b) {
    return g * round((y - a) / b);
  }
};

// It has the sign of b.
struct Remainder : Division {
  static constexpr const char* name = "remainder";
  static constexpr Reads reads[] = {passes_through, reads_first | reads_second | reads_result};
  template <class V>
  WEFT_INLINE static V value(V a, V b) {
    const V rest = fmod(a, b);
    return where((rest != 0) & ((rest < 0) ^ (b < 0)), rest + b, rest);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V& y, const V& a, const V& b) {
    return g * round((y - a) / b);
  }
};

struct FloorDivide : Division {
  static constexpr const char* name = "floor_divide";
  static constexpr Reads reads[] = {reads_nothing, reads_nothing};
  template <class V>
  WEFT_INLINE static V value(V a, V b) {
    const V rest = fmod(a, b);
    const V excess = where((rest != 0) & ((rest < 0) ^ (b < 0)), V(1), 0);
    if constexpr (is_real<typename V::Element>) {
      // floor(a / b) would be one too many where the quotient rounds up to an integer.
      const V quotient = round((a - rest) / b - excess);
      return where(b == 0, a / b, where(quotient == 0, copysign(quotient, a / b), quotient));
    } else {
      // The lowest integer divided by -1 would trap.
      const auto negates = (b < 0) & (b == -V(1));
      return where(negates, -a, a / where(negates, 1, b) - excess);
    }
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V&, const V&) {
    return zeros_like(g);
  }
};

struct IsNan : Predicate {
  static constexpr const char* name = "isnan";
  static constexpr Reads reads[] = {no_gradient};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return where(x != x, V(1), 0);
  }
};

struct IsInf : Predicate {
  static constexpr const char* name = "isinf";
  static constexpr Reads reads[] = {no_gradient};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return where((x == x) & (x - x != 0), V(1), 0);
  }
};

struct IsFinite : Predicate {
  static constexpr const char* name = "isfinite";
  static constexpr Reads reads[] = {no_gradient};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return where(x - x == 0, V(1), 0);
  }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
