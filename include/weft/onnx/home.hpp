// The device of a loaded model, as the compiled code that runs it sees it.
#pragma once

#include "weft/device/default_device.hpp"

#if !defined(WEFT_PRECOMPILED) || !WEFT_EXCEPTIONS
#error "weft::onnx needs exceptions, and the CMake target weft::onnx"
#endif

namespace weft::detail::dynamic { inline namespace WEFT_CONFIG {

// Links that kind of device's ops, and makes them ready. Those for `Cuda` are in `weft::cuda`.
template <class D>
void install_primitives();
template <>
void install_primitives<Cpu>();
#ifdef WEFT_HAS_CUDA
template <>
void install_primitives<Cuda>();
#endif

struct Home {
  static constexpr int cpu = 0;
  static constexpr int kinds = 2;
  template <class D>
  static constexpr int kind_of = std::is_same_v<D, Cpu> ? cpu : 1;

  int kind = cpu;
  DeviceState* device = nullptr;
  DeviceState* host = nullptr;  // where constants and shapes are worked out: `device` itself, if that is a Cpu

  template <class D>
  static Home of(DeviceState* state) {
    install_primitives<Cpu>();
    install_primitives<D>();
    return {kind_of<D>, state, kind_of<D> == cpu ? state : state_of(default_device())};
  }
};

}}  // namespace weft::detail::dynamic::WEFT_CONFIG
