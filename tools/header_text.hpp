// The bytes of a weight file as the text of a C++ header.
#pragma once

#include <algorithm>
#include <span>
#include <string>

namespace weft::tools {

inline bool is_identifier(std::string_view name) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  const auto is_allowed = [&](char c) { return c == '_' || is_digit(c) || ((c | 32) >= 'a' && (c | 32) <= 'z'); };
  return !name.empty() && !is_digit(name[0]) && std::ranges::all_of(name, is_allowed);
}

// A key may hold anything, and must neither end a comment nor steer a terminal.
inline std::string printable(std::string key) {
  std::ranges::replace_if(key, [](char c) { return c < ' ' || c > '~'; }, '?');
  return key;
}

// `comment` is whole lines.
inline std::string header_text(const std::string& comment, std::span<const unsigned char> bytes,
                               const std::string& name) {
  std::string text =
      comment + "// clang-format off\n#pragma once\n\nalignas(8) inline constexpr unsigned char " + name + "[] = {";
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    text += i % 28 == 0 ? "\n  " : "";
    text += std::to_string(bytes[i]);
    text += ',';
  }
  return text + "\n};\n";
}

}  // namespace weft::tools
