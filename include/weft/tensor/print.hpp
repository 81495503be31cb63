// Tensors as text, the same in every locale.
#pragma once

#ifndef WEFT_FREESTANDING

#include <charconv>
#include <iosfwd>
#include <string>

#include "weft/tensor/erased.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

inline std::string extents_text(const Extents& extents) {
  std::string text;
  append(text, {extents});
  return text;
}

template <class T>
std::string element_text(T value) {
  if constexpr (std::is_same_v<T, bool>) {
    return value ? "true" : "false";
  } else if constexpr (is_floating<T>) {
    char digits[32];
    const int precision = is_half<T> ? 4 : 6;
    return {digits,
            std::to_chars(digits, digits + sizeof digits, Wide<T>(value), std::chars_format::general, precision).ptr};
  } else {
    return std::to_string(value);
  }
}

// Nested brackets with aligned columns. A large tensor shows three entries at each end of an axis.
class TensorPrinter {
 public:
  using Reader = std::string (*)(const Node& node, const Extents& position);

  TensorPrinter(const Node& node, Reader read) : node_(node), read_(read), position_(node.layout.extents) {}

  std::string text() {
    if (node_.layout.count() == 0) return "[]";
    print(0);  // finds the width of the columns
    text_.clear();
    print(0);
    return text_;
  }

 private:
  void print(int axis) {
    const int rank = position_.size();
    if (axis == rank) {
      const std::string element = read_(node_, position_);
      width_ = larger(width_, element.size());
      text_.append(width_ - element.size(), ' ').append(element);
      return;
    }
    constexpr Index edge = 3;
    const Index extent = node_.layout.extents[axis];
    const bool shortened = node_.layout.count() > 1000 && extent > 2 * edge;
    const auto breaks = static_cast<std::size_t>(rank - 1 - axis);
    std::string gap(1, ',');
    gap.append(breaks, '\n').append(breaks == 0 ? 1 : static_cast<std::size_t>(axis) + 1, ' ');
    text_ += '[';
    for (Index at = 0; at < extent; ++at) {
      if (at > 0) text_ += gap;
      if (shortened && at == edge) {
        text_.append("...").append(gap);
        at = extent - edge;
      }
      position_[axis] = at;
      print(axis + 1);
    }
    text_ += ']';
  }

  const Node& node_;
  Reader read_;
  Extents position_;
  std::size_t width_ = 0;
  std::string text_;
};

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// The elements in nested brackets, then their type and the shape: "[1.5, 2.5] float32[2]".
template <class S, class T, class D>
std::string to_string(const Tensor<S, T, D>& x) {
  if (!x.valid()) return "invalid tensor";
  if (const detail::Quantized* quantized = detail::quantized_of(detail::node_of(x)))
    return std::to_string(quantized->shape.bits) + "-bit weight" + detail::extents_text(x.shape());
  const auto read = [](const detail::Node& node, const Extents& position) {
    return detail::element_text(detail::read_element<T, D>("to_string", &node, &position));
  };
  const std::string elements = detail::TensorPrinter(*detail::node_of(x), read).text();
  return elements + " " + detail::dtype_name<T>() + detail::extents_text(x.shape());
}

template <class Traits, class S, class T, class D>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& stream, const Tensor<S, T, D>& x) {
  return stream << to_string(x);
}

/// "[2, 3]".
template <class Traits, std::same_as<Extents> List>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& stream, const List& extents) {
  return stream << detail::extents_text(extents);
}

}}  // namespace weft::WEFT_CONFIG

#endif
