// Moves elements between nodes, and between a node and the host. Nothing here records.
#pragma once

#include "weft/device/launch.hpp"
#include "weft/kernels/cpu/all.hpp"
#include "weft/tensor/listener.hpp"

#ifdef WEFT_HAS_CUDA
#include "weft/device/cuda_launch.hpp"
#include "weft/kernels/cuda.hpp"
#endif

namespace weft::detail { inline namespace WEFT_CONFIG {

template <class D>
typename D::WeftState& device_of(const Node& node) {
  return static_cast<typename D::WeftState&>(*node.device);
}

// Walks in the order of `to`'s memory. `from` broadcasts to it.
WEFT_NOINLINE inline kernels::Walk<2> plan_copy(const Layout& to, const Layout& from) {
  kernels::Walk<2> walk{to.extents, {to.strides, broadcast_strides(from, to.extents)}};
  walk.simplify(memory_order(to));
  return walk;
}

// `from` must broadcast to `to`, and must not overlap it.
template <class To, class From, class D>
WEFT_NOINLINE bool copy_node(const char* op, const Node& to, const Node& from) {
  const kernels::Copy<To, From> kernel{
      elements_of<To>(to), elements_of<const From>(from), {}, plan_copy(to.layout, from.layout)};
  return launch(device_of<D>(to), op, kernel);
}

template <class T, class D>
WEFT_NOINLINE bool fill_node(const char* op, const Node& to, T value) {
  const kernels::Copy<T, T> kernel{elements_of<T>(to), nullptr, value, plan_copy(to.layout, {})};
  return launch(device_of<D>(to), op, kernel);
}

// New elements on the same device, with no gaps, in `order` or, if that is empty, row-major.
template <class To, class From, class D>
WEFT_NOINLINE Handle copied_node(const char* op, const Node& from, const Extents& order) {
  Handle to = allocate_node(op, from.device, from.layout.extents, order, sizeof(To));
  if (!to || !copy_node<To, From, D>(op, *to, from)) return {};
  return to;
}

// As `copy_node`, for two that may overlap.
template <class T, class D>
bool move_node(const char* op, const Node& to, const Node& from) {
  if (!may_overlap(to, from, sizeof(T))) return copy_node<T, T, D>(op, to, from);
  const Handle apart = copied_node<T, T, D>(op, from, {});
  return apart && copy_node<T, T, D>(op, to, *apart);
}

// The offset of the element at `position`, or of the only one if that is null. -1 after an error.
WEFT_NOINLINE inline Index find_element(const char* op, const Node* node, const Extents* position) {
  if (node == nullptr) {
    fail_on_invalid(op);
    return -1;
  }
  const Layout& layout = node->layout;
  if (position == nullptr) {
    if (layout.count() == 1) return 0;
    fail(ErrorCode::shape_mismatch, op, ": ", layout.extents, " is not one element");
    return -1;
  }
  Index offset = position->size() == layout.rank() && !position->overflowed() ? 0 : -1;
  for (int axis = 0; offset >= 0 && axis < layout.rank(); ++axis) {
    const Index at = (*position)[axis] < 0 ? (*position)[axis] + layout.extents[axis] : (*position)[axis];
    offset = at >= 0 && at < layout.extents[axis] ? offset + at * layout.strides[axis] : -1;
  }
  if (offset < 0) fail(ErrorCode::out_of_range, op, ": ", *position, " is not in ", layout.extents);
  return offset;
}

// NaN or 0 after an error.
template <class T, class D>
T read_element(const char* op, const Node* node, const Extents* position) {
  T value = convert<T>(is_floating<T> ? not_a_number<float> : 0.0F);
  if (const Index offset = find_element(op, node, position); offset >= 0 && begin_read(op, *node)) {
    const T* element = elements_of<const T>(*node) + offset;
    read_on_host(*node->device, element, sizeof(T), [&](const T* on_host) { value = *on_host; });
  }
  return value;
}

inline bool check_count(const char* op, const Node* node, std::size_t count) {
  if (node == nullptr) return fail_on_invalid(op);
  if (static_cast<std::size_t>(node->layout.count()) == count) return true;
  return fail(ErrorCode::shape_mismatch, op, ": ", node->layout.extents, " has ", node->layout.count(),
              " elements, and was given ", count);
}

// The host's `values` as a row-major node that lives on the stack.
inline Node host_node(const Node& like, const void* values) {
  const Extents& extents = like.layout.extents;
  const Layout layout{extents, dense_strides(extents)};
  return {layout, 1, like.device, nullptr, const_cast<void*>(values)};
}

template <class T>
std::size_t size_in_bytes(const Node& node) {
  return static_cast<std::size_t>(node.layout.count()) * sizeof(T);
}

// Where the device's kernels can reach the host's memory, a copy either way is one of them.
template <class T, class D>
bool copy_to_host(const char* op, T* values, const Node& node) {
  if constexpr (shares_host_memory<D>) {
    return move_node<T, D>(op, host_node(node, values), node);
  } else {
    if (is_row_major(node.layout)) return download(op, *node.device, values, node.data, size_in_bytes<T>(node));
    const Handle dense = copied_node<T, T, D>(op, node, {});
    return dense && copy_to_host<T, D>(op, values, *dense);
  }
}

template <class T, class D>
bool copy_from_host(const char* op, const Node& node, const T* values) {
  if constexpr (shares_host_memory<D>) {
    return move_node<T, D>(op, node, host_node(node, values));
  } else {
    if (is_row_major(node.layout)) return upload(op, *node.device, node.data, values, size_in_bytes<T>(node));
    const Handle dense = allocate_node(op, node.device, node.layout.extents, {}, sizeof(T));
    return dense && copy_from_host<T, D>(op, *dense, values) && copy_node<T, T, D>(op, node, *dense);
  }
}

template <class T, class D>
WEFT_NOINLINE bool read_elements(const char* op, const Node* node, T* values, std::size_t count) {
  return check_count(op, node, count) && begin_read(op, *node) && copy_to_host<T, D>(op, values, *node);
}

template <class T, class D>
WEFT_NOINLINE bool write_elements(const char* op, Node* node, const T* values, std::size_t count) {
  return check_count(op, node, count) && check_not_capturing(op) && begin_write(op, node) &&
         copy_from_host<T, D>(op, *node, values);
}

// Hands the elements out for writing, for good. Null after an error.
inline void* expose(const char* op, Node* node, unsigned char element_size) {
  if (!check_not_capturing(op) || !begin_write(op, node)) return nullptr;
  node->owner->storage = Storage::exposed;
  node->owner->unseen_size = element_size;
  return node->data;
}

}}  // namespace weft::detail::WEFT_CONFIG
