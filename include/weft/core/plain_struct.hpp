// Takes a user's plain struct apart into its fields.
#pragma once

#include <type_traits>

#include "weft/core/config.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

template <class Derived>
struct AnyBase {
  template <class Base>
    requires(std::is_base_of_v<Base, Derived> && !std::is_same_v<Base, Derived>)
  operator Base() const;
};

// -1 unless X is an aggregate with no base and at most 16 fields. Each `{}` initializes one field, even an array.
template <class X>
constexpr int field_count() {
#define WEFT_TAKES(count, ...)                       \
  else if constexpr (requires { X{__VA_ARGS__}; }) { \
    return count;                                    \
  }
  if constexpr (std::is_empty_v<X>) {
    return 0;
  } else if constexpr (!std::is_aggregate_v<X> || requires { X{AnyBase<X>{}}; }) {
    return -1;
  }
  WEFT_TAKES(-1, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {})
  WEFT_TAKES(16, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {})
  WEFT_TAKES(15, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {})
  WEFT_TAKES(14, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {})
  WEFT_TAKES(13, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {})
  WEFT_TAKES(12, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {})
  WEFT_TAKES(11, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {})
  WEFT_TAKES(10, {}, {}, {}, {}, {}, {}, {}, {}, {}, {})
  WEFT_TAKES(9, {}, {}, {}, {}, {}, {}, {}, {}, {})
  WEFT_TAKES(8, {}, {}, {}, {}, {}, {}, {}, {})
  WEFT_TAKES(7, {}, {}, {}, {}, {}, {}, {})
  WEFT_TAKES(6, {}, {}, {}, {}, {}, {})
  WEFT_TAKES(5, {}, {}, {}, {}, {})
  WEFT_TAKES(4, {}, {}, {}, {})
  WEFT_TAKES(3, {}, {}, {})
  WEFT_TAKES(2, {}, {})
  WEFT_TAKES(1, {})
#undef WEFT_TAKES
  return -1;
}

template <class X>
concept PlainStruct = field_count<std::remove_const_t<X>>() >= 0;

// Calls `action(fields...)`, unless there are none.
template <PlainStruct X, class Action>
void with_fields([[maybe_unused]] X& x, [[maybe_unused]] const Action& action) {
#define WEFT_FIELDS(count, ...)                                   \
  if constexpr (field_count<std::remove_const_t<X>>() == count) { \
    auto& [__VA_ARGS__] = x;                                      \
    action(__VA_ARGS__);                                          \
  }
  WEFT_FIELDS(1, a)
  WEFT_FIELDS(2, a, b)
  WEFT_FIELDS(3, a, b, c)
  WEFT_FIELDS(4, a, b, c, d)
  WEFT_FIELDS(5, a, b, c, d, e)
  WEFT_FIELDS(6, a, b, c, d, e, f)
  WEFT_FIELDS(7, a, b, c, d, e, f, g)
  WEFT_FIELDS(8, a, b, c, d, e, f, g, h)
  WEFT_FIELDS(9, a, b, c, d, e, f, g, h, i)
  WEFT_FIELDS(10, a, b, c, d, e, f, g, h, i, j)
  WEFT_FIELDS(11, a, b, c, d, e, f, g, h, i, j, k)
  WEFT_FIELDS(12, a, b, c, d, e, f, g, h, i, j, k, l)
  WEFT_FIELDS(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  WEFT_FIELDS(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  WEFT_FIELDS(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  WEFT_FIELDS(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
#undef WEFT_FIELDS
}

}}  // namespace weft::detail::WEFT_CONFIG
