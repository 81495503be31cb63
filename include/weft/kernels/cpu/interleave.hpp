#pragma once

#include "weft/kernels/cpu/copy.hpp"
#include "weft/kernels/interleave.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// Two lists into one of pairs, as for complex numbers. Gives how many it has done.
template <class T, int... Lane>
Index zip(const T* first, const T* second, T* out, Index count, std::integer_sequence<int, Lane...> /*all*/) {
  Index at = 0;
  for (; at + lanes<T> <= count; at += lanes<T>) {
    const auto a = Pack<T>::load(first + at).raw, b = Pack<T>::load(second + at).raw;
    Pack<T>::from(WEFT_SHUFFLE(a, b, (Lane / 2 + Lane % 2 * lanes<T>)...)).store(out + 2 * at);
    Pack<T>::from(WEFT_SHUFFLE(a, b, ((Lane + lanes<T>) / 2 + Lane % 2 * lanes<T>)...)).store(out + 2 * at + lanes<T>);
  }
  return at;
}

template <class T>
void run(const Interleave<T>& kernel, Context& context) {
  const Team team = team_for(context, Gate::elementwise, kernel.rows * kernel.width);
  for_each_range(context, team, Cap::elementwise_elements, kernel.rows, 1, [&](Index begin, Index end, int) {
    if constexpr (lanes<T> != 1) {
      if (kernel.count == 2 && kernel.widths[0] == 1 && kernel.width == 2)
        begin += zip(kernel.parts[0] + begin, kernel.parts[1] + begin, kernel.out + 2 * begin, end - begin,
                     std::make_integer_sequence<int, lanes<T>>{});
    }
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
