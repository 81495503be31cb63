#pragma once

#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/cpu/simd.hpp"
#include "weft/kernels/progression.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

template <class T>
void run(const Progression<T>& kernel, Context& context) {
  const Team team = team_for(context, Gate::elementwise, kernel.count);
  for_each_range(context, team, Cap::elementwise_elements, kernel.count, 64, [&](Index begin, Index end, int) {
    for (Index i = begin; i < end; ++i) kernel.out[i] = kernel.template at<Pack<T, 1>>(i);
  });
}

template <class T>
void run(const FoldedPlaces<T>& kernel, Context& /*context*/) {
  for (Index i = 0; i < kernel.count; ++i) kernel.out[i] = kernel.at(i);
}

}}  // namespace weft::detail::kernels::WEFT_ISA
