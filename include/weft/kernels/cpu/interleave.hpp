#pragma once

#include "weft/kernels/cpu/copy.hpp"
#include "weft/kernels/interleave.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

template <class T>
void run(const Interleave<T>& kernel, Context& context) {
  const Team team = team_for(context, Gate::elementwise, kernel.rows * kernel.width);
  for_each_range(context, team, Cap::elementwise_elements, kernel.rows, 1, [&](Index begin, Index end, int) {
    const Index block = larger<Index>(2048 / larger<Index>(kernel.width, 1), 1);  // which stays in the first cache
    for (Index row = begin; row < end; row += block) {
      T* out = kernel.out + row * kernel.width;
      for (int part = 0; part < kernel.count; ++part) {
        const Index width = kernel.widths[part];
        copy_rows<T, T>({out, kernel.width, 1}, {kernel.parts[part] + row * width, width, 1}, smaller(block, end - row),
                        width);
        out += width;
      }
    }
  });
}

}}  // namespace weft::detail::kernels::WEFT_ISA
