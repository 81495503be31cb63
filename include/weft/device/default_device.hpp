// The device of a program that names none.
#pragma once

#include "weft/device/cpu.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// It holds a reference and never gives it up at exit, so that any destructor may still use the device.
WEFT_SHARED inline Shared<DeviceState*> default_state;

// Threads that race each make one, and the first is kept. A lock here could be found held by a forked child.
WEFT_COLD inline void make_default_device() {
  const Cpu device;
  DeviceState* state = state_of(device);
  if (state == nullptr) return;
  state->references.increment();
  default_state.set_if_zero(state);
  if (default_state.get() != state) state->references.decrement();
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// The device of calls that name none: a `Cpu` with the default options, made at its first use. It outlives every
/// static object. With WEFT_FREESTANDING it has no memory until `set_default_device` is called.
inline Cpu default_device() {
#ifndef WEFT_FREESTANDING
  if (detail::DeviceState* sample = detail::thread_streams.sample) return detail::Access::make<Cpu>(sample);
  if (detail::default_state.get() == nullptr) detail::make_default_device();
#endif
  return detail::Access::make<Cpu>(detail::default_state.get());
}

/// Replaces the default device. No other thread may use the default device during the call.
inline void set_default_device(const Cpu& device) {
  detail::DeviceState* old = detail::default_state.get();
  detail::DeviceState* state = detail::state_of(device);
  if (state != nullptr) state->references.increment();
  detail::default_state.set(state);
  if (old != nullptr) detail::DeviceState::drop(*old);
}

}}  // namespace weft::WEFT_CONFIG
