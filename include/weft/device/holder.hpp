// How a captured call holds its kernels back, and how all else makes it run them first. A freestanding build has none.
#pragma once

#include "weft/device/state.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

struct Node;

#ifdef WEFT_FREESTANDING

inline void await_draws(DeviceState& /*device*/) {}

struct Unheld {
  Unheld() {}  // NOLINT(modernize-use-equals-default): with a defaulted one, a variable counts as unused
};

#else

struct LaunchCall;

// capture/held_call.hpp implements it. Nodes here are owners.
class Holder {
 public:
  enum class Answer { held, run_it_now, failed };

  // These four are for its own thread.
  virtual Answer hold(const LaunchCall& call) = 0;
  virtual void met(const Node& node, std::size_t element_size) = 0;  // any node, which a kernel is about to be handed
  virtual void dropped(Node& owner) = 0;
  virtual bool run_held() = 0;  // false after an error

  // Whether a held kernel uses the elements.
  virtual bool holds(const Node& owner) = 0;

  // Runs the held kernels if one uses the elements or, for null, in any case. It is for any other thread, and for a
  // plug-in that has a `thread_holder` of its own.
  virtual void give_way(const Node* owner) noexcept = 0;

  Shared<std::uint64_t> stretch;  // changes whenever the held kernels run

 protected:
  ~Holder() = default;
};

// A holder's place in a device's list.
struct HolderLink {
  Holder* holder = nullptr;
  HolderLink* next = nullptr;
};

WEFT_SHARED inline thread_local Holder* thread_holder = nullptr;

// Has the holders other than this thread's run their kernels on the node or, for null, their draws.
WEFT_COLD inline void ask_way(DeviceState& device, const Node* owner) {
  const Lock lock(device.holders_mutex);
  for (const HolderLink* link = device.holders; link != nullptr; link = link->next) {
    if (link->holder != thread_holder && (owner != nullptr || link->holder == device.drawer.get()))
      link->holder->give_way(owner);
  }
}

// Call this before a kernel or the host uses the device's random stream.
inline void await_draws(DeviceState& device) {
  const Holder* drawer = device.drawer.get();
  if (drawer != nullptr && drawer != thread_holder) ask_way(device, nullptr);
}

// While it lives, this thread's kernels run at once, after those that are held only if they need to.
class Unheld {
 public:
  Unheld() : paused_(std::exchange(thread_holder, nullptr)) {}
  Unheld(const Unheld&) = delete;
  Unheld& operator=(const Unheld&) = delete;
  ~Unheld() { thread_holder = paused_; }

 private:
  Holder* paused_;
};

#endif

}}  // namespace weft::detail::WEFT_CONFIG
