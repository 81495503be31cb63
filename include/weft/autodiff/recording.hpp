// The flat list behind a Tape, and how an op gets onto it.
#pragma once

#include "weft/autodiff/gradients.hpp"
#include "weft/kernels/checksum.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// A value that a backward function reads.
struct Save {
  Node* node = nullptr;
  Handle (*copy)(const char* op, const Node& from, const Extents& order) = nullptr;
  unsigned for_inputs = ~0U;  // it is kept only if the tape follows one of these inputs, a bit for each

  Save() = default;
  Save(Node* value, decltype(copy) its_copy, unsigned inputs) : node(value), copy(its_copy), for_inputs(inputs) {}
  template <class S, class T, class D>
  Save(const Tensor<S, T, D>& x, unsigned inputs = ~0U)
      : node(node_of(x)), copy(copied_node<T, T, D>), for_inputs(inputs) {}
};

// Saves `x` only if the gradient for one input can be needed.
template <IsTensor X>
Save for_input(int input, const X& x) {
  return {x, 1U << input};
}

// Changes when the elements do. Weft cannot count the program's own writes, so there it is their checksum.
WEFT_NOINLINE inline std::uint32_t version_of(const Node& node) {
  const Node& owner = *node.owner;
  if (!node.device->shares_host_memory()) return owner.version.get();
  return owner.unseen_size != 0 ? kernels::checksum(node.data, node.layout, owner.unseen_size) : owner.version.get();
}

struct SavedValue {
  Handle value = Handle::absent();
  std::uint32_t version = 0;
};

// An op on a tape. Its struct, its saved values, and its operands' layouts and slots follow it in memory.
struct alignas(8) Entry {
  Entry* previous;
  Entry* next;
  const char* name;
  const OpType* type;
  Index first_result;  // a slot; the other results' follow it
  int result_count;
  int input_count;
  int saved_count;
  int layout_count;
  bool links = false;  // its result is a gradient of its last input, and so a function of all that this depends on
  bool hollow;         // part of a block that will be run again, so it has not saved what the block made
#ifndef WEFT_FREESTANDING
  ModuleTag module = current_module();
#endif

  std::size_t saved_offset() const { return sizeof(Entry) + (type->size + 7) / 8 * 8; }
  std::size_t layouts_offset() const {
    return saved_offset() + static_cast<std::size_t>(saved_count) * sizeof(SavedValue);
  }
  std::size_t inputs_offset() const {
    return layouts_offset() + static_cast<std::size_t>(layout_count) * sizeof(Layout);
  }
  std::size_t bytes() const { return inputs_offset() + static_cast<std::size_t>(input_count) * sizeof(Index); }

  void* declaration() { return this + 1; }
  std::span<Layout> layouts() { return at<Layout>(layouts_offset(), layout_count); }  // unset for an absent operand
  std::span<SavedValue> saved() { return at<SavedValue>(saved_offset(), saved_count); }
  std::span<Index> inputs() { return at<Index>(inputs_offset(), input_count); }  // -1 for one that is not followed

 private:
  template <class T>
  std::span<T> at(std::size_t offset, int count) {
    return {reinterpret_cast<T*>(reinterpret_cast<std::byte*>(this) + offset), static_cast<std::size_t>(count)};
  }
};

// A variable on a tape. Its number is that of its id in `Listener::followed`.
struct Slot {
  static constexpr bool moves_as_bytes = true;

  Gradient gradient;
  Gradient variable{};        // a parameter or a watched tensor itself, once an op has used it
  Stray stray{};              // for one that is
  Dependence sources{};       // `judge` finds the variables that it depends on,
  Dependence starved{};       // the parameters among them that no pass has given a gradient,
  bool met = false;           // and whether a pass has gone through any op on the way
  bool asked_for = false;     // a parameter, or watched: its gradient is returned unless wrt(...) says otherwise
  bool watched = false;       // followed even while it is frozen
  bool own_gradient = false;  // made by this tape's own pass, which the tape did not record
  bool kept = false;          // the running pass returns its gradient
  bool needed = false;        // the running pass must bring a gradient to it
  bool reached = false;       // the running pass's result depends on it
  bool linked = false;        // by way of a gradient, so that a derivative which no op gives is zero
  bool spent = false;         // some pass has brought it a gradient
};

class Recording;

// Follows a backward pass, to use gradients before it is over.
class PassObserver {
 public:
  // The slots from `first_final` on were made after all the entries that remain, so their gradients are whole.
  virtual void reached(const Recording& tape, Index first_final) = 0;

