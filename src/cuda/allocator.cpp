#include "cuda/allocator.hpp"

#include <iterator>

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {
namespace {

constexpr std::size_t alignment = 512;
constexpr std::size_t mebibyte = std::size_t{1} << 20;
constexpr std::size_t page = 2 * mebibyte;  // the unit in which the driver maps memory
constexpr std::size_t most_small_bytes = mebibyte;
constexpr std::size_t most_bytes = std::size_t{1} << 50;

constexpr std::size_t rounded(std::size_t bytes, std::size_t unit) { return (bytes + unit - 1) / unit * unit; }

// Blocks of a few pages share a segment, since each would waste up to a page of its own.
constexpr std::size_t segment_size(std::size_t size) {
  return size > most_small_bytes && size < 5 * page ? 10 * page : rounded(size, page);
}

}  // namespace

Allocator::Blocks::node_type Allocator::new_block() {
  FreeList list{{0, nullptr}};
  Blocks one;
  return one.extract(one.emplace(nullptr, Block{0, nullptr, false, list.extract(list.begin())}).first);
}

void* Allocator::ask_driver(std::size_t size) {
  void* segment = nullptr;
  failure_ = checked(cudaSetDevice(gpu_), "cudaSetDevice");
  if (failure_.ok()) failure_ = checked(cudaMalloc(&segment, size), "cudaMalloc");
  return failure_.ok() ? segment : nullptr;
}

// Room for `size` bytes, as a block that is in use. The end after a failure.
Allocator::Blocks::iterator Allocator::add_segment(std::size_t size, bool small, Blocks::node_type node) {
  std::size_t asked = caches_ ? segment_size(size) : size;
  void* segment = ask_driver(asked);
  if (segment == nullptr && failure_.code == ErrorCode::out_of_memory) {
    release_cache();
    segment = ask_driver(asked = size);
  }
  if (segment == nullptr) return blocks_.end();
  failure_ = {ErrorCode::out_of_memory};
  ++stats_.system_allocations;
  node.key() = node.mapped().segment = static_cast<std::byte*>(segment);
  node.mapped().size = asked;
  node.mapped().small = small;
  return blocks_.insert(std::move(node)).position;
}

void Allocator::take(Blocks::iterator block) {
  auto& [address, held] = *block;
  held.entry = free_list(held.small).extract({held.size, address});
  stats_.cached_bytes -= held.size;
}

void Allocator::put(Blocks::iterator block) {
  auto& [address, held] = *block;
  held.entry.value() = {held.size, address};
  free_list(held.small).insert(std::exchange(held.entry, {}));
  stats_.cached_bytes += held.size;
}

void* Allocator::allocate(std::size_t bytes) {
  if (bytes > most_bytes) return nullptr;
  const std::size_t size = rounded(larger<std::size_t>(bytes, 1), caches_ ? alignment : 1);
  const bool small = size <= most_small_bytes;
  const auto splits = [&](std::size_t whole) { return whole - size >= (small ? alignment : most_small_bytes); };

  const auto fit = free_list(small).lower_bound({size, nullptr});
  const bool cached = fit != free_list(small).end();
  Blocks::node_type rest = !cached || splits(fit->first) ? new_block() : Blocks::node_type();
  const auto block = cached ? blocks_.find(fit->second) : add_segment(size, small, new_block());
  if (block == blocks_.end()) return nullptr;
  if (cached) take(block);

  auto& [address, held] = *block;
  if (splits(held.size)) {
    rest.key() = address + size;
    rest.mapped().size = std::exchange(held.size, size) - size;
    rest.mapped().segment = held.segment;
    rest.mapped().small = small;
    put(blocks_.insert(std::next(block), std::move(rest)));
  }
  stats_.used_bytes += held.size;
  stats_.peak_bytes = larger(stats_.peak_bytes, stats_.used_bytes);
  return address;
}

void Allocator::release(void* block) noexcept {
  auto freed = blocks_.find(static_cast<std::byte*>(block));
  stats_.used_bytes -= freed->second.size;
  const auto joins = [&](Blocks::iterator other) {
    return other->second.is_free() && other->second.segment == freed->second.segment;
  };
  const auto absorb_next = [&] {
    freed->second.size += std::next(freed)->second.size;
    blocks_.erase(std::next(freed));
  };
  if (std::next(freed) != blocks_.end() && joins(std::next(freed))) {
    take(std::next(freed));
    absorb_next();
  }
  if (freed != blocks_.begin() && joins(std::prev(freed))) {
    take(--freed);
    absorb_next();
  }
  put(freed);
  if (!caches_) release_cache();
}

void Allocator::release_cache() noexcept {
  for (FreeList* list : {&free_small_, &free_large_}) {
    for (auto entry = list->begin(); entry != list->end();) {
      const auto block = blocks_.find((entry++)->second);
      const auto next = std::next(block);
      std::byte* segment = block->second.segment;
      if (block->first != segment || (next != blocks_.end() && next->second.segment == segment)) continue;
      take(block);
      blocks_.erase(block);
      // These fail only where the GPU is lost, or the process is ending.
      static_cast<void>(checked(cudaSetDevice(gpu_), "cudaSetDevice"));
      static_cast<void>(checked(cudaFree(segment), "cudaFree"));
    }
  }
}

std::span<std::byte> Allocator::block_around(const void* address) const {
  const auto* byte = static_cast<const std::byte*>(address);
  const auto after = blocks_.upper_bound(byte);
  if (after == blocks_.begin()) return {};
  const std::span block(std::prev(after)->first, std::prev(after)->second.size);
  return std::less<>()(byte, block.data() + block.size()) ? block : std::span<std::byte>();
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE
