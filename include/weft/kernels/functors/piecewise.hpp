// Functors made of straight pieces.
#pragma once

#include "weft/kernels/functor.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

struct Abs : AnyNumber {
  static constexpr const char* name = "abs";
  static constexpr Reads reads[] = {reads_first};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return abs(x);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x) {
    return where(x > 0, g, where(x < 0, -g, 0));
  }
};

// A tie shares the gradient.
struct Maximum : AnyNumber {
  static constexpr const char* name = "maximum";
  static constexpr Reads reads[] = {reads_first | reads_second, reads_first | reads_second};
  template <class V>
  WEFT_INLINE static V value(V a, V b) {
    return maximum(a, b);
  }
  template <int Operand, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& a, const V& b) {
    return where(Operand == 0 ? a < b : b < a, 0, where(a == b, 0.5 * g, g));
  }
};

struct Minimum : AnyNumber {
  static constexpr const char* name = "minimum";
  static constexpr Reads reads[] = {reads_first | reads_second, reads_first | reads_second};
  template <class V>
  WEFT_INLINE static V value(V a, V b) {
    return minimum(a, b);
  }
  template <int Operand, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& a, const V& b) {
    return where(Operand == 0 ? b < a : a < b, 0, where(a == b, 0.5 * g, g));
  }
};

// A tie gives x the gradient.
struct ClampMin : AnyNumber {
  static constexpr const char* name = "clamp_min";
  static constexpr Reads reads[] = {reads_first | reads_second, reads_first | reads_second};
  template <class V>
  WEFT_INLINE static V value(V x, V low) {
    return maximum(x, low);
  }
  template <int Operand, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x, const V& low) {
    return where(Operand == 0 ? low <= x : x < low, g, 0);
  }
};

struct ClampMax : AnyNumber {
  static constexpr const char* name = "clamp_max";
  static constexpr Reads reads[] = {reads_first | reads_second, reads_first | reads_second};
  template <class V>
  WEFT_INLINE static V value(V x, V high) {
    return minimum(x, high);
  }
  template <int Operand, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x, const V& high) {
    return where(Operand == 0 ? x <= high : high < x, g, 0);
  }
};

struct Clamp : AnyNumber {
  static constexpr const char* name = "clamp";
  static constexpr bool holds_between = true;  // its other two operands
  static constexpr Reads reads[] = {reads_first | reads_second | reads_third, reads_first | reads_second | reads_third,
                                    reads_first | reads_second | reads_third};
  template <class V>
  WEFT_INLINE static V value(V x, V low, V high) {
    return minimum(maximum(x, low), high);
  }
  template <int Operand, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x, const V& low, const V& high) {
    if constexpr (Operand == 0) {
      return where((low <= x) & (x <= high), g, 0);
    } else if constexpr (Operand == 1) {
      return where((x < low) & (low < high), g, 0);
    } else {
      return where((high < x) | (high < low), g, 0);
    }
  }
};

// It works from the nearer end, so that a weight of 1 gives `end` exactly.
struct Lerp {
  static constexpr const char* name = "lerp";
  static constexpr Reads reads[] = {reads_third, reads_third, reads_first | reads_second};
  template <class V>
  WEFT_INLINE static V value(V start, V end, V weight) {
    return where(abs(weight) < 0.5, fma(weight, end - start, start), fma(weight - 1, end - start, end));
  }
  template <int Operand, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& start, const V& end, const V& weight) {
    if constexpr (Operand == 0) {
      return g * (1 - weight);
    } else if constexpr (Operand == 1) {
      return g * weight;
    } else {
      return g * (end - start);
    }
  }
};

struct Relu : AnyNumber {
  static constexpr const char* name = "relu";
  static constexpr bool holds_between = true;  // 0 and infinity
  static constexpr Reads reads[] = {reads_result};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return at_least(x, 0);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V& y, const V&) {
    return where(y <= 0, 0, g);
  }
};

struct LeakyRelu {
  static constexpr const char* name = "leaky_relu";
  static constexpr Reads reads[] = {reads_first | reads_second, reads_first};
  template <class V>
  WEFT_INLINE static V value(V x, V slope) {
    return where(x > 0, x, x * slope);
  }
  template <int Operand, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x, const V& slope) {
    if constexpr (Operand == 0) {
      return where(x > 0, g, g * slope);
    } else {
      return where(x > 0, 0, g * x);
    }
  }
};

// Unlike Clamp, it has no gradient at the bounds.
struct Hardtanh {
  static constexpr const char* name = "hardtanh";
  static constexpr bool holds_between = true;
  static constexpr Reads reads[] = {reads_first | reads_second | reads_third, no_gradient, no_gradient};
  template <class V>
  WEFT_INLINE static V value(V x, V low, V high) {
    return at_most(at_least(x, low), high);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x, const V& low, const V& high) {
    return where((x <= low) | (x >= high), 0, g);
  }
};

struct Hardsigmoid {
  static constexpr const char* name = "hardsigmoid";
  static constexpr Reads reads[] = {reads_first};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return at_most(at_least(x + 3, 0), 6) / 6;
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x) {
    return where((x > -3) & (x < 3), g / 6, 0);
  }
};

struct Hardshrink {
  static constexpr const char* name = "hardshrink";
  static constexpr Reads reads[] = {reads_first | reads_second, no_gradient};
  template <class V>
  WEFT_INLINE static V value(V x, V lambda) {
    return where(abs(x) <= lambda, 0, x);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x, const V& lambda) {
    return where(abs(x) <= lambda, 0, g);
  }
};

struct Softshrink {
  static constexpr const char* name = "softshrink";
  static constexpr Reads reads[] = {reads_first | reads_second, no_gradient};
  template <class V>
  WEFT_INLINE static V value(V x, V lambda) {
    return x - at_most(at_least(x, -lambda), lambda);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x, const V& lambda) {
    return where(abs(x) <= lambda, 0, g);
  }
};

struct Threshold {
  static constexpr const char* name = "threshold";
  static constexpr Reads reads[] = {reads_first | reads_second, no_gradient, no_gradient};
  template <class V>
  WEFT_INLINE static V value(V x, V bound, V fill) {
    return where(x <= bound, fill, x);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x, const V& bound, const V&) {
    return where(x <= bound, 0, g);
  }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