 protected:
  ~PassObserver() = default;
};

class Recording : public Listener {
 public:
  Recording() {
    serial = ++thread_tapes.last_serial;
    outer = std::exchange(thread_tapes.innermost, this);
  }

  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording() { clear(); }

  // Ends the recording, and frees it. Tapes may end in any order.
  WEFT_NOINLINE void clear() noexcept {
    if (std::exchange(stopped, true)) return;
    Listener** link = &thread_tapes.innermost;
    while (*link != nullptr && *link != this) link = &(*link)->outer;
    if (*link != nullptr) *link = outer;
    while (last != nullptr) drop_last();
    if (unspent) unspent->rest = variables_;
    unspent = {};
    followed = {};
    slots = {};
  }

  // The slot of a variable, which gets one if it has none. -1 after an error.
  Index enrol(const char* op, Node& node) { return enrol(op, node.device, identify(node), node.trainable); }

  WEFT_NOINLINE Index enrol(const char* op, DeviceState* device, std::uint64_t id, bool asked_for) {
    if (const Index slot = followed.find(id); slot >= 0) return slot;
    if (!followed.make_room(op, device) || !slots.make_room(op, device)) return -1;
    slots.push({.gradient = {}, .asked_for = asked_for});
    return followed.add(id);
  }

  // Gives a slot to a parameter, and to a value that the tape must not take for a constant. False after an error.
  WEFT_NOINLINE bool enrol_input(const char* op, const Variable& input) {
    Node& node = *input.node;
    const bool is_known = node.trainable || has(node);
    const Stray found = is_known ? Stray{} : stray(node);
    if (!is_known && !found.dependence) return true;
    const Index number = enrol(op, node);
    if (number < 0) return false;
    Slot& slot = slots[number];
    if (found.dependence) slot.sources = (slot.stray = found).dependence;
    if (slot.asked_for && !slot.variable.value && input.rules != nullptr) {
      slot.variable = {Handle::share(&node), input.rules};
      slot.sources = Dependence::on(node.id.get(), node.trainable);
    }
    variables_.add(slot.sources);
    return true;
  }

  // `extra` are more inputs, by their slots on this tape.
  WEFT_NOINLINE void append(const AppliedOp& op, std::span<const Save> saves, std::span<const Index> extra = {}) {
    // An op that is missing from the tape would lose gradients, so until it is on, the tape counts as broken.
    const bool was_broken = std::exchange(broken, true);
    int layout_count = 0;
    for (const Variable& input : op.inputs) {
      if (input.node == nullptr) continue;
      if (!enrol_input(op.op, input)) return;
      layout_count = static_cast<int>(&input - op.inputs.data()) + 1;
    }
    const Entry header{.previous = last,
                       .next = nullptr,
                       .name = op.op,
                       .type = op.type,
                       .first_result = slots.size(),
                       .result_count = static_cast<int>(op.results.size()),
                       .input_count = static_cast<int>(op.inputs.size() + extra.size()),
                       .saved_count = static_cast<int>(saves.size()),
                       .layout_count = layout_count,
                       .hollow = hollow_from >= 0};
    for (Node* result : op.results) {
      if (!enrol_result(op.op, *result)) return;
    }
    void* memory = allocate_host(op.op, slots.device(), header.bytes());
    if (memory == nullptr) return;
    Entry& entry = *new (memory) Entry(header);
    if (op.type->copy != nullptr) {
      op.type->copy(entry.declaration(), op.declaration);
    } else {
      WEFT_LIBC(memcpy)(entry.declaration(), op.declaration, op.type->size);
    }
    const std::span<SavedValue> saved = entry.saved();
    const std::span<Layout> layouts = entry.layouts();
    const std::span<Index> inputs = entry.inputs();
    for (SavedValue& value : saved) new (&value) SavedValue;
    (last != nullptr ? last->next : first) = &entry;
    last = &entry;

    unsigned followed_inputs = 0;
    for (std::size_t i = 0; i < op.inputs.size(); ++i) {
      const Node* node = op.inputs[i].node;
      if (node != nullptr) new (&layouts[i]) Layout(node->layout);
      inputs[i] = slot_of_input(node);
      if (inputs[i] >= 0) followed_inputs |= 1U << smaller<std::size_t>(i, 31);
    }
    for (std::size_t i = 0; i < extra.size(); ++i) inputs[op.inputs.size() + i] = extra[i];
    if (!extra.empty()) followed_inputs = ~0U;
    for (std::size_t i = 0; i < saves.size(); ++i) {
      const Save& wanted = saves[i];
      if (wanted.node == nullptr || (wanted.for_inputs & followed_inputs) == 0) continue;
      if (entry.hollow && !is_outside_block(*wanted.node)) continue;
      if (!save(op.op, wanted, saved[i])) return;
    }
    broken = was_broken;
  }

