// What each fuzz target defines.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace fuzz {

using Input = std::vector<std::byte>;

// Small, valid inputs that reach every part of the parser.
std::vector<Input> seeds();

// Feeds one input to the parser. A fault is a crash, an exception, or a call of std::abort.
void run(std::span<const std::byte> input);

}  // namespace fuzz
