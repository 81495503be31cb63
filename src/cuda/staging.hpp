// Pinned host memory for copies to the GPU, which can then be queued without waiting.
#pragma once

#include <list>

#include "cuda/context.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

// A ring of slabs, filled in order. A full one is used again once the stream has passed its last copy.
class Staging {
 public:
  // Waits only where the host is a whole ring ahead of the GPU.
  Outcome upload(cudaStream_t stream, void* to, const void* from, std::size_t bytes);

 private:
  static constexpr std::size_t slab_bytes = std::size_t{4} << 20;
  static constexpr std::size_t most_slabs = 128;

  struct Slab {
    void* memory = nullptr;
    cudaEvent_t passed = nullptr;
  };

  Outcome add_slab();
  Outcome next_slab(cudaStream_t stream);

  std::list<Slab> slabs_;  // the last is being filled
  std::size_t filled_ = slab_bytes;
};

}}  // namespace weft::detail::gpu::WEFT_RELEASE
