// Splits a kernel into tasks and runs them on the device's executor.
#pragma once

#include "weft/core/intrinsics.hpp"
#include "weft/kernels/context.hpp"
#include "weft/kernels/cpu/isa.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// The threads that a kernel may use. Scratch memory for each is indexed by the `worker` that a task is given.
struct Team {
  int workers;
  bool forced;
};

WEFT_INLINE Team team_for(const Context& context, Gate gate, Index work) {
  if constexpr (freestanding) return {1, false};
  const Forced forced = context.tuning->gates[static_cast<int>(gate)];
  const bool splits = forced == Forced::no ? work >= calibrated_work(gate) : forced == Forced::parallel;
  return {splits ? context.threads : 1, forced == Forced::parallel};
}

// The size of a task: the calibrated one, unless a test has capped it.
WEFT_INLINE Index capped(const Context& context, Cap cap, Index calibrated) {
  if constexpr (freestanding) return calibrated;
  const Index limit = context.tuning->caps[static_cast<int>(cap)];
  return limit > 0 ? smaller(limit, calibrated) : calibrated;
}

#ifndef WEFT_FREESTANDING

// The rounding mode and the handling of subnormals.
struct FloatMode {
#if WEFT_HAS_SSE2
  static std::uint64_t get() { return _mm_getcsr() & ~0x3FU; }
  static void set(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif WEFT_EXTENSIONS && defined(__aarch64__)
  static std::uint64_t get() {
    std::uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void set(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
  static std::uint64_t get() { return 0; }
  static void set(std::uint64_t /*mode*/) {}
#endif
};

// Each worker starts on its own share of the tasks, so that it meets the data that it left in its cache
// during the last kernel, and then helps with the others' shares.
struct TaskQueue {
  static constexpr int most_shares = 32;

  struct alignas(64) Share {
    Index next;
    Index end;
  };

  Share shares[most_shares];
  int share_count;
  std::uint64_t float_mode;
  void (*call)(const void* body, Index task, int worker);
  const void* body;

  static void work(void* state, int worker) {
    auto& queue = *static_cast<TaskQueue*>(state);
    const std::uint64_t own_mode = FloatMode::get();
    if (own_mode != queue.float_mode) FloatMode::set(queue.float_mode);
    for (int i = 0; i < queue.share_count; ++i) {
      Share& share = queue.shares[(worker + i) % queue.share_count];
      for (Index task = 0; (task = WEFT_FETCH_ADD(share.next, 1)) < share.end;) {
        queue.call(queue.body, task, worker);
      }
    }
    if (own_mode != queue.float_mode) FloatMode::set(own_mode);
  }
};

WEFT_NOINLINE inline void run_tasks(Context& context, Team team, Index tasks, void (*call)(const void*, Index, int),
                                    const void* body) {
  if (team.forced) WEFT_FETCH_ADD(context.tuning->forced_tasks, tasks);
  const int workers = static_cast<int>(smaller<Index>(team.workers, tasks));
  if (workers <= 1) {
    for (Index task = 0; task < tasks; ++task) call(body, task, 0);
    return;
  }
  TaskQueue queue;
  queue.share_count = smaller(workers, TaskQueue::most_shares);
  for (int i = 0; i < queue.share_count; ++i) {
    queue.shares[i] = {tasks * i / queue.share_count, tasks * (i + 1) / queue.share_count};
  }
  queue.float_mode = FloatMode::get();
  queue.call = call;
  queue.body = body;
  context.executor->run(workers, {TaskQueue::work, &queue});
}

#endif

// Calls `body(task, worker)` once for each task in [0, tasks).
template <class Body>
void for_each_task([[maybe_unused]] Context& context, [[maybe_unused]] Team team, Index tasks, const Body& body) {
#ifdef WEFT_FREESTANDING
  for (Index task = 0; task < tasks; ++task) body(task, 0);
#else
  const auto call = [](const void* state, Index task, int worker) { (*static_cast<const Body*>(state))(task, worker); };
  run_tasks(context, team, tasks, call, &body);
#endif
}

// Calls `body(begin, end, worker)` on ranges that cover [0, count). Unless it is capped, a range is a
// multiple of `unit`. The ranges depend on the team, so the body's results must not depend on them.
template <class Body>
void for_each_range(Context& context, Team team, Cap cap, Index count, Index unit, const Body& body) {
  if (count <= 0) return;
  constexpr Index tasks_per_worker = 12;
  const Index even = team.workers == 1 ? count : round_up(divide_up(count, tasks_per_worker * team.workers), unit);
  const Index size = capped(context, cap, even);
  for_each_task(context, team, size >= count ? 1 : divide_up(count, size),
                [&](Index task, int worker) { body(task * size, smaller(count, (task + 1) * size), worker); });
}

// Stops nothing, but makes the launch fail with "index `value` is out of range for `bound`". Check indices on
// the caller's thread before the work is split: then the message names the first bad one, and nothing is written.
WEFT_INLINE void report_bad_index(Context& context, std::int64_t value, std::int64_t bound) {
  context.fault = {ErrorCode::out_of_range, value, bound};
}

}}  // namespace weft::detail::kernels::WEFT_ISA
