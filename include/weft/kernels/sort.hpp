// Finds the order of each line of a tensor.
#pragma once

#include "weft/kernels/walk.hpp"

namespace weft::detail::kernels::inline WEFT_RELEASE {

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

}  // namespace weft::detail::kernels::inline WEFT_RELEASE
