#pragma once

#include "weft/kernels/cpu/math.hpp"
#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/update.hpp"

namespace weft::detail::kernels::inline WEFT_ISA {

template <class Step, class T>
void update_range(const Step step, const UpdateItem<T> item, Index first, Index count) {
  unsigned has = 0;
  for (int i = 0; i < most_update_states; ++i) has |= item.states[i] != nullptr ? 1U << i : 0;
  for_each_vector<T>(
      count, [&](Index offset, auto size) __attribute__((always_inline)) {
        const Index at = first + offset;
        Pack<T> states[most_update_states];
        prefetch_ahead(item.parameter + at);
        prefetch_ahead(item.gradient + at);
        WEFT_UNROLL
        for (int i = 0; i < most_update_states; ++i)
          states[i] = (has >> i & 1U) != 0 ? load(item.states[i] + at, size) : 0;
        store(item.parameter + at,
              step.apply(load(item.parameter + at, size), load(item.gradient + at, size), states, has), size);
        WEFT_UNROLL
        for (int i = 0; i < most_update_states; ++i) {
          if ((has >> i & 1U) == 0) continue;
          prefetch_ahead(item.states[i] + at);
          store(item.states[i] + at, states[i], size);
        }
      });
}

// Through Index, since a 32-bit core converts 64 bits in software.
template <class T>
WEFT_INLINE T step_number(std::int64_t steps) {
  return static_cast<T>(static_cast<Index>(smaller<std::int64_t>(steps, highest<Index>)));
}

// The parameters are laid end to end, and that whole is split.
template <class Rule, class T, int Batch>
void run(const Update<Rule, T, Batch>& kernel, Context& context) {
  using Step = typename Rule::template Step<Pack<T>>;
  if (kernel.skip != nullptr && *kernel.skip) return;
  constexpr Index unit = 16;  // each parameter starts on a multiple, so that the tasks' vectors stay aligned
  Index total = 0;
  for (int i = 0; i < kernel.item_count; ++i) {
    total += round_up(kernel.items[i].count, unit);
    ++*kernel.items[i].steps;
  }
  const Team team = team_for(context, Gate::optimizer, total);
  for_each_range(context, team, Cap::optimizer_elements, total, unit, [&](Index begin, Index end, int) {
    std::int64_t steps = *kernel.items[0].steps;
    Step step(kernel.settings, step_number<T>(steps));
    for (int i = 0; i < kernel.item_count && end > 0; ++i) {
      const UpdateItem<T>& item = kernel.items[i];
      const Index first = larger<Index>(begin, 0);
      if (first < item.count) {
        if (*item.steps != steps) step = Step(kernel.settings, step_number<T>(steps = *item.steps));
        update_range(step, item, first, smaller(end, item.count) - first);
      }
      begin -= round_up(item.count, unit);
      end -= round_up(item.count, unit);
    }
  });
}

}  // namespace weft::detail::kernels::inline WEFT_ISA
