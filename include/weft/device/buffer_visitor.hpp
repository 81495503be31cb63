// How a kernel tells a capture and a profile which memory it touches.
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

// How many elements a walk meets, if each counts once.
constexpr Index distinct_count(const Extents& extents, const Extents& strides) {
  Index count = 1;
  for (int axis = 0; axis < extents.size(); ++axis) count *= strides[axis] != 0 ? extents[axis] : 1;
  return count;
}

}}  // namespace weft::detail::kernels::WEFT_RELEASE
