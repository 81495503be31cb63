// Functors for the circular and hyperbolic functions, and their inverses.
#pragma once

#include "weft/kernels/functor.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

struct Sin {
  static constexpr const char* name = "sin";
  static constexpr Reads reads[] = {reads_first};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return sin(x);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x) {
    return g * cos(x);
  }
};

struct Cos {
  static constexpr const char* name = "cos";
  static constexpr Reads reads[] = {reads_first};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return cos(x);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x) {
    return -g * sin(x);
  }
};

struct Tan {
  static constexpr const char* name = "tan";
  static constexpr Reads reads[] = {reads_result};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return sin(x) / cos(x);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V& y, const V&) {
    return g * (1 + y * y);
  }
};

struct Asin {
  static constexpr const char* name = "asin";
  static constexpr Reads reads[] = {reads_first};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return atan2(x, sqrt((1 - x) * (1 + x)));
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x) {
    return g / sqrt((1 - x) * (1 + x));
  }
};

struct Acos {
  static constexpr const char* name = "acos";
  static constexpr Reads reads[] = {reads_first};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return atan2(sqrt((1 - x) * (1 + x)), x);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x) {
    return -g / sqrt((1 - x) * (1 + x));
  }
};

struct Atan {
  static constexpr const char* name = "atan";
  static constexpr Reads reads[] = {reads_first};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return atan2(x, 1);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x) {
    return g / (1 + x * x);
  }
};

// The gradient at the origin is 0.
// At the origin its gradient is 0, so the size of a silent spectrum has one.
struct Hypot {
  static constexpr const char* name = "hypot";
  static constexpr Reads reads[] = {reads_result | reads_first, reads_result | reads_second};
  template <class V>
  WEFT_INLINE static V value(V a, V b) {
    const V most = maximum(abs(a), abs(b)), least = minimum(abs(a), abs(b));
    const V ratio = where(least == most, 1, least / most);
    return most * sqrt(1 + ratio * ratio);
  }
  template <int Operand, class V>
  WEFT_INLINE static V gradient(const V& g, const V& y, const V& a, const V& b) {
    return g * ((Operand == 0 ? a : b) / where(y == 0, 1, y));
  }
};

struct Atan2 {
  static constexpr const char* name = "atan2";
  static constexpr Reads reads[] = {reads_first | reads_second, reads_first | reads_second};
  template <class V>
  WEFT_INLINE static V value(V a, V b) {
    return atan2(a, b);
  }
  template <int Operand, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& a, const V& b) {
    const V squared = a * a + b * b;
    return (Operand == 0 ? g : -g) * (Operand == 0 ? b : a) / where(squared == 0, 1, squared);
  }
};

struct Sinh {
  static constexpr const char* name = "sinh";
  static constexpr Reads reads[] = {reads_first};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return sinh(x);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x) {
    return g * cosh(x);
  }
};

struct Cosh {
  static constexpr const char* name = "cosh";
  static constexpr Reads reads[] = {reads_first};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return cosh(x);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x) {
    return g * sinh(x);
  }
};

struct Tanh {
  static constexpr const char* name = "tanh";
  static constexpr Reads reads[] = {reads_result};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return tanh(x);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V& y, const V&) {
    return g * (1 - y * y);
  }
};

struct Asinh {
  static constexpr const char* name = "asinh";
  static constexpr Reads reads[] = {reads_first};
  template <class V>
  WEFT_INLINE static V value(V x) {
    const V size = abs(x);
    const V near = log1p(size + size * size / (1 + sqrt(1 + size * size)));
    return copysign(where(size < 1e9, near, log(size) + 0.693147180559945309417), x);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x) {
    return g / sqrt(x * x + 1);
  }
};

struct Acosh {
  static constexpr const char* name = "acosh";
  static constexpr Reads reads[] = {reads_first};
  template <class V>
  WEFT_INLINE static V value(V x) {
    const V excess = x - 1;
    const V near = log1p(excess + sqrt(excess * (x + 1)));
    return where((x >= 0) & (x < 1e9), near, log(x) + 0.693147180559945309417);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x) {
    return g / sqrt((x - 1) * (x + 1));
  }
};

struct Atanh {
  static constexpr const char* name = "atanh";
  static constexpr Reads reads[] = {reads_first};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return copysign(0.5 * log1p(2 * abs(x) / (1 - abs(x))), x);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x) {
    return g / ((1 - x) * (1 + x));
  }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
