// Elementwise functors and copies. One number at a time needs no staging, so a loop takes any strides, and one driver
// serves every element type.
#pragma once

#include "weft/kernels/cpu/map.hpp"
#include "weft/kernels/cpu/scalar/scalar.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {
namespace scalar {

// An operand's place in a run. At first, `step` is the size of its elements.
struct Stream {
  const void* place;
  Index step;  // in bytes

  template <class T>
  WEFT_INLINE T& next() {
    T& element = *static_cast<T*>(const_cast<void*>(place));
    place = static_cast<const char*>(place) + step;
    return element;
  }
};

// `length` is at least 1.
using Loop = void (*)(const Stream* streams, Index length);

template <int Operands>
WEFT_NOINLINE void run_loop(const Walk<Operands>& walk, const Stream* operands, Loop loop) {
  const Index count = product(walk.extents);
  if (count == 0) return;
  const int last = walk.extents.size() - 1;
  for_each_run(walk, 0, count, [&](const Index* offsets, Index length) {
    Stream streams[as_size(Operands)];
    for (int i = 0; i < Operands; ++i) {
      const Index size = operands[i].step;
      streams[i] = {static_cast<const char*>(operands[i].place) + offsets[i] * size, walk.strides[i][last] * size};
    }
    loop(streams, length);
  });
}

template <class F, class T, int Operand, std::size_t... I>
void map_loop(const Stream* shared, Index length) {
  using C = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;
  Stream inputs[] = {shared[I]...};
  [[maybe_unused]] Stream result = shared[arity<F>];
  [[maybe_unused]] Stream gradient = shared[arity<F> + 1];
  Stream out = shared[most_map_inputs];
  do {
    const Pack<C> values[] = {
        Pack<C>(inputs[I].template next<std::conditional_t<I == 0 && has_condition<F>, bool, T>>())...};
    if constexpr (Operand < 0) {
      out.next<MapResult<F, T>>() = convert<MapResult<F, T>>(F::value(values[I]...).raw);
    } else {
      out.next<T>() =
          F::template gradient<Operand>(Pack<C>(gradient.next<T>()), Pack<C>(result.next<T>()), values[I]...).raw;
    }
  } while (--length != 0);
}

template <class F, class T, int Operand = arity<F> - 1, std::size_t... I>
Loop choose_loop([[maybe_unused]] int gradient_for, [[maybe_unused]] std::index_sequence<I...> operands) {
  if constexpr (Operand < 0) {
    return map_loop<F, T, -1, I...>;
  } else {
    if constexpr (is_real<T> && has_formula<F, Operand>) {
      if (gradient_for == Operand) return map_loop<F, T, Operand, I...>;
    }
    return choose_loop<F, T, Operand - 1>(gradient_for, operands);
  }
}

template <class T>
WEFT_NOINLINE void run_map(const MapPlan<T>& plan, Loop loop, Index first_size, Index result_size) {
  Stream operands[most_map_inputs + 1];
  for (int i = 0; i < most_map_inputs; ++i) {
    operands[i] = {plan.inputs[i] != nullptr ? plan.inputs[i] : &plan.scalars[i], sizeof(T)};
  }
  operands[0].step = first_size;
  operands[most_map_inputs] = {plan.out, result_size};
  run_loop(plan.walk, operands, loop);
}

template <class To, class From>
void copy_loop(const Stream* shared, Index length) {
  Stream to = shared[0];
  Stream from = shared[1];
  do {
    to.next<To>() = convert<To>(from.next<From>());
  } while (--length != 0);
}

}  // namespace scalar

template <class F, class T>
  requires IsScalar<T>
void run(const Map<F, T>& kernel, [[maybe_unused]] Context& context) {
  if (!check_divisors<F>(kernel.plan, context)) return;
  const scalar::Loop loop = scalar::choose_loop<F, T>(kernel.plan.gradient_for, std::make_index_sequence<arity<F>>{});
  scalar::run_map(kernel.plan, loop, has_condition<F> ? sizeof(bool) : sizeof(T), sizeof(MapResult<F, T>));
}

template <class To, class From>
  requires IsScalar<To>
void run(const Copy<To, From>& kernel, Context& /*context*/) {
  const scalar::Stream operands[] = {{kernel.to, sizeof(To)},
                                     {kernel.from != nullptr ? kernel.from : &kernel.value, sizeof(From)}};
  scalar::run_loop(kernel.walk, operands, scalar::copy_loop<To, From>);
}

}}  // namespace weft::detail::kernels::WEFT_ISA
