// Zeroes the bytes of a plain struct that belong to no field.
#pragma once

#include "weft/core/plain_struct.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

template <class X>
void clear_padding(void* object) {
  if constexpr (std::is_scalar_v<X> || std::has_unique_object_representations_v<X>) {
    return;
  } else if constexpr (std::is_array_v<X>) {
    for (auto& item : *static_cast<X*>(object)) clear_padding<std::remove_extent_t<X>>(&item);
  } else if constexpr (PlainStruct<X>) {
    auto* next = static_cast<unsigned char*>(object);
    const auto clear_up_to = [&](void* field, std::size_t bytes) {
      for (; next != field; ++next) *next = 0;
      next += bytes;
    };
    with_fields(*static_cast<X*>(object), [&]<class... Fields>(Fields&... fields) {
      ((clear_up_to(&fields, sizeof(Fields)), clear_padding<Fields>(&fields)),
       ...);  // NOLINT(bugprone-sizeof-expression)
    });
    clear_up_to(static_cast<X*>(object) + 1, 0);
  } else {
    static_assert(sizeof(X) <= 2,
                  "a kernel's arguments are numbers, pointers, and arrays and structs of up to 16 of those");
  }
}

}}  // namespace weft::detail::WEFT_CONFIG
