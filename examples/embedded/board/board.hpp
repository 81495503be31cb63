// All that a program asks of its board. To port it, rewrite cortex_m.cpp's `write` and `stop`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace board {

void write(std::string_view text);

// The instructions that have run so far, under QEMU's `-icount shift=0`.
std::uint64_t instructions();

struct Usage {
  std::size_t flash_bytes;
  std::size_t static_bytes;  // of RAM, with any static arena
  std::size_t stack_bytes;   // at its deepest so far
};

Usage usage();

// Asks the debugger or the emulator for a service. `arguments` is an array of words.
std::intptr_t semihost(int service, const void* arguments);

inline void write(std::size_t number) {
  if (number >= 10) write(number / 10);
  write({&"0123456789"[number % 10], 1});
}

// Writes one line of words and whole numbers. `printf` would bring in the heap.
void print(const auto&... pieces) {
  (write(pieces), ...);
  write("\n");
}

}  // namespace board
