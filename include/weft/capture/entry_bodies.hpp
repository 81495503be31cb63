// The bodies of entries.hpp.
#pragma once

#include "weft/capture/held_call.hpp"
#include "weft/capture/plan_cache.hpp"
#include "weft/capture/real_time.hpp"

// NOLINTBEGIN(misc-definitions-in-headers): they are inline, unless src/cpu/capture.cpp alone includes them
namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

void start_holding(Boxed& held, const CaptureOptions& options) {
  if (held.get<HeldCall>() == nullptr) held = Boxed(new HeldCall(larger<Index>(options.max_plans, 1)));
  held.get<HeldCall>()->start();
}

bool finish_holding(const Boxed& held) { return held.get<HeldCall>()->finish(); }

CaptureStats stats_of_held(const Boxed& held) {
  return held.get<HeldCall>() != nullptr ? held.get<HeldCall>()->plans.stats() : CaptureStats{};
}

void clear_held(const Boxed& held) {
  if (held.get<HeldCall>() != nullptr) held.get<HeldCall>()->plans.clear();
}

Signature& start_call(Boxed& plans, const CaptureOptions& options, const void* argument_types) {
  if (plans.get<PlanCache>() == nullptr) plans = Boxed(new PlanCache(larger<Index>(options.max_plans, 1)));
  Signature& signature = plans.get<PlanCache>()->signature;
  signature.start(argument_types);
  return signature;
}

Way choose_way(const Boxed& plans) { return plans.get<PlanCache>()->choose(); }

Replayed replay_call(const Boxed& plans) { return plans.get<PlanCache>()->replay(); }

void record_call(const Boxed& plans, RecordedCall call, void* state) {
  PlanCache& cache = *plans.get<PlanCache>();
  Recorder recorder(Run::real);
  Row<Handle> stand_ins;
  if (!recorder.add_inputs("capture", cache.signature, stand_ins)) return;
  Row<const Handle*> results;
  Boxed pattern = call(state, recorder, stand_ins, results);
  cache.add(recorder.finish(results), std::move(pattern));
}

CaptureStats stats_of(const Boxed& plans) {
  return plans.get<PlanCache>() != nullptr ? plans.get<PlanCache>()->stats() : CaptureStats{};
}

void clear_plans(const Boxed& plans) {
  if (plans.get<PlanCache>() != nullptr) plans.get<PlanCache>()->clear();
}

Boxed prepare_real_time(Boxed rehearsal) {
  if (!run_held()) return {};
  const Unheld unheld;
  Boxed real_time(new RealTime(std::move(rehearsal)));
  return real_time.get<RealTime>()->prepare() ? std::move(real_time) : Boxed();
}

ErrorCode run_real_time(const Boxed& real_time, const HostArray* arrays, Index count) noexcept {
  return real_time.get<RealTime>()->run(arrays, count);
}

void reset_real_time(const Boxed& real_time) noexcept { real_time.get<RealTime>()->reset(); }

void share_real_time(const Boxed& real_time) noexcept { real_time.get<RealTime>()->share(); }

bool collect_real_time(const Boxed& real_time) {
  if (!run_held()) return false;
  const Unheld unheld;
  return real_time.get<RealTime>()->collect();
}

void publish_real_time(const Boxed& real_time) {
  if (!run_held()) return;
  const Unheld unheld;
  real_time.get<RealTime>()->publish();
}

}}  // namespace weft::detail::capturing::WEFT_CONFIG
// NOLINTEND(misc-definitions-in-headers)
