// Applies an elementwise functor, or one of its gradients, to broadcast operands.
#pragma once

#include "weft/kernels/functor.hpp"
#include "weft/kernels/walk.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

// A functor's operands come first. A gradient reads two more: the result, and the result's gradient.
inline constexpr int most_map_inputs = 5;

template <class T>
struct MapPlan {
  void* out;
  const void* inputs[most_map_inputs];  // null for a scalar, and for one that is not read
  Wide<T> scalars[most_map_inputs];
  Walk<most_map_inputs + 1> walk;  // the inputs, then the output
  int gradient_for;                // an operand, or -1 for the functor's value

  WEFT_NOINLINE Fusing fusing(std::size_t result_size) const {
    const auto is_in_step = [&](int operand) {
      Index stride = 1;
      for (int axis = walk.extents.size() - 1; axis >= 0; stride *= walk.extents[axis--]) {
        if (walk.extents[axis] > 1 && walk.strides[operand][axis] != stride) return false;
      }
      return true;
    };
    Fusing how;
    if (!is_real<T> || product(walk.extents) == 0 || !is_in_step(most_map_inputs)) return how;
    how.result = &out;
    how.element_size = result_size;
    how.elementwise = true;
    for (int i = 0, bit = 0; i <= most_map_inputs; ++i) {
      if (i == most_map_inputs || inputs[i] != nullptr) how.in_step |= (is_in_step(i) ? 1U : 0U) << bit++;
    }
    return how;
  }

  void buffers(BufferVisitor& visit, Index result_size) const {
    for (int i = 0; i < most_map_inputs; ++i) visit.visit(&inputs[i], walk.count(i) * Index{sizeof(T)}, false);
    visit.visit(&out, walk.count(most_map_inputs) * result_size, true);
  }
};

template <class F, class T>
using MapResult = std::conditional_t<std::is_base_of_v<Predicate, F>, bool, T>;

// Whether the functor's first operand is bool, whatever the others are.
template <class F>
inline constexpr bool has_condition = requires { F::first_is_condition; };

template <class F, class T>
struct Map {
  using Family = MapPlan<T>;
  static constexpr const char* name = F::name;
  static constexpr bool precompiled = is_real<T>;
  static constexpr bool checks = std::is_base_of_v<Division, F> && std::is_integral_v<T>;
  static constexpr const char* faults[] = {"an integer cannot be divided by "};

  MapPlan<T> plan;

  constexpr Index operations() const { return product(plan.walk.extents); }

  Fusing fusing() const {
    Fusing how = plan.fusing(sizeof(MapResult<F, T>));
    if constexpr (std::is_same_v<T, float> && requires { F::holds_between; }) {
      how.low = arity<F> == 1 ? 0 : plan.scalars[1];
      how.high = arity<F> == 1 ? infinity<float> : plan.scalars[2];
      const bool has_numbers = plan.inputs[1] == nullptr && plan.inputs[2] == nullptr && how.low <= how.high;
      if (plan.gradient_for < 0 && has_numbers && how.in_step == 3) how.part = Fusing::Part::bounds;
      how.in_place = plan.inputs[0] == plan.out;
    }
    return how;
  }

  void buffers(BufferVisitor& visit) const { plan.buffers(visit, sizeof(MapResult<F, T>)); }
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
