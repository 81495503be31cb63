// The random choices of datasets, as pure functions of a seed.
#pragma once

#include "weft/core/philox.hpp"

namespace weft::detail::loading { inline namespace WEFT_RELEASE {

enum class Purpose : std::uint32_t { split = 1, shuffle, sample, nested };

// Bits that are unrelated to those of any other arguments, so one seed can serve every purpose.
constexpr std::uint64_t derive_key(std::uint64_t seed, Purpose purpose, std::uint64_t epoch, std::uint64_t sample = 0) {
  std::uint32_t words[4][1] = {{static_cast<std::uint32_t>(sample)},
                               {static_cast<std::uint32_t>(sample >> 32)},
                               {static_cast<std::uint32_t>(epoch)},
                               {~static_cast<std::uint32_t>(purpose)}};
  philox(seed, words);
  return std::uint64_t{words[0][0]} << 32 | words[1][0];
}

// A random order of 0 to size - 1 that takes no memory, so any thread or rank can find any place in it at once.
// It is a Feistel network on the next power of two, applied again until the result is in range.
class Permutation {
 public:
  constexpr Permutation(Index size, std::uint64_t key) : size_(static_cast<std::uint64_t>(size)), key_(key) {
    while ((std::uint64_t{1} << bits_) < size_) ++bits_;
  }

  constexpr Index operator()(Index place) const {
    const int low_bits = bits_ / 2;
    const std::uint64_t low_mask = (std::uint64_t{1} << low_bits) - 1;
    const std::uint64_t high_mask = (std::uint64_t{1} << (bits_ - low_bits)) - 1;
    const std::uint64_t rounds = bits_ < 12 ? 16 : 6;  // narrow halves mix slowly
    std::uint64_t high = static_cast<std::uint64_t>(place) >> low_bits;
    std::uint64_t low = static_cast<std::uint64_t>(place) & low_mask;
    do {
      for (std::uint64_t round = 0; round < rounds; round += 2) {
        high ^= scramble(round, low) & high_mask;
        low ^= scramble(round + 1, high) & low_mask;
      }
    } while ((high << low_bits | low) >= size_);
    return static_cast<Index>(high << low_bits | low);
  }

 private:
  // SplitMix64 (Steele et al., 2014) at the place that the round and the half name.
  constexpr std::uint64_t scramble(std::uint64_t round, std::uint64_t half) const {
    std::uint64_t bits = key_ + (half << 4 | round) * 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return bits ^ bits >> 31;
  }

  std::uint64_t size_;
  std::uint64_t key_;
  int bits_ = 6;
};

}}  // namespace weft::detail::loading::WEFT_RELEASE
