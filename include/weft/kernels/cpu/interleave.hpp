#pragma once

#include "weft/kernels/cpu/copy.hpp"
#include "weft/kernels/interleave.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

template <class T>
void run(const Interleave<T>& kernel, Context& context) {
  const Team team = team_for(context, Gate::elementwise, kernel.rows * kernel.width);
  for_each_range(context, team, Cap::elementwise_elements, kernel.rows, 1, [&](Index begin, Index end, int) {
    const Interleave<T> own = kernel;  // which no store can alias
    T* out = own.out + begin * own.width;
    for (Index row = begin; row < end; ++row) {
      for (int part = 0; part < own.count; ++part) {
        const Index width = own.widths[part];
        copy_run(out, 1, own.parts[part] + row * width, 1, width);
        out += width;
      }
    }
  });
}

}}  // namespace weft::detail::kernels::WEFT_ISA
