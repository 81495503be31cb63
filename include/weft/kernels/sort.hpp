// Finds the order of each line of a tensor.
#pragma once

#include "weft/kernels/walk.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

// Writes the places of each line's first `kept` elements in order. Equal ones keep their order, and NaN is the
// largest.
template <class T>
struct Sort {
  static constexpr const char* name = "sort";
  static constexpr bool precompiled = is_real<T> || std::is_same_v<T, std::int64_t>;

  const T* x;
  std::int64_t* places;
  Walk<2> lines;  // the start of each, in x and in places
  Index x_step;
  Index places_step;
  Index size;
  Index kept;
  bool descending;

  constexpr Index operations() const { return product(lines.extents) * size; }

  void buffers(BufferVisitor& visit) const {
    visit(x, product(lines.extents) * size);
    visit(places, product(lines.extents) * kept);
  }
};

template <class T>
using SortKey = std::conditional_t<sizeof(T) <= 4, std::uint32_t, std::uint64_t>;

// An unsigned number that compares as `value` should: both zeros alike, and every NaN above infinity.
template <class T>
WEFT_INLINE SortKey<T> sort_key(T value) {
  using Key = SortKey<T>;
  constexpr Key sign = Key{1} << (8 * sizeof(Key) - 1);
  if constexpr (is_real<T>) {
    const auto bits = WEFT_BIT_CAST(Key, value);
    const Key magnitude = bits & ~sign;
    const Key negative = Key{0} - bits / sign;
    return magnitude > WEFT_BIT_CAST(Key, infinity<T>) ? ~Key{0} : sign + ((magnitude ^ negative) - negative);
  } else {
    return static_cast<Key>(value) ^ (std::is_signed_v<T> ? sign : 0);
  }
}

}}  // namespace weft::detail::kernels::WEFT_RELEASE
