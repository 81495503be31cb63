// A hash of a tensor's bits, by which Weft notices a change that it cannot count.
#pragma once

#include "weft/kernels/context.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

constexpr std::size_t mixed(std::size_t hash, std::size_t word) {
  constexpr int half = 4 * sizeof(std::size_t);
  hash = (hash ^ word) * static_cast<std::size_t>(0x9E3779B97F4A7C15U);
  return hash << half | hash >> half;
}

// It reads no gap between the elements. Equal values give equal sums where their layouts are equal.
WEFT_NOINLINE inline std::uint32_t checksum(const void* data, const Layout& layout, Index element_size) {
  Index run = 1;  // elements that lie in a row
  unsigned in_run = 0;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (layout.strides[axis] != run || (in_run >> axis & 1U) != 0) continue;
    run *= layout.extents[axis];
    in_run |= 1U << axis;
    axis = -1;
  }
  std::size_t hash = 1;
  const Index count = layout.count();
  for (Index done = 0; done < count; done += run) {
    const auto* next = static_cast<const unsigned char*>(data);
    Index rest = done / run;
    for (int axis = 0; axis < layout.rank(); ++axis) {
      if ((in_run >> axis & 1U) != 0) continue;
      next += rest % layout.extents[axis] * layout.strides[axis] * element_size;
      rest /= layout.extents[axis];
    }
    const unsigned char* end = next + run * element_size;
    for (std::size_t word = 0; end - next >= Index{sizeof word}; next += sizeof word) {
      WEFT_LIBC(memcpy)(&word, next, sizeof word);
      hash = mixed(hash, word);
    }
    while (next != end) hash = mixed(hash, *next++);
  }
  return static_cast<std::uint32_t>(mixed(hash, 0));
}

// Keeps the checksum of a block's result, or refuses a result that has another. It is for the CPU.
template <bool Checks>
struct Checksum {
  static constexpr const char* name = "checksum";
  static constexpr bool precompiled = false;
  static constexpr bool checks = Checks;
  static constexpr const char* faults[] = {
      "what the block reads has changed since its first run: pass that as an input, or capture it by value. "
      "The second run gave another result, whose number of elements is "};

  const std::byte* data;
  Layout layout;
  Index element_size;
  std::conditional_t<Checks, const std::uint32_t, std::uint32_t>* sum;

  constexpr Index operations() const { return layout.count(); }

  void buffers(BufferVisitor& visit) const {
    visit(data, layout.count() * element_size);
    visit(sum, 1);
  }
};

template <bool Checks>
void run(const Checksum<Checks>& kernel, [[maybe_unused]] Context& context) {
  const std::uint32_t sum = checksum(kernel.data, kernel.layout, kernel.element_size);
  if constexpr (!Checks) {
    *kernel.sum = sum;
  } else if (sum != *kernel.sum) {
    context.fault = {ErrorCode::invalid_argument, kernel.layout.count(), 0};
  }
}

}}  // namespace weft::detail::kernels::WEFT_RELEASE
