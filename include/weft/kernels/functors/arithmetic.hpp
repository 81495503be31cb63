// Functors for arithmetic, comparisons and choice.
#pragma once

#include "weft/kernels/functor.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

struct Neg : AnyNumber {
  static constexpr const char* name = "neg";
  static constexpr Reads reads[] = {reads_nothing};
  template <class V>
  WEFT_INLINE static V value(V x) {
    return -x;
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V&) {
    return -g;
  }
};

struct Add : AnyNumber {
  static constexpr const char* name = "add";
  static constexpr Reads reads[] = {passes_through, passes_through};
  template <class V>
  WEFT_INLINE static V value(V a, V b) {
    return a + b;
  }
};

struct Sub : AnyNumber {
  static constexpr const char* name = "sub";
  static constexpr Reads reads[] = {passes_through, reads_nothing};
  template <class V>
  WEFT_INLINE static V value(V a, V b) {
    return a - b;
  }
  template <int, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V&, const V&) {
    return g * -1;
  }
};

struct Mul : AnyNumber {
  static constexpr const char* name = "mul";
  static constexpr Reads reads[] = {reads_second, reads_first};
  template <class V>
  WEFT_INLINE static V value(V a, V b) {
    return a * b;
  }
  template <int Operand, class V>
  WEFT_INLINE static V gradient(const V& g, const V&, const V& a, const V& b) {
    return g * (Operand == 0 ? b : a);
  }
};

struct Div {
  static constexpr const char* name = "div";
  static constexpr Reads reads[] = {reads_second, reads_result | reads_second};
  template <class V>
  WEFT_INLINE static V value(V a, V b) {
    return a / b;
  }
  template <int Operand, class V>
  WEFT_INLINE static V gradient(const V& g, const V& y, const V&, const V& b) {
    return Operand == 0 ? g / b : g * (y / b) * -1;
  }
};

// Its gradient is another `where`, so it has no formula here.
struct Where : AnyNumber {
  static constexpr const char* name = "where";
  static constexpr Reads reads[] = {no_gradient, reads_first | by_ops, reads_first | by_ops};
  static constexpr bool first_is_condition = true;
  template <class V>
  WEFT_INLINE static V value(V condition, V yes, V no) {
    return where(condition != 0, yes, no);
  }
};

#define WEFT_PREDICATE(Name, op, test)                           \
  struct Name : Predicate {                                      \
    static constexpr const char* name = op;                      \
    static constexpr Reads reads[] = {no_gradient, no_gradient}; \
    template <class V>                                           \
    WEFT_INLINE static V value(V a, V b) {                       \
      return where(test, V(1), V(0));                            \
    }                                                            \
  };

WEFT_PREDICATE(Equal, "eq", a == b)
WEFT_PREDICATE(NotEqual, "ne", a != b)
WEFT_PREDICATE(Less, "lt", a < b)
WEFT_PREDICATE(LessEqual, "le", a <= b)
WEFT_PREDICATE(Greater, "gt", a > b)
WEFT_PREDICATE(GreaterEqual, "ge", a >= b)
WEFT_PREDICATE(LogicalAnd, "logical_and", (a != 0) & (b != 0))
WEFT_PREDICATE(LogicalOr, "logical_or", (a != 0) | (b != 0))
WEFT_PREDICATE(LogicalXor, "logical_xor", (a != 0) ^ (b != 0))

#undef WEFT_PREDICATE

}}  // namespace weft::detail::kernels::WEFT_RELEASE
