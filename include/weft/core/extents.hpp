// A short list of integers with no heap behind it: extents, strides or axes.
#pragma once

#include <initializer_list>
#include <type_traits>

#include "weft/core/config.hpp"

namespace weft::detail { inline namespace WEFT_RELEASE {

// One entry of a braced list, which may mix integer types without narrowing.
struct Integer {
  Index value;

  template <class T>
    requires std::is_integral_v<T>
  WEFT_INLINE constexpr Integer(T number) : value(static_cast<Index>(number)) {
    // A value that Index cannot hold must not wrap into one that looks valid.
    constexpr auto most = static_cast<Index>(~std::size_t{0} >> 1);
    if (static_cast<T>(value) != number || (value < 0 && number > 0)) value = most;
  }
};

template <class List>
concept IntegerList = requires(const List& list) {
  list.end();
  Integer(*list.begin());
};

}}  // namespace weft::detail::WEFT_RELEASE

namespace weft { inline namespace WEFT_RELEASE {

/// Up to `max_rank` integers known at run time: a tensor's extents or strides, or a list of axes.
/// It converts from one integer, a braced list, or any container of integers.
class Extents {
 public:
  WEFT_INLINE constexpr Extents() {}  // NOLINT(modernize-use-equals-default): a defaulted one leaves a symbol

  WEFT_OUTLINABLE constexpr Extents(std::initializer_list<detail::Integer> values) {
    for (const detail::Integer value : values) push_back(value.value);
  }

  template <class T>
    requires std::is_integral_v<T>
  WEFT_OUTLINABLE constexpr Extents(T value) {
    push_back(detail::Integer(value).value);
  }

  template <detail::IntegerList List>
  constexpr Extents(const List& values) {
    for (const auto value : values) push_back(detail::Integer(value).value);
  }

  WEFT_INLINE constexpr int size() const { return size_ > max_rank ? max_rank : static_cast<int>(size_); }
  WEFT_INLINE constexpr bool empty() const { return size_ == 0; }

  /// Whether it was given more than `max_rank` values. Every op refuses such a list.
  WEFT_INLINE constexpr bool overflowed() const { return size_ > max_rank; }

  WEFT_INLINE constexpr Index& operator[](Index at) { return values_[at]; }
  WEFT_INLINE constexpr Index operator[](Index at) const { return values_[at]; }
  WEFT_INLINE constexpr Index back() const { return values_[size() - 1]; }
  WEFT_INLINE constexpr const Index* begin() const { return values_; }
  WEFT_INLINE constexpr const Index* end() const { return values_ + size(); }

  WEFT_OUTLINABLE constexpr void push_back(Index value) {
    if (size_ < max_rank) values_[size_] = value;
    if (size_ <= max_rank) ++size_;
  }

  WEFT_OUTLINABLE friend constexpr bool operator==(const Extents& a, const Extents& b) {
    if (a.size_ != b.size_) return false;
    for (int i = 0; i < a.size(); ++i) {
      if (a[i] != b[i]) return false;
    }
    return true;
  }

 private:
  Index values_[max_rank]{};
  Index size_ = 0;  // so wide that the class has no padding
};

}}  // namespace weft::WEFT_RELEASE

namespace weft::detail { inline namespace WEFT_RELEASE {

// The product of extents[first, last).
WEFT_OUTLINABLE constexpr Index product(const Extents& extents, int first = 0, int last = max_rank) {
  Index count = 1;
  for (int i = first; i < smaller(last, extents.size()); ++i) count *= extents[i];
  return count;
}

// extents[first, last).
constexpr Extents part(const Extents& extents, int first, int last = max_rank) {
  Extents result;
  for (int i = first; i < smaller(last, extents.size()); ++i) result.push_back(extents[i]);
  return result;
}

constexpr Extents joined(Extents front, const Extents& back) {
  for (const Index value : back) front.push_back(value);
  if (back.overflowed()) front.push_back(0);
  return front;
}

constexpr Extents repeated(int count, Index value) {
  Extents result;
  for (int i = 0; i < count; ++i) result.push_back(value);
  return result;
}

constexpr Extents without(const Extents& extents, int at) {
  return joined(part(extents, 0, at), part(extents, at + 1));
}

constexpr Extents inserted(const Extents& extents, int at, Index value) {
  return joined(joined(part(extents, 0, at), value), part(extents, at));
}

constexpr Extents replaced(Extents extents, int at, Index value) {
  extents[at] = value;
  return extents;
}

}}  // namespace weft::detail::WEFT_RELEASE
