// Moves elements between a GPU and the host, and from one device to another. Nothing here records.
#pragma once

#include "weft/tensor/elements.hpp"

#ifdef WEFT_HAS_CUDA
#include "weft/device/cuda_launch.hpp"
#endif

namespace weft::detail { inline namespace WEFT_CONFIG {

template <class T>
std::size_t size_in_bytes(const Node& node) {
  return static_cast<std::size_t>(node.layout.count()) * sizeof(T);
}

#ifdef WEFT_HAS_CUDA

template <class T>
bool copy_to_host(CudaState& device, const char* op, T* values, const Node& node) {
  if (is_row_major(node.layout)) return device.download(op, values, node.data, size_in_bytes<T>(node));
  const Handle dense = copied_node<T, T, Cuda>(op, node, {});
  return dense && device.download(op, values, dense->data, size_in_bytes<T>(node));
}

template <class T>
bool copy_from_host(CudaState& device, const char* op, const Node& node, const T* values) {
  if (is_row_major(node.layout)) return device.upload(op, node.data, values, size_in_bytes<T>(node));
  const Handle dense = allocate_node(op, &device, node.layout.extents, {}, sizeof(T));
  return dense && device.upload(op, dense->data, values, size_in_bytes<T>(node)) &&
         copy_node<T, T, Cuda>(op, node, *dense);
}

#endif

// Copies `from`, on a device of the kind From, into `to`, which is new and row-major, on one of the kind To.
template <class T, class To, class From>
WEFT_NOINLINE bool transfer_node(const char* op, const Node& to, const Node& from) {
  await_writes(*from.owner);
  if constexpr (std::is_same_v<To, Cpu> && std::is_same_v<From, Cpu>) {
    return copy_node<T, T, Cpu>(op, to, from);
  } else if constexpr (std::is_same_v<To, Cpu>) {
    return copy_to_host(device_of<From>(from), op, static_cast<T*>(to.data), from);
  } else if constexpr (std::is_same_v<From, Cpu>) {
    if (is_row_major(from.layout)) return copy_from_host(device_of<To>(to), op, to, elements_of<const T>(from));
    const Handle dense = copied_node<T, T, Cpu>(op, from, {});
    return dense && transfer_node<T, To, Cpu>(op, to, *dense);
  } else {
    if (&device_of<To>(to).runtime == &device_of<From>(from).runtime) return copy_node<T, T, To>(op, to, from);
    bool read = false;
    const auto fetch = [&](T* values) { read = copy_to_host(device_of<From>(from), op, values, from); };
    return write_from_host(device_of<To>(to), static_cast<T*>(to.data), size_in_bytes<T>(to), fetch) && read;
  }
}

}}  // namespace weft::detail::WEFT_CONFIG
