// The part of JSON that a file's header needs: objects, arrays, strings and counts. It needs no heap or locale.
#pragma once

#include "weft/io/bytes.hpp"
#include "weft/io/utf8.hpp"

namespace weft::detail::files { inline namespace WEFT_CONFIG {

// Writes `text` as a JSON string.
WEFT_NOINLINE inline void put_string(Output& output, std::string_view text) {
  output.put("\"");
  std::size_t written = 0;
  std::size_t at = 0;
  while (at < text.size()) {
    const std::int32_t point = next_point(text, at);
    if (point < 0) return static_cast<void>(fail(ErrorCode::invalid_argument, "a name or a value is not UTF-8"));
    if (point >= 0x20 && point != '"' && point != '\\') continue;
    output.put({text.data() + written, at - 1 - written});
    const char control[] = {'\\', 'u', '0', '0', point < 0x10 ? '0' : '1', "0123456789abcdef"[point & 0xF]};
    output.put(point < 0x20 ? std::string_view(control, sizeof control) : point == '"' ? "\\\"" : "\\\\");
    written = at;
  }
  output.put({text.data() + written, at - written});
  output.put("\"");
}

// `text` in quotes, for a message: control characters stay text, and a long one is cut.
WEFT_COLD inline Text in_quotes(std::string_view text) {
  constexpr std::size_t most = 300;
  Text result;
  result.append("\"", 1);
  for (const char letter : std::string_view(text.data(), smaller(text.size(), most))) {
    result.append(static_cast<unsigned char>(letter) < 0x20 || letter == 0x7F ? "?" : &letter, 1);
  }
  append(result, {text.size() > most ? "...\"" : "\""});
  return result;
}

// Reads values in the order that the caller expects them, so no input can make it recurse. After a fault it
// stands at the end.
class JsonReader {
 public:
  // The text is `size` bytes of `input`, from `first` on.
  void start(const Input& input, Index first, Index size) {
    input_ = &input;
    first_ = first;
    size_ = size;
    at_ = buffered_from_ = buffered_to_ = 0;
  }

  // Takes `token` if it comes next.
  WEFT_NOINLINE bool accept(char token) {
    skip_space();
    return take(token);
  }

  bool require(char token) {
    const char quote[] = {'\'', token, '\'', '\0'};
    return accept(token) || expected(quote);
  }

  // After an item: whether another follows before `close`.
  bool continues(char close) {
    return accept(',') || (!accept(close) && expected(close == '}' ? "',' or '}'" : "',' or ']'"));
  }

  bool accept_null() { return accept('n') && ((take('u') && take('l') && take('l')) || expected("null")); }

  WEFT_NOINLINE bool read_string(Text& text) {
    text.resize(0);
    if (!accept('"')) return expected("a string");
    while (!take('"')) {
      if (peek() < 0x20) return expected("the end of the string");
      const Index start = at_;
      const bool escaped = take('\\');
      const std::int32_t point = escaped ? read_escape() : decode_utf8(next(), [&] { return next(); });
      if (point < 0 && !escaped) at_ = start;
      if (point < 0) return !escaped && expected("UTF-8");
      append_utf8(text, point);
    }
    return true;
  }

  bool read_key(Text& text) { return read_string(text) && require(':'); }

  // An array of whole numbers from 0 to the largest Index.
  WEFT_NOINLINE bool read_counts(Extents& counts) {
    counts = {};
    if (!require('[') || accept(']')) return !failing();
    do {
      skip_space();
      const Index start = at_;
      const bool zero_leads = peek() == '0';
      Index count = 0;
      bool fits = true;
      while (fits && peek() >= '0' && peek() <= '9') {
        fits = !WEFT_PRODUCT_OVERFLOWS(count, 10, count) && !WEFT_SUM_OVERFLOWS(count, next() - '0', count);
      }
      if (!fits || at_ == start || (zero_leads && at_ > start + 1)) {
        at_ = start;
        return expected("a whole number that fits an Index");
      }
      counts.push_back(count);
    } while (continues(']'));
    return !failing();
  }

  bool read_end() {
    skip_space();
    return at_ == size_ || expected("the end");
  }

 private:
  WEFT_COLD bool expected(const char* what) {
    const Index at = std::exchange(at_, size_);
    return fail(ErrorCode::bad_format, "expected ", what, " at byte ", at, " of the JSON");
  }

  // -1 at the end.
  int peek() { return at_ < size_ && (at_ < buffered_to_ || refill()) ? buffer_[at_ - buffered_from_] : -1; }

  WEFT_NOINLINE bool refill() {
    buffered_from_ = at_;
    buffered_to_ = at_ + smaller(buffer_bytes, size_ - at_);
    if (input_->read(first_ + at_, room_at(buffer_, buffered_to_ - at_))) return true;
    at_ = size_;
    return false;
  }

  int next() {
    const int letter = peek();
    if (letter >= 0) ++at_;
    return letter;
  }

  bool take(char token) { return peek() == token && next() >= 0; }

  void skip_space() {
    for (int letter = peek(); letter == ' ' || letter == '\t' || letter == '\n' || letter == '\r'; letter = peek()) {
      ++at_;
    }
  }

  std::int32_t read_four_hex_digits() {
    std::int32_t unit = 0;
    for (int i = 0; i < 4; ++i) {
      const int letter = next();
      const int lower = letter | 0x20;
      const int digit = letter >= '0' && letter <= '9' ? letter - '0' : lower >= 'a' ? lower - 'a' + 10 : 16;
      if (digit > 15) return expected("four hexadecimal digits") ? 0 : -1;
      unit = unit << 4 | digit;
    }
    return unit;
  }

  // The code point that follows a backslash, or -1 after an error.
  std::int32_t read_escape() {
    if (take('u')) {
      const std::int32_t first = read_four_hex_digits();
      if (first < 0xD800 || first >= 0xE000) return first;
      const std::int32_t second = first < 0xDC00 && take('\\') && take('u') ? read_four_hex_digits() : 0;
      if (second >= 0xDC00 && second < 0xE000) return 0x10000 + ((first - 0xD800) << 10) + (second - 0xDC00);
      return expected("a pair of surrogates") ? 0 : -1;
    }
    for (int i = 0; i < 8; ++i) {
      if (take("\"\\/bfnrt"[i])) return "\"\\/\b\f\n\r\t"[i];
    }
    return expected("an escape") ? 0 : -1;
  }

  const Input* input_ = nullptr;
  Index first_ = 0;
  Index size_ = 0;
  Index at_ = 0;
  Index buffered_from_ = 0;
  Index buffered_to_ = 0;
  unsigned char buffer_[buffer_bytes];
};

}}  // namespace weft::detail::files::WEFT_CONFIG
