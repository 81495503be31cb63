// An allocator over one block of the program's own bytes.
#pragma once

#include <new>

#include "weft/device/memory_stats.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// First fit over holes in address order. Neighbouring holes join, so a step that frees all it took leaves
// the arena as it found it. A block has no header: its owner gives the size back.
class Arena {
  struct Hole {
    Hole* next;
    std::size_t bytes;
  };

 public:
  static constexpr std::size_t grain = sizeof(Hole);

  Arena() = default;

  // The first `taken` of the bytes are not the arena's to give.
  Arena(std::byte* first, std::size_t bytes, std::size_t taken = 0) : first_(first) {
    taken += padding(first + taken);
    stats_.needed_bytes = taken + grain;
    if (bytes < taken + grain) return;
    stats_.cached_bytes = (bytes - taken) / grain * grain;
    holes_ = new (first + taken) Hole{nullptr, stats_.cached_bytes};
  }

  // The bytes between `address` and the next place where a block can start.
  static std::size_t padding(const void* address) { return (0 - reinterpret_cast<std::uintptr_t>(address)) % grain; }

  void* allocate(std::size_t bytes) {
    if (bytes > stats_.cached_bytes) return nullptr;
    bytes = rounded(bytes);
    for (Hole** link = &holes_; *link != nullptr; link = &(*link)->next) {
      Hole* hole = *link;
      if (hole->bytes < bytes) continue;
      *link = hole->bytes == bytes ? hole->next : new (after(hole, bytes)) Hole{hole->next, hole->bytes - bytes};
      stats_.cached_bytes -= bytes;
      stats_.used_bytes += bytes;
      stats_.peak_bytes = larger(stats_.peak_bytes, stats_.used_bytes);
      // First fit never looks past the hole that it takes, so a shorter arena would have chosen the same.
      const auto start = static_cast<std::size_t>(reinterpret_cast<std::byte*>(hole) - first_);
      stats_.needed_bytes = larger(stats_.needed_bytes, start + bytes);
      return hole;
    }
    return nullptr;
  }

  void release(void* block, std::size_t bytes) {
    bytes = rounded(bytes);
    stats_.cached_bytes += bytes;
    stats_.used_bytes -= bytes;
    Hole* before = nullptr;
    Hole* next = holes_;
    for (; next != nullptr && next < block; next = next->next) before = next;
    Hole* hole = new (block) Hole{next, bytes};
    (before != nullptr ? before->next : holes_) = hole;
    join_next(hole);
    if (before != nullptr) join_next(before);
  }

  MemoryStats& stats() { return stats_; }

 private:
  static std::size_t rounded(std::size_t bytes) { return larger(grain, (bytes + grain - 1) / grain * grain); }
  static void* after(Hole* hole, std::size_t bytes) { return reinterpret_cast<std::byte*>(hole) + bytes; }

  static void join_next(Hole* hole) {
    if (after(hole, hole->bytes) == hole->next) *hole = {hole->next->next, hole->bytes + hole->next->bytes};
  }

  std::byte* first_ = nullptr;
  Hole* holes_ = nullptr;
  MemoryStats stats_;
};

}}  // namespace weft::detail::WEFT_CONFIG
