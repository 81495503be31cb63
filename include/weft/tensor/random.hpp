// Tensors of random numbers. The values depend on the device's seed and on how many draws it has made, never on
// its threads or its kind. The forms are those of `zeros`.
#pragma once

#include "weft/kernels/random.hpp"
#include "weft/tensor/creation.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// The type that T's random numbers are drawn in.
template <class T>
using Drawn = std::conditional_t<is_floating<T>, Wide<T>, std::int64_t>;

// A row-major tensor of one draw.
template <class T>
struct DrawOp {
  static constexpr const char* name = "draw";
  Scalar first, second;
  Extents extents;
  kernels::Distribution distribution;

  template <class D>
  Any<T, D> forward(Call& call, const D& device) const {
    using W = Drawn<T>;
    const char* op = call.op;
    Any<W, D> x = allocate_on<W>(op, device, extents);
    if (!x.valid() || !may_draw(op, state_of(device)) || !use_stream(op, *state_of(device))) return {};
    RandomStream* stream = state_of(device)->random;
    if (!launch(x, op, kernels::Draw<W>{data_of(x), x.numel(), stream, distribution, first.as<W>(), second.as<W>()}))
      return {};
    if constexpr (std::is_same_v<T, W>) {
      return x;
    } else {
      return from_handle<T, D>(copied_node<T, W, D>(op, *node_of(x), {}));
    }
  }
};

template <class T, class D>
WEFT_NOINLINE Any<T, D> draw(const char* op, const D& device, const Extents& extents,
                             kernels::Distribution distribution, Drawn<T> first, Drawn<T> second) {
  return apply(op, DrawOp<T>{Scalar::of(first), Scalar::of(second), extents, distribution}, device);
}

template <class T, class D>
Any<T, D> rand_any(const D& device, const Extents& extents) {
  static_assert(is_floating<T>, "rand: the elements must be floating-point; see randint");
  // A 16-bit float stops at its last value below 1, since anything closer would round up to 1.
  constexpr Wide<T> top = std::is_same_v<T, float16> ? 1 - 0x1p-11F : std::is_same_v<T, bfloat16> ? 1 - 0x1p-8F : 1;
  return draw<T>("rand", device, extents, kernels::Distribution::uniform, 0, top);
}

template <class T, class D>
Any<T, D> randn_any(const D& device, const Extents& extents) {
  static_assert(is_floating<T>, "randn: the elements must be floating-point");
  return draw<T>("randn", device, extents, kernels::Distribution::normal, 0, 1);
}

template <class T, class D>
Any<T, D> randint_any(const D& device, const Extents& extents, std::int64_t low, std::int64_t high) {
  static_assert(std::is_integral_v<T>, "randint: the elements must be integers; cast the result");
  const auto holds = [](std::int64_t value) {
    return static_cast<std::int64_t>(static_cast<T>(value)) == value && (value >= 0 || std::is_signed_v<T>);
  };
  if (low >= high || !holds(low) || !holds(high - 1)) {
    return fail(ErrorCode::invalid_argument, "randint: from ", low, " up to ", high, " is no range of ",
                dtype_name<T>());
  }
  return draw<T>("randint", device, extents, kernels::Distribution::uniform, low, high);
}

WEFT_PRECOMPILE(draw)

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// Uniform in [0, 1).
WEFT_CREATION(rand, float, (detail::rand_any<T>(device, extents)), (), ())

/// Normal, with mean 0 and standard deviation 1.
WEFT_CREATION(randn, float, (detail::randn_any<T>(device, extents)), (), ())

/// `randint(dev, 0, 10, {n})`: uniform in [low, high), as int64 unless the caller says otherwise.
WEFT_CREATION(randint, std::int64_t, (detail::randint_any<T>(device, extents, low, high)),
              (, std::int64_t low, std::int64_t high), ())

/// `rand` with the shape, element type and device of `x`.
template <detail::IsTensor X>
X rand_like(const X& x) {
  if (!detail::usable("rand_like", x)) return {};
  return rand<detail::ShapeOf<X>, detail::ElementOf<X>>(x.device(), x.shape());
}

/// `randn` with the shape, element type and device of `x`.
template <detail::IsTensor X>
X randn_like(const X& x) {
  if (!detail::usable("randn_like", x)) return {};
  return randn<detail::ShapeOf<X>, detail::ElementOf<X>>(x.device(), x.shape());
}

}}  // namespace weft::WEFT_CONFIG
