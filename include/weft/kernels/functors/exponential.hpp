// Functors for powers, exponentials and logarithms.
#pragma once

#include "weft/kernels/functor.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

struct Square : AnyNumber {
  static constexpr const char* name = "square";
  static constexpr Reads reads[] = {reads_first};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return x * x;
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x) {
    return 2 * g * x;
  }
};

struct Sqrt {
  static constexpr const char* name = "sqrt";
  static constexpr Reads reads[] = {reads_result};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return sqrt(x);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V& y, const V&) {
    return g / (2 * y);
  }
};

struct Rsqrt {
  static constexpr const char* name = "rsqrt";
  static constexpr Reads reads[] = {reads_result};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return 1 / sqrt(x);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V& y, const V&) {
    return -0.5 * g * y * y * y;
  }
};

struct Reciprocal {
  static constexpr const char* name = "reciprocal";
  static constexpr Reads reads[] = {reads_result};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return 1 / x;
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V& y, const V&) {
    return -g * y * y;
  }
};

struct Pow : AnyNumber {
  static constexpr const char* name = "pow";
  static constexpr Reads reads[] = {reads_first | reads_second, reads_first | reads_second | reads_result};
  template <class V>
  WEFT_INLINE static V value(V base, V exponent) {
    return pow(base, exponent);
  }
  template <int Operand, class V>
  WEFT_INLINE static V gradient(const V& g, const V& y, const V& base, const V& exponent) {
    if constexpr (Operand == 0) {
      return where(exponent == 0, 0, g * exponent * pow(base, exponent - 1));
    } else {
      return where((base == 0) & (exponent >= 0), 0, g * y * log(base));
    }
  }
};

struct Exp {
  static constexpr const char* name = "exp";
  static constexpr Reads reads[] = {reads_result};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return exp(x);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V& y, const V&) {
    return g * y;
  }
};

struct Expm1 {
  static constexpr const char* name = "expm1";
  static constexpr Reads reads[] = {reads_result};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return expm1(x);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V& y, const V&) {
    return g * (y + 1);
  }
};

struct Log {
  static constexpr const char* name = "log";
  static constexpr Reads reads[] = {reads_first};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return log(x);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x) {
    return g / x;
  }
};

struct Log2 {
  static constexpr const char* name = "log2";
  static constexpr Reads reads[] = {reads_first};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return log2(x);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x) {
    return g / (x * 0.693147180559945309417);
  }
};

struct Log10 {
  static constexpr const char* name = "log10";
  static constexpr Reads reads[] = {reads_first};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return log10(x);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x) {
    return g / (x * 2.30258509299404568402);
  }
};

struct Log1p {
  static constexpr const char* name = "log1p";
  static constexpr Reads reads[] = {reads_first};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return log1p(x);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x) {
    return g / (1 + x);
  }
};

struct LogAddExp {
  static constexpr const char* name = "logaddexp";
  static constexpr Reads reads[] = {reads_first | reads_second, reads_first | reads_second};
  template <class V>
  WEFT_INLINE static V value(V a, V b) {
    return maximum(a, b) + log1p(exp(where(a == b, 0, -abs(a - b))));
  }
  template <int Operand, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& a, const V& b) {
    return g * sigmoid(Operand == 0 ? a - b : b - a);
  }
};

struct Erf {
  static constexpr const char* name = "erf";
  static constexpr Reads reads[] = {reads_first};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return erf(x);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x) {
    return g * 1.12837916709551257390 * exp(-x * x);
  }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
