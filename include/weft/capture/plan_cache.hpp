// The plans of one function under `capture_unchanging`, and the choice among them.
#pragma once

#include "weft/capture/entries.hpp"
#include "weft/capture/plan.hpp"

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

class PlanCache {
 public:
  // A plan, or the memory of a recording that could not be trusted.
  struct Entry {
    Row<std::uint64_t> key;
    Conditions conditions;
    Boxed plan{};
    Boxed result{};  // with its tensors taken out
    Trust trust = Trust::full;
    Text complaint{};
    Index last_use = 0;
  };

  explicit PlanCache(Index most) : most_(most) {}

  Signature signature;

  // What to do for the call that `signature` describes. An error has been reported if it is `refuse`.
  WEFT_NOINLINE Way choose() {
    signature.finish();
    for (chosen_ = 0; chosen_ < entries_.count(); ++chosen_) {
      Entry& entry = entries_[chosen_];
      const Fit fit = entry.key == signature.key ? entry.conditions.check() : Fit::later;
      if (fit == Fit::never) entries_.erase(entries_.begin() + chosen_--);
      if (fit != Fit::yes) continue;
      entry.last_use = ++clock_;
      if (entry.trust == Trust::full) return entry.plan.get<Plan>()->suits(signature) ? Way::replay : Way::plain;
      if (entry.trust != Trust::never) return Way::record;
      fail(ErrorCode::unsupported, "capture_unchanging: ", entry.complaint);
      return Way::refuse;
    }
    return Way::record;
  }

  // Runs the plan that was chosen.
  Replayed replay() {
    Entry& entry = entries_[chosen_];
    Plan& plan = *entry.plan.get<Plan>();
    results_.clear();
    if (!plan.replay(signature, blocks_.on(plan.device()), results_)) return {};
    entry.conditions.set_modes();
    ++stats_.replays;
    describe(plan.kernels());
    return {entry.result.get<void>(), results_.data()};
  }

  // Takes the recording of the call that was chosen.
  WEFT_COLD void add(RecordedStep step, Boxed result) {
    ++stats_.recordings;
    if (step.trust == Trust::failed) return;
    if (chosen_ < entries_.count()) {
      const Entry& earlier = entries_[chosen_];
      if (step.trust == Trust::doubtful && earlier.conditions.has_nodes_of(step.conditions)) {
        step.trust = Trust::full;
      } else if (step.trust != Trust::full && step.trust >= earlier.trust) {
        step.trust = Trust::never;
      }
      entries_.erase(entries_.begin() + chosen_);
    }
    make_room();
    Entry entry{signature.key, std::move(step.conditions), {}, std::move(result), step.trust, step.complaint, ++clock_};
    if (step.trust == Trust::full) {
      auto* plan = new Plan(step);
      entry.plan = Boxed(plan);
      results_.reserve(plan->output_count());
      plan->warm_up(blocks_.on(plan->device()));
      describe(plan->kernels());
    }
    entries_.push_back(std::move(entry));
  }

  CaptureStats stats() const {
    CaptureStats all = stats_;
    for (const Entry& entry : entries_) all.plans += entry.trust == Trust::full ? 1 : 0;
    return all;
  }

  void clear() {
    entries_.clear();
    blocks_.clear();
    results_.clear();
  }

 private:
  void describe(const Replay& plan) {
    stats_.launches = plan.launch_count();
    stats_.planned_bytes = plan.block_bytes + plan.kept_bytes;
    stats_.live_bytes = plan.live_bytes + plan.kept_bytes;
  }

  void make_room() {
    Index oldest = -1;
    for (Index at = 0; at < entries_.count(); ++at) {
      // A stale plan keeps old tensors alive.
      if (entries_[at].conditions.check() == Fit::never) {
        entries_.erase(entries_.begin() + at--);
      } else if (oldest < 0 || entries_[at].last_use < entries_[oldest].last_use) {
        oldest = at;
      }
    }
    if (entries_.count() >= most_) entries_.erase(entries_.begin() + oldest);
    blocks_.keep_only([&](const DeviceState* device) {
      bool is_used = false;
      for (const Entry& entry : entries_)
        is_used = is_used || (entry.trust == Trust::full && entry.plan.get<Plan>()->device() == device);
      return is_used;
    });
  }

  Index most_;
  Row<Handle> results_;
  SharedBlocks blocks_;
  Row<Entry> entries_;
  Index chosen_ = 0;  // past the end if no entry fits
  Index clock_ = 0;
  CaptureStats stats_;
};

}}  // namespace weft::detail::capturing::WEFT_CONFIG
