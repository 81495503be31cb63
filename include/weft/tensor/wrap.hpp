// Tensors over the caller's own memory, with no copy. The memory must outlive the tensor and its views.
//
// Const memory cannot be written and is never copied: a backward pass fails if it has changed since the tape saved it.
// Other memory may change at any time, so a tape copies what it saves of it.
#pragma once

#include "weft/tensor/creation.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// `available` is how many elements stand at `data`, or dyn if nobody knows. Empty strides are row-major.
WEFT_NOINLINE inline Handle wrap_node(const char* op, DeviceState* device, const void* data, Index available,
                                      Layout layout, std::size_t element_size, Storage storage) {
  if (!check_not_capturing(op, "wrap the memory outside the step, which then sees it change")) return {};
  if (layout.strides.empty() && available != dyn) {
    const Verdict verdict = infer_extents(layout.extents, available);
    if (verdict.problem != nullptr) return refuse(op, verdict, available, " values for ", layout.extents);
    layout.extents = verdict.extents;
  }
  if (!check_extents(op, layout.extents, element_size)) return {};
  if (layout.strides.empty()) layout.strides = dense_strides(layout.extents);
  bool fits = layout.strides.size() == layout.rank() && !layout.strides.overflowed();
  Index last = 0;
  for (int axis = 0; fits && axis < layout.rank(); ++axis) {
    Index reach = 0;
    fits = layout.strides[axis] >= 0 && !WEFT_PRODUCT_OVERFLOWS(layout.strides[axis], layout.extents[axis], reach) &&
           !WEFT_SUM_OVERFLOWS(last, reach, last);
  }
  if (!fits || (available != dyn && span_of(layout) > available)) {
    return fail(ErrorCode::invalid_argument, op, ": the strides ", layout.strides, " for ", layout.extents,
                " must be one for each axis, not negative, and inside the memory");
  }
  if (layout.count() == 0) return allocate_node(op, device, layout.extents, {}, element_size);
  if (data == nullptr) return fail(ErrorCode::invalid_argument, op, ": the pointer for ", layout.extents, " is null");
  Handle node = make_node(op, device, layout, const_cast<void*>(data));
  if (!node) return {};
  node->storage = storage;
  node->unseen_size = static_cast<unsigned char>(element_size);
  return node;
}

// A pointer, or something that is contiguous and outlives the call: an array, a vector, a span.
template <class Memory>
concept Wrappable =
    std::is_pointer_v<std::remove_reference_t<Memory>> ||
    (Contiguous<Memory> && (std::is_lvalue_reference_v<Memory> || requires { typename Memory::element_type; }));

template <class S, class Memory>
auto wrap_memory(const Cpu& device, Memory& memory, const Layout& layout) {
  const auto wrap = [&]<class Element>(Element* data, Index available) {
    using T = std::remove_const_t<Element>;
    const Storage storage = std::is_const_v<Element> ? Storage::read_only : Storage::exposed;
    Handle node = wrap_node("wrap", state_of(device), data, available, layout, sizeof(T), storage);
    return checked<S>("wrap", from_handle<T, Cpu>(std::move(node)));
  };
  if constexpr (std::is_pointer_v<Memory>) {
    return wrap(memory, dyn);
  } else {
    return wrap(std::data(memory), static_cast<Index>(std::size(memory)));
  }
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// `wrap<Shape<2, 3>>(dev, memory)`: a row-major tensor over an array, vector, span or pointer. One dyn extent
/// is inferred, and with no Shape there is one axis.
template <class S = Shape<dyn>, detail::Wrappable Memory>
auto wrap(const Cpu& device, Memory&& memory) {
  static_assert(detail::is_static<S> || !std::is_pointer_v<std::remove_reference_t<Memory>>,
                "wrap: a pointer has no size, so give the extents");
  return detail::wrap_memory<S>(device, memory, {detail::extents_or_flat<S>, {}});
}

/// `wrap(dev, memory, {n, 3})`. `strides` count elements, and are row-major if they are left out.
template <class S = void, detail::Wrappable Memory, std::size_t Rank>
auto wrap(const Cpu& device, Memory&& memory, const detail::Integer (&size)[Rank], const Extents& strides = {}) {
  using Result = std::conditional_t<std::is_void_v<S>, detail::DynamicShape<Rank>, S>;
  return detail::wrap_memory<Result>(device, memory, {detail::listed(size), strides});
}

template <class S = AnyShape, detail::Wrappable Memory, detail::IntegerList List>
auto wrap(const Cpu& device, Memory&& memory, const List& size, const Extents& strides = {}) {
  return detail::wrap_memory<S>(device, memory, {size, strides});
}

template <class S = Shape<dyn>, detail::Wrappable Memory>
auto wrap(Memory&& memory) {
  return wrap<S>(default_device(), memory);
}

template <class S = void, detail::Wrappable Memory, std::size_t Rank>
auto wrap(Memory&& memory, const detail::Integer (&size)[Rank], const Extents& strides = {}) {
  return wrap<S>(default_device(), memory, size, strides);
}

}}  // namespace weft::WEFT_CONFIG
