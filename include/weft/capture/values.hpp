// Walks the arguments and the result of a captured function.
#pragma once

#include "weft/core/plain_struct.hpp"
#include "weft/tensor/any_tensor.hpp"
#include "weft/tensor/traversal.hpp"

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

// Calls `on_tensor(tensor)` for each tensor in `value`, and `on_word(bits)` for each number and each length.
template <class X, class OnTensor, class OnWord>
void for_each_part(X& value, const OnTensor& on_tensor, const OnWord& on_word) {
  using Plain = std::remove_const_t<X>;
  [[maybe_unused]] const auto each = [&](auto&... parts) { (for_each_part(parts, on_tensor, on_word), ...); };
  if constexpr (IsTensor<Plain> || is_any_tensor<Plain>) {
    on_tensor(value);
  } else if constexpr ((std::is_arithmetic_v<Plain> || std::is_enum_v<Plain>) && sizeof(Plain) <= 8) {
    std::uint64_t bits = 0;
    WEFT_LIBC(memcpy)(&bits, &value, sizeof value);
    on_word(bits);
  } else if constexpr (requires { value.has_value() && (*value, true); }) {
    on_word(value.has_value());
    if (value.has_value()) each(*value);
  } else if constexpr (IsRange<Plain> && !requires { typename Plain::element_type; }) {
    on_word(std::size(value));
    for (auto& item : value) each(item);
  } else if constexpr (IsTuple<Plain>) {
    [&]<std::size_t... I>(std::index_sequence<I...>) {
      static_assert((!std::is_reference_v<std::tuple_element_t<I, Plain>> && ...), "capture: a tuple must hold values");
      each(get<I>(value)...);
    }(std::make_index_sequence<std::tuple_size<Plain>::value>{});
  } else if constexpr (std::is_aggregate_v<Plain> && !IsBuilt<Plain>) {
    static_assert(PlainStruct<Plain>, "capture: a struct must have no base class, and at most 16 fields");
    if constexpr (PlainStruct<Plain>) with_fields(value, each);
  } else {
    static_assert(
        IsTensor<Plain>,
        "capture: arguments and results are tensors, numbers, and tuples, vectors, optionals or plain structs "
        "of those; let the function refer to anything else");
  }
}

template <class X, class OnTensor>
void for_each_tensor(X& value, const OnTensor& on_tensor) {
  for_each_part(value, on_tensor, [](std::uint64_t /*bits*/) {});
}

// Stands for void.
struct NoResult {};

template <class Function, class... Arguments>
auto call_for_value(Function& function, const Arguments&... arguments) {
  if constexpr (std::is_void_v<decltype(function(arguments...))>) {
    function(arguments...);
    return NoResult{};
  } else {
    return function(arguments...);
  }
}

// A value of any type, on the heap.
class Boxed {
 public:
  Boxed() = default;

  template <class T>
  explicit Boxed(T* made) : value_(made), destroy_([](void* value) { delete static_cast<T*>(value); }) {}

  Boxed(Boxed&& other) noexcept : value_(std::exchange(other.value_, nullptr)), destroy_(other.destroy_) {}

  Boxed& operator=(Boxed other) noexcept {
    std::swap(value_, other.value_);
    std::swap(destroy_, other.destroy_);
    return *this;
  }

  ~Boxed() {
    if (value_ != nullptr) destroy_(value_);
  }

  // Null if it is empty. The caller vouches for the type.
  template <class T>
  T* get() const {
    return static_cast<T*>(value_);
  }

 private:
  void* value_ = nullptr;
  void (*destroy_)(void*) = nullptr;
};

}}  // namespace weft::detail::capturing::WEFT_CONFIG
