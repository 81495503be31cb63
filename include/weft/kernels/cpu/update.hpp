#pragma once

#include "weft/kernels/cpu/math.hpp"
#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/update.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// `Usual` is for a parameter with just the first two states that is small enough to be in the cache, where the tests
// and the prefetches would take a third of the time.
template <bool Usual, class Step, class T>
void update_range(const Step step, const UpdateItem<T> item, unsigned present, Index first, Index count) {
  const unsigned has = Usual ? 3 : present;
  for_each_vector<T>(count, [&](Index offset, auto size) WEFT_INLINE_LAMBDA {
    const Index at = first + offset;
    Pack<T> states[most_update_states];
    if (!Usual) prefetch_ahead(item.parameter + at);
    if (!Usual) prefetch_ahead(item.gradient + at);
    WEFT_UNROLL
    for (int i = 0; i < most_update_states; ++i) states[i] = (has >> i & 1U) != 0 ? load(item.states[i] + at, size) : 0;
    store(item.parameter + at, step.apply(load(item.parameter + at, size), load(item.gradient + at, size), states, has),
          size);
    WEFT_UNROLL
    for (int i = 0; i < most_update_states; ++i) {
      if ((has >> i & 1U) == 0) continue;
      if (!Usual) prefetch_ahead(item.states[i] + at);
      store(item.states[i] + at, states[i], size);
    }
  });
}

// A task takes the same share of every parameter. The kernels that read a weight and sum its gradient split it in the
// same way, so each thread finds most of its share in its own cache.
template <class Rule, class T, int Batch>
void run(const Update<Rule, T, Batch>& kernel, Context& context) {
  using Step = typename Rule::template Step<Pack<T>>;
  if (kernel.skip != nullptr && *kernel.skip) return;
  constexpr Index unit = 16;  // so that the tasks' vectors stay aligned
  Index total = 0;
  for (int i = 0; i < kernel.item_count; ++i) {
    total += kernel.items[i].count;
    ++*kernel.items[i].steps;
  }
  if (total == 0) return;
  const Team team = team_for(context, Gate::optimizer, total);
  const Index even = team.workers == 1 ? total : divide_up(total, 4 * team.workers);
  const Index tasks = freestanding ? 1 : divide_up(total, capped(context, Cap::optimizer_elements, even));
  for_each_task(context, team, tasks, [&](Index task, int /*worker*/) {
    std::int64_t steps = *kernel.items[0].steps;
    // By way of double, which a microcontroller links anyway: the direct conversion would bring half a kilobyte more.
    const auto step_at = [&](std::int64_t count) {
      return Step(kernel.settings, static_cast<T>(static_cast<double>(count)));
    };
    Step step = step_at(steps);
    for (int i = 0; i < kernel.item_count; ++i) {
      const UpdateItem<T>& item = kernel.items[i];
      const Index share = tasks == 1 ? item.count : round_up(divide_up(item.count, tasks), unit);
      if (task * share >= item.count) continue;
      if (*item.steps != steps) step = step_at(steps = *item.steps);
      unsigned has = 0;
      for (int state = 0; state < most_update_states; ++state) has |= item.states[state] != nullptr ? 1U << state : 0;
      const bool is_usual = has == 3 && (freestanding || total <= 32768);
      (is_usual
           ? update_range<true, Step, T>
           : update_range<false, Step, T>)(step, item, has, task * share, smaller(share, item.count - task * share));
    }
  });
}

}}  // namespace weft::detail::kernels::WEFT_ISA
