// Functors for the activations that are not made of straight pieces.
#pragma once

#include "weft/kernels/functor.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

struct Sigmoid {
  static constexpr const char* name = "sigmoid";
  static constexpr Reads reads[] = {reads_result};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return sigmoid(x);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V& y, const V&) {
    return g * (1 - y) * y;
  }
};

struct LogSigmoid {
  static constexpr const char* name = "logsigmoid";
  static constexpr Reads reads[] = {reads_first};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return at_most(x, 0) - log1p(exp(-abs(x)));
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x) {
    return g * sigmoid(-x);
  }
};

struct Softplus {
  static constexpr const char* name = "softplus";
  static constexpr Reads reads[] = {reads_first | reads_second | reads_third, no_gradient, no_gradient};
  template <class V>
  WEFT_INLINE static V value(V x, V beta, V threshold) {
    const V z = x * beta;
    return where(z > threshold, x, -LogSigmoid::value(-z) / beta);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x, const V& beta, const V& threshold) {
    const V z = x * beta;
    return where(z > threshold, g, g * sigmoid(z));
  }
};

struct Softsign {
  static constexpr const char* name = "softsign";
  static constexpr Reads reads[] = {reads_first};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return x / (1 + abs(x));
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x) {
    const V divisor = 1 + abs(x);
    return g / (divisor * divisor);
  }
};

struct Silu {
  static constexpr const char* name = "silu";
  static constexpr Reads reads[] = {reads_first};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return x * sigmoid(x);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x) {
    const V gate = sigmoid(x);
    return g * gate * (1 + x * (1 - gate));
  }
};

struct Hardswish {
  static constexpr const char* name = "hardswish";
  static constexpr Reads reads[] = {reads_first};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return x * at_most(at_least(x + 3, 0), 6) / 6;
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x) {
    return where(x <= -3, 0, where(x < 3, g * (x / 3 + 0.5), g));
  }
};

struct Mish {
  static constexpr const char* name = "mish";
  static constexpr Reads reads[] = {reads_first};
  // tanh(softplus(x)), with one exponential.
  template <class V>
  WEFT_INLINE static V gate(const V& x) {
    const V e = exp(where(x > 20, 20, x));
    const V grown = e * (e + 2);
    return grown / (grown + 2);
  }
  template <class V>
  WEFT_INLINE static V value(V x) {
    return x * gate(x);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x) {
    const V t = gate(x);
    return g * (t + x * sigmoid(x) * (1 - t * t));
  }
};

// The inner `where` keeps an overflow in the unused branch out of the second derivative.
struct Elu {
  static constexpr const char* name = "elu";
  static constexpr Reads reads[] = {reads_first | reads_second, no_gradient};
  template <class V>
  WEFT_INLINE static V value(V x, V alpha) {
    return where(x > 0, x, alpha * expm1(x));
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x, const V& alpha) {
    return where(x <= 0, g * alpha * exp(where(x > 0, 0, x)), g);
  }
};

struct Celu {
  static constexpr const char* name = "celu";
  static constexpr Reads reads[] = {reads_first | reads_second, no_gradient};
  template <class V>
  WEFT_INLINE static V value(V x, V alpha) {
    return where(x > 0, x, alpha * expm1(x / alpha));
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x, const V& alpha) {
    return g * exp(where(x > 0, 0, x / alpha));
  }
};

struct Selu {
  static constexpr const char* name = "selu";
  static constexpr Reads reads[] = {reads_first};
  static constexpr double alpha = 1.67326324235437728482;
  static constexpr double scale = 1.05070098735548049342;
  template <class V>
  WEFT_INLINE static V value(V x) {
    return scale * Elu::value(x, V(alpha));
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x) {
    return scale * where(x <= 0, g * alpha * exp(where(x > 0, 0, x)), g);
  }
};

// The normal distribution.
struct Ndtr {
  static constexpr const char* name = "ndtr";
  static constexpr Reads reads[] = {reads_first};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return ndtr(x);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x) {
    return g * 0.398942280401432677940 * exp(-0.5 * x * x);
  }
};

struct Gelu {
  static constexpr const char* name = "gelu";
  static constexpr Reads reads[] = {reads_first};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return x * ndtr(x);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x) {
    return g * (ndtr(x) + Ndtr::gradient<0>(x, x, x));
  }
};

// (1 + tanh(u)) / 2 is sigmoid(2 u), which is shorter and keeps its digits in the lower tail.
struct GeluTanh {
  static constexpr const char* name = "gelu_tanh";
  static constexpr Reads reads[] = {reads_first};
  static constexpr double linear = 1.59576912160573071176;  // 2 sqrt(2 / pi)
  static constexpr double cubic = linear * 0.044715;
  template <class V>
  WEFT_INLINE static V gate(const V& x) {
    return sigmoid(x * (linear + cubic * (x * x)));
  }
  template <class V>
  WEFT_INLINE static V value(V x) {
    return x * gate(x);
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x) {
    const V s = gate(x);
    return g * s * (1 + x * (1 - s) * (linear + 3 * cubic * (x * x)));
  }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
