#include <memory>

#include "weft/core/config.hpp"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace weft::detail { inline namespace WEFT_RELEASE {

// Only the huge pages that lie wholly inside, so the process uses no memory that the block would not.
void prefer_huge_pages([[maybe_unused]] void* block, [[maybe_unused]] std::size_t bytes) noexcept {
#ifdef __linux__
  constexpr std::size_t page = std::size_t{2} << 20;
  if (std::align(page, page, block, bytes) != nullptr) madvise(block, bytes / page * page, MADV_HUGEPAGE);
#endif
}

}}  // namespace weft::detail::WEFT_RELEASE
