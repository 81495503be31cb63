// Runs a generic function on a device that is chosen while the program runs.
#pragma once

#include <string_view>

#include "weft/device/cpu.hpp"

#ifdef WEFT_HAS_CUDA
#include "weft/device/cuda.hpp"
#endif

namespace weft { inline namespace WEFT_CONFIG {

/// Those of `CpuOptions` and `CudaOptions`, for whichever is chosen.
struct DeviceOptions {
  std::uint64_t seed = 0;
  int threads = 0;
  bool tf32 = false;
  bool deterministic = false;
  int index = 0;  ///< the GPU, unless the name has one
};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

// N for "cuda:N", 0 for "cuda", and -1 for anything else.
constexpr int gpu_named(std::string_view name) {
  if (name == "cuda") return 0;
  if (!name.starts_with("cuda:") || name.size() < 6 || name.size() > 9) return -1;
  name.remove_prefix(5);
  int index = 0;
  for (const char digit : name) {
    if (digit < '0' || digit > '9') return -1;
    index = 10 * index + (digit - '0');
  }
  return index;
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// Returns `function(device)` for the device with this name: "cpu", "cuda", "cuda:1", or "auto" for that of
/// `with_best_device`. It is an error if there is none. The function must give one type for every kind of device.
template <class Function>
decltype(auto) with_device(std::string_view name, Function&& function, const DeviceOptions& options = {}) {
  const int index = detail::gpu_named(name);
#ifdef WEFT_HAS_CUDA
  if (index >= 0 || (name == "auto" && Cuda::device_count() > 0)) {
    const bool has_number = name.starts_with("cuda:");
    const Cuda gpu({options.seed, has_number ? index : options.index, options.tf32, options.deterministic});
    return function(gpu);
  }
#endif
  const bool known = name == "cpu" || name == "auto";
  if (index >= 0) {
    detail::fail(ErrorCode::unsupported, "with_device: \"", name, "\" needs a program that is linked to weft::cuda");
  } else if (!known) {
    detail::fail(ErrorCode::invalid_argument, "with_device: \"", name, "\" is not cpu, cuda, cuda:N or auto");
  }
  const Cpu cpu = known ? Cpu({.seed = options.seed, .threads = options.threads})
                        : detail::Access::make<Cpu>(static_cast<detail::DeviceState*>(nullptr));
  return function(cpu);
}

/// Returns `function(device)` for a `Cuda` if the program is linked to `weft::cuda` and finds a GPU, and otherwise for
/// a `Cpu`: `with_best_device([&](auto device) { ... })`.
template <class Function>
decltype(auto) with_best_device(Function&& function, const DeviceOptions& options = {}) {
  return with_device("auto", function, options);
}

}}  // namespace weft::WEFT_CONFIG
