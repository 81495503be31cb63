// Copies and conversions, and the two that every op's typed wrapper makes.
#pragma once

#include "weft/ops/pass.hpp"

namespace weft { inline namespace WEFT_CONFIG {

/// The same values as type U; `x` itself if it has that type. Floats are cut towards 0 to make integers,
/// saturate at the integer's limits, and give 0 for NaN.
template <class U, class S, class T, class D>
Tensor<S, U, D> cast(const Tensor<S, T, D>& x) {
  if constexpr (std::is_same_v<T, U>) {
    return x;
  } else {
    return detail::shaped<S>(detail::copy_any<U>("cast", detail::erased(x)));
  }
}

/// A copy with elements of its own, in the same memory order.
template <class S, class T, class D>
Tensor<S, T, D> clone(const Tensor<S, T, D>& x) {
  return detail::shaped<S>(detail::copy_any<T>("clone", detail::erased(x)));
}

/// `x` itself if it is row-major with no gaps, and otherwise such a copy.
template <class S, class T, class D>
Tensor<S, T, D> contiguous(const Tensor<S, T, D>& x) {
  if (x.valid() && detail::is_row_major(detail::layout_of(x))) return x;
  return detail::shaped<S>(detail::copy_any<T>("contiguous", detail::erased(x), &detail::in_row_major));
}

/// `x` itself if it is on `device`, and otherwise a row-major copy there, through which gradients flow.
template <detail::Device To, class S, class T, class From>
Tensor<S, T, To> to(const To& device, const Tensor<S, T, From>& x) {
  if constexpr (std::is_same_v<To, From>) {
    if (x.valid() && x.device() == device) return x;
  }
  return detail::shaped<S>(detail::apply("to", detail::TransferOp<To, From>{device, x.device()}, detail::erased(x)));
}

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

// The type of an optional tensor that is left out, or given as {}.
struct None {};

template <class X>
concept MaybeTensor = IsTensor<X> || std::is_same_v<X, None>;

// The shape of an optional tensor, for a ShapeRule: `Otherwise` if it is left out.
template <class X, class Otherwise>
using ShapeOr = ShapeOf<std::conditional_t<IsTensor<X>, X, Tensor<Otherwise>>>;

template <class T, class U, class D, class E>
constexpr bool check_same_kind() {
  static_assert(std::is_same_v<D, E>, "the op's tensors are on different kinds of device: use to(device, x)");
  static_assert(std::is_same_v<T, U> || !std::is_same_v<D, E>,
                "the op's tensors have different element types: use cast<T>(x)");
  return std::is_same_v<T, U> && std::is_same_v<D, E>;
}

// Whether X has the element type and device of `First`. If not, the program does not compile.
template <class First, class X>
inline constexpr bool same_kind = check_same_kind<ElementOf<First>, ElementOf<X>, DeviceOf<First>, DeviceOf<X>>();

// Stands for the first tensor of an op whose kernels have 16-bit forms on a device that `computes_halves`.
template <class X>
struct Native {
  using value_type = ElementOf<X>;
  using device_type = DeviceOf<X>;
  using Operand = Computed<value_type, device_type>;
};

// Likewise where they have such forms on every device.
template <class X>
struct AsStored : Native<X> {
  using Operand = ElementOf<X>;
};

template <class First>
struct OperandOf : std::type_identity<Wide<ElementOf<First>>> {};

template <class First>
  requires requires { typename First::Operand; }
struct OperandOf<First> : std::type_identity<typename First::Operand> {};

// `x` as an erased op takes it, beside the op's first tensor: with no shape, and 16-bit floats as float, unless
// `First` says otherwise. An absent tensor stays absent, and None becomes one.
template <class First, MaybeTensor X>
decltype(auto) operand(const X& x) {
  using T = typename OperandOf<First>::type;
  if constexpr (std::is_same_v<X, None>) {
    return absent<T, DeviceOf<First>>();
  } else if constexpr (!same_kind<First, X>) {
    return Any<T, DeviceOf<First>>();
  } else if constexpr (!std::is_same_v<T, ElementOf<X>>) {
    return handle_of(x).is_absent() ? absent<T, DeviceOf<First>>() : cast<T>(erased(x));
  } else {
    return erased(x);
  }
}

// What the functions of a quantized weight take for `x`, whatever its own type. Such a weight itself stays as it is.
template <class T, class D>
decltype(auto) for_quantized(const Any<T, D>& x) {
  if constexpr (std::is_same_v<T, float>) {
    return handle_of(x);
  } else {
    return Handle(!x.valid() || quantized_of(node_of(x)) != nullptr ? handle_of(x) : handle_of(cast<float>(x)));
  }
}

template <class T, class D>
Any<T, D> from_quantized(Handle y) {
  if constexpr (std::is_same_v<T, float>) {
    return from_handle<T, D>(std::move(y));
  } else {
    return y ? cast<T>(from_handle<float, D>(std::move(y))) : from_handle<T, D>(std::move(y));
  }
}

// An erased op's result with the shape S, and as a 16-bit float again if `operand` widened `First`.
template <class S, class First, class T, class D>
auto result(Any<T, D> y) {
  if constexpr (is_half<ElementOf<First>> && std::is_same_v<T, float>) {
    return shaped<S>(cast<ElementOf<First>>(y));
  } else {
    return shaped<S>(std::move(y));
  }
}

}}  // namespace weft::detail::WEFT_CONFIG
