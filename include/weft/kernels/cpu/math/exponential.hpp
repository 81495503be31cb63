// Exponentials and logarithms of a Pack, and the functions that rest on them.
#pragma once

#include "weft/kernels/cpu/math/basic.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

template <class T>
struct Logarithms {
  static constexpr T ln2 = static_cast<T>(0.693147180559945309417);
  static constexpr T log2e = static_cast<T>(1.44269504088896340736);
  static constexpr T log10e = static_cast<T>(0.434294481903251827651);

  // Each high part is so short that its product with an exponent is exact.
  static constexpr T ln2_high = static_cast<T>(0.693145751953125);
  static constexpr T ln2_low = static_cast<T>(1.42860682030941723212e-6);
  static constexpr T log10_2_high = static_cast<T>(0.301025390625);
  static constexpr T log10_2_low = static_cast<T>(4.60503898119521373889e-6);

  // The arguments for which e^x is 2^-bias, just too large, and a quarter of the least subnormal.
  static constexpr T least = -exponent_bias<T> * ln2;
  static constexpr T most = (exponent_bias<T> + T{1.25}) * ln2;
  static constexpr T vanishing = -(exponent_bias<T> + fraction_bits<T> + 1) * ln2;
};

// e^x = 2^n (1 + r slope), with n an integer and |r| at most ln(2) / 2.
template <class T, int N>
struct ExpParts {
  using V = Pack<T, N>;
  static constexpr T shift = rounding_shift<T> + exponent_bias<T>;
  V shifted;  // n + shift
  V r;
  V slope;

  WEFT_INLINE explicit ExpParts(V x) : shifted(fma(x, Logarithms<T>::log2e, shift)) {
    const V n = shifted - shift;
    r = fma(n, -Logarithms<T>::ln2_low, fma(n, -Logarithms<T>::ln2_high, x));
    if constexpr (sizeof(T) == 4) {
      slope = polynomial(r, 1, 0.5F, 0.16666543F, 0.04166628F, 0.008366602F, 0.0013946479F);
    } else {
      slope = polynomial(r, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320, 1. / 362880,
                         1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800);
    }
  }

  // 2^(n + more), which is 0 just below the normal exponents and infinity just above them.
  WEFT_INLINE V scale() const { return from_bits<T, N>(bits_of(shifted) << fraction_bits<T>); }
  WEFT_INLINE V scale(V more) const { return from_bits<T, N>(bits_of(shifted + more) << fraction_bits<T>); }

  WEFT_INLINE V fraction() const { return fma(r, slope, 1); }
};

// e^x for x up to 88 (709 in double), with 0 for nearly all results that would be subnormal. It is the one for
// softmax and its kin, since subnormals slow every later product.
template <class T, int N>
WEFT_INLINE Pack<T, N> exp_flushed(Pack<T, N> x) {
  const ExpParts<T, N> parts(at_least(x, Logarithms<T>::least));
  return parts.fraction() * parts.scale();
}

template <class T, int N>
WEFT_INLINE Pack<T, N> exp(Pack<T, N> x) {
  using V = Pack<T, N>;
  // The scale comes in two factors, so that it reaches both ends of the range. A result of 0 comes from a factor
  // of 0, since an underflow takes a slow path.
  const auto vanishes = x < Logarithms<T>::vanishing;
  const auto negative = x < 0;
  const ExpParts<T, N> parts(where(vanishes, 0, at_most(x, Logarithms<T>::most)));
  const V first = parts.scale(where(negative, V(64), -64));
  const V second = where(vanishes, 0, where(negative, V(0x1p-64F), 0x1p64F));
  return parts.fraction() * first * second;
}

template <class T, int N>
WEFT_HOST_DEVICE Pack<T, N> expm1(Pack<T, N> x) {
  const ExpParts<T, N> parts(at_most(at_least(x, -40), Logarithms<T>::most));
  const Pack<T, N> half = parts.scale(-1);
  return where(abs(x) < 0x1p-60F, x, 2 * fma(half, parts.r * parts.slope, half - 0.5F));
}

template <class T, int N>
WEFT_HOST_DEVICE Pack<T, N> sinh(Pack<T, N> x) {
  const Pack<T, N> grown = expm1(abs(x));
  const Pack<T, N> root = exp(0.5F * abs(x));  // e^x overflows before sinh x does
  return times_sign(where(grown < 1e30F, 0.5F * (grown + grown / (grown + 1)), 0.5F * root * root), x);
}

template <class T, int N>
WEFT_HOST_DEVICE Pack<T, N> cosh(Pack<T, N> x) {
  const Pack<T, N> size = abs(sinh(x));
  return where(size < 1e9F, sqrt(fma(size, size, 1)), size);
}

