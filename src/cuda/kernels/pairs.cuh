// A stable sort of keys with a number attached to each. One file holds it, since CUB's sort is slow to compile.
#pragma once

#include "cuda/context.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

// Lies in scratch memory of `bytes(count)`.
struct Pairs {
  Index count;
  std::uint64_t* keys;
  Index* numbers;
  std::uint64_t* spare_keys;
  Index* spare_numbers;

  static std::size_t bytes(Index count) { return 4 * static_cast<std::size_t>(count) * sizeof(Index); }

  Pairs(const Scratch& scratch, Index size)
      : count(size),
        keys(scratch.as<std::uint64_t>()),
        numbers(scratch.as<Index>() + size),
        spare_keys(keys + 2 * size),
        spare_numbers(numbers + 2 * size) {}

  // By the lowest `bits` of the keys. The arrays may change places with the spares.
  Outcome sort(int bits, Context& context);
};

}}  // namespace weft::detail::gpu::WEFT_RELEASE
