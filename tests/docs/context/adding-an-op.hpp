// The two parts of the page's op that it does not show.
#pragma once

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

template <class T>
struct ScaleRows {
  static constexpr const char* name = "scale_rows";
  static constexpr bool precompiled = true;

  const T* x;
  const T* scales;
  T* y;
  Index rows, columns;

  Index operations() const;
  void buffers(BufferVisitor& visit) const;
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE

namespace weft::detail { inline namespace WEFT_CONFIG {

constexpr Verdict scale_rows_rule(const Extents& x, const Extents& /*scales*/) { return x; }

}}  // namespace weft::detail::WEFT_CONFIG
