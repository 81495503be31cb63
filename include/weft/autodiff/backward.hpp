// The backward pass over a recording.
#pragma once

#include "weft/autodiff/no_grad.hpp"
#include "weft/autodiff/reach.hpp"
#include "weft/tensor/traversal.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// One entry's turn in a pass, with no types in it.
struct Step {
  Recording& tape;
  Entry& entry;
  bool recorded;  // by another tape
  bool failed = false;

  Slot& result(int number) const { return tape.slots[entry.first_result + number]; }

  // The slot of an input whose gradient is needed, or null.
  Slot* wanted(int input) const {
    const Index slot = entry.inputs()[static_cast<std::size_t>(input)];
    return slot >= 0 && tape.slots[slot].needed ? &tape.slots[slot] : nullptr;
  }

  WEFT_NOINLINE void give(int input, Handle gradient, const GradientRules& rules) {
    Slot* slot = wanted(input);
    if (slot == nullptr || failed) return;
    Gradient& sum = slot->gradient;
    if (gradient && sum.value) gradient = rules.add(std::move(sum.value), std::move(gradient));
    failed = !gradient;
    if (failed) fail_on_invalid(entry.name);
    sum = {std::move(gradient), &rules};
  }
};

inline bool check_saved(Entry& entry) {
  for (const SavedValue& saved : entry.saved()) {
    if (!saved.value || version_of(*saved.value) == saved.version) continue;
    return fail(ErrorCode::autodiff, entry.name, ": the tensor ", saved.value->layout.extents,
                " that it saved for the backward pass has since been changed in place",
                saved.value->owner->storage == Storage::read_only
                    ? ": wrap memory that you refill without const, or clone the tensor"
                    : "");
  }
  return true;
}

// The variables that wrt(...) names.
struct Selection {
  List<std::uint64_t> ids;
  bool failed = false;

  void add(const Handle& node) {
    if (!node) fail_on_invalid("wrt");
    failed = failed || !node || !ids.make_room("wrt", node->device);
    if (!failed) ids.push(identify(*node));
  }
};

class BackwardPass {
 public:
  // Unless `keep` is set, the recording ends, and each entry is freed as the pass leaves it.
  // `turn` takes the place of each entry's backward function.
  BackwardPass(Recording& tape, bool keep, void (*turn)(Step&) = nullptr)
      : tape_(tape), turn_(turn), keep_(keep), was_paused_(std::exchange(tape.paused, true)) {
    if (!is_recording()) mute_tapes();  // so that its gradients are constants to other threads too
  }
  BackwardPass(const BackwardPass&) = delete;
  BackwardPass& operator=(const BackwardPass&) = delete;

  ~BackwardPass() {
    thread_tapes.last_muted = muted_before_;
    tape_.paused = was_paused_;
    if (!keep_) tape_.clear();
    for (Slot& slot : tape_.slots) slot.gradient = {};
  }

  WEFT_NOINLINE bool run(const char* op, Node* y, Gradient seed, const Selection* selection, GradientTable& table) {
    if (!check_start(op, y, seed) || (selection != nullptr && selection->failed)) return false;
    const Index root = tape_.enrol_input(op, {y}) ? tape_.enrol(op, *y) : -1;
    if (root < 0) return false;
    mark_needed(selection);
    mark_reached(tape_, root);
    if (!check_strays(op, tape_, selection == nullptr) || !judge(op, tape_)) return false;
    tape_.slots[root].gradient = std::move(seed);
    for (Entry* entry = tape_.last; entry != nullptr;) {
      if (!run_entry(*entry)) return false;
      entry = entry->previous;
      if (!keep_) tape_.drop_last();
#ifndef WEFT_FREESTANDING
      if (tape_.observer != nullptr && entry != nullptr) {
        tape_.observer->reached(tape_, entry->first_result + entry->result_count);
      }
#endif
    }
    return collect(op, y->id.get(), table);
  }

 private:
  bool check_start(const char* op, const Node* y, const Gradient& seed) const {
    if (tape_.stopped) {
      return fail(ErrorCode::autodiff, op,
                  ": backward has ended this tape: use gradients(y) for all but the last pass");
    }
    if (y == nullptr || !seed.value) return fail_on_invalid(op);
    if (tape_.errors.failed()) return false;
    if (tape_.broken) return fail(ErrorCode::autodiff, op, ": an op could not be recorded on this tape");
    if (tape_.follows(*y)) return true;
    return fail(ErrorCode::autodiff, op, ": the tape did not record this result: make the Tape before the forward ",
                "pass, and use a trainable parameter or a watched tensor in it");
  }

  void mark_needed(const Selection* selection) {
    for (Slot& slot : tape_.slots) slot.kept = selection == nullptr && slot.asked_for;
    for (Index i = 0; selection != nullptr && i < selection->ids.size(); ++i) {
      if (const Index slot = tape_.followed.find(selection->ids[i]); slot >= 0) tape_.slots[slot].kept = true;
    }
    // The tape cannot tell what its own gradients depend on, so a pass must find out whether it reaches one.
    for (Slot& slot : tape_.slots) slot.needed = slot.kept || slot.own_gradient;
    for (Entry* entry = tape_.first; entry != nullptr; entry = entry->next) {
      if (!wants_any(*entry)) continue;
      for (int i = 0; i < entry->result_count; ++i) tape_.slots[entry->first_result + i].needed = true;
    }
  }

