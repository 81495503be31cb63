// Drives a fuzz target: under libFuzzer, or by itself on a few thousand seeded changes to its seeds.
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <random>
#include <string>

#include "fuzz.hpp"

#ifdef WEFT_LIBFUZZER

// Adds the seeds to the corpus, which is the last argument.
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  for (int number = 0; const fuzz::Input& seed : fuzz::seeds()) {
    std::ofstream file((*arguments)[*count - 1] + ("/seed" + std::to_string(number++)), std::ios::binary);
    file.write(reinterpret_cast<const char*>(seed.data()), static_cast<std::streamsize>(seed.size()));
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  fuzz::run(std::as_bytes(std::span(data, size)));
  return 0;
}

#else

namespace {

void change(fuzz::Input& input, std::mt19937& random) {
  if (input.empty()) return;
  const auto place = [&] { return input.begin() + static_cast<std::ptrdiff_t>(random() % input.size()); };
  const auto at = place();
  const std::byte other = *place();
  switch (random() % 8) {
    case 0: input.erase(at, input.end()); break;
    case 1: input.erase(at); break;
    case 2: input.insert(at, other); break;
    case 3: *at = static_cast<std::byte>('0' + random() % 10); break;
    case 4: *at = static_cast<std::byte>(random() % 2 == 0 ? 0 : 0xFF); break;
    case 5: *at = static_cast<std::byte>(random()); break;
    default: *at = other;
  }
}

}  // namespace

int main() {
  constexpr std::size_t rounds = 4000;
  const std::vector<fuzz::Input> seeds = fuzz::seeds();
  if (seeds.empty()) return EXIT_FAILURE;
  for (const fuzz::Input& seed : seeds) fuzz::run(seed);
  std::mt19937 random(1);
  for (std::size_t round = 0; round < rounds; ++round) {
    fuzz::Input input = seeds[round % seeds.size()];
    for (auto changes = 1 + random() % 3; changes > 0; --changes) change(input, random);
    fuzz::run(fuzz::Input(input));  // a copy has no spare capacity to hide a read past the end
  }
  return EXIT_SUCCESS;
}

#endif
