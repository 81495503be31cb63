// What a thread keeps for autodiff.
#pragma once

#include <utility>

#include "weft/core/config.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

struct DeviceState;
struct Listener;
struct Node;
class Tracer;

// What the host has read while a function of a `custom_op` runs.
struct HostReads {
  std::uint64_t last_serial;  // of the tapes that count: later ones are the function's own
  bool any = false;
  bool followed = false;  // a tensor that a tape follows
  bool cut = false;       // there are values of such a tensor that no tape follows, as after `detach`
};

struct ThreadTapes {
  Listener* innermost;
  std::uint64_t last_serial;
  std::uint64_t last_muted;        // NoGrad mutes the tapes up to this serial, and with none it is 0
  const DeviceState* recomputing;  // during a block's second run, the device that repeats its random numbers
  HostReads* host_reads;

  Tracer* tracer;
};

WEFT_SHARED inline WEFT_THREAD_LOCAL ThreadTapes thread_tapes{};

// Returns the `last_muted` to go back to.
inline std::uint64_t mute_tapes() { return std::exchange(thread_tapes.last_muted, ++thread_tapes.last_serial); }

}}  // namespace weft::detail::WEFT_CONFIG
