// Draws from gamma distributions.
#pragma once

#include "weft/kernels/context.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

// Logs, since a draw of a small shape can be too small for a float.
template <class T>
struct DrawGamma {
  static constexpr const char* name = "draw_gamma";
  static constexpr bool precompiled = true;

  const T* shapes;
  const std::int64_t* seed;
  T* logs;
  T* slopes;  // of each log by its shape, at a fixed quantile, or null
  Index count;

  constexpr Index operations() const { return 100 * count; }
  void buffers(BufferVisitor& visit) const {
    visit(shapes, count), visit(seed, 1), visit(logs, count), visit(slopes, count);
  }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
