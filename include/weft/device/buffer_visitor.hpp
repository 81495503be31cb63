// How a kernel tells a capture and a profile which memory it touches, and how it fuses.
#pragma once

#include <type_traits>

#include "weft/core/layout.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

// A kernel's `buffers` calls it with each of its pointer fields, null or not, and how many elements it touches there.
// A const pointer is read. Any other may be read and written.
class BufferVisitor {
 public:
  template <class T>
  void operator()(T* const& field, Index count) {
    visit(&field, count * static_cast<Index>(sizeof(T)), !std::is_const_v<T>);
  }

  // For a pointer whose type does not say it all.
  template <class T>
  void writes_if(bool writes, T* const& field, Index count) {
    visit(&field, count * static_cast<Index>(sizeof(T)), writes);
  }

  // `field` is the address of a pointer.
  virtual void visit(const void* field, Index bytes, bool writes) = 0;

 protected:
  ~BufferVisitor() = default;
};

// What a kernel's `fusing` returns. Elementwise kernels may then follow it through a result that is dense, and that it
// writes in full. If its body hands them no block of that (see kernels/fusion.hpp), they run as one pass after it.
struct Fusing {
  const void* result = nullptr;  // the address of the field
  std::size_t element_size = 0;

  // An elementwise kernel can follow another. It has a bit here for each pointer that is not null, in the order of
  // `buffers`, which is set if position p of its walk is element p there. Its result comes last.
  bool elementwise = false;
  unsigned in_step = 0;

  // Which part of an Ending (see kernels/fusion.hpp) does all its work, if any. It then reads one array in step.
  enum class Part : char { none, norm, bounds };
  Part part = Part::none;
  bool in_place = false;
  float low = 0, high = 0;

  Fusing() = default;
  template <class T>
  Fusing(T* const& field) : result(&field), element_size(sizeof(T)) {}
};

// How many elements a walk meets, if each counts once.
constexpr Index distinct_count(const Extents& extents, const Extents& strides) {
  Index count = 1;
  for (int axis = 0; axis < extents.size(); ++axis) count *= strides[axis] != 0 ? extents[axis] : 1;
  return count;
}

}}  // namespace weft::detail::kernels::WEFT_RELEASE
