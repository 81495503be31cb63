// Moves elements from one device to another. Nothing here records.
#pragma once

#include "weft/tensor/elements.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// Copies `from`, on a device of the kind From, into `to`, which is new and row-major, on one of the kind To.
template <class T, class To, class From>
WEFT_NOINLINE bool transfer_node(const char* op, const Node& to, const Node& from) {
  await_writes(*from.owner);
  if constexpr (shares_host_memory<To> && shares_host_memory<From>) {
    return copy_node<T, T, To>(op, to, from);
  } else if constexpr (shares_host_memory<To>) {
    return copy_to_host<T, From>(op, static_cast<T*>(to.data), from);
  } else if constexpr (shares_host_memory<From>) {
    if (is_row_major(from.layout)) return copy_from_host<T, To>(op, to, elements_of<const T>(from));
    const Handle dense = copied_node<T, T, From>(op, from, {});
    return dense && transfer_node<T, To, From>(op, to, *dense);
  } else {
    if (queue_of(device_of<To>(to)) == queue_of(device_of<From>(from))) return copy_node<T, T, To>(op, to, from);
    const HostMirror mirror(op, *to.device, to.data, size_in_bytes<T>(to));
    return mirror.data() != nullptr && copy_to_host<T, From>(op, static_cast<T*>(mirror.data()), from) &&
           mirror.store();
  }
}

}}  // namespace weft::detail::WEFT_CONFIG
