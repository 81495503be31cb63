// What nvcc gives to device code, for the host compiler. Each .cu file is compiled with this in front of it.
#pragma once

#include <cuda_runtime.h>
#include <math.h>

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "simulator.hpp"

#undef __shared__
#undef __launch_bounds__
#undef __grid_constant__
#undef __forceinline__
#define __shared__ static  // blocks run one after another
#define __launch_bounds__(...)
#define __grid_constant__
#define __forceinline__ inline __attribute__((always_inline))

inline uint3 threadIdx;
inline uint3 blockIdx;
inline dim3 blockDim;
inline dim3 gridDim;
inline constexpr int warpSize = 32;

namespace weft::simulator {

cudaError_t launch_grid(const cudaLaunchConfig_t& config, std::function<void()> thread);

// Waits for the block. Returns how many threads gave true.
int meet_block(int line, bool vote);

// Waits for the lanes in `mask`. Returns their values, which are all ones for those that have ended.
const std::uint64_t* meet_warp(unsigned mask, std::uint64_t value);

int lane();

template <class T>
void check_argument(const T& argument) {
  if constexpr (std::is_pointer_v<T>) require_device_memory(argument, "a kernel's argument");
}

template <class... Parameters, class... Arguments>
cudaError_t launch(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...), Arguments&&... arguments) {
  static_assert((sizeof(Parameters) + ... + 0) <= 32764, "a kernel's arguments are too large");
  return [&](Parameters... own) {
    (check_argument(own), ...);
    return launch_grid(*config, [=] { kernel(own...); });
  }(std::forward<Arguments>(arguments)...);
}

template <class... Parameters>
cudaError_t launch_listed(void (*kernel)(Parameters...), dim3 grid, dim3 block, void** arguments,
                          std::size_t shared_bytes = 0, cudaStream_t stream = nullptr) {
  const cudaLaunchConfig_t config{grid, block, shared_bytes, stream, nullptr, 0};
  return [&]<std::size_t... I>(std::index_sequence<I...>) {
    return launch(&config, kernel, *static_cast<Parameters*>(arguments[I])...);
  }(std::index_sequence_for<Parameters...>{});
}

template <class T>
T shuffle(unsigned mask, T value, int source) {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) >= 4, "CUDA shuffles numbers of 4 or 8 bytes");
  std::uint64_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  __builtin_memcpy(&value, meet_warp(mask, bits) + source, sizeof value);
  return value;
}

template <class T>
T replace(T* place, T value) {
  return std::exchange(*place, value);
}

}  // namespace weft::simulator

#define cudaLaunchKernelEx ::weft::simulator::launch
#define cudaLaunchKernel ::weft::simulator::launch_listed

inline void __syncthreads(int line = __builtin_LINE()) { weft::simulator::meet_block(line, false); }
inline int __syncthreads_or(int vote, int line = __builtin_LINE()) {
  return weft::simulator::meet_block(line, vote != 0) != 0;
}
inline int __syncthreads_count(int vote, int line = __builtin_LINE()) {
  return weft::simulator::meet_block(line, vote != 0);
}
inline void __syncwarp(unsigned mask = ~0U) { weft::simulator::meet_warp(mask, 0); }
inline void __threadfence() {}

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  return weft::simulator::shuffle(mask, value, (weft::simulator::lane() & -width) | (source & (width - 1)));
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flipped, int width = 32) {
  const int lane = weft::simulator::lane();
  return weft::simulator::shuffle(mask, value, (lane ^ flipped) > (lane | (width - 1)) ? lane : lane ^ flipped);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, int distance, int width = 32) {
  const int lane = weft::simulator::lane();
  return weft::simulator::shuffle(mask, value, lane % width < distance ? lane : lane - distance);
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, int distance, int width = 32) {
  const int lane = weft::simulator::lane();
  return weft::simulator::shuffle(mask, value, lane % width + distance >= width ? lane : lane + distance);
}

inline unsigned __ballot_sync(unsigned mask, int vote) {
  const std::uint64_t* votes = weft::simulator::meet_warp(mask, vote != 0);
  unsigned all = 0;
  for (int lane = 0; lane < 32; ++lane) all |= votes[lane] == 1 ? 1U << lane : 0;
  return all & mask;
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote == 0) == 0; }

template <class T>
T atomicAdd(T* place, std::type_identity_t<T> value) {
  return weft::simulator::replace<T>(place, *place + value);
}
template <class T>
T atomicMin(T* place, std::type_identity_t<T> value) {
  return weft::simulator::replace<T>(place, value < *place ? value : *place);
}
template <class T>
T atomicMax(T* place, std::type_identity_t<T> value) {
  return weft::simulator::replace<T>(place, value > *place ? value : *place);
}
template <class T>
T atomicOr(T* place, std::type_identity_t<T> value) {
  return weft::simulator::replace<T>(place, *place | value);
}
template <class T>
T atomicExch(T* place, std::type_identity_t<T> value) {
  return weft::simulator::replace<T>(place, value);
}
template <class T>
T atomicCAS(T* place, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return weft::simulator::replace<T>(place, *place == expected ? value : *place);
}

template <class T>
T __ldg(const T* from) {
  return *from;
}
template <class T>
T __ldcg(const T* from) {
  return *from;
}

inline unsigned __umulhi(unsigned a, unsigned b) { return static_cast<unsigned>(std::uint64_t{a} * b >> 32); }
inline std::uint64_t __umul64hi(std::uint64_t a, std::uint64_t b) {
  return static_cast<std::uint64_t>(__extension__ static_cast<unsigned __int128>(a) * b >> 64);
}
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline float __fdividef(float a, float b) { return a / b; }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }

// The C library declares these names for itself.
#define __expf expf
#define __logf logf
