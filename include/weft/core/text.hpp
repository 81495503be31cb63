// Builds messages from words, numbers and shapes, in any locale, and with no heap where there is none.
#pragma once

#include <string_view>
#include <type_traits>

#include "weft/core/dtype.hpp"
#include "weft/core/extents.hpp"

#ifndef WEFT_FREESTANDING
#include <charconv>
#include <string>
#endif

namespace weft::detail { inline namespace WEFT_CONFIG {

#ifdef WEFT_FREESTANDING

// Keeps the start of what is appended to it.
class Text {
 public:
  constexpr void append(const char* words, std::size_t length) {
    for (std::size_t i = 0; i < length && size_ + 1 < sizeof letters_; ++i) letters_[size_++] = words[i];
    letters_[size_] = '\0';
  }
  constexpr void resize(std::size_t length) { letters_[size_ = smaller(size_, length)] = '\0'; }
  constexpr const char* c_str() const { return letters_; }
  constexpr std::size_t size() const { return size_; }
  constexpr operator std::string_view() const { return {letters_, size_}; }

 private:
  char letters_[124]{};
  std::size_t size_ = 0;
};

#else

using Text = std::string;

#endif

// One part of a message. It refers to its value, so that a call that can fail stays a few instructions.
class Piece {
 public:
  Piece(const char* words) : value_(words), write_(write_words) {}
  Piece(const Extents& extents) : value_(&extents), write_(write_extents) {}

  template <class T>
    requires std::is_integral_v<T>
  Piece(const T& number) : value_(&number), write_(write_integer<T>) {}

  template <class T>
    requires is_real<T>
  Piece(const T& number) : value_(&number), write_(write_real<T>) {}

  template <class T>
    requires(std::is_class_v<T> && std::is_convertible_v<const T&, std::string_view>)
  Piece(const T& words) : value_(&words), write_(write_view<T>) {}

  void append_to(Text& text) const { write_(text, value_); }

 private:
  WEFT_COLD static void write_words(Text& text, const void* value) {
    const std::string_view words = static_cast<const char*>(value);
    text.append(words.data(), words.size());
  }

  template <class T>
  WEFT_COLD static void write_view(Text& text, const void* value) {
    const std::string_view words = *static_cast<const T*>(value);
    text.append(words.data(), words.size());
  }

  template <class Unsigned>
  static char take_digit(Unsigned& number) {
    unsigned digit = 0;
    if constexpr (sizeof(Unsigned) > sizeof(std::size_t)) {  // long division, since the library's takes 700 bytes
      for (std::size_t bit = 0; bit < 8 * sizeof number; ++bit) {
        digit = 2 * digit + static_cast<unsigned>(number >> (8 * sizeof number - 1));
        number = 2 * number + (digit >= 10 ? 1 : 0);
        if (digit >= 10) digit -= 10;
      }
    } else {
      digit = static_cast<unsigned>(number % 10);
      number /= 10;
    }
    return static_cast<char>('0' + digit);
  }

  template <class T>
  WEFT_COLD static void write_integer(Text& text, const void* value) {
    const auto number = +*static_cast<const T*>(value);
    auto rest = static_cast<std::make_unsigned_t<std::remove_const_t<decltype(number)>>>(number);
    const bool negative = std::is_signed_v<T> && number < decltype(number){};
    if (negative) rest = 0 - rest;
    char digits[21];
    std::size_t first = sizeof digits;
    do {
      digits[--first] = take_digit(rest);
    } while (rest != 0);
    if (negative) digits[--first] = '-';
    text.append(digits + first, sizeof digits - first);
  }

  template <class T>
  WEFT_COLD static void write_real(Text& text, const void* value) {
    const T number = *static_cast<const T*>(value);
#ifdef WEFT_FREESTANDING  // The library's conversion needs a heap, so this one gives millionths.
    const auto millionths = convert<std::int32_t>(static_cast<float>(number) * 1e6F);
    write_integer<std::int32_t>(text, &millionths);
    write_words(text, "e-6");
#else
    char digits[32];
    text.append(digits, std::to_chars(digits, digits + sizeof digits, number).ptr);
#endif
  }

  WEFT_COLD static void write_extents(Text& text, const void* value) {
    const auto& extents = *static_cast<const Extents*>(value);
    write_words(text, "[");
    for (const Index& extent : extents) {
      if (&extent != extents.begin()) write_words(text, ", ");
      write_integer<Index>(text, &extent);
    }
    write_words(text, extents.overflowed() ? ", ...]" : "]");
  }

  const void* value_;
  void (*write_)(Text&, const void*);
};

WEFT_COLD inline void append(Text& text, std::initializer_list<Piece> pieces) {
  for (const Piece& piece : pieces) piece.append_to(text);
}

}}  // namespace weft::detail::WEFT_CONFIG
