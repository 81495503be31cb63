// What a value remembers of how it was made, so that a tape which did not record that can tell what it would lose.
#pragma once

#include "weft/device/list.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// The parameters and watched tensors that a value was computed from. Their ids lie in a range, which may hold others.
struct Dependence {
  std::uint32_t first = ~0U;
  std::uint32_t last = 0;
  bool on_parameter = false;

  static Dependence on(std::uint64_t id, bool is_parameter) {
    return {static_cast<std::uint32_t>(id), static_cast<std::uint32_t>(id), is_parameter};
  }

  static Dependence on_anything() { return {0, ~0U, true}; }

  explicit operator bool() const { return first <= last; }
  bool meets(const Dependence& other) const { return larger(first, other.first) <= smaller(last, other.last); }

  void add(const Dependence& other) {
    first = smaller(first, other.first);
    last = larger(last, other.last);
    on_parameter = on_parameter || other.on_parameter;
  }
};

// The values of one tape whose way to their variables no pass has taken. It lives as long as any of the tape's values.
struct Unspent {
  struct Value {
    Index slot;
    Dependence dependence;
  };

  Shared<Index> references;
  DeviceRef device;      // whose memory holds it
  List<Value> values{};  // by slot
  Index judged = 0;      // the slots that the last pass saw
  Dependence rest{};     // of the others, once the tape has ended

  // Empty for a value that a pass went through.
  Dependence of(Index slot) const {
    if (slot >= judged) return rest;
    Index low = 0;
    for (Index high = values.size(); low < high;) {
      const Index middle = (low + high) / 2;
      if (values[middle].slot == slot) return values[middle].dependence;
      values[middle].slot < slot ? low = middle + 1 : high = middle;
    }
    return {};
  }

  WEFT_NOINLINE static void drop(Unspent& unspent) {
    if (unspent.references.decrement() != 0) return;
    const DeviceRef home = std::move(unspent.device);
    unspent.~Unspent();
    home->host.release(&unspent, sizeof unspent);
  }
};

struct Origin {
  Ref<Unspent> tape{};  // the outermost one that recorded it
  std::int32_t slot = 0;
  std::uint32_t trace = 0;    // not 0 if a tracer saw it made; `recompute` keeps a hash of its ops here
  bool from_forward = false;  // the forward function of a `custom_op` made it from an input that a tape follows
#ifndef WEFT_FREESTANDING
  bool detached = false;   // it or what it is a view of
  Shared<bool> watched{};  // by any tape, ever

  // For the tapes of other threads, and of other programs and plug-ins. Times are those of `tape_clock`.
  Dependence dependence{};
  std::uint64_t time = 0;  // when an op last took one of those variables on the way to it
  const void* thread = nullptr;
  const void* clock = nullptr;
  Shared<std::uint64_t> written{};  // of an owner: the latest time of what was written into it with no tape
#endif
};

}}  // namespace weft::detail::WEFT_CONFIG