template <class T, int N>
WEFT_INLINE Pack<T, N> tanh(Pack<T, N> x) {
  const ExpParts<T, N> parts(2 * at_most(abs(x), 20));
  const Pack<T, N> scale = parts.scale();
  const Pack<T, N> grown = fma(scale, parts.r * parts.slope, scale - 1);
  return times_sign(grown / (grown + 2), x);
}

// As in PyTorch, it is 0 where e^-x overflows.
template <class T, int N>
WEFT_INLINE Pack<T, N> sigmoid(Pack<T, N> x) {
  return 1 / (1 + exp_flushed(at_most(-x, Logarithms<T>::most)));
}

// ln x = exponent ln 2 + rest. Where x was widened from `Given`, it is no subnormal, and ten digits are enough.
template <class T, int N, class Given = T>
struct LogParts {
  using V = Pack<T, N>;
  V exponent;
  V rest;

  WEFT_INLINE explicit LogParts(V x) {
    constexpr T smallest_normal = std::numeric_limits<T>::min();
    const auto subnormal = std::is_same_v<T, Given> ? x < smallest_normal : Mask<T, N>{};
    const auto root_half = bits_of(V(static_cast<T>(0.70710678118654752440)));
    const auto bits = bits_of(x * where(subnormal, V(0x1p64F), 1)) + (bits_of(V(1)) - root_half);
    const auto biased = bits >> fraction_bits<T>;
    constexpr T offset = first_whole<T> + exponent_bias<T>;
    exponent = from_bits<T, N>(biased | bits_of(V(first_whole<T>))) - where(subnormal, V(offset + 64), offset);

    // ln(1 + f) = 2 atanh(s), and 2 s = f - s f.
    const V f = from_bits<T, N>(bits - (biased << fraction_bits<T>)+root_half) - 1;
    const V s = f / (2 + f);
    const V z = s * s;
    V series;
    if constexpr (sizeof(T) == 4) {
      series = polynomial(z, 2.F / 3, 2.F / 5, 2.F / 7, 2.F / 9);
    } else if constexpr (sizeof(Given) == 4) {
      series = polynomial(z, 2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13);
    } else {
      series = polynomial(z, 2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13, 2. / 15, 2. / 17, 2. / 19, 2. / 21);
    }
    const V special = where(x == 0, -infinity<T>, where(x < 0, not_a_number<T>, x));
    rest = where((x > 0) & (x < infinity<T>), fma(s, fma(z, series, -f), f), special);
  }
};

template <class T, int N>
WEFT_HOST_DEVICE Pack<T, N> log(Pack<T, N> x) {
  const LogParts<T, N> parts(x);
  return fma(parts.exponent, Logarithms<T>::ln2_high, fma(parts.exponent, Logarithms<T>::ln2_low, parts.rest));
}

template <class T, int N>
WEFT_HOST_DEVICE Pack<T, N> log2(Pack<T, N> x) {
  const LogParts<T, N> parts(x);
  return fma(parts.rest, Logarithms<T>::log2e, parts.exponent);
}

template <class T, int N>
WEFT_HOST_DEVICE Pack<T, N> log10(Pack<T, N> x) {
  const LogParts<T, N> parts(x);
  const Pack<T, N> low = fma(parts.rest, Logarithms<T>::log10e, parts.exponent * Logarithms<T>::log10_2_low);
  return fma(parts.exponent, Logarithms<T>::log10_2_high, low);
}

template <class T, int N>
WEFT_HOST_DEVICE Pack<T, N> log1p(Pack<T, N> x) {
  const Pack<T, N> sum = 1 + x;
  const Pack<T, N> lost = where((sum > 0) & (sum < 0x1p60F), (x - (sum - 1)) / sum, 0);
  return where(sum == 1, x, log(sum) + lost);
}

// The normal distribution's mass beyond `size`, which is at least 0. Its ratio to e^(-size^2 / 2) is a fitted
// polynomial.
template <int N>
WEFT_HOST_DEVICE Pack<double, N> normal_tail(Pack<double, N> size) {
  using V = Pack<double, N>;
  const V x = at_most(size, 39), inverse = 1 / (x + 4);
  const V ratio =
      polynomial((x - 4) * inverse, 0.7552851304157515, -0.6078966419718917, 0.38713740074221886, -0.18652185795969417,
                 0.06039657489069947, -0.007540188965593059, -0.0034796923622425332, 0.0016308184418903596,
                 0.00013334425401904912, -0.0002310948183193762, -1.9078665316613576e-06, 3.5144181157760973e-05,
                 7.150055959216099e-07, -5.918892731763236e-06, -6.25132104047868e-07, 1.0198048518135172e-06,
                 2.6368248576407624e-07, -1.5426320536771075e-07, -7.63808205349045e-08, 1.457859334703646e-08,
                 1.392402399350171e-08, 7.26954547902669e-11, -9.653425420228504e-10);
  const V high = from_bits<double, N>(bits_of(x) >> 27 << 27);  // whose square is exact
  const V rest = 0.5 * (high - x) * (high + x);
  return ratio * inverse * polynomial(rest, 1, 1, 0.5, 1. / 6) * exp(-0.5 * high * high);
}

