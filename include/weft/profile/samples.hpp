// What a profiler gathers: totals for each kernel, op and module, and each launch's time.
#pragma once

#include "weft/capture/address_index.hpp"
#include "weft/core/clock.hpp"

namespace weft::detail::profiling { inline namespace WEFT_CONFIG {

using capturing::Row;

// The launches of one kernel, by one op, in one module.
struct Tally {
  const char* kernel;
  const char* detour;  // the slower way that they took, or null
  const char* op;
  ModuleTag module;
  Index earlier;  // the last tally before it with the same module or, outside any, the same op; or -1
  Index calls = 0;
  std::int64_t nanoseconds = 0;
  double operations = 0;
  double bytes = 0;

  Text titled(Text name) const { return detour != nullptr ? name + " (" + detour + ")" : name; }
};

struct Event {
  Index tally;
  std::int64_t start, duration;  // in nanoseconds
  Index operations, bytes;
};

class Samples final : public ProfileHooks {
 public:
  static constexpr Index most_events = 1 << 20;

  Row<Tally> tallies;
  Row<Event> events;

  // A GPU is waited for on both sides, so that the time is this launch's own.
  void started(const LaunchCall& call) override {
    wait_for(*call.device);
    start_ = nanoseconds_now();
  }

  void finished(const LaunchCall& call) override {
    wait_for(*call.device);
    const std::int64_t duration = nanoseconds_now() - start_;
    const Event event{tally_for(call), start_ - origin_, duration, call.operations(), call.bytes()};
    Tally& tally = tallies[event.tally];
    ++tally.calls;
    tally.nanoseconds += duration;
    tally.operations += static_cast<double>(event.operations);
    tally.bytes += static_cast<double>(event.bytes);
    if (events.count() < most_events) events.push_back(event);
  }

 private:
  static constexpr char on_the_cpu[] = "on the CPU";

  Index tally_for(const LaunchCall& call) {
    const void* group = call.module.address != nullptr ? call.module.address : call.op;
    if (groups_.find(group) < 0) {
      groups_.add(group, latest_.count());
      latest_.push_back(-1);
    }
    const char* detour = call.device->queues_work() ? call.device->kind.queue->detour() : nullptr;
    if (call.type->by_host) detour = on_the_cpu;
    Index& latest = latest_[groups_.find(group)];
    for (Index at = latest; at >= 0; at = tallies[at].earlier) {
      const Tally& tally = tallies[at];
      if (tally.kernel == call.label() && tally.detour == detour && tally.op == call.op &&
          tally.module.type == call.module.type)
        return at;
    }
    tallies.push_back({call.label(), detour, call.op, call.module, latest});
    return latest = tallies.count() - 1;
  }

  capturing::AddressIndex groups_;
  Row<Index> latest_;  // for each group, its last tally
  std::int64_t origin_ = nanoseconds_now();
  std::int64_t start_ = 0;
};

}}  // namespace weft::detail::profiling::WEFT_CONFIG
