// Sine, cosine and arctangent of a Pack.
#pragma once

#include "weft/kernels/cpu/math/basic.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// sin(x + quarters pi / 2), for quarters of 0 or 1, and x within 25,000 of 0. pi / 2 comes in parts of 10 bits, whose
// products with n are exact that far.
template <int N>
WEFT_HOST_DEVICE inline Pack<float, N> near_turned_sine(Pack<float, N> x, unsigned quarters) {
  using V = Pack<float, N>;
  const V shifted = fma(x, 0.63661977F, rounding_shift<float>);
  const V n = shifted - rounding_shift<float>;
  constexpr float parts[] = {0x1.92p0F, 0x1.fb8p-12F, -0x1.5ep-23F, 0x1.0b8p-34F, -0x1.cf72cep-45F};
  V r = x;
  WEFT_UNROLL
  for (const float part : parts) r = fma(n, -part, r);

  const V z = r * r;
  const V sine = fma(r * z, polynomial(z, -0.16666655F, 0.008332167F, -0.00019515656F), r);
  const V cosine = polynomial(z, 1, -0.5F, 0.041666623F, -0.0013886743F, 2.4388366e-05F);
  const auto quadrant = bits_of(shifted) + quarters;
  const auto even = from_bits<float, N>((quadrant & 1U) << 30) == 0;
  return times_sign(where(even, sine, cosine), from_bits<float, N>(quadrant << 30));
}

// The same in double, with parts of 33 bits and Taylor's series.
template <int N>
WEFT_HOST_DEVICE inline Pack<double, N> near_turned_sine(Pack<double, N> x, unsigned quarters) {
  using V = Pack<double, N>;
  const V shifted = fma(x, 0.6366197723675814, rounding_shift<double>);
  const V n = shifted - rounding_shift<double>;
  constexpr double parts[] = {0x1.921fb544p0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69, 0x1.b839a252049c1p-104};
  V r = x;
  WEFT_UNROLL
  for (const double part : parts) r = fma(n, -part, r);

  const V z = r * r;
  const V sine = fma(r * z,
                     polynomial(z, -1. / 6, 1. / 120, -1. / 5040, 1. / 362880, -1. / 39916800, 1. / 6227020800,
                                -1. / 1307674368000, 1. / 355687428096000),
                     r);
  const V cosine = polynomial(z, 1, -1. / 2, 1. / 24, -1. / 720, 1. / 40320, -1. / 3628800, 1. / 479001600,
                              -1. / 87178291200, 1. / 20922789888000);
  const auto quadrant = bits_of(shifted) + quarters;
  const auto even = from_bits<double, N>((quadrant & 1U) << 62) == 0;
  return times_sign(where(even, sine, cosine), from_bits<double, N>(quadrant << 62));
}

template <class T, int N>
WEFT_HOST_DEVICE Pack<T, N> turned_sine(Pack<T, N> x, unsigned quarters) {
  const auto huge = abs(x) > 25000;
  const Pack<T, N> result = near_turned_sine(x, quarters);
  if (!any_lane(huge)) return result;
  const auto reduced_exactly = [&](int lane) -> T {
    if constexpr (sizeof(T) == 4) return quarters == 0 ? WEFT_LIBC(sinf)(x[lane]) : WEFT_LIBC(cosf)(x[lane]);
    if constexpr (sizeof(T) == 8) return quarters == 0 ? WEFT_LIBC(sin)(x[lane]) : WEFT_LIBC(cos)(x[lane]);
  };
  return where(huge, each_lane<T, N>(reduced_exactly), result);
}

template <class T, int N>
WEFT_HOST_DEVICE Pack<T, N> sin(Pack<T, N> x) {
  return times_sign(turned_sine(abs(x), 0), x);
}

template <class T, int N>
WEFT_HOST_DEVICE Pack<T, N> cos(Pack<T, N> x) {
  return turned_sine(x, 1);
}

template <class T, int N>
WEFT_HOST_DEVICE Pack<T, N> atan2(Pack<T, N> y, PackOrNumber<T, N> x) {
  using V = Pack<T, N>;
  if constexpr (sizeof(T) == 4) {
    constexpr float pi = 3.14159265F;
    const auto steep = abs(y) > abs(x);
    const V low = abs(where(steep, x, y));
    const V high = abs(where(steep, y, x));
    const V ratio = where(low == high, where(low == 0, low, 1), low / high);
    const V z = ratio * ratio;
    const V series = polynomial(z, -0.33333167F, 0.19994137F, -0.14214206F, 0.10678929F, -0.07580553F, 0.04355324F,
                                -0.016580997F, 0.0029745433F);
    const V octant = fma(ratio * z, series, ratio);
    const V quadrant = where(steep, pi / 2 - octant, octant);
    return times_sign(where(times_sign(V(1), x) < 0, pi - quadrant, quadrant), y);
  } else {
    return each_lane<T, N>([&](int lane) { return WEFT_LIBC(atan2)(y[lane], x[lane]); });
  }
}

}}  // namespace weft::detail::kernels::WEFT_ISA
