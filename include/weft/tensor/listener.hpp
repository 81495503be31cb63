// What tensors need to know of this thread's tapes: whether one follows them, so that a write can be refused.
#pragma once

#include "weft/tensor/quantized.hpp"
#include "weft/tensor/watch.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// A value that depends on variables through ops that a tape has not recorded, and that is no constant to it.
struct Stray {
  enum class Kind : unsigned char {
    unspent,  // an earlier tape of this thread made it
    foreign,  // another thread or a plug-in made it during the tape's life
    untimed,  // a plug-in made it on a device of its own, and nothing tells when
  };

  Dependence dependence{};  // empty for any other value
  Kind kind = Kind::unspent;
};

// A live tape. It knows variables by id and keeps nothing of its own in them, so threads can share parameters.
struct Listener {
  Listener* outer = nullptr;
  std::uint64_t serial = 0;
  bool paused = false;  // during its own backward pass
  KeyIndex followed;
  Dependence watched;
#ifndef WEFT_FREESTANDING
  std::uint64_t birth = tape_clock.increment();
#endif

  WEFT_NOINLINE bool follows(const Node& node) const { return node.trainable || has(node) || stray(node).dependence; }

  bool has(const Node& node) const {
    const std::uint64_t id = node.id.get();
    return id != 0 && followed.find(id) >= 0;
  }

  // For a value that it does not have.
  WEFT_NOINLINE Stray stray(const Node& node) const {
    const Origin& origin = node.origin;
    Stray found{};
#ifndef WEFT_FREESTANDING
    if (!origin.detached && node.owner->origin.written.get() >= birth) {
      found = {Dependence::on_anything(), Stray::Kind::foreign};
    } else if (origin.thread != &thread_tapes) {
      const bool is_timed = origin.clock == &tape_clock || node.device->clock == &tape_clock;
      if (!is_timed || origin.time >= birth)
        found = {origin.dependence, is_timed ? Stray::Kind::foreign : Stray::Kind::untimed};
    } else
#endif
        if (origin.tape) {
      found.dependence = origin.tape->of(origin.slot);
    }
    const bool matters = !node.frozen && (found.dependence.on_parameter || found.dependence.meets(watched));
    return matters ? found : Stray{};
  }
};

// The first tape from `tape` outwards that is recording, or null.
inline Listener* next_listening(Listener* tape) {
  while (tape != nullptr && tape->paused) tape = tape->outer;
  return tape != nullptr && tape->serial > thread_tapes.last_muted ? tape : nullptr;
}

inline bool is_recording() { return next_listening(thread_tapes.innermost) != nullptr; }

// Whether a tape would record the backward pass of an op that runs now. A freestanding program does not pay for what
// that selects.
inline bool is_nested() {
  const Listener* const inner = freestanding ? nullptr : next_listening(thread_tapes.innermost);
  return inner != nullptr && next_listening(inner->outer) != nullptr;
}

// Whether a block is running for the second time, for its backward pass. Running statistics then stay as they are.
inline bool is_recomputing() { return thread_tapes.recomputing != nullptr; }

// Call this before drawing random numbers. False after an error that names `op`.
inline bool may_draw(const char* op, DeviceState* device) {
  await_draws(*device);
  if (!is_recomputing() || thread_tapes.recomputing == device) return true;
  return fail(ErrorCode::autodiff, op, ": recompute can repeat random numbers only on the device of its first input");
}

WEFT_NOINLINE inline bool is_followed(const Node& node, std::uint64_t last_serial = ~std::uint64_t{0}) {
  for (Listener* tape = thread_tapes.innermost; (tape = next_listening(tape)) != nullptr; tape = tape->outer) {
    if (tape->serial <= last_serial && tape->follows(node)) return true;
  }
  return false;
}

#ifndef WEFT_FREESTANDING

// Adds what `input` depends on. Under NoGrad that is nothing.
inline void add_dependence(Dependence& dependence, std::uint64_t& time, Node& input) {
  if (thread_tapes.last_muted != 0 && !is_recording()) return;
  const Origin& origin = input.origin;
  if (input.trainable || origin.watched.get()) {
    dependence.add(Dependence::on(identify(input), input.trainable));
    time = larger(time, tape_time(*input.device));
  }
  if (input.trainable || input.frozen) return;
  const std::uint64_t written = origin.detached ? 0 : input.owner->origin.written.get();
  dependence.add(written != 0 ? Dependence::on_anything() : origin.dependence);
  time = larger(time, larger(origin.time, written));
}

#endif

// An op has made `result` from `input`, whether or not a tape records it.
WEFT_NOINLINE inline void note_derived(Node& result, Node& input) {
  Origin& origin = result.origin;
  origin.from_forward = origin.from_forward || input.origin.from_forward;

#ifndef WEFT_FREESTANDING
  add_dependence(origin.dependence, origin.time, input);
  origin.thread = &thread_tapes;
  origin.clock = &tape_clock;
#endif
}

// The elements of `from` are about to be written into `to`. On a thread that records, that was checked instead.
inline void note_written([[maybe_unused]] Node& to, [[maybe_unused]] Node& from) {
#ifndef WEFT_FREESTANDING
  Dependence dependence;
  std::uint64_t time = 0;
  if (!is_recording()) add_dependence(dependence, time, from);
  if (dependence) to.owner->origin.written.raise_to(time);
#endif
}

// Call this before the host reads the elements. False after an error that names `op`.
inline bool begin_read(const char* op, const Node& node) {
  if (HostReads* reads = thread_tapes.host_reads) {
    reads->any = true;
    reads->cut = reads->cut || node.origin.from_forward;
    reads->followed = reads->followed || is_followed(node, reads->last_serial);
  }
  if (!check_not_capturing(op) || !check_not_quantized(op, node)) return false;
  await_writes(*node.owner);
  return true;
}

// As `begin_read`, where the host may read them again at any time. Null for no node, and after an error.
inline const void* lend(const char* op, const Node* node) {
  if (node == nullptr || !begin_read(op, *node)) return nullptr;
#ifndef WEFT_FREESTANDING
  node->owner->watch.lent.set(true);
#endif
  return node->data;
}

inline bool check_not_followed(const char* op, const Node& node) {
  if (!is_followed(node)) return true;
  return fail(ErrorCode::autodiff, op, ": a write is not differentiable, and a tape follows the tensor ",
              node.layout.extents, ": write x = x + y, or write under NoGrad");
}

inline bool check_writable(const char* op, const Node& node) {
  const Layout& layout = node.layout;
  if (node.owner->storage == Storage::settled || !check_not_quantized(op, node)) return false;
  if (node.owner->storage == Storage::read_only) {
    return fail(ErrorCode::invalid_argument, op, ": the tensor ", layout.extents, " wraps const memory",
                freestanding ? "" : ", or is a 16-bit copy that autocast made");
  }
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (layout.strides[axis] != 0 || layout.extents[axis] < 2 || layout.count() == 0) continue;
    return fail(ErrorCode::invalid_argument, op, ": the tensor ", layout.extents, " is expanded along axis ", axis,
                ", so its elements share memory: clone it first");
  }
  await_uses(*node.owner);
  return true;
}

// Call this before any write in place. False after an error that names `op`.
WEFT_NOINLINE inline bool begin_write(const char* op, Node* node) {
  if (node == nullptr) return fail_on_invalid(op);
  if (!check_writable(op, *node) || !check_not_followed(op, *node) || !may_write(op, *node)) return false;
  node->owner->version.increment();
  return true;
}

}}  // namespace weft::detail::WEFT_CONFIG
