// Copies, conversions and fills between any two layouts.
#pragma once

#include "weft/kernels/walk.hpp"

// X(To, From)
#define WEFT_PRECOMPILED_COPIES(X) \
  X(float, float)                  \
  X(double, double)                \
  X(std::int64_t, std::int64_t)    \
  X(bool, bool)                    \
  X(float, double)                 \
  X(double, float)                 \
  X(float, float16)                \
  X(float16, float)                \
  X(float, bfloat16)               \
  X(bfloat16, float)               \
  X(float, std::uint8_t)

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

template <class To, class From>
struct Copy {
  static constexpr const char* name = "copy";
#define WEFT_ROW(A, B) (std::is_same_v<To, A> && std::is_same_v<From, B>) ||
  static constexpr bool precompiled = WEFT_PRECOMPILED_COPIES(WEFT_ROW) false;
#undef WEFT_ROW

  To* to;
  const From* from;  // null to fill with `value`
  From value;
  Walk<2> walk;  // to, from; a stride of the source may be negative

  constexpr Index operations() const { return 0; }

  void buffers(BufferVisitor& visit) const {
    visit(to, walk.count(0));
    visit(from, walk.count(1));
  }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
