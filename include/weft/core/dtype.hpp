// The element types of a tensor, and the conversion between any two.
#pragma once

#include <limits>
#include <type_traits>

#include "weft/core/config.hpp"
#include "weft/core/float16.hpp"

namespace weft::detail { inline namespace WEFT_RELEASE {

template <class T>
inline constexpr bool is_half = std::is_same_v<T, float16> || std::is_same_v<T, bfloat16>;

// float or double: the types that the tuned kernels compute in.
template <class T>
inline constexpr bool is_real = std::is_same_v<T, float> || std::is_same_v<T, double>;

template <class T>
inline constexpr bool is_floating = is_real<T> || is_half<T>;

template <class T>
inline constexpr bool is_element = is_floating<T> || (std::is_integral_v<T> && std::is_same_v<T, std::remove_cv_t<T>>);

template <class T>
concept Number = std::is_arithmetic_v<T> || is_half<T>;

// The type in which arithmetic on T is done.
template <class T>
using Wide = std::conditional_t<is_half<T>, float, T>;

// The type of a sum or a product of many Ts.
template <class T>
using Summed = std::conditional_t<is_floating<T>, T, std::int64_t>;

template <class T>
inline constexpr T infinity = std::numeric_limits<T>::infinity();

template <class T>
inline constexpr T not_a_number = std::numeric_limits<T>::quiet_NaN();

template <class T>
inline constexpr T highest = std::numeric_limits<T>::max();

template <class T>
inline constexpr T lowest = std::numeric_limits<T>::lowest();

// A number's bits without the sign. Unlike a comparison, no compiler's -ffast-math can reason them away.
template <class T>
WEFT_INLINE constexpr auto magnitude_bits(const T& value) {
  static_assert(is_real<T>);
  auto bits = __builtin_bit_cast(std::conditional_t < sizeof(T) == 8, std::uint64_t, std::uint32_t >, value);
#if WEFT_FAST_MATH && defined(__clang__)
  if (!__builtin_is_constant_evaluated()) [&] { asm("" : "+r"(bits)); }();
#endif
  return bits << 1U >> 1U;
}

template <class T>
WEFT_INLINE constexpr bool is_nan(const T& value) {
  return magnitude_bits(value) > magnitude_bits(T{infinity<T>});
}

template <class T>
WEFT_INLINE constexpr bool is_infinite(const T& value) {
  return magnitude_bits(value) == magnitude_bits(T{infinity<T>});
}

template <class T>
WEFT_INLINE constexpr bool is_finite(const T& value) {
  return magnitude_bits(value) < magnitude_bits(T{infinity<T>});
}

// PyTorch's name for T.
template <class T>
constexpr const char* dtype_name() {
  if constexpr (is_floating<T>) {
    if (std::is_same_v<T, bfloat16>) return "bfloat16";
    return sizeof(T) == 2 ? "float16" : sizeof(T) == 4 ? "float32" : "float64";
  } else {
    if (std::is_same_v<T, bool>) return "bool";
    const char* name = sizeof(T) == 1 ? "uint8" : sizeof(T) == 2 ? "uint16" : sizeof(T) == 4 ? "uint32" : "uint64";
    return std::is_signed_v<T> ? name + 1 : name;
  }
}

// A static_cast that is defined for every value: a float outside an integer's range saturates, and NaN gives 0.
template <class To, class From>
WEFT_INLINE constexpr To convert(From value) {
  if constexpr (WEFT_FAST_MATH && is_real<From> && std::is_integral_v<To>) {
    if (is_nan(value)) return std::is_same_v<To, bool>;
  }
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (is_half<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    if (value >= static_cast<From>(highest<To>)) return highest<To>;
    if (value > static_cast<From>(lowest<To>)) return static_cast<To>(value);
    return value < 0 ? lowest<To> : To{0};
  } else {
    return static_cast<To>(value);
  }
}

}}  // namespace weft::detail::WEFT_RELEASE
