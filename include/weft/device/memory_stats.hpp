// What an allocator reports, and what it tells AddressSanitizer.
#pragma once

#include "weft/core/config.hpp"

// Weak, and so null unless the program has the sanitizer. Objects built with and without it can then share a device.
#if WEFT_EXTENSIONS && defined(__linux__) && !defined(WEFT_FREESTANDING)
#define WEFT_TELLS_SANITIZER
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,readability-redundant-declaration)
extern "C" WEFT_OPTIONAL void __asan_poison_memory_region(const volatile void*, std::size_t);
extern "C" WEFT_OPTIONAL void __asan_unpoison_memory_region(const volatile void*, std::size_t);
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,readability-redundant-declaration)
#endif

namespace weft { inline namespace WEFT_RELEASE {

/// A device's memory, with its tensors' headers, tapes and scratch space. Sizes are after rounding up.
struct MemoryStats {
  std::size_t used_bytes = 0;          ///< in use now
  std::size_t peak_bytes = 0;          ///< the most that has been in use at once
  std::size_t cached_bytes = 0;        ///< free, and kept for reuse; in an arena, all that is free
  std::size_t system_allocations = 0;  ///< how often the system has been asked for memory

  /// In an arena: the smallest that would have served so far, with the device itself and the gaps between blocks.
  std::size_t needed_bytes = 0;
};

}}  // namespace weft::WEFT_RELEASE

namespace weft::detail { inline namespace WEFT_CONFIG {

// A block that is reused never goes back to the system, so the sanitizer must be told which bytes are live.
inline void mark_usable([[maybe_unused]] void* block, [[maybe_unused]] std::size_t bytes,
                        [[maybe_unused]] bool usable) {
#ifdef WEFT_TELLS_SANITIZER
  auto* tell = usable ? __asan_unpoison_memory_region : __asan_poison_memory_region;
  if (tell != nullptr) tell(block, bytes);
#endif
}

}}  // namespace weft::detail::WEFT_CONFIG
