// The part of JSON that a file's header needs: objects, arrays, strings and counts. No locale affects it.
#pragma once

#include <charconv>
#include <string>
#include <string_view>

#include "weft/core/error.hpp"

namespace weft::detail::inline WEFT_CONFIG {

// The length of the longest prefix that is UTF-8, which excludes overlong forms and surrogates.
inline std::size_t utf8_prefix(std::string_view text) {
  for (std::size_t at = 0; at < text.size();) {
    const auto lead = static_cast<unsigned char>(text[at]);
    const std::size_t rest = lead < 0x80 ? 0 : lead < 0xE0 ? 1 : lead < 0xF0 ? 2 : 3;
    if (rest > 0 && (lead < 0xC0 || lead > 0xF4 || rest >= text.size() - at)) return at;
    std::uint32_t point = lead & (0x3FU >> rest);
    for (const char letter : text.substr(at + 1, rest)) {
      if ((letter & 0xC0) != 0x80) return at;
      point = point << 6 | (letter & 0x3FU);
    }
    constexpr std::uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    if (point < least[rest] || point > 0x10FFFF || (point >= 0xD800 && point < 0xE000)) return at;
    at += rest + 1;
  }
  return text.size();
}

inline void append_utf8(std::string& text, std::uint32_t point) {
  const int rest = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  constexpr std::uint32_t leads[] = {0, 0xC0, 0xE0, 0xF0};
  text += static_cast<char>(leads[rest] | point >> 6 * rest);
  for (int i = rest - 1; i >= 0; --i) text += static_cast<char>(0x80 | (point >> 6 * i & 0x3F));
}

// `text` as a JSON string.
inline std::string json_string(std::string_view text) {
  std::string result = "\"";
  for (const char letter : text) {
    if (static_cast<unsigned char>(letter) < 0x20) {
      result += letter < 0x10 ? "\\u000" : "\\u001";
      result += "0123456789abcdef"[letter & 0xF];
    } else {
      if (letter == '"' || letter == '\\') result += '\\';
      result += letter;
    }
  }
  return result += '"';
}

// Reads values in the order that the caller expects them, so no input can make it recurse. After the first
// fault it keeps that fault, and every read gives nothing.
class JsonReader {
 public:
  explicit JsonReader(std::string_view text) : text_(text) {
    if (const std::size_t good = utf8_prefix(text); good < text.size()) {
      at_ = good;
      expected("UTF-8");
    }
  }

  const Status& status() const { return status_; }

  template <class... Pieces>
  void refuse(ErrorCode code, const Pieces&... pieces) {
    if (status_.ok()) status_ = failure(code, pieces...);
    at_ = text_.size();
  }

  // Takes `token` if it comes next.
  bool accept(std::string_view token) {
    skip_space();
    return take(token);
  }

  // Calls `read_value(key)` for each member.
  template <class Action>
  void read_object(const Action& read_value) {
    read_list("{", "}", [&] {
      std::string key = read_string();
      if (!accept(":")) return expected("':'");
      read_value(std::move(key));
    });
  }

  template <class Action>
  void read_array(const Action& read_element) {
    read_list("[", "]", read_element);
  }

  std::string read_string() {
    std::string result;
    if (!accept("\"")) expected("a string");
    while (status_.ok() && !take("\"")) {
      if (at_ == text_.size() || static_cast<unsigned char>(text_[at_]) < 0x20) {
        expected("the end of the string");
      } else if (take("\\")) {
        append_utf8(result, read_escape());
      } else {
        result += text_[at_++];
      }
    }
    return result;
  }

  // A whole number from 0 to the largest Index.
  Index read_count() {
    skip_space();
    std::size_t count = 0;
    const char* first = text_.data() + at_;
    const auto [last, error] = std::from_chars(first, text_.data() + text_.size(), count);
    if (error != std::errc{} || count > static_cast<std::size_t>(highest<Index>) ||
        (*first == '0' && last > first + 1)) {
      expected("a whole number from 0 to ", highest<Index>);
      return 0;
    }
    at_ += static_cast<std::size_t>(last - first);
    return static_cast<Index>(count);
  }

  void read_end() {
    skip_space();
    if (at_ < text_.size()) expected("the end");
  }

 private:
  template <class... Pieces>
  void expected(const Pieces&... pieces) {
    refuse(ErrorCode::bad_format, "expected ", pieces..., " at byte ", at_, " of the JSON");
  }

  void skip_space() { at_ = smaller(text_.find_first_not_of(" \t\n\r", at_), text_.size()); }

  bool take(std::string_view token) {
    if (!text_.substr(at_).starts_with(token)) return false;
    at_ += token.size();
    return true;
  }

  template <class Action>
  void read_list(const char* open, const char* close, const Action& read_item) {
    if (!accept(open)) return expected("'", open, "'");
    if (accept(close)) return;
    do {
      read_item();
    } while (accept(","));
    if (!accept(close)) expected("',' or '", close, "'");
  }

  std::uint32_t read_four_hex_digits() {
    std::uint32_t unit = 0;
    const std::string_view digits = text_.substr(at_, 4);
    if (std::from_chars(digits.data(), digits.data() + digits.size(), unit, 16).ptr - digits.data() == 4) {
      at_ += 4;
    } else {
      expected("four hexadecimal digits");
    }
    return unit;
  }

  // The code point that follows a backslash.
  std::uint32_t read_escape() {
    if (take("u")) {
      const std::uint32_t first = read_four_hex_digits();
      if (first < 0xD800 || first >= 0xE000) return first;
      const std::uint32_t second = first < 0xDC00 && take("\\u") ? read_four_hex_digits() : 0;
      if (second >= 0xDC00 && second < 0xE000) return 0x10000 + ((first - 0xD800) << 10) + (second - 0xDC00);
      expected("a pair of surrogates");
      return 0;
    }
    constexpr std::string_view letters = "\"\\/bfnrt";
    constexpr std::string_view meanings = "\"\\/\b\f\n\r\t";
    for (std::size_t i = 0; i < letters.size(); ++i) {
      if (take(letters.substr(i, 1))) return static_cast<std::uint32_t>(meanings[i]);
    }
    expected("an escape");
    return 0;
  }

  std::string_view text_;
  std::size_t at_ = 0;
  Status status_;
};

}  // namespace weft::detail::inline WEFT_CONFIG
