// The GPU's caching allocator. All work is on one stream, so a freed block can be handed out again at once.
#pragma once

#include <map>
#include <set>
#include <span>
#include <utility>

#include "cuda/context.hpp"
#include "weft/device/memory_stats.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

// Best fit in segments from the driver, with free neighbours joined. Small blocks have segments of their own, so that
// one which lives long cannot pin a large segment.
class Allocator {
 public:
  // Without `caches`, each block is a segment of its exact size, so that a checker sees an access beyond it.
  Allocator(int gpu, bool caches) : gpu_(gpu), caches_(caches) {}

  // Null after a failure, which `failure` then gives. Throws bad_alloc, with nothing changed.
  void* allocate(std::size_t bytes);
  void release(void* block) noexcept;

  // Gives the driver each segment that is wholly free. That waits for the GPU.
  void release_cache() noexcept;

  // Empty for an address that is not its own.
  std::span<std::byte> block_around(const void* address) const;

  MemoryStats& stats() { return stats_; }
  const Outcome& failure() const { return failure_; }

 private:
  using FreeList = std::set<std::pair<std::size_t, std::byte*>>;

  struct Block {
    std::size_t size;
    std::byte* segment;
    bool small;
    FreeList::node_type entry;  // held here while the block is in use, so that freeing it allocates nothing

    bool is_free() const { return entry.empty(); }
  };
  using Blocks = std::map<std::byte*, Block, std::less<>>;

  static Blocks::node_type new_block();
  Blocks::iterator add_segment(std::size_t size, bool small, Blocks::node_type node);
  void* ask_driver(std::size_t size);
  void take(Blocks::iterator block);
  void put(Blocks::iterator block);

  FreeList& free_list(bool small) { return small ? free_small_ : free_large_; }

  int gpu_;
  bool caches_;
  Blocks blocks_;
  FreeList free_small_;
  FreeList free_large_;
  MemoryStats stats_;
  Outcome failure_{ErrorCode::out_of_memory};
};

}}  // namespace weft::detail::gpu::WEFT_RELEASE
