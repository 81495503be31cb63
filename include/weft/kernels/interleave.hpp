// Joins the rows of a few matrices side by side.
#pragma once

#include "weft/kernels/context.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

// Everything is row-major with no gaps.
template <class T>
struct Interleave {
  static constexpr const char* name = "interleave";
  static constexpr bool precompiled = is_real<T>;
  static constexpr int most_parts = 8;

  T* out;
  Index rows;
  Index width;  // the sum of the parts'
  int count;
  const T* parts[most_parts];
  Index widths[most_parts];

  constexpr Index operations() const { return 0; }

  void buffers(BufferVisitor& visit) const {
    visit(out, rows * width);
    for (int i = 0; i < count; ++i) visit(parts[i], rows * widths[i]);
  }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
