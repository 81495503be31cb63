// The desktop as a board. It counts no instructions, flash or stack.
#include <cstdio>

#include "board.hpp"

void board::write(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); }

std::uint64_t board::instructions() { return 0; }

board::Usage board::usage() { return {}; }
