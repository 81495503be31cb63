// The hook by which a loader and `fit` see whose random streams a thread uses. A freestanding build has none.
#pragma once

#include "weft/device/holder.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

#ifdef WEFT_FREESTANDING

constexpr bool use_stream(const char* /*op*/, DeviceState& /*device*/) { return true; }
constexpr bool note_seed(DeviceState& /*device*/, std::uint64_t /*seed*/) { return true; }

#else

class StreamWatcher;

struct ThreadStreams {
  StreamWatcher* watcher;
  DeviceState* sample;  // while a dataset makes a sample, the device that stands in for the default one
};

WEFT_SHARED inline thread_local ThreadStreams thread_streams{};

// While it lives, it is told before its thread draws from a stream or seeds one.
class StreamWatcher {
 public:
  StreamWatcher(const StreamWatcher&) = delete;
  StreamWatcher& operator=(const StreamWatcher&) = delete;

  // False after an error that names `op`.
  virtual bool meet(const char* op, DeviceState& device) = 0;

 protected:
  StreamWatcher() { thread_streams.watcher = this; }
  ~StreamWatcher() { thread_streams = outer_; }

  bool tell_outer(const char* op, DeviceState& device) const {
    return outer_.watcher == nullptr || outer_.watcher->meet(op, device);
  }

  // Whether the device was made after this watcher.
  bool is_new(const DeviceState& device) const { return device.serial > newest_; }

 private:
  ThreadStreams outer_ = thread_streams;
  std::uint64_t newest_ = devices_made.get();
};

// Call this before a draw. False after an error that names `op`.
inline bool use_stream(const char* op, DeviceState& device) {
  return thread_streams.watcher == nullptr || thread_streams.watcher->meet(op, device);
}

// Call this before a stream starts again. False after an error.
inline bool note_seed(DeviceState& device, std::uint64_t seed) {
  if (!use_stream("manual_seed", device)) return false;
  await_draws(device);
  device.seed = seed;
  return true;
}

#endif

}}  // namespace weft::detail::WEFT_CONFIG
