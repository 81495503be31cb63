// What tensors tell a capture: which elements a step uses, and that a tensor on which a plan depends has been rebound.
#pragma once

#include "weft/tensor/node.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

#ifdef WEFT_FREESTANDING

inline void note_elements(const Node& /*node*/, std::size_t /*element_size*/) {}
inline void note_dependence(const Node& /*node*/) {}
inline void note_changed(Node* /*node*/) {}

using WatchedHandle = Handle;

#else

// A module's mode, which outlives the module while a plan depends on it.
struct ModeCell {
  bool training;
  Shared<bool> gone{};
  Shared<Index> references{1};

  void release() {
    if (references.decrement() == 0) delete this;
  }
};

WEFT_NOINLINE inline void tell_of_elements(const Node& node, std::size_t element_size) {
  CaptureHooks* recorder = thread_observers.recorder;
  if (node.watch.maker != nullptr && node.watch.maker != recorder) node.watch.maker->spoil(true);
  if (recorder != nullptr) recorder->met(node, element_size);
  if (node.owner != nullptr) await_writes(*node.owner);
  if (thread_holder != nullptr) thread_holder->met(node, element_size);
}

// The node itself says that a capture has it, since a plug-in may not see the program's observers.
inline void note_elements(const Node& node, std::size_t element_size) {
  if (is_observed() || node.watch.maker != nullptr || (node.owner != nullptr && node.owner->watch.holds.get() != 0))
    tell_of_elements(node, element_size);
}

// The step that is being recorded depends on the node's flags, even if no kernel reads its elements.
inline void note_dependence(const Node& node) {
  if (CaptureHooks* recorder = current_recorder()) recorder->watch(node, false);
}

// The node belongs to the step that is being recorded, if one is: no variable leads to it, and its plan keeps it.
inline void note_fixed(const Node& node) {
  if (CaptureHooks* recorder = current_recorder()) recorder->watch(node, true);
}

// Makes the plans that depend on the node record again.
inline void note_changed(Node* node) {
  if (node != nullptr && node->watch.pins.get() != 0) node->watch.changes.increment();
}

// Ops move copies about, and a copy is one holder more than the recording saw.
WEFT_COLD inline void note_watched_move(Node& node) {
  if (node.holders() <= node.watch.holders.get()) note_changed(&node);
}

// Nothing tells the variable that a step reads from a copy of it, so this errs towards recording again.
inline void note_assignment(Node* before, Node* after, bool moved) {
  if (before == after) return;
  if (CaptureHooks* recorder = current_recorder()) return recorder->assigned(before, after);
  note_changed(before);
  if (moved) note_changed(after);
}

// The handle in a tensor.
class WatchedHandle : public Handle {
 public:
  WatchedHandle() = default;
  explicit WatchedHandle(Handle node) : Handle(std::move(node)) {}
  WatchedHandle(const WatchedHandle&) = default;
  ~WatchedHandle() = default;

  WatchedHandle(WatchedHandle&& other) noexcept : Handle(std::move(other)) {
    if (*this && get()->watch.pins.get() != 0) note_watched_move(**this);
  }

  WEFT_NOINLINE WatchedHandle& operator=(const WatchedHandle& other) {
    note_assignment(get(), other.get(), false);
    Handle::operator=(other);
    return *this;
  }

  WEFT_NOINLINE WatchedHandle& operator=(WatchedHandle&& other) noexcept {
    note_assignment(get(), other.get(), true);
    Handle::operator=(std::move(other));
    return *this;
  }
};

#endif

// For a kernel's arguments.
template <class T>
T* elements_of(const Node& node) {
  note_elements(node, sizeof(T));
  return static_cast<T*>(node.data);
}

}}  // namespace weft::detail::WEFT_CONFIG
