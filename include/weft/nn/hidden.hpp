// Finds a description inside a field that `build` would only copy, so that the model would lack its parameters.
#pragma once

#include "weft/tensor/traversal.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

template <class X>
concept IsDescription = requires { typename X::WeftModule; };

template <class X>
concept DescribesTensor = requires { typename X::WeftTensor; };

// Whether F is a description, or holds or points to one. `Outer` are the types that it lies in, which it may name
// again.
template <class F, class... Outer>
constexpr bool hides_description();

// Both initialize one field of an aggregate. The second refuses a field that hides a description. They are never
// called, but clang asks for a body where the field has internal linkage.
struct AnyField {
  template <class F>
  operator F() const {
    WEFT_TRAP();
  }
};

template <class... Outer>
struct PlainField {
  template <class F>
    requires(!hides_description<F, Outer...>())
  operator F() const {
    WEFT_TRAP();
  }

 private:
  // Were it deleted, clang would go on to the first field of an F that is an aggregate.
  template <class F>
    requires(hides_description<F, Outer...>())
  operator F() const {
    WEFT_TRAP();
  }
};

template <class F, class... Fields>
concept TakesFields = requires { F{Fields{}...}; };

template <class Wanted, class>
using Instead = Wanted;

// Adds fields until F takes no more, and then tries the same number of plain ones. An array counts as its elements.
template <class F, class Plain, class... Fields>
constexpr bool aggregate_hides() {
  constexpr bool goes_on = sizeof...(Fields) < smaller<std::size_t>(sizeof(F) + 1, 128);
  if constexpr (goes_on && (!TakesFields<F, Fields...> || TakesFields<F, Fields..., AnyField>)) {
    return aggregate_hides<F, Plain, Fields..., AnyField>();
  } else {
    return TakesFields<F, Fields...> && !TakesFields<F, Instead<Plain, Fields>...>;
  }
}

template <class F>
struct TypeArguments {
  template <class... Outer>
  static constexpr bool hide = false;
};

template <template <class...> class Template, class... Arguments>
struct TypeArguments<Template<Arguments...>> {
  template <class... Outer>
  static constexpr bool hide = (hides_description<Arguments, Outer...>() || ...);
};

template <class F, class... Outer>
constexpr bool hides_description() {
  using Bare = std::remove_cv_t<std::remove_pointer_t<std::remove_all_extents_t<std::remove_reference_t<F>>>>;
  if constexpr (!std::is_same_v<Bare, F>) {
    return hides_description<Bare, Outer...>();
  } else if constexpr (!std::is_class_v<F> || (std::is_same_v<F, Outer> || ...) || !requires { sizeof(F); }) {
    return false;
  } else if constexpr (IsDescription<F> || DescribesTensor<F>) {
    return true;
  } else if constexpr (IsBuilt<F> || IsTensor<F>) {
    return false;
  } else if constexpr (IsRange<F> && requires { typename F::value_type; }) {
    return hides_description<typename F::value_type, F, Outer...>();
  } else if constexpr (std::is_aggregate_v<F>) {
    return aggregate_hides<F, PlainField<F, Outer...>>();
  } else {
    return TypeArguments<F>::template hide<F, Outer...>;
  }
}

}}  // namespace weft::detail::WEFT_CONFIG
