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
  using Word = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;
  auto bits = WEFT_BIT_CAST(Word, value);
#if WEFT_FAST_MATH && defined(__clang__)
  if (!std::is_constant_evaluated()) [&] { asm("" : "+r"(bits)); }();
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

// Tells element types apart at run time. `none` stands where there are no elements, as for a number among operands.
enum class DType : unsigned char {
  none,
  float16,
  bfloat16,
  float32,
  float64,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  boolean
};

struct ElementType {
  const char* name;         // PyTorch's
  const char* stored_name;  // in a safetensors file
  char kind;                // as in NumPy: f, i, u or b. It is ? for a type of a file's that no tensor can have
  unsigned char bits;

  constexpr Index bytes() const { return bits / 8; }
};

// In the order of DType, without `none`.
inline constexpr ElementType element_types[] = {
    {"float16", "F16", 'f', 16}, {"bfloat16", "BF16", 'f', 16}, {"float32", "F32", 'f', 32},
    {"float64", "F64", 'f', 64}, {"int8", "I8", 'i', 8},        {"int16", "I16", 'i', 16},
    {"int32", "I32", 'i', 32},   {"int64", "I64", 'i', 64},     {"uint8", "U8", 'u', 8},
    {"uint16", "U16", 'u', 16},  {"uint32", "U32", 'u', 32},    {"uint64", "U64", 'u', 64},
    {"bool", "BOOL", 'b', 8}};

constexpr const ElementType& element_type(DType type) { return element_types[static_cast<int>(type) - 1]; }

constexpr DType dtype_in_table(const ElementType& type) { return static_cast<DType>(&type - element_types + 1); }

// The first type of this kind and size, so float16 for a float of two bytes. `none` if there is no such type.
constexpr DType find_dtype(char kind, std::size_t bytes) {
  for (const ElementType& type : element_types) {
    if (type.kind == kind && type.bits == 8 * bytes) return dtype_in_table(type);
  }
  return DType::none;
}

template <class T>
inline constexpr DType dtype_of = find_dtype(is_floating<T>        ? 'f'
                                             : std::is_signed_v<T> ? 'i'
                                                                   : 'u',
                                             sizeof(T));
template <>
inline constexpr DType dtype_of<bfloat16> = DType::bfloat16;
template <>
inline constexpr DType dtype_of<bool> = DType::boolean;

// It is worked out when compiling, so that a message does not link the table.
template <class T>
consteval const char* dtype_name() {
  return element_type(dtype_of<T>).name;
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
