// An IDX file has two zeros, a type, a rank, the extents, and the elements. Its numbers are big-endian.
#include <algorithm>
#include <bit>

#include "datasets/support.hpp"

namespace weft::detail::loading { inline namespace WEFT_RELEASE {
namespace {

constexpr std::uint64_t most_idx_bytes = smaller<std::uint64_t>(std::uint64_t{1} << 35, highest<Index>);

// 0 for a code that the format does not have.
std::size_t size_of(IdxType type) {
  switch (type) {
    case IdxType::uint8:
    case IdxType::int8: return 1;
    case IdxType::int16: return 2;
    case IdxType::int32:
    case IdxType::float32: return 4;
    case IdxType::float64: return 8;
  }
  return 0;
}

void to_host_order(const Block& block, std::size_t element_size) {
  if (std::endian::native == std::endian::big || element_size == 1) return;
  for (std::size_t at = 0; at < block.size(); at += element_size) {
    std::reverse(block.data() + at, block.data() + at + element_size);
  }
}

}  // namespace

void read_idx_file(const char* path, IdxType& type, Reply& reply) noexcept {
  answer(reply, [&] {
    Input input(path);
    const auto header = [&](std::size_t bytes) {
      Block block = input.read(bytes);
      if (block.size() < bytes) reject_file(path, "truncated: the header ends early");
      return block;
    };
    const Block magic = header(4);
    type = static_cast<IdxType>(magic.data()[2]);
    const std::size_t rank = magic.data()[3];
    if (magic.data()[0] != 0 || magic.data()[1] != 0 || size_of(type) == 0) reject_file(path, "not an IDX file");
    if (rank > max_rank) reject_file(path, "it has ", rank, " axes, and the limit is ", max_rank);

    const Block sizes = header(4 * rank);
    to_host_order(sizes, 4);
    Extents extents;
    std::uint64_t reach = size_of(type);  // zeros aside, since strides are made of it
    for (const std::uint32_t extent : std::span(sizes.data<std::uint32_t>(), rank)) {
      if (extent > most_idx_bytes / reach) reject_file(path, "its header asks for more than the limit of 32 GiB");
      reach *= larger<std::uint32_t>(extent, 1);
      extents.push_back(static_cast<Index>(extent));
    }

    // Asking for one byte more makes zlib reach the end, where it verifies the checksum.
    const std::size_t bytes = static_cast<std::size_t>(product(extents)) * size_of(type);
    Block elements = input.read(bytes + 1);
    if (elements.size() < bytes) {
      reject_file(path, "truncated: it has ", elements.size(), " of the ", bytes, " bytes of ", extents);
    }
    if (elements.size() > bytes) reject_file(path, "damaged: it is longer than the ", extents, " of its header");
    to_host_order(elements, size_of(type));
    give_values(reply, std::move(elements), extents);
  });
}

}}  // namespace weft::detail::loading::WEFT_RELEASE
