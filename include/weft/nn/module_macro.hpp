// WEFT_MODULE. What it expands to is explained in nn/module.hpp and nn/fields.hpp.
#pragma once

#include "weft/core/each.hpp"

WEFT_SYSTEM_HEADER  // as in core/each.hpp

// A field is looked up only when a model is built, so that a misspelt one is not reported for each use here.
#define WEFT_FIELD_KIND(Self, field) ::weft::detail::FieldOf<decltype(::weft::detail::Later<Self, WeftT>::field)>
#define WEFT_REQUIRE_FIELD(Self, field) typename WEFT_FIELD_KIND(Self, field);
#define WEFT_DECLARE_FIELD(Self, field) typename WEFT_FIELD_KIND(Self, field)::template Built<WeftT, WeftD> field;
#define WEFT_MAKE_FIELD(Self, field) \
  WEFT_FIELD_KIND(Self, field)::template make<WeftT, WeftD>(weft_source.field, weft_maker),
#define WEFT_VISIT_FIELD(Self, field) \
  weft_action(static_cast<WEFT_FIELD_KIND(Self, field)*>(nullptr), #field, weft_modules.field...);

#define WEFT_MODULE_FIELDS(Self, ...)                                                                                 \
  using WeftModule = void;                                                                                            \
  [[maybe_unused]] static constexpr const char* weft_name = #Self;                                                    \
  template <class WeftT>                                                                                              \
  static constexpr bool weft_has_fields = requires {                                                                  \
    WEFT_EACH(WEFT_REQUIRE_FIELD, Self, __VA_ARGS__) typename WeftT;                                                  \
  };                                                                                                                  \
  template <class WeftSelf, class WeftT, class WeftD>                                                                 \
  struct WeftBuilt : ::weft::detail::twin::Module<WeftSelf, WeftBuilt<WeftSelf, WeftT, WeftD>, WeftT, WeftD> {        \
    WEFT_EACH(WEFT_DECLARE_FIELD, Self, __VA_ARGS__)                                                                  \
  };                                                                                                                  \
  template <class WeftSelf, class WeftT, class WeftD, class WeftSource, class WeftMaker>                              \
  static WeftBuilt<WeftSelf, WeftT, WeftD> weft_make([[maybe_unused]] const WeftSource& weft_source,                  \
                                                     [[maybe_unused]] WeftMaker& weft_maker) {                        \
    return {{}, WEFT_EACH(WEFT_MAKE_FIELD, Self, __VA_ARGS__)};                                                       \
  }                                                                                                                   \
  template <class WeftT, class... WeftModules>                                                                        \
  static void weft_fields([[maybe_unused]] const WeftT& weft_action, [[maybe_unused]] WeftModules&... weft_modules) { \
    WEFT_EACH(WEFT_VISIT_FIELD, Self, __VA_ARGS__)                                                                    \
  }                                                                                                                   \
  static_assert(true)

/// `WEFT_MODULE(Name, fields...)` makes the struct that it stands in a module. List every field that `forward`
/// reads, at most 64, after they are declared. A field is a `nn::Param`, a `nn::Buffer`, a module, an array,
/// vector, optional, variant or map of those, or a plain value, which is copied.
#define WEFT_MODULE(...) WEFT_MODULE_FIELDS(__VA_ARGS__, )
