// What a backward pass will reach, and what it leaves. Both are found before it runs, since it frees the tape as it
// goes.
#pragma once

#include "weft/autodiff/recording.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

inline std::span<Slot> results_of(const Recording& tape, const Entry& entry) {
  return {&tape.slots[entry.first_result], static_cast<std::size_t>(entry.result_count)};
}

inline void mark_reached(const Recording& tape, Index root) {
  for (Slot& slot : tape.slots) slot.reached = slot.linked = false;
  tape.slots[root].reached = true;
  for (Entry* entry = tape.last; entry != nullptr; entry = entry->previous) {
    bool reached = false;
    bool linked = false;
    for (const Slot& result : results_of(tape, *entry)) {
      reached = reached || result.reached;
      linked = linked || result.linked;
    }
    if (!reached) continue;
    for (const Index& input : entry->inputs()) {
      if (input < 0) continue;
      Slot& slot = tape.slots[input];
      slot.reached = true;
      slot.linked = slot.linked || linked || (entry->links && &input == &entry->inputs().back());
    }
  }
}

// Whether the pass would give a gradient that lacks what should have come through a stray value.
WEFT_COLD inline bool would_lose(const Recording& tape, const Stray& stray, bool gives_all) {
  if (gives_all && stray.dependence.on_parameter && stray.kind != Stray::Kind::untimed) return true;
  for (Index i = 0; i < tape.slots.size(); ++i) {
    const Slot& slot = tape.slots[i];
    if (slot.kept && (!slot.asked_for || stray.dependence.meets(Dependence::on(tape.followed.key(i), false))))
      return true;
  }
  return false;
}

// False after an error.
inline bool check_strays(const char* op, const Recording& tape, bool gives_all) {
  for (const Slot& slot : tape.slots) {
    if (!slot.reached || !slot.stray.dependence || slot.watched || !would_lose(tape, slot.stray, gives_all)) continue;
    if (freestanding || slot.stray.kind == Stray::Kind::unspent) {
      return fail(
          ErrorCode::autodiff, op,
          ": the result uses a value of an earlier tape, whose gradient is lost: compute it again, or detach it");
    }
    return fail(ErrorCode::autodiff, op, ": the result uses a value that another thread or a plug-in computed from ",
                "this tape's variables, so its gradient is lost: compute it on this thread, or link the program with ",
                "-rdynamic. To make it a constant, use NoGrad there, or detach it");
  }
  return true;
}

// Lists the values that a later tape must not take for constants: those whose way to their variables no pass has
// touched, and those that depend on a parameter which no pass has given a gradient. The rest, such as a recurrent
// layer's last state, have had their turn. False after an error.
inline bool judge(const char* op, const Recording& tape) {
  bool all_spent = !freestanding;  // the usual case, whose short cut would cost a board flash
  for (Slot& slot : tape.slots) {
    slot.spent = slot.spent || (slot.reached && slot.needed);
    all_spent = all_spent && slot.spent;
    if (slot.variable.value) slot.starved = slot.sources.on_parameter && !slot.spent ? slot.sources : Dependence{};
  }
  if (!tape.unspent) return true;
  Unspent& unspent = *tape.unspent.get();
  unspent.values.shrink(0);
  unspent.judged = 0;
  for (Entry* entry = all_spent ? nullptr : tape.first; entry != nullptr; entry = entry->next) {
    Dependence sources;
    Dependence starved;
    bool met = false;
    for (const Index input : entry->inputs()) {
      if (input < 0) continue;
      const Slot& slot = tape.slots[input];
      sources.add(slot.sources);
      starved.add(slot.starved);
      met = met || slot.met;
    }
    for (const Slot& result : results_of(tape, *entry)) met = met || result.spent;
    for (Slot& result : results_of(tape, *entry)) {
      result.sources = sources;
      result.starved = starved;
      result.met = met;
      if (met && !starved) continue;
      if (!unspent.values.make_room(op, unspent.device.get())) return false;
      unspent.values.push({&result - tape.slots.begin(), met ? starved : sources});
    }
  }
  unspent.judged = tape.slots.size();
  return true;
}

}}  // namespace weft::detail::WEFT_CONFIG
