#include "weft/kernels/cpu/math.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <vector>

namespace {

namespace kernels = weft::detail::kernels;

// The special values, then numbers of every size and sign, then many of the size that models meet.
template <class T>
std::vector<T> arguments(unsigned seed) {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values;
  for (const T value : {T(0), T(0.5), T(1), T(1.5), T(2), T(2.5), T(3), T(88.5), T(89), T(103.5), T(709.5), T(745),
                        Limits::denorm_min(), Limits::min(), Limits::max(), Limits::infinity(), Limits::quiet_NaN()}) {
    values.insert(values.end(), {value, -value});
  }
  std::mt19937 random(seed);
  std::uniform_real_distribution<T> unit(-1, 1);
  std::uniform_int_distribution<int> exponent(Limits::min_exponent - Limits::digits, Limits::max_exponent);
  for (int i = 0; i < 2000; ++i) values.push_back(std::ldexp(unit(random), exponent(random)));
  for (int i = 0; i < 6000; ++i) values.push_back(std::ldexp(unit(random), i % 16));
  for (int i = 1; i < 16000; i += 7) values.push_back(static_cast<T>(i * 1.57079632679489661923L));
  return values;
}

// The distance in units in the last place. A special value, and the sign of a zero, must be exact.
template <class T>
long double distance(T got, long double exact) {
  using Limits = std::numeric_limits<T>;
  const T want = static_cast<T>(exact);
  if (std::isnan(want) || std::isnan(got)) return std::isnan(want) == std::isnan(got) ? 0 : INFINITY;
  if (std::signbit(got) != std::signbit(want)) return INFINITY;
  if (std::isinf(want) || exact == 0) return got == want ? 0 : INFINITY;
  const int exponent = std::max(std::ilogb(exact), Limits::min_exponent - 1);
  return std::abs(got - exact) / std::ldexp(1.0L, exponent - Limits::digits + 1);
}

template <class V>
void compare(const char* name, double allowed, V (*ours)(V, V), long double (*exact)(long double, long double)) {
  using T = typename V::Element;
  std::vector<T> xs = arguments<T>(1);
  std::vector<T> ys = arguments<T>(2);
  for (int i = 0; i < 34 * 34; ++i) {
    xs.push_back(T(xs[i / 34]));
    ys.push_back(T(ys[i % 34]));
  }
  for (std::size_t at = 0; at < xs.size(); at += V::size) {
    const auto count = static_cast<int>(std::min<std::size_t>(V::size, xs.size() - at));
    const V got = ours(V::load(&xs[at], count), V::load(&ys[at], count));
    for (int lane = 0; lane < count; ++lane) {
      const T x = xs[at + lane];
      const T y = ys[at + lane];
      ASSERT_LE(distance(got[lane], exact(x, y)), allowed) << name << " of " << x << ", " << y << " is " << got[lane];
    }
  }
}

#define COMPARE(allowed, ours, exact)                                                 \
  compare<TypeParam>(                                                                 \
      #ours, allowed, [](TypeParam x, [[maybe_unused]] TypeParam y) { return ours; }, \
      [](long double x, [[maybe_unused]] long double y) -> long double { return exact; })

// MinGW's own powers, sines and cosines are off by several units of a double, so they cannot judge one.
#ifdef __MINGW32__
#define NEEDS_EXACT_REFERENCE() \
  if (sizeof(typename TypeParam::Element) == 8) GTEST_SKIP() << "the C library is not exact enough"
#else
#define NEEDS_EXACT_REFERENCE() static_cast<void>(0)
#endif

template <class V>
class Math : public testing::Test {};
using Packs = testing::Types<kernels::Pack<float>, kernels::Pack<double>, kernels::Pack<float, 1>>;
TYPED_TEST_SUITE(Math, Packs, );

TYPED_TEST(Math, ExactFunctions) {
  COMPARE(0, abs(x), std::abs(x));
  COMPARE(0, floor(x), std::floor(x));
  COMPARE(0, ceil(x), std::ceil(x));
  COMPARE(0, trunc(x), std::trunc(x));
  COMPARE(0, round(x), std::nearbyint(x));
  COMPARE(0, copysign(x, y), std::copysign(x, y));
  COMPARE(0, maximum(x, y), std::isnan(y) || y > x ? y : x);
  COMPARE(0, minimum(x, y), std::isnan(y) || y < x ? y : x);
  COMPARE(0.5, sqrt(x), std::sqrt(x));
}

TYPED_TEST(Math, Exponentials) {
  COMPARE(1.5, exp(x), std::exp(x));
  COMPARE(3, expm1(x), std::expm1(x));
  COMPARE(4, sinh(x), std::sinh(x));
  COMPARE(4, cosh(x), std::cosh(x));
  COMPARE(4, tanh(x), std::tanh(x));
  COMPARE(3, sigmoid(maximum(x, -87)), 1 / (1 + std::exp(x < -87 ? 87 : -x)));
  COMPARE(2, erf(x), std::erf(x));
  COMPARE(1.5, 1 + ndtr(x), 1 + std::erfc(-x / std::sqrt(2.0L)) / 2);
  NEEDS_EXACT_REFERENCE();
  COMPARE(1, pow(x, y), std::pow(x, y));
}

TYPED_TEST(Math, VeryNegativeArgumentsGiveZeroAndNoSubnormal) {
  using T = typename TypeParam::Element;
  for (const T x : {sizeof(T) == 4 ? T(-89) : T(-711), T(-1e30), -std::numeric_limits<T>::infinity()}) {
    EXPECT_EQ(exp_flushed(TypeParam(x))[0], 0);
    EXPECT_EQ(sigmoid(TypeParam(x))[0], 0);
  }
}

TYPED_TEST(Math, Logarithms) {
  COMPARE(2, log(x), std::log(x));
  COMPARE(3, log2(x), std::log2(x));
  COMPARE(3, log10(x), std::log10(x));
  COMPARE(2, log1p(x), std::log1p(x));
  typename TypeParam::Element power = 1;
  for (int exponent = 0; exponent <= 10; ++exponent, power *= 10) EXPECT_EQ(log10(TypeParam(power))[0], exponent);
}

TYPED_TEST(Math, Trigonometry) {
  COMPARE(3, atan2(x, y), std::atan2(x, y));
  NEEDS_EXACT_REFERENCE();
  COMPARE(3, sin(x), std::sin(x));
  COMPARE(3, cos(x), std::cos(x));
}

}  // namespace
