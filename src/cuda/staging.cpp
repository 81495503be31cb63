#include "cuda/staging.hpp"

#include <cstring>

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

Outcome Staging::add_slab() {
  std::list<Slab> added(1);
  Slab& slab = added.front();
  WEFT_TRY(checked(cudaEventCreateWithFlags(&slab.passed, cudaEventDisableTiming), "cudaEventCreateWithFlags"));
  const Outcome pinned = checked(cudaMallocHost(&slab.memory, slab_bytes), "cudaMallocHost");
  if (pinned.ok()) {
    slabs_.splice(slabs_.end(), added);
  } else {
    cudaEventDestroy(slab.passed);
  }
  return pinned;
}

Outcome Staging::next_slab(cudaStream_t stream) {
  if (slabs_.empty()) return add_slab();
  WEFT_TRY(checked(cudaEventRecord(slabs_.back().passed, stream), "cudaEventRecord"));
  if (!checked(cudaEventQuery(slabs_.front().passed), "cudaEventQuery").ok()) {
    if (slabs_.size() < most_slabs && add_slab().ok()) return {};
    WEFT_TRY(checked(cudaEventSynchronize(slabs_.front().passed), "cudaEventSynchronize"));
  }
  slabs_.splice(slabs_.end(), slabs_, slabs_.begin());
  return {};
}

Outcome Staging::upload(cudaStream_t stream, void* to, const void* from, std::size_t bytes) {
  constexpr std::size_t line = 256;
  for (std::size_t done = 0; done < bytes;) {
    if (filled_ == slab_bytes) {
      WEFT_TRY(next_slab(stream));
      filled_ = 0;
    }
    const std::size_t piece = smaller(bytes - done, slab_bytes - filled_);
    void* staged = static_cast<std::byte*>(slabs_.back().memory) + filled_;
    std::memcpy(staged, static_cast<const std::byte*>(from) + done, piece);
    filled_ += (piece + line - 1) / line * line;
    WEFT_TRY(checked(cudaMemcpyAsync(static_cast<std::byte*>(to) + done, staged, piece, cudaMemcpyHostToDevice, stream),
                     "cudaMemcpyAsync"));
    done += piece;
  }
  return {};
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE
