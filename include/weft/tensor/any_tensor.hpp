// A tensor whose element type is known only at run time.
#pragma once

#include "weft/tensor/erased.hpp"

namespace weft { inline namespace WEFT_CONFIG {

/// Holds a tensor of any shape and element type on a device of type D. It is the same variable as the tensor that it
/// was made from, so it shares the elements, and gradients pass through it. Ops take `as_tensor<T>(any)`.
template <class D>
class AnyTensorOn {
 public:
  using device_type = D;

  /// An invalid one, to be assigned or loaded later.
  AnyTensorOn() = default;

  template <class S, class T>
  AnyTensorOn(const Tensor<S, T, D>& x) : state_{detail::Access::state(detail::erased(x)), detail::dtype_of<T>} {}

  bool valid() const { return static_cast<bool>(state_.node); }

  /// PyTorch's name for the element type: "float32", "int64", "bool". It is empty for an invalid tensor.
  std::string_view dtype() const { return valid() ? detail::element_type(state_.type).name : ""; }

  /// Whether the elements are of type T.
  template <class T>
  bool holds() const {
    return valid() && state_.type == detail::dtype_of<T>;
  }

  int rank() const { return untyped().rank(); }
  Extents shape() const { return untyped().shape(); }
  Index size(Index axis) const { return untyped().size(axis); }
  Index numel() const { return untyped().numel(); }
  D device() const { return untyped().device(); }

 private:
  friend struct detail::Access;

  // For what does not depend on the element type.
  Tensor<AnyShape, bool, D> untyped() const { return detail::from_handle<bool, D>(state_.node); }

  struct State {
    detail::WatchedHandle node;
    detail::DType type = detail::DType::none;
  } state_;
};

/// An `AnyTensorOn` the CPU.
using AnyTensor = AnyTensorOn<Cpu>;

/// The tensor that `any` holds. It is an error if its elements are of another type: nothing is converted.
template <class T, class D>
Tensor<AnyShape, T, D> as_tensor(const AnyTensorOn<D>& any) {
  if (!any.valid()) return detail::fail_on_invalid("as_tensor");
  if (any.template holds<T>()) return detail::from_handle<T, D>(detail::Access::state(any).node);
  return detail::fail(ErrorCode::invalid_argument, "as_tensor: the tensor ", any.shape(), " is ", any.dtype(), ", not ",
                      detail::dtype_name<T>());
}

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

template <class X>
inline constexpr bool is_any_tensor = false;
template <class D>
inline constexpr bool is_any_tensor<AnyTensorOn<D>> = true;

template <class X>
  requires is_any_tensor<std::remove_const_t<X>>
std::conditional_t<std::is_const_v<X>, const Handle&, Handle&> handle_of(X& x) {
  return Access::state(x).node;
}

// The caller vouches for the element type.
template <class D>
AnyTensorOn<D> any_from(Handle node, DType type) {
  AnyTensorOn<D> any;
  handle_of(any) = std::move(node);
  Access::state(any).type = type;
  return any;
}

// Of a Tensor or an AnyTensor. That of an invalid AnyTensor is bool.
template <class X>
DType dtype_in([[maybe_unused]] const X& x) {
  if constexpr (is_any_tensor<X>) {
    return x.valid() ? Access::state(x).type : DType::boolean;
  } else {
    return dtype_of<ElementOf<X>>;
  }
}

}}  // namespace weft::detail::WEFT_CONFIG
