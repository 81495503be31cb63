// An allocator that keeps freed blocks, so that a repeated step asks the system for nothing.
#pragma once

#include <bit>
#include <new>

#include "weft/device/memory_stats.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// Sizes round up to four classes for each power of two, and each class has a stack of free blocks. When shapes
// keep changing and the cache passes its bound, a request borrows a larger block, or the stalest classes go.
class CachingAllocator {
 public:
  // `limit` bounds the cached bytes. By default the cache stops growing at twice the peak, or 32 MiB if that is more.
  explicit CachingAllocator(Index limit = -1) : limit_(limit) {}
  CachingAllocator(const CachingAllocator&) = delete;
  CachingAllocator& operator=(const CachingAllocator&) = delete;
  ~CachingAllocator() { trim(0); }

  void* allocate(std::size_t bytes) {
    if (bytes > most_bytes) return nullptr;
    const int wanted = class_of(bytes);
    void* block = bins_[wanted].top != nullptr ? pop(wanted) : allocate_missing(wanted);
    if (block == nullptr) return nullptr;
    stats_.used_bytes += header(block).bytes;
    stats_.peak_bytes = larger(stats_.peak_bytes, stats_.used_bytes);
    mark_usable(block, bytes, true);
    return block;
  }

  void release(void* block) {
    Header& own = header(block);
    mark_usable(block, own.bytes, false);
    own.next = bins_[own.size_class].top;
    bins_[own.size_class] = {block, ++clock_};
    stats_.used_bytes -= own.bytes;
    stats_.cached_bytes += own.bytes;
    if (limit_ >= 0 && stats_.cached_bytes > bound()) trim(bound());
  }

  // Gives blocks back to the system until at most `bytes` are cached.
  WEFT_COLD void trim(std::size_t bytes) {
    while (stats_.cached_bytes > bytes) {
      int stalest = -1;
      for (int i = 0; i < classes; ++i) {
        if (bins_[i].top != nullptr && (stalest < 0 || bins_[i].last_use < bins_[stalest].last_use)) stalest = i;
      }
      while (bins_[stalest].top != nullptr && stats_.cached_bytes > bytes) {
        ::operator delete(&header(pop(stalest)), std::align_val_t{alignment});
      }
    }
  }

  MemoryStats& stats() { return stats_; }

 private:
  static constexpr std::size_t alignment = 64;
  static constexpr std::size_t most_bytes = std::size_t{1} << (sizeof(std::size_t) == 8 ? 46 : 31);
  static constexpr int classes = 4 * 39 + 1;

  struct alignas(alignment) Header {
    void* next;
    int size_class;
    std::size_t bytes;
  };

  struct Bin {
    void* top;
    std::uint64_t last_use;
  };

  static Header& header(void* block) { return static_cast<Header*>(block)[-1]; }

  // 64, 128, 192, 256, 320, 384, 448, 512, 640, ...
  static int class_of(std::size_t bytes) {
    const std::size_t lines = bytes == 0 ? 0 : (bytes - 1) / alignment;
    const int shift = larger(static_cast<int>(std::bit_width(lines)) - 3, 0);
    return 4 * shift + static_cast<int>(lines >> shift);
  }

  static std::size_t size_of(int size_class) {
    const int shift = larger(size_class / 4 - 1, 0);
    return alignment * static_cast<std::size_t>(size_class - 4 * shift + 1) << shift;
  }

  std::size_t bound() const {
    return limit_ >= 0 ? static_cast<std::size_t>(limit_) : larger(std::size_t{32} << 20, 2 * stats_.peak_bytes);
  }

  void* pop(int size_class) {
    void* block = bins_[size_class].top;
    bins_[size_class].top = header(block).next;
    stats_.cached_bytes -= header(block).bytes;
    return block;
  }

  WEFT_COLD void* allocate_missing(int wanted) {
    if (stats_.cached_bytes > bound()) {
      for (int other = wanted + 1; other < smaller(wanted + 9, classes); ++other) {
        if (bins_[other].top != nullptr) return pop(other);
      }
      trim(bound());
    }
    void* block = ask_system(wanted);
    if (block != nullptr) return block;
    trim(0);
    return ask_system(wanted);
  }

  void* ask_system(int size_class) {
    void* memory = ::operator new(sizeof(Header) + size_of(size_class), std::align_val_t{alignment}, std::nothrow);
    if (memory == nullptr) return nullptr;
    ++stats_.system_allocations;
    void* block = new (memory) Header{nullptr, size_class, size_of(size_class)} + 1;
    mark_usable(block, size_of(size_class), false);
    return block;
  }

  Bin bins_[classes]{};
  std::uint64_t clock_ = 0;
  Index limit_;
  MemoryStats stats_;
};

}}  // namespace weft::detail::WEFT_CONFIG
