// Numbers and users' names as text, the same in every locale.
#pragma once

#include <charconv>
#include <string>
#include <string_view>

#include "weft/io/utf8.hpp"

namespace weft::detail { inline namespace WEFT_RELEASE {

// The shortest digits that read back as `value`.
inline std::string exact_digits(double value) {
  char digits[32];
  return {digits, std::to_chars(digits, std::end(digits), value).ptr};
}

inline std::string fixed_digits(double value, int decimals) {
  char digits[352];
  return {digits, std::to_chars(digits, std::end(digits), value, std::chars_format::fixed, decimals).ptr};
}

// Valid UTF-8 on one line, with nothing that a terminal or an XML reader would act on or refuse.
inline std::string printable(std::string_view text) {
  std::string result;
  for (std::size_t first = 0, at = 0; first < text.size(); first = at) {
    std::int32_t point = files::next_point(text, at);
    if (point < 0) at = first + 1;
    if (point < 0 || point == 0xFFFE || point == 0xFFFF) point = 0xFFFD;
    files::append_utf8(result, point < 0x20 || (point >= 0x7F && point < 0xA0) ? ' ' : point);
  }
  return result;
}

}}  // namespace weft::detail::WEFT_RELEASE
