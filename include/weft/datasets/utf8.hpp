// Walks over UTF-8 text.
#pragma once

#include <string_view>

#include "weft/core/config.hpp"

namespace weft::detail::loading::inline WEFT_CONFIG {

// Reads the character at `at`, and moves past it. -1 if it is not UTF-8.
inline std::int32_t next_point(std::string_view text, std::size_t& at) {
  const auto next = [&] { return at < text.size() ? static_cast<unsigned char>(text[at++]) : 0; };
  const int lead = next();
  if (lead < 0x80) return lead;
  if (lead < 0xC0 || lead > 0xF4) return -1;
  const int rest = lead < 0xE0 ? 1 : lead < 0xF0 ? 2 : 3;
  std::int32_t point = lead & (0x3F >> rest);
  for (int i = 0; i < rest; ++i) {
    const int letter = next();
    if ((letter & 0xC0) != 0x80) return -1;
    point = point << 6 | (letter & 0x3F);
  }
  const std::int32_t least = rest == 1 ? 0x80 : rest == 2 ? 0x800 : 0x10000;
  return point < least || point > 0x10FFFF || (point >= 0xD800 && point < 0xE000) ? -1 : point;
}

// The length of the longest prefix that is UTF-8.
inline std::size_t valid_prefix(std::string_view text) {
  for (std::size_t at = 0; at < text.size();) {
    if (const std::size_t first = at; next_point(text, at) < 0) return first;
  }
  return text.size();
}

}  // namespace weft::detail::loading::inline WEFT_CONFIG
