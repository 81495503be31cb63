// The 16-bit floating-point types. They store values; arithmetic on them happens in float.
#pragma once

#include <cstdint>
#include <type_traits>

#include "weft/core/config.hpp"

namespace weft { inline namespace WEFT_RELEASE {

/// IEEE 754 half precision: 5 bits of exponent, 10 of fraction. Conversion rounds to nearest, ties to even.
struct float16 {
  std::uint16_t bits;

  float16() = default;

  template <class Number>
    requires std::is_arithmetic_v<Number>
  WEFT_INLINE constexpr float16(Number number) : bits(narrow(static_cast<float>(number))) {}

  WEFT_INLINE constexpr operator float() const {
    const std::uint32_t sign = (bits & 0x8000U) << 16;
    const std::uint32_t rest = bits & 0x7FFFU;
    if (rest < 0x0400U) return (sign != 0 ? -0x1p-24F : 0x1p-24F) * static_cast<float>(rest);
    const std::uint32_t rebias = rest >= 0x7C00U ? 0x70000000U : 0x38000000U;
    return WEFT_BIT_CAST(float, sign | ((rest << 13) + rebias));
  }

 private:
  WEFT_INLINE static constexpr std::uint16_t narrow(float value) {
    const auto whole = WEFT_BIT_CAST(std::uint32_t, value);
    const std::uint32_t rest = whole & 0x7FFFFFFFU;
    std::uint32_t result = 0;
    if (rest >= 0x477FF000U) {  // 65520 and above
      result = rest > 0x7F800000U ? 0x7E00U : 0x7C00U;
    } else if (rest >= 0x38800000U) {
      result = (rest - 0x38000000U + 0xFFFU + ((rest >> 13) & 1U)) >> 13;
    } else {  // Next to 0.5 a float's last place is 2^-24, so the addition rounds to a subnormal half.
      result = WEFT_BIT_CAST(std::uint32_t, WEFT_BIT_CAST(float, rest) + 0.5F) - 0x3F000000U;
    }
    return static_cast<std::uint16_t>(((whole >> 16) & 0x8000U) | result);
  }
};

/// The upper half of a float: 8 bits of exponent, 7 of fraction. Conversion rounds to nearest, ties to even.
struct bfloat16 {
  std::uint16_t bits;

  bfloat16() = default;

  template <class Number>
    requires std::is_arithmetic_v<Number>
  WEFT_INLINE constexpr bfloat16(Number number) : bits(narrow(static_cast<float>(number))) {}

  WEFT_INLINE constexpr operator float() const { return WEFT_BIT_CAST(float, std::uint32_t{bits} << 16); }

 private:
  WEFT_INLINE static constexpr std::uint16_t narrow(float value) {
    const auto whole = WEFT_BIT_CAST(std::uint32_t, value);
    const bool is_nan = (whole & 0x7FFFFFFFU) > 0x7F800000U;
    return static_cast<std::uint16_t>((is_nan ? whole | 0x400000U : whole + 0x7FFFU + ((whole >> 16) & 1U)) >> 16);
  }
};

}}  // namespace weft::WEFT_RELEASE
