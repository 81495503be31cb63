// From arrays to the tensors of one kind of device, and back. This folder is compiled once for each kind.
#pragma once

#include "graph/primitives.hpp"
#include "weft/ops/primitives.hpp"

namespace weft::detail::dynamic {
#ifdef WEFT_HAS_CUDA
inline namespace on_cuda {
using Device = Cuda;
#else
inline namespace on_cpu {
using Device = Cpu;
#endif

inline constexpr int kind = Home::kind_of<Device>;

template <class T>
using Of = Any<T, Device>;

// Absent for one that is left out.
template <class T>
Of<T> typed(In x) {
  if (!x) return absent<T, Device>();
  if (x.type != dtype_of<T>) {
    refuse_with(ErrorCode::invalid_argument, "an input is ", element_type(x.type).name, " where it needs ",
                dtype_name<T>());
  }
  return from_handle<T, Device>(x.node);
}

template <class T>
Of<T> typed(In x, const Of<T>& /*like*/) {
  return typed<T>(x);
}

template <class S, class T>
Array untyped(Tensor<S, T, Device> x) {
  return {handle_of(std::move(x)), dtype_of<T>};
}

// Gives `body(T{})` for the one of `Types` that is `type`.
template <class... Types>
Array for_type(DType type, const auto& body) {
  Array result;
  if (((type == dtype_of<Types> && (result = body(Types{}), true)) || ...)) return result;
  if (type == DType::none) refuse_with(ErrorCode::invalid_argument, "an input that it needs is left out");
  refuse_with(ErrorCode::unsupported, "it does not take elements of ", element_type(type).name);
}

template <class... Types>
Array on(In x, const auto& body) {
  return for_type<Types...>(x.type, [&]<class T>(T /*element*/) { return untyped(body(typed<T>(x))); });
}

Array on_floats(In x, const auto& body) { return on<float, double>(x, body); }
Array on_numbers(In x, const auto& body) { return on<float, double, std::int64_t>(x, body); }
Array on_all(In x, const auto& body) { return on<float, double, std::int64_t, bool>(x, body); }

void install_elementwise();
void install_movement();
void install_layers();
void install_numerics();

}  // namespace on_cuda or on_cpu
}  // namespace weft::detail::dynamic
