// What a replay may ask of a kernel besides its own work. None of it changes a bit of any result.
#pragma once

#include "weft/core/dtype.hpp"
#include "weft/kernels/context.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

// Some elements of a dense array: `rows` runs of `length`, which start `pitch` apart.
struct Region {
  Index first, length;
  Index rows = 1, pitch = 0;
};

// Elementwise work on a kernel's result. The kernel hands it each element once, when that is final and still in the
// cache, on whichever thread wrote it.
struct Follower {
  void (*run)(const void* state, const Region& region);
  const void* state;
  const void*
      input;  // another array of the result's type that it reads in step, for the kernel to fetch early, or null
};

// The first followers' work, for a kernel to do while its sums are in registers. Each float x of the result becomes
// fma(x - mean, scale * weight, shift) if there are means, and is then held between the bounds.
struct Ending {
  Index channels = 0;
  const float *means = nullptr, *scales = nullptr, *weights = nullptr, *shifts = nullptr;  // the last two may be null
  float low = -infinity<float>, high = infinity<float>;
  Follower then{};  // the other followers
};

// So many elements of a few arrays stay in the first cache.
inline constexpr Index followed_block = 4096;

enum class Packing {
  none,
  measure,   // touch no operand: count the packed bytes, or none if the kernel would not use them
  rehearse,  // as `fill`, with its scratch, but touch no operand
  fill,      // read nothing but the weights, and write nothing but `packed`
  use,
};

struct Fusion {
  Follower follower{};             // a kernel that takes it on clears it
  const Region* region = nullptr;  // an elementwise kernel does only these places of its walk, on this thread
  const Ending* ending = nullptr;  // a kernel that takes the follower on may do this instead
  Ending* prepared = nullptr;      // a norm that follows only finds its statistics, and names them here
  Packing packing = Packing::none;
  std::byte* packed = nullptr;
  Index packed_bytes = 0;  // the kernel counts them up from 0 in every mode
  bool winograd = false;   // whether a convolution's weights are Winograd's terms: `measure` sets it, and `fill` obeys
};

}}  // namespace weft::detail::kernels::WEFT_RELEASE