  bool wants_any(Entry& entry) const {
    for (const Index slot : entry.inputs()) {
      if (slot >= 0 && tape_.slots[slot].needed) return true;
    }
    return false;
  }

  bool run_entry(Entry& entry) {
#ifndef WEFT_FREESTANDING
    ModuleScope scope;
    scope.enter(entry.module.address, entry.module.type);
#endif
    Step step{tape_, entry, is_recording()};
    bool reached = false;
    for (int i = 0; i < entry.result_count; ++i) reached = reached || step.result(i).gradient.value;
    if (!reached) return true;
    if (wants_any(entry)) {
      if (entry.hollow) {
        return fail(ErrorCode::autodiff, entry.name, ": of a block in recompute, only the result has a gradient");
      }
      if (!check_saved(entry)) return false;
      turn_ != nullptr ? turn_(step) : entry.type->backward(entry.declaration(), step);
    }
    for (int i = 0; i < entry.result_count; ++i) {
      if (!step.result(i).kept) step.result(i).gradient = {};
    }
    return !step.failed && !tape_.errors.failed();
  }

  bool collect(const char* op, std::uint64_t result, GradientTable& table) {
    for (const Slot& slot : tape_.slots) {
      if (!slot.own_gradient || !slot.gradient.value) continue;
      return fail(ErrorCode::autodiff, op, ": the result depends on a gradient from this same tape, which does not ",
                  "record its own pass: use an outer Tape for a second derivative, or detach the gradient");
    }
    for (Index i = 0; i < tape_.slots.size(); ++i) {
      Slot& slot = tape_.slots[i];
      if (!slot.kept) continue;
      if (!slot.gradient.value) {
        if (!slot.linked || !slot.variable.value) continue;
        slot.gradient = {slot.variable.rules->zeros(*slot.variable.value), slot.variable.rules};
      }
      if (is_recording()) link(op, slot.gradient.value, result);
      if (!table.put(op, tape_.followed.key(i), std::exchange(slot.gradient, {}), false)) return false;
    }
    for (Index i = 0; keep_ && i < table.gradients.size(); ++i) {
      const Index slot = tape_.enrol(op, *table.gradients[i].value);
      if (slot < 0) return false;
      tape_.slots[slot].own_gradient = true;
    }
    return true;
  }

  // Tells the tapes that record this pass what the gradient is a function of, even where no op shows it.
  WEFT_COLD static void link(const char* op, Handle& gradient, std::uint64_t result) {
    static constexpr OpType passing{0, [](const void* /*op*/, Step& step) {
                                      const Gradient& given = step.result(0).gradient;
                                      step.give(0, given.value, *given.rules);
                                    }};
    if (!gradient) return;
    const Handle bare = std::exchange(gradient, view_node(op, *gradient, gradient->layout, 0));
    if (!gradient) return;
    const Variable input{bare.get()};
    Node* const alias = gradient.get();
    note_derived(*gradient, *bare);
    for_each_recording([&](Recording& tape) {
      const Index source = tape.followed.find(result);
      if (source < 0 && !tape.follows(*bare)) return;
      tape.append({op, &passing, &tape, {&input, 1}, {&alias, 1}}, {}, {&source, 1});
      if (!tape.broken) tape.last->links = true;
    });
  }

  Recording& tape_;
  void (*turn_)(Step&);
  bool keep_;
  bool was_paused_;
  std::uint64_t muted_before_ = thread_tapes.last_muted;
};

// What a backward function computed without ops, as a new variable that other tapes refuse to differentiate.
WEFT_COLD inline Handle without_derivative(const Step& step, const Handle& gradient, const char* advice) {
  static constexpr OpType refusal{sizeof advice, [](const void* words, Step& second) {
                                    second.failed = true;
                                    fail(ErrorCode::autodiff, second.entry.name, ": the op has no second derivative",
                                         *static_cast<const char* const*>(words));
                                  }};
  const char* op = step.entry.name;
  Handle alias = gradient ? view_node(op, *gradient, gradient->layout, 0) : Handle();
  if (!alias) return {};
  // It depends on the results' gradients, and on whatever the op's first result depends on.
  List<Variable> causes;
  if (!causes.make_room(op, alias->device, step.entry.result_count)) return {};
  for (int i = 0; i < step.entry.result_count; ++i) causes.push({step.result(i).gradient.value.get()});
  const std::span<const Variable> inputs(causes.begin(), causes.end());
  Node* const result = alias.get();
  for_each_recording([&](Recording& tape) {
    const Index forward = tape.followed.find(step.tape.followed.key(step.entry.first_result));
    if (forward < 0 && !follows_any(tape, inputs)) return;
    tape.append({op, &refusal, &advice, inputs, {&result, 1}}, {}, {&forward, forward >= 0 ? 1U : 0U});
  });
  return alias;
}

}}  // namespace weft::detail::WEFT_CONFIG
