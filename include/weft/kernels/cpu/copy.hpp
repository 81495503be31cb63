#pragma once

#include "weft/kernels/copy.hpp"
#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/cpu/simd.hpp"
#include "weft/kernels/cpu/walk.hpp"

namespace weft::detail::kernels::inline WEFT_ISA {

template <class To, class From>
WEFT_INLINE void copy_run(To* __restrict to, Index to_step, const From* __restrict from, Index from_step,
                          Index length) {
  Index at = 0;
  if constexpr (std::is_same_v<To, From> && lanes < To >> 1) {
    if (to_step == 1 && from_step <= 1) {
      const Pack<To> first(*from);
      for (; at + lanes<To> <= length; at += lanes<To>) {
        (from_step == 0 ? first : Pack<To>::load(from + at)).store(to + at);
      }
    }
  } else if constexpr (vector_bytes > 0) {
    constexpr Index block = 16;  // a loop of known length vectorizes at -O2
    for (; to_step == 1 && from_step == 1 && at + block <= length; at += block) {
      for (Index i = 0; i < block; ++i) to[at + i] = convert<To>(from[at + i]);
    }
  }
  for (; at < length; ++at) to[at * to_step] = convert<To>(from[at * from_step]);
}

template <class To, class From>
void run(const Copy<To, From>& kernel, Context& context) {
  const Index count = product(kernel.walk.extents);
  const From* from = kernel.from != nullptr ? kernel.from : &kernel.value;
  const Index to_step = kernel.walk.strides[0].back();
  const Index from_step = kernel.walk.strides[1].back();
  const Team team = team_for(context, Gate::elementwise, from_step > 1 ? 4 * count : count);
  for_each_range(context, team, Cap::elementwise_elements, count, 64, [&](Index begin, Index end, int) {
    for_each_run(kernel.walk, begin, end, [&](const Index* offsets, Index length) {
      copy_run(kernel.to + offsets[0], to_step, from + offsets[1], from_step, length);
    });
  });
}

}  // namespace weft::detail::kernels::inline WEFT_ISA
