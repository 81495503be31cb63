// Philox4x32-10 (Salmon et al., 2011): random bits as a pure function of a key and a counter.
#pragma once

#include "weft/core/config.hpp"

namespace weft::detail { inline namespace WEFT_RELEASE {

// A device's place in its random numbers. Each draw of a tensor takes the next number, and an element's bits
// depend on the seed, that number and the element's index alone.
struct RandomStream {
  std::uint64_t seed;
  std::uint64_t draws;
};

// Encrypts `Count` counters in place. words[i][j] is the ith word of the jth counter, so the loop vectorizes.
template <std::size_t Count>
WEFT_INLINE constexpr void philox(std::uint64_t key, std::uint32_t (&words)[4][Count]) {
  auto low_key = static_cast<std::uint32_t>(key);
  auto high_key = static_cast<std::uint32_t>(key >> 32);
  for (int round = 0; round < 10; ++round, low_key += 0x9E3779B9U, high_key += 0xBB67AE85U) {
    for (std::size_t j = 0; j < Count; ++j) {
      const std::uint64_t first = std::uint64_t{0xD2511F53U} * words[0][j];
      const std::uint64_t second = std::uint64_t{0xCD9E8D57U} * words[2][j];
      words[0][j] = static_cast<std::uint32_t>(second >> 32) ^ words[1][j] ^ low_key;
      words[1][j] = static_cast<std::uint32_t>(second);
      words[2][j] = static_cast<std::uint32_t>(first >> 32) ^ words[3][j] ^ high_key;
      words[3][j] = static_cast<std::uint32_t>(first);
    }
  }
}

}}  // namespace weft::detail::WEFT_RELEASE
