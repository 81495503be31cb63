// What an op uses on tensors without their shapes: checks, new tensors, copies and launches. Nothing here records.
#pragma once

#include "weft/tensor/precompile.hpp"
#include "weft/tensor/tensor.hpp"
#include "weft/tensor/transfer.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

template <class T, class D>
using Any = Tensor<AnyShape, T, D>;

template <class X>
inline constexpr bool is_tensor = false;
template <class S, class T, class D>
inline constexpr bool is_tensor<Tensor<S, T, D>> = true;

template <class X>
concept IsTensor = is_tensor<X>;

template <class X>
using ShapeOf = typename X::shape_type;
template <class X>
using ElementOf = typename X::value_type;
template <class X>
using DeviceOf = typename X::device_type;

// The type that D's commonest kernels take in place of T.
template <class T, class D>
using Computed = std::conditional_t<computes_halves<D>, T, Wide<T>>;

// Whether T is a floating-point type that D's elementwise kernels take as it is.
template <class T, class D>
inline constexpr bool is_computed = is_floating<T> && std::is_same_v<T, Computed<T, D>>;

template <class S, class T, class D>
const Any<T, D>& erased(const Tensor<S, T, D>& x) {
  if constexpr (std::is_same_v<S, AnyShape>) {
    return x;
  } else {
    return Access::state(x);
  }
}

template <class S, class T, class D>
const Handle& handle_of(const Tensor<S, T, D>& x) {
  return Access::state(erased(x));
}

template <class S, class T, class D>
Handle& handle_of(Tensor<S, T, D>& x) {
  return const_cast<Handle&>(handle_of(std::as_const(x)));
}

template <class S, class T, class D>
Handle handle_of(Tensor<S, T, D>&& x) {
  return std::move(handle_of(x));
}

// The caller vouches for the shape and the element type.
template <class T, class D, class S = AnyShape>
Tensor<S, T, D> from_handle(Handle node) {
  return Access::make<Tensor<S, T, D>>(std::move(node));
}

// The caller vouches for the shape.
template <class S, class T, class D>
Tensor<S, T, D> shaped(Any<T, D> x) {
  return from_handle<T, D, S>(handle_of(std::move(x)));
}

template <class T, class D>
Any<T, D> absent() {
  return from_handle<T, D>(Handle::absent());
}

// Null for an invalid or absent tensor.
template <IsTensor X>
Node* node_of(const X& x) {
  return handle_of(x).get();
}

template <IsTensor X>
const Layout& layout_of(const X& x) {
  return handle_of(x)->layout;
}

// As `x.shape()`, for code that does the same at any extents. A tracer is not told that they were read.
template <IsTensor X>
const Extents& shape_of(const X& x) {
  return (x.valid() ? layout_of(x) : no_layout).extents;
}

// For a kernel's arguments. Null for an absent tensor.
template <IsTensor X>
ElementOf<X>* data_of(const X& x) {
  return x.valid() ? elements_of<ElementOf<X>>(*handle_of(x)) : nullptr;
}

// For a function that reads its operands before it applies an op: `if (!usable("matmul", a, b)) return {};`
template <IsTensor... X>
bool usable(const char* op, const X&... tensors) {
  return (tensors.valid() && ...) || fail_on_invalid(op);
}

template <IsTensor... X>
bool usable_or_absent(const char* op, const X&... tensors) {
  return ((tensors.valid() || handle_of(tensors).is_absent()) && ...) || fail_on_invalid(op);
}

// Uninitialized elements on the device of `beside`, in `order` or, if that is empty, row-major.
template <class T, IsTensor X>
Any<T, DeviceOf<X>> allocate(const char* op, const X& beside, const Extents& extents, const Extents& order = {}) {
  if (!beside.valid()) return fail_on_invalid(op);
  return from_handle<T, DeviceOf<X>>(allocate_node(op, handle_of(beside)->device, extents, order, sizeof(T)));
}

// Runs a kernel on the device of `beside`, which is usually its result. False if that is invalid.
template <IsTensor X, class Kernel>
bool launch(const X& beside, const char* op, const Kernel& kernel) {
  return beside.valid() && launch(device_of<DeviceOf<X>>(*node_of(beside)), op, kernel);
}

template <class T, class D>
bool fill_elements(const char* op, const Any<T, D>& to, std::type_identity_t<T> value) {
  return to.valid() && fill_node<T, D>(op, *node_of(to), value);
}

template <class T, IsTensor X>
Any<T, DeviceOf<X>> filled(const char* op, const X& beside, const Extents& extents, std::type_identity_t<T> value,
                           const Extents& order = {}) {
  auto result = allocate<T>(op, beside, extents, order);
  if (!fill_elements(op, result, value)) return {};
  return result;
}

// `from` must broadcast to `to`, and must not overlap it.
template <class To, class From, class D>
bool copy_elements(const char* op, const Any<To, D>& to, const Any<From, D>& from) {
  return to.valid() && from.valid() && copy_node<To, From, D>(op, *node_of(to), *node_of(from));
}

// `x` itself if it is absent, or has no gaps and lies in `order`. Otherwise such a copy, which no tape follows.
template <class T, class D>
Any<T, D> in_order(const char* op, const Any<T, D>& x, const Extents& order) {
  if (!x.valid() || is_dense(layout_of(x), order)) return x;
  return from_handle<T, D>(copied_node<T, T, D>(op, *node_of(x), order));
}

template <class T, class D>
Any<T, D> row_major(const char* op, const Any<T, D>& x) {
  return in_order(op, x, {});
}

// A view that no tape follows. The caller vouches that it stays inside `x`.
template <class T, class D>
Any<T, D> raw_view(const char* op, const Any<T, D>& x, const Layout& layout, Index offset = 0) {
  if (!x.valid()) return {};
  return from_handle<T, D>(view_node(op, *node_of(x), layout, offset * static_cast<Index>(sizeof(T))));
}

WEFT_PRECOMPILE(fill_node)
WEFT_PRECOMPILE(move_node)
WEFT_PRECOMPILE(read_element)
WEFT_PRECOMPILE(read_elements)
WEFT_PRECOMPILE(write_elements)
WEFT_PRECOMPILE(in_order)

}}  // namespace weft::detail::WEFT_CONFIG
