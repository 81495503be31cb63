// Tensors of evenly spaced numbers, and the identity. As with `zeros`, the device may be left out, and the template
// arguments are `<Shape>`, `<T>` or `<Shape, T>`.
#pragma once

#include "weft/kernels/progression.hpp"
#include "weft/tensor/creation.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// Fractional steps are taken in double, as PyTorch takes them, except where that may have to be emulated.
template <class T>
using Stepped = std::conditional_t<freestanding && !std::is_same_v<T, double>, float, double>;

// `count` numbers, computed as W. Those from `turn` on are counted back from `last`.
template <class T, class W, class D>
WEFT_NOINLINE Any<T, D> progression(const char* op, const D& device, Index count, W first, W step,
                                    Index turn = highest<Index>, W last = 0) {
  Any<W, D> x = allocate_on<W>(op, device, count);
  if (!launch(x, op, kernels::Progression<W>{data_of(x), count, first, step, turn, last})) return {};
  if constexpr (!std::is_same_v<T, W>) handle_of(x) = copied_node<T, W, D>(op, *node_of(x), {});
  return from_handle<T, D>(handle_of(x));
}

// W is int64 or double.
template <class T, class W>
struct ArangeOp {
  static constexpr const char* name = is_floating<W> ? "arange" : "whole_arange";
  W start, end, step;

  template <class D>
  Any<T, D> forward(Call& /*call*/, const D& device) const {
    static_assert(is_floating<T> || !is_floating<W>, "arange: floating-point bounds need a floating-point tensor");
    const auto wrong = [&](const char* why) {
      return fail(ErrorCode::invalid_argument, "arange: from ", start, " to ", end, " by ", step, ": ", why);
    };
    if (!(step > 0 ? start <= end : step < 0 && start >= end)) return wrong("the step does not lead to the end");
    if constexpr (is_floating<W>) {
      const W steps = (end - start) / step;
      if (!is_finite(steps) || !is_finite(step) || steps >= static_cast<W>(highest<Index>) / 2)
        return wrong("the numbers must be finite, and few enough");
      const auto whole = static_cast<Index>(steps);
      return progression<T>("arange", device, whole + (static_cast<W>(whole) < steps ? 1 : 0),
                            static_cast<Stepped<T>>(start), static_cast<Stepped<T>>(step));
    } else {
      const auto bits = [](W value) { return static_cast<std::uint64_t>(value); };
      const std::uint64_t distance = step > 0 ? bits(end) - bits(start) : bits(start) - bits(end);
      const std::uint64_t count = distance == 0 ? 0 : (distance - 1) / (step > 0 ? bits(step) : 0 - bits(step)) + 1;
      if constexpr (!is_floating<T>) {
        const auto holds = [](W value) {
          return static_cast<W>(static_cast<T>(value)) == value && (value >= 0 || std::is_signed_v<T>);
        };
        if (count > 0 && !(holds(start) && holds(static_cast<W>(bits(start) + (count - 1) * bits(step))))) {
          return wrong("the element type cannot hold the numbers");
        }
      }
      return progression<T>("arange", device, Integer(count).value, start, step);
    }
  }
};

template <class T>
struct LinspaceOp {
  static constexpr const char* name = "linspace";
  double start, end;
  Index steps;

  template <class D>
  Any<T, D> forward(Call& /*call*/, const D& device) const {
    using W = Stepped<T>;
    const auto step = static_cast<W>(steps > 1 ? (end - start) / static_cast<double>(steps - 1) : 0);
    return progression<T>(name, device, steps, static_cast<W>(start), step, larger<Index>(steps / 2, 1),
                          static_cast<W>(end));
  }
};

template <class T>
struct EyeOp {
  static constexpr const char* name = "eye";
  Index rows, columns;

  template <class D>
  Any<T, D> forward(Call& /*call*/, const D& device) const {
    Any<T, D> x = full_any<T>(name, device, {rows, columns}, 0);
    return fill_elements(name, raw_view(name, x, {smaller(rows, columns), columns + 1}), convert<T>(1)) ? x
                                                                                                        : Any<T, D>();
  }
};

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// [n]: from `start` up to but not including `end`. The elements are int64 if all three are integers, and
/// otherwise float, unless the caller says otherwise.
template <class A = void, class B = void, detail::Device D, detail::Number Start, detail::Number End,
          detail::Number Step = int>
auto arange(const D& device, Start start, End end, Step step = 1) {
  constexpr bool whole = std::is_integral_v<Start> && std::is_integral_v<End> && std::is_integral_v<Step>;
  using Wanted = detail::Request<A, B, Shape<dyn>, std::conditional_t<whole, std::int64_t, float>>;
  using W = std::conditional_t<whole, std::int64_t, double>;
  const detail::ArangeOp<typename Wanted::T, W> op{detail::convert<W>(start), detail::convert<W>(end),
                                                   detail::convert<W>(step)};
  return detail::checked<typename Wanted::S>("arange", detail::apply("arange", op, device));
}

/// `arange(dev, n)`: 0, 1, ..., n - 1.
template <class A = void, class B = void, detail::Device D, detail::Number End>
auto arange(const D& device, End end) {
  return arange<A, B>(device, 0, end);
}

template <class A = void, class B = void, detail::Number... Bounds>
auto arange(Bounds... bounds) {
  return arange<A, B>(default_device(), bounds...);
}

/// [steps]: from `start` to `end`, both included.
template <class A = void, class B = void, detail::Device D>
auto linspace(const D& device, double start, double end, Index steps) {
  using Wanted = detail::Request<A, B, Shape<dyn>, float>;
  return detail::checked<typename Wanted::S>(
      "linspace", detail::apply("linspace", detail::LinspaceOp<typename Wanted::T>{start, end, steps}, device));
}

template <class A = void, class B = void>
auto linspace(double start, double end, Index steps) {
  return linspace<A, B>(default_device(), start, end, steps);
}

/// [rows, columns], with ones on the diagonal and zeros elsewhere.
template <class A = void, class B = void, detail::Device D>
auto eye(const D& device, Index rows, Index columns) {
  using Wanted = detail::Request<A, B, Shape<dyn, dyn>, float>;
  return detail::checked<typename Wanted::S>(
      "eye", detail::apply("eye", detail::EyeOp<typename Wanted::T>{rows, columns}, device));
}

template <class A = void, class B = void, detail::Device D>
auto eye(const D& device, Index size) {
  return eye<A, B>(device, size, size);
}

template <class A = void, class B = void, std::integral... Sizes>
auto eye(Index rows, Sizes... columns) {
  return eye<A, B>(default_device(), rows, detail::Integer(columns).value...);
}

}}  // namespace weft::WEFT_CONFIG
