// What a tensor points to, with no element type or shape in its type.
#pragma once

#include "weft/core/layout.hpp"
#include "weft/device/observer.hpp"
#include "weft/tensor/origin.hpp"
#include "weft/tensor/tracer.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

enum class Storage : unsigned char {
  versioned,  // every write goes through Weft, and is counted
  exposed,    // the program can write it unseen, so a tape copies what it saves
  read_only,  // to Weft; where it is wrapped, the program may still refill it, so a tape keeps its checksum
  settled,    // read-only too, but a write is skipped with no error: a file's weights, while `initialize` runs
  quantized,  // it has no elements of its own: see tensor/quantized.hpp
};

#ifndef WEFT_FREESTANDING
// What captures keep in a node.
struct NodeWatch {
  CaptureHooks* maker = nullptr;    // the recording that made it, until that ends
  std::int32_t number = 0;          // among the nodes that it made
  Shared<std::int32_t> pins{};      // how many of the references are plans'
  Shared<std::int32_t> holders{};   // the other references, when a plan last counted
  Shared<std::uint32_t> changes{};  // while it is pinned, counts what makes a plan stale

  // The rest is an owner's.
  Shared<std::int32_t> holds{};     // how many captured calls hold back a kernel that uses it
  Shared<Holder*> writer{};         // the one of them whose kernel writes it
  Shared<std::uint64_t> stretch{};  // of the call that made it, for as long as only its op has written it
  Shared<bool> lent{};              // the program has a pointer to read it by
};
#endif

// One variable. Copies of a tensor share a node, and a view has its own.
struct Node {
  Layout layout;
  Shared<Index> references{1};
  DeviceState* device = nullptr;    // holds a reference
  Node* owner = nullptr;            // the node that holds the elements: this one, or one that it holds a reference to
  void* data = nullptr;             // the first element
  std::size_t owned_bytes = 0;      // 0 for a view and for wrapped memory
  Shared<std::uint64_t> id{};       // 0 until a tape or an optimizer needs to know it again
  Shared<std::uint32_t> version{};  // counts writes; read it, like `storage`, from the owner
  Storage storage = Storage::versioned;
  bool trainable = false;
  bool frozen = false;               // the user said so, so an optimizer does not make it trainable
  unsigned char trailing_bytes = 0;  // room after the node, where a module's tensor keeps its initializer
  bool borrowed = false;             // the room after the node holds a Loan
  unsigned char unseen_size = 0;     // the size of an element, where the program can write them unseen
  Origin origin{};
#ifndef WEFT_FREESTANDING
  NodeWatch watch{};

  Index holders() const { return references.get() - watch.pins.get(); }
#endif
};

// How to give another library's memory back when its last view dies.
struct Loan {
  void (*give_back)(void* lender);
  void* lender;
};

WEFT_SHARED inline Shared<std::uint64_t> last_id;

inline std::uint64_t new_id() {
  if constexpr (freestanding) return last_id.increment();
  // A plug-in may have a counter of its own, so each starts at a number that its address decides.
  return last_id.increment() + (reinterpret_cast<std::uintptr_t>(&last_id) * 0x9E3779B97F4A7C15U >> 32U << 32U);
}

inline std::uint64_t identify(Node& node) {
  if (node.id.get() == 0) node.id.set_if_zero(new_id());
  return node.id.get();
}

#ifdef WEFT_FREESTANDING

inline void await_writes(const Node& /*owner*/) {}
inline void await_uses(Node& /*owner*/) {}

#else

// Call this before the elements are read: another thread's captured call may have yet to write them.
inline void await_writes(const Node& owner) {
  const Holder* writer = owner.watch.writer.get();
  if (writer != nullptr && writer != thread_holder) ask_way(*owner.device, &owner);
}

WEFT_NOINLINE inline void await_other_holders(const Node& owner) {
  Holder* own = thread_holder;
  if (own != nullptr && (owner.watch.writer.get() == own || (own->holds(owner) && owner.watch.holds.get() == 1)))
    return;
  ask_way(*owner.device, &owner);
}

// Likewise before they are written in place: it may have yet to read them.
inline void await_uses(Node& owner) {
  if (owner.watch.holds.get() != 0) await_other_holders(owner);
  if (owner.watch.stretch.get() != 0) owner.watch.stretch.set(0);
}

WEFT_NOINLINE inline void drop_held(Node& owner) noexcept {
  if (Holder* own = thread_holder) own->dropped(owner);
  if (owner.watch.holds.get() != 0) ask_way(*owner.device, &owner);
}

#endif

// Counts a reference to a node. With none it is invalid, or absent: a bias that is turned off.
class Handle {
 public:
  Handle() = default;
  Handle(const Handle& other) : address_(other.address_) {
    if (*this) get()->references.increment();
  }
  Handle(Handle&& other) noexcept : address_(std::exchange(other.address_, 0)) {}

  Handle& operator=(Handle other) noexcept {
    std::swap(address_, other.address_);
    return *this;
  }

  ~Handle() {
    if (*this) drop(get());
  }

  // Takes over one reference.
  static Handle adopt(Node* node) { return Handle(reinterpret_cast<std::uintptr_t>(node)); }

  static Handle share(Node* node) {
    if (node != nullptr) node->references.increment();
    return adopt(node);
  }

  static Handle absent() { return Handle(absent_mark); }

  explicit operator bool() const { return address_ > absent_mark; }
  bool is_absent() const { return address_ == absent_mark; }
  Node* get() const { return *this ? operator->() : nullptr; }
  Node* operator->() const { return reinterpret_cast<Node*>(address_); }  // NOLINT(performance-no-int-to-ptr)
  Node& operator*() const { return *operator->(); }

