// What tensors need to know of this thread's tapes: whether one follows them, so that a write can be refused.
#pragma once

#include "weft/device/list.hpp"
#include "weft/tensor/watch.hpp"

namespace weft::detail::inline WEFT_CONFIG {

// A live tape. It knows variables by id and writes nothing into them, so threads can share parameters.
struct Listener {
  Listener* outer = nullptr;
  std::uint64_t serial = 0;
  bool paused = false;  // during its own backward pass
  KeyIndex followed;

  bool follows(const Node& node) const {
    const std::uint64_t id = node.id.get();
    return node.trainable || (id != 0 && followed.find(id) >= 0);
  }
};

struct ThreadTapes {
  Listener* innermost;
  std::uint64_t last_serial;
  std::uint64_t last_muted;        // NoGrad mutes the tapes up to this serial
  const DeviceState* recomputing;  // during a block's second run, the device that repeats its random numbers
};

WEFT_SHARED inline WEFT_THREAD_LOCAL ThreadTapes thread_tapes{};

// The first tape from `tape` outwards that is recording, or null.
inline Listener* next_listening(Listener* tape) {
  while (tape != nullptr && tape->paused) tape = tape->outer;
  return tape != nullptr && tape->serial > thread_tapes.last_muted ? tape : nullptr;
}

inline bool is_recording() { return next_listening(thread_tapes.innermost) != nullptr; }

// Whether a block is running for the second time, for its backward pass. Running statistics then stay as they are.
inline bool is_recomputing() { return thread_tapes.recomputing != nullptr; }

// Call this before drawing random numbers. False after an error that names `op`.
inline bool may_draw(const char* op, const DeviceState* device) {
  if (!is_recomputing() || thread_tapes.recomputing == device) return true;
  return fail(ErrorCode::autodiff, op, ": recompute can repeat random numbers only on the device of its first input");
}

WEFT_NOINLINE inline bool is_followed(const Node& node) {
  for (Listener* tape = thread_tapes.innermost; (tape = next_listening(tape)) != nullptr; tape = tape->outer) {
    if (tape->follows(node)) return true;
  }
  return false;
}

inline bool check_not_followed(const char* op, const Node& node) {
  if (!is_followed(node)) return true;
  return fail(ErrorCode::autodiff, op, ": a write is not differentiable, and a tape follows the tensor ",
              node.layout.extents, ": write x = x + y, or write under NoGrad");
}

inline bool check_writable(const char* op, const Node& node) {
  const Layout& layout = node.layout;
  if (node.owner->storage == Storage::settled) return false;
  if (node.owner->storage == Storage::read_only) {
    return fail(ErrorCode::invalid_argument, op, ": the tensor ", layout.extents, " wraps const memory",
                freestanding ? "" : ", or is a 16-bit copy that autocast made");
  }
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (layout.strides[axis] != 0 || layout.extents[axis] < 2 || layout.count() == 0) continue;
    return fail(ErrorCode::invalid_argument, op, ": the tensor ", layout.extents, " is expanded along axis ", axis,
                ", so its elements share memory: clone it first");
  }
  return true;
}

// Call this before any write in place. False after an error that names `op`.
WEFT_NOINLINE inline bool begin_write(const char* op, Node* node) {
  if (node == nullptr) return fail_on_invalid(op);
  if (!check_writable(op, *node) || !check_not_followed(op, *node)) return false;
  node->owner->version.increment();
  return true;
}

}  // namespace weft::detail::inline WEFT_CONFIG
