// The device of a program that names none.
#pragma once

#include "weft/device/cpu.hpp"

namespace weft::detail::inline WEFT_CONFIG {

#ifdef WEFT_FREESTANDING

// A bare pointer that holds a reference, since an object would need a destructor at exit.
inline DeviceState* default_state = nullptr;

#else

WEFT_SHARED inline Cpu& default_cpu() {
  static Cpu device;
  return device;
}

#endif

}  // namespace weft::detail::inline WEFT_CONFIG

namespace weft::inline WEFT_CONFIG {

/// The device of calls that name none: a `Cpu` with the default options, made at its first use.
/// With WEFT_FREESTANDING it has no memory until `set_default_device` is called.
inline Cpu default_device() {
#ifdef WEFT_FREESTANDING
  return detail::Access::make<Cpu>(detail::default_state);
#else
  if (detail::DeviceState* sample = detail::thread_streams.sample) return detail::Access::make<Cpu>(sample);
  return detail::default_cpu();
#endif
}

/// Replaces the default device. No other thread may use the default device during the call.
inline void set_default_device(const Cpu& device) {
#ifdef WEFT_FREESTANDING
  detail::DeviceState* old = std::exchange(detail::default_state, detail::state_of(device));
  if (detail::default_state != nullptr) detail::default_state->references.increment();
  if (old != nullptr) detail::DeviceState::drop(*old);
#else
  detail::default_cpu() = device;
#endif
}

}  // namespace weft::inline WEFT_CONFIG
