// New tensors. Each function takes a device first, or none for the default device, and the template arguments
// `<Shape>`, `<T>` or `<Shape, T>`:
//
//   zeros<Shape<4, 3>>(dev)      zeros(dev, {n, 3})          zeros<Shape<dyn, 3>, double>(dev, {n, 3})
//   zeros(dev, x.shape())        zeros<double>({n, 3})
//
// A braced list gives all the extents, and its length is the rank. A container of extents gives an AnyShape.
#pragma once

#include "weft/core/each.hpp"
#include "weft/device/default_device.hpp"
#include "weft/kernels/checksum.hpp"
#include "weft/tensor/apply.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// Sorts the template arguments <>, <Shape>, <T> and <Shape, T>.
template <class A, class B, class DefaultShape, class DefaultElement>
struct Request {
  using Given = std::conditional_t<is_shape<A>, B, A>;
  using S = std::conditional_t<is_shape<A>, A, DefaultShape>;
  using T = std::conditional_t<std::is_void_v<Given>, DefaultElement, Given>;
  static_assert(is_shape<A> || std::is_void_v<B>, "the template arguments are <Shape>, <T> or <Shape, T>");
};

template <std::size_t Rank>
constexpr Extents listed(const Integer (&values)[Rank]) {
  Extents extents;
  for (const Integer value : values) extents.push_back(value.value);
  return extents;
}

// Checks at run time what the type says of a result whose extents the caller gave.
template <class S, class T, class D>
Tensor<S, T, D> checked(const char* op, Any<T, D> x) {
  if constexpr (!std::is_same_v<S, AnyShape>) handle_of(x) = with_extents(op, std::move(handle_of(x)), extents_of<S>);
  return shaped<S>(std::move(x));
}

template <class T, class D>
Any<T, D> allocate_on(const char* op, const D& device, const Extents& extents) {
  return from_handle<T, D>(allocate_node(op, state_of(device), extents, {}, sizeof(T)));
}

// A scalar that the tensor's integers cannot hold would wrap, and `x < 300` on bytes would be wrong.
template <class T, class X>
bool holds_scalar([[maybe_unused]] const char* op, [[maybe_unused]] const X& x) {
  if constexpr (std::is_integral_v<T> && std::is_integral_v<X>) {
    const auto held = static_cast<T>(x);
    if (static_cast<X>(held) != x || (held > T{0}) != (x > X{0})) {
      return fail(ErrorCode::invalid_argument, op, ": ", x, " does not fit the tensor's ", dtype_name<T>());
    }
  }
  return true;
}

template <class T>
struct FullOp {
  static constexpr const char* name = "full";
  Scalar value;
  Extents extents;
  bool fills = true;

  template <class D>
  Any<T, D> forward(Call& call, const D& device) const {
    Any<T, D> x = allocate_on<T>(call.op, device, extents);
    if (fills && !fill_elements(call.op, x, value.as<T>())) return {};
    return x;
  }
};

template <class T>
struct FullLikeOp {
  static constexpr const char* name = "full_like";
  Scalar value;

  template <class D>
  Any<T, D> forward(Call& call, const Any<T, D>& x) const {
    return filled<T>(call.op, x, call.extents, value.as<T>(), memory_order(layout_of(x)));
  }
};

template <class T, class D, class Value>
Any<T, D> full_any(const char* op, const D& device, const Extents& extents, Value value) {
  static_assert(is_floating<T> || !is_floating<Value>, "full: a floating-point value needs a floating-point tensor");
  if (!holds_scalar<T>(op, value)) return {};
  return apply(op, FullOp<T>{Scalar::of(convert<T>(value)), extents}, device);
}

// Fills in the one extent of `wanted` that may be dyn, so that there are `count` elements.
constexpr Verdict infer_extents(const Extents& wanted, Index count) {
  Extents extents = wanted;
  int unknown = -1;
  Index rest = 1;
  for (int axis = 0; axis < wanted.size(); ++axis) {
    if (wanted[axis] < dyn) return {"an extent is negative", wanted[axis], 0};
    if (wanted[axis] == dyn && unknown >= 0) return {"only one extent can be inferred", 2, 1};
    if (wanted[axis] == dyn) {
      unknown = axis;
    } else if (wanted[axis] != 0 && rest > highest<Index> / wanted[axis]) {
      return {"the number of elements overflows", 0, 1};
    } else {
      rest *= wanted[axis];
    }
  }
  if (count == dyn) return extents;
  if (unknown >= 0 && rest == 0) return {"an extent cannot be inferred beside an extent of 0", 0, 1};
  if (unknown >= 0 ? count % rest != 0 : count != rest) return {"the numbers of elements differ", count, rest};
  if (unknown >= 0) extents[unknown] = count / rest;
  return extents;
}

template <class S>
inline constexpr Extents extents_or_flat = std::is_same_v<S, AnyShape> ? Extents(dyn) : extents_of<S>;

// The host's values. A tracer knows them by their checksum.
template <class T>
struct ValuesOp {
  static constexpr const char* name = "values";
  Extents extents;
  std::size_t checksum;

