// Arrays in the GPU's memory, and the copies that bring one into a form that a library takes.
#pragma once

#include <optional>

#include "cuda/context.hpp"
#include "weft/kernels/copy.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

// Declares a kernel of another file, so that entry.hpp does not look for its body in this one.
#define WEFT_BORROW(...) extern template Outcome run_compiled(const kernels::__VA_ARGS__&, Context&);

WEFT_BORROW(Copy<float, float>)
WEFT_BORROW(Copy<double, double>)
WEFT_BORROW(Copy<float16, float16>)
WEFT_BORROW(Copy<bfloat16, bfloat16>)
WEFT_BORROW(Copy<float16, float>)
WEFT_BORROW(Copy<bfloat16, float>)

template <class T>
struct Strided {
  T* data;
  Layout layout;

  template <class U, class = std::enable_if_t<std::is_same_v<U, const T>>>
  operator Strided<U>() const {
    return {data, layout};
  }

  // The `count` positions from `first` along an axis. A negative axis counts from the end.
  Strided narrowed(int axis, Index first, Index count) const {
    const int at = axis < 0 ? axis + layout.rank() : axis;
    return {data + first * layout.strides[at], {replaced(layout.extents, at, count), layout.strides}};
  }

  Strided transposed() const;
};

inline Layout row_major_layout(const Extents& extents) { return {extents, dense_strides(extents)}; }

// Swaps the last two axes.
inline Layout transposed_layout(Layout layout) {
  const int last = layout.rank() - 1;
  std::swap(layout.extents[last], layout.extents[last - 1]);
  std::swap(layout.strides[last], layout.strides[last - 1]);
  return layout;
}

template <class T>
Strided<T> Strided<T>::transposed() const {
  return {data, transposed_layout(layout)};
}

// The one stride that walks the first `axes` axes in row-major order, if there is one.
inline std::optional<Index> single_stride(const Layout& layout, int axes) {
  Index stride = 0;
  Index count = 1;
  for (int axis = axes - 1; axis >= 0; --axis) {
    if (layout.extents[axis] == 1) continue;
    if (count == 1) stride = layout.strides[axis];
    if (layout.strides[axis] != stride * count) return {};
    count *= layout.extents[axis];
  }
  return stride;
}

// Sets the elements of `to` from those at the same indices of `from`, or to zeros if its data is null.
template <class To, class From>
Outcome copy_array(Context& context, const Strided<To>& to, const Strided<From>& from) {
  if (to.layout.count() == 0) return {};
  kernels::Copy<To, std::remove_const_t<From>> kernel{
      to.data, from.data, {}, {to.layout.extents, {to.layout.strides, from.layout.strides}}};
  kernel.walk.simplify(memory_order(to.layout));
  return run_compiled(kernel, context);
}

template <class T>
Outcome clear_array(Context& context, const Strided<T>& to) {
  return copy_array(context, to, Strided<const T>{nullptr, {to.layout.extents, repeated(to.layout.rank(), 0)}});
}

// An array as a library sees it: the caller's own, or a stand-in in scratch memory.
template <class T>
class Staged {
 public:
  // `wanted` is the layout of the stand-in, if one is needed. Its extents may be larger than the array's.
  Staged(Context& context, const Strided<T>& given, const std::optional<Layout>& wanted)
      : context_(context),
        given_(given),
        is_own_(!wanted),
        room_(context, wanted ? static_cast<std::size_t>(span_of(*wanted)) * sizeof(T) : 0),
        seen_(wanted ? Strided<T>{room_.as<T>(), *wanted} : given) {}

  const Strided<T>& operator*() const { return seen_; }
  const Strided<T>* operator->() const { return &seen_; }

  // One of these two comes before any use. `load` also fills a stand-in, with zeros beyond the array's extents.
  Outcome reserve() const { return room_ ? Outcome{} : room_.failure(); }

  Outcome load() const {
    if (is_own_) return {};
    WEFT_TRY(reserve());
    Strided<std::remove_const_t<T>> to{room_.as<std::remove_const_t<T>>(), seen_.layout};
    for (int axis = 0; axis < to.layout.rank(); ++axis) {
      const Index extent = given_.layout.extents[axis];
      if (extent == to.layout.extents[axis]) continue;
      WEFT_TRY(clear_array(context_, to.narrowed(axis, extent, to.layout.extents[axis] - extent)));
      to.layout.extents[axis] = extent;
    }
    return copy_array(context_, to, given_);
  }

  // Copies a stand-in back, unless the array's data is null.
  Outcome store() const { return is_own_ || given_.data == nullptr ? Outcome{} : copy_array(context_, given_, seen_); }

 private:
  Context& context_;
  Strided<T> given_;
  bool is_own_;
  Scratch room_;
  Strided<T> seen_;
};

}}  // namespace weft::detail::gpu::WEFT_RELEASE
