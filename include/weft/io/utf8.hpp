// Reads and writes UTF-8.
#pragma once

#include "weft/core/text.hpp"

namespace weft::detail::files { inline namespace WEFT_CONFIG {

// Takes one UTF-8 character that starts with `lead`, and gets the others from `next`. -1 if it is not one, which
// includes overlong forms and surrogates.
template <class Next>
std::int32_t decode_utf8(int lead, Next next) {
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

inline void append_utf8(Text& text, std::int32_t point) {
  const int rest = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  char letters[4] = {static_cast<char>((rest == 0 ? 0 : 0xFF80 >> rest) | point >> 6 * rest)};
  for (int i = 1; i <= rest; ++i) letters[i] = static_cast<char>(0x80 | (point >> 6 * (rest - i) & 0x3F));
  text.append(letters, static_cast<std::size_t>(rest) + 1);
}

// Reads the character at `at`, and moves past it. -1 if it is not UTF-8.
inline std::int32_t next_point(std::string_view text, std::size_t& at) {
  const auto next = [&] { return at < text.size() ? static_cast<unsigned char>(text[at++]) : 0; };
  return decode_utf8(next(), next);
}

// The length of the longest prefix that is UTF-8.
inline std::size_t valid_prefix(std::string_view text) {
  for (std::size_t at = 0; at < text.size();) {
    if (const std::size_t first = at; next_point(text, at) < 0) return first;
  }
  return text.size();
}

}}  // namespace weft::detail::files::WEFT_CONFIG