  template <class D, class From>
  Any<T, D> forward(Call& call, const D& device, const From* values) const {
    const Unheld at_once;  // no kernel has these elements yet
    Any<T, D> x = allocate_on<T>(call.op, device, extents);
    if (!x.valid()) return {};
    const auto count = static_cast<std::size_t>(x.numel());
    write_from_host(*node_of(x)->device, data_of(x), count * sizeof(T), [&](T* to) {
      for (std::size_t i = 0; i < count; ++i) to[i] = convert<T>(values[i]);
    });
    return x;
  }
};

template <class T, class D, class From>
WEFT_NOINLINE Any<T, D> tensor_any(const D& device, const From* values, std::size_t count, const Extents& wanted) {
  const Verdict verdict = infer_extents(wanted, static_cast<Index>(count));
  if (verdict.problem != nullptr) return refuse("tensor", verdict, count, " values for ", wanted);
  const std::size_t checksum = thread_tapes.tracer != nullptr ? kernels::checksum(values, {count, 1}, sizeof(From)) : 0;
  return apply("tensor", ValuesOp<T>{verdict.extents, checksum}, device, values);
}

#ifndef WEFT_FREESTANDING
struct ConstantOp {
  static constexpr const char* name = "copy";

  template <class T, class D>
  Any<T, D> forward(Call& call, const Any<T, D>& fixed) const {
    return from_handle<T, D>(copied_node<T, T, D>(call.op, *node_of(fixed), {}));
  }
};

// A captured step keeps a braced list as it keeps any number. A container is likely to hold each call's own data.
template <class T, class D, class From>
WEFT_COLD Any<T, D> tensor_in_capture(const D& device, const From* values, std::size_t count, const Extents& wanted,
                                      bool is_braced) {
  if (!is_braced && !thread_observers.recorder->keeps_containers) return refuse_in_capture("tensor", nullptr);
  Any<T, D> fixed;
  {
    const Uncaptured pause;
    fixed = tensor_any<T>(device, values, count, wanted);
  }
  if (!fixed.valid()) return {};
  note_fixed(*node_of(fixed));
  return apply("tensor", ConstantOp{}, fixed);
}
#endif

template <class Values>
using ValueOf = std::remove_cvref_t<decltype(*std::data(std::declval<Values&>()))>;

// An array, vector or span of numbers.
template <class Values>
concept Contiguous = !is_tensor<std::remove_cvref_t<Values>> && is_element<ValueOf<Values>>;

template <class A, class B, class DefaultShape, class Values, class D>
auto tensor_from(const D& device, const Values& values, const Extents& extents) {
  using Wanted = Request<A, B, DefaultShape, ValueOf<const Values>>;
#ifndef WEFT_FREESTANDING
  if (is_capturing()) {
    constexpr bool is_braced = std::is_same_v<Values, std::initializer_list<ValueOf<const Values>>>;
    return checked<typename Wanted::S>("tensor", tensor_in_capture<typename Wanted::T>(
                                                     device, std::data(values), std::size(values), extents, is_braced));
  }
#endif
  auto x = tensor_any<typename Wanted::T>(device, std::data(values), std::size(values), extents);
  return checked<typename Wanted::S>("tensor", std::move(x));
}

}}  // namespace weft::detail::WEFT_CONFIG

#define WEFT_AFTER_COMMA(nothing, ...) __VA_ARGS__
#define WEFT_WITHOUT_COMMA(...) __VA_OPT__(WEFT_AFTER_COMMA(__VA_ARGS__))