  WEFT_NOINLINE void drop_last() noexcept {
    Entry* entry = std::exchange(last, last->previous);
    (last != nullptr ? last->next : first) = nullptr;
    for (SavedValue& saved : entry->saved()) saved.~SavedValue();
    if (entry->type->destroy != nullptr) entry->type->destroy(entry->declaration());
    slots.device()->host.release(entry, entry->bytes());
  }

  List<Slot> slots;
  Entry* first = nullptr;
  Entry* last = nullptr;
  Ref<Unspent> unspent;
  ErrorWatch errors;
  Index hollow_from = -1;  // inside a block that will be run again, the block's first slot
  bool stopped = false;
  bool broken = false;
#ifndef WEFT_FREESTANDING
  PassObserver* observer = nullptr;
#endif

 private:
  // What is made under NoGrad is a constant to the tapes that it pauses. A value must not keep an arena in use that
  // is not its own device's.
  bool enrol_result(const char* op, Node& node) {
    if (!freestanding && node.id.get() == 0) node.id.set(new_id());  // no other thread has it yet
    const Index slot = enrol(op, node);
    if (slot < 0) return false;
    if (outer != nullptr && thread_tapes.last_muted != 0) return true;
    if (!unspent) {
      void* memory = allocate_host(op, node.device, sizeof(Unspent));
      if (memory == nullptr) return false;
      unspent = Ref<Unspent>(new (memory) Unspent{0, DeviceRef(node.device)});
    }
    if (unspent->device.get() != node.device && unspent->device->host.is_arena()) return true;
    node.origin.tape = unspent;
    node.origin.slot = static_cast<std::int32_t>(slot);
    return true;
  }

  // A parameter keeps its slot when it is frozen, but what is done with it from then on gives it no gradient.
  Index slot_of_input(const Node* node) const {
    const Index slot = node != nullptr ? followed.find(node->id.get()) : -1;
    return slot >= 0 && node->frozen && slots[slot].asked_for && !slots[slot].watched ? -1 : slot;
  }

  // These outlive the block anyway, and saving them lets the backward pass see that they have not changed.
  bool is_outside_block(const Node& node) const {
    const Index slot = followed.find(node.id.get());
    return node.trainable || node.frozen || (slot >= 0 && slot < hollow_from);
  }

  static bool save(const char* op, const Save& wanted, SavedValue& saved) {
    const Node& node = *wanted.node;
    // Wrapped const memory may be weights in flash, and is never copied.
    if (node.owner->storage != Storage::exposed) {
      saved = {Handle::share(wanted.node), version_of(node)};
      return true;
    }
    Handle copy = wanted.copy(op, node, memory_order(node.layout));
    if (!copy) return false;
    copy->id.set(node.id.get());  // still the same variable, to an outer tape
    copy->trainable = node.trainable;
    copy->frozen = node.frozen;
    saved.value = std::move(copy);
    return true;
  }

  Dependence variables_;  // all that its ops have used
};

// Calls `action(recording)` for each tape that is recording on this thread.
template <class Action>
void for_each_recording(Action action) {
  for (Listener* tape = thread_tapes.innermost; (tape = next_listening(tape)) != nullptr; tape = tape->outer) {
    action(static_cast<Recording&>(*tape));
  }
}

inline bool follows_any(const Recording& tape, std::span<const Variable> variables) {
  for (const Variable& variable : variables) {
    if (variable.node != nullptr && tape.follows(*variable.node)) return true;
  }
  return false;
}

// Puts an op on each tape that follows one of its inputs. Its results must be new variables.
WEFT_NOINLINE inline void record_op(Call& call, std::span<Node* const> results, std::span<const Save> saves) {
  call.is_recorded = true;
  if (freestanding && thread_tapes.innermost == nullptr) return;
  for (Node* result : results) {
    if (result == nullptr) return;
    for (const Variable& input : call.inputs) {
      if (input.node != nullptr) note_derived(*result, *input.node);
    }
  }
  call.results = results;
  for_each_recording([&](Recording& tape) {
    if (follows_any(tape, call.inputs)) tape.append(call, saves);
  });
}

}}  // namespace weft::detail::WEFT_CONFIG
