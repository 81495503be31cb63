// Evenly spaced numbers, and evenly spaced places folded into an axis.
#pragma once

#include "weft/kernels/context.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

// T is float, double or int64.
template <class T>
struct Progression {
  static constexpr const char* name = "progression";
  static constexpr bool precompiled = true;

  T* out;
  Index count;
  T first;
  T step;
  Index turn;  // elements from this one on are counted back from `last`, so that both ends are exact
  T last;

  constexpr Index operations() const { return count; }

  void buffers(BufferVisitor& visit) const { visit(out, count); }

  // V is a pack of one T.
  template <class V>
  WEFT_INLINE T at(Index i) const {
    const bool front = i < turn;
    return (V(front ? first : last) + V(static_cast<T>(front ? i : i + 1 - count)) * V(step))[0];
  }
};

// How a place outside an axis is brought into it.
enum class Border { reflect, replicate, circular };

// Writes the places from `first` on. None is more than `extent`, which is positive, outside the axis.
template <class T>
struct FoldedPlaces {
  static constexpr const char* name = "folded_places";
  static constexpr bool precompiled = true;

  T* out;
  Index count;
  Index first;
  Index extent;
  Border border;

  constexpr Index operations() const { return count; }

  void buffers(BufferVisitor& visit) const { visit(out, count); }

  WEFT_INLINE constexpr Index at(Index i) const {
    const Index place = first + i;
    const Index edge = larger<Index>(smaller(place, extent - 1), 0);
    if (place == edge || border == Border::replicate) return edge;
    if (border == Border::reflect) return edge - (place - edge);
    return place < 0 ? place + extent : place - extent;
  }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