// One way to give the extents, with and without a device. `list` gives them, if the Shape `fits` that way.
#define WEFT_CREATION_FORM(name, Element, make, DefaultShape, fits, problem, list, heads, parameters) \
  template <class A = void, class B = void, detail::Device D WEFT_UNWRAP heads>                       \
  auto name(const D& device WEFT_UNWRAP parameters) {                                                 \
    using Wanted = detail::Request<A, B, DefaultShape, Element>;                                      \
    using T = typename Wanted::T;                                                                     \
    static_assert(fits, #name ": " problem);                                                          \
    const Extents& extents = list;                                                                    \
    return detail::checked<typename Wanted::S>(#name, WEFT_UNWRAP make);                              \
  }                                                                                                   \
  template <class A = void, class B = void WEFT_UNWRAP heads>                                         \
  auto name(WEFT_WITHOUT_COMMA parameters) {                                                          \
    using Wanted = detail::Request<A, B, DefaultShape, Element>;                                      \
    using T = typename Wanted::T;                                                                     \
    const Cpu device = default_device();                                                              \
    static_assert(fits, #name ": " problem);                                                          \
    const Extents& extents = list;                                                                    \
    return detail::checked<typename Wanted::S>(#name, WEFT_UNWRAP make);                              \
  }

// Declares the forms above of `name`, whose elements are of type `Element` unless the caller says otherwise.
// `make` is an expression in T, `device` and `extents`. `before` and `after` are more parameters around the
// extents, each with a comma in front. All three stand in parentheses.
#define WEFT_CREATION(name, Element, make, before, after)                                                   \
  WEFT_CREATION_FORM(name, Element, make, AnyShape, detail::is_static<typename Wanted::S>,                  \
                     "give the extents, as {n, 3}", detail::extents_of<typename Wanted::S>, (),             \
                     (WEFT_UNWRAP before WEFT_UNWRAP after))                                                \
  WEFT_CREATION_FORM(name, Element, make, detail::DynamicShape<Rank>, detail::agree(Wanted::S::rank, Rank), \
                     "give an extent for each axis", detail::listed(size), (, std::size_t Rank),            \
                     (WEFT_UNWRAP before, const detail::Integer(&size)[Rank] WEFT_UNWRAP after))            \
  WEFT_CREATION_FORM(name, Element, make, AnyShape, true, "", Extents(size), (, detail::IntegerList List),  \
                     (WEFT_UNWRAP before, const List& size WEFT_UNWRAP after))

namespace weft { inline namespace WEFT_CONFIG {

/// Elements whose values are not set. The forms are those of `zeros`.
WEFT_CREATION(empty, float, (detail::apply("empty", detail::FullOp<T>{{}, extents, false}, device)), (), ())

/// Zeros: `zeros<Shape<4, 3>>(dev)`, `zeros(dev, {n, 3})` or `zeros<double>(dev, x.shape())`.
WEFT_CREATION(zeros, float, (detail::full_any<T>("zeros", device, extents, 0)), (), ())

/// Ones. The forms are those of `zeros`.
WEFT_CREATION(ones, float, (detail::full_any<T>("ones", device, extents, 1)), (), ())

/// `full(dev, {n, 3}, 0.5)`. The elements are float unless the caller says otherwise, whatever the value's type.
WEFT_CREATION(full, float, (detail::full_any<T>("full", device, extents, value)), (), (, detail::Number auto value))

/// The shape, element type, device and memory order of `x`, with one value.
template <detail::IsTensor X, detail::Number Value>
X full_like(const X& x, Value value) {
  using T = detail::ElementOf<X>;
  static_assert(detail::is_floating<T> || !detail::is_floating<Value>,
                "full_like: a floating-point value needs a floating-point tensor");
  if (!detail::holds_scalar<T>("full_like", value)) return {};
  const detail::FullLikeOp<T> op{detail::Scalar::of(detail::convert<T>(value))};
  return detail::shaped<detail::ShapeOf<X>>(detail::apply("full_like", op, detail::erased(x)));
}

/// `full_like(x, 0)`.
template <detail::IsTensor X>
X zeros_like(const X& x) {
  return full_like(x, 0);
}

/// `full_like(x, 1)`.
template <detail::IsTensor X>
X ones_like(const X& x) {
  return full_like(x, 1);
}

/// A copy of `values`, which are row-major: `tensor<Shape<2, 2>>(dev, {1, 2, 3, 4})`. One dyn extent is inferred,
/// and with no Shape there is one axis. The elements are float unless the caller says otherwise.
template <class A = void, class B = void, detail::Device D>
auto tensor(const D& device, std::initializer_list<typename detail::Request<A, B, AnyShape, float>::T> values) {
  using S = typename detail::Request<A, B, Shape<dyn>, float>::S;
  return detail::tensor_from<A, B, S>(device, values, detail::extents_or_flat<S>);
}

/// The same from an array, vector or span, whose element type it takes unless the caller says otherwise.
template <class A = void, class B = void, detail::Device D, detail::Contiguous Values>
auto tensor(const D& device, const Values& values) {
  using S = typename detail::Request<A, B, Shape<dyn>, float>::S;
  return detail::tensor_from<A, B, S>(device, values, detail::extents_or_flat<S>);
}

/// The same with extents, of which one may be -1: `tensor(dev, pixels, {n, 28, 28})`.
template <class A = void, class B = void, detail::Device D,
          detail::Contiguous Values = std::initializer_list<typename detail::Request<A, B, AnyShape, float>::T>,
          std::size_t Rank>
auto tensor(const D& device, const Values& values, const detail::Integer (&size)[Rank]) {
  return detail::tensor_from<A, B, detail::DynamicShape<Rank>>(device, values, detail::listed(size));
}

template <class A = void, class B = void, detail::Device D, detail::Contiguous Values, detail::IntegerList List>
auto tensor(const D& device, const Values& values, const List& size) {
  return detail::tensor_from<A, B, AnyShape>(device, values, size);
}

template <class A = void, class B = void>
auto tensor(std::initializer_list<typename detail::Request<A, B, AnyShape, float>::T> values) {
  return tensor<A, B>(default_device(), values);
}

template <class A = void, class B = void, detail::Contiguous Values, class... List>
auto tensor(const Values& values, const List&... size) {
  return tensor<A, B>(default_device(), values, size...);
}

template <class A = void, class B = void, detail::Contiguous Values, std::size_t Rank>
auto tensor(const Values& values, const detail::Integer (&size)[Rank]) {
  return tensor<A, B>(default_device(), values, size);
}

}}  // namespace weft::WEFT_CONFIG
