// How the host reads and writes a device's memory, whatever its kind. Each function is false after an error.
#pragma once

#include "weft/device/observer.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

inline bool download(const char* op, [[maybe_unused]] DeviceState& device, void* to, const void* from,
                     std::size_t bytes) {
  if (!check_not_capturing(op)) return false;
#ifndef WEFT_FREESTANDING
  if (!device.shares_host_memory()) return device.kind.download(op, device, to, from, bytes);
#endif
  return WEFT_LIBC(memcpy)(to, from, bytes), true;
}

inline bool upload(const char* op, [[maybe_unused]] DeviceState& device, void* to, const void* from,
                   std::size_t bytes) {
  if (!check_not_capturing(op)) return false;
#ifndef WEFT_FREESTANDING
  if (!device.shares_host_memory()) return device.kind.upload(op, device, to, from, bytes);
#endif
  return WEFT_LIBC(memcpy)(to, from, bytes), true;
}

// Some of a device's memory where the host can reach it: that very memory, or else room for a copy.
class HostMirror {
 public:
  HostMirror(const char* op, DeviceState& device, const void* elements, std::size_t bytes)
      : op_(op), device_(device), elements_(const_cast<void*>(elements)), bytes_(bytes) {
    if (check_not_capturing(op)) data_ = device.shares_host_memory() ? elements_ : allocate_host(op, &device, bytes);
  }
  HostMirror(const HostMirror&) = delete;
  HostMirror& operator=(const HostMirror&) = delete;

  ~HostMirror() {
    if (is_copy()) device_.host.release(data_, bytes_);
  }

  // Null after an error.
  void* data() const { return data_; }

  bool fetch() const { return is_copy() ? download(op_, device_, data_, elements_, bytes_) : data_ != nullptr; }
  bool store() const { return is_copy() ? upload(op_, device_, elements_, data_, bytes_) : data_ != nullptr; }

 private:
  bool is_copy() const { return !device_.shares_host_memory() && data_ != nullptr; }

  const char* op_;
  DeviceState& device_;
  void* elements_;
  std::size_t bytes_;
  void* data_ = nullptr;
};

// Calls `reader(elements)` with `bytes` of the device's elements where the host can read them.
template <class T, class Reader>
bool read_on_host(DeviceState& device, const T* elements, std::size_t bytes, Reader reader) {
  const HostMirror mirror("a read on the host", device, elements, bytes);
  return mirror.fetch() && (reader(static_cast<const T*>(mirror.data())), true);
}

// Calls `writer(elements)` with host memory whose `bytes`, all of which it must set, become the device's.
template <class T, class Writer>
bool write_from_host(DeviceState& device, T* elements, std::size_t bytes, Writer writer) {
  const HostMirror mirror("a write from the host", device, elements, bytes);
  return mirror.data() != nullptr && (writer(static_cast<T*>(mirror.data())), mirror.store());
}

inline RandomStream read_stream(DeviceState& device) {
  await_draws(device);
  RandomStream stream{};
  download("a read of the random stream", device, &stream, device.random, sizeof stream);
  return stream;
}

inline void write_stream(DeviceState& device, const RandomStream& stream) {
  await_draws(device);
  upload("a write to the random stream", device, device.random, &stream, sizeof stream);
}

}}  // namespace weft::detail::WEFT_CONFIG