  // Whether the elements have no gaps and a write to them could be seen through no other handle.
  bool is_spare() const {
    const Node& node = **this;
    const bool spare = node.references.get() == 1 && node.owner->references.get() == 1 &&
                       node.owner->storage == Storage::versioned && is_dense(node.layout);
    if (spare) await_uses(*node.owner);
    return spare;
  }

 private:
  static constexpr std::uintptr_t absent_mark = 1;

  explicit Handle(std::uintptr_t address) : address_(address) {}

  WEFT_NOINLINE static void drop(Node* node) noexcept {
    if (node->references.decrement() != 0) return;
#ifndef WEFT_FREESTANDING
    if (node->watch.maker != nullptr) node->watch.maker->dropped(*node);
    if (node->watch.holds.get() != 0) drop_held(*node);
#endif
    node->origin.tape = {};
    DeviceState& device = *node->device;
    if (node->owner != node) drop(node->owner);
    if (node->owned_bytes != 0) device.kind.release_elements(device, node->data, node->owned_bytes);
    if (node->borrowed) {
      const Loan& loan = *reinterpret_cast<const Loan*>(node + 1);
      loan.give_back(loan.lender);
    }
    device.host.release(node, sizeof(Node) + node->trailing_bytes);
    DeviceState::drop(device);
  }

  std::uintptr_t address_ = 0;
};

// Whether a tensor can have these extents. Zeros aside, their product must fit, since strides are made of it.
WEFT_NOINLINE inline bool check_extents(const char* op, const Extents& extents, std::size_t element_size) {
  if (extents.overflowed()) return fail(ErrorCode::shape_mismatch, op, ": ", extents, ": a tensor has at most 8 axes");
  auto bytes = static_cast<Index>(element_size);
  for (const Index extent : extents) {
    if (extent < 0) return fail(ErrorCode::shape_mismatch, op, ": ", extents, ": an extent is negative");
    if (WEFT_PRODUCT_OVERFLOWS(bytes, larger<Index>(extent, 1), bytes) || extent == highest<Index>) {
      return fail(ErrorCode::shape_mismatch, op, ": ", extents, ": the number of elements overflows");
    }
  }
  return true;
}

// `source` is what it is a view of, or null.
inline void note_made([[maybe_unused]] Node& node, [[maybe_unused]] const Node* source) {
#ifndef WEFT_FREESTANDING
  if (source != nullptr) node.origin.detached = source->origin.detached;
  if (!is_observed()) return;
  if (CaptureHooks* recorder = thread_observers.recorder) recorder->made(node, source);
  if (source == nullptr && thread_holder != nullptr) node.watch.stretch.set(thread_holder->stretch.get());
#endif
}

// A node over memory that it does not own. Invalid after an error that names `op`.
WEFT_NOINLINE inline Handle make_node(const char* op, DeviceState* device, const Layout& layout, void* data,
                                      unsigned char trailing_bytes = 0) {
  void* memory = allocate_host(op, device, sizeof(Node) + trailing_bytes);
  if (memory == nullptr) return {};
  device->references.increment();
  Node* node = new (memory) Node{layout, 1, device, static_cast<Node*>(memory), data};
  node->trailing_bytes = trailing_bytes;
  node->origin.trace = thread_tapes.tracer != nullptr ? 1 : 0;
  return Handle::adopt(node);
}

// Uninitialized elements with no gaps, in `order` or, if that is empty, row-major.
WEFT_NOINLINE inline Handle allocate_node(const char* op, DeviceState* device, const Extents& extents,
                                          const Extents& order, std::size_t element_size,
                                          unsigned char trailing_bytes = 0) {
  if (!check_extents(op, extents, element_size)) return {};
  const Layout layout{extents, dense_strides(extents, order)};
  Handle node = make_node(op, device, layout, nullptr, trailing_bytes);
  if (!node) return {};
  if (has_no_elements()) {
    node->data = node.get();  // never read
    note_made(*node, nullptr);
    return node;
  }
  // An empty tensor gets one element, so that a null pointer always means "no tensor".
  const std::size_t bytes = static_cast<std::size_t>(larger<Index>(layout.count(), 1)) * element_size;
  node->data = device->kind.allocate_elements(*device, bytes);
  if (node->data == nullptr) return fail_to_allocate_elements(op, *device, bytes);
  node->owned_bytes = bytes;
  note_made(*node, nullptr);
  return node;
}

WEFT_NOINLINE inline Handle view_node(const char* op, const Node& source, const Layout& layout, Index byte_offset) {
  void* data = static_cast<std::byte*>(source.data) + (layout.count() == 0 ? 0 : byte_offset);
  Handle view = make_node(op, source.device, layout, data);
  if (!view) return {};
  view->owner = source.owner;
  source.owner->references.increment();
  note_made(*view, &source);
  return view;
}

// Whether the ranges of memory that two nodes span meet. Wrapped memory may alias, so owners do not tell.
inline bool may_overlap(const Node& a, const Node& b, std::size_t element_size) {
  const auto first = [](const Node& node) { return reinterpret_cast<std::uintptr_t>(node.data); };
  const auto last = [&](const Node& node) {
    return first(node) + static_cast<std::size_t>(span_of(node.layout)) * element_size;
  };
  return first(a) < last(b) && first(b) < last(a);
}

WEFT_COLD inline Failure fail_on_invalid(const char* op) {
  return fail(ErrorCode::invalid_argument, op, ": a tensor holds nothing: it is unset, moved from, or a failed result");
}

}}  // namespace weft::detail::WEFT_CONFIG
