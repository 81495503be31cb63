// Walks over UTF-8 text.
#pragma once

#include "weft/io/json.hpp"

namespace weft::detail::loading::inline WEFT_CONFIG {

// Reads the character at `at`, and moves past it. -1 if it is not UTF-8.
inline std::int32_t next_point(std::string_view text, std::size_t& at) {
  const auto next = [&] { return at < text.size() ? static_cast<unsigned char>(text[at++]) : 0; };
  return files::decode_utf8(next(), next);
}

// The length of the longest prefix that is UTF-8.
inline std::size_t valid_prefix(std::string_view text) {
  for (std::size_t at = 0; at < text.size();) {
    if (const std::size_t first = at; next_point(text, at) < 0) return first;
  }
  return text.size();
}

}  // namespace weft::detail::loading::inline WEFT_CONFIG