template <class T, int N>
WEFT_HOST_DEVICE Pack<T, N> erf(Pack<T, N> x) {
  using V = Pack<T, N>;
  if constexpr (sizeof(T) == 4) {
    const V size = at_most(abs(x), 4);
    const V near = polynomial(size * size, 0.12837917F, -0.37612626F, 0.112836F, -0.026854444F, 0.005189535F,
                              -0.0008020841F, 7.889119e-05F);
    const V log_tail = polynomial(size - 1, -1.8496056F, -2.6389668F, -0.8431183F, -0.04150069F, 0.009890896F,
                                  -0.0018261664F, 0.0001855749F);
    return times_sign(where(size < 1, fma(size, near, size), 1 - exp_flushed(log_tail)), x);
  } else {
    const V size = abs(x), z = size * size;
    const V near = polynomial(z, -1. / 3, 1. / 10, -1. / 42, 1. / 216, -1. / 1320, 1. / 9360, -1. / 75600, 1. / 685440,
                              -1. / 6894720, 1. / 76204800, -1. / 918086400, 1. / 11975040000, -1. / 168129561600,
                              1. / 2528170444800, -1. / 40537905408000, 1. / 690452066304000);
    const V scaled = size * 1.1283791670955126;
    return times_sign(where(size < 0.9, fma(scaled, z * near, scaled), 1 - 2 * normal_tail(size * 1.4142135623730951)),
                      x);
  }
}

// The normal distribution. In float its error is 1e-7 of 1, not of the result, which saves a second polynomial.
template <class T, int N>
WEFT_INLINE Pack<T, N> ndtr(Pack<T, N> x) {
  if constexpr (sizeof(T) == 4) {
    const Pack<T, N> rest =
        polynomial(at_most(abs(x), 6), -0.6931471F, -0.7978868F, 0.18171161F, -0.03641433F, 0.004923138F,
                   -0.00010096032F, -0.00013737807F, 3.374816e-05F, -3.695767e-06F, 1.6314583e-07F);
    const Pack<T, N> tail = exp_flushed(fma(-0.5F * x, x, rest));
    return where(x < 0, tail, 1 - tail);
  } else {
    const Pack<T, N> tail = normal_tail(abs(x));
    return where(x < 0, tail, 1 - tail);
  }
}

// |x|^y in double, since the exponential magnifies each error in y ln |x|. Its series stops at a float's needs.
template <int N>
WEFT_INLINE Pack<float, N> power_of_size(Pack<float, N> x, Pack<float, N> y) {
  constexpr int part = N < lanes<double> ? N : lanes<double>;
  float values[as_size(N)];
  float exponents[as_size(N)];
  abs(x).store(values);
  y.store(exponents);
  WEFT_UNROLL
  for (int at = 0; at < N; at += part) {
    const LogParts<double, part, float> base(converted<double>(Pack<float, part>::load(values + at)));
    const auto product = converted<double>(Pack<float, part>::load(exponents + at)) *
                         fma(base.exponent, Logarithms<double>::ln2, base.rest);
    const ExpParts<double, part> power(at_least(at_most(product, 100), -200));
    const auto fraction = polynomial(power.r, 1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040);
    converted<float>(fraction * power.scale()).store(values + at);
  }
  return Pack<float, N>::load(values);
}

// An integer to a negative power is 0, unless it is 1 or -1.
template <class T, int N>
WEFT_HOST_DEVICE Pack<T, N> pow(Pack<T, N> x, PackOrNumber<T, N> y) {
  using V = Pack<T, N>;
  if constexpr (!is_real<T>) {
    V result = where((y < 0) & (abs(x) != 1), V(0), 1);
    for (; any_lane(y != 0); y = y / 2, x *= x) result *= where(y != y / 2 * 2, x, 1);
    return result;
  } else if constexpr (sizeof(T) == 8) {
    return each_lane<T, N>([&](int lane) { return WEFT_LIBC(pow)(x[lane], y[lane]); });
  } else if constexpr (vector_bytes == 0) {
    return each_lane<T, N>([&](int lane) { return WEFT_LIBC(powf)(x[lane], y[lane]); });
  } else {
    const V size = where((y == 0) | (abs(x) == 1), 1, power_of_size(x, y));
    const auto whole = round(y) == y;
    const auto odd = whole & (round(y * 0.5F) != y * 0.5F);
    return where((x < 0) & (x > -infinity<T>)&~whole, not_a_number<T>, where(odd, times_sign(size, x), size));
  }
}

}}  // namespace weft::detail::kernels::WEFT_ISA
