#pragma once

#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/cpu/simd.hpp"
#include "weft/kernels/progression.hpp"

namespace weft::detail::kernels::inline WEFT_ISA {

template <class T>
void run(const Progression<T>& kernel, Context& context) {
  using One = Pack<T, 1>;
  const Team team = team_for(context, Gate::elementwise, kernel.count);
  for_each_range(context, team, Cap::elementwise_elements, kernel.count, 64, [&](Index begin, Index end, int) {
    for (Index i = begin; i < end; ++i) {
      const bool front = i < kernel.turn;
      const One steps = static_cast<T>(front ? i : i + 1 - kernel.count);
      kernel.out[i] = (One(front ? kernel.first : kernel.last) + steps * One(kernel.step))[0];
    }
  });
}

template <class T>
void run(const FoldedPlaces<T>& kernel, Context& /*context*/) {
  const Index last = kernel.extent - 1;
  for (Index i = 0; i < kernel.count; ++i) {
    const Index place = kernel.first + i;
    const Index edge = larger<Index>(smaller(place, last), 0);
    if (place == edge || kernel.border == Border::replicate) {
      kernel.out[i] = edge;
    } else if (kernel.border == Border::reflect) {
      kernel.out[i] = edge - (place - edge);
    } else {
      kernel.out[i] = place < 0 ? place + kernel.extent : place - kernel.extent;
    }
  }
}

}  // namespace weft::detail::kernels::inline WEFT_ISA
