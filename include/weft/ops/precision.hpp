// Conversions between a parameter's own element type and the one that its updates are computed in.
#pragma once

#include "weft/ops/arithmetic.hpp"
#include "weft/ops/cast.hpp"
#include "weft/tensor/traversal.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

template <class T, class W, class D>
Handle start_update(const char* op, const Handle& master, const Handle& own) {
  if (sizeof(T) > sizeof(W)) return fail(ErrorCode::unsupported, op, ": give a double its own optimizer");
  const Any<W, D> present = cast<W>(from_handle<T, D>(own));
  if constexpr (is_half<T>) {
    const Any<W, D> kept = from_handle<W, D>(master);
    return handle_of(where(cast<W>(cast<T>(kept)) == present, kept, present));
  }
  return handle_of(present);
}

template <class T, class W, class D>
void finish_update(const char* op, const Handle& master, const Node& own, const Node& working) {
  if constexpr (is_half<T>) copy_node<W, W, D>(op, *master, working);
  copy_node<T, W, D>(op, own, working);
}

template <class T, class W, class D>
const Precision& precision_between() {
  static constexpr Precision precision{
      dtype_of<T>,
      sizeof(T),
      [](const Handle& own) { return handle_of(cast<W>(from_handle<T, D>(own))); },
      [](const Handle& working) { return handle_of(cast<T>(from_handle<W, D>(working))); },
      gradient_rules<T, D>,
      start_update<T, W, D>,
      finish_update<T, W, D>};
  return precision;
}

// A parameter or its gradient, as W.
template <class W, class D>
Any<W, D> as_working(const Precision* precision, const Handle& own) {
  return from_handle<W, D>(precision != nullptr ? precision->to_working(own) : own);
}

template <class W, class D>
Handle as_own(const Precision* precision, const Any<W, D>& working) {
  return precision != nullptr ? precision->from_working(handle_of(working)) : handle_of(working);
}

}}  // namespace weft::detail::WEFT_CONFIG
