// Functors for the losses that compare element with element. The operands are the input, the target and an option.
#pragma once

#include "weft/kernels/functor.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

struct SquaredError {
  static constexpr const char* name = "mse_loss";
  static constexpr Reads reads[] = {reads_first | reads_second, reads_first | reads_second};
  template <class V>
  WEFT_INLINE static V value(V x, V target) {
    return (x - target) * (x - target);
  }
  template <int Operand, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x, const V& target) {
    return 2 * g * (Operand == 0 ? x - target : target - x);
  }
};

struct AbsoluteError {
  static constexpr const char* name = "l1_loss";
  static constexpr Reads reads[] = {reads_first | reads_second, reads_first | reads_second};
  template <class V>
  WEFT_INLINE static V value(V x, V target) {
    return abs(x - target);
  }
  template <int Operand, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x, const V& target) {
    const V error = Operand == 0 ? x - target : target - x;
    return where(error > 0, g, where(error < 0, -g, 0));
  }
};

struct HuberError {
  static constexpr const char* name = "huber_loss";
  static constexpr Reads reads[] = {reads_first | reads_second | reads_third, reads_first | reads_second | reads_third,
                                    no_gradient};
  template <class V>
  WEFT_INLINE static V value(V x, V target, V delta) {
    const V error = abs(x - target);
    return where(error < delta, 0.5 * error * error, delta * (error - 0.5 * delta));
  }
  template <int Operand, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x, const V& target, const V& delta) {
    const V error = Operand == 0 ? x - target : target - x;
    return g * where(error > delta, delta, where(error < -delta, -delta, error));
  }
};

// Beta must be above 0.
struct SmoothAbsoluteError {
  static constexpr const char* name = "smooth_l1_loss";
  static constexpr Reads reads[] = {reads_first | reads_second | reads_third, reads_first | reads_second | reads_third,
                                    no_gradient};
  template <class V>
  WEFT_INLINE static V value(V x, V target, V beta) {
    const V error = abs(x - target);
    return where(error < beta, 0.5 * error * error / beta, error - 0.5 * beta);
  }
  template <int Operand, class V>
  WEFT_INLINE static V gradient(const V& g, const V& y, const V& x, const V& target, const V& beta) {
    return HuberError::gradient<Operand>(g, y, x, target, beta) / beta;
  }
};

// As in PyTorch, the logarithms stop at -100, and the gradient's divisor at 1e-12.
struct BinaryCrossEntropy {
  static constexpr const char* name = "binary_cross_entropy";
  static constexpr Reads reads[] = {reads_first | reads_second, reads_first};
  template <class V>
  WEFT_INLINE static V value(V x, V target) {
    return (target - 1) * at_least(log1p(-x), -100) - target * at_least(log(x), -100);
  }
  template <int Operand, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x, const V& target) {
    if constexpr (Operand == 0) {
      const V variance = x * (1 - x);
      return g * (x - target) / where(variance < 1e-12F, 1e-12F, variance);
    } else {
      return g * (log1p(-x) - log(x));
    }
  }
};

// The third operand weighs the positive class.
struct BinaryCrossEntropyWithLogits {
  static constexpr const char* name = "binary_cross_entropy_with_logits";
  static constexpr Reads reads[] = {reads_first | reads_second | reads_third, reads_first | reads_third,
                                    reads_first | reads_second};
  template <class V>
  WEFT_INLINE static V value(V x, V target, V positive) {
    const V tail = log1p(exp(-abs(x)));
    return (1 - target) * (at_least(x, 0) + tail) + positive * target * (at_least(-x, 0) + tail);
  }
  template <int Operand, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x, const V& target, const V& positive) {
    if constexpr (Operand == 0) {
      return g * ((positive * target + (1 - target)) * sigmoid(x) - positive * target);
    } else {
      // -log(sigmoid(x)). Both terms take the same side at 0, so that higher derivatives are right there.
      const V surprise = where(x < 0, -x, 0) + log1p(exp(where(x < 0, x, -x)));
      return g * (Operand == 1 ? (positive - 1) * surprise - x : target * surprise);
    }
  }
};

struct KlDivergence {
  static constexpr const char* name = "kl_div";
  static constexpr Reads reads[] = {reads_second, reads_first | reads_second};
  template <class V>
  WEFT_INLINE static V value(V x, V target) {
    return where(target == 0, 0, target * log(target)) - target * x;
  }
  template <int Operand, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& x, const V& target) {
    return g * (Operand == 0 ? -target : log(target) + 1 - x);
  }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
